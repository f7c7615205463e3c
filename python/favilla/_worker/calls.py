"""Runs a task's steps by their role, and has the roles that give one result for each row."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql.types import ArrayType, StructType

from favilla._worker import columns, groups, objects, sources, tables
from favilla._worker.step import Step, batch_of, check_length, checked_iterator

Batches = Iterator[pa.RecordBatch]


class Kernel(NamedTuple):
    """The three parts of a step that answers one batch at a time."""

    # Turns the arguments into what the function takes.
    read: Callable[[list[pa.Array]], list[Any]]
    # Takes those and the number of rows, and gives what the function returned.
    call: Callable[[list[Any], int], Any]
    write: Callable[[Any], pa.Array]


def run(steps: list[Step], results: list[int], batches: Batches) -> Batches:
    """Only steps that work batch by batch share a task."""
    step = steps[-1]
    if step.role == "Aggregate" or (step.role == "Scalar" and not step.iterates):
        return _by_batch(steps, results, batches)
    return _ROLES[step.role](step, batches)


def _by_batch(steps: list[Step], results: list[int], batches: Batches) -> Batches:
    kernels, chained = list(map(_kernel, steps)), [_is_chained(step, steps) for step in steps]
    read = [step.sources for step, is_chained in zip(steps, chained, strict=True) if not is_chained]
    converted = {*results, *itertools.chain(*read)}
    for batch in batches:
        arrays = dict(enumerate(batch.columns))
        returned: list[Any] = []
        for at, (step, kernel) in enumerate(zip(steps, kernels, strict=True)):
            if chained[at]:
                arguments = [returned[~step.sources[0]]]
            else:
                arguments = kernel.read([arrays[source] for source in step.sources])
            returned.append(kernel.call(arguments, batch.num_rows))
            if ~at in converted:
                arrays[~at] = kernel.write(returned[-1])
                check_length(len(arrays[~at]), batch.num_rows)
        yield batch_of([arrays[source] for source in results])


def _is_chained(step: Step, steps: list[Step]) -> bool:
    """Spark hands a function's result to the next of its kind as it is, whatever type it claims."""
    if len(step.sources) != 1 or step.sources[0] >= 0:
        return False
    inner = steps[~step.sources[0]]
    return step.role == inner.role == "Scalar" and step.convention == inner.convention


def _kernel(step: Step) -> Kernel:
    if step.role == "Aggregate":
        return _aggregate(step)
    return _by_row(step) if step.convention in ("Pickled", "Objects") else _by_column(step)


def _by_row(step: Step) -> Kernel:
    function = step.positional(step.function)
    readers = [objects.reader(data_type, step.settings) for data_type in step.types]

    def read(arguments: list[pa.Array]) -> list[Any]:
        return [read(argument) for read, argument in zip(readers, arguments, strict=True)]

    def call(values: list[Any], rows: int) -> list[Any]:
        results = list(map(function, *values)) if values else [function() for _ in range(rows)]
        if len(results) < rows:
            raise RuntimeError("[STOP_ITERATION_OCCURRED] The function raised StopIteration.")
        return results

    return Kernel(read, call, objects.writer(step.returns, step.convention, step.settings))


def _by_column(step: Step) -> Kernel:
    function, convention = step.positional(step.function), columns.convention_of(step)
    return Kernel(
        lambda arrays: list(map(convention.argument, arrays, step.types, itertools.count())),
        lambda arguments, _: function(*arguments),
        convention.column,
    )


def _aggregate(step: Step) -> Kernel:
    """Each row of the one argument is a group."""
    function, convention = step.positional(step.function), columns.convention_of(step)
    (group_type,) = step.types
    assert isinstance(group_type, ArrayType) and isinstance(group_type.elementType, StructType)
    types = [field.dataType for field in group_type.elementType]

    def call(arguments: list[pa.Array], _: int) -> list[Any]:
        (lists,) = arguments
        fields = lists.values.flatten()
        slicers = list(map(convention.column_slicer, fields, types, itertools.count()))

        def parts(start: int, end: int) -> Any:
            return _one_or_tuple([part(start, end) for part in slicers])

        def result(start: int, end: int) -> Any:
            if start == end:
                return None
            if step.iterates:
                return function(itertools.starmap(parts, groups.spans(start, end, step)))
            return function(*(part(start, end) for part in slicers))

        offsets = lists.offsets.to_pylist()
        return [result(*span) for span in itertools.pairwise(offsets)]

    return Kernel(list, call, convention.values)


def _iterate(step: Step, batches: Batches) -> Batches:
    convention, rows, results = columns.convention_of(step), 0, 0

    def arguments() -> Iterator[Any]:
        nonlocal rows
        for batch in batches:
            rows += batch.num_rows
            given = map(convention.argument, step.arguments(batch), step.types, itertools.count())
            yield _one_or_tuple(list(given))

    # As in Spark, the function is not called for a partition without rows.
    if (first := next(batches, None)) is None:
        return
    batches = itertools.chain([first], batches)
    for result in checked_iterator(step.function(arguments()), convention.column_name):
        column = convention.column(result)
        results += len(column)
        if results > rows:
            raise RuntimeError(
                "[OUTPUT_EXCEEDS_INPUT_ROWS] The function gave more results than it has had rows."
            )
        yield batch_of([column])
    check_length(results, rows + sum(batch.num_rows for batch in batches))


def _map(step: Step, batches: Batches) -> Batches:
    convention, schema = columns.convention_of(step), groups.schema_of(step)
    given = (convention.batch(step.arguments(batch), schema, batch.num_rows) for batch in batches)
    for result in checked_iterator(step.function(given), convention.table_name):
        yield from convention.partition_result(result)


def _one_or_tuple(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else tuple(values)


def _answer(step: Step, batches: Batches) -> Batches:
    asks_table = hasattr(step.function, "eval")
    return (tables.analyze if asks_table else sources.answer)(step, batches)


_ROLES: dict[str, Callable[[Step, Batches], Batches]] = {
    "Scalar": _iterate,
    "Map": _map,
    "Window": groups.window,
    "Groups": groups.map_groups,
    "Cogroups": groups.map_cogroups,
    "Table": tables.table,
    "Lateral": tables.lateral,
    "Inquiry": _answer,
    "Read": sources.read,
    "Write": sources.write,
}
