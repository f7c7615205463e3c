//! The settings of the application, and those that the client reads from the server.

use favilla_common::config::Memory;

favilla_common::settings! {
    /// Where the application runs: `local`, `local[N]`, `local[*]`, `local[N, failures]`, `local-cluster[N, cores, MiB]` or
    /// `spark://HOST:PORT`.
    MASTER: String = "local[*]", key = "spark.master";

    /// The application's id, made when it starts.
    APP_ID: Option<String> = "", key = "spark.app.id", Startup;

    /// The memory for execution, above which operators spill. A bare number is in MiB.
    DRIVER_MEMORY: Option<Memory> = "", key = "spark.driver.memory", Startup;

    /// What the driver may use beyond that, for rows that cannot spill.
    DRIVER_OVERHEAD: Option<Memory> = "", key = "spark.driver.memoryOverhead", Startup;

    /// The folder of the default database.
    WAREHOUSE: String = "spark-warehouse", key = "spark.sql.warehouse.dir", Startup;

    /// Accepted and unused: a broadcast never times out.
    _BROADCAST_TIMEOUT: String = "300", key = "spark.sql.broadcastTimeout";

    /// Accepted and unused: there is no other way than Arrow to fall back to.
    _ARROW_FALLBACK: bool = "true", key = "spark.sql.execution.arrow.pyspark.fallback.enabled";

    /// The database that holds global temporary views.
    GLOBAL_DATABASE: String = "global_temp", key = "spark.sql.globalTempDatabase", Startup;

    /// Whether `toPandas` frees Arrow memory as it converts.
    _SELF_DESTRUCT: bool = "false", key = "spark.sql.execution.arrow.pyspark.selfDestruct.enabled";

    /// Accepted for older programs: data always moves as Arrow.
    _ARROW: bool = "true", key = "spark.sql.execution.arrow.pyspark.enabled";

    /// Whether converting from pandas fails on overflow and truncation.
    _SAFE_PANDAS: bool = "true", key = "spark.sql.execution.pandas.convertToArrowArraySafely";

    /// Whether a dict in a pandas column becomes a map instead of a struct.
    _PANDAS_MAPS: bool = "false", key = "spark.sql.execution.pandas.inferPandasDictAsMap";

    /// What `toPandas` makes of a struct: `legacy`, `row` or `dict`.
    _PANDAS_STRUCTS: String = "legacy", key = "spark.sql.execution.pandas.structHandlingMode";

    /// Whether binary values reach Python as `bytes` instead of `bytearray`.
    _BYTES: bool = "true", key = "spark.sql.execution.pyspark.binaryAsBytes";

    /// Whether the client defines Python functions over Arrow.
    _ARROW_UDF: bool = "true", key = "spark.sql.execution.pythonUDF.arrow.enabled";

    /// Whether the client defines Python table functions over Arrow.
    _ARROW_UDTF: bool = "true", key = "spark.sql.execution.pythonUDTF.arrow.enabled";

    /// Whether `createDataFrame` makes a struct of a nested dict instead of a map.
    _DICT_STRUCTS: bool = "false", key = "spark.sql.pyspark.inferNestedDictAsStruct.enabled";

    /// Whether `createDataFrame` types a list by its first element alone.
    _FIRST_ELEMENT: bool = "false", key = "spark.sql.pyspark.legacy.inferArrayTypeFromFirstElement.enabled";

    /// Whether `createDataFrame` types a dict by its first pair alone.
    _FIRST_PAIR: bool = "false", key = "spark.sql.pyspark.legacy.inferMapTypeFromFirstPair.enabled";

    /// Whether the client prints a JVM stack with an error. There is none.
    _JVM_STACK: bool = "false", key = "spark.sql.pyspark.jvmStacktrace.enabled";

    /// Whether the client prints the server's stack with an error. There is none.
    _SERVER_STACK: bool = "false", key = "spark.sql.connect.serverStacktrace.enabled";

    /// Whether a notebook shows a DataFrame's rows instead of its schema.
    _EAGER: bool = "false", key = "spark.sql.repl.eagerEval.enabled";

    /// How many rows a notebook shows.
    _EAGER_ROWS: usize = "20", key = "spark.sql.repl.eagerEval.maxNumRows";

    /// How many characters of a value a notebook shows.
    _EAGER_WIDTH: usize = "20", key = "spark.sql.repl.eagerEval.truncate";
}
