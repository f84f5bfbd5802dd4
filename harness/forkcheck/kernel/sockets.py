"""Where a Unix socket leads. /proc does not say, so the kernel's sock_diag service is asked."""

import socket
import struct
from contextlib import suppress
from pathlib import Path

_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST = 4, 20, 1
_SHOW_PEER, _PEER = 4, 2
_ALL_STATES = _NO_COOKIE = 0xFFFFFFFF
_HEADER, _QUERY, _ANSWER, _ATTRIBUTE = map(struct.Struct, ("=IHHII", "=BBHIIIII", "=BBBBIII", "=HHI"))


def lead_outside(inodes: set[int]) -> bool:
    """Whether any of these sockets is not a Unix socket, or is connected to one that is not among them."""
    if not inodes:
        return False
    rows = Path("/proc/net/unix").read_bytes().splitlines()[1:]
    local = {int(fields[6]) for fields in map(bytes.split, rows) if len(fields) > 6 and fields[6].isdigit()}
    return not inodes <= local or any(_peer_of(inode) not in (0, *inodes) for inode in inodes)


def _peer_of(inode: int) -> int:
    """0 if it has none, or if the kernel was built without the service."""
    query = _QUERY.pack(socket.AF_UNIX, 0, 0, _ALL_STATES, inode, _SHOW_PEER, _NO_COOKIE, _NO_COOKIE)
    with suppress(OSError), socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as service:
        service.send(_HEADER.pack(_HEADER.size + len(query), _BY_FAMILY, _REQUEST, 0, 0) + query)
        answer = service.recv(4096)
        if _HEADER.unpack_from(answer)[1] == _BY_FAMILY:
            # Each attribute that comes with the peer has at most four bytes.
            attributes = _ATTRIBUTE.iter_unpack(answer[_HEADER.size + _ANSWER.size :])
            return next((value for _, kind, value in attributes if kind == _PEER), 0)
    return 0
