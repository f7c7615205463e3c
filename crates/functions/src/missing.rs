//! Tells a function that Spark has and we lack from one that does not exist.

use favilla_common::errors::unsupported;
use favilla_common::{Error, names};

use crate::errors::unresolved_routine;

/// A `*` stands for the rest of a family's names.
const MISSING: &str = "distributed_* from_protobuf measure pandas_* python_worker_logs timestamp_nanos to_protobuf \
    unix_nanos";

/// The error for a call of a function that is not defined.
pub fn unknown_function(name: &[impl AsRef<str>]) -> Error {
    let matches =
        |name: &str, known: &str| known.strip_suffix('*').map_or(name == known, |family| name.starts_with(family));
    match name {
        [only] if MISSING.split(' ').any(|known| matches(&names::fold(only.as_ref()), known)) => {
            unsupported(format_args!("the function {}", only.as_ref()))
        }
        _ => unresolved_routine(name, "[`system`.`builtin`, `system`.`session`, `spark_catalog`.`default`]"),
    }
}
