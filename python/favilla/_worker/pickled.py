"""What Spark makes of the results of a function that does not use Arrow.

A value of the wrong class is NULL, integers wrap around, and anything can be a string, which is
then spelt as Java would. The converters give what `pyarrow.array` takes.
"""

import array
import datetime
import decimal
import math
from typing import Any

import numpy as np
from pyspark.sql import types as t

from favilla._worker.client import Converter

_BITS: dict[type, int] = {t.ByteType: 8, t.ShortType: 16, t.IntegerType: 32, t.LongType: 64}
_SEQUENCES = (list, tuple, array.array)


def converter(data_type: t.DataType, nullable: bool = True) -> Converter:
    coerce = _coercion(data_type)
    prepare = data_type.toInternal if data_type.needConversion() else None

    def convert(value: Any) -> Any:
        if value is None and not nullable:
            raise ValueError(f"A column of the type {data_type.simpleString()} may not be None.")
        return coerce(prepare(value) if prepare else value)

    return convert


def _coercion(data_type: t.DataType) -> Converter:
    if isinstance(data_type, t.UserDefinedType):
        return _coercion(data_type.sqlType())
    classes, convert = _rule(data_type)

    def coerce(value: Any) -> Any:
        if isinstance(value, (np.generic, np.ndarray)):
            raise TypeError(
                f"A function without Arrow cannot return a numpy.{type(value).__name__}. "
                "Convert it with .item() or .tolist(), or pass useArrow=True."
            )
        is_number_for_bool = classes is int and isinstance(value, bool)
        fits = value is not None and isinstance(value, classes) and not is_number_for_bool
        return convert(value) if fits else None

    return coerce


def _rule(data_type: t.DataType) -> tuple[Any, Converter]:
    """The classes that a type takes, and what it makes of them."""
    if bits := _BITS.get(type(data_type)):
        half = 1 << (bits - 1)
        return int, lambda n: (n + half) % (2 * half) - half if -(2**63) <= n < 2**63 else None
    match data_type:
        case t.BooleanType():
            return bool, bool
        case t.FloatType() | t.DoubleType():
            return float, float
        case t.DecimalType():
            return decimal.Decimal, _decimal(data_type)
        case t.StringType():
            return object, _java_text
        case t.BinaryType():
            return (str, bytes, bytearray), lambda v: v.encode() if isinstance(v, str) else bytes(v)
        case t.ArrayType():
            element = _coercion(data_type.elementType)
            return _SEQUENCES, lambda values: list(map(element, values))
        case t.MapType():
            key, value = _coercion(data_type.keyType), _coercion(data_type.valueType)
            return dict, lambda pairs: [(key(k), value(v)) for k, v in pairs.items()]
        case t.StructType():
            return tuple, _struct(data_type)
        case t.NullType():
            return (), bool
    # The client has turned times into numbers, and variants and shapes into their parts.
    return (int, dict), lambda internal: internal


def _decimal(data_type: t.DecimalType) -> Converter:
    unit = decimal.Decimal(1).scaleb(-data_type.scale)
    context = decimal.Context(data_type.precision, decimal.ROUND_HALF_UP, traps=[])

    def convert(number: decimal.Decimal) -> decimal.Decimal:
        if (rounded := number.quantize(unit, context=context)).is_nan():
            raise ValueError(f"{number} does not fit {data_type.simpleString()}.")
        return rounded

    return convert


def _struct(data_type: t.StructType) -> Converter:
    fields = [_coercion(field.dataType) for field in data_type]

    def convert(values: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(values) != len(fields):
            raise ValueError(
                f"[STRUCT_ARRAY_LENGTH_MISMATCH] The result has {len(values)} values, "
                f"but its struct has {len(fields)} fields."
            )
        return tuple(field(value) for field, value in zip(fields, values, strict=True))

    return convert


def _java_text(value: Any) -> str:
    """Where Java would show an address or a calendar's fields, this shows the value."""
    match value:
        case str():
            return str.__str__(value)
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case float():
            return _java_double(value)
        case list() | set() | tuple():
            return f"[{', '.join(map(_java_text, value))}]"
        case dict():
            pairs = (f"{_java_text(key)}={_java_text(part)}" for key, part in value.items())
            return f"{{{', '.join(pairs)}}}"
        case int() | decimal.Decimal() | bytes() | bytearray() | datetime.date():
            return str(value)
    raise TypeError(f"A function without Arrow cannot return a {type(value).__name__} as a string.")


def _java_double(number: float) -> str:
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    digits, _, exponent = np.format_float_scientific(number, trim="0").partition("e")
    return f"{digits}E{int(exponent)}"
