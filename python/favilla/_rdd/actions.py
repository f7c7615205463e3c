"""The methods that run an RDD and bring a result to the driver."""

from __future__ import annotations

import collections
import copy
import functools
import heapq
import itertools
import math
import operator
import random
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from favilla._rdd import partitions, tasks
from favilla._rdd.core import Core, Function
from favilla._rdd.shuffling import portable_hash

if TYPE_CHECKING:
    from pyspark.statcounter import StatCounter

    from favilla._rdd.rdd import RDD

# `take` reads this many times more partitions in each round.
_TAKE_GROWTH = 4
_MAX_SAMPLE_SIZE = sys.maxsize - int(10 * math.sqrt(sys.maxsize))
# The chance that `takeSample` has to draw again.
_SHORT_SAMPLE_RISK = 5e-5


class BoundedFloat(float):
    """An estimate and its bounds. Favilla's jobs run to the end, so the bounds are the value."""

    confidence: float
    low: float
    high: float

    def __new__(cls, mean: float, confidence: float, low: float, high: float) -> BoundedFloat:
        estimate = super().__new__(cls, mean)
        estimate.confidence, estimate.low, estimate.high = confidence, low, high
        return estimate


class Actions(Core):
    @property
    def _frame(self) -> Any:
        """The DataFrame, if this RDD is nothing but its rows."""
        return None if self._steps else self._source.frame

    def _run(
        self, only: Sequence[int] | None = None, streamed: bool = False
    ) -> Iterator[tasks.Block]:
        if only is None:
            return self._as_blocks().blocks(streamed)
        return self._relation(tasks.to_blocks, tasks.write_blocks, only=only).blocks(streamed)

    def _collect_from(self, indices: Sequence[int]) -> list[Any]:
        found = collections.defaultdict(list)
        distinct = indices if isinstance(indices, range) else sorted(set(indices))
        for index, data in self._run(distinct):
            found[index].append(data)
        return list(tasks.unpickled(data for index in indices for data in found[index]))

    def _each(self, f: Function) -> list[Any]:
        """One result for each partition."""
        return self.mapPartitions(lambda items: [f(items)]).collect()

    def collect(self) -> list[Any]:
        if self._frame is not None:
            return list(self._frame.collect())
        return list(tasks.unpickled(data for _, data in self._run()))

    def toLocalIterator(self, prefetchPartitions: bool = False) -> Iterator[Any]:
        return tasks.unpickled(data for _, data in self._run(streamed=True))

    def collectWithJobGroup(
        self, groupId: str, description: str, interruptOnCancel: bool = False
    ) -> list[Any]:
        warnings.warn("Use pyspark.InheritableThread instead.", FutureWarning, stacklevel=2)
        self.ctx.setJobGroup(groupId, description, interruptOnCancel)
        return self.collect()

    def take(self, num: int) -> list[Any]:
        if num <= 0:
            return []
        if self._frame is not None:
            return list(self._frame.take(min(num, 2**31 - 1)))
        taken: list[Any] = []
        start, count = 0, self.getNumPartitions()
        while len(taken) < num and start < count:
            end = min(max(start * _TAKE_GROWTH, 1), count)
            taken += self._leading(num - len(taken))._collect_from(range(start, end))
            start = end
        return taken[:num]

    def _leading(self, count: int) -> RDD:
        return self.mapPartitions(lambda items: itertools.islice(items, min(count, sys.maxsize)))

    def first(self) -> Any:
        for item in self.take(1):
            return item
        raise ValueError("RDD is empty")

    def isEmpty(self) -> bool:
        return not self.take(1) if self._frame is None else bool(self._frame.isEmpty())

    def count(self) -> int:
        return sum(self._sizes()) if self._frame is None else int(self._frame.count())

    def foreach(self, f: Function) -> None:
        self.map(f).mapPartitions(_exhaust).collect()

    def foreachPartition(self, f: Function) -> None:
        def call(items: Iterator[Any]) -> list[Any]:
            result = f(items)
            # A generator function does its work only as it is read.
            return _exhaust(result) if isinstance(result, Iterator) else []

        self.mapPartitions(call).collect()

    # Folding

    def reduce(self, f: Function) -> Any:
        partial = self.mapPartitions(lambda items: _reduced(f, items)).collect()
        if not partial:
            raise ValueError("Can not reduce() empty RDD")
        return functools.reduce(f, partial)

    def aggregate(self, zeroValue: Any, seqOp: Function, combOp: Function) -> Any:
        partial = self._each(lambda items: functools.reduce(seqOp, items, copy.deepcopy(zeroValue)))
        return functools.reduce(combOp, partial, zeroValue)

    def fold(self, zeroValue: Any, op: Function) -> Any:
        return self.aggregate(zeroValue, op, op)

    def treeReduce(self, f: Function, depth: int = 2) -> Any:
        for result in self.mapPartitions(lambda items: _reduced(f, items))._up_tree(f, depth):
            return result
        raise ValueError("Cannot reduce empty RDD.")

    def treeAggregate(
        self, zeroValue: Any, seqOp: Function, combOp: Function, depth: int = 2
    ) -> Any:
        partial = self.mapPartitions(
            lambda items: [functools.reduce(seqOp, items, copy.deepcopy(zeroValue))]
        )
        return next(iter(partial._up_tree(combOp, depth)), zeroValue)

    def _up_tree(self, merge: Function, depth: int) -> list[Any]:
        """Merges partial results in tasks, for as long as another level saves the driver work."""
        if depth < 1:
            raise ValueError(f"Depth cannot be smaller than 1 but got {depth}.")
        level, width = self, float(self.getNumPartitions())
        fan_in = max(math.ceil(width ** (1 / depth)), 2)
        while width > fan_in + width / fan_in:
            width /= fan_in
            level = level._keyed_by_partition(int(width)).reduceByKey(merge, int(width)).values()
        return _reduced(merge, iter(level.collect()))

    def _keyed_by_partition(self, keys: int) -> RDD:
        return self.mapPartitionsWithIndex(
            lambda index, items: ((index % keys, item) for item in items)
        )

    def sum(self) -> Any:
        return sum(self._each(sum))

    def max(self, key: Function | None = None) -> Any:
        return self.reduce(functools.partial(max, key=key))

    def min(self, key: Function | None = None) -> Any:
        return self.reduce(functools.partial(min, key=key))

    def top(self, num: int, key: Function | None = None) -> list[Any]:
        return self._extremes(functools.partial(heapq.nlargest, num, key=key))

    def takeOrdered(self, num: int, key: Function | None = None) -> list[Any]:
        if num < 0:
            raise ValueError("top N cannot be negative.")
        return self._extremes(functools.partial(heapq.nsmallest, num, key=key))

    def _extremes(self, choose: Function) -> list[Any]:
        return list(choose(self.mapPartitions(choose).collect()))

    def countByValue(self) -> dict[Any, int]:
        totals: dict[Any, int] = collections.defaultdict(int)
        counted = self.mapPartitions(lambda items: collections.Counter(items).items())
        for value, count in counted.toLocalIterator():
            totals[value] += count
        return totals

    # Statistics

    def stats(self) -> StatCounter:
        from pyspark.statcounter import StatCounter

        return functools.reduce(StatCounter.mergeStats, self._each(StatCounter) or [StatCounter()])

    def mean(self) -> float:
        return self.stats().mean()

    def variance(self) -> float:
        return self.stats().variance()

    def stdev(self) -> float:
        return self.stats().stdev()

    def sampleStdev(self) -> float:
        return self.stats().sampleStdev()

    def sampleVariance(self) -> float:
        return self.stats().sampleVariance()

    def histogram(self, buckets: int | Sequence[Any]) -> tuple[Sequence[Any], list[int]]:
        edges = self._even_edges(buckets) if isinstance(buckets, int) else _checked_edges(buckets)
        partial = self._each(lambda items: partitions.bucket_counts(items, edges))
        return edges, [sum(counts[at] for counts in partial) for at in range(len(edges) - 1)]

    def _even_edges(self, buckets: int) -> list[Any]:
        if buckets < 1:
            raise ValueError("number of buckets must be >= 1")
        spans = self.filter(partitions.is_comparable).map(lambda value: (value, value))
        found = _reduced(_wider, iter(spans.mapPartitions(lambda s: _reduced(_wider, s)).collect()))
        if not found:
            raise ValueError("can not generate buckets from empty RDD")
        low, high = found[0]
        if low == high or buckets == 1:
            return [low, high]
        try:
            width = (high - low) / buckets
        except TypeError:
            raise TypeError("Can not generate buckets with non-number in RDD") from None
        if math.isinf(width):
            raise ValueError("Can not generate buckets with infinite value")
        if int(width) * buckets == high - low:
            width = int(width)
        return [*(at * width + low for at in range(buckets)), high]

    def countApprox(self, timeout: int, confidence: float = 0.95) -> int:
        return self.count()

    def sumApprox(self, timeout: int, confidence: float = 0.95) -> BoundedFloat:
        total = float(self.sum())
        return BoundedFloat(total, 1.0, total, total)

    def meanApprox(self, timeout: int, confidence: float = 0.95) -> BoundedFloat:
        mean = self.map(float).mean()
        return BoundedFloat(mean, 1.0, mean, mean)

    def countApproxDistinct(self, relativeSD: float = 0.05) -> int:
        if relativeSD < 0.000017:
            raise ValueError("relativeSD should be greater than 0.000017")
        from pyspark.sql.functions import approx_count_distinct

        hashes = self.map(lambda item: (portable_hash(item),)).toDF("hash long")
        return int(hashes.agg(approx_count_distinct("hash", min(relativeSD, 0.39))).first()[0])

    def takeSample(self, withReplacement: bool, num: int, seed: int | None = None) -> list[Any]:
        if num < 0:
            raise ValueError("Sample size cannot be negative.")
        if num > _MAX_SAMPLE_SIZE:
            raise ValueError(f"Sample size cannot be greater than {_MAX_SAMPLE_SIZE}.")
        total = self.count() if num else 0
        if total == 0:
            return []
        generator = random.Random(seed)
        if num >= total and not withReplacement:
            drawn = self.collect()
        else:
            fraction = _generous_fraction(num, total, withReplacement)
            while len(drawn := self.sample(withReplacement, fraction, seed).collect()) < num:
                seed = generator.randint(0, sys.maxsize)
        generator.shuffle(drawn)
        return drawn[:num]


def _exhaust(items: Iterator[Any]) -> list[Any]:
    collections.deque(items, maxlen=0)
    return []


def _reduced(f: Function, items: Iterator[Any]) -> list[Any]:
    """The result, or nothing if there are no items."""
    return [functools.reduce(f, items, first) for first in itertools.islice(items, 1)]


def _wider(a: tuple[Any, Any], b: tuple[Any, Any]) -> tuple[Any, Any]:
    return min(a[0], b[0]), max(a[1], b[1])


def _checked_edges(edges: Sequence[Any]) -> Sequence[Any]:
    if not isinstance(edges, list | tuple):
        raise TypeError("buckets should be a list or tuple or number(int or long)")
    if len(edges) < 2 or not all(map(partitions.is_comparable, edges)):
        raise ValueError("buckets should have more than one value, and neither None nor NaN")
    if not all(map(operator.lt, edges, edges[1:])):
        raise ValueError("buckets should be sorted, without duplicates")
    return edges


def _generous_fraction(wanted: int, total: int, with_replacement: bool) -> float:
    """A rate that nearly always gives enough: by Poisson's tail, or else Bernstein's bound."""
    share = wanted / total
    if with_replacement:
        return share + (9 if wanted < 12 else 5) * math.sqrt(share / total)
    slack = -math.log(_SHORT_SAMPLE_RISK) / total
    return min(1, share + slack + math.sqrt(slack * slack + 2 * slack * share))
