//! Which arguments count as constants where a function needs one.
//!
//! Spark computes some calls only after analysis, whatever their arguments, and refuses them in such places.

use favilla_plan::Kind;

use crate::collation::plain_call;
use crate::is_foldable;
use crate::prelude::*;

const COMPUTED_LATE: &str = "aes_decrypt aes_encrypt aggregate array_append array_compact array_prepend array_size \
    array_sort arrays_zip assert_true between btrim current_catalog current_database current_path current_schema \
    current_timezone current_user date_part datepart decode elt encode equal_null exists extract filter forall hmac \
    ifnull ilike is_valid_utf8 jaro_winkler_similarity left luhn_check make_time make_valid_utf8 map_concat \
    map_contains_key map_filter map_zip_with nullif nullifzero nvl nvl2 parse_url reduce regexp_count regexp_substr \
    right session_user split_part st_asbinary st_geogfromwkb st_geomfromwkb st_setsrid st_srid to_binary to_date \
    to_time to_timestamp to_timestamp_ltz to_timestamp_ntz transform transform_keys transform_values try_add \
    try_aes_decrypt try_divide try_element_at try_make_interval try_make_timestamp try_mod try_multiply try_parse_url \
    try_subtract try_to_binary try_to_date try_to_time try_to_timestamp try_url_decode try_validate_utf8 url_decode \
    url_encode user validate_utf8 variant_delete variant_strip_nulls vector_cosine_similarity vector_inner_product \
    vector_l2_distance vector_norm vector_normalize version zeroifnull zip_with";

/// Marks what the function `name` was resolved to, if it is constant only to us. The optimizer folds the mark away.
pub(crate) fn mark_if_late(name: &str, expr: Expr) -> Expr {
    let is_late = COMPUTED_LATE.split(' ').any(|listed| listed.eq_ignore_ascii_case(name));
    if is_late && is_foldable(&expr) && !expr.data_type().is_collated() { mark(expr) } else { expr }
}

pub(crate) fn mark(expr: Expr) -> Expr {
    plain_call("computed_late", expr.clone(), expr.data_type().clone())
}

#[kernel("computed_late")]
fn same_values(args: &Args) -> Result<ArrayRef> {
    args.array(0)
}

pub fn is_constant_argument(expr: &Expr) -> bool {
    let is_mark = |part: &Expr| matches!(part.kind(), Kind::Call(call) if &*call.name == "computed_late");
    is_foldable(expr) && !expr.descendants().any(is_mark)
}
