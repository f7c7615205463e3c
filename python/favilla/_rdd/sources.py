"""The sources of RDDs: the driver's collections, and files.

Workers read local files themselves, in Hadoop's splits. Anything else goes through the engine's
readers, and has a DataFrame's partitions.
"""

from __future__ import annotations

import functools
import io
import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from favilla._classic.shared import Upload
from favilla._rdd import files, sequence_file, tasks
from favilla._rdd.files import Split
from favilla._rdd.lineage import Input, Source
from favilla._rdd.rdd import RDD

if TYPE_CHECKING:
    from favilla._classic.context import SparkContext

# A larger collection is uploaded once, rather than sent with each job's function.
_INLINE_BYTES = 64 << 10
# Spark slices a collection into batches of up to this many elements, and shares out the batches.
_MAX_BATCH = 1024


def empty(context: SparkContext) -> RDD:
    return RDD(context, Source.of_splits("EmptyRDD", tuple, iter))


def collection(context: SparkContext, items: Iterable[Any], count: int) -> RDD:
    if count < 1:
        raise ValueError("Positive number of partitions required")
    name = "ParallelCollectionRDD"
    if isinstance(items, range):
        ranges = _slices(items, count, batch=1)
        return RDD(context, Source.of_splits(name, lambda: ranges, iter))
    items = list(items)
    batch = max(1, min(len(items) // count, _MAX_BATCH))
    pickles = [tasks.dumps(part) for part in _slices(items, count, batch)]
    if sum(map(len, pickles)) <= _INLINE_BYTES:
        return RDD(context, Source.of_splits(name, lambda: pickles, pickle.loads))
    upload = Upload(context, b"".join(pickles))
    upload.delete_when_unused()
    starts, locate = list(itertools.accumulate(map(len, pickles), initial=0)), upload.locator

    def read(index: int, _: Iterator[Any]) -> Any:
        with open(locate(), "rb") as file:
            file.seek(starts[index])
            return pickle.load(file)

    return RDD(context, Source(name, lambda: count, lambda: Input(None, read, upload)))


def _slices(items: Sequence[Any], count: int, batch: int) -> list[Sequence[Any]]:
    batches = -(-len(items) // batch)
    edges = (index * batches // count * batch for index in range(count + 1))
    return [items[start:end] for start, end in itertools.pairwise(edges)]


def text(context: SparkContext, paths: str, min_count: int, as_text: bool) -> RDD:
    patterns = files.separate(paths)
    delimiter = context._hadoop.get("textinputformat.record.delimiter") or None

    def by_engine() -> RDD:
        rows = context._current_session().read.text(patterns, lineSep=delimiter).rdd
        lines: RDD = rows.map(lambda row: row[0] if as_text else row[0].encode())
        return lines

    def choose() -> RDD:
        if not _all_local(context, patterns):
            return by_engine()
        found = files.listed(context, patterns)
        if any(file.path.endswith(files.OTHER_CODECS) for file in found):
            return by_engine()
        read = functools.partial(
            files.lines, as_text=as_text, delimiter=delimiter.encode() if delimiter else None
        )
        return RDD(context, Source.of_splits("", lambda: files.cut(found, min_count), read))

    return _deferred(context, "HadoopRDD", choose).setName(paths)


def _deferred(context: SparkContext, name: str, choose: Callable[[], RDD]) -> RDD:
    """An RDD that looks at its files only when it is first used, as Spark's does."""
    chosen = functools.cache(choose)

    def open_input() -> Input:
        given, steps = chosen()._source.input, chosen()._steps
        return Input(given.relation, functools.partial(tasks.through, (given.read, *steps)))

    return RDD(context, Source(name, lambda: chosen().getNumPartitions(), open_input))


def whole_files(
    context: SparkContext, paths: str, min_count: int, decompress: bool, as_text: bool
) -> RDD:
    patterns = files.separate(paths)

    def read(group: list[Split]) -> Iterator[tuple[str, bytes]]:
        for path, _, _ in group:
            with open(path, "rb") as file:
                yield f"file:{path}", file.read()

    def decoded(file: tuple[str, bytes]) -> tuple[str, Any]:
        content = files.decompressed(*file) if decompress else file[1]
        return file[0], content.decode(errors="replace") if as_text else content

    if _all_local(context, patterns):
        source = Source.of_splits(
            "WholeFileRDD", lambda: files.packed(files.listed(context, patterns), min_count), read
        )
        return RDD(context, source).map(decoded).setName(paths)
    return _stored_files(context, patterns).map(decoded).setName(paths)


def _stored_files(context: SparkContext, patterns: list[str]) -> RDD:
    def load() -> RDD:
        frame = context._current_session().read.load(patterns, format="binaryFile")
        found: RDD = frame.select("path", "content").rdd.map(lambda row: (row[0], bytes(row[1])))
        return found

    return _deferred(context, "WholeFileRDD", load)


def pickles(context: SparkContext, paths: str, min_count: int) -> RDD:
    patterns = files.separate(paths)
    if not _all_local(context, patterns):
        stored = _stored_files(context, patterns)
        return stored.flatMap(lambda file: sequence_file.read(io.BytesIO(file[1]), file[0]))

    def read(split: Split) -> Iterator[Any]:
        with open(split.path, "rb") as file:
            yield from sequence_file.read(file, *split)

    source = Source.of_splits(
        "HadoopRDD", lambda: files.cut(files.listed(context, patterns), min_count), read
    )
    return RDD(context, source)


def records(context: SparkContext, paths: str, length: int) -> RDD:
    if length < 1:
        raise ValueError("The length of a record must be positive.")
    patterns = files.separate(paths)
    if not _all_local(context, patterns):
        return _stored_files(context, patterns).flatMap(
            lambda file: files.records(io.BytesIO(file[1]), file[0], len(file[1]), length)
        )

    def read(split: Split) -> Iterator[bytes]:
        with open(split.path, "rb") as file:
            file.seek(split.start)
            yield from files.records(file, split.path, split.end, length)

    source = Source.of_splits(
        "HadoopRDD", lambda: files.cut(files.listed(context, patterns), 1, length), read
    )
    return RDD(context, source)


def _all_local(context: SparkContext, patterns: list[str]) -> bool:
    return all(files.is_local(context, pattern) for pattern in patterns)
