"""Stands in for the package `delta` of `delta-spark`, whose own classes need a JVM.

Every activated process imports this module, which therefore imports little.
"""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

# Each module that programs import, and the one of ours that has its names.
_MODULES = {
    "delta": "package",
    "delta.pip_utils": "package",
    "delta.version": "package",
    "delta.tables": "tables",
    "delta.exceptions": "exceptions",
    "delta.connect": "package",
    "delta.connect.tables": "tables",
    "delta.connect.exceptions": "exceptions",
}


def install() -> None:
    if _Finder in sys.meta_path:
        return
    sys.meta_path.insert(0, _Finder)
    # The program imported the real package before it activated Favilla, and may hold its names.
    if _is_delta_spark(getattr(sys.modules.get("delta"), "__spec__", None)):
        _take_over_imported()


def _is_delta_spark(spec: ModuleSpec | None) -> bool:
    folders = spec and spec.submodule_search_locations
    return any(os.path.exists(os.path.join(folder, "pip_utils.py")) for folder in folders or [])


def _take_over_imported() -> None:
    theirs = sys.modules["delta"].DeltaTable
    for name in [name for name in sys.modules if name.partition(".")[0] == "delta"]:
        del sys.modules[name]
    for name, member in list(vars(theirs).items()):
        if isinstance(member, classmethod):
            setattr(theirs, name, _Forward(name))


class _Forward:
    """Looks our method up when it is used, since PySpark may not be patched before then."""

    def __init__(self, name: str):
        self._name = name

    def __get__(self, *_: object) -> object:
        return getattr(importlib.import_module("delta").DeltaTable, self._name)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "delta":
            # A program may have a module of its own with this name. A bare folder has no origin.
            found = PathFinder.find_spec(name)
            is_ours = found is None or found.origin is None or _is_delta_spark(found)
        else:
            is_ours = name in _MODULES and sys.modules["delta"].__loader__ is _Finder
        if not is_ours:
            return None
        return ModuleSpec(name, _Finder, is_package=name in ("delta", "delta.connect"))  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        source = importlib.import_module(f"{__name__}.{_MODULES[module.__name__]}")
        vars(module).update({name: getattr(source, name) for name in source.__all__})
        if module.__name__ == "delta":
            importlib.import_module("delta.tables")
            importlib.import_module("delta.exceptions")
