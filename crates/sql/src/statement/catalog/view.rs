//! `CREATE VIEW`.

use favilla_common::Result;
use favilla_plan::unresolved::catalog::{Binding, CatalogCommand, CreateView, Properties, ViewScope};
use favilla_plan::unresolved::{Name, Relation};
use favilla_plan::{ReadRequest, SaveMode};

use super::errors;
use crate::parser::Parser;

impl Parser<'_> {
    /// For a temporary view, `global` says which kind it is.
    pub(super) fn create_view(&mut self, start: usize, replace: bool, global: Option<bool>) -> Result<CatalogCommand> {
        self.expect("VIEW")?;
        let (if_not_exists, mut name) = (self.eat("IF NOT EXISTS"), self.object_name()?);
        if if_not_exists && replace {
            return Err(self.since(start, errors::replace_if_not_exists(name.join("."))));
        }
        if let Some(global) = global {
            let qualifier: Name = name.drain(..name.len() - 1).collect();
            if if_not_exists {
                return Err(self.since(start, errors::temp_view_if_not_exists()));
            } else if !["", "session", "system.session"].contains(&qualifier.join(".").to_lowercase().as_str()) {
                return Err(self.since(start, errors::qualified_temp_view("VIEW", &name[0], qualifier)));
            } else if self.key(if self.at("(") { self.past_group(0) } else { 0 }) == "USING" {
                return Ok(CatalogCommand::CreateFileView { name, global, replace, files: self.files_of_view()? });
            }
        }
        let column = |parser: &mut Self| Ok((parser.declared_identifier()?, parser.after("COMMENT", Self::string)?));
        let columns = if self.at("(") { self.tuple(column)? } else { vec![] };
        let (mut comment, mut properties, mut binding, mut default_collation) = (None, Properties::new(), None, None);
        let clauses = ["COMMENT", "TBLPROPERTIES", "WITH SCHEMA", "DEFAULT COLLATION", "PARTITIONED ON"];
        self.unordered_clauses(&clauses, |parser, clause| {
            match clause {
                "COMMENT" => comment = Some(parser.string()?),
                "TBLPROPERTIES" if global.is_some() => {
                    return Err(parser.since(start, errors::not_in_spark("CREATE TEMPORARY VIEW ... TBLPROPERTIES")));
                }
                "TBLPROPERTIES" => properties = parser.properties()?,
                "WITH SCHEMA" if global.is_some() => return Err(parser.since(start, errors::temp_view_binding())),
                "WITH SCHEMA" => binding = Some(parser.binding()?),
                "DEFAULT COLLATION" => default_collation = Some(parser.collation()?),
                _ => return Err(parser.since(start, errors::not_in_spark("CREATE VIEW ... PARTITIONED ON"))),
            }
            Ok(())
        })?;
        self.expect("AS")?;
        let (query, text) = self.query_with_text()?;
        let scope = match global {
            None => ViewScope::Permanent,
            Some(false) => ViewScope::Session,
            Some(true) => ViewScope::Global,
        };
        let mode = match (replace, if_not_exists) {
            (true, _) => SaveMode::Overwrite,
            (_, true) => SaveMode::Ignore,
            _ => SaveMode::ErrorIfExists,
        };
        let view =
            CreateView { name, scope, mode, columns, comment, properties, binding, default_collation, query, text };
        Ok(CatalogCommand::CreateView(view))
    }

    pub(super) fn query_with_text(&mut self) -> Result<(Relation, String)> {
        let start = self.position;
        Ok((self.query()?, self.text_from(start).into()))
    }

    /// What follows `WITH SCHEMA`.
    pub(super) fn binding(&mut self) -> Result<Binding> {
        let modes = [
            ("BINDING", Binding::Binding),
            ("COMPENSATION", Binding::Compensation),
            ("TYPE EVOLUTION", Binding::TypeEvolution),
            ("EVOLUTION", Binding::Evolution),
        ];
        let mode = modes.into_iter().find(|(phrase, _)| self.eat(phrase));
        mode.map(|(_, mode)| mode).ok_or_else(|| self.unexpected())
    }

    fn files_of_view(&mut self) -> Result<ReadRequest> {
        let schema = self.at("(").then(|| self.parenthesized(Self::columns)).transpose()?.map(Into::into);
        self.expect("USING")?;
        let format = Some(self.object_name()?.join("."));
        let mut options = self.after("OPTIONS", Self::options)?.unwrap_or_default();
        let paths = options.remove("path").into_iter().collect();
        Ok(ReadRequest { format, paths, schema, options })
    }
}
