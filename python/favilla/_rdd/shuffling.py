"""The two sides of a shuffle in a worker. Keys land in the partitions where Spark puts them."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from favilla._rdd.spilling import Budget, merged_by_key
from favilla._rdd.tasks import BLOCK_BYTES, Block, dumps, next_size
from favilla._worker import memory

Pairs = Iterator[tuple[Any, Any]]

# What a map task holds before it sends a block to each partition.
_SCATTER_BYTES = 8 * BLOCK_BYTES
# Small elements take many times more memory than their pickles do.
_FIRST_RUN, _LONGEST_RUN = 8, 1 << 17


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

    def scatter(
        self, index: int, pairs: Pairs, condense: Callable[[Pairs], Iterable[Any]] = iter
    ) -> Iterator[Block]:
        """`condense` may turn each run of pairs into fewer."""
        count, place, size = self.numPartitions, self.partitionFunc, _FIRST_RUN
        builtin = {str, int} if place is portable_hash else ()
        goal = min(_SCATTER_BYTES, memory.cap // 32) if memory.cap else _SCATTER_BYTES
        for first in pairs:
            buckets: dict[int, list[Any]] = defaultdict(list)
            for key, value in condense(chain([first], islice(pairs, size - 1))):
                code = hash(key) if type(key) in builtin else place(key)
                buckets[code % count].append((key, value))
            blocks = [(target, dumps(bucket)) for target, bucket in buckets.items()]
            yield from blocks
            size = next_size(size, sum(len(data) for _, data in blocks), goal)
            size = min(size, _LONGEST_RUN)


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
        create, add, budget = self.create, self.add, Budget(self.memory_mib)
        table: dict[Any, Any] = {}
        for run in budget.runs(pairs):
            for key, value in run:
                table[key] = add(table[key], value) if key in table else create(value)
            if budget.is_spent():
                yield table.items()
                table.clear()
                budget.renew()
        yield table.items()

    def after_shuffle(self, index: int, pairs: Pairs) -> Iterable[tuple[Any, Any]]:
        return merged_by_key(pairs, self.merge, Budget(self.memory_mib))
