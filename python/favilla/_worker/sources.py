"""Python data sources. The driver asks questions, and tasks get what the answers pickled."""

import itertools
import json
import pickle
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyspark.sql import datasource
from pyspark.sql.types import StructType

from favilla._worker import client, columns, groups, objects, tables
from favilla._worker.step import Step, batch_of, check_columns

Batches = Iterator[pa.RecordBatch]


def answer(step: Step, batches: Batches) -> Batches:
    """Gives one row: some JSON, and the pickle that the next question or the tasks start from."""
    question, subject = json.loads(step.details), step.function
    schema = question.get("schema") and client.parse_schema(question["schema"])
    reply: Any = None
    if "options" in question:
        subject = subject(options=client.source_options(question["options"]))
    match question["ask"]:
        case "schema":
            declared = subject.schema()
            reply = declared.json() if isinstance(declared, StructType) else declared
        case "reader":
            reader = subject.reader(schema)
            subject = [reader, _partitions(reader)]
            reply = len(subject[1])
        case "writer":
            subject = subject.writer(schema, question["overwrite"])
        case ending:
            messages = [m for batch in batches for m in step.arguments(batch)[0].to_pylist()]
            getattr(subject, ending)([message and pickle.loads(message) for message in messages])
            subject = None
    yield batch_of([pa.array([json.dumps(reply)]), pa.array([client.dumps(subject)])])


def _partitions(reader: Any) -> list[Any]:
    try:
        partitions = reader.partitions()
    except NotImplementedError:
        return [None]
    if not all(isinstance(each, datasource.InputPartition) for each in partitions):
        raise TypeError("[DATA_SOURCE_TYPE_MISMATCH] partitions must return InputPartitions.")
    return list(partitions) or [None]


def read(step: Step, batches: Batches) -> Batches:
    (reader, partitions), schema = step.function, step.returns
    assert isinstance(schema, StructType)
    declared = list(client.arrow_type(schema, step.settings))
    for number in (n for batch in batches for n in batch.column(0).to_pylist()):
        rows = iter(reader.read(partitions[number]))
        for first in itertools.islice(rows, 1):
            items = itertools.chain([first], rows)
            if not isinstance(first, pa.RecordBatch):
                yield from tables.row_batches(step, schema, (_in_order(r, schema) for r in items))
                continue
            for batch in items:
                check_columns(batch.schema.names, schema.names, by_name=True)
                yield batch_of([columns.cast(batch[f.name], f.type, f.name) for f in declared])


def _in_order(row: Any, schema: StructType) -> Any:
    """A `Row` with names is matched by them."""
    if type(row) is tuple or not hasattr(row, "__fields__"):
        return row
    check_columns(row.__fields__, schema.names, by_name=True)
    return tuple(row[name] for name in schema.names)


def write(step: Step, batches: Batches) -> Batches:
    schema, convention = groups.schema_of(step), columns.Arrow(step)
    given: Iterator[Any] = (
        convention.batch(step.arguments(batch), schema, batch.num_rows) for batch in batches
    )
    if not isinstance(step.function, getattr(datasource, "DataSourceArrowWriter", ())):
        read_rows = objects.reader(schema, step.settings)
        given = (row for batch in given for row in read_rows(batch.to_struct_array()))
    message = step.function.write(given)
    if not isinstance(message, datasource.WriterCommitMessage):
        raise TypeError(
            "[DATA_SOURCE_TYPE_MISMATCH] write must return a WriterCommitMessage, "
            f"not a {type(message).__name__}."
        )
    yield batch_of([pa.array([client.dumps(message)])])
