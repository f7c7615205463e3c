"""Functions over groups. The first argument numbers each group's adjacent rows from one.

Many small groups are converted together, and each then gets a slice.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql.types import StructField, StructType

from favilla._worker import columns
from favilla._worker.step import Step, batch_of, checked_iterator, whole

Batches = Iterator[pa.RecordBatch]

_OUTPUT_ROWS = 8192


def schema_of(step: Step) -> StructType:
    """The columns that the function sees."""
    return StructType(list(map(StructField, step.names, step.types[step.leading :])))


def spans(start: int, end: int, step: Step) -> Iterator[tuple[int, int]]:
    """Cuts a group into batches."""
    rows = step.settings.batch_rows if step.settings.batch_rows > 0 else end - start
    return itertools.pairwise([*range(start, end, rows), end])


def group_starts(numbers: pa.Array) -> list[int]:
    return np.flatnonzero(numbers.to_numpy() == 1).tolist()


def _whole_groups(
    step: Step, batches: Batches, most_bytes: float = math.inf
) -> Iterator[tuple[list[pa.Array], list[int]]]:
    """The arguments for some whole groups, and the positions at which those start and end.

    A group of more than `most_bytes` comes in parts.
    """

    def joined() -> tuple[list[pa.Array], list[int]]:
        arguments = list(map(whole, step.arguments(pa.Table.from_batches(held))))
        held.clear()
        later_starts = filter(None, group_starts(arguments[0]))
        return arguments, [0, *later_starts, len(arguments[0])]

    held: list[pa.RecordBatch] = []
    held_bytes = 0
    for batch in batches:
        starts = group_starts(batch.column(step.sources[0]))
        if starts and (held or starts[-1] > 0):
            held.append(batch[: starts[-1]])
            yield joined()
            batch, held_bytes = batch[starts[-1] :], 0
        elif held_bytes > most_bytes:
            yield joined()
            held_bytes = 0
        held.append(batch)
        held_bytes += batch.nbytes
    if held:
        yield joined()


def _keys(step: Step, convention: Any, arguments: list[pa.Array], bounds: list[int]) -> list[Any]:
    """For each key, its value in each group."""
    firsts = pa.array(bounds[:-1])
    keys = range(1, step.leading)
    return [convention.keys(arguments[at].take(firsts), step.types[at]) for at in keys]


def map_groups(step: Step, batches: Batches) -> Batches:
    return _merged(step, _map_groups(step, batches))


class _Part(NamedTuple):
    """A group, or some of its rows for a function that iterates."""

    group: int
    key: list[tuple[Any, ...]]
    rows: Callable[[int, int], Any]
    start: int
    end: int


def _parts(step: Step, convention: Any, batches: Batches) -> Iterator[_Part]:
    schema, wants_key, group = schema_of(step), step.parameter_count > 1, 0
    most_bytes = step.settings.batch_bytes if step.iterates else math.inf
    for arguments, bounds in _whole_groups(step, batches, most_bytes):
        rows = convention.table_slicer(arguments[step.leading :], schema)
        keys = _keys(step, convention, arguments, bounds) if wants_key else []
        continues = arguments[0][0].as_py() > 1
        for at, (start, end) in enumerate(itertools.pairwise(bounds)):
            group += at > 0 or not continues
            key = [tuple(values[at] for values in keys)] if wants_key else []
            yield _Part(group, key, rows, start, end)


def _map_groups(step: Step, batches: Batches) -> Batches:
    convention = columns.convention_of(step)
    parts = _parts(step, convention, batches)
    if not step.iterates:
        for _, key, rows, start, end in parts:
            yield from convention.group_result(step.function(*key, rows(start, end)))
        return
    for _, own in itertools.groupby(parts, operator.attrgetter("group")):
        for result in checked_iterator(_call_with_parts(step, own), convention.table_name):
            yield from convention.group_result(result)


def _call_with_parts(step: Step, parts: Iterator[_Part]) -> Any:
    first = next(parts)
    batches = (
        _as_batch(part.rows(*span))
        for part in itertools.chain([first], parts)
        for span in spans(part.start, part.end, step)
    )
    return step.function(*first.key, batches)


def _as_batch(rows: Any) -> Any:
    return rows.to_batches()[0] if isinstance(rows, pa.Table) else rows


def map_cogroups(step: Step, batches: Batches) -> Batches:
    return _merged(step, _map_cogroups(step, batches))


def _map_cogroups(step: Step, batches: Batches) -> Batches:
    convention, wants_key = columns.convention_of(step), step.parameter_count > 2
    for arguments, bounds in _whole_groups(step, batches):
        sides = []
        for rows, schema in zip(arguments[-2:], step.types[-2:], strict=True):
            assert isinstance(schema, StructType)
            counts = np.cumsum(rows.is_valid().to_numpy(zero_copy_only=False))
            own_bounds = np.concatenate([[0], counts])[bounds].tolist()
            sides.append((convention.table_slicer(rows.drop_null().flatten(), schema), own_bounds))
        keys = _keys(step, convention, arguments, bounds) if wants_key else []
        for group in range(len(bounds) - 1):
            key = [tuple(values[group] for values in keys)] if wants_key else []
            tables = (part(own[group], own[group + 1]) for part, own in sides)
            yield from convention.group_result(step.function(*key, *tables))


def window(step: Step, batches: Batches) -> Batches:
    function, convention = step.positional(step.function), columns.convention_of(step)
    for arguments, bounds in _whole_groups(step, batches):
        given = arguments[step.leading :], step.types[step.leading :], itertools.count()
        slicers = list(map(convention.column_slicer, *given))
        sizes = np.diff(bounds)
        frames: Iterable[tuple[int, int]] = itertools.pairwise(bounds)
        if step.leading > 1:
            starts = np.repeat(bounds[:-1], sizes) + arguments[1].fill_null(1).to_numpy() - 1
            frames = zip(starts.tolist(), (starts + arguments[2].to_numpy()).tolist(), strict=True)
        results = convention.values([function(*(p(*frame) for p in slicers)) for frame in frames])
        if step.leading == 1:
            results = results.take(np.repeat(np.arange(len(sizes)), sizes))
        yield batch_of([results])


def _merged(step: Step, batches: Batches) -> Batches:
    """Joins the results of small groups, since each batch that is sent has a price."""
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        own_size = batch.nbytes
        is_full = (
            rows + batch.num_rows > _OUTPUT_ROWS or size + own_size > step.settings.batch_bytes
        )
        if held and (is_full or batch.schema != held[0].schema):
            yield from pa.Table.from_batches(held).combine_chunks().to_batches()
            held, rows, size = [], 0, 0
        held.append(batch)
        rows, size = rows + batch.num_rows, size + own_size
    if held:
        yield from pa.Table.from_batches(held).combine_chunks().to_batches()
