//! `CREATE TEMPORARY VIEW` and `DROP`.

use favilla_common::Result;
use favilla_plan::ReadRequest;
use favilla_plan::unresolved::{Statement, ViewSource};

use crate::errors;
use crate::parser::Parser;

impl Parser<'_> {
    /// `None`, with nothing read, for any other `CREATE`.
    pub(super) fn create_temp_view(&mut self) -> Result<Option<Statement>> {
        let start = self.position;
        self.expect("CREATE")?;
        let replace = self.eat("OR REPLACE");
        let global = self.eat("GLOBAL");
        if self.eat_any(&["TEMP VIEW", "TEMPORARY VIEW"]).is_none() {
            self.position = start;
            return Ok(None);
        }
        let if_not_exists = self.eat("IF NOT EXISTS");
        let mut qualifier = self.object_name()?;
        let name = qualifier.split_off(qualifier.len() - 1);
        let is_in_session = ["", "session", "system.session"].contains(&qualifier.join(".").to_lowercase().as_str());
        if if_not_exists {
            let error =
                if replace { errors::replace_if_not_exists(&name[0]) } else { errors::temp_view_if_not_exists() };
            return Err(self.since(start, error));
        } else if !is_in_session {
            return Err(self.since(start, errors::qualified_temp_view("VIEW", &name[0], qualifier)));
        }
        let after_columns = if self.at("(") { self.past_group(0) } else { 0 };
        let source = if self.key(after_columns) == "USING" { self.view_files()? } else { self.view_query()? };
        Ok(Some(Statement::CreateTempView { name, global, replace, if_not_exists, source }))
    }

    fn view_files(&mut self) -> Result<ViewSource> {
        let schema = self.at("(").then(|| self.parenthesized(Self::columns)).transpose()?.map(Into::into);
        self.expect("USING")?;
        let format = Some(self.object_name()?.join("."));
        let mut options = self.after("OPTIONS", Self::options)?.unwrap_or_default();
        let paths = options.remove("path").into_iter().collect();
        Ok(ViewSource::Files(ReadRequest { format, paths, schema, options }))
    }

    fn view_query(&mut self) -> Result<ViewSource> {
        let column = |parser: &mut Self| {
            let name = parser.declared_identifier()?;
            parser.refuse(&[("COMMENT", "comments on a view's columns")])?;
            Ok(name)
        };
        let columns = if self.at("(") { self.tuple(column)? } else { Vec::new() };
        // Nothing shows a temporary view's own comment.
        self.after("COMMENT", Self::string)?;
        self.refuse(&[("TBLPROPERTIES", "properties of a temporary view"), ("DEFAULT COLLATION", "collations")])?;
        self.expect("AS")?;
        Ok(ViewSource::Query { query: self.query()?, columns })
    }

    /// `None`, with nothing read, for any other `DROP`.
    pub(super) fn drop(&mut self) -> Result<Option<Statement>> {
        let Some(phrase) = self.eat_any(&["DROP VIEW", "DROP TABLE"]) else { return Ok(None) };
        let if_exists = self.eat("IF EXISTS");
        let name = self.object_name()?;
        if phrase == "DROP VIEW" {
            return Ok(Some(Statement::DropView { name, if_exists }));
        }
        self.eat("PURGE");
        Ok(Some(Statement::DropTable { name, if_exists }))
    }
}
