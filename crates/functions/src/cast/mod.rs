//! `CAST` in its three modes. [`rules`] says which casts exist, and [`Caster`] runs them.

mod convert;
mod rules;
mod store;
#[cfg(test)]
mod tests;

use arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use favilla_common::layout::arrow_type;
use favilla_common::settings::ANSI_ENABLED;
use favilla_common::{Config, DataType, Error, Result, Value, raw_text};
use favilla_plan::{Call, EvalMode, Expr, Kind, Semantics};
pub use rules::{can_cast, can_up_cast};
pub(crate) use rules::{can_fail, may_give_null};
pub use store::{can_store_assign, store_cast};

use crate::coercion::is_datetime;
use crate::datetime::{Zone, special_value};
use crate::{Args, Typed, arrays, errors, kernel, semantics, spatial, variant};

/// An explicit cast, or Spark's error if the mode has none between the types.
pub fn cast(expr: Expr, to: &DataType, mode: EvalMode, config: &Config) -> Result<Expr> {
    let (from, to) = (expr.data_type(), &to.without_char_lengths());
    if !can_cast(from, to, mode) {
        return Err(refusal(&Typed::unlabelled(expr.clone()).label, from, to, mode));
    }
    // A cast integer is no longer a literal, whose digits would be counted beside a decimal.
    if from == to && !(from.is_integral() && expr.as_literal().is_some()) {
        return Ok(expr);
    }
    build(expr, to, Semantics { mode, ..semantics(config) })
}

pub(crate) fn build(expr: Expr, to: &DataType, semantics: Semantics) -> Result<Expr> {
    let from = expr.data_type();
    if let Some(text) = expr.as_literal().and_then(Value::as_str).filter(|_| is_datetime(to))
        && let Some(value) = special_value(text, to, &Zone::parse(&semantics.time_zone)?)
    {
        return Ok(Expr::new(Kind::Literal(value.into()), vec![], to.clone(), true));
    }
    if from.is_spatial() && !can_cast(from, to, semantics.mode) {
        return Err(errors::cannot_cast(Typed::unlabelled(expr.clone()).label, from, to));
    }
    // Casting what a path finds as it is found saves encoding it again.
    if let Kind::Call(call) = expr.kind()
        && (&*call.name, from, call.semantics.mode) == ("variant_get", &DataType::Variant, EvalMode::Ansi)
        && !to.is_collated()
        && semantics.mode != EvalMode::Try
    {
        let call = Call { semantics: Semantics { mode: EvalMode::Ansi, ..semantics }, ..call.clone() };
        return Ok(Expr::new(Kind::Call(call), expr.args().to_vec(), to.clone(), true));
    }
    let adds_nulls = match (from, to) {
        (DataType::Variant, _) | (DataType::String, DataType::Binary) => may_give_null(from, to),
        _ if semantics.mode == EvalMode::Try => !can_up_cast(from, to),
        _ => may_give_null(from, to),
    };
    let nullable = expr.nullable() || adds_nulls;
    if from.contains(&|part| matches!(part, DataType::Time(_))) && to.contains(&is_datetime) {
        let call =
            |name: &str| Kind::Call(Call { name: name.into(), semantics: semantics.clone(), deterministic: true });
        let now = Expr::new(call("current_timestamp"), vec![], DataType::Timestamp, false);
        return Ok(Expr::new(call("cast_today"), vec![expr, now], to.clone(), nullable));
    }
    Ok(Expr::new(Kind::Cast(semantics), vec![expr], to.clone(), nullable))
}

/// A time becomes a timestamp on the day of the second argument, which is the same for the whole query.
#[kernel("cast_today")]
fn cast_today(args: &Args) -> Result<ArrayRef> {
    let caster = Caster { now: Some(args.reader(1).get(0)), ..Caster::in_zone(args.mode(), args.zone) };
    caster.cast(&args.array(0)?, args.data_type(0), args.result_type())
}

/// The error for a cast that does not exist, of the expression that has this label.
pub fn refusal(label: &str, from: &DataType, to: &DataType, mode: EvalMode) -> Error {
    let keyword = if mode == EvalMode::Try { "TRY_CAST" } else { "CAST" };
    let sql = format!("{keyword}({label} AS {})", to.sql());
    match (from, to) {
        _ if mode == EvalMode::Legacy => errors::cannot_cast(sql, from, to),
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
    /// The start of the query, if it is known.
    now: Option<i64>,
}

impl Caster {
    pub fn new(semantics: &Semantics) -> Result<Self> {
        Ok(Self::in_zone(semantics.mode, &Zone::parse(&semantics.time_zone)?))
    }

    pub fn in_zone(mode: EvalMode, zone: &Zone) -> Self {
        Self { mode, zone: zone.clone(), now: None }
    }

    pub fn cast(&self, array: &ArrayRef, from: &DataType, to: &DataType) -> Result<ArrayRef> {
        let nulls = || array.nulls().cloned();
        match (from, to) {
            _ if from.same_type(to, false) => Ok(array.clone()),
            _ if from.is_collated() || to.is_collated() => {
                self.cast(array, &from.without_collations(), &to.without_collations())
            }
            (DataType::Null, _) => Ok(new_null_array(&arrow_type(to), array.len())),
            (DataType::Spatial(..), DataType::Spatial(kind, _)) => {
                let srids = spatial::Column::new(array);
                let mut rows = (0..array.len()).filter(|row| array.is_valid(*row));
                rows.try_for_each(|row| kind.check(srids.srid(row)).map(drop)).map(|()| array.clone())
            }
            (DataType::Variant, _) => {
                let variants: Vec<_> = variant::Column::new(array).iter().collect();
                variant::to_typed(&variants, to, &self.zone, self.mode != EvalMode::Try)
            }
            (_, DataType::Variant) => variant::from_typed(&raw_text::made_valid(array), from),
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
            _ => convert::Conversion { array, from, to, mode: self.mode, zone: &self.zone, now: self.now }.run(),
        }
    }
}
