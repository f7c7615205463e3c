//! The one list of rules, in the order in which they run.
//!
//! A rule is known by the name of its function. Users turn off rules and whole batches by name.

use favilla_common::{Config, Result};
use favilla_plan::{Expr, Kind, Plan};

use crate::expressions::{booleans, casts, constants};
use crate::nodes::{empty, limits, patterns, projections, sorts, unions};
use crate::settings::EXCLUDED_RULES;
use crate::traverse::{Order, exhaust, rewrite_nodes, rewrite_parts};
use crate::{aggregates, collations, expressions, joins, nested, prune, pushdown, python, shared, subquery};

/// Gives an equivalent of an expression or a node, or `None` to leave it.
pub type Rewrite<T> = fn(&T) -> Option<T>;

struct Rule<F> {
    name: &'static str,
    apply: F,
}

macro_rules! rule {
    ($module:ident::$function:ident) => {
        Rule { name: stringify!($function), apply: $module::$function }
    };
}

macro_rules! rules {
    ($($module:ident::$function:ident),* $(,)?) => { &[$(rule!($module::$function)),*] };
}

enum Step {
    /// Applies [`EXPRESSION_RULES`] to every expression.
    Expressions,
    /// Applies the rules to every node until none changes it.
    Nodes(Order, &'static [Rule<Rewrite<Plan>>]),
    /// A rewrite that carries knowledge through the whole query.
    Pass(Rule<fn(&Plan, &Context) -> Plan>),
    /// Execution depends on it, so it cannot be turned off.
    Required(fn(&Plan, &Config) -> Result<Plan>),
}

const EXPRESSION_RULES: &[Rule<Rewrite<Expr>>] = rules![
    constants::fold_constants,
    constants::propagate_nulls,
    constants::simplify_case,
    constants::simplify_in,
    constants::extract_struct_field,
    booleans::simplify_booleans,
    booleans::push_negation,
    booleans::factor_disjunction,
    casts::put_literal_last,
    casts::unwrap_cast,
];

const TIDY: Step = Step::Nodes(
    Order::ChildrenFirst,
    rules![
        empty::simplify_condition,
        empty::propagate_empty,
        projections::collapse_projections,
        projections::drop_identity_projection,
    ],
);

const INLINE: Step = Step::Pass(rule!(shared::inline_shared));
const PRUNE: Step = Step::Pass(rule!(prune::prune_columns));

const BATCHES: &[(&str, &[Step])] = &[
    (
        "simplification",
        &[Step::Required(collations::compare_by_keys), Step::Required(expressions::fix_clock), Step::Expressions],
    ),
    (
        "subqueries",
        &[
            Step::Required(subquery::decorrelate),
            Step::Required(python::refuse_mixed_aggregates),
            INLINE,
            Step::Pass(rule!(shared::share_repeated_aggregates)),
            INLINE,
        ],
    ),
    (
        "pushdown",
        &[
            Step::Required(python::extract_calls),
            Step::Nodes(Order::ParentsFirst, rules![unions::drop_inner_distinct, unions::flatten_unions]),
            PRUNE,
            Step::Pass(rule!(pushdown::push_filters)),
            Step::Nodes(
                Order::ChildrenFirst,
                rules![joins::left_join_to_anti, sorts::drop_unobserved_sort, sorts::drop_single_row_sort],
            ),
            PRUNE,
            TIDY,
            Step::Expressions,
        ],
    ),
    (
        "joins",
        &[
            Step::Pass(rule!(joins::reduce_aggregate_input)),
            Step::Pass(rule!(joins::reorder_joins)),
            PRUNE,
            TIDY,
            Step::Pass(rule!(joins::join_to_semi)),
        ],
    ),
    (
        "aggregates",
        &[
            Step::Pass(rule!(aggregates::aggregate_before_expand)),
            INLINE,
            Step::Pass(rule!(aggregates::aggregate_before_join)),
            Step::Required(aggregates::remove_distinct),
        ],
    ),
    (
        "finish",
        &[
            Step::Nodes(Order::ParentsFirst, rules![limits::merge_limits, limits::push_limit, limits::limit_to_top_k]),
            Step::Nodes(Order::ChildrenFirst, rules![projections::collapse_projections, python::merge_python_trips]),
            PRUNE,
            Step::Pass(rule!(nested::read_fields_as_columns)),
            Step::Pass(rule!(nested::prune_nested_fields)),
            TIDY,
            Step::Nodes(Order::ChildrenFirst, rules![patterns::share_regex_match]),
        ],
    ),
];

/// A plan with the same output columns by position.
///
/// It has no outer reference, no lateral join and no `DISTINCT` aggregate outside a window. Its only subqueries are
/// uncorrelated scalar ones. The uses of a subquery or of a shared plan hold it by the same pointer.
pub fn optimize(plan: &Plan, config: &Config) -> Result<Plan> {
    let context = Context::excluding(&config.get(EXCLUDED_RULES).unwrap_or_default());
    let mut plan = plan.clone();
    for (batch, steps) in BATCHES {
        for step in *steps {
            plan = match step {
                Step::Required(apply) => apply(&plan, config)?,
                _ if !context.allows(batch) => plan,
                Step::Pass(rule) if context.allows(rule.name) => (rule.apply)(&plan, &context),
                Step::Pass(_) => plan,
                Step::Expressions => expressions::map_all(&plan, |expr| context.simplify(expr)),
                Step::Nodes(order, rules) => {
                    let rules = context.allowed(rules);
                    rewrite_parts(&plan, |part, _| rewrite_nodes(part, *order, &rules))
                }
            };
        }
    }
    Ok(plan)
}

/// Which rules are on.
pub struct Context {
    excluded: Vec<String>,
    expression_rules: Vec<Rewrite<Expr>>,
}

impl Context {
    pub fn excluding(names: &str) -> Self {
        let excluded = names.split(',').map(|name| name.trim().to_owned()).collect();
        let mut context = Self { excluded, expression_rules: vec![] };
        context.expression_rules = context.allowed(EXPRESSION_RULES);
        context
    }

    /// A pass also asks this about the rules that are parts of it.
    pub fn allows(&self, name: &str) -> bool {
        !self.excluded.iter().any(|excluded| excluded == name)
    }

    fn allowed<F: Copy>(&self, rules: &[Rule<F>]) -> Vec<F> {
        rules.iter().filter(|rule| self.allows(rule.name)).map(|rule| rule.apply).collect()
    }

    pub fn simplify(&self, expr: &Expr) -> Expr {
        if matches!(expr.kind(), Kind::Column(_)) {
            return expr.clone();
        }
        expr.transform(&mut |expr| exhaust(expr, &self.expression_rules))
    }
}
