"""Columns as pandas and Arrow functions take and give them. Both conventions have one interface."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import types as t

from favilla._worker import client
from favilla._worker.step import Step, batch_of, check_columns, whole, wrong_result

# Gives the rows from one position up to another.
Slicer = Callable[[int, int], Any]

_NUMPY_TYPES: dict[type, Any] = {
    t.BooleanType: np.dtype(bool),
    t.ByteType: np.dtype("int8"),
    t.ShortType: np.dtype("int16"),
    t.IntegerType: np.dtype("int32"),
    t.LongType: np.dtype("int64"),
    t.FloatType: np.dtype("float32"),
    t.DoubleType: np.dtype("float64"),
}


def convention_of(step: Step) -> "Arrow | Pandas":
    return (Pandas if step.convention == "Pandas" else Arrow)(step)


class Arrow:
    column_name, table_name = "pyarrow.Array", "pyarrow.RecordBatch"

    def __init__(self, step: Step) -> None:
        self._step = step
        self._type = client.arrow_type(step.returns, step.settings)

    def argument(self, array: pa.Array, data_type: t.DataType, at: int) -> Any:
        return array

    def column_slicer(self, array: pa.Array, data_type: t.DataType, at: int) -> Slicer:
        return lambda start, end: array[start:end]

    def table_slicer(self, arrays: Sequence[pa.Array], schema: t.StructType) -> Slicer:
        table = pa.Table.from_arrays(list(arrays), schema.names)
        return lambda start, end: table[start:end]

    def batch(self, arrays: Sequence[pa.Array], schema: t.StructType, rows: int) -> Any:
        if not arrays:
            return batch_of([], rows)
        return pa.RecordBatch.from_arrays(list(arrays), schema.names)

    def keys(self, array: pa.Array, data_type: t.DataType) -> Sequence[Any]:
        return array

    def column(self, result: Any) -> pa.Array:
        if not isinstance(result, (pa.Array, pa.ChunkedArray)):
            if not hasattr(result, "__len__"):
                raise wrong_result(self.column_name, result)
            result = pa.array(result)
        return cast(whole(result), self._type, self._step.name)

    def values(self, results: list[Any]) -> pa.Array:
        try:
            return self.column(pa.array(results))
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            return pa.concat_arrays([self.column(pa.array([result])) for result in results])

    def partition_result(self, result: Any) -> list[pa.RecordBatch]:
        if not isinstance(result, pa.RecordBatch):
            raise wrong_result(f"an iterator of {self.table_name}", result)
        return [result]

    def group_result(self, result: Any) -> list[pa.RecordBatch]:
        if not isinstance(result, pa.RecordBatch if self._step.iterates else pa.Table):
            raise wrong_result(self.table_name if self._step.iterates else "pyarrow.Table", result)
        if result.num_columns == 0 and result.num_rows == 0:
            return []
        declared, by_name = list(self._type), self._step.settings.by_name
        check_columns(result.schema.names, [field.name for field in declared], by_name)
        columns = []
        for at, field in enumerate(declared):
            column = whole(result.column(field.name if by_name else at))
            if _shape(column.type) != _shape(field.type):
                raise _wrong_type(field.name, field.type, column.type)
            columns.append(column)
        return [batch_of(columns)]


def cast(array: pa.Array, to: pa.DataType, name: str) -> pa.Array:
    try:
        return array if array.type == to else array.cast(to)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
        raise _wrong_type(name, to, array.type) from None


def _wrong_type(name: str, declared: pa.DataType, given: pa.DataType) -> RuntimeError:
    return RuntimeError(
        f"[RESULT_COLUMN_TYPES_MISMATCH] The column '{name}' should be {declared}, not {given}."
    )


def _shape(arrow: pa.DataType) -> Any:
    """A type without the nullability, names and zones that the engine does not keep."""
    if arrow.num_fields:
        return arrow.id, [_shape(arrow.field(at).type) for at in range(arrow.num_fields)]
    return (arrow.unit, bool(arrow.tz)) if pa.types.is_timestamp(arrow) else arrow


class Pandas:
    column_name, table_name = "pandas.Series", "pandas.DataFrame"

    def __init__(self, step: Step) -> None:
        self._step, self._settings = step, step.settings
        # By the identity of a type, which lives as long as the step does.
        self._readers: dict[int, client.Converter] = {}
        self._writers: dict[int, tuple[client.Converter, pa.DataType]] = {}

    def argument(self, array: pa.Array, data_type: t.DataType, at: int) -> Any:
        if isinstance(data_type, t.StructType):
            return self.batch(array.flatten(), data_type, len(array))
        return self._series(array, data_type, f"_{at}")

    def column_slicer(self, array: pa.Array, data_type: t.DataType, at: int) -> Slicer:
        if not _converts_uniformly(array):
            return lambda start, end: self._series(array[start:end], data_type, f"_{at}")
        values = self._values(array, data_type)
        return lambda start, end: pd.Series(values[start:end], name=f"_{at}", copy=True)

    def table_slicer(self, arrays: Sequence[pa.Array], schema: t.StructType) -> Slicer:
        if not arrays or not all(map(_converts_uniformly, arrays)):
            return lambda start, end: self.batch(
                [array[start:end] for array in arrays], schema, end - start
            )
        frame = self.batch(arrays, schema, len(arrays[0]))

        def part(start: int, end: int) -> pd.DataFrame:
            rows = frame.iloc[start:end].copy()
            rows.index = pd.RangeIndex(end - start)
            return rows

        return part

    def batch(self, arrays: Sequence[pa.Array], schema: t.StructType, rows: int) -> Any:
        values = map(self._values, arrays, (field.dataType for field in schema))
        frame = pd.DataFrame(dict(enumerate(values)), index=pd.RangeIndex(rows))
        frame.columns = pd.Index(schema.names)
        return frame

    def keys(self, array: pa.Array, data_type: t.DataType) -> Sequence[Any]:
        if _converts_uniformly(array):
            return self._series(array, data_type, None).iloc
        return [self._series(array[at : at + 1], data_type, None)[0] for at in range(len(array))]

    def column(self, result: Any) -> pa.Array:
        returns = self._step.returns
        if isinstance(returns, t.StructType):
            if not isinstance(result, pd.DataFrame):
                raise wrong_result(self.table_name, result)
            by_name = self._settings.by_name and _has_names(result)
            fields = self._arrays(result[returns.names] if by_name else result, returns)
            return pa.StructArray.from_arrays(fields, returns.names)
        if not isinstance(result, pd.Series):
            raise wrong_result(self.column_name, result)
        return self._array(result, returns, self._step.name)

    def values(self, results: list[Any]) -> pa.Array:
        # Values of different classes could change on the way to one common dtype.
        uniform = len(set(map(type, results))) == 1
        series = pd.Series(results, dtype=None if uniform else object)
        return self._array(series, self._step.returns, self._step.name)

    def partition_result(self, result: Any) -> list[pa.RecordBatch]:
        return self._table(result, by_name=True, allows_more=True)

    def group_result(self, result: Any) -> list[pa.RecordBatch]:
        return self._table(result, self._settings.by_name, allows_more=False)

    def _table(self, frame: Any, by_name: bool, allows_more: bool) -> list[pa.RecordBatch]:
        schema = self._step.returns
        assert isinstance(schema, t.StructType)
        if not isinstance(frame, pd.DataFrame):
            raise wrong_result(self.table_name, frame)
        given = frame.columns.tolist()
        if not given and len(frame) == 0:
            return []
        if given != schema.names:
            by_name = by_name and _has_names(frame)
            check_columns(given[: len(schema)] if allows_more else given, schema.names, by_name)
            frame = frame[schema.names] if by_name else frame
        return [batch_of(self._arrays(frame, schema), len(frame))]

    def _arrays(self, frame: pd.DataFrame, schema: t.StructType) -> list[pa.Array]:
        check_columns(frame.columns[: len(schema)], schema.names, by_name=False)
        pairs = zip(schema, frame.items(), strict=False)
        return [self._array(series, field.dataType, field.name) for field, (_, series) in pairs]

    def _values(self, array: pa.Array, data_type: t.DataType) -> Any:
        is_plain = type(data_type) in _NUMPY_TYPES and not self._settings.nullable_ints
        if is_plain and not array.null_count:
            return array.to_numpy(zero_copy_only=False, writable=True)
        series = self._series(array, data_type, None)
        # pandas would infer another type from a bare array of objects.
        return series.array if series.dtype == object else series.values

    def _series(self, array: pa.Array, data_type: t.DataType, name: str | None) -> pd.Series:
        if isinstance(data_type, t.IntegralType) and self._settings.nullable_ints:
            nullable = pd.api.types.pandas_dtype(str(array.type).capitalize())
            series = array.to_pandas(types_mapper=lambda _: nullable)
        elif type(data_type) in _NUMPY_TYPES:
            series = pd.Series(array.to_numpy(zero_copy_only=False, writable=True), copy=False)
        else:
            if id(data_type) not in self._readers:
                self._readers[id(data_type)] = client.to_pandas(data_type, self._settings)
            series = array.to_pandas(
                date_as_object=True, coerce_temporal_nanoseconds=True, integer_object_nulls=True
            )
            series = self._readers[id(data_type)](series)
        series.name = name
        return series

    def _array(self, series: pd.Series, data_type: t.DataType, name: str) -> pa.Array:
        plain = _NUMPY_TYPES.get(type(data_type))
        if plain is not None and series.dtype == plain:
            return pa.array(series.values, from_pandas=True)
        if id(data_type) not in self._writers:
            prepare = client.from_pandas(data_type, self._settings)
            self._writers[id(data_type)] = prepare, client.arrow_type(data_type, self._settings)
        prepare, to = self._writers[id(data_type)]
        if isinstance(series.dtype, pd.CategoricalDtype):
            series = series.astype(series.dtype.categories.dtype)
        series, safe = prepare(series), self._settings.safe_casts
        try:
            try:
                return whole(pa.Array.from_pandas(series, type=to, safe=safe))
            except pa.ArrowInvalid:
                return whole(pa.Array.from_pandas(series).cast(to, safe=safe))
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"The {series.dtype} values of '{name}' do not fit {to}: {error}") from None


def _has_names(frame: pd.DataFrame) -> bool:
    return any(isinstance(label, str) for label in frame.columns)


def _converts_uniformly(array: pa.Array) -> bool:
    """Whether each slice would get the dtype that the whole gets. NULLs can change it."""
    if pa.types.is_nested(array.type):
        return False
    return not array.null_count or not (
        pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)
    )
