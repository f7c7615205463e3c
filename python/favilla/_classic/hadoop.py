"""Hadoop's `Configuration`, `Path` and `FileSystem`, on the engine's settings and stores."""

from __future__ import annotations

import base64
import os
import posixpath
import re
from collections.abc import Callable, Iterable
from typing import Any

from favilla._classic.java_object import NEW, JavaObject
from favilla._classic.py4j import also_java

_PREFIX = "spark.hadoop."
_LOCATION = re.compile(r"(?:([A-Za-z][\w+.-]*):(?=/))?(?://([^/]*))?(.*)", re.DOTALL)


class Configuration(JavaObject):
    java_name = "Configuration"

    def __init__(
        self, values: dict[str, str], on_change: Callable[[str, str | None], None] | None = None
    ) -> None:
        self._values, self._on_change = values, on_change

    @classmethod
    def of_application(
        cls, settings: dict[str, str], apply: Callable[[str, str | None], None]
    ) -> Configuration:
        values = {k.removeprefix(_PREFIX): v for k, v in settings.items() if k.startswith(_PREFIX)}
        return cls(values, lambda key, value: apply(_PREFIX + key, value))

    def set(self, name: str, value: object) -> None:
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if self._on_change:
            self._on_change(name, text)
        self._values[name] = text

    setBoolean = setInt = setLong = setFloat = setDouble = set

    def setIfUnset(self, name: str, value: str) -> None:
        if name not in self._values:
            self.set(name, value)

    def unset(self, name: str) -> None:
        if self._on_change:
            self._on_change(name, None)
        self._values.pop(name, None)

    def get(self, name: str, default: str | None = None) -> str | None:
        if default is None and name == "fs.defaultFS":
            default = "file:///"
        return self._values.get(name, default)

    def getBoolean(self, name: str, default: bool) -> bool:
        return {"true": True, "false": False}.get(self._values.get(name, "").lower(), default)

    def getInt(self, name: str, default: int) -> int:
        return int(self._values.get(name, default))

    getLong = getInt


class URI(JavaObject):
    java_name = "URI"

    def __init__(self, text: str) -> None:
        match = _LOCATION.fullmatch(text)
        assert match
        self._text = text
        self._scheme, self._authority, self._path = match[1], match[2] or None, match[3]

    def getScheme(self) -> str | None:
        return self._scheme

    def getAuthority(self) -> str | None:
        return self._authority

    def getHost(self) -> str | None:
        return self._authority and self._authority.rpartition("@")[2].partition(":")[0]

    def getPath(self) -> str:
        return self._path

    def _with_path(self, path: str) -> str:
        scheme = f"{self._scheme}:" if self._scheme else ""
        return scheme + (f"//{self._authority}" if self._authority else "") + path

    def __repr__(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and str(other) == self._text

    def __hash__(self) -> int:
        return hash(self._text)


class Path(JavaObject):
    java_name = "Path"

    def __init__(self, stores: Stores, first: object, child: object = None) -> None:
        if not str(first) or child == "":
            raise ValueError("Can not create a Path from an empty string")
        uri = URI(str(first))
        path = uri.getPath()
        if child is not None:
            inner = URI(str(child))
            uri = inner if inner.getScheme() else uri
            path = posixpath.join(path or "/", inner.getPath())
        path = re.sub("^//", "/", posixpath.normpath(path)) if path else path
        self._stores, self._uri = stores, URI(uri._with_path(path))

    def toUri(self) -> URI:
        return self._uri

    def getName(self) -> str:
        return posixpath.basename(self._uri.getPath())

    def getParent(self) -> Path | None:
        if not self.getName():
            return None
        parent = posixpath.dirname(self._uri.getPath()) or "."
        return Path(self._stores, self._uri._with_path(parent))

    def isAbsolute(self) -> bool:
        return self._uri.getPath().startswith("/")

    def suffix(self, suffix: str) -> Path:
        return Path(self._stores, f"{self}{suffix}")

    def getFileSystem(self, conf: Configuration) -> FileSystem:
        return FileSystem(self._stores, self._uri, conf)

    def __repr__(self) -> str:
        return str(self._uri)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Path) and other._uri == self._uri

    def __hash__(self) -> int:
        return hash(self._uri)


class FileStatus(JavaObject):
    java_name = "FileStatus"

    def __init__(self, stores: Stores, status: dict[str, Any]) -> None:
        self.getPath = lambda: Path(stores, status["path"])
        self.getLen = lambda: status["bytes"]
        self.getModificationTime = lambda: status["modified_millis"]
        self.isDirectory = self.isDir = lambda: status["is_folder"]
        self.isFile = lambda: not status["is_folder"]


class RemoteIterator(JavaObject):
    java_name = "RemoteIterator"

    def __init__(self, statuses: list[FileStatus]) -> None:
        pending = statuses[::-1]
        self.hasNext, self.next = lambda: bool(pending), pending.pop


class ContentSummary(JavaObject):
    java_name = "ContentSummary"

    def __init__(self, sizes: list[int]) -> None:
        self.getLength, self.getFileCount = lambda: sum(sizes), lambda: len(sizes)


class OutputStream(JavaObject):
    """Holds what is written until it is closed."""

    java_name = "FSDataOutputStream"

    def __init__(self, save: Callable[[bytes], None]) -> None:
        self._save, self._content = save, bytearray()

    def write(self, data: bytes | int) -> None:
        self._content += bytes([data & 0xFF]) if isinstance(data, int) else data

    def writeBytes(self, text: str) -> None:
        self.write(bytes(ord(character) & 0xFF for character in text))

    def close(self) -> None:
        self._save(bytes(self._content))

    flush = hflush = hsync = close


class Stores:
    """The engine's file operations. Each answers with JSON."""

    def __init__(self, send: Callable[[dict[str, Any]], Any], shared: Configuration) -> None:
        self._send, self._shared = send, shared

    def call(self, operation: str, path: str, **arguments: Any) -> Any:
        return self._send({"op": operation, "path": self.anchored(path), **arguments})

    def anchored(self, path: str) -> str:
        """A relative path is relative to this process, which may have changed its folder."""
        is_local = str(self._shared.get("fs.defaultFS")).startswith("file:")
        return os.path.abspath(path) if is_local and not URI(path).getScheme() else path

    def read(self, path: str, **arguments: Any) -> bytes:
        return base64.b64decode(self.call("read", path, **arguments))


class FileSystem(JavaObject):
    """Unlike Hadoop's, it serves the paths of every store. Its own is where bare paths point."""

    java_name = "FileSystem"

    def __init__(self, stores: Stores, uri: object, conf: Configuration) -> None:
        own = URI(str(uri))
        self._stores, self._conf = stores, conf
        self._uri = own if own.getScheme() else URI(str(conf.get("fs.defaultFS")))

    def _url(self, path: object) -> str:
        uri = URI(str(path))
        if uri.getScheme():
            return str(uri)
        if self.getScheme() == "file":
            return "file:" + os.path.abspath(str(uri))
        return self._uri._with_path(posixpath.join("/", uri.getPath()))

    def _call(self, operation: str, path: object, **arguments: Any) -> Any:
        return self._stores.call(
            operation, self._url(path), settings=self._conf._values, **arguments
        )

    def _existing(self, operation: str, path: object, **arguments: Any) -> Any:
        if (answer := self._call(operation, path, **arguments)) is None:
            raise also_java(FileNotFoundError)(f"File {path} does not exist")
        return answer

    def _statuses(self, found: Iterable[dict[str, Any]]) -> list[FileStatus]:
        return [FileStatus(self._stores, status) for status in found]

    def getScheme(self) -> str | None:
        return self._uri.getScheme()

    def getUri(self) -> URI:
        return URI(f"{self.getScheme()}://{self._uri.getAuthority() or '/'}")

    def getConf(self) -> Configuration:
        return self._conf

    def makeQualified(self, path: Path) -> Path:
        return Path(self._stores, self._url(path))

    def getWorkingDirectory(self) -> Path:
        return Path(self._stores, self._url("."))

    def exists(self, path: Path) -> bool:
        return self._call("status", path) is not None

    def isDirectory(self, path: Path) -> bool:
        return bool((status := self._call("status", path)) and status["is_folder"])

    def isFile(self, path: Path) -> bool:
        return bool((status := self._call("status", path)) and not status["is_folder"])

    def getFileStatus(self, path: Path) -> FileStatus:
        return FileStatus(self._stores, self._existing("status", path))

    def listStatus(self, path: Path) -> list[FileStatus]:
        return self._statuses(self._existing("list", path))

    def listStatusIterator(self, path: Path) -> RemoteIterator:
        return RemoteIterator(self.listStatus(path))

    listLocatedStatus = listStatusIterator

    def listFiles(self, path: Path, recursive: bool) -> RemoteIterator:
        statuses = self._statuses(self._existing("list", path, recursive=recursive))
        return RemoteIterator([status for status in statuses if status.isFile()])

    def globStatus(self, pattern: Path) -> list[FileStatus] | None:
        """None for a missing path that is no pattern, as in Hadoop."""
        found = self._statuses(self._call("glob", pattern) or ())
        return found if found or re.search(r"[*?\[{]", str(pattern)) else None

    def getContentSummary(self, path: Path) -> ContentSummary:
        return ContentSummary([s["bytes"] for s in self._existing("list", path, recursive=True)])

    def mkdirs(self, path: Path) -> bool:
        return bool(self._call("mkdirs", path))

    def delete(self, path: Path, recursive: bool = True) -> bool:
        return bool(self._call("delete", path, recursive=recursive))

    def rename(self, source: Path, target: Path) -> bool:
        return bool(self._call("rename", source, to=self._url(target)))

    def create(self, path: Path, overwrite: bool = True) -> OutputStream:
        def save(content: bytes, overwrite: bool = True) -> None:
            text = base64.b64encode(content).decode()
            self._call("write", path, content=text, overwrite=overwrite)

        save(b"", overwrite)
        return OutputStream(save)

    def createNewFile(self, path: Path) -> bool:
        return not self.exists(path) and bool(self.create(path, overwrite=False))

    def close(self) -> None:
        """There is no connection of its own to close."""


def classes(stores: Stores) -> dict[str, dict[str, Any]]:
    def file_system(first: Any, conf: Configuration | None = None) -> FileSystem:
        return FileSystem(stores, "", first) if conf is None else FileSystem(stores, first, conf)

    def configuration(other: Configuration | bool = True) -> Configuration:
        return Configuration(dict(other._values) if isinstance(other, Configuration) else {})

    return {
        "java.net.URI": {NEW: URI, "create": URI},
        "org.apache.hadoop.conf.Configuration": {NEW: configuration},
        "org.apache.hadoop.fs.Path": {NEW: lambda *parts: Path(stores, *parts), "SEPARATOR": "/"},
        "org.apache.hadoop.fs.FileSystem": {
            "get": file_system,
            "newInstance": file_system,
            "getLocal": lambda conf: FileSystem(stores, "file:///", conf),
        },
    }
