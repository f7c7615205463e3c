//! What each function does with collated arguments.
//!
//! A function that [`TREATMENTS`] does not list takes them only where it converts them to another type.

use std::collections::HashMap;
use std::sync::LazyLock;

use favilla_common::collation::Collation;
use favilla_common::errors::unsupported;
use favilla_common::{DataType, Result};
use favilla_plan::{AggregateCall, Call, Expr, Kind};
use itertools::Itertools;

use super::{compare_keys, key, meet, recollate, sketch_key};
use crate::{Typed, errors, ordinal};

favilla_common::conditions! {
    indeterminate(expr: Quoted) = Analysis, "INDETERMINATE_COLLATION_IN_EXPRESSION", "42P22",
        "{expr} mixes collations, and its result depends on which one holds. Choose one with COLLATE.";

    indeterminate_values() = Analysis, "INDETERMINATE_COLLATION", "42P22",
        "Strings of mixed collations cannot be compared. Choose one with COLLATE.";
}

#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    /// Takes values of any type, and only moves them about.
    Moves,
    /// Takes values of any type, and its resolver or kernel compares their keys.
    Compares,
    /// An aggregate that needs only the key of the argument at this position.
    TakesKey(usize),
    /// An aggregate that hashes the key of its first argument into a sketch.
    Sketches,
    /// `min` and `max`.
    Extreme,
    /// Reads the characters. Any strings in the result are plain.
    Reads,
    /// Reads the characters, and gives its result their collation.
    Edits,
    /// An aggregate that edits, and whose `DISTINCT` needs the collation of the argument.
    Joins,
    /// Has a twin, `collated_NAME`, that takes the name of the collation last.
    Twin,
    /// The same, but it looks for parts, which Spark does not do where case counts and accents do not.
    Searches,
    /// Matches the pattern that follows the text. Spark allows `UTF8_LCASE` alone, under which it ignores case.
    Matches,
}

/// After a name come the arguments that meet in one collation: `*` for all, or the digits of their positions.
const TREATMENTS: [(Treatment, &str); 12] = [
    (
        Treatment::Moves,
        "when:* if:* coalesce:* nvl:* ifnull:* nvl2:12 array:* array_append:* array_prepend array_insert lag:02 \
        lead:02 collate collation typeof isnull isnotnull between nullif equal_null struct named_struct array_item get \
        size cardinality array_size slice flatten shuffle array_repeat array_compact arrays_zip trim_array transform \
        filter exists forall aggregate reduce zip_with map_keys map_values map_entries map_filter transform_values \
        count first first_value last last_value any_value nth_value collect_list array_agg collect_set collect_union \
        pivot_first",
    ),
    (
        Treatment::Compares,
        "=:* ==:* !=:* <>:* <=>:* <:* <=:* >:* >=:* in:* greatest:* least:* array_contains:* array_position:* \
        array_remove:* array_distinct array_union:* array_intersect:* array_except:* arrays_overlap:* array_min \
        array_max sort_array array_sort map map_from_arrays map_from_entries map_concat map_contains_key \
        map_value:* element_at try_element_at map_zip_with transform_keys mode",
    ),
    (Treatment::TakesKey(0), "approx_count_distinct"),
    (Treatment::Sketches, "hll_sketch_agg theta_sketch_agg tuple_sketch_agg_double tuple_sketch_agg_integer"),
    (Treatment::TakesKey(1), "min_by max_by"),
    (Treatment::Extreme, "min max"),
    (
        Treatment::Reads,
        "length len char_length character_length octet_length bit_length ascii levenshtein:01 jaro_winkler_similarity \
        soundex luhn_check quote unbase64 unhex encode to_binary try_to_binary is_valid_utf8 hash xxhash64 \
        format_number to_char to_varchar to_number try_to_number url_encode url_decode try_url_decode parse_url \
        try_parse_url to_json from_json schema_of_json get_json_object json_object_keys json_array_length json_typeof \
        to_csv from_csv schema_of_csv to_xml from_xml schema_of_xml xpath xpath_string xpath_boolean xpath_short \
        xpath_int xpath_long xpath_float xpath_double xpath_number parse_json try_parse_json variant_get \
        try_variant_get to_variant_object date_format from_unixtime unix_timestamp to_unix_timestamp to_date \
        try_to_date to_timestamp try_to_timestamp to_timestamp_ltz to_timestamp_ntz to_time try_to_time trunc \
        date_trunc time_trunc time_diff next_day from_utc_timestamp to_utc_timestamp convert_timezone make_timestamp \
        try_make_timestamp make_timestamp_ltz try_make_timestamp_ltz extract date_part datepart timestampadd \
        timestampdiff aes_encrypt aes_decrypt try_aes_decrypt hmac raise_error assert_true string \
        from_base32 st_asbinary variant_set try_variant_set variant_insert try_variant_insert variant_delete \
        variant_array_append try_variant_array_append",
    ),
    (
        Treatment::Edits,
        "concat:* ||:* concat_ws:* elt:* array_join:* lpad:02 rpad:02 overlay:01 mask:* substring substr left right \
        repeat reverse hex conv sentences format_string printf make_valid_utf8 validate_utf8 try_validate_utf8 \
        json_tuple_values within_length padded_to_length",
    ),
    (Treatment::Joins, "listagg string_agg"),
    (Treatment::Twin, "upper ucase lower lcase initcap find_in_set:*"),
    (
        Treatment::Searches,
        "contains:* startswith:* endswith:* instr:01 locate:01 position:01 replace:* translate:* substring_index:01 \
        split_part:01 trim:* ltrim:* rtrim:* btrim:* str_to_map:*",
    ),
    (
        Treatment::Matches,
        "like ilike rlike regexp regexp_like regexp_count regexp_instr regexp_substr regexp_extract regexp_extract_all \
        regexp_replace:012 split",
    ),
];

static BY_NAME: LazyLock<HashMap<&str, (Treatment, &str)>> = LazyLock::new(|| {
    let entry = |treatment, text: &'static str| {
        let (name, meeting) = text.split_once(':').unwrap_or((text, ""));
        (name, (treatment, meeting))
    };
    TREATMENTS.iter().flat_map(|(treatment, names)| names.split(' ').map(move |text| entry(*treatment, text))).collect()
});

/// Resolves a call that has a collated argument. `resolve` does so for a function by its own rules.
pub fn invoke(name: &str, mut args: Vec<Typed>, resolve: impl Fn(&str, Vec<Typed>) -> Result<Typed>) -> Result<Typed> {
    let (treatment, meeting) = match name {
        "decode" if args.len() == 2 => (Treatment::Reads, ""),
        "decode" | "mode within group" => (Treatment::Moves, ""),
        _ => match BY_NAME.get(name) {
            Some(found) => *found,
            // The only string is the name of a mode.
            None if name.starts_with("tuple_") => (Treatment::Reads, ""),
            None => return converting(name, &args, resolve),
        },
    };
    complete(name, &mut args);
    let labels = args.iter().map(|arg| arg.label.clone()).collect_vec();
    let collations = match meeting {
        // Only a literal takes the collation of a map's keys.
        _ if name == "map_value" && args.last().is_some_and(|key| key.expr.as_literal().is_none()) => vec![],
        _ if name == "map" => meet(args.iter_mut().skip(1).step_by(2)).and(meet(args.iter_mut().step_by(2)))?,
        "" => args[0].expr.data_type().collations(),
        _ => {
            let meets =
                |position: usize| meeting == "*" || meeting.bytes().any(|at| usize::from(at - b'0') == position);
            meet(args.iter_mut().enumerate().filter(|(position, _)| meets(*position)).map(|(_, arg)| arg))?
        }
    };
    if ["nvl", "ifnull", "nvl2", "btrim", "map_value"].contains(&name) {
        args.iter_mut().zip(labels).for_each(|(arg, written)| arg.label = written);
    }
    let Typed { expr, label } = match treatment {
        Treatment::Moves | Treatment::Compares | Treatment::Extreme => resolve(name, args.clone())?,
        Treatment::TakesKey(position) => {
            let keyed = |(at, arg): (usize, &Typed)| match at == position {
                true => Typed::new(key(&arg.expr), &arg.label),
                false if at > position => plain(arg),
                false => arg.clone(),
            };
            resolve(name, args.iter().enumerate().map(keyed).collect())?
        }
        Treatment::Sketches => {
            let first = Typed::new(sketch_key(&args[0].expr), &args[0].label);
            resolve(name, [first].into_iter().chain(args[1..].iter().map(plain)).collect())?
        }
        _ => resolve(name, args.iter().map(plain).collect())?,
    };
    let collation = collations.first().copied().unwrap_or(Collation::BINARY);
    let is_supported = match treatment {
        Treatment::Searches => collation.ignores_case || !collation.ignores_accents,
        Treatment::Matches => [Collation::BINARY, Collation::LOWERCASE].contains(&collation),
        _ => true,
    };
    if collations.contains(&Collation::INDETERMINATE) {
        match treatment {
            _ if matches!(expr.kind(), Kind::Compare(_) | Kind::In) => return Err(indeterminate(label)),
            _ if matches!(name, "split_part" | "str_to_map") => return Err(indeterminate_values()),
            Treatment::Twin | Treatment::Searches => return Err(indeterminate(label)),
            Treatment::Compares
                if !(name.ends_with("element_at") && matches!(args[0].expr.data_type(), DataType::Array(_))) =>
            {
                return Err(indeterminate_values());
            }
            _ => {}
        }
    }
    if !is_supported {
        return Err(errors::unexpected_type(
            label,
            ordinal(0),
            "\"STRING\"",
            &args[0].label,
            &DataType::string(collation),
        ));
    }
    let expr = match treatment {
        Treatment::Moves | Treatment::TakesKey(_) | Treatment::Sketches | Treatment::Reads => {
            return Ok(Typed { expr, label });
        }
        Treatment::Compares => return Ok(Typed { expr: compare_keys(&expr).unwrap_or(expr), label }),
        Treatment::Extreme => return Ok(Typed { expr: with_key(&expr), label }),
        Treatment::Edits => expr,
        Treatment::Joins
            if args.iter().filter_map(|arg| arg.expr.data_type().collation()).any(|own| own != collation) =>
        {
            let types = args.iter().map(|arg| format!("\"{}\"", arg.expr.data_type().sql())).join(" or ");
            return Err(errors::different_types(label, name, format!("({types})")));
        }
        Treatment::Joins => {
            let operands = [args[0].expr.clone()].into_iter().chain(expr.args()[1..].iter().cloned()).collect();
            Expr::new(expr.kind().clone(), operands, DataType::string(collation), expr.nullable())
        }
        _ if collation == Collation::BINARY || (name.ends_with("trim") && args.len() == 1) => expr,
        Treatment::Twin | Treatment::Searches => twin(&expr, collation),
        Treatment::Matches if matches!(name, "like" | "ilike") => {
            resolve("ilike", args.iter().map(plain).collect())?.expr
        }
        Treatment::Matches => {
            let mut args = args.iter().map(plain).collect_vec();
            args[1] = resolve("concat", vec![Typed::literal("(?ui)", DataType::String), args[1].clone()])?;
            resolve(name, args)?.expr
        }
    };
    let to = expr.data_type().map_collations(|position, _| collations.get(position).copied().unwrap_or(collation));
    Ok(Typed { expr: recollate(&expr, to), label })
}

/// Adds the strings that stand for arguments left out, since they take the collation too and the label shows that.
fn complete(name: &str, args: &mut Vec<Typed>) {
    let (required, defaults): (usize, &[&str]) = match name {
        "lpad" | "rpad" => (2, &[" "]),
        "replace" => (2, &[""]),
        "mask" => (1, &["X", "x", "n"]),
        "str_to_map" => (1, &[",", ":"]),
        _ => return,
    };
    let missing = args.len().checked_sub(required).and_then(|given| defaults.get(given..)).unwrap_or_default();
    args.extend(missing.iter().map(|text| Typed::literal(*text, DataType::String)));
}

fn plain(arg: &Typed) -> Typed {
    Typed::new(recollate(&arg.expr, arg.expr.data_type().without_collations()), &arg.label)
}

/// Resolves a function that knows nothing of collations, as long as it never sees the collated values as strings.
fn converting(name: &str, args: &[Typed], resolve: impl Fn(&str, Vec<Typed>) -> Result<Typed>) -> Result<Typed> {
    let plain_args = args.iter().map(plain).collect_vec();
    let result = resolve(name, plain_args.clone())?;
    let was_collated = |expr: &Expr| {
        args.iter().zip(&plain_args).any(|(arg, plain)| plain.expr.ptr_eq(expr) && arg.expr.data_type().is_collated())
    };
    let converts = |expr: &Expr| matches!(expr.kind(), Kind::Cast(_)) && expr.data_type().collations().is_empty();
    let reads = |expr: &Expr| !converts(expr) && expr.args().iter().any(was_collated);
    if was_collated(&result.expr) || result.expr.descendants().any(reads) {
        return Err(unsupported(format_args!("collated strings in the function {name}")));
    }
    Ok(result)
}

/// `min` or `max` as the aggregate that picks a value by its key.
fn with_key(extreme: &Expr) -> Expr {
    let (Kind::Aggregate(call), [value]) = (extreme.kind(), extreme.args()) else { return extreme.clone() };
    let call = AggregateCall { name: format!("collated_{}", call.name).into(), ..call.clone() };
    extreme.rebuilt(Kind::Aggregate(call), vec![value.clone(), key(value)])
}

fn twin(expr: &Expr, collation: Collation) -> Expr {
    let Kind::Call(call) = expr.kind() else { return expr.clone() };
    let mut args = expr.args().to_vec();
    let name = match &*call.name {
        // `str_to_map` cuts the text into entries, and then tells their keys apart.
        "map_from_entries" => {
            args[0] = twin(&args[0], collation);
            return Expr::new(
                expr.kind().clone(),
                args,
                expr.data_type().map_collations(|_, _| collation),
                expr.nullable(),
            );
        }
        "ucase" => "upper",
        "lcase" => "lower",
        name => name,
    };
    args.push(Expr::literal(collation.to_string().as_str(), DataType::String));
    expr.rebuilt(Kind::Call(Call { name: format!("collated_{name}").into(), ..call.clone() }), args)
}
