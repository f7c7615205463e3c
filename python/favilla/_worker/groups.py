"""Functions over groups. The first argument numbers each group's adjacent rows from one.

Many small groups are converted together, and each then gets a slice.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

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


def _whole_groups(step: Step, batches: Batches) -> Iterator[tuple[list[pa.Array], list[int]]]:
    """The arguments for some whole groups, and the positions at which those start and end."""

    def joined(held: list[pa.RecordBatch]) -> tuple[list[pa.Array], list[int]]:
        arguments = list(map(whole, step.arguments(pa.Table.from_batches(held))))
        return arguments, [*group_starts(arguments[0]), len(arguments[0])]

    held: list[pa.RecordBatch] = []
    for batch in batches:
        starts = group_starts(batch.column(step.sources[0]))
        if starts and (held or starts[-1] > 0):
            yield joined([*held, batch[: starts[-1]]])
            held, batch = [], batch[starts[-1] :]
        held.append(batch)
    if held:
        yield joined(held)


def _keys(step: Step, convention: Any, arguments: list[pa.Array], bounds: list[int]) -> list[Any]:
    """For each key, its value in each group."""
    firsts = pa.array(bounds[:-1])
    keys = range(1, step.leading)
    return [convention.keys(arguments[at].take(firsts), step.types[at]) for at in keys]


def map_groups(step: Step, batches: Batches) -> Batches:
    return _merged(_map_groups(step, batches))


def _map_groups(step: Step, batches: Batches) -> Batches:
    convention, schema = columns.convention_of(step), schema_of(step)
    wants_key = step.parameter_count > 1
    for arguments, bounds in _whole_groups(step, batches):
        rows = convention.table_slicer(arguments[step.leading :], schema)
        keys = _keys(step, convention, arguments, bounds) if wants_key else []
        for group, (start, end) in enumerate(itertools.pairwise(bounds)):
            key = [tuple(values[group] for values in keys)] if wants_key else []
            if step.iterates:
                given = itertools.starmap(rows, spans(start, end, step))
                parts = (_as_batch(part) for part in given)
                results = checked_iterator(step.function(*key, parts), convention.table_name)
            else:
                results = iter([step.function(*key, rows(start, end))])
            for result in results:
                yield from convention.group_result(result)


def _as_batch(rows: Any) -> Any:
    return rows.to_batches()[0] if isinstance(rows, pa.Table) else rows


def map_cogroups(step: Step, batches: Batches) -> Batches:
    return _merged(_map_cogroups(step, batches))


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


def _merged(batches: Batches) -> Batches:
    """Joins the results of small groups, since each batch that is sent has a price."""
    held: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        if held and (rows + batch.num_rows > _OUTPUT_ROWS or batch.schema != held[0].schema):
            yield from pa.Table.from_batches(held).combine_chunks().to_batches()
            held, rows = [], 0
        held.append(batch)
        rows += batch.num_rows
    if held:
        yield from pa.Table.from_batches(held).combine_chunks().to_batches()
