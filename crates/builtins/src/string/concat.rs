//! Joining, choosing among and reversing strings, binary values and arrays.

use arrow::array::{ListArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::interleave;
use favilla_common::config::Setting;
use favilla_common::errors::limit_exceeded;
use favilla_functions::errors::invalid_array_index;
use favilla_functions::prelude::*;
use favilla_functions::rows::Reader;
use favilla_functions::{arrays, rows};
use itertools::Itertools;

use super::coerce_to_one_kind;

favilla_common::settings! {
    /// Whether `concat` gives a string even if all its arguments are binary.
    CONCAT_AS_STRING: bool = "false", key = "spark.sql.function.concatBinaryAsString";

    /// Whether `elt` gives a string even if all its choices are binary.
    ELT_AS_STRING: bool = "false", key = "spark.sql.function.eltOutputAsString";
}

/// Keeps the merging of a long chain of `||` linear.
const MAX_MERGED: usize = 64;

fn coerce_parts(call: &mut Invocation, first: usize, as_string: Setting<bool>) -> Result<DataType> {
    let positions = first..call.args.len();
    if call.config.get(as_string) {
        positions.clone().try_for_each(|position| call.coerce(position, &DataType::String))?;
    }
    coerce_to_one_kind(call, positions)
}

fn is_array(call: &Invocation, position: usize) -> bool {
    matches!(call.data_type(position), DataType::Array(_))
}

/// Joins strings, binary values or arrays. The result is NULL if any of them is.
///
/// ```sql
/// SELECT concat('fire', 'wood'), array(1) || array(2); -- firewood, [1, 2]
/// ```
#[resolver("concat", "||", label = "concat")]
fn concat(call: &mut Invocation) -> Result<Expr> {
    if !call.args.is_empty() && call.all().all(|position| is_array(call, position)) {
        let data_type = call.unify(call.all())?;
        return Ok(call.build("concat_arrays", data_type, call.any_nullable()));
    }
    let types = call.all().map(|position| call.data_type(position)).collect_vec();
    if let Some(position) = types.iter().position(|each| matches!(each, DataType::Map(_) | DataType::Struct(_))) {
        return Err(call.unexpected_type(position, "(\"STRING\" or \"BINARY\" or \"ARRAY\")"));
    } else if types.iter().any(DataType::is_nested) {
        return Err(call.different_types(&types));
    }
    let data_type = coerce_parts(call, 0, CONCAT_AS_STRING)?;
    // `a || b || c` needs no result for `a || b`.
    let parts = |expr: Expr| match expr.kind() {
        favilla_plan::Kind::Call(inner) if &*inner.name == "concat" && expr.args().len() < MAX_MERGED => {
            expr.args().to_vec()
        }
        _ => vec![expr],
    };
    Ok(call.build_with("concat", call.exprs().into_iter().flat_map(parts).collect(), data_type, call.any_nullable()))
}

#[kernel("concat")]
fn concat_values(args: &Args) -> Result<ArrayRef> {
    let positions = 0..args.values.len();
    if *args.result_type() == DataType::Binary {
        let parts = positions.map(|position| args.reader::<&[u8]>(position)).collect_vec();
        return rows::write(args, args.nulls(), |row, out: &mut Vec<u8>| {
            parts.iter().for_each(|part| out.extend_from_slice(part.get(row)));
            Ok(Some(()))
        });
    }
    let parts = positions.map(|position| args.reader::<&str>(position)).collect_vec();
    rows::write(args, args.nulls(), |row, out: &mut String| {
        out.extend(parts.iter().map(|part| part.get(row)));
        Ok(Some(()))
    })
}

/// Where the elements of one row are.
fn elements(list: &ListArray, index: usize) -> std::ops::Range<usize> {
    list.value_offsets()[index] as usize..list.value_offsets()[index + 1] as usize
}

#[kernel("concat_arrays")]
fn concat_arrays(args: &Args) -> Result<ArrayRef> {
    let (nulls, lists) = (args.nulls(), args.values.iter().map(|value| value.inner().as_list::<i32>()).collect_vec());
    let (mut picks, mut offsets) = (Vec::new(), vec![0]);
    for row in 0..args.rows {
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            for (source, list) in lists.iter().enumerate() {
                picks.extend(elements(list, args.values[source].index(row)).map(|at| (source, at)));
            }
        }
        offsets
            .push(i32::try_from(picks.len()).map_err(|_| limit_exceeded("number of elements in a batch", i32::MAX))?);
    }
    let sources = lists.iter().map(|list| list.values().as_ref()).collect_vec();
    arrays::list(OffsetBuffer::new(offsets.into()), interleave(&sources, &picks)?, nulls)
}

/// Joins strings and arrays of strings with `sep` between them, and leaves out NULLs.
///
/// ```sql
/// SELECT concat_ws('-', 'a', NULL, array('b', 'c')); -- a-b-c
/// ```
#[resolver("concat_ws")]
fn concat_ws(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..)?;
    for position in call.all() {
        let is_list = position > 0 && is_array(call, position);
        call.coerce(position, &if is_list { DataType::array(DataType::String, true) } else { DataType::String })?;
    }
    Ok(call.build("concat_ws", DataType::String, call.nullable(0)))
}

#[kernel("concat_ws")]
fn join_with_separator(args: &Args) -> Result<ArrayRef> {
    enum Part<'a> {
        One(Reader<'a, Option<&'a str>>),
        Many(&'a Datum, &'a ListArray),
    }
    let part = |position: usize| match args.values[position].inner().as_list_opt() {
        Some(list) => Part::Many(&args.values[position], list),
        None => Part::One(args.reader(position)),
    };
    let (separators, parts) = (args.reader::<&str>(0), (1..args.values.len()).map(part).collect_vec());
    rows::write(args, args.nulls_of(&[0]), |row, out: &mut String| {
        let mut before = "";
        let mut push = |text: &str| out.extend([std::mem::replace(&mut before, separators.get(row)), text]);
        for part in &parts {
            match part {
                Part::One(texts) => texts.get(row).into_iter().for_each(&mut push),
                Part::Many(datum, list) if list.is_valid(datum.index(row)) => {
                    let texts = list.values().as_string_view();
                    elements(list, datum.index(row))
                        .filter(|at| texts.is_valid(*at))
                        .for_each(|at| push(texts.value(at)));
                }
                Part::Many(..) => {}
            }
        }
        Ok(Some(()))
    })
}

/// Returns the `n`th of the values that follow. If there is none, that is an error in ANSI mode and NULL otherwise.
///
/// ```sql
/// SELECT elt(2, 'oak', 'ash'); -- ash
/// ```
#[resolver("elt")]
fn elt(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..)?;
    call.coerce(0, &DataType::Int)?;
    let data_type = coerce_parts(call, 1, ELT_AS_STRING)?;
    Ok(call.build("elt", data_type, true))
}

#[kernel("elt")]
fn choose(args: &Args) -> Result<ArrayRef> {
    let (indices, choices) = (args.reader::<Option<i32>>(0), &args.values[1..]);
    let null = Datum::null(args.result_type());
    let pick = |row| match indices.get(row) {
        Some(index) if (1..=choices.len()).contains(&(index as usize)) => {
            Ok((index as usize, choices[index as usize - 1].index(row)))
        }
        Some(index) if args.mode() == EvalMode::Ansi => Err(invalid_array_index(index, choices.len())),
        _ => Ok((0, 0)),
    };
    let sources = [&null].into_iter().chain(choices).map(|datum| datum.inner().as_ref()).collect_vec();
    Ok(interleave(&sources, &(0..args.rows).map(pick).collect::<Result<Vec<_>>>()?)?)
}

/// Reverses the characters of a string, the bytes of a binary value or the elements of an array.
///
/// ```sql
/// SELECT reverse('peat'), reverse(array(1, 2)); -- taep, [2, 1]
/// ```
#[resolver("reverse")]
fn reverse(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=1)?;
    match call.expect(0, &[Accepts::Type(DataType::String), Accepts::Type(DataType::Binary), Accepts::Array])? {
        array @ DataType::Array(_) => Ok(call.build("reverse_array", array, call.any_nullable())),
        _ => call.overloads("reverse"),
    }
}

#[function("reverse(string) -> string")]
fn reverse_string(text: &str, out: &mut String) {
    out.extend(text.chars().rev());
}

#[function("reverse(binary) -> binary")]
fn reverse_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend(bytes.iter().rev());
}

#[kernel("reverse_array")]
fn reverse_array(args: &Args) -> Result<ArrayRef> {
    let input = arrays::compact(&args.array(0)?)?;
    let list = input.as_list::<i32>();
    let order =
        UInt32Array::from_iter_values((0..list.len()).flat_map(|row| elements(list, row).rev()).map(|at| at as u32));
    arrays::list(list.offsets().clone(), arrays::take(list.values(), &order)?, list.nulls().cloned())
}
