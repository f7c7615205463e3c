"""The two sides of a shuffle in a worker. Keys land in the partitions where Spark puts them."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from favilla._pyspark import library
from favilla._rdd.tasks import BLOCK_BYTES, Block, dumps, next_size

Pairs = Iterator[tuple[Any, Any]]

# What a map task holds before it sends a block to each partition.
_SCATTER_BYTES = 8 * BLOCK_BYTES
_FIRST_RUN, _LONGEST_RUN = 256, 32_768


def portable_hash(x: Any) -> int:
    """Python's hash, but the same in every process for None and for tuples that hold it."""
    if x is None:
        return 0
    if not isinstance(x, tuple):
        return hash(x)
    state = 0x345678
    for part in x:
        state = ((state ^ portable_hash(part)) * 1_000_003) & sys.maxsize
    return state ^ len(x)


@dataclass(frozen=True)
class Partitioner:
    numPartitions: int
    partitionFunc: Callable[[Any], int]

    def __call__(self, k: Any) -> int:
        return self.partitionFunc(k) % self.numPartitions

    def scatter(self, index: int, pairs: Pairs) -> Iterator[Block]:
        count, place, size = self.numPartitions, self.partitionFunc, _FIRST_RUN
        builtin = {str, int} if place is portable_hash else ()
        for first in pairs:
            buckets: dict[int, list[Any]] = defaultdict(list)
            for key, value in chain([first], islice(pairs, size - 1)):
                code = hash(key) if type(key) in builtin else place(key)
                buckets[code % count].append((key, value))
            blocks = [(target, dumps(bucket)) for target, bucket in buckets.items()]
            yield from blocks
            size = next_size(size, sum(len(data) for _, data in blocks), _SCATTER_BYTES)


@dataclass(frozen=True)
class Combiner:
    """Folds the values of each key, in about `memory_mib` of memory."""

    create: Callable[[Any], Any]
    add: Callable[[Any, Any], Any]
    merge: Callable[[Any, Any], Any]
    memory_mib: int

    def before_shuffle(self, index: int, pairs: Pairs) -> Pairs:
        return chain.from_iterable(self._partial_tables(pairs))

    def _partial_tables(self, pairs: Pairs) -> Iterator[Iterable[tuple[Any, Any]]]:
        """A full table is passed on as it is, since the other side merges anyway."""
        create, add, budget = self.create, self.add, library.MemoryBudget(self.memory_mib)
        table: dict[Any, Any] = {}
        for run, is_long in _runs(pairs):
            for key, value in run:
                table[key] = add(table[key], value) if key in table else create(value)
            if is_long and budget.is_spent():
                yield table.items()
                table.clear()
                budget.renew()
        yield table.items()

    def after_shuffle(self, index: int, pairs: Pairs) -> Iterable[tuple[Any, Any]]:
        merge, budget = self.merge, library.MemoryBudget(self.memory_mib)
        table: dict[Any, Any] = {}
        for run, is_long in _runs(pairs):
            for key, value in run:
                table[key] = merge(table[key], value) if key in table else value
            if is_long and budget.is_spent():
                return library.merged_on_disk(table, pairs, merge, budget)
        return table.items()


def _runs(pairs: Pairs) -> Iterator[tuple[Pairs, bool]]:
    """Ever longer runs, each with whether enough has been read to be worth a look at memory."""
    size = _FIRST_RUN
    for first in pairs:
        yield chain([first], islice(pairs, size)), size > _FIRST_RUN
        size = min(size * 2, _LONGEST_RUN)


def grouping(memory_mib: int) -> Combiner:
    def add(values: list[Any], value: Any) -> list[Any]:
        values.append(value)
        return values

    return Combiner(lambda value: [value], add, list.__iadd__, memory_mib)


def sorted_items(
    items: Iterator[Any], key: Callable[[Any], Any], reverse: bool, memory_mib: int
) -> Iterable[Any]:
    budget = library.MemoryBudget(memory_mib)
    held: list[Any] = []
    for run, is_long in _runs(items):
        held.extend(run)
        if is_long and budget.is_spent():
            return library.sorted_on_disk(chain(_drained(held), items), key, reverse, budget)
    held.sort(key=key, reverse=reverse)
    return held


def _drained(items: list[Any]) -> Iterator[Any]:
    items.reverse()
    while items:
        yield items.pop()
