"""The parts of Py4J that classic programs name: its exceptions, and `java_import`.

`pyspark-client` comes without Py4J, so this module stands in where the real one is missing.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class Py4JError(Exception):
    pass


class Py4JJavaError(Py4JError):
    pass


class Py4JNetworkError(Py4JError):
    pass


def java_import(jvm_view: object, import_str: str) -> None:
    """`_jvm` knows each of its classes by its short name already."""


_MODULES: dict[str, list[Any]] = {
    "py4j": [],
    "py4j.protocol": [Py4JError, Py4JJavaError, Py4JNetworkError],
    "py4j.java_gateway": [java_import],
}


class _StandIn:
    """The last finder, so an installed Py4J wins."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=name == "py4j") if name in _MODULES else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update({member.__name__: member for member in _MODULES[module.__name__]})


def install() -> None:
    sys.meta_path.append(_StandIn())


class _Cause:
    def __init__(self, message: str) -> None:
        self.toString = self.getMessage = self._text = lambda: message

    def __str__(self) -> str:
        return self._text()


@functools.cache
def also_java(kind: type[Exception]) -> type[Exception]:
    """`kind`, for a failure that Spark reports from its JVM and programs catch as such."""
    members = {
        "__module__": "py4j.protocol",
        "__init__": kind.__init__,
        "__str__": kind.__str__,
        "__reduce__": lambda error: (kind, (str(error),)),
        "errmsg": property(str),
        "java_exception": property(lambda error: _Cause(str(error))),
    }
    return type("Py4JJavaError", (kind, import_module("py4j.protocol").Py4JJavaError), members)
