"""`delta.tables`."""

import os
from dataclasses import replace
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession, functions
from pyspark.sql.connect import proto
from pyspark.sql.types import DataType, StructField, StructType

from favilla._delta import spelling
from favilla._delta.builders import DeltaOptimizeBuilder, DeltaTableBuilder, IdentityGenerator
from favilla._delta.changes import (
    Assignments,
    Clause,
    DeltaMergeBuilder,
    Expression,
    Target,
    assigning,
    change_rows,
)

# Programs rely on `from delta.tables import *` for Spark's names too.
__all__ = [
    "Column",
    "DataFrame",
    "DataType",
    "DeltaMergeBuilder",
    "DeltaOptimizeBuilder",
    "DeltaTable",
    "DeltaTableBuilder",
    "IdentityGenerator",
    "SparkSession",
    "StructField",
    "StructType",
    "functions",
]


class DeltaTable:
    """A Delta table, at a path or in the catalog. Each call sees its latest version."""

    def __init__(self, target: Target):
        self._target = target

    @classmethod
    def forPath(
        cls,
        sparkSession: Any,
        path: str | os.PathLike[str],
        hadoopConf: dict[str, str] | None = None,
    ) -> "DeltaTable":
        if hadoopConf:
            raise NotImplementedError(
                "Favilla does not support hadoopConf in forPath. Set the keys with spark.conf.set."
            )
        return cls.forName(sparkSession, spelling.path_name(path))

    @classmethod
    def forName(cls, sparkSession: Any, tableOrViewName: str) -> "DeltaTable":
        try:
            sparkSession.sql(f"DESCRIBE HISTORY {tableOrViewName} LIMIT 0")
        except AnalysisException as error:
            if error.getCondition() != "DELTA_PATH_DOES_NOT_EXIST":
                raise
            raise AnalysisException(
                f"[DELTA_MISSING_DELTA_TABLE] {tableOrViewName} is not a Delta table.",
                errorClass="DELTA_MISSING_DELTA_TABLE",
                messageParameters={"tableName": tableOrViewName},
            ) from None
        return cls(Target(sparkSession, tableOrViewName, (sparkSession.table(tableOrViewName),)))

    @classmethod
    def isDeltaTable(cls, sparkSession: Any, identifier: str | os.PathLike[str]) -> bool:
        """Whether this path is the folder of a Delta table."""
        try:
            sparkSession.sql(f"DESCRIBE HISTORY {spelling.path_name(identifier)} LIMIT 0")
        except AnalysisException:
            return False
        return True

    @classmethod
    def convertToDelta(
        cls, sparkSession: Any, identifier: str, partitionSchema: str | StructType | None = None
    ) -> "DeltaTable":
        if isinstance(partitionSchema, StructType):
            partitionSchema = ", ".join(map(spelling.column, partitionSchema.fields))
        partitions = f"PARTITIONED BY ({partitionSchema})" if partitionSchema else ""
        sparkSession.sql(f"CONVERT TO DELTA {identifier} {partitions}")
        source, _, path = identifier.partition(".")
        is_path = source.lower() == "parquet" and "/" in path
        return cls.forName(sparkSession, f"delta.{path}" if is_path else identifier)

    @classmethod
    def _builder(cls, session: Any, verb: str) -> DeltaTableBuilder:
        return DeltaTableBuilder(session or SparkSession.active(), verb, cls.forName)

    @classmethod
    def create(cls, sparkSession: Any = None) -> DeltaTableBuilder:
        return cls._builder(sparkSession, "CREATE TABLE")

    @classmethod
    def createIfNotExists(cls, sparkSession: Any = None) -> DeltaTableBuilder:
        return cls._builder(sparkSession, "CREATE TABLE IF NOT EXISTS")

    @classmethod
    def replace(cls, sparkSession: Any = None) -> DeltaTableBuilder:
        return cls._builder(sparkSession, "REPLACE TABLE")

    @classmethod
    def createOrReplace(cls, sparkSession: Any = None) -> DeltaTableBuilder:
        return cls._builder(sparkSession, "CREATE OR REPLACE TABLE")

    def _sql(self, verb: str, rest: str = "") -> Any:
        return self._target.spark.sql(f"{verb} {self._target.name} {rest}")

    def toDF(self) -> Any:
        return self._target.frames[-1]

    def alias(self, aliasName: str) -> "DeltaTable":
        frames = (*self._target.frames, self.toDF().alias(aliasName))
        return DeltaTable(replace(self._target, frames=frames, alias=aliasName))

    def delete(self, condition: Expression | None = None) -> Any:
        return change_rows(self._target, Clause(proto.MergeAction.ACTION_TYPE_DELETE, condition))

    def update(self, condition: Expression | None = None, set: Assignments | None = None) -> Any:
        clause = assigning(proto.MergeAction.ACTION_TYPE_UPDATE, condition, set, "set")
        return change_rows(self._target, clause)

    def merge(self, source: Any, condition: Expression) -> DeltaMergeBuilder:
        if not isinstance(source, DataFrame):
            raise TypeError(f"The source of a merge is a DataFrame, not {type(source).__name__}.")
        if condition is None:
            raise ValueError("A merge needs a condition.")
        return DeltaMergeBuilder(self._target, source, condition)

    def vacuum(self, retentionHours: float | None = None) -> Any:
        retention = "" if retentionHours is None else f"RETAIN {float(retentionHours):f} HOURS"
        return self._sql("VACUUM", retention)

    def history(self, limit: int | None = None) -> Any:
        return self._sql("DESCRIBE HISTORY", "" if limit is None else f"LIMIT {int(limit)}")

    def detail(self) -> Any:
        return self._sql("DESCRIBE DETAIL")

    def restoreToVersion(self, version: int) -> Any:
        return self._sql("RESTORE TABLE", f"TO VERSION AS OF {int(version)}")

    def restoreToTimestamp(self, timestamp: str) -> Any:
        return self._sql("RESTORE TABLE", f"TO TIMESTAMP AS OF {spelling.string(timestamp)}")

    def optimize(self) -> DeltaOptimizeBuilder:
        return DeltaOptimizeBuilder(self._target.spark, self._target.name)

    def upgradeTableProtocol(self, readerVersion: int, writerVersion: int) -> None:
        versions = f"delta.minReaderVersion = {int(readerVersion)}, "
        versions += f"delta.minWriterVersion = {int(writerVersion)}"
        self._sql("ALTER TABLE", f"SET TBLPROPERTIES ({versions})")

    def addFeatureSupport(self, featureName: str) -> None:
        key = spelling.string(f"delta.feature.{featureName}")
        self._sql("ALTER TABLE", f"SET TBLPROPERTIES ({key} = 'supported')")

    def dropFeatureSupport(self, featureName: str, truncateHistory: bool | None = None) -> None:
        self._sql("ALTER TABLE", f"DROP FEATURE {spelling.quoted(featureName)}")

    def generate(self, mode: str) -> None:
        self._sql(f"GENERATE {mode} FOR TABLE")

    def clone(self, *arguments: Any, **options: Any) -> "DeltaTable":
        raise NotImplementedError("Favilla does not support cloning a Delta table.")

    cloneAtVersion = cloneAtTimestamp = clone
