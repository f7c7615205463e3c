//! `SHOW` and `DESCRIBE`. Each rule gives `None`, with nothing read, for a form that has no statement.

use favilla_common::errors::unsupported;
use favilla_common::{Options, Result};
use favilla_plan::unresolved::{Name, RelationKind, Statement};

use crate::lexer::Kind;
use crate::parser::Parser;

impl Parser<'_> {
    pub(super) fn show(&mut self) -> Result<Option<Statement>> {
        let start = self.position;
        self.expect("SHOW")?;
        let scope = if self.key(1) == "FUNCTIONS" { self.eat_any(&["ALL", "SYSTEM", "USER"]) } else { None };
        let objects = ["DATABASES", "SCHEMAS", "NAMESPACES", "TABLES", "VIEWS", "COLUMNS", "FUNCTIONS"];
        let Some(object) = self.eat_any(&objects) else {
            self.position = start;
            return Ok(None);
        };
        let container = self.container()?;
        Ok(Some(match object {
            "TABLES" => Statement::ShowTables { database: container, pattern: self.pattern()? },
            "VIEWS" => Statement::ShowViews { database: container, pattern: self.pattern()? },
            "COLUMNS" => {
                let table = container.ok_or_else(|| self.unexpected())?;
                let database = self.container()?.filter(|_| table.len() == 1).unwrap_or_default();
                Statement::ShowColumns { table: [database, table].concat() }
            }
            _ if container.is_some() => return Err(self.since(start, unsupported(format_args!("SHOW {object} IN")))),
            "FUNCTIONS" => Statement::ShowFunctions { builtin: scope != Some("USER"), pattern: self.pattern()? },
            _ => Statement::ShowDatabases { pattern: self.pattern()? },
        }))
    }

    fn container(&mut self) -> Result<Option<Name>> {
        self.eat_any(&["FROM", "IN"]).map(|_| self.object_name()).transpose()
    }

    fn pattern(&mut self) -> Result<Option<String>> {
        if !self.eat("LIKE") && self.is_terminator(0) {
            return Ok(None);
        }
        if self.is_name(0) { Ok(self.name()?.pop()) } else { self.string().map(Some) }
    }

    pub(super) fn describe(&mut self) -> Result<Option<Statement>> {
        let others = ["DATABASE", "SCHEMA", "NAMESPACE", "CATALOG", "PROCEDURE", "HISTORY", "DETAIL"];
        if others.contains(&self.key(1)) && !self.is_terminator(2) && self.key(2) != "." {
            return Ok(None);
        }
        self.advance();
        if !self.is_terminator(1) && self.eat("FUNCTION") {
            return self.describe_function().map(Some);
        }
        if self.eat_operator("QUERY") || self.at("(") || (self.starts_query(0) && !self.at("TABLE")) {
            return Ok(Some(Statement::Describe(self.query()?)));
        }
        self.eat_operator("TABLE");
        // Spark adds no details for a temporary view, so these two change nothing.
        let _ = self.eat_operator("EXTENDED") || self.eat_operator("FORMATTED");
        let start = self.position;
        let name = self.object_name()?;
        self.refuse(&[("PARTITION (", "DESCRIBE of a partition"), ("AS JSON", "DESCRIBE .. AS JSON")])?;
        if self.is_name(0) {
            return Err(self.here(unsupported("DESCRIBE of one column")));
        }
        Ok(Some(Statement::Describe(
            self.relation_from(start, RelationKind::Table { name, options: Options::default() }),
        )))
    }

    fn describe_function(&mut self) -> Result<Statement> {
        let extended = !self.is_terminator(1) && self.eat("EXTENDED");
        let name = match self.kind(0) {
            Kind::String => self.string()?,
            Kind::Symbol => {
                let mut operator = String::new();
                while self.kind(0) == Kind::Symbol && !self.at(";") {
                    operator.push_str(self.advance());
                }
                operator
            }
            _ => self.name()?.join("."),
        };
        Ok(Statement::DescribeFunction { name, extended })
    }
}
