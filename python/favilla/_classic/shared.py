"""What the driver shares with the workers: broadcasts and files."""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import uuid
import weakref
from collections import OrderedDict
from collections.abc import Callable
from types import GenericAlias
from typing import TYPE_CHECKING, Any

from favilla._rdd.tasks import dumps
from favilla._worker import task

if TYPE_CHECKING:
    from favilla._classic.context import SparkContext

# A worker keeps the broadcasts that it used last, up to this size of their pickles.
_REMEMBERED_BYTES = 256 << 20
_remembered: OrderedDict[str, tuple[Any, int]] = OrderedDict()
_UNLOADED = object()


class Upload:
    """Bytes that the engine holds, and sends to an executor when a task there asks for them."""

    def __init__(self, context: SparkContext, content: bytes) -> None:
        self.name, self._context = uuid.uuid4().hex, context
        self._finalizer: Any = None
        context._delete_unused_uploads()
        context._upload_broadcast(self.name, content)

    @property
    def locator(self) -> Callable[[], str]:
        """Gives the local file, in a worker."""
        return functools.partial(task.broadcast_path, self.name)

    def delete(self) -> None:
        self._context._upload_broadcast(self.name, b"")

    def delete_when_unused(self) -> None:
        # A finalizer may run inside any allocation, so it must not call the engine.
        self._finalizer = weakref.finalize(self, self._context._unused_uploads.append, self.name)

    def keep(self) -> None:
        self._finalizer.detach()


class Broadcast:
    """A value that travels once to each executor. Make one with `SparkContext.broadcast`."""

    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    def __init__(self, name: str, upload: Upload | None = None, content: bytes | None = None):
        self._name, self._upload, self._content = name, upload, content
        self._value: Any = _UNLOADED
        self._is_destroyed = False

    @classmethod
    def _of(cls, context: SparkContext, value: Any) -> Broadcast:
        content = dumps(value)
        upload = Upload(context, content)
        return cls(upload.name, upload, content)

    @property
    def value(self) -> Any:
        if self._value is _UNLOADED:
            self._check_alive()
            self._value = pickle.loads(self._content) if self._content else _load(self._name)
            self._content = None
        return self._value

    def unpersist(self, blocking: bool = False) -> None:
        """Executors hold the value on disk, and workers forget it by themselves."""
        self._on_driver()

    def destroy(self, blocking: bool = False) -> None:
        self._check_alive()
        self._on_driver().delete()
        self._is_destroyed, self._value, self._content = True, _UNLOADED, None

    def _on_driver(self) -> Upload:
        if self._upload is None:
            raise RuntimeError("A broadcast can be unpersisted or destroyed only on the driver.")
        return self._upload

    def _check_alive(self) -> None:
        if self._is_destroyed:
            raise RuntimeError("Attempted to use a broadcast after it was destroyed.")

    def __reduce__(self) -> tuple[Any, ...]:
        self._check_alive()
        return Broadcast, (self._name,)


def _load(name: str) -> Any:
    with contextlib.suppress(KeyError):
        _remembered.move_to_end(name)
        return _remembered[name][0]
    with open(task.broadcast_path(name), "rb") as file:
        value = pickle.load(file)
        _remembered[name] = value, file.tell()
    held = sum(size for _, size in _remembered.values())
    while held > _REMEMBERED_BYTES and len(_remembered) > 1:
        held -= _remembered.popitem(last=False)[1][1]
    return value


class SparkFiles:
    """Finds the files given with `--files`, `--py-files`, `--archives` and `addFile`."""

    @staticmethod
    def get(filename: str) -> str:
        return os.path.abspath(os.path.join(SparkFiles.getRootDirectory(), filename))

    @staticmethod
    def getRootDirectory() -> str:
        if (root := task.files_root()) is not None:
            return root
        from favilla._classic.context import SparkContext

        if SparkContext._active_spark_context is None:
            raise RuntimeError("SparkFiles needs a running SparkSession.")
        return SparkContext._active_spark_context._job_folder.path
