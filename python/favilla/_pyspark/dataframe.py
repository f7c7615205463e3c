"""Makes a DataFrame's schema cheap to ask for, and gives it classic Spark's attributes."""

import copy
import pickle
from typing import Any, cast

from pyspark.errors import PySparkAttributeError
from pyspark.sql.connect import functions
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.types import proto_schema_to_pyspark_data_type
from pyspark.sql.types import StructType

from favilla._classic.errors import Unsupported
from favilla._classic.sql_context import SQLContext
from favilla._pyspark import rows
from favilla._pyspark.eager import is_ours, schema_message, try_analysis
from favilla._rdd.rdd import RDD


def _shared_schema(frame: DataFrame) -> StructType:
    if frame._cached_schema is None:
        if is_ours(frame):
            schema = proto_schema_to_pyspark_data_type(schema_message(frame))
        else:
            schema = frame._session.client.schema(frame._plan.to_proto(frame._session.client))
        frame._cached_schema = schema
    return cast(StructType, frame._cached_schema)


def _schema(frame: DataFrame) -> StructType:
    """A copy, since callers may change it. Unpickling is many times faster than `deepcopy`."""
    state, schema = vars(frame), _shared_schema(frame)
    if "_pickled_schema" not in state:
        try:
            state["_pickled_schema"] = pickle.dumps(schema)
        except (pickle.PicklingError, AttributeError):  # A user-defined type in a local class.
            return copy.deepcopy(schema)
    return pickle.loads(state["_pickled_schema"])


def _columns(frame: DataFrame) -> list[str]:
    if frame._cached_schema is not None or not is_ours(frame):
        return [field.name for field in _shared_schema(frame).fields]
    state = vars(frame)
    if "_column_names" not in state:
        state["_column_names"] = [field.name for field in schema_message(frame).struct.fields]
    return list(state["_column_names"])


def _rdd(frame: DataFrame) -> RDD:
    if not is_ours(frame):
        raise Unsupported("DataFrame.rdd is unsupported on a remote server. Use mapInArrow.")
    state = vars(frame)
    if "_rdd" not in state:
        state["_rdd"] = rows.to_rdd(frame)
    return cast(RDD, state["_rdd"])


def _has_column(frame: DataFrame, name: str) -> bool:
    """Also true when it cannot be told yet."""
    if not is_ours(frame) or (frame._cached_schema is None and not try_analysis(frame)):
        return True
    state = vars(frame)
    if "_column_set" not in state:
        state["_column_set"] = frozenset(_columns(frame))
    return name in state["_column_set"]


def install() -> None:
    stock_getattr, stock_getitem = DataFrame.__getattr__, DataFrame.__getitem__
    stock_to_json = getattr(DataFrame, "toJSON", None)

    def attribute(frame: DataFrame, name: str) -> Any:
        if name == "rdd":  # The property raised an error that is also an AttributeError.
            return _rdd(frame)
        if name == "_jdf":
            raise Unsupported.jvm(f"DataFrame.{name}", "Use the DataFrame's Python methods.")
        if "_session" not in vars(frame) or not _has_column(frame, name):
            raise PySparkAttributeError(
                errorClass="ATTRIBUTE_NOT_SUPPORTED", messageParameters={"attr_name": name}
            )
        return frame._col(name) if is_ours(frame) else stock_getattr(frame, name)

    def item(frame: DataFrame, key: Any) -> Any:
        if not isinstance(key, str) or key == "*" or not is_ours(frame):
            return stock_getitem(frame, key)
        if not _has_column(frame, key):
            frame.select(key)  # It may be qualified, nested or in another case. If not, this fails.
        return frame._col(key)

    def to_json(frame: DataFrame, use_unicode: bool = True) -> Any:
        if stock_to_json and not is_ours(frame):
            return stock_to_json(frame)
        texts = frame.select(functions.to_json(functions.struct("*"))).rdd
        return texts.map(lambda row: row[0] if use_unicode else row[0].encode())

    DataFrame.__getattr__, DataFrame.__getitem__, DataFrame.toJSON = attribute, item, to_json
    DataFrame.rdd = property(_rdd)
    DataFrame.sql_ctx = property(lambda frame: SQLContext(frame._session._sc, frame._session))
    DataFrame._schema = property(_shared_schema)
    DataFrame.schema = property(_schema, doc=DataFrame.schema.__doc__)
    DataFrame.columns = property(_columns, doc=DataFrame.columns.__doc__)
