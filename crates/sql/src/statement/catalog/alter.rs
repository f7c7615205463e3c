//! `ALTER TABLE` and `ALTER VIEW`.

use favilla_common::Result;
use favilla_plan::unresolved::Name;
use favilla_plan::unresolved::catalog::{CatalogCommand, Change, ColumnChange, PartitionSpec};

use super::errors;
use crate::parser::Parser;

/// A change, or the name of one that tables of files cannot make.
type Parsed = std::result::Result<Change, &'static str>;

const HIVE_ONLY: [&str; 12] = [
    "NOT CLUSTERED",
    "CLUSTERED BY",
    "NOT SORTED",
    "SKEWED BY",
    "NOT SKEWED",
    "NOT STORED AS DIRECTORIES",
    "SET SKEWED LOCATION",
    "EXCHANGE PARTITION",
    "ARCHIVE PARTITION",
    "UNARCHIVE PARTITION",
    "TOUCH",
    "SET FILEFORMAT",
];

impl Parser<'_> {
    pub(super) fn alter(&mut self, start: usize) -> Result<CatalogCommand> {
        let is_view = self.eat_any(&["TABLE", "VIEW"]) == Some("VIEW");
        let name = self.object_name()?;
        let change = if self.eat("RENAME TO") {
            Ok(Change::Rename(self.object_name()?))
        } else if self.eat("SET TBLPROPERTIES") {
            Ok(Change::SetProperties(self.table_properties()?))
        } else if self.eat("UNSET TBLPROPERTIES") {
            self.eat("IF EXISTS");
            let keys = self.tuple(Self::property_key)?;
            self.check_unreserved(keys.iter())?;
            Ok(Change::UnsetProperties(keys))
        } else if is_view && self.eat("WITH SCHEMA") {
            Ok(Change::Binding(self.binding()?))
        } else if is_view {
            self.eat("AS");
            let (query, text) = self.query_with_text()?;
            Ok(Change::Query { query, text })
        } else {
            self.table_change(start)?
        };
        Ok(match change {
            Ok(change) => CatalogCommand::Alter { name, is_view, change },
            Err(operation) => CatalogCommand::Unavailable { name, operation: operation.into() },
        })
    }

    fn table_change(&mut self, start: usize) -> Result<Parsed> {
        let partition = self.optional_partition()?;
        if let Some(phrase) = self.eat_any(&HIVE_ONLY).or_else(|| self.eat_any(&["COMPACT", "CONCATENATE"])) {
            return Err(self.since(start, errors::not_in_spark(format_args!("ALTER TABLE {phrase}"))));
        } else if self.eat("SET LOCATION") {
            return Ok(Ok(Change::SetLocation { partition, location: self.string()? }));
        } else if self.at("SET SERDE") || self.at("SET SERDEPROPERTIES") {
            return self.serde(partition).map(Ok);
        } else if !partition.is_empty() {
            self.expect("RENAME TO")?;
            return Ok(Ok(Change::RenamePartition { from: partition, to: self.static_partition()? }));
        }
        let verbs = ["ADD", "DROP", "ALTER", "CHANGE", "RENAME COLUMN", "REPLACE COLUMNS", "RECOVER PARTITIONS"];
        let others = ["CLUSTER BY NONE", "CLUSTER BY", "DEFAULT COLLATION"];
        let verb = self.eat_any(&verbs).or_else(|| self.eat_any(&others)).ok_or_else(|| self.unexpected())?;
        Ok(Ok(match verb {
            "ADD" if self.eat_any(&["COLUMN", "COLUMNS"]).is_some() => return self.added_columns(),
            "ADD" if self.at_constraint() => return Ok(self.lacking("ADD CONSTRAINT")),
            "ADD" => self.added_partitions()?,
            "DROP" if self.eat_any(&["COLUMN", "COLUMNS"]).is_some() => {
                self.eat("IF EXISTS");
                self.listed(Self::object_name)?;
                return Ok(Err("DROP COLUMN"));
            }
            "DROP" if self.eat("CONSTRAINT") => return Ok(self.lacking("DROP CONSTRAINT")),
            "DROP" => {
                let (if_exists, partitions) = (self.eat("IF EXISTS"), self.list(Self::static_partition)?);
                self.eat("PURGE");
                Change::DropPartitions { partitions, if_exists }
            }
            "ALTER" | "CHANGE" => {
                self.eat("COLUMN");
                let changes: std::result::Result<_, _> = self.list(Self::column_change)?.into_iter().collect();
                return Ok(changes.map(Change::AlterColumns));
            }
            "RENAME COLUMN" => {
                self.object_name()?;
                self.expect("TO")?;
                self.declared_identifier()?;
                return Ok(Err(verb));
            }
            "RECOVER PARTITIONS" => Change::Repair { add: true, drop: false },
            "CLUSTER BY NONE" => Change::ClusterBy(vec![]),
            "CLUSTER BY" => Change::ClusterBy(self.clustering_columns()?),
            "DEFAULT COLLATION" => Change::DefaultCollation(self.collation()?),
            _ => return Ok(self.lacking(verb)),
        }))
    }

    fn lacking(&mut self, operation: &'static str) -> Parsed {
        self.skip_rest();
        Err(operation)
    }

    /// A list with or without parentheses.
    fn listed<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.at("(") { self.tuple(item) } else { self.list(item) }
    }

    fn serde(&mut self, partition: PartitionSpec) -> Result<Change> {
        let has_serde = self.after("SET SERDE", Self::string)?.is_some();
        let clause = if has_serde { "WITH SERDEPROPERTIES" } else { "SET SERDEPROPERTIES" };
        Ok(Change::SetOptions {
            partition,
            has_serde,
            options: self.after(clause, Self::properties)?.unwrap_or_default(),
        })
    }

    fn added_partitions(&mut self) -> Result<Change> {
        let (if_not_exists, mut partitions) = (self.eat("IF NOT EXISTS"), vec![]);
        while partitions.is_empty() || self.at("PARTITION") {
            partitions.push((self.static_partition()?, self.after("LOCATION", Self::string)?));
        }
        Ok(Change::AddPartitions { partitions, if_not_exists })
    }

    fn added_columns(&mut self) -> Result<Parsed> {
        let columns = self.listed(|parser| {
            let name = parser.object_name()?;
            let (column, lacking) = parser.column_definition(name.join("."), true)?;
            Ok(match lacking {
                _ if name.len() > 1 => Err("ADD COLUMN with qualified column"),
                _ if !column.nullable => Err("ADD COLUMN with v1 tables cannot specify NOT NULL"),
                Some(operation) => Err(operation),
                None => Ok(column),
            })
        })?;
        Ok(columns.into_iter().collect::<std::result::Result<_, _>>().map(Change::AddColumns))
    }

    fn column_change(&mut self) -> Result<std::result::Result<(Name, ColumnChange), &'static str>> {
        let (start, name) = (self.position, self.object_name()?);
        let mut change = ColumnChange::default();
        let actions =
            ["TYPE", "COMMENT", "SET DEFAULT", "DROP DEFAULT", "DROP NOT NULL", "SET NOT NULL", "FIRST", "AFTER"];
        match self.eat_any(&actions) {
            Some("TYPE") => change.data_type = Some(self.declared_type()?),
            Some("COMMENT") => change.comment = Some(Some(self.string()?)),
            Some("SET DEFAULT") => change.default = Some(Some(self.expression_text()?)),
            Some("DROP DEFAULT") => change.default = Some(None),
            Some("DROP NOT NULL") => {}
            Some("SET NOT NULL") => return Ok(Err("ALTER COLUMN ... SET NOT NULL")),
            Some(position) => {
                (position == "AFTER").then(|| self.identifier()).transpose()?;
                return Ok(Err("ALTER COLUMN ... FIRST | AFTER"));
            }
            None if self.is_terminator(0) => {
                return Err(self.since(start, errors::not_allowed("a change of a column that changes nothing")));
            }
            // Hive's form repeats the column's definition.
            None => {
                let new_name = self.declared_identifier()?;
                let (column, _) = self.column_definition(new_name, false)?;
                if self.eat_any(&["FIRST", "AFTER"]).is_some() {
                    self.skip_item();
                    return Ok(Err("ALTER COLUMN ... FIRST | AFTER"));
                }
                if name.last().is_none_or(|old| !old.eq_ignore_ascii_case(&column.name)) || !column.nullable {
                    return Err(self.since(start, errors::not_allowed("a new name or NOT NULL in CHANGE COLUMN")));
                }
                (change.data_type, change.comment) = (Some(column.data_type), column.comment.map(Some));
            }
        }
        Ok(Ok((name, change)))
    }
}
