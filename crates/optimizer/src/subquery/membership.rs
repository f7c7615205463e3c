//! Spells out where `IN` over a subquery gives NULL in Spark.
//!
//! Unless the value is the literal NULL, Spark gives false where the standard says NULL, for `NOT IN` as well as for
//! `IN`. A filter treats the two alike, but elsewhere it shows. After this step, both always give true or false.

use favilla_common::settings::ANSI_ENABLED;
use favilla_common::{Config, DataType};
use favilla_functions::settings::LEGACY_NULL_IN_EMPTY_LIST;
use favilla_plan::{Expr, Kind, Plan, SubqueryKind};

use crate::properties::is_null_literal;
use crate::schedule::Context;

pub struct Membership {
    null_in_nothing_is_null: bool,
    /// Whether an `IN` counts as `NOT IN` depends on where simplifying leaves the `NOT`, so no rule may be off.
    all_rules: Context,
}

impl Membership {
    pub fn new(config: &Config) -> Self {
        let null_in_nothing_is_null = config.get(LEGACY_NULL_IN_EMPTY_LIST).unwrap_or(!config.get(ANSI_ENABLED));
        Self { null_in_nothing_is_null, all_rules: Context::excluding("") }
    }

    pub fn spell_out(&self, plan: &Plan) -> Plan {
        plan.map_expressions(|expr| match expr.has_subquery() {
            true => self.all_rules.simplify(expr).transform(&mut |expr| self.null_in(expr)),
            false => expr.clone(),
        })
    }

    fn null_in(&self, expr: &Expr) -> Option<Expr> {
        let (Kind::Subquery(SubqueryKind::In, plan), [value]) = (expr.kind(), expr.args()) else { return None };
        let null = is_null_literal(value).then(|| Expr::null(DataType::Boolean))?;
        let exists = Expr::new(Kind::Subquery(SubqueryKind::Exists, plan.clone()), vec![], DataType::Boolean, false);
        Some(if self.null_in_nothing_is_null { null } else { Expr::case([(exists, null)], Expr::boolean(false)) })
    }
}
