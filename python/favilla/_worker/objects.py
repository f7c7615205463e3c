"""Columns to lists of Python objects and back, for the functions that take one row at a time."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
from pyspark.sql import types as t

from favilla._worker import client, pickled
from favilla._worker.step import whole

Reader = Callable[[pa.Array], list[Any]]
Writer = Callable[[list[Any]], pa.Array]

_NUMBERS = (t.ByteType, t.ShortType, t.IntegerType, t.LongType, t.FloatType, t.DoubleType)

# Results of exactly these classes need no conversion under any convention.
_EXACT_CLASSES: dict[type, type] = {
    t.StringType: str,
    t.BinaryType: bytes,
    t.BooleanType: bool,
    t.LongType: int,
    t.IntegerType: int,
    t.DoubleType: float,
}


def reader(data_type: t.DataType, settings: client.Settings) -> Reader:
    if isinstance(data_type, t.StringType) or (
        isinstance(data_type, t.BinaryType) and settings.binary_as_bytes
    ):
        return _through_numpy
    if isinstance(data_type, (*_NUMBERS, t.BooleanType)):
        return lambda array: array.to_pylist() if array.null_count else _through_numpy(array)
    if isinstance(data_type, t.YearMonthIntervalType):
        return lambda array: array.view(pa.int32()).to_pylist()
    if isinstance(data_type, t.StructType) and data_type.fields:
        return _struct_reader(data_type, settings)
    convert = client.from_arrow_value(data_type, settings)
    if convert is None:
        return lambda array: array.to_pylist()
    return lambda array: list(map(convert, array.to_pylist()))


def _through_numpy(array: pa.Array) -> list[Any]:
    return array.to_numpy(zero_copy_only=False).tolist()


def _struct_reader(data_type: t.StructType, settings: client.Settings) -> Reader:
    readers = [reader(field.dataType, settings) for field in data_type]
    make = client.row_maker(data_type.names)

    def read(array: pa.Array) -> list[Any]:
        fields = [read(field) for read, field in zip(readers, array.flatten(), strict=True)]
        rows: list[Any] = list(map(make, zip(*fields, strict=True)))
        if array.null_count:
            for at in array.is_null().to_numpy(zero_copy_only=False).nonzero()[0]:
                rows[at] = None
        return rows

    return read


def writer(
    data_type: t.DataType, convention: str, settings: client.Settings, nullable: bool = True
) -> Writer:
    arrow_type = client.arrow_type(data_type, settings)
    if convention == "Pickled":
        convert: client.Converter | None = pickled.converter(data_type, nullable)
    else:
        convert = client.to_arrow_value(data_type, nullable, settings)
    exact = {_EXACT_CLASSES.get(type(data_type))} | ({type(None)} if nullable else set())

    def write(values: list[Any]) -> pa.Array:
        if convert:
            if exact.issuperset(map(type, values)):
                try:
                    return whole(pa.array(values, arrow_type))
                except (OverflowError, pa.ArrowInvalid):
                    pass
            values = list(map(convert, values))
        try:
            return whole(pa.array(values, arrow_type))
        except pa.ArrowInvalid:
            return whole(pa.array(values).cast(arrow_type, safe=settings.safe_casts))

    return write
