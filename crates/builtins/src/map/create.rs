//! Making maps. Every function that can bring keys together goes through [`build_map`] and [`make_maps`].

use arrow::buffer::{NullBuffer, OffsetBuffer};
use favilla_functions::coercion::wider_common_type;
use favilla_functions::errors::null_map_key;
use favilla_functions::prelude::*;
use favilla_functions::{arrays, collation, compare, text};
use hashbrown::hash_map::Entry;
use itertools::Itertools;

use super::halves;
use crate::array::expect_array;
use crate::array::lists::{Lists, Picks, Seen, is_valid, row_by_row, take};

favilla_common::conditions! {
    keys_differ(sqlExpr: Quoted, functionName: Id, dataType: Text)
        = Analysis, "DATATYPE_MISMATCH.CREATE_MAP_KEY_DIFF_TYPES", "42K09",
        "In {sqlExpr}, {functionName} needs keys of one type, but has {dataType}.";

    values_differ(sqlExpr: Quoted, functionName: Id, dataType: Text)
        = Analysis, "DATATYPE_MISMATCH.CREATE_MAP_VALUE_DIFF_TYPES", "42K09",
        "In {sqlExpr}, {functionName} needs values of one type, but has {dataType}.";

    not_all_maps(sqlExpr: Quoted, functionName: Id, dataType: Text)
        = Analysis, "DATATYPE_MISMATCH.MAP_CONCAT_DIFF_TYPES", "42K09",
        "In {sqlExpr}, {functionName} needs maps, but has {dataType}.";

    invalid_key_type(sqlExpr: Quoted, keyType: Type) = Analysis, "DATATYPE_MISMATCH.INVALID_MAP_KEY_TYPE", "42K09",
        "In {sqlExpr}, a map cannot have keys of type {keyType}.";

    duplicate_key(key: Text, mapKeyDedupPolicy: Quoted) = Runtime, "DUPLICATED_MAP_KEY", "23505",
        "A map has the key {key} twice. Set {mapKeyDedupPolicy} to LAST_WIN to keep the last value.";

    lengths_differ() = Runtime, "_LEGACY_ERROR_TEMP_2128", "", "A map needs as many keys as values.";
}

favilla_common::setting_choices!(DuplicateKeys { Exception = "EXCEPTION", LastWin = "LAST_WIN" });

favilla_common::settings! {
    /// What a repeated key in a new map does: raise an error (`EXCEPTION`) or replace the value (`LAST_WIN`).
    DUPLICATE_KEYS: DuplicateKeys = "EXCEPTION", key = "spark.sql.mapKeyDedupPolicy";

    /// Whether `array()` and `map()` without arguments hold strings.
    EMPTY_HOLDS_STRINGS: bool = "false", key = "spark.sql.legacy.createEmptyCollectionUsingStringType";

    /// Whether 0.0 and -0.0 are different keys.
    _KEYS_NOT_NORMALIZED: bool = "false", key = "spark.sql.legacy.disableMapKeyNormalization", DefaultOnly;
}

/// The type of a new collection's parts, given the type that its arguments have in common.
pub(crate) fn or_string_if_empty(call: &Invocation, common: DataType) -> DataType {
    if call.args.is_empty() && call.config.get(EMPTY_HOLDS_STRINGS) { DataType::String } else { common }
}

/// Checks the key type, and builds a call whose last argument says whether a repeated key replaces the value.
pub(super) fn build_map(call: &mut Invocation, data_type: DataType, nullable: bool) -> Result<Expr> {
    if let DataType::Map(map) = &data_type
        && map.key.contains(&|part| matches!(part, DataType::Map(_) | DataType::Variant))
    {
        return Err(invalid_key_type(call.sql(), &map.key));
    }
    call.push_hidden(call.config.get(DUPLICATE_KEYS) == DuplicateKeys::LastWin, DataType::Boolean);
    Ok(call.build(call.name, data_type, nullable))
}

/// Makes maps of keys and values that may still hold NULL keys and repeats. NULL rows have no entries.
pub(super) fn make_maps(
    args: &Args,
    offsets: OffsetBuffer<i32>,
    [keys, values]: [ArrayRef; 2],
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    let null_keys = keys.logical_nulls();
    let last_wins = args.reader::<bool>(args.values.len() - 1).get(0);
    let (bytes, keys) = (compare::keys(&collation::item_keys(&keys, args.result_type())?)?, compare::normalize(&keys)?);
    let (mut seen, mut value_positions) = (Seen::default(), Vec::with_capacity(keys.len()));
    let kept = Picks::new(args.rows, nulls, |row, key_positions| {
        seen.reset();
        for entry in offsets[row] as u32..offsets[row + 1] as u32 {
            match seen.0.entry(bytes.row(entry as usize).data()) {
                _ if !is_valid(&null_keys, entry as usize) => return Err(null_map_key()),
                Entry::Vacant(new) => {
                    new.insert(key_positions.len());
                    key_positions.push(entry);
                    value_positions.push(entry);
                }
                Entry::Occupied(first) if last_wins => value_positions[*first.get()] = entry,
                Entry::Occupied(_) => {
                    let DataType::Map(map) = args.result_type() else { unreachable!("it makes maps") };
                    let key = text::value_text(&Value::from_array(&keys, entry as usize), &map.key, args.zone);
                    return Err(duplicate_key(key, DUPLICATE_KEYS.key()));
                }
            }
        }
        Ok(Some(()))
    })?;
    if kept.positions.len() == keys.len() {
        return arrays::map(kept.offsets, keys, values, kept.nulls);
    }
    arrays::map(kept.offsets, take(&keys, kept.positions)?, take(&values, value_positions)?, kept.nulls)
}

fn from_entries(args: &Args, picks: Picks, entries: &ArrayRef) -> Result<ArrayRef> {
    make_maps(args, picks.offsets, halves(&take(entries, picks.positions)?), picks.nulls)
}

fn listed(types: &[DataType]) -> String {
    format!("[{}]", types.iter().map(|data_type| format!("\"{}\"", data_type.sql())).join(", "))
}

/// A map from keys and values in turn.
///
/// ```sql
/// SELECT map('a', 1, 'b', 2); -- {a -> 1, b -> 2}
/// ```
#[resolver("map")]
fn map(call: &mut Invocation) -> Result<Expr> {
    if !call.args.len().is_multiple_of(2) {
        return Err(call.wrong_arity("2n (n > 0)"));
    }
    let mut unify = |first: usize| {
        let positions = call.all().skip(first).step_by(2);
        let types = positions.clone().map(|position| call.data_type(position)).collect_vec();
        match (wider_common_type(&types, call.config), first) {
            (Some(_), _) => call.unify(positions),
            (None, 0) => Err(keys_differ(call.sql(), call.name, listed(&types))),
            (None, _) => Err(values_differ(call.sql(), call.name, listed(&types))),
        }
    };
    let (key, value) = (unify(0)?, unify(1)?);
    let (key, value) = (or_string_if_empty(call, key), or_string_if_empty(call, value));
    let value_contains_null = call.all().skip(1).step_by(2).any(|position| call.nullable(position));
    build_map(call, DataType::map(key, value, value_contains_null), false)
}

#[kernel("map")]
fn pair_arguments(args: &Args) -> Result<ArrayRef> {
    let DataType::Map(map) = args.result_type() else { unreachable!("it makes maps") };
    let pairs = args.values.chunks_exact(2);
    let half = |at: usize| {
        row_by_row(&pairs.clone().map(|pair| &pair[at]).collect_vec(), args.rows, [&map.key, &map.value][at])
    };
    make_maps(args, OffsetBuffer::from_repeated_length(pairs.len(), args.rows), [half(0)?, half(1)?], None)
}

/// A map from an array of keys and one of as many values.
///
/// ```sql
/// SELECT map_from_arrays(array('a'), array(1)); -- {a -> 1}
/// ```
#[resolver("map_from_arrays", parameters = "keys, values")]
fn map_from_arrays(call: &mut Invocation) -> Result<Expr> {
    let (keys, values) = (expect_array(call, 0)?, expect_array(call, 1)?);
    let data_type = DataType::map(keys.element.clone(), values.element.clone(), values.contains_null);
    build_map(call, data_type, call.any_nullable())
}

#[kernel("map_from_arrays")]
fn pair_arrays(args: &Args) -> Result<ArrayRef> {
    let nulls = args.nulls();
    let lists = |position| Lists::new(&Datum::Array(arrays::with_nulls(&args.array(position)?, nulls.as_ref())?));
    let (keys, values) = (lists(0)?, lists(1)?);
    if keys.offsets() != values.offsets() {
        return Err(lengths_differ());
    }
    make_maps(args, keys.offsets(), [keys.items, values.items], nulls)
}

/// A map from an array of key-value structs. It is NULL if any of them is.
///
/// ```sql
/// SELECT map_from_entries(array(('a', 1))); -- {a -> 1}
/// ```
#[resolver("map_from_entries", parameters = "entries")]
fn map_from_entries(call: &mut Invocation) -> Result<Expr> {
    if let DataType::Array(entries) = call.data_type(0)
        && let DataType::Struct(fields) = &entries.element
        && let [key, value] = &fields[..]
    {
        let data_type = DataType::map(key.data_type.clone(), value.data_type.clone(), value.nullable);
        return build_map(call, data_type, call.nullable(0) || entries.contains_null);
    }
    Err(call.unexpected_type(0, "\"ARRAY\" of pair \"STRUCT\""))
}

#[kernel("map_from_entries")]
fn convert_entries(args: &Args) -> Result<ArrayRef> {
    let lists = Lists::new(&args.values[0])?;
    let missing = lists.items.logical_nulls();
    let picks = Picks::new(args.rows, args.nulls(), |row, picks| {
        Ok(lists.range(row).all(|entry| is_valid(&missing, entry as usize)).then(|| picks.extend(lists.range(row))))
    })?;
    from_entries(args, picks, &lists.items)
}

/// The entries of all the maps, as one.
///
/// ```sql
/// SELECT map_concat(map('a', 1), map('b', 2)); -- {a -> 1, b -> 2}
/// ```
#[resolver("map_concat")]
fn map_concat(call: &mut Invocation) -> Result<Expr> {
    let types = call.all().map(|position| call.data_type(position)).collect_vec();
    if types.is_empty() {
        let data_type = DataType::map(DataType::String, DataType::String, true);
        return Ok(Expr::literal(Value::Map([].into()), data_type));
    } else if !types.iter().all(|data_type| Accepts::Map.accepts(data_type)) {
        return Err(not_all_maps(call.sql(), call.name, listed(&types)));
    }
    let data_type = call.unify(call.all())?;
    build_map(call, data_type, call.any_nullable())
}

#[kernel("map_concat")]
fn join_maps(args: &Args) -> Result<ArrayRef> {
    let (maps, entries) = Lists::together(&args.values[..args.values.len() - 1])?;
    let picks = Picks::new(args.rows, args.nulls(), |row, picks| {
        picks.extend(maps.iter().flat_map(|maps| maps.range(row)));
        Ok(Some(()))
    })?;
    from_entries(args, picks, &entries)
}
