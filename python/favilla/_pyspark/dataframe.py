"""Makes a DataFrame's schema cheap to ask for, and names the attributes that Favilla lacks."""

import copy
import pickle
from typing import Any, cast

from pyspark.sql.connect import proto
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.types import proto_schema_to_pyspark_data_type
from pyspark.sql.types import StructType

from favilla._pyspark.client import Client
from favilla._pyspark.context import JVM_ATTRIBUTES, Unsupported


def _schema_message(frame: DataFrame) -> proto.DataType:
    # Through `vars`, because a DataFrame takes an unknown attribute for a column.
    state = vars(frame)
    if "_schema_message" not in state:
        state["_schema_message"] = frame._session.client.plans.schema(frame._plan)
    return state["_schema_message"]


def analyze_now(frame: DataFrame) -> DataFrame:
    """Binds a source to today's views, files and settings, or raises, as classic Spark does."""
    _schema_message(frame)
    return frame


def _is_ours(frame: DataFrame) -> bool:
    return isinstance(frame._session.client, Client)


def _shared_schema(frame: DataFrame) -> StructType:
    if frame._cached_schema is None:
        if _is_ours(frame):
            schema = proto_schema_to_pyspark_data_type(_schema_message(frame))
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
    if frame._cached_schema is not None or not _is_ours(frame):
        return [field.name for field in _shared_schema(frame).fields]
    state = vars(frame)
    if "_column_names" not in state:
        state["_column_names"] = [field.name for field in _schema_message(frame).struct.fields]
    return list(state["_column_names"])


def install() -> None:
    stock_getattr = DataFrame.__getattr__

    def attribute(frame: DataFrame, name: str) -> Any:
        if name == "rdd":
            raise Unsupported.rdd("DataFrame.rdd")
        if name in JVM_ATTRIBUTES:
            raise Unsupported.jvm(f"DataFrame.{name}")
        return stock_getattr(frame, name)

    DataFrame.__getattr__ = attribute
    DataFrame.rdd = property(lambda frame: attribute(frame, "rdd"))
    DataFrame._schema = property(_shared_schema)
    DataFrame.schema = property(_schema, doc=DataFrame.schema.__doc__)
    DataFrame.columns = property(_columns, doc=DataFrame.columns.__doc__)
