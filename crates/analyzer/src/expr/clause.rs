//! What the expressions of one clause can see and do.

use std::collections::HashMap;
use std::sync::Arc;

use favilla_common::{Result, names};
use favilla_plan::Column;

use super::Bound;
use crate::analyzer::Analyzer;
use crate::errors;
use crate::resolved::Resolved;
use crate::scope::{Attribute, Attributes, Found, same_name};
use crate::select::{Deferred, Groups, Select};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ClauseKind {
    Select,
    GroupBy,
    Where,
    Having,
    Qualify,
    OrderBy,
    Partitioning,
    Join,
    /// Takes scalar expressions only. Spark's errors call the operator by this name.
    Scalar(&'static str),
}

/// The innermost call that restricts its arguments.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Inside {
    #[default]
    Nothing,
    Aggregate,
    Window,
}

pub struct Clause {
    pub kind: ClauseKind,
    pub input: Resolved,
    /// The output of the select list that this clause adds to, and its grouping.
    pub selected: Option<Resolved>,
    pub groups: Option<Arc<Groups>>,
    /// Whether, in `HAVING`, an alias hides a column that is only part of a key.
    pub aliases_hide_key_parts: bool,
    /// Whether, in `ORDER BY`, a column of the input hides an alias.
    pub columns_hide_aliases: bool,
    pub deferred: Deferred,
    pub inside: Inside,
    /// The parameters of the enclosing lambdas, innermost last.
    pub parameters: Vec<Column>,
    /// The columns that the clause uses although a projection below dropped them.
    pub dropped: Vec<Column>,
    /// The outer columns in the CTEs of the subquery under analysis, which its label lists even if nothing reads them.
    pub outer_in_ctes: Vec<Column>,
    /// The aliases of the select list so far, by folded name.
    aliases: HashMap<String, Attributes>,
}

impl ClauseKind {
    pub fn operator(self) -> &'static str {
        match self {
            Self::Select => "Project",
            Self::GroupBy => "Aggregate",
            Self::Where | Self::Having | Self::Qualify => "Filter",
            Self::OrderBy => "Sort",
            Self::Partitioning => "RepartitionByExpression",
            Self::Join => "Join",
            Self::Scalar(operator) => operator,
        }
    }
}

impl Clause {
    pub fn new(kind: ClauseKind, input: &Resolved) -> Self {
        Self {
            kind,
            input: input.clone(),
            selected: None,
            groups: None,
            aliases_hide_key_parts: false,
            columns_hide_aliases: false,
            deferred: Deferred::default(),
            inside: Inside::Nothing,
            parameters: vec![],
            dropped: vec![],
            outer_in_ctes: vec![],
            aliases: HashMap::new(),
        }
    }

    /// A clause that adds to `select`, whose output is `selected`.
    pub fn adding_to(kind: ClauseKind, select: &Select, selected: &Resolved) -> Self {
        let (groups, deferred) = (select.groups.clone(), select.deferred.clone());
        Self { selected: Some(selected.clone()), groups, deferred, ..Self::new(kind, &select.input) }
    }

    pub fn add_alias(&mut self, attribute: &Arc<Attribute>) {
        self.aliases.entry(names::fold(&attribute.name).into_owned()).or_default().push(attribute.clone());
    }

    pub fn aliases(&self, name: &str, case_sensitive: bool) -> Vec<&Arc<Attribute>> {
        let candidates = self.aliases.get(&*names::fold(name)).into_iter().flatten();
        candidates.filter(|alias| same_name(&alias.name, name, case_sensitive)).collect()
    }

    pub fn allows_aggregates(&self) -> bool {
        matches!(self.kind, ClauseKind::Select | ClauseKind::GroupBy) || self.groups.is_some()
    }

    /// The relation whose names an error suggests.
    pub fn nearest(&self) -> &Resolved {
        self.selected.as_ref().unwrap_or(&self.input)
    }

    /// Whether a name is that of a column.
    pub fn knows(&self, name: &[String], case_sensitive: bool) -> bool {
        !matches!(self.nearest().scope.resolve(name, case_sensitive), Ok(None))
            || !self.aliases(&name[0], case_sensitive).is_empty()
    }

    /// The relations below the input whose columns this clause may use.
    pub fn lower_relations(&self) -> impl Iterator<Item = Resolved> + use<> {
        let reaches_down = matches!(self.kind, ClauseKind::Where | ClauseKind::OrderBy | ClauseKind::Partitioning)
            && self.selected.is_none();
        std::iter::successors(self.input.below.clone().filter(|_| reaches_down), |relation| relation.below.clone())
    }

    /// Finds a column of the input or of the select list, with Spark's precedence for this clause.
    /// `bind` fails if the column lacks the fields that follow it in the name.
    pub fn find(
        &mut self,
        name: &[String],
        inside: Inside,
        case_sensitive: bool,
        bind: impl Fn(Found) -> Result<Bound>,
    ) -> Result<Option<Bound>> {
        let input_first = self.selected.is_some()
            && matches!(self.input.scope.resolve(name, case_sensitive), Ok(Some(found))
                if inside == Inside::Aggregate || self.prefers_input(&found.attribute.column));
        let mut nearest = [self.selected.clone(), Some(self.input.clone())];
        if input_first {
            nearest.reverse();
        } else if self.columns_hide_aliases && self.selected.is_none() {
            nearest = [None, None];
        }
        let lower = self.lower_relations().map(|relation| (relation, true));
        let mut first_error = None;
        for (relation, is_lower) in nearest.into_iter().flatten().map(|relation| (relation, false)).chain(lower) {
            let Some(found) = relation.scope.resolve(name, case_sensitive).transpose() else { continue };
            match found.and_then(|found| Ok((found.attribute.column.clone(), bind(found)?))) {
                Ok((column, bound)) => {
                    self.dropped.extend(is_lower.then_some(column));
                    return Ok(Some(bound));
                }
                // These clauses look further when a name is ambiguous or its field is missing.
                Err(error) if matches!(self.kind, ClauseKind::OrderBy | ClauseKind::Having) => {
                    first_error.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
        }
        first_error.map_or(Ok(None), Err)
    }

    fn prefers_input(&self, column: &Column) -> bool {
        let Some(groups) = &self.groups else { return self.kind == ClauseKind::Qualify };
        let mut keys = groups.keys.iter().map(|key| &key.expr);
        match self.kind {
            ClauseKind::Having | ClauseKind::Qualify if self.aliases_hide_key_parts => {
                keys.any(|key| key.as_column() == Some(column))
            }
            ClauseKind::Having | ClauseKind::Qualify => keys.any(|key| key.columns().any(|part| part == column)),
            _ => self.columns_hide_aliases,
        }
    }

    /// Finds an earlier item of the select list.
    pub fn find_alias(&self, name: &[String], case_sensitive: bool) -> Result<Option<Found>> {
        match self.aliases(&name[0], case_sensitive)[..] {
            [] => Ok(None),
            // `GROUP BY` takes the first of several.
            [_, _, ..] if self.kind == ClauseKind::Select => {
                Err(errors::ambiguous_lateral_alias(&name[0], self.aliases(&name[0], case_sensitive).len()))
            }
            [first, ..] => Ok(Some(Found { attribute: first.clone(), parts: 1 })),
        }
    }
}

impl Analyzer<'_> {
    /// Runs `resolve` within `clause`, and gives the clause back with what was set aside in it.
    pub fn in_clause<T>(
        &mut self,
        clause: Clause,
        resolve: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Clause)> {
        self.clauses.push(clause);
        let result = resolve(self);
        let clause = self.clauses.pop().expect("pushes and pops are paired");
        Ok((result?, clause))
    }

    /// Runs `resolve` where only scalar expressions over `input` are allowed.
    pub fn scalars<T>(
        &mut self,
        operator: &'static str,
        input: &Resolved,
        resolve: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        Ok(self.in_clause(Clause::new(ClauseKind::Scalar(operator), input), resolve)?.0)
    }

    /// Runs `resolve` on the arguments of an aggregate or a window function.
    pub fn inside<T>(&mut self, inside: Inside, resolve: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outside = std::mem::replace(&mut self.clause_mut().inside, inside);
        let result = resolve(self);
        self.clause_mut().inside = outside;
        result
    }

    pub fn clause(&self) -> &Clause {
        self.clauses.last().expect("expressions are resolved within a clause")
    }

    pub fn clause_mut(&mut self) -> &mut Clause {
        self.clauses.last_mut().expect("expressions are resolved within a clause")
    }
}
