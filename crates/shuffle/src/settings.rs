//! The settings of the shuffle.

use favilla_common::config::{Memory, Seconds};

favilla_common::settings! {
    /// Whether map output is compressed.
    COMPRESS: bool = "true", key = "spark.shuffle.compress", Startup;

    /// How much map output a task fetches ahead of its use, from each shuffle that it reads.
    MAX_SIZE_IN_FLIGHT: Memory = "48m", key = "spark.reducer.maxSizeInFlight", Startup;

    /// Whether map output on the same machine is read from its disk, and not through a shuffle service.
    READ_HOST_LOCAL_DISK: bool = "true", key = "spark.shuffle.readHostLocalDisk", Startup;

    /// How often a fetch is tried again after its connection went silent or was reset.
    MAX_RETRIES: usize = "3", key = "spark.shuffle.io.maxRetries", Startup;

    /// The pause between those retries. The first follows at once.
    RETRY_WAIT: Seconds = "5s", key = "spark.shuffle.io.retryWait", Startup;

    /// How long a fetch may receive nothing. The default is `spark.network.timeout`.
    CONNECTION_TIMEOUT: Option<Seconds> = "", key = "spark.shuffle.io.connectionTimeout", Startup;
}
