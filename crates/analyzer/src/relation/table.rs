//! Names of relations: tables, views, ``format.`path` `` and aliases.

use std::sync::Arc;

use favilla_common::errors::{table_not_found, unsupported};
use favilla_common::{Options, Result};
use favilla_plan::ReadRequest;
use favilla_plan::unresolved::delta::reads_history;
use favilla_plan::unresolved::{Name, Relation, RelationKind};

use super::columns::renamed;
use crate::View;
use crate::analyzer::Analyzer;
use crate::errors;
use crate::resolved::{Parts, Resolved};
use crate::scope::Scope;
use crate::settings::RUN_SQL_ON_FILES;

/// The formats that Spark can query by path. The host refuses those that it cannot read.
const FILE_FORMATS: [&str; 9] = ["parquet", "csv", "json", "orc", "text", "avro", "xml", "binaryfile", "delta"];

impl Analyzer<'_> {
    pub(super) fn table(&mut self, name: &Name, options: &Options) -> Result<Resolved> {
        if let Some(cte) = self.cte(name)? {
            if reads_history(options) {
                return Err(unsupported("time travel in a CTE"));
            }
            return Ok(self.sealed(&cte, name));
        }
        match self.host.view(name, options)? {
            Some(View { analyzed, qualifier }) => {
                let (relation, lineage) = (analyzed.resolved.detached(), &analyzed.resolved.lineage);
                let is_table = lineage.plan_id.is_none() && lineage.inputs.is_empty();
                Ok(if is_table { self.qualified(&relation, &qualifier) } else { self.sealed(&relation, &qualifier) })
            }
            None => self.files(name, options),
        }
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

    /// A view or a CTE under its name, which hides all but its visible columns.
    fn sealed(&self, input: &Resolved, name: &Name) -> Resolved {
        let named = self.qualified(input, name);
        if named.scope.hidden.is_empty() {
            return named;
        }
        Parts { scope: Scope::new(named.attributes().clone(), vec![]).into(), ..named.parts() }.into()
    }

    /// `input` under a name, which hides all but its visible columns and the `_metadata` of its files.
    pub(super) fn qualified(&self, input: &Resolved, name: &Name) -> Resolved {
        let qualifier: Arc<[String]> = name.as_slice().into();
        let attributes =
            input.attributes().iter().map(|attribute| attribute.with_qualifier(qualifier.clone())).collect();
        let is_named = |hinted: &Name| {
            hinted.len() <= name.len() && hinted.iter().rev().zip(name.iter().rev()).all(|(a, b)| self.same_name(a, b))
        };
        let hinted =
            self.hinted_tables.iter().filter(|(hinted, _)| is_named(hinted)).map(|(_, strategy)| *strategy).next();
        let scope = Scope::new(attributes, input.scope.file_metadata(&qualifier));
        Parts { hint: hinted.or(input.hint), ..input.above(input.plan.clone(), scope, None) }.into()
    }
}

pub(super) fn with_column_names(input: &Resolved, names: &[String]) -> Result<Resolved> {
    match input.attributes().len() {
        _ if names.is_empty() => Ok(input.clone()),
        width if width == names.len() => Ok(renamed(input, names.iter().map(|name| Some(name.as_str())))),
        width => Err(errors::alias_count(names.len(), width)),
    }
}
