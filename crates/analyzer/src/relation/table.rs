//! Names of relations: CTEs, views, ``format.`path` `` and aliases.

use std::sync::Arc;

use favilla_common::errors::{table_not_found, unsupported};
use favilla_common::{Options, Result};
use favilla_plan::unresolved::{Cte, Name, Relation, RelationKind};
use favilla_plan::{Plan, ReadRequest};
use itertools::Itertools;

use super::columns::renamed;
use crate::View;
use crate::analyzer::Analyzer;
use crate::correlation::free_columns;
use crate::errors;
use crate::resolved::{Parts, Resolved, shared_use};
use crate::scope::Scope;
use crate::settings::{MAX_VIEW_DEPTH, RUN_SQL_ON_FILES};

/// The formats that Spark can query by path. The host refuses those that it cannot read.
const FILE_FORMATS: [&str; 9] = ["parquet", "csv", "json", "orc", "text", "avro", "xml", "binaryfile", "delta"];

/// A CTE in scope.
pub struct NamedQuery {
    name: String,
    /// `None` within the definition of a recursive one.
    query: Option<Resolved>,
}

impl Analyzer<'_> {
    pub(super) fn with(&mut self, ctes: &[Cte], recursive: bool, body: &Relation) -> Result<Resolved> {
        let enclosing = self.ctes.len();
        let result = ctes.iter().try_for_each(|cte| self.define(cte, recursive)).and_then(|()| self.relation(body));
        self.ctes.truncate(enclosing);
        result
    }

    fn define(&mut self, cte: &Cte, recursive: bool) -> Result<()> {
        let earlier = self.ctes.len();
        if recursive {
            self.ctes.push(NamedQuery { name: cte.name.clone(), query: None });
        }
        let query = self.relation(&cte.query)?;
        let query = with_column_names(&query, &cte.columns)?;
        self.ctes.truncate(earlier);
        self.ctes.push(NamedQuery { name: cte.name.clone(), query: Some(query) });
        Ok(())
    }

    pub(super) fn table(&mut self, name: &Name, options: &Options) -> Result<Resolved> {
        let cte = self.ctes.iter().rfind(|cte| matches!(&name[..], [name] if self.same_name(name, &cte.name)));
        let table = if let Some(cte) = cte {
            let query = cte.query.as_ref().ok_or_else(|| unsupported("recursive common table expressions"))?;
            let copy = |plan: &Plan| match self.clauses.is_empty() || free_columns(plan).is_empty() {
                true => shared_use(plan),
                false => plan.renumbered(),
            };
            let (plan, ids) = copy(&query.plan);
            query.renumbered(plan, ids)
        } else if let Some(view) = self.host.view(name)? {
            self.view(name, view)?.detached()
        } else {
            return self.files(name, options);
        };
        Ok(self.qualified(&table, name))
    }

    fn view(&self, name: &Name, view: View) -> Result<Resolved> {
        let (query, columns, config) = match view {
            View::Analyzed(analyzed) => return Ok(analyzed.resolved),
            View::Query { query, columns, config } => (query, columns, config),
        };
        let views = [&self.views[..], std::slice::from_ref(name)].concat();
        if self.views.contains(name) {
            return Err(errors::recursive_view(name, views.iter().map(|view| view.join(".")).join(" -> ")));
        } else if views.len() > self.config.get(MAX_VIEW_DEPTH) {
            return Err(errors::view_too_deep(name, self.config.get(MAX_VIEW_DEPTH)));
        }
        let mut analyzer = Analyzer::new(&config, self.host);
        analyzer.views = views;
        with_column_names(&analyzer.relation(&query)?, &columns)
    }

    fn files(&self, name: &Name, options: &Options) -> Result<Resolved> {
        match &name[..] {
            [format, path] if FILE_FORMATS.contains(&&*format.to_lowercase()) && self.config.get(RUN_SQL_ON_FILES) => {
                let (format, paths) = (Some(format.clone()), vec![path.clone()]);
                self.read(&ReadRequest { format, paths, schema: None, options: options.clone() })
            }
            _ => Err(table_not_found(name)),
        }
    }

    pub(super) fn alias_table(
        &self,
        input: &Resolved,
        name: &Name,
        columns: &[String],
        written: &Relation,
    ) -> Result<Resolved> {
        let width = input.attributes().len();
        match written.kind() {
            RelationKind::TableFunction { name, .. } if !columns.is_empty() && columns.len() != width => {
                Err(errors::table_function_alias_count(name, columns.len(), width))
            }
            RelationKind::Values(_) if !columns.is_empty() && columns.len() != width => {
                Err(errors::inline_table_width(columns.len(), width, 0))
            }
            _ => Ok(self.qualified(&with_column_names(input, columns)?, name)),
        }
    }

    /// `input` under a name, which hides all but its visible columns.
    pub(super) fn qualified(&self, input: &Resolved, name: &Name) -> Resolved {
        let qualifier: Arc<[String]> = name.as_slice().into();
        let attributes =
            input.attributes().iter().map(|attribute| attribute.with_qualifier(qualifier.clone())).collect();
        let is_named = |hinted: &Name| {
            hinted.len() <= name.len() && hinted.iter().rev().zip(name.iter().rev()).all(|(a, b)| self.same_name(a, b))
        };
        let hinted =
            self.hinted_tables.iter().filter(|(hinted, _)| is_named(hinted)).map(|(_, strategy)| *strategy).next();
        Parts { hint: hinted.or(input.hint), ..input.above(input.plan.clone(), Scope::new(attributes, vec![]), None) }
            .into()
    }
}

fn with_column_names(input: &Resolved, names: &[String]) -> Result<Resolved> {
    match input.attributes().len() {
        _ if names.is_empty() => Ok(input.clone()),
        width if width == names.len() => Ok(renamed(input, names.iter().map(|name| Some(name.as_str())))),
        width => Err(errors::alias_count(names.len(), width)),
    }
}
