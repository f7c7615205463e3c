//! Delta Lake's own statements.

use favilla_common::Result;
use favilla_plan::unresolved::Name;
use favilla_plan::unresolved::catalog::CatalogCommand;
use favilla_plan::unresolved::delta::{Condition, DeltaAction, DeltaCommand};

use crate::lexer::Kind;
use crate::parser::Parser;

const VERBS: [&str; 9] = [
    "OPTIMIZE",
    "REORG TABLE",
    "VACUUM",
    "RESTORE",
    "CONVERT TO DELTA",
    "DESCRIBE HISTORY",
    "DESC HISTORY",
    "DESCRIBE DETAIL",
    "DESC DETAIL",
];

impl Parser<'_> {
    /// `None` for any other statement.
    pub(super) fn delta_statement(&mut self) -> Result<Option<CatalogCommand>> {
        let start = self.position;
        let Some(verb) = self.eat_any(&VERBS) else { return Ok(None) };
        // A table may be named `history`.
        if verb.starts_with("DESC") && (self.is_terminator(0) || self.at(".")) {
            self.position = start;
            return Ok(None);
        } else if verb == "RESTORE" {
            self.eat("TABLE");
        }
        let name = self.table_or_path()?;
        let action = match verb {
            "OPTIMIZE" => {
                let condition = self.where_clause()?;
                let z_order = self.after("ZORDER BY", |parser| parser.listed(Self::object_name))?;
                DeltaAction::Optimize { condition, z_order: z_order.unwrap_or_default() }
            }
            "REORG TABLE" => {
                let condition = self.where_clause()?;
                self.expect("APPLY ( PURGE )")?;
                DeltaAction::Purge { condition }
            }
            "VACUUM" => self.vacuum()?,
            "RESTORE" => {
                self.eat("TO");
                DeltaAction::Restore(self.version_clause()?.ok_or_else(|| self.unexpected())?)
            }
            "CONVERT TO DELTA" => {
                self.eat("NO STATISTICS");
                let column = |parser: &mut Self| {
                    let name = parser.declared_identifier()?;
                    Ok(parser.column_definition(name, false)?.column)
                };
                let partitions = self.after("PARTITIONED BY", |parser| parser.tuple(column))?;
                DeltaAction::Convert { partitions: partitions.unwrap_or_default() }
            }
            _ if verb.ends_with("HISTORY") => DeltaAction::History { limit: self.after("LIMIT", Self::unsigned)? },
            _ => DeltaAction::Detail,
        };
        Ok(Some(DeltaCommand { name, action, otherwise: None }.into()))
    }

    fn table_or_path(&mut self) -> Result<Name> {
        if !self.at_string() {
            return self.object_name();
        }
        let path = self.string()?;
        Ok(vec!["delta".into(), if path.contains('/') { path } else { format!("./{path}") }])
    }

    pub(super) fn where_clause(&mut self) -> Result<Condition> {
        self.after("WHERE", |parser| parser.written(Self::expression))
    }

    fn vacuum(&mut self) -> Result<DeltaAction> {
        self.refuse(&[("USING INVENTORY", "VACUUM with an inventory")])?;
        let (mut hours, mut dry_run) = (None, false);
        self.unordered_clauses(&["FULL", "LITE", "RETAIN", "DRY RUN"], |parser, clause| {
            dry_run |= clause == "DRY RUN";
            if clause == "RETAIN" {
                let sign = if parser.eat("-") { -1.0 } else { 1.0 };
                let number = parser.spelling().parse::<f64>().ok().filter(|_| parser.kind(0) == Kind::Number);
                hours = Some(sign * number.ok_or_else(|| parser.unexpected())?);
                parser.advance();
                parser.expect("HOURS")?;
            }
            Ok(())
        })?;
        Ok(DeltaAction::Vacuum { hours, dry_run })
    }
}
