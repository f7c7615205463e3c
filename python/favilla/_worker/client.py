"""All that workers take from the internals of the PySpark client, versions 4.0 to 4.3.

Its converters define how Spark turns Python values into Arrow and back, so they are used as they
are. The other modules add only shortcuts that give the same values.
"""

import base64
import contextlib
import importlib
import inspect
import json
import pickle
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

from pyspark import TaskContext, accumulators, cloudpickle
from pyspark.sql import conversion, datasource, types
from pyspark.sql.pandas import types as pandas_types

Converter = Callable[[Any], Any]

_LOCAL_PROPERTY = "spark.favilla.localProperty."


class Settings:
    def __init__(self, values: dict[str, str], batch_bytes: int = 0) -> None:
        def flag(key: str, default: bool) -> bool:
            return values.get("spark.sql." + key, str(default)).strip().lower() == "true"

        self.zone = values.get("spark.sql.session.timeZone", "UTC")
        self.large_types = flag("execution.arrow.useLargeVarTypes", False)
        self.binary_as_bytes = flag("execution.pyspark.binaryAsBytes", True)
        self.safe_casts = flag("execution.pandas.convertToArrowArraySafely", True)
        self.by_name = flag("legacy.execution.pandas.groupedMap.assignColumnsByName", True)
        self.int_decimals = flag("execution.pythonUDF.pandas.intToDecimalCoercionEnabled", False)
        self.nullable_ints = flag("execution.pythonUDF.pandas.preferIntExtensionDtype", False)
        self.batch_rows = int(values.get("spark.sql.execution.arrow.maxRecordsPerBatch", 10_000))
        self.batch_bytes = batch_bytes
        self.local_properties = {
            key.removeprefix(_LOCAL_PROPERTY): value
            for key, value in values.items()
            if key.startswith(_LOCAL_PROPERTY)
        }


def begin_task(identity: dict[str, int], settings: Settings) -> None:
    accumulators._accumulatorRegistry.clear()
    known = {"cpus": 1, "cpuAmount": Decimal(1), "resources": {}, **identity}
    context = TaskContext._getOrCreate()
    for name, value in {"localProperties": settings.local_properties, **known}.items():
        setattr(context, "_" + name, value)


def end_task() -> bytes:
    """The task's updates of accumulators, pickled, or nothing."""
    updates = [(key, each._value) for key, each in accumulators._accumulatorRegistry.items()]
    return dumps(updates) if updates else b""


def dumps(value: Any) -> bytes:
    return bytes(cloudpickle.dumps(value, pickle.HIGHEST_PROTOCOL))


def parse_schema(text: str) -> types.StructType:
    def define_missing_class(part: dict[str, Any]) -> dict[str, Any]:
        # The client finds a user-defined type by its name, which `__main__` here does not have.
        if part.get("type") == "udt" and "serializedClass" in part:
            _export(part["pyClass"], part["serializedClass"])
        return part

    return types.StructType.fromJson(json.loads(text, object_hook=define_missing_class))


def _export(name: str, serialized: str) -> None:
    module, _, own = name.rpartition(".")
    with contextlib.suppress(ImportError):
        setattr(importlib.import_module(module), own, pickle.loads(base64.b64decode(serialized)))


def row_maker(names: Sequence[str]) -> Callable[[Sequence[Any]], types.Row]:
    fields, row_class, new = list(names), types.Row, tuple.__new__

    def make(values: Sequence[Any]) -> types.Row:
        row = new(row_class, values)
        row.__dict__["__fields__"] = fields
        return row

    return make


def source_options(options: dict[str, str]) -> Any:
    return datasource.CaseInsensitiveDict(options)


def arrow_type(data_type: types.DataType, settings: Settings) -> Any:
    options = {"timezone": "UTC", "prefers_large_types": settings.large_types}
    distinct = pandas_types._deduplicate_field_names(data_type)
    return _call(pandas_types.to_arrow_type, distinct, **options)


def from_arrow_value(data_type: types.DataType, settings: Settings) -> Converter | None:
    """Turns what `to_pylist` gives into what a function gets. None if that is the same."""
    rows = conversion.ArrowTableToRowsConversion
    if not rows._need_converter(data_type):
        return None
    return _call(rows._create_converter, data_type, binary_as_bytes=settings.binary_as_bytes)


def to_arrow_value(
    data_type: types.DataType, nullable: bool, settings: Settings
) -> Converter | None:
    """Turns what a function returns into what `pyarrow.array` takes. None if that is the same."""
    local = conversion.LocalDataToArrowConversion
    if not local._need_converter(data_type, nullable):
        return None
    options = {"int_to_decimal_coercion_enabled": settings.int_decimals}
    return _call(local._create_converter, data_type, nullable, **options)


def to_pandas(data_type: types.DataType, settings: Settings) -> Converter:
    """Finishes a series that Arrow has made."""
    options = {"timezone": settings.zone, "struct_in_pandas": "dict", "integer_object_nulls": True}
    return _call(pandas_types._create_converter_to_pandas, data_type, True, **options)


def from_pandas(data_type: types.DataType, settings: Settings) -> Converter:
    """Prepares a series for Arrow."""
    return _call(
        pandas_types._create_converter_from_pandas,
        data_type,
        timezone=settings.zone,
        error_on_duplicated_field_names=False,
        int_to_decimal_coercion_enabled=settings.int_decimals,
    )


def _call(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Leaves out the options that an older client lacks."""
    code = inspect.unwrap(function).__code__
    known = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return function(*arguments, **{key: value for key, value in options.items() if key in known})
