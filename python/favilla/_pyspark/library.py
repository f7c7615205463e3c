"""The client's plain-Python helpers that RDDs use: samplers, spilling, accumulators.

Each is imported when it is needed, because this module loads with `pyspark`, in workers too.
"""

from __future__ import annotations

import itertools
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pyspark import accumulators

_accumulator_ids = itertools.count()
_accumulator_lock = threading.Lock()


def sampler(with_replacement: bool, fraction: float, seed: int | None) -> Any:
    from pyspark.rddsampler import RDDSampler

    return RDDSampler(with_replacement, fraction, seed).func


def range_sampler(lower: float, upper: float, seed: int) -> Any:
    from pyspark.rddsampler import RDDRangeSampler

    return RDDRangeSampler(lower, upper, seed).func


def key_sampler(with_replacement: bool, fractions: dict[Any, float], seed: int | None) -> Any:
    from pyspark.rddsampler import RDDStratifiedSampler

    return RDDStratifiedSampler(with_replacement, fractions, seed).func


class MemoryBudget:
    """Lets this process grow by so many MiB, from its size at the first look."""

    def __init__(self, mib: int) -> None:
        self._mib = mib
        self.limit = 0

    def is_spent(self) -> bool:
        used = _used_mib()
        self.limit = self.limit or used + self._mib
        return used > self.limit

    def renew(self) -> None:
        """Python keeps most of the memory that it frees, and fills that before it grows again."""
        self.limit = max(self.limit, _used_mib() + max(self._mib // 16, 1))


def _used_mib() -> int:
    from pyspark.shuffle import get_used_memory

    return get_used_memory()


def merged_on_disk(
    table: dict[Any, Any], rest: Iterator[Any], merge: Callable[..., Any], budget: MemoryBudget
) -> Iterable[Any]:
    from pyspark.shuffle import ExternalMerger, SimpleAggregator

    merger: Any = ExternalMerger(SimpleAggregator(merge), budget.limit)
    merger.data = table
    merger.mergeCombiners(rest)
    return merger.items()


def sorted_on_disk(
    items: Iterator[Any], key: Callable[[Any], Any], reverse: bool, budget: MemoryBudget
) -> Iterable[Any]:
    from pyspark.shuffle import ExternalSorter

    return ExternalSorter(budget.limit).sorted(items, key=key, reverse=reverse)


def new_accumulator(value: Any, param: Any) -> Any:
    if param is None:
        if not isinstance(value, int | float | complex):
            raise TypeError(f"No default accumulator param for type {type(value)}")
        zero = 0 if isinstance(value, int) else 0.0 if isinstance(value, float) else 0j
        param = accumulators.AddingAccumulatorParam(zero)
    return accumulators.Accumulator(next(_accumulator_ids), value, param)


def add_to_accumulators(task_updates: bytes) -> None:
    with _accumulator_lock:
        for key, update in pickle.loads(task_updates):
            if (accumulator := accumulators._accumulatorRegistry.get(key)) is not None:
                accumulator.add(update)
