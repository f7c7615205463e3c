//! Statements. Start reading at [`Parser::statement`].

mod cache;
mod catalog;
mod function;
mod set;
mod unsupported;
mod variable;

pub use catalog::{clustered_and_bucketed, clustered_and_partitioned};
use favilla_common::Result;
use favilla_common::errors::unsupported;
use favilla_plan::unresolved::routine::RoutineCommand;
use favilla_plan::unresolved::{ExplainMode, Statement};

pub use self::catalog::check_merge;
use crate::errors;
use crate::parser::Parser;

impl Parser<'_> {
    pub fn statement(&mut self) -> Result<Statement> {
        let statement = match self.at("BEGIN") {
            true => Statement::Routine(Box::new(RoutineCommand::Script(self.script()?))),
            false => self.bare_statement()?,
        };
        while self.eat(";") {}
        Ok(statement)
    }

    pub fn bare_statement(&mut self) -> Result<Statement> {
        if let Some(command) = self.routine_statement()? {
            return Ok(Statement::Routine(Box::new(command)));
        }
        if let Some(command) = self.catalog_statement()? {
            return Ok(Statement::Catalog(Box::new(command)));
        }
        let supported = match self.key(0) {
            "SELECT" | "WITH" | "VALUES" | "FROM" | "TABLE" | "MAP" | "REDUCE" | "(" => {
                Some(Statement::Query(self.query()?))
            }
            "CACHE" | "UNCACHE" | "CLEAR" => Some(Statement::Cache(self.cache_command()?)),
            "EXPLAIN" => Some(self.explain()?),
            "SET" => self.set()?,
            "RESET" => Some(self.reset()?),
            _ => None,
        };
        supported.ok_or_else(|| self.unknown_statement())
    }

    /// `None`, with nothing read, for a statement that is not about variables or functions.
    fn routine_statement(&mut self) -> Result<Option<RoutineCommand>> {
        let has_third_word = !self.is_terminator(2) && !matches!(self.key(2), "." | "=" | ":");
        let command = match (self.key(0), self.key(1)) {
            ("DECLARE", _) if self.at_cursor_declaration() => Err(self.here(errors::cursor_outside_script())),
            ("OPEN" | "FETCH" | "CLOSE", _) if self.is_name(1) => Err(self.here(errors::cursor_outside_script())),
            ("DECLARE", _) => self.declaration().map(RoutineCommand::Declare),
            ("CREATE", _) => return self.create_function(),
            ("SHOW", second) if second == "FUNCTIONS" || self.key(2) == "FUNCTIONS" && second != "TBLPROPERTIES" => {
                self.show_functions()
            }
            ("DROP", "TEMP" | "TEMPORARY") if matches!(self.key(2), "VAR" | "VARIABLE" | "FUNCTION") => {
                let is_function = self.key(2) == "FUNCTION";
                self.position += 3;
                if is_function { self.drop_function(true) } else { self.drop_variable() }
            }
            ("DROP", "FUNCTION") => self.skipping(2).drop_function(false),
            ("EXECUTE", "IMMEDIATE") => self.skipping(2).execute_immediate(),
            ("SET", "VAR" | "VARIABLE") if has_third_word => self.skipping(2).assignments(),
            ("DESC" | "DESCRIBE", "FUNCTION") if !self.is_terminator(2) && self.key(2) != "." => {
                self.skipping(2).describe_function()
            }
            ("REFRESH", "FUNCTION") if has_third_word => {
                self.skipping(2).object_name().map(RoutineCommand::RefreshFunction)
            }
            _ => return Ok(None),
        };
        command.map(Some)
    }

    fn skipping(&mut self, keywords: usize) -> &mut Self {
        self.position += keywords;
        self
    }

    fn explain(&mut self) -> Result<Statement> {
        self.expect("EXPLAIN")?;
        if self.at("LOGICAL") {
            return Err(self.here(errors::not_in_spark("EXPLAIN LOGICAL")));
        }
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
}
