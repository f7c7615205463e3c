"""Sends requests to one server, and reads their answers without losing a digit or a byte."""

import json
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import grpc
import numpy
import pyarrow
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status
from pyspark.errors import PySparkException
from pyspark.sql.connect.session import SparkSession
from pyspark.sql.connect.types import proto_schema_to_pyspark_data_type

from tests.differential import queries
from tests.differential.queries import ENGINE_BATCH_ROWS, ROWS, Query, Setup
from tests.sqltest import render

UNNAMED = "unnamed"
_TIME_LIMIT_SECONDS = 60
# The client refuses some types that a server may give, such as a geometry with an SRID new to it.
_REFUSALS = (grpc.RpcError, PySparkException)
_SETTINGS = {"spark.sql.shuffle.partitions": "2", "spark.sql.timeType.enabled": "true"}


class ServerLost(Exception):
    """The server stopped answering; the argument is the last request."""


@dataclass(frozen=True)
class Answer:
    error: str | None = None
    message: str = ""
    name: str = ""
    type: str = ""
    """With nullability at every level."""
    rows: tuple[tuple[str, str], ...] = ()
    """The key and the value of each."""

    def __str__(self) -> str:
        if self.error:
            return f"error {self.error}: {self.message[:160]}"
        return f"{self.name}: {self.type} = {' | '.join(value for _, value in self.rows)}"[:600]


class Engine:
    def __init__(self, session: SparkSession) -> None:
        self.requests = 0
        self.seconds = 0.0
        self._session, self._client = session, session.client
        self._metadata = session.client._builder.metadata()
        self._settings: dict[str, str] = {}
        self._set(_SETTINGS)

    def answers(self, batch: Sequence[Query]) -> list[Answer]:
        """Runs the queries in one request, and halves it if that fails."""
        self._set(batch[0].setup.settings())
        try:
            table, schema = self._run(queries.sql(batch))
        except _REFUSALS as error:
            if len(batch) == 1:
                return [_failure(error)]
            return self.answers(batch[: len(batch) // 2]) + self.answers(batch[len(batch) // 2 :])
        setup = batch[0].setup
        if setup.size == "long":
            keys = table.column(0).to_numpy()
            table = table.filter((keys < ROWS) | (keys >= ENGINE_BATCH_ROWS - ROWS))
        keys = [_text(key) for key in table.column(0)]
        columns = [
            (field.name, render.type_text(field.dataType, field.nullable), list(map(_text, column)))
            for field, column in zip(schema.fields[1:], table.columns[1:], strict=True)
        ]
        if setup.shape in ("generator", "relation"):
            names, types, values = zip(*columns, strict=True)
            joined = [", ".join(row) for row in zip(*values, strict=True)]
            columns = [(", ".join(names), ", ".join(types), joined)]
        # A stable sort keeps the order within a key, which generators and ORDER BY define.
        ordered = setup.shape == "generator" or batch[0].root.name == "order"
        order = (lambda row: row[0]) if ordered else (lambda row: row)
        return [
            Answer(None, "", name, type, tuple(sorted(zip(keys, values, strict=True), key=order)))
            for name, type, values in columns
        ]

    def answer(self, query: Query) -> Answer:
        return self.answers([query])[0]

    def result_types(self, query: Query) -> list[str]:
        """What the analyzer says, without running anything. Empty if it refuses."""
        self._set(query.setup.settings())
        request = self._client._analyze_plan_request_with_metadata()
        request.schema.plan.root.sql.query = queries.sql([query])
        try:
            reply = self._client._stub.AnalyzePlan(request, metadata=self._metadata)
            fields = proto_schema_to_pyspark_data_type(reply.schema.schema).fields
        except _REFUSALS:
            return []
        return [field.dataType.simpleString() for field in fields[1:]]

    def first_value(self, sql: str) -> str | None:
        self._set(Setup().settings())
        try:
            values = self._run(sql)[0].column(0).to_pylist()
        except _REFUSALS:
            return None
        return None if not values or values[0] is None else str(values[0])

    def _run(self, sql: str) -> tuple[pyarrow.Table, Any]:
        # One call. The client's own methods make up to four, which takes most of a run's time.
        request = self._client._execute_plan_request_with_metadata()
        request.plan.root.sql.query = sql
        self.requests += 1
        start = time.monotonic()
        try:
            execute = self._client._stub.ExecutePlan
            replies = list(execute(request, metadata=self._metadata, timeout=_TIME_LIMIT_SECONDS))
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                self._session.interruptAll()
            if error.code() in (grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.UNAVAILABLE):
                raise ServerLost(sql) from error
            raise
        finally:
            self.seconds += time.monotonic() - start
        schema = next(reply.schema for reply in replies if reply.HasField("schema"))
        streams = (reply.arrow_batch.data for reply in replies if reply.HasField("arrow_batch"))
        table = pyarrow.concat_tables(pyarrow.ipc.open_stream(s).read_all() for s in streams)
        return table, proto_schema_to_pyspark_data_type(schema)

    def _set(self, settings: dict[str, str]) -> None:
        for key, value in settings.items() - self._settings.items():
            self._session.conf.set(key, value)
        self._settings |= settings


def _failure(error: Exception) -> Answer:
    if not isinstance(error, grpc.RpcError):
        return Answer("in the client", str(error))
    info, status = ErrorInfo(), rpc_status.from_call(error)
    for detail in status.details if status else []:
        detail.Unpack(info)
    condition = info.metadata.get("errorClass") or UNNAMED
    message = re.sub(r"^\[[\w.]+] | SQLSTATE.*", "", (error.details() or "").partition("\n")[0])
    return Answer(UNNAMED if condition.startswith("_LEGACY") else condition, message)


def _text(value: pyarrow.Scalar) -> str:
    if not value.is_valid:
        return "NULL"
    match value:
        case pyarrow.MapScalar():
            entries = value.values
            return "{" + ", ".join(f"{_text(e[0])} -> {_text(e[1])}" for e in entries) + "}"
        case pyarrow.ListScalar():
            return "[" + (", ".join(map(_text, value.values)) if len(value) else "") + "]"
        case pyarrow.StructScalar():
            return "{" + ", ".join(_text(value[n]) for n in range(len(value))) + "}"
        case pyarrow.StringScalar():
            # Spark Connect sends bytes that are not UTF-8, and its client then fails. Favilla sends
            # U+FFFD, as classic Spark does.
            text = value.as_buffer().to_pybytes().decode(errors="replace")
            return json.dumps(text, ensure_ascii=not text.isprintable())
        case pyarrow.BinaryScalar():
            return f"0x{value.as_py().hex()}"
        case pyarrow.Date32Scalar():
            return str(numpy.datetime64(value.value, "D"))
        case pyarrow.TimestampScalar():
            return str(numpy.datetime64(value.value, value.type.unit))
        case pyarrow.DurationScalar() | pyarrow.Time64Scalar():
            return f"{value.value}{value.type.unit}"
    return str(value.as_py())
