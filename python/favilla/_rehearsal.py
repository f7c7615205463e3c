"""In a rehearsal, refuses the effects of Python code that cannot go to the scratch folder.

Every Python process that a job starts imports this module, which therefore imports little.
"""

import functools
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

VARIABLE = "FAVILLA_REHEARSAL"

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_NO_DATA = ("/dev/null", "/dev/tty", "/dev/pts/", "/proc/")

# For each event, the places of the paths that it changes, each with that of its folder's handle.
_RENAMES = {
    "os.mkdir": [(0, 2)],
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.rename": [(0, 2), (1, 3)],
    "os.symlink": [(1, 2)],
    "shutil.rmtree": [(0, 1)],
}
# These follow a link.
_EDITS = {
    "os.link": [(0, 2), (1, 3)],
    "os.chmod": [(0, 2)],
    "os.chown": [(0, 3)],
    "os.utime": [(0, 3)],
    "os.truncate": [(0, 9)],
    "os.setxattr": [(0, 9)],
    "os.removexattr": [(0, 9)],
}
_PROGRAMS = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn", "pty.spawn")
_CONNECTIONS = ("socket.connect", "socket.sendto", "socket.sendmsg")


class RefusedInRehearsal(RuntimeError):
    """No OSError, which much code takes as a reason to try another way."""


class _Own(threading.local):
    """Within it, the effects are Favilla's own."""

    depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1


own_effects = _Own()


@functools.cache
def guard() -> None:
    """Does nothing outside a rehearsal."""
    if VARIABLE in os.environ:
        import json

        rehearsal = json.loads(os.environ[VARIABLE])
        sys.addaudithook(_Guard(rehearsal["scratch"], rehearsal["allowed"]).hear)


def guard_client() -> None:
    """Makes the client announce its own effects, which Python has no events for."""
    if VARIABLE not in os.environ:
        return
    from pyspark.sql.connect.client.core import SparkConnectClient
    from pyspark.sql.connect.dataframe import DataFrame

    from favilla._pyspark.client import Client
    from favilla._rdd.rdd import RDD

    def announce(owner: type, name: str, kind: str, what: str) -> None:
        stock = getattr(owner, name)

        @functools.wraps(stock)
        def method(self: object, *arguments: Any, **named: Any) -> Any:
            if not isinstance(self, Client):
                sys.audit("favilla.effect", kind, what)
            return stock(self, *arguments, **named)

        setattr(owner, name, method)

    announce(SparkConnectClient, "__init__", "network", "a session on a remote server")
    for owner in (DataFrame, RDD):
        for name in ("foreach", "foreachPartition"):
            announce(owner, name, "foreach", f"{name}, which is called only for its effects")


class _Guard:
    def __init__(self, scratch: str, allowed: list[str]) -> None:
        self._open_places, self._allowed = (scratch + os.sep, *_NO_DATA), allowed
        self._checks: dict[str, Callable[..., None]] = {
            "open": self._opening,
            "sqlite3.connect": self._opening_database,
            "favilla.effect": self._refuse,
            **dict.fromkeys(_PROGRAMS, self._starting),
            **dict.fromkeys(_CONNECTIONS, self._connecting),
            **{name: functools.partial(self._changing, name) for name in _RENAMES | _EDITS},
        }

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if (check := self._checks.get(event)) and not own_effects.depth:
            check(*arguments)

    def _refuse(self, kind: str, what: str) -> None:
        if kind not in self._allowed:
            advice = f"To let it run, pass --allow {kind}."
            raise RefusedInRehearsal(f"A rehearsal refuses {what}. {advice}")

    def _check(self, path: str) -> None:
        if not path.startswith(self._open_places):
            self._refuse("files", f"a change to {path}, which is outside its scratch folder")

    def _opening(self, path: Any, _mode: object, flags: int) -> None:
        if flags & _WRITING and not isinstance(path, int):
            # Standard output may lead to any file.
            is_stream = os.fsdecode(path) in ("/dev/stdout", "/dev/stderr")
            self._check(_NO_DATA[0] if is_stream else os.path.realpath(os.fsdecode(path)))

    def _opening_database(self, database: Any) -> None:
        name = os.fsdecode(database)
        if name and not any(mark in name for mark in (":memory:", "mode=ro", "mode=memory")):
            self._check(os.path.realpath(name.removeprefix("file:")))

    def _changing(self, event: str, *arguments: Any) -> None:
        for place, folder_place in (_RENAMES | _EDITS)[event]:
            path, folder = arguments[place], [*arguments[folder_place:], None][0]
            path = _path_of(path) if isinstance(path, int) else os.fsdecode(path)
            path = os.path.join("" if folder in (None, -1) else _path_of(folder), path)
            above, name = os.path.split(path.rstrip(os.sep))
            real = os.path.join(os.path.realpath(above), name)
            # These fail whatever we do, as programs expect them to.
            if event == "os.mkdir" and os.path.lexists(real):
                return
            if event in ("os.remove", "os.rmdir", "shutil.rmtree") and not os.path.lexists(real):
                return
            self._check(os.path.realpath(real) if event in _EDITS else os.path.normpath(real))

    def _starting(self, program: Any, *_: object) -> None:
        self._refuse("programs", f"starting the program {program!s}".splitlines()[0])

    def _connecting(self, _socket: object, address: Any) -> None:
        is_own = isinstance(address, str) and address.startswith(self._open_places[0])
        if address is not None and not is_own:
            self._refuse("network", f"a connection to {address}")


def _path_of(handle: int) -> str:
    if sys.platform == "darwin":
        import fcntl

        return os.fsdecode(fcntl.fcntl(handle, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{handle}")
