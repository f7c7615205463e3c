"""The session that `SparkSession.builder` gives once Favilla is active."""

from __future__ import annotations

import copy
import functools
import html
import sys
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import SparkSession as ClassicSession
from pyspark.sql.connect import proto
from pyspark.sql.connect.readwriter import DataFrameReader
from pyspark.sql.connect.session import SparkSession as ConnectSession
from pyspark.sql.connect.types import pyspark_types_to_proto_types
from pyspark.sql.types import _parse_datatype_json_string

from favilla._classic.context import SparkContext
from favilla._classic.errors import Unsupported
from favilla._progress import ProgressBar
from favilla._pyspark import dataframe, eager, nesting, plans, rows
from favilla._pyspark.client import Client
from favilla._pyspark.relations import Relation, Unary
from favilla._rdd.rdd import RDD

nesting.install()
plans.install()
eager.install()
dataframe.install()

# By number, since older clients have no name for the last.
_PARSE_FORMATS = {"csv": 1, "json": 2, "xml": 3}


class _Reader(DataFrameReader):
    """Also parses an RDD of strings, where a path would stand."""

    def _parsing(self, name: str, path: Any, arguments: Any, options: Any) -> DataFrame:
        if not isinstance(path, RDD):
            return getattr(super(), name)(path, *arguments, **options)
        # The stock method sets the options, and then calls `load`.
        reader = copy.copy(self)
        reader.load = lambda schema=None, **_: reader._parsed(name, path, schema)
        return getattr(DataFrameReader, name)(reader, [], *arguments, **options)

    def _parsed(self, name: str, texts: RDD, schema: Any) -> DataFrame:
        if schema is not None:
            self.schema(schema)
        message = proto.Relation()
        message.parse.format = _PARSE_FORMATS[name]
        message.parse.options.update({k: v for k, v in self._options.items() if v is not None})
        if text := self._schema:
            is_json = text.startswith("{")
            parsed = _parse_datatype_json_string(text) if is_json else self._client._parse_ddl(text)
            message.parse.schema.CopyFrom(pyspark_types_to_proto_types(parsed))
        lines = texts.map(lambda text: (text.decode() if isinstance(text, bytes) else str(text),))
        frame = rows.to_frame(self._client, lines, "value string", None, verify=False)
        return eager.analyzed(self._df(Unary(frame._plan, message)))

    @functools.wraps(DataFrameReader.json)
    def json(self, path: Any, *arguments: Any, **options: Any) -> DataFrame:
        return self._parsing("json", path, arguments, options)

    @functools.wraps(DataFrameReader.csv)
    def csv(self, path: Any, *arguments: Any, **options: Any) -> DataFrame:
        return self._parsing("csv", path, arguments, options)

    @functools.wraps(DataFrameReader.xml)
    def xml(self, path: Any, *arguments: Any, **options: Any) -> DataFrame:
        return self._parsing("xml", path, arguments, options)


class Session(ConnectSession, ClassicSession):
    """A Connect session on this process's own engine. The classic base is for `isinstance`."""

    _client: Client

    builder = vars(ClassicSession)["builder"]
    Builder = ClassicSession.Builder

    def __init__(self, context: SparkContext, session_id: str | None = None) -> None:
        if "_context" in vars(self):  # `SparkSession(sc)` gives a session that exists.
            return
        self._context = context
        self._client = Client(context._engine, session_id, context._status)
        self._session_id = self._client._session_id
        context._adopt(self)
        wanted = context._engine.settings.get("spark.ui.showConsoleProgress", "true")
        if wanted.lower() == "true" and sys.stderr is not None and sys.stderr.isatty():
            self.registerProgressHandler(ProgressBar())

    @property
    def sparkContext(self) -> SparkContext:
        return self._context

    _sc = sparkContext

    @property
    def _jvm(self) -> Any:
        return self._context._jvm

    @property
    def _jsc(self) -> Any:
        return self._context._jsc

    @property
    def read(self) -> DataFrameReader:
        return _Reader(self)

    @functools.wraps(ConnectSession.sql)
    def sql(self, /, *arguments: Any, **options: Any) -> DataFrame:
        return eager.analyzed(super().sql(*arguments, **options))

    @functools.wraps(ConnectSession.createDataFrame)
    def createDataFrame(
        self,
        data: Any,
        schema: Any = None,
        samplingRatio: float | None = None,
        verifySchema: bool | None = None,
    ) -> DataFrame:
        if isinstance(data, RDD):
            return rows.to_frame(self, data, schema, samplingRatio, verifySchema is not False)
        # Local rows are never sampled, and the stock method only warns of both arguments.
        return super().createDataFrame(data, schema)

    def _tasks(self, count: int) -> Relation:
        return Relation.of_tasks(self, count)

    def newSession(self) -> Session:
        return Session(self._context)

    def cloneSession(self, new_session_id: str | None = None) -> Session:
        clone = self._client.clone(new_session_id)
        clone.close()
        return Session(self._context, clone._session_id)

    def stop(self) -> None:
        """Stops the whole application, as in classic Spark."""
        self._context.stop()

    def _make_active(self, also_default: bool) -> None:
        ConnectSession._active_session.session = self
        if also_default:
            ConnectSession._default_session = self

    def _apply(self, options: dict[str, str]) -> None:
        """Sets a later builder's options, but for those that are fixed at start-up."""
        modifiable = {key: value for key, value in options.items() if key != "spark.master"}
        if modifiable:
            self.conf._set_all(modifiable, silent=True)

    def _disconnect(self) -> None:
        if not self.is_stopped:
            self._client.close()

    def _repr_html_(self) -> str:
        return f"<b>SparkSession</b> on Favilla: {html.escape(repr(self._context))}"

    def __getattr__(self, name: str) -> Any:
        if name in ("_jconf", "_jsparkSession"):
            raise Unsupported.jvm(f"SparkSession.{name}")
        return object.__getattribute__(self, name)
