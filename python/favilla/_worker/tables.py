"""Table functions: classes with `eval`, and maybe `analyze`, `terminate` and `cleanup`."""

import base64
import inspect
import itertools
import json
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark.sql.functions import AnalyzeArgument, AnalyzeResult, SkipRestOfInputTableException
from pyspark.sql.types import ArrayType, StructType

from favilla._worker import client, columns, groups, objects
from favilla._worker.step import Step, batch_of, check_columns

Batches = Iterator[pa.RecordBatch]

_BATCH_ROWS = 8192


def analyze(step: Step, batches: Batches) -> Batches:
    question = json.loads(step.details)
    arguments = [
        AnalyzeArgument(
            dataType=data_type,
            value=objects.reader(data_type, step.settings)(array)[0],
            isTable=question["table"] == at,
            isConstantExpression=question["constant"][at],
        )
        for at, (array, data_type) in enumerate(
            zip(step.arguments(next(batches)), step.types, strict=True)
        )
    ]
    result = step.positional(step.function.analyze)(*arguments)
    if not isinstance(result, AnalyzeResult) or not isinstance(result.schema, StructType):
        raise TypeError(f"{step.name}.analyze must return an AnalyzeResult with a StructType.")
    if question["table"] is None and (result.withSinglePartition or result.partitionBy):
        raise ValueError(f"{step.name}.analyze asks for a partitioning, but got no TABLE argument.")

    def ordering(key: Any) -> tuple[str, bool, bool]:
        nulls_first = key.ascending if key.overrideNullsFirst is None else key.overrideNullsFirst
        return key.name, not key.ascending, nulls_first

    answer = {
        "schema": result.schema.json(),
        "pickle": base64.b64encode(client.dumps(result)).decode(),
        "single_partition": result.withSinglePartition,
        "partition_by": [key.name for key in result.partitionBy],
        "order_by": list(map(ordering, result.orderBy)),
        "select": [(item.name, item.alias) for item in result.select],
    }
    yield batch_of([pa.array([json.dumps(answer)])])


def table(step: Step, batches: Batches) -> Batches:
    assert isinstance(step.returns, StructType)
    calls = _arrow_calls if step.convention == "Arrow" else _row_calls
    # Each call comes with the number of its group, and each group gets an instance of its own.
    grouped = itertools.groupby(calls(step, batches), lambda call: call[0])
    results = itertools.chain.from_iterable(
        _Instance(step).results(arguments for _, arguments in group) for _, group in grouped
    )
    if step.convention == "Arrow":
        return _arrow_results(step, results)
    return row_batches(step, step.returns, itertools.chain.from_iterable(results))


def lateral(step: Step, batches: Batches) -> Batches:
    """Gives an array for each input row. That of the last also has the rows of `terminate`."""
    assert isinstance(step.returns, ArrayType) and isinstance(step.returns.elementType, StructType)
    write = _row_writer(step, step.returns.elementType)
    instance, read = _Instance(step), _row_reader(step)
    following = next(batches, None)
    try:
        while (batch := following) is not None:
            rows: list[Any] = []
            offsets = [0]
            for arguments in read(batch):
                rows.extend(instance.eval(arguments))
                offsets.append(len(rows))
            if (following := next(batches, None)) is None:
                rows.extend(instance.terminate())
                offsets[-1] = len(rows)
            elements = write(rows).to_struct_array()
            yield batch_of([pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), elements)])
    finally:
        instance.cleanup()


class _Instance:
    def __init__(self, step: Step) -> None:
        analysis = step.details["analysis"]
        takes_analysis = analysis and len(inspect.getfullargspec(step.function).args) > 1
        given = [pickle.loads(base64.b64decode(analysis))] if takes_analysis else []
        self._handler = step.function(*given)
        try:
            step.positional(inspect.signature(self._handler.eval).bind)(*step.names)
        except TypeError as error:
            raise TypeError(
                "[UDTF_EVAL_METHOD_ARGUMENTS_DO_NOT_MATCH_SIGNATURE] "
                f"The arguments of {step.name} do not fit its eval method: {error}."
            ) from None
        self._eval = step.positional(self._handler.eval)
        self._has_enough = False

    def results(self, calls: Iterable[tuple[Any, ...]]) -> Iterator[Iterable[Any]]:
        """What each call gives. Each result must be used up before the next is asked for."""
        try:
            for arguments in calls:
                yield self.eval(arguments)
                if self._has_enough:
                    break
            yield self.terminate()
        finally:
            self.cleanup()

    def eval(self, arguments: tuple[Any, ...]) -> Iterator[Any]:
        return iter(()) if self._has_enough else self._call("eval", self._eval, arguments)

    def terminate(self) -> Iterator[Any]:
        return self._call("terminate", getattr(self._handler, "terminate", tuple), ())

    def cleanup(self) -> None:
        getattr(self._handler, "cleanup", tuple)()

    def _call(self, name: str, method: Callable[..., Any], arguments: Any) -> Iterator[Any]:
        try:
            result = method(*arguments)
            if result is None:
                return
            if not hasattr(result, "__iter__"):
                raise TypeError(
                    f"[UDTF_RETURN_NOT_ITERABLE] {name} must yield or return its rows, "
                    f"not return a {type(result).__name__}."
                )
            yield from result
        except SkipRestOfInputTableException:
            self._has_enough = True


def _row_reader(step: Step) -> Callable[[pa.RecordBatch], Iterable[tuple[Any, ...]]]:
    readers = [objects.reader(kind, step.settings) for kind in step.types[step.leading :]]

    def read(batch: pa.RecordBatch) -> Iterable[tuple[Any, ...]]:
        given = zip(readers, step.arguments(batch)[step.leading :], strict=True)
        values = [read(argument) for read, argument in given]
        return zip(*values, strict=True) if values else [()] * batch.num_rows

    return read


def _parts(step: Step, batches: Batches) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Cuts the batches where a group starts, and numbers the groups."""
    group = 0
    for batch in batches:
        starts = groups.group_starts(batch.column(step.sources[0])) if step.leading else []
        for at, (start, end) in enumerate(itertools.pairwise([0, *starts, batch.num_rows])):
            group += at > 0
            if start < end:
                yield group, batch[start:end]


def _row_calls(step: Step, batches: Batches) -> Iterator[tuple[int, Any]]:
    read = _row_reader(step)
    for group, batch in _parts(step, batches):
        yield from zip(itertools.repeat(group), read(batch))


def _arrow_calls(step: Step, batches: Batches) -> Iterator[tuple[int, Any]]:
    for group, batch in _parts(step, batches):
        arguments = step.arguments(batch)[step.leading :]
        if (at := step.details["table"]) is not None:
            arguments[at] = pa.RecordBatch.from_struct_array(arguments[at])
        yield group, tuple(arguments)


def _arrow_results(step: Step, results: Iterable[Iterable[Any]]) -> Batches:
    declared = list(client.arrow_type(step.returns, step.settings))
    for result in itertools.chain.from_iterable(results):
        if not isinstance(result, (pa.Table, pa.RecordBatch)):
            raise TypeError(
                "[UDTF_ARROW_TYPE_CONVERSION_ERROR] An Arrow table function must yield tables or "
                f"record batches, not a {type(result).__name__}."
            )
        check_columns(result.schema.names, [field.name for field in declared], by_name=True)
        for batch in result.to_batches() if isinstance(result, pa.Table) else [result]:
            yield batch_of([columns.cast(batch[f.name], f.type, f.name) for f in declared])


def row_batches(step: Step, schema: StructType, rows: Iterator[Any]) -> Batches:
    write = _row_writer(step, schema)
    while some := list(itertools.islice(rows, _BATCH_ROWS)):
        yield write(some)


def _row_writer(step: Step, schema: StructType) -> Callable[[list[Any]], pa.RecordBatch]:
    names, width = schema.names, len(schema)
    writers = [
        objects.writer(field.dataType, step.convention, step.settings, field.nullable)
        for field in schema
    ]
    wraps_values = width == 1 and step.convention == "Objects" and step.role != "Read"

    def as_tuple(row: Any) -> Any:
        if wraps_values and not isinstance(row, tuple):
            return (row,)
        if row is None:
            return (None,) * width
        if not isinstance(row, (tuple, list)):
            if not isinstance(row, dict) and not hasattr(row, "__dict__"):
                raise TypeError(
                    "[UDTF_INVALID_OUTPUT_ROW_TYPE] A row must be a tuple, a list or a dict, "
                    f"not a {type(row).__name__}."
                )
            return tuple(map((row if isinstance(row, dict) else vars(row)).get, names))
        if len(row) != width:
            raise RuntimeError(
                f"[UDTF_RETURN_SCHEMA_MISMATCH] {step.name} gave a row of {len(row)} values, "
                f"but its schema has {width} columns."
            )
        return row

    def write(rows: list[Any]) -> pa.RecordBatch:
        if set(map(type, rows)) != {tuple} or set(map(len, rows)) != {width}:
            rows = list(map(as_tuple, rows))
        values = zip(*rows, strict=True) if rows else [()] * width
        arrays = [write(list(column)) for write, column in zip(writers, values, strict=True)]
        return batch_of(arrays, len(rows))

    return write
