"""Functions over the elements of one partition, which run in a worker."""

from __future__ import annotations

import bisect
import collections
import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from favilla._rdd.spilling import kept
from favilla._rdd.tasks import unpickled


def length(items: Iterator[Any]) -> int:
    last = collections.deque(enumerate(items, 1), maxlen=1)
    return last[0][0] if last else 0


def as_line(item: Any) -> bytes:
    return (item if isinstance(item, bytes) else str(item).encode()) + b"\n"


def two_sides(marked: Iterator[tuple[bool, bytes]]) -> tuple[Iterator[Any], Iterable[Any]]:
    """The right side's blocks arrive first and are kept. The left side streams."""
    first_left: list[bytes] = []

    def right_blocks() -> Iterator[bytes]:
        for is_left, data in marked:
            if is_left:
                first_left.append(data)
                return
            yield data

    right = kept(right_blocks())
    return unpickled(itertools.chain(first_left, (data for _, data in marked))), right


def zipped(marked: Iterator[tuple[bool, bytes]]) -> Iterator[tuple[Any, Any]]:
    missing = object()
    for pair in itertools.zip_longest(*two_sides(marked), fillvalue=missing):
        if pair[0] is missing or pair[1] is missing:
            raise ValueError("Can only zip RDDs with same number of elements in each partition")
        yield pair


def crossed(marked: Iterator[tuple[bool, bytes]]) -> Iterator[tuple[Any, Any]]:
    left, right = two_sides(marked)
    return ((a, b) for a in left for b in right)


def bucket_counts(values: Iterable[Any], edges: Sequence[Any]) -> list[int]:
    """Each bucket holds its lower edge, and the last one its upper edge too."""
    counts = [0] * (len(edges) - 1)
    for value in values:
        if is_comparable(value) and edges[0] <= value <= edges[-1]:
            counts[bisect.bisect_right(edges, value, hi=len(counts)) - 1] += 1
    return counts


def is_comparable(value: Any) -> bool:
    return value is not None and value == value


def piped(
    items: Iterator[Any], command: str, env: Mapping[str, str] | None, check: bool
) -> Iterator[str]:
    import shlex
    import subprocess
    import tempfile

    # The input goes through a file, because only this thread may read the task's rows.
    with tempfile.TemporaryFile() as lines:
        lines.writelines(str(item).rstrip("\n").encode() + b"\n" for item in items)
        lines.seek(0)
        process = subprocess.Popen(
            shlex.split(command), env=env or {}, stdin=lines, stdout=subprocess.PIPE
        )
    with process, contextlib.ExitStack() as if_abandoned:
        if_abandoned.callback(process.kill)
        yield from (line.rstrip(b"\n").decode() for line in process.stdout or ())
        if_abandoned.pop_all()
    if check and process.returncode:
        raise RuntimeError(f"Pipe function `{command}` exited with error code {process.returncode}")
