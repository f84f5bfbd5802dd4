"""Where a Unix socket leads. /proc does not say, so the kernel's sock_diag service is asked."""

import socket
import struct
from typing import NamedTuple

_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST = 4, 20, 1
_SHOW_NAME, _SHOW_PEER = 1, 4
_NAME, _PEER = 0, 2
_ALL_STATES = _NO_COOKIE = 0xFFFFFFFF
_HEADER, _QUERY, _ANSWER, _ATTRIBUTE = map(struct.Struct, ("=IHHII", "=BBHIIIII", "=BBBBIII", "=HH"))


class UnixSocket(NamedTuple):
    has_address: bool
    peer: int | None
    """An inode. None if it is not connected, and 0 if the other end is closed or yet to be accepted."""


def unix_socket(inode: int) -> UnixSocket | None:
    """None for any other socket, and if the kernel was built without the service."""
    query = _QUERY.pack(socket.AF_UNIX, 0, 0, _ALL_STATES, inode, _SHOW_NAME | _SHOW_PEER, _NO_COOKIE, _NO_COOKIE)
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as service:
            service.send(_HEADER.pack(_HEADER.size + len(query), _BY_FAMILY, _REQUEST, 0, 0) + query)
            answer = service.recv(4096)
    except OSError:
        return None
    if _HEADER.unpack_from(answer)[1] != _BY_FAMILY:
        return None
    attributes, offset = {}, _HEADER.size + _ANSWER.size
    while offset < len(answer):
        size, kind = _ATTRIBUTE.unpack_from(answer, offset)
        attributes[kind] = answer[offset + _ATTRIBUTE.size : offset + size]
        offset += (size + 3) & ~3
    return UnixSocket(_NAME in attributes, struct.unpack("I", attributes[_PEER])[0] if _PEER in attributes else None)
