"""Errors that name a part of PySpark that Favilla lacks, and what to use instead."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn


class Unsupported(NotImplementedError, AttributeError):
    """To `hasattr`, the part is absent."""

    @classmethod
    def jvm(cls, name: str, instead: str = "Use PySpark's own API or SQL.") -> Unsupported:
        return cls(f"{name} is unsupported: Favilla has no JVM. {instead}")


def needs_hadoop(name: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported.jvm(name, "Use spark.read and DataFrame.write, or text or pickle files.")

    return refuse


def driver_only(what: str) -> RuntimeError:
    return RuntimeError(
        f"{what} can be used only on the driver, but a function or a broadcast refers to it. "
        "Collect or broadcast the data that the function needs, or use a join."
    )
