"""The exceptions of writers that conflict. Importing them makes the client raise them."""

from typing import Any

from pyspark.errors.exceptions.connect import SparkException
from pyspark.sql.connect.client import core

__all__ = [
    "ConcurrentAppendException",
    "ConcurrentDeleteDeleteException",
    "ConcurrentDeleteReadException",
    "ConcurrentTransactionException",
    "ConcurrentWriteException",
    "DeltaConcurrentModificationException",
    "MetadataChangedException",
    "ProtocolChangedException",
]


class DeltaConcurrentModificationException(SparkException):
    """Another writer's commit ruled this one out. Nothing was changed."""


class ConcurrentWriteException(DeltaConcurrentModificationException):
    """Another writer changed the table since it was read."""


class MetadataChangedException(DeltaConcurrentModificationException):
    """Another writer changed the columns or the properties."""


class ProtocolChangedException(DeltaConcurrentModificationException):
    """Another writer created the table, or changed its protocol."""


class ConcurrentAppendException(DeltaConcurrentModificationException):
    """Another writer added files that this one should have read."""


class ConcurrentDeleteReadException(DeltaConcurrentModificationException):
    """Another writer removed files that this one read."""


class ConcurrentDeleteDeleteException(DeltaConcurrentModificationException):
    """Another writer removed files that this one removes too."""


class ConcurrentTransactionException(DeltaConcurrentModificationException):
    """Another writer has the same `txnAppId`."""


_BY_CONDITION: dict[str | None, type[DeltaConcurrentModificationException]] = {
    "DELTA_METADATA_CHANGED": MetadataChangedException,
    "DELTA_PROTOCOL_CHANGED": ProtocolChangedException,
    "DELTA_CONCURRENT_APPEND": ConcurrentAppendException,
    "DELTA_CONCURRENT_DELETE_READ": ConcurrentDeleteReadException,
    "DELTA_CONCURRENT_DELETE_DELETE": ConcurrentDeleteDeleteException,
    "DELTA_CONCURRENT_TRANSACTION": ConcurrentTransactionException,
}
_stock_convert = vars(core)["convert_exception"]


def _convert(*arguments: Any, **options: Any) -> Any:
    error = _stock_convert(*arguments, **options)
    if isinstance(error, SparkException):
        error.__class__ = _BY_CONDITION.get(error.getCondition(), type(error))
    return error


vars(core)["convert_exception"] = _convert
