//! The settings of Delta tables, under Delta Lake's keys.

use favilla_common::config::Bytes;
use favilla_common::errors::unsupported;
use favilla_common::{Config, Result};

favilla_common::settings! {
    /// Whether every write and MERGE adds the columns that its Delta table lacks.
    AUTO_MERGE: bool = "false", key = "spark.databricks.delta.schema.autoMerge.enabled";

    /// Whether VACUUM refuses a retention that is shorter than the table's.
    RETENTION_CHECK: bool = "true", key = "spark.databricks.delta.retentionDurationCheck.enabled";

    /// Whether a write with replaceWhere fails on a row that lies outside of the condition.
    REPLACE_CHECK: bool = "true", key = "spark.databricks.delta.replaceWhere.constraintCheck.enabled";

    /// The size up to which OPTIMIZE merges files.
    MAX_FILE_SIZE: Bytes = "1073741824", key = "spark.databricks.delta.optimize.maxFileSize";

    /// The size from which OPTIMIZE leaves a file as it is.
    MIN_FILE_SIZE: Bytes = "1073741824", key = "spark.databricks.delta.optimize.minFileSize";

    /// What the history says about each commit that has no option userMetadata.
    USER_METADATA: Option<String> = "", key = "spark.databricks.delta.commitInfo.userMetadata";

    /// The txnAppId of each change that has no such option.
    APPLICATION_ID: Option<String> = "", key = "spark.databricks.delta.write.txnAppId";

    /// The txnVersion of each change that has no such option.
    APPLICATION_VERSION: Option<String> = "", key = "spark.databricks.delta.write.txnVersion";

    /// Whether the setting for txnVersion is unset after each commit.
    RESET_VERSION: bool = "false", key = "spark.databricks.delta.write.txnVersion.autoReset.enabled";
}

favilla_common::settings! {
    /// Classes that change Spark's SQL. Only Delta's is accepted, and what it adds is always there.
    EXTENSIONS: String = "", key = "spark.sql.extensions";
}

pub fn check_extensions(config: &Config) -> Result<()> {
    let is_foreign = |class: &&str| !["", "io.delta.sql.DeltaSparkSessionExtension"].contains(class);
    match config.get(EXTENSIONS).split(',').map(str::trim).find(is_foreign) {
        Some(class) => Err(unsupported(format_args!("the extension {class}, which {} names", EXTENSIONS.key()))),
        None => Ok(()),
    }
}
