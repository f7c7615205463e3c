"""The transformations and actions that go by key, and so mostly through a shuffle."""

from __future__ import annotations

import bisect
import copy
import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from pyspark.resultiterable import ResultIterable

from favilla._pyspark import library
from favilla._rdd import grouping
from favilla._rdd.actions import Actions
from favilla._rdd.core import Function
from favilla._rdd.shuffling import Combiner, Partitioner, portable_hash
from favilla._rdd.spilling import Budget, sorted_items

if TYPE_CHECKING:
    from favilla._rdd.rdd import RDD

# `sortByKey` samples this many keys for each partition, with this seed, as Spark does.
_SAMPLES_PER_RANGE, _SAMPLE_SEED = 20, 1


def _itself(value: Any) -> Any:
    return value


class Pairs(Actions):
    def keys(self) -> RDD:
        return self.map(operator.itemgetter(0))

    def values(self) -> RDD:
        return self.map(operator.itemgetter(1))

    def mapValues(self, f: Function) -> RDD:
        return self.mapPartitions(lambda pairs: ((p[0], f(p[1])) for p in pairs), True)

    def flatMapValues(self, f: Function) -> RDD:
        return self.mapPartitions(lambda pairs: ((p[0], v) for p in pairs for v in f(p[1])), True)

    def sampleByKey(
        self, withReplacement: bool, fractions: dict[Any, float], seed: int | None = None
    ) -> RDD:
        if not all(fraction >= 0 for fraction in fractions.values()):
            raise ValueError("Fractions must be nonnegative.")
        sampler = library.key_sampler(withReplacement, fractions, seed)
        return self.mapPartitionsWithIndex(sampler, True)

    # Partitioning

    def _partitioner(
        self, count: int | None, place: Function = portable_hash, others: Sequence[RDD] = ()
    ) -> Partitioner:
        """By default a shuffle has as many partitions as the union of its inputs."""
        if count is None:
            inputs = [self] if self._common_partitioner(others) else [self, *others]
            count = self.ctx._chosen_parallelism or sum(rdd.getNumPartitions() for rdd in inputs)
            count = max(count, 1)
        if count < 1:
            raise ValueError("Number of partitions must be positive.")
        return Partitioner(count, place)

    def partitionBy(
        self, numPartitions: int | None, partitionFunc: Function = portable_hash
    ) -> RDD:
        return self._partitioned(self._partitioner(numPartitions, partitionFunc))

    def _partitioned(self, partitioner: Partitioner) -> RDD:
        if self.partitioner == partitioner:
            return self._from(self._source, self._steps, partitioner)
        routed = [self._routed(partitioner.scatter)]
        return self._shuffled(routed, partitioner.numPartitions, partitioner)

    # Aggregation

    def _grouped(self, partitioner: Partitioner, others: Sequence[RDD] = ()) -> RDD:
        """Each key with its values. No list is longer than a run before the shuffle."""
        if self.partitioner == partitioner and not others:
            lists = self.mapValues(lambda value: [value])
        else:
            route = functools.partial(partitioner.scatter, condense=grouping.lists_by_key)
            routed = [rdd._routed(route) for rdd in (self, *others)]
            lists = self._shuffled(routed, partitioner.numPartitions, partitioner)
        memory_mib = self.ctx._worker_mib
        return lists.mapPartitions(lambda pairs: grouping.gathered(pairs, memory_mib), True)

    def combineByKey(
        self,
        createCombiner: Function,
        mergeValue: Function,
        mergeCombiners: Function,
        numPartitions: int | None = None,
        partitionFunc: Function = portable_hash,
    ) -> RDD:
        combiner = Combiner(createCombiner, mergeValue, mergeCombiners, self.ctx._worker_mib)
        partials = self.mapPartitionsWithIndex(combiner.before_shuffle, True)
        shuffled = partials._partitioned(self._partitioner(numPartitions, partitionFunc))
        return shuffled.mapPartitionsWithIndex(combiner.after_shuffle, True)

    def reduceByKey(
        self,
        func: Function,
        numPartitions: int | None = None,
        partitionFunc: Function = portable_hash,
    ) -> RDD:
        return self.combineByKey(_itself, func, func, numPartitions, partitionFunc)

    def aggregateByKey(
        self,
        zeroValue: Any,
        seqFunc: Function,
        combFunc: Function,
        numPartitions: int | None = None,
        partitionFunc: Function = portable_hash,
    ) -> RDD:
        def start(value: Any) -> Any:
            return seqFunc(copy.deepcopy(zeroValue), value)

        return self.combineByKey(start, seqFunc, combFunc, numPartitions, partitionFunc)

    def foldByKey(
        self,
        zeroValue: Any,
        func: Function,
        numPartitions: int | None = None,
        partitionFunc: Function = portable_hash,
    ) -> RDD:
        return self.aggregateByKey(zeroValue, func, func, numPartitions, partitionFunc)

    def groupByKey(
        self, numPartitions: int | None = None, partitionFunc: Function = portable_hash
    ) -> RDD:
        partitioner = self._partitioner(numPartitions, partitionFunc)
        return self._grouped(partitioner).mapValues(ResultIterable)

    def groupBy(
        self, f: Function, numPartitions: int | None = None, partitionFunc: Function = portable_hash
    ) -> RDD:
        return self.keyBy(f).groupByKey(numPartitions, partitionFunc)

    def distinct(self, numPartitions: int | None = None) -> RDD:
        return self._as_keys().reduceByKey(lambda first, _: first, numPartitions).keys()

    def _as_keys(self) -> RDD:
        return self.mapPartitions(lambda items: zip(items, itertools.repeat(None)))

    # Joins

    def _cogrouped(self, others: Sequence[RDD], count: int | None) -> RDD:
        """Each key, with a list of values for each input."""
        sides = len(others) + 1

        def marked(rdd: Pairs, side: int) -> RDD:
            return rdd.mapPartitions(lambda pairs: ((p[0], (side, p[1])) for p in pairs), True)

        first, *rest = map(marked, (self, *others), range(sides))
        grouped = first._grouped(self._partitioner(count, others=others), rest)
        return grouped.mapValues(lambda values: grouping.by_side(values, sides))

    def cogroup(self, other: RDD, numPartitions: int | None = None) -> RDD:
        return self._cogrouped([other], numPartitions).mapValues(_as_results)

    def groupWith(self, other: RDD, *others: RDD) -> RDD:
        return self._cogrouped([other, *others], None).mapValues(_as_results)

    def _joined(self, other: RDD, count: int | None, keep_left: bool, keep_right: bool) -> RDD:
        def matches(sides: list[grouping.Values]) -> Iterable[tuple[Any, Any]]:
            left, right = sides
            return grouping.pairs_of(left or [None] * keep_right, right or [None] * keep_left)

        return self._cogrouped([other], count).flatMapValues(matches)

    def join(self, other: RDD, numPartitions: int | None = None) -> RDD:
        return self._joined(other, numPartitions, keep_left=False, keep_right=False)

    def leftOuterJoin(self, other: RDD, numPartitions: int | None = None) -> RDD:
        return self._joined(other, numPartitions, keep_left=True, keep_right=False)

    def rightOuterJoin(self, other: RDD, numPartitions: int | None = None) -> RDD:
        return self._joined(other, numPartitions, keep_left=False, keep_right=True)

    def fullOuterJoin(self, other: RDD, numPartitions: int | None = None) -> RDD:
        return self._joined(other, numPartitions, keep_left=True, keep_right=True)

    def subtractByKey(self, other: RDD, numPartitions: int | None = None) -> RDD:
        grouped = self._cogrouped([other.mapValues(lambda _: None)], numPartitions)
        return grouped.flatMapValues(lambda sides: () if sides[1] else sides[0])

    def subtract(self, other: RDD, numPartitions: int | None = None) -> RDD:
        return self._as_keys().subtractByKey(other._as_keys(), numPartitions).keys()

    def intersection(self, other: RDD) -> RDD:
        grouped = self._as_keys()._cogrouped([other._as_keys()], None)
        return grouped.filter(lambda group: all(group[1])).keys()

    # Sorting

    def _sorted_within(self, ascending: bool, keyfunc: Function) -> RDD:
        memory_mib = self.ctx._worker_mib
        key: Function = operator.itemgetter(0) if keyfunc is _itself else lambda p: keyfunc(p[0])
        return self.mapPartitions(
            lambda pairs: sorted_items(pairs, key, not ascending, Budget(memory_mib)), True
        )

    def repartitionAndSortWithinPartitions(
        self,
        numPartitions: int | None = None,
        partitionFunc: Function = portable_hash,
        ascending: bool = True,
        keyfunc: Function = _itself,
    ) -> RDD:
        return self.partitionBy(numPartitions, partitionFunc)._sorted_within(ascending, keyfunc)

    def sortByKey(
        self, ascending: bool = True, numPartitions: int | None = None, keyfunc: Function = _itself
    ) -> RDD:
        count = self._partitioner(numPartitions).numPartitions
        if count == 1:
            return self.coalesce(1)._sorted_within(ascending, keyfunc)
        total = self.count()
        if total == 0:
            return self._from(self._source, self._steps, self.partitioner)
        sample = self.sample(False, min(count * _SAMPLES_PER_RANGE / total, 1.0), _SAMPLE_SEED)
        keys = sorted(map(keyfunc, sample.keys().collect()))
        bounds = [keys[len(keys) * at // count] for at in range(1, count) if keys]

        def place(key: Any) -> int:
            rank = bisect.bisect_left(bounds, keyfunc(key))
            return rank if ascending else count - 1 - rank

        return self.repartitionAndSortWithinPartitions(count, place, ascending, keyfunc)

    def sortBy(
        self, keyfunc: Function, ascending: bool = True, numPartitions: int | None = None
    ) -> RDD:
        return self.keyBy(keyfunc).sortByKey(ascending, numPartitions).values()

    # Actions

    def collectAsMap(self) -> dict[Any, Any]:
        return dict(self.collect())

    def countByKey(self) -> dict[Any, int]:
        return self.keys().countByValue()

    def reduceByKeyLocally(self, func: Function) -> dict[Any, Any]:
        combiner = Combiner(_itself, func, func, self.ctx._worker_mib)
        merged: dict[Any, Any] = {}
        for key, value in self.mapPartitionsWithIndex(combiner.before_shuffle).toLocalIterator():
            merged[key] = func(merged[key], value) if key in merged else value
        return merged

    def lookup(self, key: Any) -> list[Any]:
        partitioner = self.partitioner

        def find(index: int, pairs: Iterator[Any]) -> Iterable[Any]:
            # Asked in the worker, because the driver's strings have other hashes.
            if partitioner and partitioner(key) != index:
                return ()
            return (pair[1] for pair in pairs if pair[0] == key)

        return self.mapPartitionsWithIndex(find).collect()


def _as_results(sides: list[Any]) -> tuple[ResultIterable[Any], ...]:
    return tuple(map(ResultIterable, sides))
