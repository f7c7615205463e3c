"""`--py-files`, `--files` and `--archives` on the driver's side."""

import atexit
import glob
import importlib.util
import os
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from urllib.parse import unquote, urlsplit

PYTHON_FILES = "spark.submit.pyFiles"
FILES = "spark.files"
ARCHIVES = "spark.archives"


def local_path(location: str) -> str:
    """The path behind a plain path or a `file:` URL."""
    url = urlsplit(location)
    if url.scheme in ("file", "local"):
        return unquote(url.path)
    if url.scheme and url.netloc:
        raise ValueError(f"a job file on {url.scheme}:// is unsupported: copy it to this machine")
    return location


def listed_paths(locations: str) -> list[str]:
    """The absolute paths in a comma-separated list of paths and glob patterns."""
    paths = []
    for location in filter(None, map(str.strip, locations.split(","))):
        path = os.path.abspath(local_path(location))
        matches = [path] if os.path.exists(path) else sorted(glob.glob(path))
        if not matches:
            raise FileNotFoundError(f"the job file {location} does not exist")
        paths += matches
    return paths


def archives(locations: str) -> list[tuple[str, str]]:
    """Each archive in a comma-separated list, and its folder's name, which may follow a `#`."""
    listed = (location.strip().partition("#") for location in locations.split(","))
    return [(path, name or os.path.basename(local_path(path))) for path, _, name in listed if path]


def pinned(settings: Mapping[str, str]) -> dict[str, str]:
    """The settings that list job files, each with the absolute paths that it stands for."""
    keys = settings.keys() & {FILES, PYTHON_FILES}
    paths = {key: ",".join(listed_paths(settings[key])) for key in keys}
    if listed := archives(settings.get(ARCHIVES, "")):
        paths[ARCHIVES] = ",".join(f"{listed_paths(path)[0]}#{name}" for path, name in listed)
    return paths


def add_python_files(settings: Mapping[str, str]) -> None:
    """Makes the job's Python files importable, ahead of installed packages."""
    paths = listed_paths(settings.get(PYTHON_FILES, ""))
    sys.path[:0] = [path for path in paths if not path.endswith(".py") and path not in sys.path]
    modules = {os.path.basename(path)[:-3]: path for path in paths if path.endswith(".py")}
    if modules:
        sys.meta_path.insert(0, _ModuleFinder(modules))


class _ModuleFinder:
    """Finds single .py files. Putting their folders on the path would expose their neighbours."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self._files = files

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        file = self._files.get(name)
        return importlib.util.spec_from_file_location(name, file) if file else None


class JobFolder:
    """A folder with a copy of each of the job's files, made when it is first needed."""

    def __init__(self, settings: Mapping[str, str]) -> None:
        self._files = [
            f for key in (FILES, PYTHON_FILES) for f in listed_paths(settings.get(key, ""))
        ]
        self._archives = archives(settings.get(ARCHIVES, ""))
        self._path: str | None = None

    @property
    def path(self) -> str:
        import shutil
        import tempfile

        from favilla._worker.files import unpack

        if self._path is None:
            folder = tempfile.mkdtemp(prefix="favilla-files-")
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
            for file in self._files:
                copy = shutil.copytree if os.path.isdir(file) else shutil.copy
                copy(file, os.path.join(folder, os.path.basename(file)))
            for archive, name in self._archives:
                unpack(local_path(archive), os.path.join(folder, name))
            self._path = folder
        return self._path
