//! Interval literals: `INTERVAL 1 DAY 2 HOURS` and `INTERVAL '1 02' DAY TO HOUR`.

use favilla_common::interval::{self, Units, unit_named};
use favilla_common::types::IntervalUnit;
use favilla_common::{ErrorClass, Result};
use favilla_plan::unresolved::{Expr, ExprKind};

use crate::errors;
use crate::lexer::Kind;
use crate::parser::Parser;
use crate::types::{interval_type, is_interval_range};

/// One count of an interval literal.
struct Amount {
    negated: bool,
    text: String,
    is_string: bool,
}

impl Amount {
    fn signed(&self) -> String {
        match (self.negated, self.text.strip_prefix('-')) {
            (false, _) => self.text.clone(),
            (true, Some(magnitude)) => magnitude.into(),
            (true, None) => format!("-{}", self.text.trim_start_matches('+')),
        }
    }
}

impl Parser<'_> {
    /// Whether the `INTERVAL` that comes next has an amount and a unit. Otherwise it is a column or a typed literal.
    pub fn at_interval(&self) -> bool {
        self.starts_amount(1)
    }

    fn starts_amount(&self, ahead: usize) -> bool {
        let value = ahead + usize::from(matches!(self.key(ahead), "+" | "-"));
        let unit = match self.kind(value) {
            Kind::Number | Kind::String | Kind::Marker(_) => self.key(value + 1),
            _ if self.key(value) == ":" => self.key(value + 2),
            _ => return false,
        };
        unit_named(unit).is_some() || matches!(unit, "NANOSECOND" | "NANOSECONDS")
    }

    pub fn interval(&mut self) -> Result<Expr> {
        self.expect("INTERVAL")?;
        let mut text = String::new();
        while self.starts_amount(0) {
            let amount = self.amount()?;
            if self.key(1) == "TO" {
                return match text.is_empty() {
                    true => self.unit_to_unit(&amount),
                    false => Err(errors::invalid_interval("cannot have other units beside a TO range")),
                };
            }
            if amount.is_string && amount.text.contains(|c: char| c.is_ascii_alphabetic()) {
                return Err(errors::invalid_interval("needs a number before each unit"));
            }
            text.extend([" ", &amount.signed(), " ", &self.advance().to_lowercase()]);
        }
        units_literal(interval::parse_units(&text)?)
    }

    fn amount(&mut self) -> Result<Amount> {
        let negated = self.eat_any(&["+", "-"]) == Some("-");
        let start = self.position;
        if self.at_parameter()
            && let ExprKind::Literal(value, data_type) = &*self.parameter()?.kind
            && let Some(count) = value.as_int().filter(|_| data_type.is_integral())
        {
            return Ok(Amount { negated, text: count.to_string(), is_string: false });
        }
        self.position = start;
        let is_string = self.kind(0) != Kind::Number;
        Ok(Amount { negated, text: if is_string { self.string()? } else { self.advance().into() }, is_string })
    }

    fn unit_to_unit(&mut self, amount: &Amount) -> Result<Expr> {
        let first = self.interval_field().ok_or_else(|| self.unexpected())?;
        self.expect("TO")?;
        let last = self.interval_field().ok_or_else(|| self.unexpected())?;
        if !amount.is_string {
            return Err(errors::invalid_interval("with a TO range needs its value in quotes"));
        }
        let text = amount.signed();
        let value = match first {
            _ if !is_interval_range(first, last) => {
                Err(errors::invalid_interval_range(&text, first.name(), last.name()))
            }
            IntervalUnit::Year => interval::parse_year_month(&text, first, last).map(i64::from),
            _ => interval::parse_day_time(&text, first, last),
        };
        Ok(Expr::literal(value.map_err(|error| error.with_class(ErrorClass::Parse))?, interval_type(first, last)))
    }
}

pub(super) fn units_literal(units: Units) -> Result<Expr> {
    let value = if units.last < IntervalUnit::Day {
        units.months.into()
    } else if units.first >= IntervalUnit::Day {
        units.day_time_micros().ok_or_else(errors::interval_overflow)?
    } else {
        return Err(errors::invalid_interval("cannot mix years or months with days or smaller units"));
    };
    Ok(Expr::literal(value, interval_type(units.first, units.last)))
}
