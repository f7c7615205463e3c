"""Gathers a session's files in one folder, and makes its Python files importable."""

import hashlib
import importlib
import json
import os
import shutil
import sys
import tarfile
import zipfile
from typing import Any

from favilla import _files
from favilla._worker import task

_IMPORTABLE = (".zip", ".egg", ".jar", ".whl")


def provide(description: dict[str, Any]) -> None:
    """A worker only ever gets one description."""
    digest = hashlib.sha256(json.dumps(description).encode()).hexdigest()
    root = os.path.join(task.cache, f"files-{digest[:32]}")
    on_executor = description["on_executor"]
    artifacts = json.loads(description["artifacts"] or "{}")
    python_files = _paths(description["python_files"], on_executor)
    with task.once(root) as draft:
        if draft:
            os.mkdir(draft)
            for path in _paths(description["files"], on_executor) + python_files:
                _link(path, os.path.join(draft, os.path.basename(path)))
            for location, name in _files.archives(description["archives"] or ""):
                if on_executor:
                    _link(os.path.abspath(name), os.path.join(draft, name))
                else:
                    unpack(_files.local_path(location), os.path.join(draft, name))
            for name, item in artifacts.items():
                _add_artifact(name, task.broadcast_path(item), draft)
    added = [name.partition("/")[2] for name in artifacts if name.startswith("pyfiles/")]
    packages = [os.path.join(root, os.path.basename(name)) for name in python_files + added]
    packages = [path for path in packages if path.endswith(_IMPORTABLE) or os.path.isdir(path)]
    sys.path[:0] = [*packages, root, os.getcwd()]
    importlib.invalidate_caches()
    task.root = root
    if any(not name.startswith("pyfiles/") for name in artifacts) and on_executor:
        os.chdir(root)


def unpack_on_executor(archives: str) -> None:
    """Replaces the archives in the working folder with their contents."""
    for location, name in _files.archives(archives):
        packed = os.path.basename(_files.local_path(location))
        if not os.path.isdir(name):
            unpack(packed, draft := f".{name}.{os.getpid()}")
            if packed == name:
                os.remove(packed)
            os.rename(draft, name)


def unpack(archive: str, folder: str) -> None:
    if tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tar:
            # An environment links to its interpreter, which a stricter filter would refuse.
            tar.extraction_filter = getattr(tarfile, "tar_filter", None)
            tar.extractall(folder)
    elif zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as packed:
            for member in packed.infolist():
                path = packed.extract(member, folder)
                os.chmod(path, os.stat(path).st_mode | (member.external_attr >> 16 & 0o111))
    else:
        raise ValueError(f"{os.path.basename(folder)} is neither a tar nor a zip archive")


def _paths(locations: str | None, on_executor: bool) -> list[str]:
    """An executor has a copy of each of the job's files in its working folder."""
    listed = [location.strip().rstrip("/") for location in (locations or "").split(",")]
    if on_executor:
        listed = [os.path.basename(_files.local_path(location)) for location in listed]
    return _files.listed_paths(",".join(listed))


def _add_artifact(name: str, content: str, root: str) -> None:
    kind, _, name = name.partition("/")
    if kind == "archives":
        for _, folder in _files.archives(name):
            unpack(content, os.path.join(root, folder))
    else:
        os.chmod(content, 0o700)
        _link(content, os.path.join(root, name))


def _link(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if os.path.isdir(target) and not os.path.islink(target):
        shutil.rmtree(target)
    elif os.path.lexists(target):
        os.remove(target)
    os.symlink(source, target)
