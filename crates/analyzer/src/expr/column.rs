//! Resolves a name: a lambda's parameter, a column, an earlier alias, or a column of an enclosing query.

use std::sync::Arc;

use favilla_common::{Config, DataType, Result, names};
use favilla_functions::Typed;
use favilla_plan::unresolved::{FunctionCall, PlanId};
use favilla_plan::{ColumnId, Expr, Kind};
use itertools::Itertools;

use super::time_window::window_column;
use super::{Bound, Clause, ClauseKind, Inside};
use crate::analyzer::Analyzer;
use crate::errors;
use crate::lineage::{Trace, trace};
use crate::resolved::Resolved;
use crate::scope::{Attribute, Attributes, Found};
use crate::settings::{GROUP_BY_ALIASES, LATERAL_ALIASES};

/// The words that call a function without parentheses, unless they name a column.
const BARE_CALLS: [(&str, &str); 9] = [
    ("localtime", "current_time"),
    ("current_path", "current_path"),
    ("current_date", "current_date"),
    ("current_timestamp", "current_timestamp"),
    ("current_time", "current_time"),
    ("current_user", "current_user"),
    ("user", "current_user"),
    ("session_user", "current_user"),
    ("grouping__id", "grouping_id"),
];

impl Bound {
    pub fn is_field(&self) -> bool {
        self.attribute.is_none() && !matches!(self.expr.kind(), Kind::Column(_) | Kind::Outer(_))
    }

    pub fn outer(attribute: &Arc<Attribute>) -> Self {
        let label = format!("outer({})", attribute.qualified_name().into_iter().map(names::quote_if_needed).join("."));
        Self { expr: Expr::outer(&attribute.column), label, attribute: None, ..attribute.into() }
    }
}

/// Follows a path of fields from `base`.
pub fn fields(base: Bound, path: &[String], config: &Config) -> Result<Bound> {
    path.iter().try_fold(base, |base, field| {
        let index = Typed::literal(field.as_str(), DataType::String);
        let extracted = favilla_functions::extract(base.typed(), index, config)?;
        let metadata = match (extracted.expr.kind(), extracted.expr.args().first().map(Expr::data_type)) {
            (Kind::GetField(at), Some(DataType::Struct(fields))) => fields[*at].metadata.clone(),
            _ => None,
        };
        Ok(Bound { name: Some(field.as_str().into()), metadata, ..extracted.into() })
    })
}

/// What `name` means, given what its first `parts` parts do.
fn complete(mut start: Bound, name: &[String], parts: usize, config: &Config) -> Result<Bound> {
    // A column is shown in the case in which it was asked for.
    if start.attribute.is_some() && start.label != name[parts - 1] {
        (start.label, start.name) = (name[parts - 1].clone(), Some(name[parts - 1].as_str().into()));
    }
    fields(start, &name[parts..], config)
}

impl Analyzer<'_> {
    pub(super) fn column(&mut self, name: &[String], plan_id: Option<PlanId>) -> Result<Bound> {
        let found = match plan_id {
            _ if name.is_empty() => None,
            Some(plan_id) => Some(self.data_frame_column(name, plan_id)?),
            None => self.find_name(name)?,
        };
        found.ok_or_else(|| self.clause().nearest().scope.unresolved(name))
    }

    fn find_name(&mut self, name: &[String]) -> Result<Option<Bound>> {
        let (config, case_sensitive, inside) = (self.config, self.case_sensitive, self.clause().inside);
        let starting_with = |start| complete(start, name, 1, config).map(Some);
        if let Some(parameter) = self.clause().parameters.iter().rfind(|p| self.same_name(&p.name, &name[0])) {
            let bound = Bound::new(Expr::column(parameter), "namedlambdavariable()");
            return starting_with(Bound { name: Some(parameter.name.clone()), ..bound });
        }
        let local = |found: Found| complete((&found.attribute).into(), name, found.parts, config);
        if let Some(bound) = self.clause_mut().find(name, inside, case_sensitive, local)? {
            return Ok(Some(bound));
        }
        if let Some(window) =
            self.clause().deferred.time_window.as_ref().filter(|window| self.same_name(&name[0], &window.column.name))
        {
            return starting_with(window_column(window));
        }
        if let [word] = name
            && let Some((_, function)) = BARE_CALLS.iter().find(|(bare, _)| word.eq_ignore_ascii_case(bare))
        {
            let bound = self.function_call(&FunctionCall { name: vec![function.to_string()], ..Default::default() })?;
            return Ok(Some(Bound { name: (*function == "grouping_id").then(|| word.as_str().into()), ..bound }));
        }
        if let Some(alias) = self.lateral_alias(name)? {
            return starting_with(alias);
        }
        if let Some(key) = self.grouping_set_key(name) {
            return Ok(Some(key));
        }
        let outer = |found: Found| complete(Bound::outer(&found.attribute), name, found.parts, config);
        let mut enclosing = self.clauses.iter_mut().rev().skip(1);
        if let Some(bound) = enclosing.find_map(|clause| clause.find(name, inside, case_sensitive, outer).transpose()) {
            return bound.map(Some);
        }
        self.variable(name)?.map(|(variable, parts)| fields(variable, &name[parts..], config)).transpose()
    }

    /// After grouping sets, a key that is an expression can be named by its label.
    fn grouping_set_key(&self, name: &[String]) -> Option<Bound> {
        let ([word], groups) = (name, self.clause().groups.as_ref()?) else { return None };
        let key = groups.sets.as_ref().and(groups.keys.iter().find(|key| self.same_name(&key.column.name, word)))?;
        Some(Bound::new(key.expr.clone(), word))
    }

    fn lateral_alias(&self, name: &[String]) -> Result<Option<Bound>> {
        let clause = self.clause();
        let setting = if clause.kind == ClauseKind::GroupBy { GROUP_BY_ALIASES } else { LATERAL_ALIASES };
        let found = clause.find_alias(name, self.case_sensitive)?.filter(|_| self.config.get(setting));
        let Some(Found { attribute, .. }) = found else { return Ok(None) };
        let label = format!("lateralAliasReference({})", name[0]);
        match clause.inside {
            Inside::Aggregate if clause.kind == ClauseKind::Select => {
                Err(errors::lateral_alias_in_aggregate(&name[0], label))
            }
            Inside::Window => Err(errors::lateral_alias_in_window(&name[0], label)),
            _ => Ok(Some(Bound { label, attribute: None, ..(&attribute).into() })),
        }
    }

    fn data_frame_column(&mut self, name: &[String], plan_id: PlanId) -> Result<Bound> {
        let (case_sensitive, mut parts) = (self.case_sensitive, 0);
        let mut pick = |frame: &Resolved| {
            let found = frame.scope.resolve(name, case_sensitive)?.ok_or_else(|| frame.scope.unresolved(name))?;
            parts = found.parts;
            Ok(vec![found.attribute.column.id])
        };
        let found = self.data_frame_columns(plan_id, &name.join("."), &mut pick)?.pop();
        complete(found.ok_or_else(|| errors::foreign_column(name.join(".")))?, name, parts, self.config)
    }

    /// The columns that `pick` chooses from a DataFrame, as this clause or an enclosing one sees them.
    pub fn data_frame_columns(
        &mut self,
        plan_id: PlanId,
        spelling: &str,
        pick: &mut dyn FnMut(&Resolved) -> Result<Vec<ColumnId>>,
    ) -> Result<Vec<Bound>> {
        for (depth, clause) in self.clauses.iter_mut().rev().enumerate() {
            let mut relations = clause.selected.iter().chain([&clause.input]).cloned().collect_vec();
            if clause.inside == Inside::Aggregate {
                relations.reverse();
            }
            for relation in relations {
                match trace(&relation, plan_id, pick)? {
                    Trace::Ambiguous => return Err(errors::ambiguous_data_frame_column(spelling)),
                    Trace::Columns(ids) => {
                        if let Some(attributes) = reach(clause, &relation, &ids) {
                            let bind = |found| if depth == 0 { Bound::from(found) } else { Bound::outer(found) };
                            return Ok(attributes.iter().map(bind).collect());
                        }
                    }
                    Trace::Absent | Trace::Lost => {}
                }
            }
        }
        Err(errors::foreign_column(spelling))
    }
}

/// The columns with these ids, if the clause can use them all.
fn reach(clause: &mut Clause, relation: &Resolved, ids: &[ColumnId]) -> Option<Attributes> {
    let find = |&id: &ColumnId| {
        relation.scope.by_id(id).cloned().or_else(|| {
            let attribute = clause.lower_relations().find_map(|lower| lower.scope.by_id(id).cloned())?;
            clause.dropped.push(attribute.column.clone());
            Some(attribute)
        })
    };
    ids.iter().map(find).collect()
}
