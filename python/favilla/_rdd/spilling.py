"""Sorting and merging more elements than a worker may hold.

When and how often a task spills depends on its memory, so neither changes the order of its results.
"""

from __future__ import annotations

import heapq
import operator
import os
import struct
import tempfile
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, groupby, islice
from typing import Any

from favilla._rdd.tasks import BLOCK_BYTES, chunks, pickled, unpickled
from favilla._worker import memory, task

# A merge holds one block of each of its inputs.
SPILL_BLOCK_BYTES = BLOCK_BYTES // 16
_MERGED_AT_ONCE = 64

# Little can be allocated in this time, however large the elements.
_SECONDS_BETWEEN_LOOKS = 0.004
_LONGEST_RUN = 4096

# A block's size in the file, and before compression.
_HEADER = struct.Struct("<QQ")


class Budget:
    """Lets this process grow by so many MiB from the first look, or by less under a cap."""

    def __init__(self, mib: int) -> None:
        self.size = max(mib, 1) << 20
        if memory.cap:
            self.size = min(self.size, memory.cap // 3 + 1)
        self._limit = 0

    def runs(self, items: Iterator[Any]) -> Iterator[Iterator[Any]]:
        """Runs of the items, after each of which memory is worth a look."""
        size = 1
        for first in items:
            start = time.perf_counter()
            yield chain([first], islice(items, size - 1))
            speed = _SECONDS_BETWEEN_LOOKS / max(time.perf_counter() - start, 1e-6)
            size = max(1, min(int(size * speed), size * 4, _LONGEST_RUN))

    def is_spent(self) -> bool:
        used = memory.resident()
        if not self._limit:
            # The steps of one task share the cap.
            left = memory.initial + memory.cap // 2 - used if memory.cap else self.size
            self._limit = used + min(self.size, max(left, self.size // 4))
        return used > self._limit

    def renew(self) -> None:
        """After a spill. What is still in use may be another step's, so some room is granted."""
        memory.trim()
        self._limit = max(self._limit, memory.resident() + self.size // 4)


class SpillFile:
    """Compressed blocks in a file without a name, which goes with the last reference to it."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(dir=task.cache or None)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def write(self, blocks: Iterable[bytes]) -> range:
        """Where the blocks are. Nothing else may be written while they are made."""
        import pyarrow as pa

        start = self._file.tell()
        for block in blocks:
            packed = pa.compress(block, "lz4", asbytes=True)
            self._file.writelines([_HEADER.pack(len(packed), len(block)), packed])
        self._file.flush()
        return range(start, self._file.tell())

    def write_items(self, items: Iterable[Any]) -> range:
        return self.write(pickled(iter(items), SPILL_BLOCK_BYTES))

    def read_items(self, extent: range) -> Iterator[Any]:
        return unpickled(self._blocks(extent))

    def _blocks(self, extent: range) -> Iterator[bytes]:
        import pyarrow as pa

        at, number = extent.start, self._file.fileno()
        while at < extent.stop:
            stored, size = _HEADER.unpack(os.pread(number, _HEADER.size, at))
            at += _HEADER.size + stored
            yield pa.decompress(os.pread(number, stored, at - stored), size, "lz4", asbytes=True)


class Rereadable:
    """Elements that are read again for each iteration."""

    def __init__(self, read: Callable[[], Iterator[Any]]) -> None:
        self._read = read

    def __iter__(self) -> Iterator[Any]:
        return self._read()


def kept(blocks: Iterator[bytes]) -> Iterable[Any]:
    """The elements of the blocks: as a list if they are few, and otherwise in a file."""
    held, size = [], 0
    for block in blocks:
        held.append(block)
        size += len(block)
        if size > 4 * BLOCK_BYTES:
            file = SpillFile()
            return Rereadable(partial(file.read_items, file.write(chain(held, blocks))))
    return list(unpickled(held))


class SortedRuns:
    """Runs that each are in order. Of equal elements, those of earlier runs come first."""

    def __init__(self, key: Callable[[Any], Any] | None = None, reverse: bool = False) -> None:
        self._key, self._reverse = key, reverse
        self._file: SpillFile | None = None
        self._extents: list[range] = []

    def __bool__(self) -> bool:
        return bool(self._extents)

    def add(self, items: Iterable[Any]) -> None:
        self._file = self._file or SpillFile()
        self._extents.append(self._file.write_items(items))

    def merged(self) -> Iterator[Any]:
        while len(self._extents) > _MERGED_AT_ONCE:
            longer = [self._merge(group) for group in chunks(iter(self._extents), _MERGED_AT_ONCE)]
            self._file, self._extents = None, []
            for items in longer:
                self.add(items)
        return self._merge(self._extents)

    def _merge(self, extents: list[range]) -> Iterator[Any]:
        assert self._file
        runs = map(self._file.read_items, extents)
        return heapq.merge(*runs, key=self._key, reverse=self._reverse)


def sorted_items(
    items: Iterator[Any], key: Callable[[Any], Any], reverse: bool, budget: Budget
) -> Iterable[Any]:
    held: list[Any] = []
    spilled = SortedRuns(key, reverse)

    def spill() -> None:
        held.sort(key=key, reverse=reverse)
        spilled.add(held)
        held.clear()
        budget.renew()

    for run in budget.runs(items):
        held.extend(run)
        if budget.is_spent():
            spill()
    if spilled:
        spill()
        return spilled.merged()
    held.sort(key=key, reverse=reverse)
    return held


def merged_by_key(
    pairs: Iterator[tuple[Any, Any]],
    merge: Callable[[Any, Any], Any],
    budget: Budget,
    lighten: Callable[[dict[Any, Any]], None] = lambda table: None,
) -> Iterable[tuple[Any, Any]]:
    """Keys in the order in which they first came. `lighten` sees each table that is spilled."""
    table: dict[Any, Any] = {}
    spilled, seen = SortedRuns(), 0

    def spill() -> None:
        nonlocal seen
        lighten(table)
        # Keys may have no order, but their hashes do, and no two serial numbers are equal.
        keys = list(table)
        hashes = list(map(hash, keys))
        order = sorted(range(len(keys)), key=hashes.__getitem__)
        values = list(table.values())
        spilled.add((hashes[at], seen + at, keys[at], values[at]) for at in order)
        seen += len(table)
        table.clear()

    for run in budget.runs(pairs):
        for key, value in run:
            table[key] = merge(table[key], value) if key in table else value
        if budget.is_spent():
            spill()
            budget.renew()
    if not spilled:
        return table.items()
    spill()
    budget.renew()
    entries = sorted_items(_folded(spilled.merged(), merge), operator.itemgetter(0), False, budget)
    return ((key, value) for _, key, value in entries)


def _folded(
    entries: Iterator[tuple[int, int, Any, Any]], merge: Callable[[Any, Any], Any]
) -> Iterator[tuple[int, Any, Any]]:
    """Each key once, after its first serial number and before its merged values."""
    for _, alike in groupby(entries, operator.itemgetter(0)):
        found: dict[Any, tuple[int, Any, Any]] = {}
        for _, serial, key, value in alike:
            if earlier := found.get(key):
                found[key] = (*earlier[:2], merge(earlier[2], value))
            else:
                found[key] = (serial, key, value)
        yield from found.values()
