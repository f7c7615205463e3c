"""Stands in for `_jvm` and `_jsc`: the Java classes that PySpark programs commonly reach for."""

from __future__ import annotations

import functools
import os
import time
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn

from favilla._classic import hadoop, log4j
from favilla._classic.errors import Unsupported, driver_only
from favilla._classic.java_object import JavaClass, JavaObject

if TYPE_CHECKING:
    from favilla._classic.context import SparkContext

_INSTEAD = (
    "Through _jvm it has log4j, and Hadoop's Configuration, Path and FileSystem. "
    "For the rest use PySpark's own API, SQL, or a Python library."
)

system_properties: dict[str, str] = {}


def _classes(context: SparkContext) -> dict[str, dict[str, Any]]:
    system = {
        "getProperty": system_properties.get,
        "setProperty": system_properties.__setitem__,
        "getenv": os.environ.get,
        "currentTimeMillis": lambda: time.time_ns() // 1_000_000,
    }
    classes = {
        **log4j.classes(context._loggers),
        **hadoop.classes(context._file_system),
        "java.lang.System": system,
    }
    # Of two classes with one short name, the first has it.
    return {
        name.rpartition(".")[2]: members for name, members in reversed(classes.items())
    } | classes


class JavaPackage:
    """A dotted name that has not reached a class yet. The empty one is `_jvm`."""

    # What an installed Py4J's `java_import` calls. "yv" is its protocol's word for success.
    _id = ""
    _gateway_client = SimpleNamespace(send_command=lambda command: "yv")

    def __init__(self, classes: dict[str, dict[str, Any]], name: str) -> None:
        self._classes, self._name = classes, name

    def __getattr__(self, part: str) -> Any:
        if part.startswith("__"):
            raise AttributeError(part)
        name = f"{self._name}.{part}".lstrip(".")
        if name in self._classes:
            return JavaClass(name, self._classes[name])
        if not part.rpartition(".")[2].islower():
            raise Unsupported.jvm(f"_jvm.{name}", _INSTEAD)
        return JavaPackage(self._classes, name)

    def __call__(self, *args: Any) -> NoReturn:
        raise Unsupported.jvm(f"_jvm.{self._name}", _INSTEAD)

    def __reduce__(self) -> NoReturn:
        raise driver_only("_jvm")


class Gateway(JavaObject):
    java_name = "_gateway"

    def __init__(self, context: SparkContext) -> None:
        self.jvm = JavaPackage(_classes(context), "")


class JavaSparkContext(JavaObject):
    java_name = "_jsc"

    def __init__(self, context: SparkContext) -> None:
        self.hadoopConfiguration = lambda: context._hadoop
        self.isStopped = lambda: not context._engine.is_running
        self.applicationId = lambda: context.applicationId
        self.setLogLevel = context.setLogLevel
        self.sc = functools.partial(JavaSparkContext, context)
