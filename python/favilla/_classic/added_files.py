"""`addFile`, `addPyFile` and `addArchive`: a copy for the driver, and one for the workers."""

from __future__ import annotations

import filecmp
import importlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from favilla import _files

if TYPE_CHECKING:
    from favilla._classic.context import SparkContext
    from favilla._pyspark.session import Session

_WEB = ("http", "https", "ftp")


class AddedFiles:
    """Artifacts belong to a session, so each new session is sent the earlier ones."""

    def __init__(self, context: SparkContext) -> None:
        self._context = context
        self._artifacts: dict[str, str] = {}
        self.files: list[str] = []
        self.archives: list[str] = []

    def add_file(self, location: str, recursive: bool) -> None:
        copy = self._copied(location, self._root, recursive)
        for file in _files_under(copy):
            self._share(f"files/{os.path.relpath(file, self._root)}", file)
        self.files.append(_as_url(location))

    def add_python_file(self, location: str) -> None:
        self.add_file(location, recursive=False)
        copy = os.path.join(self._root, _name(location))
        self._share(f"pyfiles/{_name(location)}", copy)
        entry = self._root if copy.endswith(".py") else copy
        if entry not in sys.path:
            sys.path.insert(1, entry)
        importlib.invalidate_caches()

    def add_archive(self, location: str) -> None:
        from favilla._worker.files import unpack

        source, _, alias = location.partition("#")
        copy = self._copied(source, tempfile.mkdtemp(prefix=".", dir=self._root), recursive=False)
        unpack(copy, os.path.join(self._root, alias or _name(source)))
        self._share(f"archives/{_name(source)}#{alias or _name(source)}", copy)
        self.archives.append(_as_url(location))

    def send_to(self, session: Session) -> None:
        if self._artifacts:
            session._client.upload(self._artifacts)

    @property
    def _root(self) -> str:
        return self._context._job_folder.path

    def _share(self, artifact: str, file: str) -> None:
        if artifact not in self._artifacts:
            for session in list(self._context._sessions):
                session._client.upload({artifact: file})
            self._artifacts[artifact] = file

    def _copied(self, location: str, folder: str, recursive: bool) -> str:
        copy, url = os.path.join(folder, _name(location)), urlsplit(location)
        if url.scheme in _WEB:
            from urllib.request import urlretrieve

            urlretrieve(location, copy)
        elif url.scheme and url.netloc and url.scheme != "file":
            content = self._context._file_system.read(location)
            with open(copy, "wb") as file:
                file.write(content)
        elif os.path.isdir(path := _files.local_path(location)):
            if not recursive:
                raise IsADirectoryError(f"{location} is a directory, and recursive is not on")
            shutil.copytree(path, copy, dirs_exist_ok=True)
        elif not os.path.exists(copy):
            shutil.copy(path, copy)
        elif not filecmp.cmp(path, copy, shallow=False):
            raise ValueError(f"Another file named {_name(location)} has been added already.")
        return copy


def _name(location: str) -> str:
    url = urlsplit(location)
    return os.path.basename((unquote(url.path) if url.scheme else location).rstrip("/"))


def _as_url(location: str) -> str:
    return location if urlsplit(location).scheme else f"file:{os.path.abspath(location)}"


def _files_under(path: str) -> Iterator[str]:
    if os.path.isfile(path):
        yield path
    for folder, _, names in os.walk(path):
        yield from (os.path.join(folder, name) for name in names)
