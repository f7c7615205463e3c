//! `ALTER TABLE` and `ALTER VIEW`.

use favilla_common::Result;
use favilla_plan::unresolved::Name;
use favilla_plan::unresolved::catalog::{CatalogCommand, Change, ColumnChange, PartitionSpec};
use favilla_plan::unresolved::delta::{Alteration, DeltaAction, DeltaCommand, Position};

use super::clauses::Declaration;
use super::errors;
use crate::parser::Parser;

/// A change, or one that a table of plain files makes differently or not at all.
type Parsed<T = Change> = std::result::Result<T, Special>;

struct Special {
    /// What a table of plain files does, or the name of what it cannot do.
    plain: std::result::Result<Change, &'static str>,
    delta: Option<Alteration>,
}

fn only_delta<T>(operation: &'static str, alteration: Alteration) -> Parsed<T> {
    Err(Special { plain: Err(operation), delta: Some(alteration) })
}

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
        let Special { plain, delta } =
            change.map_or_else(|special| special, |change| Special { plain: Ok(change), delta: None });
        let plain = match plain {
            Ok(change) => CatalogCommand::Alter { name: name.clone(), is_view, change },
            Err(operation) => CatalogCommand::Unavailable { name: name.clone(), operation: operation.into() },
        };
        Ok(match delta {
            Some(alteration) => {
                DeltaCommand { name, action: DeltaAction::Alter(alteration), otherwise: Some(plain) }.into()
            }
            None => plain,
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
            "ADD" if self.at("CONSTRAINT") && self.key(2) == "CHECK" => {
                self.advance();
                let name = self.identifier()?;
                self.advance();
                let check = self.parenthesized(Self::expression_text)?;
                self.eat("ENFORCED");
                self.eat_any(&["RELY", "NORELY"]);
                return Ok(only_delta("ADD CONSTRAINT", Alteration::AddConstraint { name, check }));
            }
            "ADD" if self.at_constraint() => return Ok(self.lacking("ADD CONSTRAINT")),
            "ADD" => self.added_partitions()?,
            "DROP" if self.eat_any(&["COLUMN", "COLUMNS"]).is_some() => {
                let (if_exists, columns) = (self.eat("IF EXISTS"), self.listed(Self::object_name)?);
                return Ok(only_delta("DROP COLUMN", Alteration::DropColumns { columns, if_exists }));
            }
            "DROP" if self.eat("CONSTRAINT") => {
                let (if_exists, name) = (self.eat("IF EXISTS"), self.identifier()?);
                self.eat_any(&["RESTRICT", "CASCADE"]);
                return Ok(only_delta("DROP CONSTRAINT", Alteration::DropConstraint { name, if_exists }));
            }
            "DROP" if self.eat("FEATURE") => return Ok(self.lacking("DROP FEATURE")),
            "DROP" => {
                let (if_exists, partitions) = (self.eat("IF EXISTS"), self.list(Self::static_partition)?);
                self.eat("PURGE");
                Change::DropPartitions { partitions, if_exists }
            }
            "ALTER" | "CHANGE" => {
                self.eat("COLUMN");
                let changes = self.list(Self::column_change)?;
                let is_alone = changes.len() == 1;
                let changes: Parsed<_> = changes.into_iter().collect();
                let changes =
                    changes.map_err(|special| Special { delta: special.delta.filter(|_| is_alone), ..special });
                return Ok(changes.map(Change::AlterColumns));
            }
            "RENAME COLUMN" => {
                let column = self.object_name()?;
                self.expect("TO")?;
                return Ok(only_delta(verb, Alteration::RenameColumn { column, to: self.declared_identifier()? }));
            }
            "RECOVER PARTITIONS" => Change::Repair { add: true, drop: false },
            "CLUSTER BY NONE" => Change::ClusterBy(vec![]),
            "CLUSTER BY" => Change::ClusterBy(self.clustering_columns()?),
            "DEFAULT COLLATION" => Change::DefaultCollation(self.collation()?),
            _ => return Ok(self.lacking(verb)),
        }))
    }

    fn lacking<T>(&mut self, operation: &'static str) -> Parsed<T> {
        self.skip_rest();
        Err(Special { plain: Err(operation), delta: None })
    }

    /// A list with or without parentheses.
    pub(super) fn listed<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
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
            let mut parent = parser.object_name()?;
            let declaration = parser.column_definition(parent.pop().unwrap_or_default(), true)?;
            Ok((parent, declaration))
        })?;
        // Spark takes a position for a table of plain files, and appends the column all the same.
        let plain = |(parent, Declaration { column, lacking, .. }): &(Name, Declaration)| match lacking {
            _ if !parent.is_empty() => Err("ADD COLUMN with qualified column"),
            _ if !column.nullable => Err("ADD COLUMN with v1 tables cannot specify NOT NULL"),
            Some(operation) => Err(*operation),
            None => Ok(column.clone()),
        };
        let plain = columns.iter().map(plain).collect::<std::result::Result<_, _>>().map(Change::AddColumns);
        let placed = |(parent, added): (Name, Declaration)| {
            added.lacking.is_none().then_some((parent, added.column, added.position))
        };
        Ok(Err(Special {
            plain,
            delta: columns.into_iter().map(placed).collect::<Option<_>>().map(Alteration::AddColumns),
        }))
    }

    fn column_change(&mut self) -> Result<Parsed<(Name, ColumnChange)>> {
        let (start, name) = (self.position, self.object_name()?);
        let mut change = ColumnChange::default();
        let actions =
            ["TYPE", "COMMENT", "SET DEFAULT", "DROP DEFAULT", "DROP NOT NULL", "SET NOT NULL", "FIRST", "AFTER"];
        match self.eat_any(&actions) {
            Some("TYPE") => change.data_type = Some(self.declared_type()?),
            Some("COMMENT") => change.comment = Some(Some(self.string()?)),
            Some("SET DEFAULT") => change.default = Some(Some(self.expression_text()?)),
            Some("DROP DEFAULT") => change.default = Some(None),
            Some("DROP NOT NULL") => change.allows_null = true,
            Some("SET NOT NULL") => return Ok(self.lacking("ALTER COLUMN ... SET NOT NULL")),
            Some(position) => {
                let to = if position == "AFTER" { Position::After(self.identifier()?) } else { Position::First };
                return Ok(only_delta("ALTER COLUMN ... FIRST | AFTER", Alteration::MoveColumn { column: name, to }));
            }
            None if self.is_terminator(0) => {
                return Err(self.since(start, errors::not_allowed("a change of a column that changes nothing")));
            }
            // Hive's form repeats the column's definition.
            None => {
                let new_name = self.declared_identifier()?;
                let column = self.column_definition(new_name, false)?.column;
                if self.eat_any(&["FIRST", "AFTER"]).is_some() {
                    return Ok(self.lacking("ALTER COLUMN ... FIRST | AFTER"));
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
