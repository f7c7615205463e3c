//! What an application asks of a cluster, and how a master and its workers behave.

use std::num::NonZeroUsize;

use favilla_common::config::{Memory, Seconds};

/// What an executor on a standalone cluster gets, and a driver there counts as, unless a setting says otherwise.
pub const DEFAULT_MEMORY: usize = 1 << 30;

favilla_common::settings! {
    /// Each executor's memory for execution, above which operators spill. The default is 1g, or under `local-cluster`
    /// a worker's memory.
    EXECUTOR_MEMORY: Option<Memory> = "", key = "spark.executor.memory", Startup;

    /// What an executor may use beyond that, for rows that cannot spill.
    EXECUTOR_OVERHEAD: Option<Memory> = "", key = "spark.executor.memoryOverhead", Startup;

    /// Each executor's cores. Without it, an executor takes all the cores that its worker can give.
    EXECUTOR_CORES: Option<NonZeroUsize> = "", key = "spark.executor.cores", Startup;

    /// The number of executors. Without it, there are as many as the cluster has room for.
    EXECUTOR_INSTANCES: Option<usize> = "", key = "spark.executor.instances", Startup;

    /// The most cores that the application's executors have in all.
    CORES_MAX: Option<NonZeroUsize> = "", key = "spark.cores.max", Startup;

    /// Whether the number of executors follows the work that is waiting.
    DYNAMIC_ALLOCATION: bool = "false", key = "spark.dynamicAllocation.enabled", Startup;

    /// The cores that a driver takes from its worker in cluster mode.
    DRIVER_CORES: NonZeroUsize = "1", key = "spark.driver.cores", Startup;

    /// Whether a driver in cluster mode is started again when it fails or its worker is lost.
    SUPERVISE: bool = "false", key = "spark.driver.supervise", Startup;

    /// Whether `favilla submit` in cluster mode waits for the driver and exits with its status.
    WAIT_FOR_COMPLETION: bool = "false", key = "spark.standalone.submit.waitAppCompletion", Startup;

    /// On a master: the most cores for an application that does not set `spark.cores.max`.
    DEFAULT_CORES: Option<NonZeroUsize> = "", key = "spark.deploy.defaultCores", Startup;

    /// On a master: whether an application is spread over the workers, instead of packed onto few.
    SPREAD_OUT: bool = "true", key = "spark.deploy.spreadOutApps", Startup;

    /// On a master: how many executors of an application may fail in a row; a negative number for no limit.
    MAX_EXECUTOR_RETRIES: i64 = "10", key = "spark.deploy.maxExecutorRetries", Startup;

    /// On a master: how long a worker or a driver may be silent or absent. The default is `spark.network.timeout`.
    WORKER_TIMEOUT: Option<Seconds> = "", key = "spark.worker.timeout", Startup;

    /// On a worker: whether it removes the logs and working folders of applications that ended long ago.
    CLEANUP_ENABLED: bool = "true", key = "spark.worker.cleanup.enabled", Startup;

    /// On a worker: how long those logs and folders are kept.
    CLEANUP_AGE: Seconds = "604800", key = "spark.worker.cleanup.appDataTtl", Startup;
}
