//! Statements about databases, tables and views. Start reading at [`Parser::catalog_statement`].

mod alter;
mod clauses;
mod database;
mod delta;
mod errors;
mod in_place;
mod insert;
mod inspect;
mod table;
mod view;

pub use errors::{clustered_and_bucketed, clustered_and_partitioned};
use favilla_common::Result;
use favilla_plan::unresolved::catalog::{CatalogCommand, Change, ColumnChange, DatabaseChange, Measure};

pub use self::in_place::check_merge;
use crate::parser::Parser;

const DATABASE_WORDS: [&str; 3] = ["DATABASE", "SCHEMA", "NAMESPACE"];

impl Parser<'_> {
    /// `None`, with nothing consumed, for any other statement.
    pub(super) fn catalog_statement(&mut self) -> Result<Option<CatalogCommand>> {
        let start = self.position;
        let command = match self.delta_statement()? {
            None if self.at_modification() => Some(self.modification()?),
            None => self.definition()?,
            delta => delta,
        };
        if command.is_none() {
            self.position = start;
        }
        Ok(command)
    }

    fn definition(&mut self) -> Result<Option<CatalogCommand>> {
        let (start, verb) = (self.position, self.key(0));
        self.advance();
        let of_database = DATABASE_WORDS.contains(&self.key(0));
        Ok(Some(match (verb, self.key(0)) {
            ("CREATE", _) if of_database => self.create_database()?,
            ("ALTER", _) if of_database => self.alter_database()?,
            ("DROP", _) if of_database => self.drop_database()?,
            ("CREATE", _) => return self.create_object(start),
            ("REPLACE", "TABLE") => self.replace_table(start)?,
            ("ALTER", "TABLE" | "VIEW") => self.alter(start)?,
            ("DROP", "TABLE" | "VIEW") => {
                let is_view = self.eat_any(&["TABLE", "VIEW"]) == Some("VIEW");
                let (if_exists, name) = (self.eat("IF EXISTS"), self.object_name()?);
                let _ = is_view || self.eat("PURGE");
                CatalogCommand::Drop { name, is_view, if_exists }
            }
            ("USE", _) => {
                if of_database && self.is_name(1) {
                    self.advance();
                }
                CatalogCommand::Use(self.object_name()?)
            }
            ("SET", "CATALOG") if self.key(1) != "=" && self.key(1) != "." && !self.is_terminator(1) => {
                self.advance();
                CatalogCommand::SetCatalog(if self.at_string() { self.string()? } else { self.identifier()? })
            }
            ("SHOW", _) => return Ok(self.show_objects()?.map(CatalogCommand::Show)),
            ("DESC" | "DESCRIBE", _) => return Ok(self.describe_object(start)?.map(CatalogCommand::Describe)),
            ("TRUNCATE", "TABLE") => {
                self.advance();
                CatalogCommand::Truncate { name: self.object_name()?, partition: self.optional_partition()? }
            }
            ("ANALYZE", "TABLE" | "TABLES") => self.analyze_statement()?,
            ("MSCK", "REPAIR") | ("REPAIR", "TABLE") => self.repair()?,
            ("COMMENT", "ON") => self.comment_on()?,
            ("REFRESH", "FUNCTION") => return Ok(None),
            ("REFRESH", "TABLE") => {
                self.advance();
                CatalogCommand::Refresh(Some(self.object_name()?))
            }
            ("REFRESH", _) if !self.is_terminator(0) => {
                self.skip_rest();
                CatalogCommand::Refresh(None)
            }
            ("LOAD", "DATA") => {
                self.skip_rest();
                CatalogCommand::NeedsHive("LOAD DATA".into())
            }
            _ => return Ok(None),
        }))
    }

    fn create_object(&mut self, start: usize) -> Result<Option<CatalogCommand>> {
        let replace = self.eat("OR REPLACE");
        let global = self.eat("GLOBAL");
        let temporary = self.eat_any(&["TEMP", "TEMPORARY"]).is_some();
        match self.key(0) {
            "VIEW" if temporary || !global => self.create_view(start, replace, temporary.then_some(global)).map(Some),
            "TABLE" if replace && !temporary && !global => self.replace_table(start).map(Some),
            "TABLE" | "EXTERNAL" if !replace && !global => self.create_table(start, temporary).map(Some),
            _ => Ok(None),
        }
    }

    fn analyze_statement(&mut self) -> Result<CatalogCommand> {
        let all = self.eat_any(&["TABLE", "TABLES"]) == Some("TABLES");
        let name = if all { self.optional_container()? } else { self.object_name()? };
        let partition = if !all && self.at("PARTITION") { self.partition_spec()? } else { vec![] };
        self.expect("COMPUTE STATISTICS")?;
        let measure = if self.eat("NOSCAN") {
            Measure::Bytes
        } else if !all && self.eat("FOR ALL COLUMNS") {
            Measure::Columns(vec![])
        } else if !all && self.eat("FOR COLUMNS") {
            Measure::Columns(self.list(Self::declared_identifier)?)
        } else if self.is_name(0) {
            return Err(self.here(errors::expected_noscan(self.key(0))));
        } else {
            Measure::Rows
        };
        Ok(match all {
            true => CatalogCommand::AnalyzeTables { database: name, measure },
            false => CatalogCommand::Analyze { name, partition, measure },
        })
    }

    fn repair(&mut self) -> Result<CatalogCommand> {
        self.eat("REPAIR");
        self.expect("TABLE")?;
        let name = self.object_name()?;
        let action = self.eat_any(&["ADD PARTITIONS", "DROP PARTITIONS", "SYNC PARTITIONS"]).unwrap_or("ADD");
        let change = Change::Repair { add: !action.starts_with("DROP"), drop: !action.starts_with("ADD") };
        Ok(CatalogCommand::Alter { name, is_view: false, change })
    }

    fn comment_on(&mut self) -> Result<CatalogCommand> {
        self.expect("ON")?;
        let object = self.eat_any(&["TABLE", "COLUMN", "DATABASE", "SCHEMA", "NAMESPACE"]);
        let object = object.ok_or_else(|| self.unexpected())?;
        let mut name = self.object_name()?;
        let columns = match object {
            "COLUMN" if name.len() > 1 => vec![(name.split_off(name.len() - 1), self.comment_value()?)],
            "COLUMN" => return Err(self.unexpected()),
            "TABLE" if self.eat("COLUMN") => {
                self.tuple(|parser| Ok((parser.object_name()?, parser.comment_value()?)))?
            }
            "TABLE" => {
                return Ok(CatalogCommand::Alter {
                    name,
                    is_view: false,
                    change: Change::Comment(self.comment_value()?),
                });
            }
            _ => {
                let change = DatabaseChange::Comment(self.comment_value()?.unwrap_or_default());
                return Ok(CatalogCommand::AlterDatabase { name, change });
            }
        };
        let change = |(column, comment)| (column, ColumnChange { comment: Some(comment), ..Default::default() });
        let change = Change::AlterColumns(columns.into_iter().map(change).collect());
        Ok(CatalogCommand::Alter { name, is_view: false, change })
    }

    fn comment_value(&mut self) -> Result<Option<String>> {
        self.expect("IS")?;
        if self.eat("NULL") { Ok(None) } else { self.string().map(Some) }
    }
}
