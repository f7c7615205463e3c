//! Expands `*`, `t.*`, `s.*`, `* EXCEPT (..)` and `colRegex`.

use favilla_common::{DataType, Result, Value};
use favilla_plan::unresolved::{self, ExprKind, Name, PlanId};
use itertools::Itertools;

use super::column::fields;
use super::fields::field_of;
use super::{Bound, constant, string};
use crate::analyzer::Analyzer;
use crate::errors;
use crate::resolved::Resolved;

impl Analyzer<'_> {
    /// Resolves an expression in a place that takes any number of them.
    pub fn expand(&mut self, expr: &unresolved::Expr) -> Result<Vec<Bound>> {
        let expanded = match &*expr.kind {
            ExprKind::Star { qualifier, plan_id, except } => {
                self.star(qualifier, *plan_id).and_then(|all| self.except(all, except))
            }
            ExprKind::Regex { pattern, plan_id } => self.matching_columns(pattern, &[], *plan_id),
            // ``t.`pattern` `` picks from `t.*`.
            ExprKind::Extract { base, index }
                if let ExprKind::Star { qualifier, .. } = &*base.kind
                    && let ExprKind::Regex { pattern, .. } = &*index.kind =>
            {
                self.matching_columns(pattern, qualifier, None)
            }
            _ => return Ok(vec![self.expr(expr)?]),
        };
        expanded.map_err(|error| error.at(&expr.origin))
    }

    fn star(&mut self, qualifier: &[String], plan_id: Option<PlanId>) -> Result<Vec<Bound>> {
        if qualifier.is_empty() {
            let mut all = |frame: &Resolved| Ok(frame.attributes().iter().map(|a| a.column.id).collect());
            return match plan_id {
                Some(plan_id) => self.data_frame_columns(plan_id, "*", &mut all),
                None => Ok(self.clause().input.attributes().iter().map(Bound::from).collect()),
            };
        }
        for (depth, clause) in self.clauses.iter().rev().enumerate() {
            let scope = &clause.input.scope;
            let columns = scope.hidden.iter().filter(|column| !column.is_file_metadata()).chain(&scope.visible);
            let qualified = columns.filter(|column| column.is_qualified_by(qualifier, self.case_sensitive));
            let bounds = qualified.map(|a| if depth == 0 { Bound::from(a) } else { Bound::outer(a) }).collect_vec();
            if !bounds.is_empty() {
                return Ok(bounds);
            }
            if scope.resolve(qualifier, self.case_sensitive)?.is_some() {
                break;
            }
        }
        let base = self.column(qualifier, plan_id).map_err(|error| {
            let columns = self.clause().input.attributes().iter().map(|attribute| &attribute.name);
            if error.is("UNRESOLVED_COLUMN") { errors::cannot_expand_star(qualifier, columns) } else { error }
        })?;
        match base.expr.data_type() {
            DataType::Struct(fields) => Ok((0..fields.len()).map(|at| field_of(&base, fields, at)).collect()),
            _ => Err(errors::star_of_non_struct(qualifier)),
        }
    }

    fn except(&mut self, mut columns: Vec<Bound>, except: &[Name]) -> Result<Vec<Bound>> {
        let mut removed = Vec::<(usize, &[String])>::new();
        for name in except {
            let (position, path) = self.excepted(&columns, name)?;
            let overlaps = |other: &[String]| path.iter().zip(other).all(|(a, b)| self.same_name(a, b));
            if removed.iter().any(|(at, other)| *at == position && overlaps(other)) {
                return Err(errors::overlapping_except(except.iter().map(|name| name.join(".")).join(", ")));
            }
            fields(columns[position].clone(), path, self.config)?;
            removed.push((position, path));
        }
        for &(position, path) in removed.iter().filter(|(_, path)| !path.is_empty()) {
            let column = &mut columns[position];
            (column.expr, column.attribute) = (self.with_field(column, path, None, true)?, None);
        }
        let kept = |(position, _): &(usize, Bound)| !removed.iter().any(|(at, path)| at == position && path.is_empty());
        Ok(columns.into_iter().enumerate().filter(kept).map(|(_, column)| column).collect())
    }

    /// Which of a star's columns `name` starts with, and the path of fields that follows.
    fn excepted<'n>(&self, columns: &[Bound], name: &'n [String]) -> Result<(usize, &'n [String])> {
        let scope = &self.clause().input.scope;
        let by_name = || {
            let named = |column: &Bound| name.first().is_some_and(|first| self.same_name(&column.output_name(), first));
            Some((columns.iter().positions(named).exactly_one().ok()?, &name[1..]))
        };
        if let Some(found) = by_name() {
            return Ok(found);
        }
        let found = scope.resolve(name, self.case_sensitive)?.and_then(|found| {
            Some((columns.iter().position(|column| column.expr == found.attribute.expr)?, &name[found.parts..]))
        });
        found.ok_or_else(|| scope.unresolved(name))
    }

    /// `rlike` knows Java's syntax, on which the idiom for "all but a", `(a)?+.+`, depends.
    fn matching_columns(&mut self, pattern: &str, qualifier: &[String], plan_id: Option<PlanId>) -> Result<Vec<Bound>> {
        let pattern = string(&format!(r"{}\A(?:{pattern})\z", if self.case_sensitive { "" } else { "(?i)" }));
        let mut matching = Vec::new();
        for column in self.star(qualifier, plan_id)? {
            let matches = self.call("rlike", [string(&column.output_name()), pattern.clone()])?;
            if constant(&matches)? == Some(Value::Boolean(true)) {
                matching.push(column);
            }
        }
        Ok(matching)
    }
}
