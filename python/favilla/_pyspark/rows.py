"""`df.rdd`, and DataFrames that are made from RDDs."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pyspark.errors import PySparkTypeError, PySparkValueError
from pyspark.sql import types
from pyspark.sql.types import DataType, StructType

from favilla._rdd import tasks
from favilla._rdd.lineage import Input, Source
from favilla._rdd.rdd import RDD

if TYPE_CHECKING:
    from pyspark.sql.connect.dataframe import DataFrame

    from favilla._pyspark.session import Session

_BATCH_ROWS = 4096
# Without a sampling ratio, Spark looks this far for the types that the first row leaves open.
_INFERENCE_ROWS = 100
_INFERENCE_SETTINGS = {
    "infer_dict_as_struct": "spark.sql.pyspark.inferNestedDictAsStruct.enabled",
    "infer_array_from_first_element": "spark.sql.pyspark.legacy.inferArrayTypeFromFirstElement.enabled",  # noqa: E501
    "infer_map_from_first_pair": "spark.sql.pyspark.legacy.inferMapTypeFromFirstPair.enabled",
}


def to_rdd(frame: DataFrame) -> RDD:
    from favilla._pyspark.relations import Relation

    context, schema = frame._session.sparkContext, frame.schema
    rows = Relation.of_frame(frame)

    @functools.cache
    def settle() -> tuple[int, Relation]:
        if (count := rows.partition_count()) is not None:
            return count, rows
        # Running the shuffle fixes its partitions, as it does in Spark.
        fixed = rows.checkpointed(local=True)
        return fixed.partition_count() or 1, fixed

    read = functools.partial(_read_rows, schema)
    source = Source(
        "MapPartitionsRDD", lambda: settle()[0], lambda: Input(settle()[1], read), frame
    )
    return RDD(context, source)


def _read_rows(schema: StructType, index: int, batches: Iterator[Any]) -> Iterator[Any]:
    from favilla._worker import client, objects

    readers = [objects.reader(field.dataType, client.Settings({})) for field in schema]
    make = client.row_maker(schema.names)
    for batch in batches:
        columns = [read(column) for read, column in zip(readers, batch.columns, strict=True)]
        yield from map(make, zip(*columns, strict=True) if columns else [()] * batch.num_rows)


def to_frame(
    session: Session, rdd: RDD, schema: Any, sampling_ratio: float | None, verify: bool
) -> DataFrame:
    if isinstance(schema, str):
        schema = session._parse_ddl(schema)
    if isinstance(schema, DataType):
        is_struct = isinstance(schema, StructType)
        if verify:
            check = types._make_type_verifier(schema, name=None if is_struct else "field value")
            rdd = rdd.map(lambda row: (check(row), row)[1])
        if not is_struct:
            rdd, schema = rdd.map(lambda value: (value,)), StructType().add("value", schema)
    elif schema is None or isinstance(schema, list | tuple):
        names = None if schema is None else list(schema)
        schema = _inferred(session, rdd, names, sampling_ratio)
        rdd = rdd.map(types._create_converter(copy.deepcopy(schema)))
        for position, name in enumerate(names or ()):
            if position < len(schema):
                schema.fields[position].name = schema.names[position] = name
    else:
        raise PySparkTypeError(f"A schema cannot be a {type(schema).__name__}.")
    return rdd._relation(functools.partial(_write_rows, schema), schema=schema).as_frame(session)


def _write_rows(schema: StructType, index: int, rows: Iterator[Any]) -> Iterator[Any]:
    """Spark coerces these values as it does the results of a UDF without Arrow."""
    import pyarrow as pa

    from favilla._worker import client, objects

    names, settings = schema.names, client.Settings({})
    writers = [objects.writer(f.dataType, "Pickled", settings, f.nullable) for f in schema]
    for chunk in tasks.chunks(rows, _BATCH_ROWS):
        chunk = [row if isinstance(row, tuple | list) else _by_name(row, names) for row in chunk]
        if wrong := set(map(len, chunk)) - {len(names)}:
            raise ValueError(f"A row has {wrong.pop()} values, but the schema {len(names)} fields.")
        columns = zip(*chunk, strict=True)
        arrays = [write(list(values)) for write, values in zip(writers, columns, strict=True)]
        yield pa.RecordBatch.from_arrays(arrays, names=names)


def _by_name(row: Any, names: list[str]) -> list[Any]:
    values = row if isinstance(row, dict) else {} if row is None else vars(row)
    return [values.get(name) for name in names]


def _inferred(
    session: Session, rdd: RDD, names: list[str] | None, sampling_ratio: float | None
) -> StructType:
    options = {
        option: session.conf.get(key, "false") == "true"
        for option, key in _INFERENCE_SETTINGS.items()
    }
    options["prefer_timestamp_ntz"] = session.conf.get("spark.sql.timestampType") == "TIMESTAMP_NTZ"
    infer = functools.partial(types._infer_schema, names=names, **options)
    first = rdd.first()
    if hasattr(first, "__len__") and len(first) == 0:
        raise PySparkValueError(errorClass="CANNOT_INFER_EMPTY_SCHEMA", messageParameters={})
    if sampling_ratio is not None:
        sample = rdd if sampling_ratio >= 0.99 else rdd.sample(False, float(sampling_ratio))
        merged: StructType = sample.map(infer).reduce(types._merge_type)
        return merged
    schema = infer(first)
    later = iter(rdd.take(_INFERENCE_ROWS)[1:] if types._has_nulltype(schema) else ())
    while types._has_nulltype(schema):
        if (row := next(later, None)) is None:
            raise PySparkValueError(errorClass="CANNOT_DETERMINE_TYPE", messageParameters={})
        schema = types._merge_type(schema, infer(row))
    return schema
