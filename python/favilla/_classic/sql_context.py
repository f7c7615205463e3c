"""`SQLContext` and `HiveContext`: Spark 1's names for a session."""

from __future__ import annotations

from typing import Any

from pyspark.sql import SparkSession

# The members that a session has under the same name.
_OF_SESSION = frozenset(
    ["createDataFrame", "range", "read", "readStream", "sql", "streams", "table", "udf", "udtf"]
)
_OF_CATALOG = frozenset(
    ["cacheTable", "clearCache", "createExternalTable", "refreshTable", "uncacheTable"]
)


class SQLContext:
    def __init__(self, sparkContext: Any, sparkSession: Any = None, jsqlContext: None = None):
        self._sc = sparkContext
        self.sparkSession = sparkSession or sparkContext._current_session()

    @classmethod
    def getOrCreate(cls, sc: Any = None) -> SQLContext:
        return cls(sc or SparkSession.builder.getOrCreate().sparkContext)

    def newSession(self) -> SQLContext:
        return type(self)(self._sc, self.sparkSession.newSession())

    def setConf(self, key: str, value: Any) -> None:
        self.sparkSession.conf.set(key, value)

    def getConf(self, key: str, *default: Any, **named_default: Any) -> Any:
        return self.sparkSession.conf.get(key, *default, *named_default.values())

    def registerFunction(self, name: str, f: Any, returnType: Any = None) -> Any:
        return self.udf.register(name, f, returnType)

    def registerJavaFunction(self, name: str, javaClassName: str, returnType: Any = None) -> None:
        self.udf.registerJavaFunction(name, javaClassName, returnType)

    def registerDataFrameAsTable(self, df: Any, tableName: str) -> None:
        df.createOrReplaceTempView(tableName)

    def dropTempTable(self, tableName: str) -> None:
        self.sparkSession.catalog.dropTempView(tableName)

    def tables(self, dbName: str | None = None) -> Any:
        if dbName is None:
            return self.sql("SHOW TABLES")
        return self.sql(f"SHOW TABLES IN `{dbName.replace('`', '``')}`")

    def tableNames(self, dbName: str | None = None) -> list[str]:
        return [row.tableName for row in self.tables(dbName).collect()]

    def __getattr__(self, name: str) -> Any:
        if name in _OF_CATALOG:
            return getattr(self.sparkSession.catalog, name)
        if name in _OF_SESSION or name in ("_jvm", "_jsc"):
            return getattr(self.sparkSession, name)
        raise AttributeError(f"'{type(self).__name__}' object has no attribute '{name}'")


class HiveContext(SQLContext):
    pass
