//! Common table expressions, recursive ones included.

use std::sync::Arc;

use favilla_common::{DataType, Result};
use favilla_functions::coercion::wider_type;
use favilla_plan::unresolved::{Cte, Name, Relation, RelationKind, SetOperator};
use favilla_plan::{Column, Local, LocalData, Plan, Recursion, Recursive};

use super::order::limited;
use super::table::with_column_names;
use crate::analyzer::Analyzer;
use crate::correlation::free_columns;
use crate::errors;
use crate::resolved::{Resolved, shared_use};
use crate::settings::{CTE_PRECEDENCE, RECURSION_LEVELS, RECURSION_ROWS};

/// A CTE in scope.
pub struct NamedQuery {
    name: String,
    meaning: Meaning,
    /// How many clauses enclose its definition.
    depth: usize,
}

enum Meaning {
    Query(Resolved),
    /// In a plain definition, where the name means what it did before.
    Hidden,
    /// In a recursive definition, but not in its step.
    Unfinished,
    /// In the step: the latest rows, and what stands for them.
    Latest(Resolved, LocalData),
}

impl Analyzer<'_> {
    pub(super) fn with(&mut self, ctes: &[Cte], recursive: bool, body: &Relation) -> Result<Resolved> {
        self.within(ctes, recursive, |this| this.relation(body))
    }

    fn within(
        &mut self,
        ctes: &[Cte],
        recursive: bool,
        body: impl FnOnce(&mut Self) -> Result<Resolved>,
    ) -> Result<Resolved> {
        let enclosing = self.ctes.len();
        let result = ctes.iter().try_for_each(|cte| self.define(cte, recursive)).and_then(|()| body(self));
        self.ctes.truncate(enclosing);
        result
    }

    fn define(&mut self, cte: &Cte, recursive: bool) -> Result<()> {
        let slot = self.ctes.len();
        let policy = self.config.get(CTE_PRECEDENCE).to_uppercase();
        let depth = self.clauses.len();
        let entry = |meaning| NamedQuery { name: cte.name.clone(), meaning, depth };
        let query = match &*policy {
            "EXCEPTION" if self.conflicts(&cte.name) => {
                return Err(errors::ambiguous_cte(&cte.name, CTE_PRECEDENCE.key()));
            }
            "LEGACY" if recursive => return Err(errors::recursion_in_legacy_mode()),
            "LEGACY" if self.conflicts(&cte.name) => return Ok(()),
            _ if recursive => {
                self.ctes.push(entry(Meaning::Unfinished));
                self.recursive_query(&cte.query, &cte.columns, slot, self.config.get(RECURSION_LEVELS))?
            }
            "CORRECTED" => self.relation(&cte.query)?,
            _ => {
                self.ctes.push(entry(Meaning::Hidden));
                self.relation(&cte.query)?
            }
        };
        if let Some(clause) = self.clauses.last_mut() {
            clause.outer_in_ctes.extend(crate::correlation::free_columns(&query.plan));
        }
        let query = with_column_names(&query, &cte.columns)?;
        self.ctes.truncate(slot);
        self.ctes.push(entry(Meaning::Query(query)));
        Ok(())
    }

    /// Whether Spark 2 took another CTE of this name instead: one outside the definition or subquery expression that
    /// is being analyzed.
    fn conflicts(&self, name: &str) -> bool {
        let is_finished = |cte: &NamedQuery| matches!(cte.meaning, Meaning::Query(_));
        let outside = self.ctes.iter().rposition(|cte| !is_finished(cte)).unwrap_or(0);
        self.ctes.iter().enumerate().any(|(at, cte)| {
            is_finished(cte) && self.same_name(&cte.name, name) && (at < outside || cte.depth < self.clauses.len())
        })
    }

    /// The definition of the CTE at `slot`, which may refer to itself on the right of its last `UNION ALL`.
    fn recursive_query(&mut self, query: &Relation, names: &[String], slot: usize, levels: i64) -> Result<Resolved> {
        let (anchor, step, all) = match query.kind() {
            RelationKind::RecursionLevels { input, levels } => {
                return self.recursive_query(input, names, slot, *levels);
            }
            RelationKind::With { ctes, recursive, body } => {
                return self.within(ctes, *recursive, |this| this.recursive_query(body, names, slot, levels));
            }
            RelationKind::SetOperation { left, right, operator: SetOperator::Union, all } => (left, right, *all),
            _ => return self.relation(query),
        };
        let anchor = self.relation(anchor)?;
        let anchor = with_column_names(&anchor, names)?;
        let latest = LocalData(Vec::new().into());
        let columns = anchor.attributes().iter().map(|a| Column::new(a.name.clone(), a.column.data_type.clone(), true));
        let rows = Resolved::of(Local { data: latest.clone(), columns: columns.collect() }.into());
        self.ctes[slot].meaning = Meaning::Latest(rows, latest.clone());
        let step = self.relation(step)?;
        match step.plan.reads(&latest) {
            false => self.set_operation(&anchor, &step, SetOperator::Union, all),
            true if all => self.recursion(&anchor, &step, latest, levels),
            true => Err(errors::recursive_union()),
        }
        .map_err(|error| error.at(query.origin()))
    }

    fn recursion(&self, anchor: &Resolved, step: &Resolved, latest: LocalData, levels: i64) -> Result<Resolved> {
        let (width, step_width) = (anchor.attributes().len(), step.attributes().len());
        if width != step_width {
            return Err(errors::column_counts_differ("UNION", width, "second", step_width));
        }
        [anchor, step].into_iter().try_for_each(|part| self.forbid_outer_below(&part.plan, "UnionLoop"))?;
        let mut columns = Vec::new();
        for (first, later) in anchor.attributes().iter().zip(step.attributes()) {
            let (own, other) = (&first.column.data_type, &later.column.data_type);
            let wider = wider_type(own, other, self.config).filter(|wider| wider.same_type(own, self.case_sensitive));
            let data_type = wider.ok_or_else(|| errors::recursion_types_differ(own, other))?;
            columns.push(Column::new(first.name.clone(), data_type, first.column.nullable || later.column.nullable));
        }
        let types: Vec<DataType> = columns.iter().map(|column| column.data_type.clone()).collect();
        let recursion = Recursion {
            anchor: self.cast_columns(anchor.exact_plan(), &types)?,
            step: self.cast_columns(step.exact_plan(), &types)?,
            latest,
            max_levels: usize::try_from(levels).ok(),
            max_rows: usize::try_from(self.config.get(RECURSION_ROWS)).ok(),
        };
        Ok(Resolved::of(Recursive { recursion: Arc::new(recursion), columns }.into()))
    }

    /// A use of the CTE with this name, if there is one.
    pub(super) fn cte(&mut self, name: &Name) -> Result<Option<Resolved>> {
        let mut visible = self.ctes.iter().filter(|cte| !matches!(cte.meaning, Meaning::Hidden));
        let cte = visible.rfind(|cte| matches!(&name[..], [name] if self.same_name(name, &cte.name)));
        let (query, (plan, ids)) = match cte.map(|cte| &cte.meaning) {
            None | Some(Meaning::Hidden) => return Ok(None),
            Some(Meaning::Unfinished) => return Err(errors::invalid_recursion()),
            Some(Meaning::Query(query)) if self.clauses.is_empty() || free_columns(&query.plan).is_empty() => {
                (query, shared_use(&query.plan))
            }
            Some(Meaning::Query(query) | Meaning::Latest(query, _)) => (query, query.plan.renumbered()),
        };
        Ok(Some(query.renumbered(plan, ids)))
    }

    /// Refuses a recursion's use of itself below an operator that needs all of its rows at once.
    pub(crate) fn forbid_recursion_below(&self, plan: &Plan) -> Result<()> {
        match self.ctes.iter().any(|cte| matches!(&cte.meaning, Meaning::Latest(_, latest) if plan.reads(latest))) {
            true => Err(errors::misplaced_recursion()),
            false => Ok(()),
        }
    }

    /// `LIMIT ALL` only matters to a recursion below it.
    pub(super) fn limit_all(input: &Resolved) -> Resolved {
        if input.plan.has_recursion() { limited(input, 0, None) } else { input.clone() }
    }
}
