//! Putting an array's elements in order, or out of it. Every sort is stable.

use std::ops::Range;

use arrow::array::UInt32Array;
use arrow::datatypes::Int32Type;
use favilla_functions::prelude::*;
use favilla_functions::{arrays, compare, text};
use itertools::Itertools;

use super::lambda::{self, element_parameter};
use super::lists::{Lists, Picks, is_valid, take};
use super::{expect_array, require_array};
use crate::misc::identifiers::{MersenneTwister, fix_seed, task_seed};

favilla_common::conditions! {
    wrong_return_type(sqlExpr: Quoted, functionName: Id, expectedType: Type, actualType: Type)
        = Analysis, "DATATYPE_MISMATCH.UNEXPECTED_RETURN_TYPE", "42K09",
        "In {sqlExpr}, the {functionName} must return {expectedType}, not {actualType}.";

    comparator_gave_null(firstValue: Text, secondValue: Text) = Spark, "COMPARATOR_RETURNS_NULL", "22004",
        "The comparator gave NULL for {firstValue} and {secondValue}. It must give a negative number, zero or a positive one.";
}

favilla_common::settings! {
    /// Whether a NULL from the comparator of `array_sort` means that two elements are equal.
    NULL_MEANS_EQUAL: bool = "false", key = "spark.sql.legacy.allowNullComparisonResultInArraySort";
}

/// How Spark shows the comparator that `array_sort` uses if it is given none, with `_` for each parameter.
const DEFAULT_COMPARATOR: &str = "lambdafunction((IF(((_ IS NULL) AND (_ IS NULL)), 0, (IF((_ IS NULL), 1, \
    (IF((_ IS NULL), -1, (IF((_ < _), -1, (IF((_ > _), 1, 0)))))))))), _, _)";

/// Sorts an array. NULL counts as the smallest value.
///
/// ```sql
/// SELECT sort_array(array(1, NULL, 2), false); -- [2, 1, NULL]
/// ```
#[resolver("sort_array", parameters = "array, ascendingOrder = true")]
fn sort_array(call: &mut Invocation) -> Result<Expr> {
    let array = expect_array(call, 0)?;
    call.require_orderable(&array.element)?;
    call.constant(1, "ascendingOrder")?;
    if call.data_type(1) == DataType::Null {
        call.cast(1, &DataType::Boolean)?;
    }
    call.require(1, &[Accepts::Type(DataType::Boolean)])?;
    call.push_hidden(false, DataType::Boolean);
    Ok(call.build("sort_array", call.data_type(0), call.any_nullable()))
}

/// The last argument says whether NULL counts as the largest value.
#[kernel("sort_array")]
fn sort_by_value(args: &Args) -> Result<ArrayRef> {
    let (lists, ascending, nulls_last) =
        (Lists::new(&args.values[0])?, args.reader::<bool>(1).get(0), args.reader::<bool>(2).get(0));
    let keys = args.comparable(&lists.items)?;
    let (order, nulls) = (compare::comparator(&keys, &keys)?, lists.items.logical_nulls());
    let picks = Picks::new(args.rows, args.nulls(), |row, picks| {
        let start = picks.len();
        picks.extend(lists.range(row));
        let sorted = &mut picks[start..];
        sorted
            .sort_by(|a, b| if ascending { order(*a as usize, *b as usize) } else { order(*b as usize, *a as usize) });
        if nulls_last {
            let null_count = sorted.partition_point(|item| !is_valid(&nulls, *item as usize));
            sorted.rotate_left(null_count);
        }
        Ok(Some(()))
    });
    picks?.from(&lists.items)
}

/// Sorts an array with NULLs last, or by a comparator that gives a negative number if its first argument comes first.
///
/// ```sql
/// SELECT array_sort(array('bb', 'c'), (a, b) -> length(a) - length(b)); -- [c, bb]
/// ```
#[resolver("array_sort", lambda = two_elements)]
fn array_sort(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=2)?;
    let array = require_array(call, 0)?;
    if call.args.len() == 1 {
        let comparator = DEFAULT_COMPARATOR.replace('_', lambda::PARAMETER_LABEL);
        call.label = Some(format!("array_sort({}, {comparator})", call.args[0].label));
        call.require_orderable(&array.element)?;
        let yes = Expr::boolean(true);
        return Ok(call.build_with(
            "sort_array",
            vec![call.expr(0), yes.clone(), yes],
            call.data_type(0),
            call.nullable(0),
        ));
    }
    let returned = lambda::expect(call, 1, 2).data_type;
    if returned != DataType::Int {
        return Err(wrong_return_type(call.sql(), "lambdafunction", &DataType::Int, &returned));
    }
    call.push_hidden(call.config.get(NULL_MEANS_EQUAL) || array.element == DataType::Null, DataType::Boolean);
    Ok(call.build("array_sort", call.data_type(0), call.nullable(0)))
}

fn two_elements(call: &mut Invocation, _: usize) -> Result<Vec<Field>> {
    lambda::require_position(call, 1)?;
    Ok(vec![element_parameter(call, 0)?; 2])
}

/// Two sorted runs that are being merged, and where the next item goes.
struct Merge {
    row: u32,
    left: Range<usize>,
    right: Range<usize>,
    next: usize,
}

/// A merge sort of all rows in step, so that each call of the lambda makes one comparison for every open merge.
#[kernel("array_sort")]
fn sort_by_comparator(args: &Args) -> Result<ArrayRef> {
    let lists = Lists::spelled_out(args, 0)?;
    let mut order = (0..lists.items.len() as u32).collect_vec();
    for width in (0..).map(|level| 1 << level) {
        let merges_of = |row: usize| {
            let (start, end) = (lists.range(row).start as usize, lists.range(row).end as usize);
            (start + width..end).step_by(2 * width).map(move |middle| Merge {
                row: row as u32,
                left: middle - width..middle,
                right: middle..end.min(middle + width),
                next: middle - width,
            })
        };
        let mut merges = (0..args.rows).flat_map(merges_of).collect_vec();
        if merges.is_empty() {
            break;
        }
        let runs = order.clone();
        while !merges.is_empty() {
            let mut right_first = compare_heads(args, &lists.items, &runs, &merges)?.into_iter();
            merges.retain_mut(|merge| {
                let from = if right_first.next() == Some(true) { &mut merge.right } else { &mut merge.left };
                order[merge.next] = runs[from.start];
                (from.start, merge.next) = (from.start + 1, merge.next + 1);
                // What remains on the right is already in place.
                if merge.right.is_empty() {
                    order[merge.next..merge.right.end].copy_from_slice(&runs[merge.left.clone()]);
                }
                !merge.left.is_empty() && !merge.right.is_empty()
            });
        }
    }
    arrays::list(lists.offsets(), take(&lists.items, order)?, args.nulls_of(&[0]))
}

/// For each merge, whether the head of its right run comes before that of its left.
fn compare_heads(args: &Args, items: &ArrayRef, runs: &[u32], merges: &[Merge]) -> Result<Vec<bool>> {
    let heads = |side: fn(&Merge) -> usize| take(items, merges.iter().map(|merge| runs[side(merge)]).collect());
    let pair = [heads(|merge| merge.right.start)?, heads(|merge| merge.left.start)?];
    let outcomes = lambda::apply(args, 1, &pair, &UInt32Array::from_iter_values(merges.iter().map(|merge| merge.row)))?;
    let refusal = |at: usize| {
        let DataType::Array(array) = args.result_type() else { unreachable!("a sort gives an array") };
        let shown = |side: &ArrayRef| text::value_text(&Value::from_array(side, at), &array.element, args.zone);
        comparator_gave_null(shown(&pair[0]), shown(&pair[1]))
    };
    let outcomes = outcomes.as_primitive::<Int32Type>().iter().enumerate();
    let instead_of_null = args.reader::<bool>(2).get(0).then_some(0);
    outcomes.map(|(at, outcome)| outcome.or(instead_of_null).map(i32::is_negative).ok_or_else(|| refusal(at))).collect()
}

/// The elements in a random order. With a seed, the orders in each partition are Spark's.
///
/// ```sql
/// SELECT shuffle(array(1, 2, 3, 4, 5), 1); -- [2, 1, 5, 4, 3]
/// ```
#[resolver("shuffle")]
fn shuffle(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=2)?;
    call.label = Some(format!("shuffle({})", call.args[0].label));
    fix_seed(call, 1)?;
    expect_array(call, 0)?;
    Ok(call.build_nondeterministic(call.name, call.data_type(0), call.nullable(0)))
}

#[kernel("shuffle")]
fn shuffle_rows(args: &Args) -> Result<ArrayRef> {
    let lists = Lists::new(&args.values[0])?;
    let pick = |random: &mut MersenneTwister| {
        Picks::new(args.rows, args.nulls(), |row, picks| {
            let start = picks.len();
            for (placed, item) in lists.range(row).enumerate() {
                picks.push(item);
                picks.swap(start + placed, start + below(random, placed as u32 + 1) as usize);
            }
            Ok(Some(()))
        })
    };
    args.with_state(|| MersenneTwister::new(task_seed(args, 1)), pick)?.from(&lists.items)
}

/// Draws as Java's `nextInt(bound)` does: from 31 bits, and again where those would favour small numbers.
fn below(random: &mut MersenneTwister, bound: u32) -> u32 {
    loop {
        let bits = random.next() >> 1;
        if bound.is_power_of_two() {
            return ((u64::from(bound) * u64::from(bits)) >> 31) as u32;
        } else if bits - bits % bound + (bound - 1) <= i32::MAX as u32 {
            return bits % bound;
        }
    }
}
