"""Lets an expression nest deeply, as `reduce(or_, conditions)` does.

Classic PySpark takes such expressions. The Connect client meets protobuf's limit at about 50
levels and Python's at about 450. Both limits guard the whole process, so they are raised only
while a plan is serialized.
"""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

from pyspark.sql.connect.expressions import Expression

try:
    from google._upb._message import SetAllowOversizeProtos as _allow_deep_messages
except ImportError:  # Another implementation of protobuf, whose limit stays.
    _allow_deep_messages = bool

_EXTRA_FRAMES = 10_000

_lock = threading.Lock()
_threads_inside = 0


@contextlib.contextmanager
def raised_limits() -> Iterator[None]:
    _count_thread(+1)
    try:
        yield
    finally:
        _count_thread(-1)


def _count_thread(step: int) -> None:
    global _threads_inside
    with _lock:
        was_raised = _threads_inside > 0
        _threads_inside += step
        if was_raised != (_threads_inside > 0):
            sys.setrecursionlimit(sys.getrecursionlimit() + step * _EXTRA_FRAMES)
            _allow_deep_messages(not was_raised)


def _for_each(root: Expression, visit: Callable[[Expression], None]) -> None:
    """Replaces the recursive search for subqueries that runs as each plan node is built."""
    stack = [root]
    while stack:
        expression = stack.pop()
        visit(expression)
        stack.extend(reversed(expression.children))


def install() -> None:
    Expression.foreach = _for_each
