//! Weakens a condition until it can be checked somewhere else.

use favilla_common::stack::grow;
use favilla_plan::{Expr, Kind};
use itertools::Itertools;

use crate::construct::without_repeats;
use crate::properties::can_fail;

/// A condition made of acceptable terms that is true wherever this one is, and that is safe to check on any row.
///
/// From `(a = 1 AND b = 2) OR (a = 3 AND b = 4)` and the terms on `a` alone, it gives `a = 1 OR a = 3`.
pub fn implied(condition: &Expr, accepts: &impl Fn(&Expr) -> bool) -> Option<Expr> {
    let parts = || condition.args().iter().map(|part| grow(|| implied(part, accepts)));
    match condition.kind() {
        Kind::And => Some(parts().flatten().collect_vec()).filter(|terms| !terms.is_empty()).map(Expr::and),
        Kind::Or => parts().collect::<Option<Vec<_>>>().map(|branches| Expr::or(without_repeats(&branches))),
        _ => (accepts(condition) && condition.is_deterministic() && !can_fail(condition)).then(|| condition.clone()),
    }
}
