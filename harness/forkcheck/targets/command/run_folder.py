"""The event file and the scratch folder of one run, for every user that the run's processes become and for no other.

Both are open to all, inside the supervisor's folder, which is closed. Only root can change its user. When one of its
processes does, that user is let in by an access control list. Where the change cannot be seen, or the file system has
no such lists, all may pass through the supervisor's folder but not list it, and the names in it cannot be guessed.
"""

import os
import secrets
import shutil
import struct
from pathlib import Path

from forkcheck.kernel import ptrace

_USERS_AT = {"setuid": 1, "setfsuid": 1, "setreuid": 2, "setresuid": 3}
_NO_ID = 0xFFFFFFFF
_ACL_VERSION = 2
_OWNER, _USER, _GROUP, _MASK, _OTHERS = 1, 2, 4, 16, 32


def stopping_calls() -> list[str]:
    return [] if os.geteuid() else list(_USERS_AT)


class RunFolder:
    def __init__(self, parent: str, *, traced: bool) -> None:
        self._parent = Path(parent)
        self._users: set[int] = set()
        self.events = self._parent / f"events-{secrets.token_urlsafe(16)}"
        # Short, since the path of a Unix socket in it has a limit.
        self.scratch = self._parent / f"s{secrets.token_urlsafe(9)}"
        self.events.touch()
        self.events.chmod(0o666)
        self.scratch.mkdir()
        self.scratch.chmod(0o777)
        if not traced and stopping_calls():
            self._let_all_pass()

    def at_filter(self, call: ptrace.Entry) -> None:
        users = {user & _NO_ID for user in call.arguments[: _USERS_AT.get(call.name, 0)]} - {0, _NO_ID}
        if users <= self._users:
            return
        self._users |= users
        entries = [(_OWNER, 7, _NO_ID), *((_USER, 1, user) for user in sorted(self._users))]
        entries += [(_GROUP, 0, _NO_ID), (_MASK, 1, _NO_ID), (_OTHERS, 0, _NO_ID)]
        acl = struct.pack("<I", _ACL_VERSION) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
        try:
            os.setxattr(self._parent, "system.posix_acl_access", acl)
        except OSError:
            self._let_all_pass()

    def _let_all_pass(self) -> None:
        self._parent.chmod(0o711)

    def remove(self) -> None:
        self.events.unlink(missing_ok=True)
        shutil.rmtree(self.scratch, ignore_errors=True)
