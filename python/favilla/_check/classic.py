"""Asks our own classic API which of its parts it refuses."""

import functools
import inspect
from collections.abc import Iterable
from typing import Any
from unittest import mock

from favilla._classic.context import SparkContext
from favilla._classic.errors import Unsupported
from favilla._classic.java import Gateway, JavaPackage, JavaSparkContext
from favilla._classic.java_object import JavaClass
from favilla._classic.jobs import StatusTracker
from favilla._rdd.rdd import RDD


@functools.cache
def refused_members() -> dict[str, str]:
    """The reason for each member that does nothing but refuse."""
    reasons = {}
    for owner in (SparkContext, RDD, StatusTracker):
        for name, member in inspect.getmembers(owner):
            function = member.fget if isinstance(member, property) else member
            if not inspect.isfunction(function) or name.startswith("__"):
                continue
            if function.__annotations__.get("return") == "NoReturn":
                try:
                    function(*[None] * len(inspect.signature(function).parameters))
                except Unsupported as refusal:
                    reasons[name] = str(refusal)
    return reasons


def java_refusal(root: str, names: Iterable[str]) -> str | None:
    """Follows attributes from `_jvm` or `_jsc` as far as a class's member."""
    context = mock.Mock()
    reached: Any = Gateway(context).jvm if root == "_jvm" else JavaSparkContext(context)
    try:
        for name in names:
            reached = getattr(reached, name)
            if not isinstance(reached, JavaPackage | JavaClass):
                break
    except Unsupported as refusal:
        return str(refusal)
    except AttributeError:  # A private name, which is Python's and not Java's.
        pass
    return None
