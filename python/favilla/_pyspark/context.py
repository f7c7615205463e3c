"""`SparkContext` and its companions, as far as Favilla supports them."""

from __future__ import annotations

import os
import weakref
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from pyspark.conf import SparkConf
from pyspark.errors import IllegalArgumentException

from favilla import _files
from favilla._engine import Engine

if TYPE_CHECKING:
    from favilla._pyspark.session import Session

_LOG_LEVELS = ("ALL", "TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL", "OFF")
_RDD_SOURCES = ("emptyRDD", "parallelize", "range", "textFile", "union", "wholeTextFiles")
JVM_ATTRIBUTES = frozenset(["_jvm", "_jsc", "_jconf", "_jsparkSession", "_gateway", "_jdf"])


class Unsupported(NotImplementedError, AttributeError):
    """Names a part of PySpark that Favilla lacks. To `hasattr`, the part is absent."""

    @classmethod
    def jvm(cls, name: str) -> Unsupported:
        return cls(f"{name} is unsupported: Favilla has no JVM.")

    @classmethod
    def rdd(cls, name: str) -> Unsupported:
        return cls(f"{name} is unsupported: Favilla has no RDDs. Use the DataFrame API.")


class SparkContext:
    """One application: an engine, and the sessions that share it."""

    _active_spark_context: ClassVar[SparkContext | None] = None

    _engine: Engine
    _job_folder: _files.JobFolder
    _sessions: weakref.WeakSet[Session]
    _first_session: Session

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise Unsupported(
            "Creating a SparkContext is unsupported in Favilla. "
            "Use SparkSession.builder.config(conf=...).getOrCreate().sparkContext."
        )

    @classmethod
    def _start(cls, engine: Engine, session_class: type[Session]) -> SparkContext:
        context = object.__new__(cls)
        context._engine = engine
        context._job_folder = _files.JobFolder(engine.settings)
        _files.add_python_files(engine.settings)
        context._sessions = weakref.WeakSet()
        context._first_session = session_class(context)
        context._first_session._make_active(also_default=True)
        cls._active_spark_context = context
        return context

    def _session_with(self, options: dict[str, str], reuse: bool) -> Session:
        session = self._first_session
        if not reuse:
            session = session.newSession()
        elif (active := session.getActiveSession()) in self._sessions:
            session = active
        else:
            session._make_active(also_default=False)
        session._apply(options)
        return session

    @staticmethod
    def getOrCreate(conf: SparkConf | None = None) -> SparkContext:
        from pyspark.sql import SparkSession

        builder = SparkSession.builder
        if conf is not None and SparkContext._active_spark_context is None:
            builder = builder.config(conf=conf)
        context: SparkContext = builder.getOrCreate().sparkContext
        return context

    @property
    def appName(self) -> str:
        return self._engine.settings["spark.app.name"]

    @property
    def master(self) -> str:
        return self._engine.settings["spark.master"]

    @property
    def applicationId(self) -> str:
        return str(self._first_session.conf.get("spark.app.id"))

    @property
    def defaultParallelism(self) -> int:
        return int(str(self._first_session.conf.get("spark.default.parallelism")))

    @property
    def version(self) -> str:
        return self._first_session.version

    def getConf(self) -> SparkConf:
        return SparkConf().setAll(list(self._engine.settings.items()))

    def setLogLevel(self, logLevel: str) -> None:
        if logLevel.upper() not in _LOG_LEVELS:
            raise IllegalArgumentException(
                f"{logLevel} is not a log level. Use one of {', '.join(_LOG_LEVELS)}."
            )
        self._first_session.conf.set("spark.log.level", logLevel.upper())

    def stop(self) -> None:
        """Ends every session, and the engine with them."""
        if SparkContext._active_spark_context is self:
            SparkContext._active_spark_context = None
        for session in list(self._sessions):
            session._disconnect()
        self._engine.stop()

    def __enter__(self) -> SparkContext:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<SparkContext master={self.master} appName={self.appName}>"

    def __getattr__(self, name: str) -> NoReturn:
        if name in JVM_ATTRIBUTES:
            raise Unsupported.jvm(f"SparkContext.{name}")
        if name in _RDD_SOURCES:
            raise Unsupported.rdd(f"SparkContext.{name}")
        raise Unsupported(f"SparkContext.{name} is unsupported in Favilla.")


class RDD:
    """Lets `from pyspark import RDD` work for annotations and `isinstance`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise Unsupported.rdd("RDD")

    def __class_getitem__(cls, element_type: object) -> type[RDD]:
        return cls


class SparkFiles:
    """Finds the files given with `--files` and `--py-files`."""

    @staticmethod
    def get(filename: str) -> str:
        return os.path.join(SparkFiles.getRootDirectory(), filename)

    @staticmethod
    def getRootDirectory() -> str:
        if SparkContext._active_spark_context is None:
            raise RuntimeError("SparkFiles needs a running SparkSession.")
        return SparkContext._active_spark_context._job_folder.path
