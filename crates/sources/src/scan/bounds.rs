//! Decides what a filter can give for a set of rows, from bounds on their values.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use favilla_common::stack::grow;
use favilla_common::{Value, raw_text};
use favilla_functions::compare::compare_values;
pub use favilla_plan::Bounds;
use favilla_plan::{Column, Comparison, Expr, Kind};

/// The results that a condition may give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcomes {
    pub holds: bool,
    fails: bool,
    null: bool,
}

/// Questions about the values within some bounds.
pub(super) trait Within {
    /// Whether a value may lie in this inclusive range. NULL leaves an end open.
    fn may_overlap(&self, low: &Value, high: &Value) -> bool;

    /// How the values may compare with `literal`, which is not NULL.
    fn orderings(&self, literal: &Value) -> impl Iterator<Item = Ordering>;

    fn compare(&self, comparison: Comparison, literal: &Value) -> Outcomes;

    fn is_null(&self) -> Outcomes;
}

impl Within for Bounds {
    fn may_overlap(&self, low: &Value, high: &Value) -> bool {
        let reaches = |end, side| Value::is_null(end) || self.orderings(end).any(|o| o == Equal || o == side);
        self.may_have_value && reaches(low, Greater) && reaches(high, Less)
    }

    fn orderings(&self, literal: &Value) -> impl Iterator<Item = Ordering> {
        let is_nan = |value: &Value| value.as_float().is_some_and(f64::is_nan);
        let is_odd = |value: &Value| is_nan(value) || has_stray_bytes(value);
        let compare = |end: &Value, unknown| match end.is_null() || is_odd(end) || is_odd(literal) {
            true => unknown,
            false => compare_values(end, literal),
        };
        let range = compare(&self.min, Less)..=compare(&self.max, Greater);
        let (any, may_be_nan) = (self.may_have_value, literal.as_float().is_some());
        [Less, Equal, Greater].into_iter().filter(move |o| any && (range.contains(o) || (may_be_nan && *o == Greater)))
    }

    fn compare(&self, comparison: Comparison, literal: &Value) -> Outcomes {
        let null_safe = comparison == Comparison::NullSafeEq;
        if literal.is_null() {
            return if null_safe { self.is_null() } else { Outcomes { holds: false, fails: false, null: true } };
        }
        let holds = |ordering: Ordering| match comparison {
            Comparison::Eq | Comparison::NullSafeEq => ordering.is_eq(),
            Comparison::NotEq => ordering.is_ne(),
            Comparison::Lt => ordering.is_lt(),
            Comparison::LtEq => ordering.is_le(),
            Comparison::Gt => ordering.is_gt(),
            Comparison::GtEq => ordering.is_ge(),
        };
        Outcomes {
            holds: self.orderings(literal).any(holds),
            fails: !self.orderings(literal).all(holds) || (null_safe && self.may_be_null),
            null: !null_safe && self.may_be_null,
        }
    }

    fn is_null(&self) -> Outcomes {
        Outcomes { holds: self.may_be_null, fails: self.may_have_value, null: false }
    }
}

impl Outcomes {
    const ANY: Self = Self { holds: true, fails: true, null: true };
    const TRUE: Self = Self { holds: true, fails: false, null: false };

    pub fn always_holds(self) -> bool {
        self == Self::TRUE
    }

    fn negated(self) -> Self {
        Self { holds: self.fails, fails: self.holds, null: self.null }
    }

    fn and(self, other: Self) -> Self {
        Self { holds: self.holds && other.holds, fails: self.fails || other.fails, null: self.null || other.null }
    }

    fn or(self, other: Self) -> Self {
        self.negated().and(other.negated()).negated()
    }
}

pub fn outcomes(condition: &Expr, bounds: &dyn Fn(&Column) -> Bounds) -> Outcomes {
    let of = |expr: &Expr| grow(|| outcomes(expr, bounds));
    let bounds_of = |expr: &Expr| column_of(expr).map_or(Bounds::UNKNOWN, bounds);
    let compare = |bounds: &Bounds, comparison, literal: &Expr| {
        literal.as_literal().map_or(Outcomes::ANY, |literal| bounds.compare(comparison, literal))
    };
    match (condition.kind(), condition.args()) {
        (Kind::And, terms) => terms.iter().map(of).fold(Outcomes::TRUE, Outcomes::and),
        (Kind::Or, terms) => terms.iter().map(of).fold(Outcomes::TRUE.negated(), Outcomes::or),
        (Kind::Not, [inner]) => of(inner).negated(),
        (Kind::IsNull, [inner]) => bounds_of(inner).is_null(),
        (Kind::Column(column), _) => bounds(column).compare(Comparison::Eq, &Value::Boolean(true)),
        (Kind::Compare(comparison), [left, right]) if left.as_literal().is_some() => {
            compare(&bounds_of(right), comparison.flipped(), left)
        }
        (Kind::Compare(comparison), [left, right]) => compare(&bounds_of(left), *comparison, right),
        (Kind::In, [value, candidates @ ..]) => {
            let bounds = bounds_of(value);
            let each = candidates.iter().map(|candidate| compare(&bounds, Comparison::Eq, candidate));
            each.fold(Outcomes::TRUE.negated(), Outcomes::or)
        }
        _ => Outcomes::ANY,
    }
}

/// Files hold such a string as other bytes than the engine does.
fn has_stray_bytes(value: &Value) -> bool {
    value.as_str().is_some_and(|text| raw_text::has_reserved(text.as_bytes()))
}

/// All the values that `column` can have where `condition` holds, if that names them.
pub fn possible_values(condition: &Expr, column: &Column) -> Option<Vec<Value>> {
    let is_column = |expr: &Expr| expr.as_column() == Some(column);
    let of = |term: &Expr| grow(|| possible_values(term, column));
    let value = |expr: &Expr| expr.as_literal().filter(|value| !has_stray_bytes(value)).cloned();
    match (condition.kind(), condition.args()) {
        (Kind::And, terms) => terms.iter().filter_map(of).min_by_key(Vec::len),
        (Kind::Or, terms) => Some(terms.iter().map(of).collect::<Option<Vec<_>>>()?.concat()),
        (Kind::IsNull, [tested]) if is_column(tested) => Some(vec![Value::Null]),
        (Kind::In | Kind::Compare(Comparison::Eq | Comparison::NullSafeEq), [tested, candidates @ ..])
            if is_column(tested) =>
        {
            candidates.iter().map(value).collect()
        }
        _ => None,
    }
}

/// The column whose values `expr` has, perhaps as a wider integer.
fn column_of(expr: &Expr) -> Option<&Column> {
    match (expr.kind(), expr.args()) {
        (Kind::Cast(_), [inner]) if expr.data_type().is_integral() && inner.data_type().is_integral() => {
            inner.as_column().filter(|_| favilla_functions::can_up_cast(inner.data_type(), expr.data_type()))
        }
        _ => expr.as_column(),
    }
}
