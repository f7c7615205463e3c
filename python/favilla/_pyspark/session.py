"""The session that `SparkSession.builder` gives once Favilla is active."""

from __future__ import annotations

import functools
import html
import sys
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import SparkSession as ClassicSession
from pyspark.sql.connect.plan import LogicalPlan
from pyspark.sql.connect.readwriter import DataFrameReader
from pyspark.sql.connect.session import SparkSession as ConnectSession

from favilla._progress import ProgressBar
from favilla._pyspark import dataframe, nesting, plans
from favilla._pyspark.client import Client
from favilla._pyspark.context import JVM_ATTRIBUTES, SparkContext, Unsupported

nesting.install()
plans.install()
dataframe.install()


class _Reader(DataFrameReader):
    def _df(self, plan: LogicalPlan) -> DataFrame:
        return dataframe.analyze_now(super()._df(plan))


class Session(ConnectSession, ClassicSession):
    """A Connect session on this process's own engine. The classic base is for `isinstance`."""

    builder = vars(ClassicSession)["builder"]
    Builder = ClassicSession.Builder

    def __init__(self, context: SparkContext, session_id: str | None = None) -> None:
        self._context = context
        self._client = Client(context._engine, session_id)
        self._session_id = self._client._session_id
        context._sessions.add(self)
        wanted = context._engine.settings.get("spark.ui.showConsoleProgress", "true")
        if wanted.lower() == "true" and sys.stderr is not None and sys.stderr.isatty():
            self.registerProgressHandler(ProgressBar())

    @property
    def sparkContext(self) -> SparkContext:
        return self._context

    _sc = sparkContext

    @property
    def read(self) -> DataFrameReader:
        return _Reader(self)

    @functools.wraps(ConnectSession.sql)
    def sql(self, /, *arguments: Any, **options: Any) -> DataFrame:
        return dataframe.analyze_now(super().sql(*arguments, **options))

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
        if name in JVM_ATTRIBUTES:
            raise Unsupported.jvm(f"SparkSession.{name}")
        return object.__getattribute__(self, name)
