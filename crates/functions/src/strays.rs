//! What functions do with strings that are not UTF-8; [`raw_text`] says how those are held.
//!
//! Most only move or compare characters, and keep stray bytes without knowing of them. The others are listed here.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use favilla_common::raw_text;

use crate::{Args, Datum, Kernel};

/// These measure or print the bytes, and take binary values too.
const READ_BYTES: &str = "octet_length bit_length hex is_valid_utf8 make_valid_utf8 validate_utf8 try_validate_utf8";

/// Spark gives these Java strings, so they see U+FFFD.
const READ_JAVA_STRINGS: &str = "upper ucase lower lcase initcap ascii translate mask quote encode format_string \
    sentences split str_to_entries like rlike regexp regexp_like regexp_count regexp_instr regexp_substr \
    regexp_extract regexp_extract_all regexp_replace url_encode url_decode try_url_decode parse_url try_parse_url \
    get_json_object json_tuple_values json_object_keys from_json to_json from_csv to_csv from_xml to_xml xpath \
    parse_json to_variant_object collated_upper collated_lower collated_initcap collated_translate";

/// These may put the parts of a character next to each other.
const JOIN: &str = "concat concat_ws array_join repeat replace overlay lpad rpad reverse";

/// The kernel of the function `name`, made to treat stray bytes as Spark does.
pub(crate) fn adapt(name: &str, kernel: Kernel) -> Kernel {
    let is_in = |names: &str| names.split(' ').any(|listed| listed == name);
    if is_in(READ_BYTES) {
        converting(kernel, bytes_if_stray)
    } else if is_in(READ_JAVA_STRINGS) {
        converting(kernel, raw_text::made_valid)
    } else if is_in(JOIN) {
        Box::new(move |args| Ok(raw_text::rejoined(&kernel(args)?)))
    } else {
        kernel
    }
}

fn converting(kernel: Kernel, convert: fn(&ArrayRef) -> ArrayRef) -> Kernel {
    Box::new(move |args| {
        let each = args.values.iter().map(|value| value.map(|array| Ok(convert(array))));
        let values: Vec<Datum> = each.collect::<favilla_common::Result<_>>()?;
        kernel(&Args { values: &values, ..*args })
    })
}

fn bytes_if_stray(array: &ArrayRef) -> ArrayRef {
    match array.as_string_view_opt().filter(|texts| raw_text::may_have_strays(texts)) {
        Some(texts) => Arc::new(raw_text::to_binary(texts)),
        None => array.clone(),
    }
}
