//! Tells a function that Spark has and we lack from one that does not exist.

use favilla_common::errors::unsupported;
use favilla_common::{Error, names};

use crate::errors::unresolved_routine;

/// A `*` stands for the rest of a family's names.
const MISSING: &str = "aes_decrypt aes_encrypt approx_top_k* bitmap_* collate collation collations collect_union \
    count_min_sketch counter_diff current_path current_time distributed_* from_avro from_base32 from_protobuf \
    from_xml hll_* hmac input_file_block_* is_valid_variant is_variant_null jaro_winkler_similarity \
    java_method kll_* localtime make_time measure parse_json python_worker_logs reflect \
    schema_of_avro schema_of_variant* schema_of_xml sentences pandas_* session_window shuffle sql_keywords \
    st_* theta_* time_bucket time_diff time_from_* time_to_* time_trunc timestamp_nanos to_avro \
    to_base32 to_protobuf to_time to_variant_object to_xml try_aes_decrypt try_parse_json \
    try_reflect try_to_time try_variant_* tuple_* unix_nanos unwrap_udt variant_* vector_* xpath*";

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
