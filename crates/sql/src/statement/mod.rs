//! Statements. Start reading at [`Parser::statement`].

mod inspect;
mod set;
mod unsupported;
mod view;

use favilla_common::Result;
use favilla_common::errors::unsupported;
use favilla_plan::unresolved::{ExplainMode, Statement};

use crate::parser::Parser;

impl Parser<'_> {
    pub fn statement(&mut self) -> Result<Statement> {
        let statement = self.bare_statement()?;
        while self.eat(";") {}
        Ok(statement)
    }

    fn bare_statement(&mut self) -> Result<Statement> {
        let supported = match self.key(0) {
            "SELECT" | "WITH" | "VALUES" | "FROM" | "TABLE" | "MAP" | "REDUCE" | "(" => {
                Some(Statement::Query(self.query()?))
            }
            "EXPLAIN" => Some(self.explain()?),
            "CREATE" => self.create_temp_view()?,
            "DROP" => self.drop()?,
            "SET" => self.set()?,
            "RESET" => Some(self.reset()?),
            "USE" => Some(self.use_namespace()?),
            "SHOW" => self.show()?,
            "DESC" | "DESCRIBE" => self.describe()?,
            _ => None,
        };
        supported.ok_or_else(|| self.unknown_statement())
    }

    fn explain(&mut self) -> Result<Statement> {
        self.expect("EXPLAIN")?;
        self.refuse(&[("LOGICAL", "EXPLAIN LOGICAL")])?;
        let mode = match self.eat_any(&["EXTENDED", "FORMATTED", "COST", "CODEGEN"]) {
            None => ExplainMode::Simple,
            Some("EXTENDED") => ExplainMode::Extended,
            Some("FORMATTED") => ExplainMode::Formatted,
            Some("COST") => ExplainMode::Cost,
            Some(_) => ExplainMode::Codegen,
        };
        let start = self.position;
        match self.nested(Self::bare_statement)? {
            Statement::Query(query) => Ok(Statement::Explain { query, mode }),
            _ => Err(self.since(start, unsupported("EXPLAIN of a command"))),
        }
    }

    fn use_namespace(&mut self) -> Result<Statement> {
        self.expect("USE")?;
        if self.is_name(1) {
            self.eat_any(&["DATABASE", "SCHEMA", "NAMESPACE"]);
        }
        Ok(Statement::Use { name: self.object_name()? })
    }
}
