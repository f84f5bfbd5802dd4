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
    """Whether any of these sockets is not a Unix socket, or is connected by an address to one that is not among them.

    The end of a socket pair has no address, and may belong to nobody while it is being passed on.
    """
    if not inodes:
        return False
    rows = Path("/proc/net/unix").read_bytes().splitlines()[1:]
    has_address = {int(row[6]): len(row) > 7 for row in map(bytes.split, rows) if len(row) > 6 and row[6].isdigit()}
    if not inodes <= has_address.keys():
        return True
    strangers = ((inode, peer) for inode in inodes if (peer := _peer_of(inode)) and peer not in inodes)
    return any(has_address[inode] or has_address.get(peer, True) for inode, peer in strangers)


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
