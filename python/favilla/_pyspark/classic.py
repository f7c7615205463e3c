"""Points the entry points of a classic PySpark program at Favilla."""

import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NoReturn

import pyspark
import pyspark.errors.utils
import pyspark.find_spark_home
import pyspark.sql.context
import pyspark.sql.utils
import pyspark.util
from pyspark.sql import SparkSession

from favilla import _messages, _settings
from favilla._classic import jobs, py4j, shared
from favilla._classic.context import SparkContext
from favilla._classic.errors import Unsupported
from favilla._classic.sql_context import HiveContext, SQLContext
from favilla._rdd.actions import BoundedFloat
from favilla._rdd.rdd import RDD, RDDBarrier, no_barrier_context
from favilla._rdd.shuffling import Partitioner, portable_hash

_PYSPARK_FOLDER = os.path.dirname(pyspark.__file__)
_CORE = {
    "broadcast": [shared.Broadcast],
    "context": [SparkContext],
    "files": [shared.SparkFiles],
    "rdd": [RDD, RDDBarrier, BoundedFloat, Partitioner, portable_hash],
    "status": [jobs.StatusTracker, jobs.SparkJobInfo, jobs.SparkStageInfo, jobs.SparkExecutorInfo],
}


def install() -> None:
    if SparkSession._instantiatedSession is not None:
        raise RuntimeError("Stop the running Spark session before activating Favilla.")
    # Makes functions, Column and Window use Connect. The client's own switch is an environment
    # variable, which would reach child processes that may not have Favilla active.
    pyspark.sql.utils.is_remote_only = lambda: True
    pyspark.util._is_remote_only = True
    SparkSession.__new__ = staticmethod(_new_session)
    builder = SparkSession.Builder
    builder.getOrCreate = _builder_method(builder.getOrCreate, reuse=True)
    builder.create = _builder_method(builder.create, reuse=False)
    if "ipykernel" not in sys.modules:  # In a notebook, the stock function names the cell.
        pyspark.errors.utils._capture_call_site = _capture_call_site
    pyspark.sql.SQLContext.__new__ = staticmethod(lambda _, *a, **k: SQLContext(*a, **k))
    pyspark.SparkConf.__init__ = _with_defaults(pyspark.SparkConf.__init__)
    pyspark.BarrierTaskContext.get = staticmethod(no_barrier_context)
    py4j.install()
    _install_core_classes()
    _mark_main_as_program()


def _builder_method(stock: Callable[[Any], Any], reuse: bool) -> Callable[[Any], Any]:
    def build(builder: Any) -> Any:
        options = {key: str(value) for key, value in builder._options.items() if value is not None}
        remote = options.pop("spark.remote", None)
        if remote is None and "spark.master" not in options:
            remote = _settings.from_launcher().get("spark.remote", os.environ.get("SPARK_REMOTE"))
        if remote is not None and not remote.startswith("local"):
            builder._options = {**_settings.from_launcher(), **options, "spark.remote": remote}
            session = stock(builder)
            _messages.listen(session.client)
            return session
        if remote is not None:
            options["spark.master"] = remote
        return SparkContext._session(options, reuse)

    build.__name__, build.__doc__ = stock.__name__, stock.__doc__
    return build


def _new_session(cls: type, *arguments: Any, **named: Any) -> Any:
    """`SparkSession(sc)` is the context's session."""
    context = named.get("sparkContext") or next(iter(arguments), None)
    if cls is SparkSession and isinstance(context, SparkContext):
        return context._current_session()
    return object.__new__(cls)


def _with_defaults(stock: Callable[..., None]) -> Callable[..., None]:
    """Once an application runs, a new `SparkConf` starts with its settings."""

    def init(conf: Any, loadDefaults: bool = True, _jvm: Any = None, _jconf: Any = None) -> None:
        stock(conf, loadDefaults)
        if loadDefaults and (context := SparkContext._running()):
            conf.setAll(list(context._engine.settings.items()))

    return init


def _mark_main_as_program() -> None:
    """The 4.3 client takes a `__main__` without a file for its own doctests, and may exit."""
    main = sys.modules["__main__"]
    if main.__spec__ is None and not hasattr(main, "__file__") and not hasattr(sys, "ps1"):
        main.__file__ = "<string>"


def _capture_call_site(depth: int) -> str:
    """Every Column method calls this, and the stock one searches the disk for IPython each time."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_PYSPARK_FOLDER):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


def _install_core_classes() -> None:
    """Full `pyspark` has classes that need a JVM; `pyspark-client` lacks them altogether."""
    if hasattr(pyspark, "SparkContext"):
        _redirect_imported_classes()
    # `assertDataFrameEqual` imports a module that exits unless it finds a Spark distribution.
    for holder in (pyspark.find_spark_home, pyspark.sql.utils):
        holder._find_spark_home = lambda: _PYSPARK_FOLDER
    core = pyspark.core = sys.modules["pyspark.core"] = ModuleType("pyspark.core")
    core.__path__ = []
    for name, members in _CORE.items():
        module = ModuleType(f"pyspark.core.{name}")
        for parent in (pyspark, core):
            sys.modules[f"{parent.__name__}.{name}"] = module
            _publish([module], [parent], name)
        _publish(members, [module])
        _publish([member for member in members if member.__name__ in pyspark.__all__], [pyspark])
    core.rdd.PipelinedRDD, core.rdd.PythonEvalType = RDD, pyspark.util.PythonEvalType
    core.context.SparkConf = pyspark.SparkConf
    _publish([SQLContext, HiveContext], [pyspark, pyspark.sql, pyspark.sql.context])
    _publish([jobs.InheritableThread, jobs.inheritable_thread_target], [pyspark, pyspark.util])


def _publish(members: list[Any], modules: list[ModuleType], name: str | None = None) -> None:
    for module in modules:
        vars(module).update({name or member.__name__: member for member in members})


def _redirect_imported_classes() -> None:
    """For a program that imported these names before it activated Favilla."""
    stock = pyspark.SparkContext
    stock.__new__ = staticmethod(lambda _, *args, **kwargs: SparkContext(*args, **kwargs))
    stock._ensure_initialized = _refuse_jvm
    stock.getOrCreate = SparkContext.getOrCreate
    pyspark.SparkFiles.get = shared.SparkFiles.get
    pyspark.SparkFiles.getRootDirectory = shared.SparkFiles.getRootDirectory


def _refuse_jvm(*args: Any, **kwargs: Any) -> NoReturn:
    raise Unsupported.jvm("Starting a JVM")
