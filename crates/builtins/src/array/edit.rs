//! Arrays with elements added, removed or cut out, and arrays as text.

use std::iter::repeat_n;

use arrow::compute::concat;
use favilla_functions::coercion::tightest_type;
use favilla_functions::prelude::*;
use favilla_functions::{compare, rows};

use super::lists::{Lists, NO_ITEM, Picks, check_length, is_valid};
use super::search::coerce_index;
use super::{expect_array, index_of_zero, match_element, require_array};

favilla_common::conditions! {
    slice_from_zero(parameter: Id, functionName: Id) = Runtime, "INVALID_PARAMETER_VALUE.START", "22023",
        "The {parameter} of {functionName} cannot be 0: the first element is 1, and the last is -1.";

    negative_length(parameter: Id, functionName: Id, length: Text) = Runtime, "INVALID_PARAMETER_VALUE.LENGTH", "22023",
        "The {parameter} of {functionName} cannot be negative, but it is {length}.";
}

favilla_common::settings! {
    /// Whether `array_insert` at -1 inserts before the last element instead of after it. `array_append` follows it.
    LEGACY_NEGATIVE_INDEX: bool = "false", key = "spark.sql.legacy.negativeIndexInArrayInsert";
}

/// Inserts a value so that it has the given index: from 1, or from -1 at the end. A gap is filled with NULLs.
///
/// ```sql
/// SELECT array_insert(array(1), 3, 2); -- [1, NULL, 2]
/// ```
#[resolver("array_insert", parameters = "array, pos, value")]
fn array_insert(call: &mut Invocation) -> Result<Expr> {
    let element = match_element(call, 2, tightest_type)?.element.clone();
    coerce_index(call, 1)?;
    call.push_hidden(call.config.get(LEGACY_NEGATIVE_INDEX), DataType::Boolean);
    Ok(call.build(call.name, DataType::array(element, true), call.nullable(0) || call.nullable(1)))
}

/// Adds a value at the end (`array_append`) or at the start (`array_prepend`).
///
/// ```sql
/// SELECT array_append(array(1), 2); -- [1, 2]
/// ```
#[resolver("array_append", "array_prepend", parameters = "array, value")]
fn add_at_an_end(call: &mut Invocation) -> Result<Expr> {
    require_array(call, 0)?;
    match_element(call, 1, tightest_type)?;
    let index = Expr::literal(if call.name == "array_append" { -1 } else { 1 }, DataType::Int);
    call.rewrite("array_insert", [call.expr(0), index, call.expr(1)])
}

/// The last argument says whether a negative index names the element to insert before.
#[kernel("array_insert")]
fn insert(args: &Args) -> Result<ArrayRef> {
    let (lists, indices, values) = (Lists::new(&args.values[0])?, args.reader::<i32>(1), &args.values[2]);
    let inserts_before = args.reader::<bool>(3).get(0);
    let picks = Picks::new(args.rows, args.nulls_of(&[0, 1]), |row, picks| {
        let (range, value) = (lists.range(row), (lists.items.len() + values.index(row)) as u32);
        let length = range.len() as i64;
        let place = match i64::from(indices.get(row)) {
            0 => return Err(index_of_zero()),
            index @ 1.. => index - 1,
            index => length + index + i64::from(!inserts_before),
        };
        let (gap_before, gap_after) = ((place - length).max(0), (-place).max(0));
        check_length("array_insert", "pos", (length + 1 + gap_before + gap_after).into(), picks.len())?;
        let split = range.start + place.clamp(0, length) as u32;
        picks.extend((range.start..split).chain(repeat_n(NO_ITEM, gap_before as usize)));
        picks.push(value);
        picks.extend(repeat_n(NO_ITEM, gap_after as usize).chain(split..range.end));
        Ok(Some(()))
    });
    picks?.from(&concat(&[&lists.items, values.inner()])?)
}

/// An array without the elements that equal a value.
///
/// ```sql
/// SELECT array_remove(array(1, 2, 1), 1); -- [2]
/// ```
#[resolver("array_remove", parameters = "array, element")]
fn array_remove(call: &mut Invocation) -> Result<Expr> {
    let given = call.data_type(0);
    let array = match_element(call, 1, tightest_type)?;
    call.require_orderable(&array.element)?;
    // What is removed does not make the rest nullable.
    let data_type = if given.same_type(&call.data_type(0), true) { given } else { call.data_type(0) };
    Ok(call.build(call.name, data_type, call.any_nullable()))
}

#[kernel("array_remove")]
fn remove(args: &Args) -> Result<ArrayRef> {
    let (lists, values) = (Lists::new(&args.values[0])?, &args.values[1]);
    let order = compare::comparator(&args.comparable(&lists.items)?, &args.comparable(values.inner())?)?;
    retain(args, &lists, |row, item| order(item, values.index(row)).is_ne())
}

/// An array without its NULLs.
///
/// ```sql
/// SELECT array_compact(array(1, NULL)); -- [1]
/// ```
#[resolver("array_compact", parameters = "array")]
fn array_compact(call: &mut Invocation) -> Result<Expr> {
    let element = expect_array(call, 0)?.element.clone();
    Ok(call.build(call.name, DataType::array(element, false), call.nullable(0)))
}

#[kernel("array_compact")]
fn remove_nulls(args: &Args) -> Result<ArrayRef> {
    let lists = Lists::new(&args.values[0])?;
    let nulls = lists.items.logical_nulls();
    retain(args, &lists, |_, item| is_valid(&nulls, item))
}

fn retain(args: &Args, lists: &Lists, keeps: impl Fn(usize, usize) -> bool) -> Result<ArrayRef> {
    let picks = Picks::new(args.rows, args.nulls(), |row, picks| {
        picks.extend(lists.range(row).filter(|item| keeps(row, *item as usize)));
        Ok(Some(()))
    });
    picks?.from(&lists.items)
}

/// Up to `length` elements, from the index `start`, which counts from 1, or from -1 at the end.
///
/// ```sql
/// SELECT slice(array(1, 2, 3), -2, 5); -- [2, 3]
/// ```
#[resolver("slice", parameters = "array, start, length")]
fn slice(call: &mut Invocation) -> Result<Expr> {
    expect_array(call, 0)?;
    (1..3).try_for_each(|position| call.coerce(position, &DataType::Int))?;
    Ok(call.build(call.name, call.data_type(0), call.any_nullable()))
}

#[kernel("slice")]
fn cut(args: &Args) -> Result<ArrayRef> {
    let (lists, starts, lengths) = (Lists::new(&args.values[0])?, args.reader::<i32>(1), args.reader::<i32>(2));
    let picks = Picks::new(args.rows, args.nulls(), |row, picks| {
        let range = lists.range(row);
        let (skipped, length) = match (starts.get(row), lengths.get(row)) {
            (0, _) => return Err(slice_from_zero("start", "slice")),
            (_, length @ ..0) => return Err(negative_length("length", "slice", length)),
            (start @ 1.., length) => (start as usize - 1, length),
            (start, length) => (range.len().checked_add_signed(start as isize).unwrap_or(range.len()), length),
        };
        picks.extend(range.skip(skipped).take(length as usize));
        Ok(Some(()))
    });
    picks?.from(&lists.items)
}

/// The elements as text, with a delimiter between them. NULLs are left out, unless a replacement is given.
///
/// ```sql
/// SELECT array_join(array('a', NULL, 'b'), '-'), array_join(array('a', NULL), '-', '?'); -- a-b, a-?
/// ```
#[resolver("array_join")]
fn array_join(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..=3)?;
    crate::uncast::require(call, 0, &[Accepts::Array])?;
    call.coerce(0, &DataType::array(DataType::String, true))?;
    crate::uncast::require_strings(call, call.all().skip(1))?;
    Ok(call.build(call.name, DataType::String, call.any_nullable()))
}

#[kernel("array_join")]
fn join(args: &Args) -> Result<ArrayRef> {
    let (lists, delimiters) = (Lists::new(&args.values[0])?, args.reader::<&str>(1));
    let (texts, replacements) =
        (lists.items.as_string_view(), (args.values.len() == 3).then(|| args.reader::<&str>(2)));
    rows::write(args, args.nulls(), |row, out: &mut String| {
        let replacement = replacements.as_ref().map(|replacements| replacements.get(row));
        let text = |item: u32| texts.is_valid(item as usize).then(|| texts.value(item as usize)).or(replacement);
        out.extend(itertools::intersperse(lists.range(row).filter_map(text), delimiters.get(row)));
        Ok(Some(()))
    })
}
