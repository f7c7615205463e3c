"""Runs PySpark programs unchanged, without a JVM.

Importing this package changes nothing. `activate()` does, as do `favilla submit`, `favilla run`
and `pytest --favilla`.
"""

from favilla._activation import activate

__all__ = ["activate"]
