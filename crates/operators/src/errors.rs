//! The conditions that execution raises.

use datafusion_common::DataFusionError;
use favilla_common::Error;
use favilla_common::errors::internal;

pub use favilla_common::errors::too_many_subquery_rows;

favilla_common::conditions! {
    out_of_memory(operator: Text, needed: Text, limit: Text, consumers: Text, setting: Text) =
        Spark, "FAVILLA_OUT_OF_MEMORY", "53200",
        "The memory limit of {limit} has no room for {operator}, which needs {needed} at once and cannot spill it. \
         The largest consumers are: {consumers}. Raise {setting}.";

    spill_failed(operator: Text, folder: Text, detail: Text) = Spark, "FAVILLA_SPILL_FAILED", "58030",
        "The rows of {operator} could not be spilled to {folder}, or read back: {detail}. \
         Make room there, or choose other folders with spark.local.dir.";

    invalid_fraction(setting: Text, value: Text) = IllegalArgument, "FAVILLA_INVALID_FRACTION", "22022",
        "{setting} must be between 0 and 1, not {value}.";
}

/// DataFusion's errors are bugs.
pub fn from_datafusion(error: DataFusionError) -> Error {
    internal(error.find_root().strip_backtrace())
}
