"""What one task of an RDD does in a worker: read its partition, apply the steps, write blocks."""

from __future__ import annotations

import gc
import pickle
from array import array
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, islice
from typing import Any

from pyspark import TaskContext, cloudpickle

# Takes a partition's index and its elements. A reader is a step that is given Arrow batches.
Step = Callable[[int, Iterator[Any]], Iterable[Any]]
# A partition's index, and pickled elements that belong to it.
Block = tuple[int, bytes]

BLOCK_BYTES = 1 << 20
_MAX_BATCH_ROWS = 4096
# A task keeps many small tuples alive, which Python's default of 700 would visit over and over.
_COLLECTOR_THRESHOLD = 50_000


@dataclass(frozen=True)
class Task:
    """The function of a `mapInArrow`. The last step gives its Arrow batches."""

    steps: Sequence[Step]
    # The partition that each task stands for, where that is not its own index.
    indices: Sequence[int] | None = None
    # Other partitions than these are left unread.
    wanted: Container[int] | None = None

    def __call__(self, batches: Iterator[Any]) -> Iterator[Any]:
        context = TaskContext.get()
        assert context is not None
        index = context.partitionId()
        if self.indices is not None:
            context._partitionId = index = self.indices[index]
        if self.wanted is not None and index not in self.wanted:
            return
        gc.set_threshold(_COLLECTOR_THRESHOLD)
        yield from through(self.steps, index, batches)


def through(steps: Sequence[Step], index: int, items: Iterator[Any]) -> Iterator[Any]:
    for step in steps:
        items = iter(step(index, items))
    return items


def frozen(steps: Sequence[Step]) -> Step:
    data = dumps(steps)
    return lambda index, items: through(pickle.loads(data), index, items)


def dumps(value: Any) -> bytes:
    """Elements may be of classes that the program's main module defines."""
    return cloudpickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def chunks(items: Iterator[Any], size: int) -> Iterator[list[Any]]:
    return iter(lambda: list(islice(items, size)), [])


def next_size(size: int, size_bytes: int, goal_bytes: int) -> int:
    """How many elements to take next, given that the last `size` pickled to `size_bytes`."""
    return max(1, min(size * 8, size * goal_bytes // max(size_bytes, 1)))


def pickled(items: Iterator[Any], goal_bytes: int = BLOCK_BYTES) -> Iterator[bytes]:
    size = 1
    while chunk := list(islice(items, size)):
        data = dumps(chunk)
        yield data
        size = next_size(size, len(data), goal_bytes)


def unpickled(blocks: Iterable[Any]) -> Iterator[Any]:
    return chain.from_iterable(map(pickle.loads, blocks))


def to_blocks(index: int, items: Iterator[Any]) -> Iterator[Block]:
    return ((index, data) for data in pickled(items))


def read_blocks(index: int, batches: Iterator[Any]) -> Iterator[Any]:
    return unpickled(data for batch in batches for data in batch.column(1).to_pylist())


def write_blocks(index: int, blocks: Iterator[Block]) -> Iterator[Any]:
    held: list[Block] = []
    held_bytes = 0
    for block in blocks:
        held.append(block)
        held_bytes += len(block[1])
        if held_bytes >= BLOCK_BYTES // 2 or len(held) == _MAX_BATCH_ROWS:
            yield _arrow_batch(held)
            held, held_bytes = [], 0
    if held:
        yield _arrow_batch(held)


def _arrow_batch(blocks: list[Block]) -> Any:
    """Built from buffers, because `pyarrow.array` imports pandas."""
    import pyarrow as pa

    targets, data = zip(*blocks, strict=True)
    offsets = array("i", accumulate(map(len, data), initial=0))

    def column(kind: Any, *buffers: Any) -> Any:
        return pa.Array.from_buffers(kind, len(blocks), [None, *map(pa.py_buffer, buffers)])

    columns = [
        column(pa.int32(), array("i", targets)),
        column(pa.binary(), offsets, b"".join(data)),
    ]
    return pa.RecordBatch.from_arrays(columns, names=["target", "data"])
