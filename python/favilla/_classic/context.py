"""`SparkContext`: one application, which is an engine and the sessions that share it."""

from __future__ import annotations

import builtins
import collections
import functools
import getpass
import os
import re
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from pyspark import TaskContext
from pyspark.conf import SparkConf
from pyspark.errors import IllegalArgumentException

from favilla import _files
from favilla._activation import CollectorPause
from favilla._classic import hadoop, java, jobs, log4j
from favilla._classic.added_files import AddedFiles
from favilla._classic.errors import Unsupported, driver_only, needs_hadoop
from favilla._classic.shared import Broadcast
from favilla._engine import Engine
from favilla._pyspark import library
from favilla._rdd import sources
from favilla._rdd.rdd import RDD

if TYPE_CHECKING:
    from favilla._pyspark.relations import Relation
    from favilla._pyspark.session import Session

_PARALLELISM = "spark.default.parallelism"
_CHECKPOINT_FOLDER = "spark.checkpoint.dir"
_MIB = {"k": 1 / 1024, "m": 1, "g": 1024, "t": 1024**2}


class SparkContext:
    _active_spark_context: ClassVar[SparkContext | None] = None
    _lock: ClassVar[threading.RLock] = threading.RLock()

    def __init__(
        self,
        master: str | None = None,
        appName: str | None = None,
        sparkHome: str | None = None,
        pyFiles: Sequence[str] | None = None,
        environment: Mapping[str, Any] | None = None,
        batchSize: int = 0,
        serializer: Any = None,
        conf: SparkConf | None = None,
        gateway: None = None,
        jsc: None = None,
        **profilers: Any,
    ) -> None:
        if gateway is not None or jsc is not None:
            raise Unsupported.jvm("A SparkContext on a gateway", "Leave out gateway and jsc.")
        options = dict(conf.getAll()) if conf else {}
        named = {"spark.master": master, "spark.app.name": appName}
        options |= {key: value for key, value in named.items() if value}
        options |= {f"spark.executorEnv.{k}": str(v) for k, v in (environment or {}).items()}
        with self._lock:
            if running := self._running():
                raise ValueError(f"Cannot run multiple SparkContexts at once; existing {running}")
            self._start(options)
        for path in pyFiles or ():
            self.addPyFile(path)

    def _start(self, options: dict[str, str]) -> None:
        if TaskContext.get() is not None:
            raise RuntimeError("A SparkContext or a session can be created only on the driver.")
        properties = {k: v for k, v in java.system_properties.items() if k.startswith("spark.")}
        options = properties | options
        self.startTime = time.time_ns() // 1_000_000
        self._engine = engine = Engine({**options, **_files.pinned(options)})
        try:
            with CollectorPause():
                from favilla._pyspark.session import Session
            engine.wait_until_ready()
            self._job_folder = _files.JobFolder(engine.settings)
            _files.add_python_files(engine.settings)
            self._added, self._status = AddedFiles(self), jobs.StatusTracker()
            self._unused_uploads: collections.deque[str] = collections.deque()
            # What was set through the context since it started, and so holds for every session.
            self._shared_settings: dict[str, str] = {}
            self._sessions: weakref.WeakSet[Session] = weakref.WeakSet()
            self._first_session = Session(self)
        except BaseException:
            engine.stop()
            raise
        self._first_session._make_active(also_default=True)
        SparkContext._active_spark_context = self

    @staticmethod
    def _running() -> SparkContext | None:
        context = SparkContext._active_spark_context
        return context if context is not None and context._engine.is_running else None

    @staticmethod
    def getOrCreate(conf: SparkConf | None = None) -> SparkContext:
        with SparkContext._lock:
            return SparkContext._running() or SparkContext(conf=conf)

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

    def __reduce__(self) -> NoReturn:
        raise driver_only("The SparkContext")

    # Sessions

    @staticmethod
    def _session(options: dict[str, str], reuse: bool) -> Session:
        """As in classic Spark, the first session's options configure the whole application."""
        with SparkContext._lock:
            context = SparkContext._running()
            if context is None:
                return SparkContext(
                    conf=SparkConf(loadDefaults=False).setAll(list(options.items()))
                )._first_session
            session = context._current_session() if reuse else context._first_session.newSession()
            if reuse:
                session._make_active(also_default=False)
            session._apply(options)
            return session

    def _current_session(self) -> Session:
        active: Any = self._first_session.getActiveSession()
        return active if active in self._sessions else self._first_session

    def _adopt(self, session: Session) -> None:
        self._sessions.add(session)
        session._apply(self._shared_settings)
        self._added.send_to(session)

    def _set_everywhere(self, key: str, value: str | None) -> None:
        for session in list(self._sessions):
            if value is None:
                session.conf.unset(key)
            else:
                session.conf.set(key, value)
        if value is None:
            self._shared_settings.pop(key, None)
        else:
            self._shared_settings[key] = value

    # Settings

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
    def version(self) -> str:
        return self._first_session.version

    @property
    def uiWebUrl(self) -> str | None:
        return self._engine.ui_url

    @property
    def resources(self) -> dict[str, Any]:
        return {}

    def sparkUser(self) -> str:
        return os.environ.get("SPARK_USER") or getpass.getuser()

    @property
    def defaultParallelism(self) -> int:
        return self._chosen_parallelism or int(str(self._first_session.conf.get(_PARALLELISM)))

    @property
    def _chosen_parallelism(self) -> int:
        """Zero unless the application's settings have it."""
        return int(self._engine.settings.get(_PARALLELISM, 0))

    @property
    def defaultMinPartitions(self) -> int:
        return min(self.defaultParallelism, 2)

    @functools.cached_property
    def _worker_mib(self) -> int:
        text = self._engine.settings.get("spark.python.worker.memory", "512m")
        if not (size := re.fullmatch(r"(\d+)([kmgt])b?", text.lower())):
            raise ValueError(f"spark.python.worker.memory is {text}, not a size such as 512m")
        return int(int(size[1]) * _MIB[size[2]])

    @functools.cached_property
    def _conf(self) -> SparkConf:
        conf = SparkConf(loadDefaults=False).setAll(list(self._engine.settings.items()))
        return conf.set("spark.app.id", self.applicationId)

    def getConf(self) -> SparkConf:
        return SparkConf(loadDefaults=False).setAll(self._conf.getAll())

    @classmethod
    def setSystemProperty(cls, key: str, value: str) -> None:
        java.system_properties[key] = value

    @classmethod
    def getSystemProperty(cls, key: str) -> str | None:
        return java.system_properties.get(key)

    def setLogLevel(self, logLevel: str) -> None:
        if logLevel.upper() not in log4j.LEVELS:
            raise IllegalArgumentException(
                f"{logLevel} is not a log level. Use one of {', '.join(log4j.LEVELS)}."
            )
        self._loggers.set_level("", log4j.LEVELS[logLevel.upper()])

    def setCheckpointDir(self, dirName: str) -> None:
        folder = self._file_system.anchored(str(dirName))
        self._file_system.call("mkdirs", folder)
        self._set_everywhere(_CHECKPOINT_FOLDER, self._file_system.call("qualify", folder))

    def getCheckpointDir(self) -> str | None:
        return (self._engine.settings | self._shared_settings).get(_CHECKPOINT_FOLDER)

    # RDDs

    def _tasks(self, count: int) -> Relation:
        return self._first_session._tasks(count)

    def emptyRDD(self) -> RDD:
        return sources.empty(self)

    def parallelize(self, c: Iterable[Any], numSlices: int | None = None) -> RDD:
        count = self.defaultParallelism if numSlices is None else int(numSlices)
        return sources.collection(self, c, count)

    def range(
        self, start: int, end: int | None = None, step: int = 1, numSlices: int | None = None
    ) -> RDD:
        bounds = (0, start) if end is None else (start, end)
        return self.parallelize(builtins.range(*bounds, step), numSlices)

    def textFile(
        self, name: str, minPartitions: int | None = None, use_unicode: bool = True
    ) -> RDD:
        count = minPartitions or self.defaultMinPartitions
        return sources.text(self, str(name), count, use_unicode)

    def wholeTextFiles(
        self, path: str, minPartitions: int | None = None, use_unicode: bool = True
    ) -> RDD:
        count = minPartitions or self.defaultMinPartitions
        return sources.whole_files(self, str(path), count, decompress=True, as_text=use_unicode)

    def binaryFiles(self, path: str, minPartitions: int | None = None) -> RDD:
        count = max(minPartitions or 0, self.defaultParallelism)
        return sources.whole_files(self, str(path), count, decompress=False, as_text=False)

    def binaryRecords(self, path: str, recordLength: int) -> RDD:
        return sources.records(self, str(path), recordLength)

    def pickleFile(self, name: str, minPartitions: int | None = None) -> RDD:
        return sources.pickles(self, str(name), minPartitions or self.defaultMinPartitions)

    hadoopFile = needs_hadoop("SparkContext.hadoopFile")
    hadoopRDD = needs_hadoop("SparkContext.hadoopRDD")
    newAPIHadoopFile = needs_hadoop("SparkContext.newAPIHadoopFile")
    newAPIHadoopRDD = needs_hadoop("SparkContext.newAPIHadoopRDD")
    sequenceFile = needs_hadoop("SparkContext.sequenceFile")

    def union(self, rdds: Sequence[RDD]) -> RDD:
        first, *others = rdds
        return first._united(others)

    def runJob(
        self,
        rdd: RDD,
        partitionFunc: Callable[..., Any],
        partitions: Sequence[int] | None = None,
        allowLocal: bool = False,
    ) -> list[Any]:
        results, known = rdd.mapPartitions(partitionFunc), builtins.range(rdd.getNumPartitions())
        if partitions is None:
            return results.collect()
        if missing := [index for index in partitions if index not in known]:
            raise IllegalArgumentException(f"The RDD has no partition {missing[0]}.")
        return results._collect_from(list(partitions))

    # Shared values and files

    def broadcast(self, value: Any) -> Broadcast:
        return Broadcast._of(self, value)

    def accumulator(self, value: Any, accum_param: Any = None) -> Any:
        return library.new_accumulator(value, accum_param)

    def _upload_broadcast(self, name: str, content: bytes) -> None:
        """No content deletes it."""
        self._first_session._client.upload({f"broadcasts/{name}": content})

    def _delete_unused_uploads(self) -> None:
        with self._lock:
            while self._unused_uploads:
                self._upload_broadcast(self._unused_uploads.popleft(), b"")

    def addFile(self, path: str, recursive: bool = False) -> None:
        self._added.add_file(str(path), recursive)

    def addPyFile(self, path: str) -> None:
        self._added.add_python_file(str(path))

    def addArchive(self, path: str) -> None:
        self._added.add_archive(str(path))

    @property
    def listFiles(self) -> list[str]:
        return self._listed("spark.files") + list(dict.fromkeys(self._added.files))

    @property
    def listArchives(self) -> list[str]:
        return self._listed("spark.archives") + list(dict.fromkeys(self._added.archives))

    def _listed(self, key: str) -> list[str]:
        return [f"file:{path}" for path in self._engine.settings.get(key, "").split(",") if path]

    # Jobs

    def setLocalProperty(self, key: str, value: str | None) -> None:
        if value is None:
            jobs.labels.properties.pop(key, None)
        else:
            jobs.labels.properties[key] = str(value)

    def getLocalProperty(self, key: str) -> str | None:
        return jobs.labels.properties.get(key)

    def setJobGroup(self, groupId: str, description: str, interruptOnCancel: bool = False) -> None:
        self.setLocalProperty(jobs.GROUP, groupId)
        self.setJobDescription(description)
        self.setInterruptOnCancel(interruptOnCancel)

    def setJobDescription(self, value: str | None) -> None:
        self.setLocalProperty(jobs.DESCRIPTION, value)

    def setInterruptOnCancel(self, interruptOnCancel: bool) -> None:
        """Only the property changes: a cancelled job's tasks always stop."""
        self.setLocalProperty(jobs.INTERRUPT, str(interruptOnCancel).lower())

    def addJobTag(self, tag: str) -> None:
        if not tag or "," in tag:
            raise IllegalArgumentException("A job tag must not be empty, nor hold a comma.")
        jobs.labels.tags.add(tag)

    def removeJobTag(self, tag: str) -> None:
        jobs.labels.tags.discard(tag)

    def getJobTags(self) -> set[str]:
        return set(jobs.labels.tags)

    def clearJobTags(self) -> None:
        jobs.labels.tags.clear()

    def cancelJobGroup(self, groupId: str) -> None:
        self._interrupt(jobs.property_tag(jobs.GROUP, groupId))

    def cancelJobsWithTag(self, tag: str) -> None:
        self._interrupt(jobs.job_tag(tag))

    def _interrupt(self, tag: str) -> None:
        for session in list(self._sessions):
            session.interruptTag(tag)

    def cancelAllJobs(self) -> None:
        for session in list(self._sessions):
            session.interruptAll()

    def statusTracker(self) -> jobs.StatusTracker:
        return self._status

    def show_profiles(self, path: str | None = None) -> NoReturn:
        raise Unsupported("Profiling RDDs is unsupported: use cProfile inside mapPartitions.")

    dump_profiles = show_profiles

    # The JVM's stand-ins

    @functools.cached_property
    def _loggers(self) -> log4j.Loggers:
        set_level = functools.partial(self._first_session.conf.set, log4j.LOG_LEVEL)
        return log4j.Loggers(self._engine, set_level)

    @functools.cached_property
    def _hadoop(self) -> hadoop.Configuration:
        return hadoop.Configuration.of_application(self._engine.settings, self._set_everywhere)

    @functools.cached_property
    def _file_system(self) -> hadoop.Stores:
        return hadoop.Stores(self._first_session._client.file_operation, self._hadoop)

    @functools.cached_property
    def _gateway(self) -> java.Gateway:
        return java.Gateway(self)

    @property
    def _jvm(self) -> java.JavaPackage:
        return self._gateway.jvm

    @property
    def _jsc(self) -> java.JavaSparkContext | None:
        """None once stopped, which programs test for."""
        return java.JavaSparkContext(self) if self._engine.is_running else None
