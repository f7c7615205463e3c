//! The settings of Python workers.

use favilla_common::config::{Bytes, Memory, Seconds};

favilla_common::settings! {
    /// The Python that runs functions. The default is `$PYSPARK_PYTHON`, or else the one that Favilla is installed in.
    PYTHON: Option<String> = "", key = "spark.pyspark.python", Startup;

    /// The Python that runs this session's functions, in place of `spark.pyspark.python`.
    SESSION_PYTHON: Option<String> = "", key = "spark.sql.execution.pyspark.python";

    /// Whether a worker serves more than one task.
    REUSE_WORKERS: bool = "true", key = "spark.python.worker.reuse";

    /// The most rows in one batch for a Python function; zero or less means no limit.
    BATCH_RECORDS: i64 = "10000", key = "spark.sql.execution.arrow.maxRecordsPerBatch";

    /// The most bytes in one batch to or from a Python function. The engine keeps to 8 MiB at most.
    BATCH_BYTES: Bytes = "64m", key = "spark.sql.execution.arrow.maxBytesPerBatch";

    /// What the Python workers of one executor may allocate, split evenly between its task slots. Unset, there is no cap.
    WORKER_MEMORY: Option<Memory> = "", key = "spark.executor.pyspark.memory", Startup;

    /// How long a worker may give nothing before it counts as idle; zero means for ever.
    IDLE_TIMEOUT: Seconds = "0", key = "spark.python.worker.idleTimeoutSeconds";

    /// Whether an idle worker is ended, which fails its task.
    KILL_IDLE: bool = "false", key = "spark.python.worker.killOnIdleTimeout";

    /// Archives to unpack for Python functions, separated by commas. `#name` after one names its folder.
    ARCHIVES: Option<String> = "", key = "spark.archives", Startup;

    /// Whether the columns that a grouped function returns are matched by name.
    _BY_NAME: bool = "true", key = "spark.sql.legacy.execution.pandas.groupedMap.assignColumnsByName";

    /// Whether a Python `int` may be returned for a decimal.
    _INT_DECIMALS: bool = "false", key = "spark.sql.execution.pythonUDF.pandas.intToDecimalCoercionEnabled";

    /// Whether integers reach pandas functions in pandas' own nullable types.
    _NULLABLE_INTS: bool = "false", key = "spark.sql.execution.pythonUDF.pandas.preferIntExtensionDtype";

    /// Whether the values of an Arrow row function pass through pandas.
    _VIA_PANDAS: bool = "false", key = "spark.sql.legacy.execution.pythonUDF.pandas.conversion.enabled", DefaultOnly;

    /// Whether the values of an Arrow table function pass through pandas.
    _TABLES_VIA_PANDAS: bool = "false", key = "spark.sql.legacy.execution.pythonUDTF.pandas.conversion.enabled", DefaultOnly;
}

/// Under this key a query's settings list its session's artifacts: a JSON object from each name to that in the depot.
pub const ARTIFACTS: &str = "spark.favilla.python.artifacts";
