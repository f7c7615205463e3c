//! The settings of the driver: its address, retries, exclusion, speculation and dynamic allocation.

use std::num::NonZeroUsize;

use favilla_common::config::{Millis, Seconds};

favilla_common::settings! {
    /// The name under which executors reach the driver. The default is the address that faces the master.
    DRIVER_HOST: Option<String> = "", key = "spark.driver.host", Startup;

    /// The address that the driver listens on. The default is that of `spark.driver.host`.
    DRIVER_BIND_ADDRESS: Option<String> = "", key = "spark.driver.bindAddress", Startup;

    /// The port that the driver listens on for executors; 0 picks a free one.
    DRIVER_PORT: usize = "0", key = "spark.driver.port", Startup;

    /// Files for each executor's working folder, separated by commas.
    FILES: Option<String> = "", key = "spark.files";

    /// Python files for each executor's working folder, separated by commas.
    PYTHON_FILES: Option<String> = "", key = "spark.submit.pyFiles";

    /// How many of an executor's cores one task takes.
    TASK_CPUS: NonZeroUsize = "1", key = "spark.task.cpus", Startup;

    /// How often a task may fail on a cluster before its job does.
    MAX_TASK_FAILURES: NonZeroUsize = "4", key = "spark.task.maxFailures", Startup;

    /// How often the output of one task may turn out unreadable before its job fails.
    MAX_STAGE_ATTEMPTS: NonZeroUsize = "4", key = "spark.stage.maxConsecutiveAttempts", Startup;

    /// How long a task waits for the executor that holds its cached rows, before it runs on another.
    LOCALITY_WAIT: Millis = "3s", key = "spark.locality.wait", Startup;

    /// How long a job waits without any executor before it fails. By default it waits for ever, with warnings.
    EXECUTOR_TIMEOUT: Option<Seconds> = "", key = "spark.favilla.scheduler.executorTimeout";

    /// Whether an executor on which tasks fail that succeed elsewhere gets no more of them.
    EXCLUDE_ON_FAILURE: bool = "false", key = "spark.excludeOnFailure.enabled", Startup;

    /// How many such tasks exclude it.
    EXCLUDE_AFTER: NonZeroUsize = "2", key = "spark.excludeOnFailure.application.maxFailedTasksPerExecutor", Startup;

    /// How long it stays excluded.
    EXCLUDE_FOR: Millis = "1h", key = "spark.excludeOnFailure.timeout", Startup;

    /// Whether an excluded executor is ended and replaced.
    KILL_EXCLUDED: bool = "false", key = "spark.excludeOnFailure.killExcludedExecutors", Startup;

    /// Whether a slow task gets a second attempt on another executor.
    SPECULATION: bool = "false", key = "spark.speculation", Startup;

    /// How often running tasks are checked for that.
    SPECULATION_INTERVAL: Millis = "100ms", key = "spark.speculation.interval", Startup;

    /// How many times the median a slow task has run.
    SPECULATION_MULTIPLIER: f64 = "3", key = "spark.speculation.multiplier", Startup;

    /// The share of a stage's tasks that must have finished first.
    SPECULATION_QUANTILE: f64 = "0.9", key = "spark.speculation.quantile", Startup;

    /// No task is slow before it has run this long.
    SPECULATION_MIN_RUNTIME: Millis = "100ms", key = "spark.speculation.minTaskRuntime", Startup;

    /// In a stage with no more tasks than an executor has slots, a task is slow after this long.
    SPECULATION_DURATION: Option<Millis> = "", key = "spark.speculation.task.duration.threshold", Startup;

    /// The fewest executors that dynamic allocation keeps.
    MIN_EXECUTORS: usize = "0", key = "spark.dynamicAllocation.minExecutors", Startup;

    /// The most executors that dynamic allocation asks for.
    MAX_EXECUTORS: Option<NonZeroUsize> = "", key = "spark.dynamicAllocation.maxExecutors", Startup;

    /// The executors to start with, if that is more than the minimum and than `spark.executor.instances`.
    INITIAL_EXECUTORS: usize = "0", key = "spark.dynamicAllocation.initialExecutors", Startup;

    /// The share of the waiting and running tasks that should have a slot.
    ALLOCATION_RATIO: f64 = "1.0", key = "spark.dynamicAllocation.executorAllocationRatio", Startup;

    /// How long tasks wait before more executors are asked for.
    BACKLOG_TIMEOUT: Seconds = "1s", key = "spark.dynamicAllocation.schedulerBacklogTimeout", Startup;

    /// The time between further requests, each twice as large. The default is the first one's.
    SUSTAINED_BACKLOG_TIMEOUT: Option<Seconds> = "", key = "spark.dynamicAllocation.sustainedSchedulerBacklogTimeout", Startup;

    /// How long an executor is idle before it is given back.
    IDLE_TIMEOUT: Seconds = "60s", key = "spark.dynamicAllocation.executorIdleTimeout", Startup;
}
