//! `OPTIMIZE` and `REORG`: move rows into fewer files, or into files that each cover a narrow range of some columns.

use std::sync::Arc;

use favilla_common::errors::{limit_exceeded, unsupported};
use favilla_common::{DataType, Field, Result, Value};
use favilla_delta::{Definition, LogFile, Operation, Reads, schema};
use favilla_functions::compare::compare_values;
use favilla_plan::unresolved::delta::Condition;
use favilla_plan::unresolved::{Expr, Name, Relation, RelationKind};
use favilla_plan::{Partitioning, SortKey, SortOrder};
use itertools::Itertools;

use super::build::{Build, call, path};
use super::change::Rewrite;
use super::output::{Branch, Layout, total_bytes, total_rows};
use super::settings::{MAX_FILE_SIZE, MIN_FILE_SIZE};
use super::write::partition_values;
use super::{Target, errors, json_list};
use crate::table::optional_text;
use crate::{Context, Table};

type Files = Vec<Arc<LogFile>>;

/// A file that has lost a larger share of its rows is rewritten whatever its size.
const MAX_DELETED_SHARE: f64 = 0.05;
const GROUPS_PER_QUERY: usize = 64;
const MAX_ORDER_COLUMNS: usize = 7;
/// Each column of a Z-order is cut into up to 2^8 ranges with equally many rows, as a sample tells.
const RANK_BITS: usize = 8;
const SAMPLE_ROWS: f64 = 20_000.0;
const Z: &str = "\0z";

fn has_many_deleted(file: &LogFile) -> bool {
    let deleted = file.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality) as f64;
    deleted > MAX_DELETED_SHARE * (deleted + file.live_rows().unwrap_or(0) as f64)
}

/// Groups of files that fit into one, smallest files first.
fn packed(files: Files, max_bytes: u64) -> Vec<Files> {
    let (mut groups, mut bytes): (Vec<Files>, _) = (vec![], 0);
    for file in files.into_iter().sorted_by_key(|file| file.size) {
        bytes += file.size;
        match groups.last_mut().filter(|_| bytes <= max_bytes) {
            Some(group) => group.push(file),
            None => {
                bytes = file.size;
                groups.push(vec![file]);
            }
        }
    }
    groups
}

/// Searches the ascending `cuts` for the value's range, and gives what `of_rank` makes of its number.
fn ranked(value: &Expr, cuts: &[Expr], first: usize, of_rank: &dyn Fn(usize) -> i64) -> Expr {
    let middle = cuts.len() / 2;
    let Some(cut) = cuts.get(middle) else { return Expr::literal(of_rank(first), DataType::Long) };
    let above = ranked(value, &cuts[middle + 1..], first + middle + 1, of_rank);
    call("when", [call(">=", [value.clone(), cut.clone()]), above, ranked(value, &cuts[..middle], first, of_rank)])
}

fn sizes(files: &[Arc<LogFile>]) -> (DataType, Value) {
    let long = |name| Field::new(name, DataType::Long, true);
    let fields =
        [long("min"), long("max"), Field::new("avg", DataType::Double, true), long("totalFiles"), long("totalSize")];
    let (each, total) = (|| files.iter().map(|file| file.size as i64), total_bytes(files));
    let average = Value::float(total as f64 / files.len().max(1) as f64);
    let values =
        [each().min().into(), each().max().into(), average, Value::Int(files.len() as i64), Value::Int(total as i64)];
    (DataType::structure(fields), Value::Struct(values.into()))
}

impl Context {
    pub(super) fn compact(
        &self,
        target: &Target,
        condition: &Condition,
        order: &[Name],
        purges: bool,
    ) -> Result<Table> {
        let (base, mut transaction) = self.begin_change(target)?;
        (transaction.changes_data, transaction.application) = (false, None);
        let definition = &base.definition;
        let all = Rewrite::new(self, target, &base, None);
        let chosen = all.partitions_where(condition.as_ref().map(|condition| &condition.parsed))?;
        let chosen = chosen.ok_or_else(|| errors::not_by_partitions(&definition.metadata.partition_columns))?;
        let files = chosen.into_iter().map(|at| all.files[at].clone()).collect_vec();
        let rows_of = |files: &[Arc<LogFile>]| -> Result<Relation> {
            Ok(self.scan_delta(&definition.schema, [target.log.file_table(definition, files)?.into()])?.relation())
        };
        let position = self.z_position(definition, &rows_of(&files)?, total_rows(&files), order)?;
        let [max_bytes, min_bytes] = [MAX_FILE_SIZE, MIN_FILE_SIZE].map(|size| self.config().get(size).0.max(1) as u64);

        let partitions =
            partition_values(target, definition, &files)?.into_iter().zip(files.iter().cloned()).into_group_map();
        let groups_of = |mut files: Files| {
            if position.is_some() {
                return vec![files];
            }
            files.retain(
                |f| if purges { f.deletion_vector.is_some() } else { f.size < min_bytes || has_many_deleted(f) },
            );
            let mut groups = packed(files, max_bytes);
            groups.retain(|group| group.len() > 1 || group[0].deletion_vector.is_some());
            groups
        };
        let partitions = partitions.into_values().map(groups_of).filter(|groups| !groups.is_empty()).collect_vec();
        let groups = partitions.concat();
        let arranged = |group: &Files| -> Result<Branch> {
            let Some(position) = &position else {
                return Ok(Branch::kept(rows_of(group)?.repartition(1, Partitioning::Coalesce)));
            };
            let keys =
                vec![SortKey { expr: Expr::column(Z), order: SortOrder { descending: false, nulls_first: true } }];
            let count = total_bytes(group).div_ceil(max_bytes) as usize;
            let method = if count > 1 { Partitioning::Range(keys.clone()) } else { Partitioning::Coalesce };
            let input =
                rows_of(group)?.select([Expr::star(), position.clone().alias(Z)]).repartition(count.max(1), method);
            Ok(Branch::kept(RelationKind::Sort { input, keys, global: false }.into()))
        };
        for some in groups.chunks(GROUPS_PER_QUERY) {
            self.write_branches(target, &mut transaction, some.iter().map(arranged).try_collect()?, Layout::default())?;
        }
        transaction.removed = groups.concat();
        if total_rows(&transaction.added) < total_rows(&transaction.removed) {
            return Err(errors::rows_went_missing(&target.name));
        }

        let (added, removed) = (&transaction.added, &transaction.removed);
        let mut operation = Operation::new(
            if purges { "REORG" } else { "OPTIMIZE" },
            [
                ("predicate", json_list(condition.iter().map(|condition| &condition.text))),
                ("zOrderBy", json_list(order.iter().map(|name| name.join(".")))),
            ],
        );
        operation.metrics.extend([("numAddedFiles", added.len() as u64), ("numRemovedFiles", removed.len() as u64)]);
        operation.metrics.extend([("numAddedBytes", total_bytes(added)), ("numRemovedBytes", total_bytes(removed))]);
        self.commit_written(&transaction, &operation, Reads::Nothing)?;

        let count = |count: usize| (DataType::Long, Value::Int(count as i64));
        let metrics = [
            ("numFilesAdded", count(added.len())),
            ("numFilesRemoved", count(removed.len())),
            ("filesAdded", sizes(added)),
            ("filesRemoved", sizes(removed)),
            ("partitionsOptimized", count(partitions.len())),
            ("numBatches", count(groups.len())),
            ("totalConsideredFiles", count(files.len())),
            ("totalFilesSkipped", count(files.len() - removed.len())),
        ];
        let (fields, values): (Vec<_>, Vec<_>) =
            metrics.into_iter().map(|(name, (of, value))| (Field::new(name, of, true), value)).unzip();
        let columns = [optional_text("path"), Field::new("metrics", DataType::structure(fields), true)];
        Table::new(columns, [vec![target.log.root.to_string().into(), Value::Struct(values.into())]])
    }

    /// A row's place on a curve through the space of these columns. It interleaves the bits of the row's ranks in them.
    fn z_position(&self, definition: &Definition, rows: &Relation, count: u64, order: &[Name]) -> Result<Option<Expr>> {
        let is_partition = |name: &&Name| {
            schema::position(&definition.schema, &name[0]).is_some_and(|at| definition.partitions().contains(&at))
        };
        if let Some(name) = order.iter().find(is_partition) {
            return Err(errors::z_order_of_partition(name));
        } else if order.len() > MAX_ORDER_COLUMNS {
            return Err(limit_exceeded("number of ZORDER columns", MAX_ORDER_COLUMNS));
        } else if order.is_empty() {
            return Ok(None);
        }
        let input = rows.select(order.iter().map(|name| path(name)));
        let fields = self.analyze(&input)?.schema();
        if let Some(field) = fields.iter().find(|field| field.data_type.is_nested() || !field.data_type.is_orderable())
        {
            return Err(unsupported(format_args!("ZORDER BY a column of type {}", field.data_type)));
        } else if let [only] = order {
            return Ok(Some(path(only)));
        }
        let count = if count > 0 { count } else { self.count(rows)? };
        let upper = (SAMPLE_ROWS / count.max(1) as f64).min(1.0);
        let sample = self.values(
            &RelationKind::Sample { input, lower: 0.0, upper, with_replacement: false, seed: Some(1) }.into(),
        )?;
        let term = |(at, (name, field)): (usize, (&Name, &Field))| {
            let values = sample
                .iter()
                .map(|row| &row[at])
                .filter(|value| !value.is_null())
                .sorted_by(|a, b| compare_values(a, b))
                .collect_vec();
            let cuts = (1..1 << RANK_BITS).filter_map(|rank| values.get((rank * values.len()) >> RANK_BITS)).dedup();
            let cuts = cuts.map(|value| Expr::literal((*value).clone(), field.data_type.clone())).collect_vec();
            // A column with few values is stretched, so that it weighs as much as the others.
            let spread = |rank: usize| {
                let rank = (rank << RANK_BITS) / (cuts.len() + 1);
                (0..RANK_BITS).map(|bit| ((rank >> bit & 1) as i64) << (bit * order.len() + order.len() - 1 - at)).sum()
            };
            ranked(&path(name), &cuts, 0, &spread)
        };
        Ok(order.iter().zip(fields.iter()).enumerate().map(term).reduce(|a, b| call("+", [a, b])))
    }
}
