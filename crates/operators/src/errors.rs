//! The conditions that execution raises, and the way our errors cross DataFusion.

use datafusion_common::DataFusionError;
use favilla_common::Error;
use favilla_common::errors::internal;

pub use favilla_common::errors::too_many_subquery_rows;

favilla_common::conditions! {
    out_of_memory(detail: Text) = Spark, "FAVILLA_OUT_OF_MEMORY", "53200",
        "The query needs more memory than is available: {detail}.";

    spill_failed(detail: Text) = Spark, "FAVILLA_SPILL_FAILED", "58030",
        "A temporary file could not be written or read: {detail}. Check the folders in spark.local.dir.";
}

/// Wraps our error so that [`from_datafusion`] finds it again.
pub fn to_datafusion(error: Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// Our error inside DataFusion's, if there is one. DataFusion's own are bugs unless a resource ran out.
pub fn from_datafusion(error: DataFusionError) -> Error {
    Error::find_in(&error).unwrap_or_else(|| match error.find_root() {
        DataFusionError::ResourcesExhausted(detail) => out_of_memory(detail),
        DataFusionError::IoError(detail) => spill_failed(detail),
        other => internal(other.strip_backtrace()),
    })
}
