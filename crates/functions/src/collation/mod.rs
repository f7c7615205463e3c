//! Collated strings.
//!
//! They are held as plain strings are, and whatever orders or matches them does so by their binary [`key`]. The
//! `precedence` module settles which collation the arguments of a call meet in, and `calls` says what each function
//! does with it.

mod calls;
mod collator;
mod precedence;

use arrow::array::BinaryViewBuilder;
pub use calls::indeterminate;
pub(crate) use calls::invoke;
pub use collator::{Case, Collator};
use favilla_common::collation::{Collation, Rules};
use favilla_common::raw_text;
use favilla_plan::{Call, Kind};
pub use precedence::{as_column, meet, standing_for, with_default};

use crate::prelude::*;
use crate::{arrays, errors};

favilla_common::conditions! {
    name_not_string(paramIndex: Text, functionName: Id, requiredType: Type, inputSql: Quoted, inputType: Type)
        = Analysis, "UNEXPECTED_INPUT_TYPE", "42K09",
        "The {paramIndex} parameter of {functionName} takes {requiredType}, but {inputSql} is {inputType}.";
}

/// A value of a type without collations, which is equal and ordered as the collations say. Any other value is its own key.
pub fn key(expr: &Expr) -> Expr {
    match expr.data_type().is_collated() {
        true => plain_call("collation_key", expr.clone(), key_type(expr.data_type())),
        false => expr.clone(),
    }
}

fn key_type(data_type: &DataType) -> DataType {
    data_type.transform(&|part| if matches!(part, DataType::Collated(_)) { DataType::Binary } else { part })
}

/// A comparison or an `IN` list of collated values, as one of their keys.
pub fn compare_keys(expr: &Expr) -> Option<Expr> {
    let applies = matches!(expr.kind(), Kind::Compare(_) | Kind::In) && expr.args()[0].data_type().is_collated();
    applies.then(|| expr.with_args(expr.args().iter().map(key).collect()))
}

/// The [`key`] of each value.
pub fn keys(array: &ArrayRef, data_type: &DataType) -> Result<ArrayRef> {
    let nulls = || array.nulls().cloned();
    match data_type {
        DataType::Collated(collation) => {
            let collator = Collator::new(*collation)?;
            let (mut keys, mut bytes) = (BinaryViewBuilder::with_capacity(array.len()), Vec::new());
            if collation.rules == Rules::Binary {
                let trimmed = array.as_string_view().iter().map(|text| text.map(|text| collator.trimmed(text)));
                return Ok(Arc::new(raw_text::to_binary(&trimmed.collect())));
            }
            for text in raw_text::made_valid(array).as_string_view() {
                keys.append_option(text.map(|text| collator.key(text, &mut bytes)));
            }
            Ok(Arc::new(keys.finish()))
        }
        _ if !data_type.is_collated() => Ok(array.clone()),
        DataType::Array(of) => {
            let list = arrays::compact(array)?;
            arrays::list(arrays::offsets(&list).clone(), keys(list.as_list::<i32>().values(), &of.element)?, nulls())
        }
        DataType::Map(of) => {
            let compact = arrays::compact(array)?;
            let map = compact.as_map();
            arrays::map(map.offsets().clone(), keys(map.keys(), &of.key)?, keys(map.values(), &of.value)?, nulls())
        }
        DataType::Struct(fields) => {
            let columns = array.as_struct().columns().iter().zip(fields.iter());
            let columns = columns.map(|(column, field)| keys(column, &field.data_type)).collect::<Result<_>>()?;
            arrays::structure(columns, nulls(), array.len())
        }
        _ => Ok(array.clone()),
    }
}

/// [`keys`] for the elements of an array of this type, or for the keys of such a map.
pub fn item_keys(items: &ArrayRef, collection: &DataType) -> Result<ArrayRef> {
    match collection {
        DataType::Array(array) => keys(items, &array.element),
        DataType::Map(map) => keys(items, &map.key),
        _ => Ok(items.clone()),
    }
}

#[kernel("collation_key")]
fn compute_keys(args: &Args) -> Result<ArrayRef> {
    keys(&args.array(0)?, args.data_type(0))
}

/// What a sketch hashes for a collated string: its key as Java's ICU writes it, or nothing if it equals the empty one.
fn sketch_key(expr: &Expr) -> Expr {
    match expr.data_type() {
        DataType::Collated(collation) if collation.locale().is_some() => {
            plain_call("sketch_key", key(expr), DataType::Binary)
        }
        _ => key(expr),
    }
}

#[function("sketch_key(binary) -> binary", internal)]
fn terminated_key(key: &[u8], out: &mut Vec<u8>) {
    const LEVEL_SEPARATOR: u8 = 1;
    if key.iter().any(|byte| *byte != LEVEL_SEPARATOR) {
        out.extend(key.iter().chain(&[0]));
    }
}

/// The same value under a type that differs only in its collations. It keeps the precedence that it had.
pub fn recollate(expr: &Expr, to: DataType) -> Expr {
    match (expr.kind(), expr.args()) {
        _ if *expr.data_type() == to => expr.clone(),
        (Kind::Literal(_), _) => Expr::new(expr.kind().clone(), vec![], to, expr.nullable()),
        (Kind::Call(call), [inner]) if &*call.name == "recollate" => recollate(inner, to),
        _ => plain_call("recollate", expr.clone(), to),
    }
}

#[kernel("collate", "recollate", "as_column")]
fn same_values(args: &Args) -> Result<ArrayRef> {
    args.array(0)
}

pub(crate) fn plain_call(kernel: &str, argument: Expr, data_type: DataType) -> Expr {
    let semantics = Semantics { mode: EvalMode::Ansi, time_zone: "UTC".into() };
    let (call, nullable) = (Call { name: kernel.into(), semantics, deterministic: true }, argument.nullable());
    Expr::new(Kind::Call(call), vec![argument], data_type, nullable)
}

/// Gives a string a collation, which takes precedence over that of any column.
///
/// ```sql
/// SELECT collate('ash', 'UTF8_LCASE') = 'ASH'; -- true
/// ```
#[resolver("collate")]
fn collate(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..=2)?;
    let (given, name_type) = (call.args[1].label.clone(), call.data_type(1));
    if name_type.collation().is_none() {
        return Err(name_not_string("first", "collate", &DataType::String, given, &name_type));
    }
    let name = call.try_constant(1)?;
    let name = name.ok_or_else(|| errors::argument_not_foldable("collate", "collationName", &DataType::String))?;
    let parts: Vec<_> = name.as_str().ok_or_else(|| errors::unexpected_null(given, "collation"))?.split('.').collect();
    let collation = Collation::qualified(&parts)?;
    call.label = Some(format!("collate({}, {})", call.args[0].label, parts[parts.len() - 1]));
    require_string(call)?;
    Ok(plain_call("collate", call.expr(0), DataType::string(collation)))
}

/// The full name of a string's collation.
///
/// ```sql
/// SELECT collation('ash' COLLATE de_ci); -- SYSTEM.BUILTIN.de_CI
/// ```
#[resolver("collation", parameters = "expr")]
fn collation(call: &mut Invocation) -> Result<Expr> {
    let name = match require_string(call)? {
        Collation::INDETERMINATE => Collation::INDETERMINATE.to_string(),
        collation => format!("SYSTEM.BUILTIN.{collation}"),
    };
    let name = Expr::literal(name.as_str(), DataType::String);
    Ok(if crate::is_constant_argument(&call.expr(0)) { name } else { crate::foldable::mark(name) })
}

fn require_string(call: &mut Invocation) -> Result<Collation> {
    if call.data_type(0) == DataType::Null {
        call.cast(0, &DataType::String)?;
    }
    call.data_type(0).collation().ok_or_else(|| call.unexpected_type(0, "\"STRING\""))
}
