//! A select list with its grouping and the filters on it, and how it is lowered to operators.
//!
//! `HAVING`, `QUALIFY` and `ORDER BY` can add aggregates and windows to the list below them. So a [`Select`] is kept in
//! its resolved form and lowered again by each of them, to the same column ids. Start reading at [`Select::lower`].

mod deferred;
mod grouped;
mod keys;
mod ordering;

use std::sync::Arc;

pub use deferred::{Deferred, Definition, GroupingCall, TimeWindow, append};
use favilla_common::Result;
use favilla_plan::Expr;
use favilla_plan::unresolved::{self, Grouping};
use itertools::Itertools;
pub use keys::Groups;

use self::deferred::Builder;
use self::grouped::Grouped;
use crate::analyzer::Analyzer;
use crate::correlation::{referenced, subquery_columns};
use crate::errors;
use crate::expr::{Clause, ClauseKind};
use crate::resolved::{Parts, Resolved};
use crate::scope::{Attribute, Attributes, Scope};

#[derive(Clone)]
pub struct Select {
    pub input: Resolved,
    /// Each is a column of the input or of `deferred`.
    pub attributes: Attributes,
    pub deferred: Deferred,
    pub groups: Option<Arc<Groups>>,
    /// The conditions that apply before window functions, and those that apply after.
    pub having: Vec<Expr>,
    pub qualify: Vec<Expr>,
}

impl Analyzer<'_> {
    pub fn select(
        &mut self,
        input: &Resolved,
        items: &[unresolved::Expr],
        grouping: Option<&Grouping>,
    ) -> Result<Resolved> {
        self.select_with(input, |this| {
            if let Some(Grouping::Elements(elements)) = grouping {
                this.time_window_keys(elements)?;
            }
            let lists = items.iter().map(|item| this.select_item(item)).collect::<Result<Vec<_>>>()?;
            let groups = grouping.map(|grouping| this.groups(grouping, items, &lists)).transpose()?;
            Ok((lists.concat(), groups))
        })
    }

    /// Lowers the select list that `resolve` makes.
    pub fn select_with(
        &mut self,
        input: &Resolved,
        resolve: impl FnOnce(&mut Self) -> Result<(Attributes, Option<Groups>)>,
    ) -> Result<Resolved> {
        let ((attributes, groups), clause) = self.in_clause(Clause::new(ClauseKind::Select, input), resolve)?;
        let deferred = clause.deferred;
        let groups = groups.or_else(|| (!deferred.aggregates.is_empty()).then(Groups::default)).map(Arc::new);
        let select = Select { input: input.clone(), attributes, deferred, groups, having: vec![], qualify: vec![] };
        Ok(Parts { select: Some(Arc::new(select.clone())), ..select.lower(self, &mut [])? }.into())
    }
}

impl Select {
    /// Builds the plan, which also outputs what `sort_keys` need, and rewrites those to refer to it.
    pub fn lower(&self, analyzer: &Analyzer, sort_keys: &mut [&mut Expr]) -> Result<Parts> {
        analyzer.check_select(self)?;
        let mut plan = self.input.plan.clone();
        if let Some(window) = &self.deferred.time_window {
            plan = analyzer.with_time_window(plan, window, self.groups.as_deref())?;
        }
        let mut definitions = self.deferred.definitions().to_vec();
        let (mut having, mut qualify) = (self.having.clone(), self.qualify.clone());
        let (mut scope, mut renumbering) = (Scope::new(self.attributes.clone(), self.input.scope.hidden.clone()), None);
        if let Some(groups) = &self.groups {
            let mut grouped = Grouped::new(analyzer, plan, groups, &self.deferred)?;
            definitions.iter_mut().try_for_each(|definition| grouped.rewrite_definition(definition))?;
            let attributes = self.attributes.iter().map(|attribute| grouped.rewrite_attribute(attribute));
            scope = Scope::new(attributes.collect::<Result<_>>()?, vec![]);
            let is_sorted = !sort_keys.is_empty();
            for expr in having.iter_mut().chain(&mut qualify).chain(sort_keys.iter_mut().map(|key| &mut **key)) {
                // These clauses do not see the input's other columns at all.
                *expr = grouped.rewrite(expr).map_err(|column| match subquery_columns(expr).contains(&column) {
                    true => {
                        let visible = scope.visible.iter().map(|attribute| &attribute.name).join(", ");
                        errors::ungrouped_outer_reference(&column.name, visible, "Filter")
                    }
                    false => {
                        let name = [column.name.to_string()];
                        scope
                            .resolve(&name, analyzer.case_sensitive)
                            .err()
                            .filter(|_| !is_sorted)
                            .unwrap_or_else(|| scope.unresolved(&name))
                    }
                })?;
            }
            (plan, renumbering) = grouped.finish();
        } else if !self.deferred.grouping_calls.is_empty() {
            return Err(errors::grouping_without_sets());
        }

        let mut outputs = [&scope.visible[..], &scope.hidden].concat();
        for column in sort_keys.iter().flat_map(|key| referenced(key)) {
            if plan.output().contains(&column) || self.deferred.definition(&column).is_some() {
                outputs.push(Attribute::of(&column));
            }
        }
        let mut builder = Builder::new(plan, definitions);
        builder.filter(having);
        builder.compute_across_rows();
        builder.filter(qualify);
        let below = self.groups.is_none().then(|| self.input.clone());
        Ok(Parts { below, ..self.input.above(builder.project(&outputs), scope, renumbering) })
    }
}
