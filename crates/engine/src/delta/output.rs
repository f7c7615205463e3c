//! Turns the rows of a command into a table's new files: its data files and its change files, in one query.

use std::sync::{Arc, OnceLock};

use favilla_analyzer::Analyzed;
use favilla_analyzer::writing::Destination;
use favilla_common::{DataType, Field, Result};
use favilla_delta::changes::{CHANGE_FOLDER, CHANGE_TYPE};
use favilla_delta::format::VIOLATION;
use favilla_delta::properties::INDEXED_COLUMNS;
use favilla_delta::{Definition, LogFile, Transaction, schema};
use favilla_plan::unresolved::{Expr, Relation, RelationKind};
use favilla_plan::{Partitioning, WriteRequest};
use itertools::Itertools;

use super::Target;
use super::build::{Build, call, null, string, union};
use super::checks::{Check, as_stored};
use crate::Context;

/// Rows with the table's columns and types.
pub struct Branch {
    pub rows: Relation,
    pub checks: Vec<Check>,
    /// False for rows that only the change files get.
    pub is_data: bool,
    /// What the change files say about the rows.
    pub change: Option<&'static str>,
}

#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub has_change_files: bool,
    /// Whether the rows are so few that one task should write them all.
    pub is_small: bool,
}

/// How the columns of a query find those of the table.
#[derive(Clone, Copy)]
pub struct Matching<'a> {
    pub by_name: bool,
    pub listed: &'a [String],
    pub constants: &'a [(usize, Option<String>)],
}

pub const BY_NAME: Matching = Matching { by_name: true, listed: &[], constants: &[] };

impl Branch {
    /// Rows of the table that stay as they are.
    pub fn kept(rows: Relation) -> Self {
        Self { rows, checks: vec![], is_data: true, change: None }
    }
}

impl Context {
    /// Casts the rows to the table's types. Columns and fields that they lack are NULL.
    pub(super) fn cast_to_table(
        &self,
        target: &Target,
        definition: &Definition,
        query: &Relation,
        Matching { by_name, listed, constants }: Matching,
    ) -> Result<Analyzed> {
        let columns = self.column_definitions(&schema::nullable(&schema::visible(&definition.schema)));
        self.fit(|fitter| {
            fitter.fills_fields = true;
            fitter.insert(query, &Destination { table: &target.name, columns: &columns, constants, listed, by_name })
        })
    }

    /// Rows that are new to the table: they get its types and its generated values, and have to pass its checks.
    pub(super) fn new_rows(
        &self,
        target: &Target,
        definition: &Definition,
        query: &Relation,
        matching: Matching,
        change: &'static str,
    ) -> Result<Branch> {
        let mut rows = self.cast_to_table(target, definition, query, matching)?.relation();
        let given: Option<Vec<Field>> = match matching {
            Matching { by_name: true, .. } => Some(self.analyze(query)?.schema().to_vec()),
            Matching { listed: [], .. } => None,
            Matching { listed, .. } => {
                Some(listed.iter().map(|name| Field::new(&**name, DataType::Null, true)).collect())
            }
        };
        let is_given = |column: &Field| {
            given.as_ref().is_none_or(|given| schema::position(given, &column.name).is_some())
                || matching.constants.iter().any(|(at, _)| definition.schema[*at].name == column.name)
        };
        let mut items = vec![];
        for column in definition.schema.iter().filter(|column| !is_given(column)) {
            items.extend(self.generation(column)?.map(|value| value.alias(&column.name)));
        }
        if !items.is_empty() {
            rows = RelationKind::WithColumns { input: rows, items }.into();
        }
        Ok(Branch { rows, checks: self.checks(definition, is_given)?, is_data: true, change: Some(change) })
    }

    /// Writes the rows, and adds their files to the transaction.
    pub(super) fn write_branches(
        &self,
        target: &Target,
        transaction: &mut Transaction,
        mut branches: Vec<Branch>,
        Layout { has_change_files, is_small }: Layout,
    ) -> Result<()> {
        branches.retain(|branch| branch.is_data || has_change_files);
        let definition = &transaction.definition;
        let is_checked = branches.iter().any(|branch| !branch.checks.is_empty());
        let physical = definition.physical_schema();
        let stored = physical.iter().positions(|field| field.data_type != DataType::Null).collect_vec();
        let columns = || stored.iter().map(|&at| Expr::column(&definition.schema[at].name));
        let extra = |name: &str, is_there: bool| is_there.then(|| Expr::column(name));
        let shaped = |Branch { rows, checks, is_data, change }: &Branch| {
            let violation = is_checked.then(|| self.violation(&definition.schema, checks)).transpose()?;
            let rows = if checks.is_empty() { rows.clone() } else { as_stored(rows, definition) };
            let rows = rows.select(columns().chain(violation.map(|value| value.alias(VIOLATION))));
            let change = match change {
                _ if !has_change_files => return Ok(rows),
                // One row for the data file, and one with the very same values for the change file.
                Some(change) if *is_data => call("explode", [call("array", [null(DataType::String), string(*change)])]),
                change => string(*change),
            };
            Ok(rows.select(columns().chain([change.alias(CHANGE_TYPE)]).chain(extra(VIOLATION, is_checked))))
        };
        let Some(mut rows) = union(branches.iter().map(shaped).collect::<Result<Vec<_>>>()?) else { return Ok(()) };

        let partitions = definition.partitions().into_iter().map(|at| physical[at].clone()).collect_vec();
        let mut partition_by = partitions.iter().map(|field| field.name.to_string()).collect_vec();
        let mut fields = stored.iter().map(|&at| physical[at].clone()).collect_vec();
        fields.extend(has_change_files.then(|| Field::new(CHANGE_TYPE, DataType::String, true)));
        fields.extend(is_checked.then(|| Field::new(VIOLATION, DataType::array(DataType::String, true), true)));
        if has_change_files {
            let folder = call("when", [call("isnotnull", [Expr::column(CHANGE_TYPE)]), string(CHANGE_FOLDER)]);
            rows = rows.select([Expr::star(), folder]);
            fields.push(Field::new("", DataType::String, true));
            partition_by.insert(0, String::new());
        }
        if is_small {
            rows = rows.repartition(1, Partitioning::Coalesce);
        }

        let (mut options, written) = (target.options.clone(), Arc::new(OnceLock::new()));
        options.set("timeZone", "UTC");
        options.set(INDEXED_COLUMNS, definition.number(INDEXED_COLUMNS).unwrap_or(32).to_string());
        let request = WriteRequest {
            format: Some("delta".into()),
            path: target.log.root.to_string(),
            partition_by,
            options,
            uncommitted: Some(written.clone()),
            ..Default::default()
        };
        self.write_as(self.analyze(&rows)?.plan(), &fields.into(), &request)?;
        for file in written.get().into_iter().flatten() {
            let is_change = file.path.split_once('/').is_some_and(|(folder, _)| folder == CHANGE_FOLDER);
            let files = if is_change { &mut transaction.changes } else { &mut transaction.added };
            files.push(LogFile::written(file, &partitions).into());
        }
        Ok(())
    }
}

pub fn total_bytes(files: &[Arc<LogFile>]) -> u64 {
    files.iter().map(|file| file.size).sum()
}

pub fn total_rows(files: &[Arc<LogFile>]) -> u64 {
    files.iter().filter_map(|file| file.live_rows()).sum()
}
