"""What code in a worker can ask about its task. The driver may import this too."""

import contextlib
import fcntl
import json
import os
import threading
from collections.abc import Iterator
from urllib.parse import quote

from favilla._worker.frames import PIECE, Channel

# These are set only in a worker. All workers of an executor share the cache, a folder.
cache = ""
fetches: Channel | None = None
root: str | None = None

_fetching = threading.Lock()


def files_root() -> str | None:
    """The folder of `SparkFiles`, or None outside a worker."""
    return root


def broadcast_path(name: str) -> str:
    """A file with the content of a broadcast, a large closure or an artifact."""
    path = os.path.join(cache, "item-" + quote(name, safe=""))
    with once(path) as draft:
        if draft:
            with _fetching, open(draft, "wb") as file:
                while piece := _fetch(name, file.tell()):
                    file.write(piece)
    return path


@contextlib.contextmanager
def once(path: str) -> Iterator[str | None]:
    """Gives one of the workers a place to make `path` in, while the others wait for it."""
    if os.path.exists(path):
        yield None
        return
    with open(path + ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        draft = None if os.path.exists(path) else f"{path}.{os.getpid()}"
        yield draft
        if draft:
            os.rename(draft, path)


def _fetch(name: str, offset: int) -> bytearray:
    assert fetches, "only a worker can fetch"
    fetches.send(PIECE, json.dumps([offset, name]).encode())
    tag, piece = fetches.receive()
    if tag != PIECE:
        raise LookupError(f"The broadcast or file {name} is gone from the driver.")
    return piece
