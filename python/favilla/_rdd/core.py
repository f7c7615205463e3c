"""An RDD's lineage, its persistence, and the transformations that need no keys."""

from __future__ import annotations

import itertools
import math
import random
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import GenericAlias
from typing import TYPE_CHECKING, Any, NoReturn, cast

from pyspark import StorageLevel

from favilla._classic.errors import Unsupported, driver_only
from favilla._classic.py4j import also_java
from favilla._pyspark import library
from favilla._rdd import partitions, tasks
from favilla._rdd.lineage import Input, Source
from favilla._rdd.shuffling import Partitioner
from favilla._rdd.tasks import Step, Task

if TYPE_CHECKING:
    from favilla._classic.context import SparkContext
    from favilla._pyspark.relations import Relation
    from favilla._rdd.rdd import RDD

Function = Callable[..., Any]

_NOT_STORED = StorageLevel(False, False, False, False)
# Spark deals elements out in lists of this many when it repartitions.
_DEALT_TOGETHER = 10
_ids = itertools.count()


class Core:
    """The first of the classes that make up `RDD`.

    Functions are called in generator expressions, where a stray `StopIteration` is an error.
    The builtins `map` and `filter` would take it for the end of the partition.
    """

    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    def __init__(
        self,
        ctx: SparkContext,
        source: Source,
        steps: tuple[Step, ...] = (),
        partitioner: Partitioner | None = None,
    ) -> None:
        self.ctx, self._source, self._steps, self.partitioner = ctx, source, steps, partitioner
        self.is_cached = self.is_checkpointed = False
        self._id = next(_ids)
        self._name: str | None = None
        self._level = _NOT_STORED
        self._blocks: Relation | None = None
        self._checkpoint: Source | None = None
        self._checkpoint_folder: str | None = None

    # Compiling

    def _from(
        self, source: Source, steps: tuple[Step, ...] = (), partitioner: Partitioner | None = None
    ) -> RDD:
        return cast("RDD", type(self)(self.ctx, source, steps, partitioner))

    def _relation(
        self, *last: Step, schema: Any = None, only: Sequence[int] | None = None
    ) -> Relation:
        """Runs the steps, then `last`, whose result is Arrow batches of blocks or of `schema`."""
        given = self._source.input
        steps = (given.read, *self._steps, *last)
        if given.relation is not None:
            wanted = only if only is None or isinstance(only, range) else set(only)
            return given.relation.mapped(Task(steps, wanted=wanted), schema, given.needs)
        count = self.getNumPartitions() if only is None else len(only)
        # A relation has at least one partition.
        task = Task(steps, indices=only) if count else Task(steps, wanted=())
        return self.ctx._tasks(max(count, 1)).mapped(task, schema, given.needs)

    def _routed(self, route: Step) -> Relation:
        """The blocks that `route` makes of each partition."""
        return self._relation(route, tasks.write_blocks)

    def _as_blocks(self) -> Relation:
        given = self._source.input
        if given.relation is not None and given.read is tasks.read_blocks and not self._steps:
            return given.relation
        if self._blocks is None:
            self._blocks = self._routed(tasks.to_blocks)
        return self._blocks

    def _shuffled(
        self, routed: Sequence[Relation], count: int, partitioner: Partitioner | None = None
    ) -> RDD:
        """Each partition gets its blocks in the order of `routed`, and of their partitions."""
        relation = routed[0].union(routed[1:]).shuffled(count)
        return self._from(Source.of_blocks("ShuffledRDD", count, relation), (), partitioner)

    # Identity

    def id(self) -> int:
        return self._id

    @property
    def context(self) -> SparkContext:
        return self.ctx

    def name(self) -> str | None:
        return self._name

    def setName(self, name: str) -> RDD:
        self._name = name
        return cast("RDD", self)

    def getNumPartitions(self) -> int:
        return self._source.partitions

    def toDebugString(self) -> bytes:
        steps = f"PythonRDD[{self._id}] of {len(self._steps)} steps"
        return f"({self.getNumPartitions()}) {steps}\n |  {self._source.name}".encode()

    def __repr__(self) -> str:
        kind = "PythonRDD" if self._steps else self._source.name
        return f"{self._name or ''} {kind}[{self._id}]".lstrip()

    def __reduce__(self) -> NoReturn:
        raise driver_only("An RDD")

    # Persistence

    def cache(self) -> RDD:
        return self.persist()

    def persist(self, storageLevel: StorageLevel = StorageLevel.MEMORY_ONLY) -> RDD:
        if self.is_cached:
            if repr(storageLevel) != repr(self._level):
                raise also_java(ValueError)(
                    "An RDD's storage level cannot change until it is unpersisted."
                )
        else:
            self._replace_lineage(lambda blocks: blocks.kept(storageLevel))
            self.is_cached, self._level = True, storageLevel
        return cast("RDD", self)

    def unpersist(self, blocking: bool = False) -> RDD:
        if self.is_cached:
            if self._source.is_open and self._source is not self._checkpoint:
                self._as_blocks().release()
            self._replace_lineage(lambda blocks: blocks)
            self.is_cached, self._level = False, _NOT_STORED
        return cast("RDD", self)

    def _replace_lineage(self, keep: Callable[[Relation], Relation]) -> None:
        # Spark pickles the functions now, so they keep the present values of a loop's variables.
        before = self._from(self._source, (tasks.frozen(self._steps),) if self._steps else ())
        before._blocks = self._blocks
        source, self._steps, self._blocks = self._source, (), None
        self._source = Source(
            source.name, lambda: source.partitions, lambda: Input(keep(before._as_blocks()))
        )

    def getStorageLevel(self) -> StorageLevel:
        return self._level

    def checkpoint(self) -> None:
        folder = self.ctx.getCheckpointDir()
        if folder is None:
            raise RuntimeError("Checkpoint directory has not been set in the SparkContext")
        self._mark_checkpoint(folder)
        self.is_checkpointed = True

    def localCheckpoint(self) -> None:
        self._mark_checkpoint(None)

    def _mark_checkpoint(self, folder: str | None) -> None:
        if self._checkpoint is None:
            self._replace_lineage(lambda blocks: blocks.checkpointed(local=folder is None))
            self._checkpoint, self._checkpoint_folder = self._source, folder

    def isCheckpointed(self) -> bool:
        return self._checkpoint is not None and self._checkpoint.is_open

    def isLocallyCheckpointed(self) -> bool:
        return self._checkpoint is not None and self._checkpoint_folder is None

    def getCheckpointFile(self) -> str | None:
        return self._checkpoint_folder if self.isCheckpointed() else None

    def cleanShuffleDependencies(self, blocking: bool = False) -> None:
        """A shuffle's output goes by itself, with the last RDD that refers to it."""

    # Narrow transformations

    def mapPartitionsWithIndex(self, f: Step, preservesPartitioning: bool = False) -> RDD:
        partitioner = self.partitioner if preservesPartitioning else None
        return self._from(self._source, (*self._steps, f), partitioner)

    def mapPartitionsWithSplit(self, f: Step, preservesPartitioning: bool = False) -> RDD:
        warnings.warn("Use mapPartitionsWithIndex instead.", FutureWarning, stacklevel=2)
        return self.mapPartitionsWithIndex(f, preservesPartitioning)

    def mapPartitions(self, f: Function, preservesPartitioning: bool = False) -> RDD:
        return self.mapPartitionsWithIndex(lambda _, items: f(items), preservesPartitioning)

    def map(self, f: Function, preservesPartitioning: bool = False) -> RDD:
        return self.mapPartitions(lambda items: (f(item) for item in items), preservesPartitioning)

    def flatMap(self, f: Function, preservesPartitioning: bool = False) -> RDD:
        return self.mapPartitions(
            lambda items: itertools.chain.from_iterable(f(item) for item in items),
            preservesPartitioning,
        )

    def filter(self, f: Function) -> RDD:
        return self.mapPartitions(lambda items: (item for item in items if f(item)), True)

    def glom(self) -> RDD:
        return self.mapPartitions(lambda items: [list(items)])

    def keyBy(self, f: Function) -> RDD:
        return self.mapPartitions(lambda items: ((f(item), item) for item in items))

    def pipe(
        self, command: str, env: Mapping[str, str] | None = None, checkCode: bool = False
    ) -> RDD:
        return self.mapPartitions(lambda items: partitions.piped(items, command, env, checkCode))

    def zipWithIndex(self) -> RDD:
        sizes = self._sizes() if self.getNumPartitions() > 1 else []
        starts = list(itertools.accumulate(sizes, initial=0))
        return self.mapPartitionsWithIndex(
            lambda index, items: zip(items, itertools.count(starts[index]))
        )

    def zipWithUniqueId(self) -> RDD:
        stride = self.getNumPartitions()
        return self.mapPartitionsWithIndex(
            lambda index, items: zip(items, itertools.count(index, stride))
        )

    def _sizes(self) -> list[int]:
        return self.mapPartitions(lambda items: [partitions.length(items)]).collect()

    # Sampling

    def sample(self, withReplacement: bool, fraction: float, seed: int | None = None) -> RDD:
        if not fraction >= 0:
            raise ValueError("Fraction must be nonnegative.")
        return self.mapPartitionsWithIndex(library.sampler(withReplacement, fraction, seed), True)

    def randomSplit(self, weights: Sequence[float], seed: int | None = None) -> list[RDD]:
        total = math.fsum(weights)
        if not (total > 0 and min(weights) >= 0):
            raise ValueError("Weights must be nonnegative, and their sum positive.")
        seed = random.getrandbits(32) if seed is None else seed
        edges = itertools.accumulate((weight / total for weight in weights), initial=0.0)
        return [
            self.mapPartitionsWithIndex(library.range_sampler(lower, upper, seed), True)
            for lower, upper in itertools.pairwise(edges)
        ]

    # Changing the partitions

    def union(self, other: RDD) -> RDD:
        united = self._united([other])
        if united.getNumPartitions() == self.getNumPartitions():
            united.partitioner = self._common_partitioner([other])
        return united

    def __add__(self, other: RDD) -> RDD:
        if not isinstance(other, Core):
            return NotImplemented
        return self.union(other)

    def _common_partitioner(self, others: Iterable[RDD]) -> Partitioner | None:
        return self.partitioner if all(o.partitioner == self.partitioner for o in others) else None

    def _united(self, others: Sequence[RDD]) -> RDD:
        """Partitions follow each other, unless all have one partitioner: then they are merged."""
        filled = [rdd for rdd in (self, *others) if rdd.getNumPartitions()]
        if len(filled) < 2:
            alone = filled[0] if filled else self
            return self._from(alone._source, alone._steps)
        if partitioner := self._common_partitioner(others):
            routed = [rdd._routed(tasks.to_blocks) for rdd in filled]
            return self._shuffled(routed, partitioner.numPartitions)
        relation = filled[0]._as_blocks().union([rdd._as_blocks() for rdd in filled[1:]])
        count = sum(rdd.getNumPartitions() for rdd in filled)
        return self._from(Source.of_blocks("UnionRDD", count, relation))

    def coalesce(self, numPartitions: int, shuffle: bool = False) -> RDD:
        if not numPartitions > 0:
            raise ValueError("Number of partitions must be positive.")
        if shuffle:
            hands = self._routed(
                lambda index, items: (
                    (index, tasks.dumps(hand)) for hand in tasks.chunks(items, _DEALT_TOGETHER)
                )
            )
            relation = hands.dealt(numPartitions)
        elif numPartitions >= self.getNumPartitions():
            return self._from(self._source, self._steps)
        else:
            relation = self._as_blocks().coalesced(numPartitions)
        return self._from(Source.of_blocks("CoalescedRDD", numPartitions, relation))

    def repartition(self, numPartitions: int) -> RDD:
        return self.coalesce(numPartitions, shuffle=True)

    def zip(self, other: RDD) -> RDD:
        count = self.getNumPartitions()
        if count != other.getNumPartitions():
            raise ValueError("Can only zip with RDD which has the same number of partitions")
        sides = self._beside(other, count, lambda index: [index], lambda index: [index])
        return sides.mapPartitions(partitions.zipped)

    def cartesian(self, other: RDD) -> RDD:
        width = other.getNumPartitions()
        count = self.getNumPartitions() * width
        sides = self._beside(
            other,
            count,
            lambda index: range(index * width, (index + 1) * width),
            lambda index: range(index, count, width),
        )
        return sides.mapPartitions(partitions.crossed)

    def _beside(
        self, other: RDD, count: int, own_targets: Function, other_targets: Function
    ) -> RDD:
        """Brings partitions of two RDDs together, as `partitions.two_sides` reads them."""
        if count == 0:
            return self.ctx.emptyRDD()

        def routed(rdd: Core, targets: Function) -> Relation:
            is_left = targets is own_targets

            def route(index: int, items: Iterator[Any]) -> Iterator[tasks.Block]:
                for data in tasks.pickled(items):
                    marked = tasks.dumps([(is_left, data)])
                    yield from ((target, marked) for target in targets(index))

            return rdd._routed(route)

        return self._shuffled([routed(other, other_targets), routed(self, own_targets)], count)

    # Scheduling

    def withResources(self, profile: Any) -> NoReturn:
        raise Unsupported("RDD.withResources is unsupported: size the executors instead.")

    def getResourceProfile(self) -> None:
        return None
