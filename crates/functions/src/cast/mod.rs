//! `CAST` in its three modes. [`rules`] says which casts exist, and [`Caster`] runs them.

mod convert;
mod rules;
#[cfg(test)]
mod tests;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use favilla_common::layout::arrow_type;
use favilla_common::settings::ANSI_ENABLED;
use favilla_common::{Config, DataType, Error, Result, Value};
use favilla_plan::{EvalMode, Expr, Kind, Semantics};
pub use rules::{can_cast, can_up_cast};
pub(crate) use rules::{can_fail, may_give_null};

use crate::datetime::{Zone, special_value};
use crate::{Typed, arrays, errors, semantics};

/// An explicit cast, or Spark's error if the mode has none between the types.
pub fn cast(expr: Expr, to: &DataType, mode: EvalMode, config: &Config) -> Result<Expr> {
    let (from, to) = (expr.data_type(), &to.without_char_lengths());
    if !can_cast(from, to, mode) {
        return Err(refusal(&expr, to, mode));
    }
    // A cast integer is no longer a literal, whose digits would be counted beside a decimal.
    if from == to && !(from.is_integral() && expr.as_literal().is_some()) {
        return Ok(expr);
    }
    build(expr, to, Semantics { mode, ..semantics(config) })
}

pub(crate) fn build(expr: Expr, to: &DataType, semantics: Semantics) -> Result<Expr> {
    let from = expr.data_type();
    if let Some(text) = expr.as_literal().and_then(Value::as_str).filter(|_| crate::coercion::is_datetime(to))
        && let Some(value) = special_value(text, to, &Zone::parse(&semantics.time_zone)?)
    {
        return Ok(Expr::new(Kind::Literal(value.into()), vec![], to.clone(), true));
    }
    let adds_nulls = if semantics.mode == EvalMode::Try { !can_up_cast(from, to) } else { may_give_null(from, to) };
    let nullable = expr.nullable() || adds_nulls;
    Ok(Expr::new(Kind::Cast(semantics), vec![expr], to.clone(), nullable))
}

fn refusal(expr: &Expr, to: &DataType, mode: EvalMode) -> Error {
    let (from, keyword) = (expr.data_type(), if mode == EvalMode::Try { "TRY_CAST" } else { "CAST" });
    let sql = format!("{keyword}({} AS {})", Typed::unlabelled(expr.clone()).label, to.sql());
    match (from, to) {
        (_, DataType::Date) if from.is_numeric() => errors::cast_needs_function(sql, from, to, "`DATE_FROM_UNIX_DATE`"),
        (DataType::Date, _) if to.is_numeric() => errors::cast_needs_function(sql, from, to, "`UNIX_DATE`"),
        _ if mode == EvalMode::Ansi && can_cast(from, to, EvalMode::Legacy) => {
            errors::cannot_cast_in_mode(sql, from, to, ANSI_ENABLED.key(), false)
        }
        _ => errors::cannot_cast(sql, from, to),
    }
}

/// Casts an array between types for which [`can_cast`] holds.
pub fn cast_array(array: &ArrayRef, from: &DataType, to: &DataType, semantics: &Semantics) -> Result<ArrayRef> {
    Caster::new(semantics)?.cast(array, from, to)
}

pub(crate) struct Caster {
    mode: EvalMode,
    zone: Zone,
}

impl Caster {
    pub fn new(semantics: &Semantics) -> Result<Self> {
        Ok(Self { mode: semantics.mode, zone: Zone::parse(&semantics.time_zone)? })
    }

    pub fn cast(&self, array: &ArrayRef, from: &DataType, to: &DataType) -> Result<ArrayRef> {
        let nulls = || array.nulls().cloned();
        match (from, to) {
            _ if from.same_type(to, false) => Ok(array.clone()),
            (DataType::Null, _) => Ok(new_null_array(&arrow_type(to), array.len())),
            (DataType::Array(from), DataType::Array(to)) => {
                let compact = arrays::compact(array)?;
                let list = compact.as_list::<i32>();
                arrays::list(list.offsets().clone(), self.cast(list.values(), &from.element, &to.element)?, nulls())
            }
            (DataType::Map(from_map), DataType::Map(to_map)) => {
                let compact = arrays::compact(array)?;
                let map = compact.as_map();
                let keys = self.cast(map.keys(), &from_map.key, &to_map.key)?;
                if let Some(lost) = keys.logical_nulls().filter(|lost| lost.null_count() > 0) {
                    let rows =
                        map.offsets().windows(2).map(|row| (row[0]..row[1]).all(|key| lost.is_valid(key as usize)));
                    let intact = NullBuffer::new(BooleanBuffer::from_iter(rows));
                    return self.cast(&arrays::with_nulls(&compact, Some(&intact))?, from, to);
                }
                let values = self.cast(map.values(), &from_map.value, &to_map.value)?;
                arrays::map(map.offsets().clone(), keys, values, nulls())
            }
            (DataType::Struct(from), DataType::Struct(to)) => {
                let field = |i: usize| self.cast(&arrays::field(array, i)?, &from[i].data_type, &to[i].data_type);
                arrays::structure((0..to.len()).map(field).collect::<Result<_>>()?, nulls(), array.len())
            }
            _ => convert::Conversion { array, from, to, mode: self.mode, zone: &self.zone }.run(),
        }
    }
}
