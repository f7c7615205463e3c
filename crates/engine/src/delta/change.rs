//! Changes rows in place: `UPDATE` and `DELETE`, and the parts that they share with `MERGE` and `replaceWhere`.
//!
//! A first query finds the positions of the rows that change. Later ones read exactly those rows, or all the others, of
//! the files that hold them. So each condition is evaluated once, and only those files are rewritten.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{Int32Type, Int64Type};
use favilla_analyzer::Analyzed;
use favilla_common::errors::unsupported;
use favilla_common::{DataType, Field, Result, Value, names};
use favilla_delta::{Definition, LogFile, Operation, Reads, Rows, Snapshot, Transaction, schema, vectors};
use favilla_plan::unresolved::delta::{Clause, Effect, RowChange};
use favilla_plan::unresolved::{Expr, ExprKind, Name, PlanId, Relation, RelationKind};
use favilla_plan::{DataFile, FileTable, Node};
use futures::TryStreamExt;
use itertools::Itertools;
use tokio::runtime::Handle;

use super::build::{Build, TARGET, call, column_of, field, int, null, string};
use super::output::{BY_NAME, Branch, Layout, total_bytes, total_rows};
use super::write::{has_change_feed, partition_values};
use super::{Target, errors, json_list};
use crate::catalog::scans;
use crate::{Context, Table};

/// Columns beside the table's own: the position of a row's file in the snapshot, and of the row in its file.
const FILE: &str = "\0file";
const ROW: &str = "\0row";
const SCAN: PlanId = -4;

/// Less than this is written by one task, so that small changes do not leave many small files.
const SMALL_BYTES: u64 = 8 << 20;

/// Some rows of the table, by the position of their file.
#[derive(Clone, Default)]
pub struct Selection(pub BTreeMap<usize, Rows>);

impl Selection {
    pub fn len(&self) -> u64 {
        self.0.values().map(Rows::len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(file, rows)| *self.0.entry(*file).or_default() |= rows);
    }
}

pub struct Rewrite<'a> {
    context: &'a Context,
    target: &'a Target,
    definition: &'a Definition,
    change: Option<&'a RowChange>,
    pub files: Vec<Arc<LogFile>>,
    /// The files that lose all their rows, and need not be read.
    dropped: Vec<usize>,
    pub deleted: Selection,
    pub updated: Selection,
    /// The number of rows that were written again as they were.
    pub copied: u64,
    /// Whether a subquery reads the table too, so that any of its rows may matter.
    has_own_subquery: Cell<bool>,
}

impl<'a> Rewrite<'a> {
    pub fn new(context: &'a Context, target: &'a Target, base: &'a Snapshot, change: Option<&'a RowChange>) -> Self {
        let (deleted, updated, dropped) = Default::default();
        Self {
            context,
            target,
            definition: &base.definition,
            change,
            files: base.files(),
            dropped,
            deleted,
            updated,
            copied: 0,
            has_own_subquery: Cell::new(false),
        }
    }

    /// A query that sees the statement's `WITH`.
    pub fn scoped(&self, body: Relation) -> Relation {
        match self.change.and_then(|change| change.with.clone()) {
            Some((ctes, recursive)) => RelationKind::With { ctes, recursive, body }.into(),
            None => body,
        }
    }

    fn analyze(&self, body: Relation) -> Result<Analyzed> {
        let (query, root) = (self.context.analyze(&self.scoped(body))?, self.target.log.root.to_string());
        if scans(query.plan()).iter().any(|s| Snapshot::is_followed_by(&s.table) && s.table.roots.contains(&root)) {
            self.has_own_subquery.set(true);
        }
        Ok(query)
    }

    /// Rows under the names that the statement knows the table by.
    fn named(&self, input: Relation) -> Relation {
        let alias = self.change.and_then(|change| change.alias.clone());
        let name = alias.map_or_else(|| self.target.name.clone(), |alias| vec![alias]);
        let frames = self.change.iter().flat_map(|change| &change.frames).chain([&TARGET]);
        frames.fold(RelationKind::Alias { input, name, columns: vec![] }.into(), |rows: Relation, id| {
            rows.identified(*id)
        })
    }

    /// Reads files, each with its number. `narrow` may choose rows of each.
    fn scan(
        &self,
        files: &[(usize, Arc<LogFile>)],
        narrow: impl Fn(usize, &mut DataFile) -> Result<()>,
    ) -> Result<Relation> {
        let entries = files.iter().map(|(_, file)| file.clone()).collect_vec();
        let mut table = self.target.log.file_table(self.definition, &entries)?;
        for (data, (number, _)) in table.files.iter_mut().zip(files) {
            data.partition_values.push(Value::Int(*number as i64));
            narrow(*number, data)?;
        }
        let number = Field::new(FILE, DataType::Int, false);
        table.partition_columns.push(table.width());
        table.statistics.columns.push(Default::default());
        let table = FileTable { partition_schema: [number.clone()].into(), ..table };
        let rows = self.context.scan_delta(&[&self.definition.schema[..], &[number]].concat(), [table.into()])?;
        let metadata = ExprKind::Metadata { name: "_metadata".into(), plan_id: SCAN }.into();
        Ok(self.named(rows.relation().identified(SCAN).select([Expr::star(), field(metadata, "row_index").alias(ROW)])))
    }

    fn numbered(&self, numbers: impl IntoIterator<Item = usize>) -> Vec<(usize, Arc<LogFile>)> {
        numbers.into_iter().map(|number| (number, self.files[number].clone())).collect()
    }

    pub fn rows_of(&self, files: &[Arc<LogFile>]) -> Result<Relation> {
        self.scan(&files.iter().cloned().enumerate().collect_vec(), |_, _| Ok(()))
    }

    pub fn only(&self, selection: &Selection) -> Result<Relation> {
        self.scan(&self.numbered(selection.0.keys().copied()), |number, file| {
            vectors::inline(&selection.0[&number]).map(|rows| file.only_rows = Some(rows))
        })
    }

    /// The rows of these files that are not selected.
    pub fn except(&self, files: impl IntoIterator<Item = usize>, selection: &Selection) -> Result<Relation> {
        self.scan(&self.numbered(files), |number, file| {
            if let Some(rows) = selection.0.get(&number) {
                file.deleted_rows =
                    Some(vectors::inline(&(vectors::deleted(&self.target.log, &self.files[number])? | rows))?);
            }
            Ok(())
        })
    }

    /// Sorts the table's rows in a query by the first of the conditions that they meet. The last selection has those that
    /// meet none. Also tells whether the query has any row twice.
    pub fn find(&self, query: &Relation, conditions: &[Option<Expr>]) -> Result<(Vec<Selection>, bool)> {
        let open = conditions.iter().position(Option::is_none).unwrap_or(conditions.len());
        let cases = conditions[..open].iter().flatten().enumerate().flat_map(|(at, test)| [test.clone(), int(at)]);
        let choice = if open == 0 { int(0) } else { call("when", cases.chain([int(open)])) };
        let query = self.analyze(query.select([column_of(TARGET, FILE), column_of(TARGET, ROW), choice]))?;
        let mut batches = self.context.execute(query.plan())?;
        let (mut found, mut count) = (vec![Selection::default(); conditions.len() + 1], 0);
        while let Some(batch) = Handle::current().block_on(batches.try_next())? {
            let [files, choices] = [0, 2].map(|at| batch.column(at).as_primitive::<Int32Type>().values());
            let rows = batch.column(1).as_primitive::<Int64Type>().values();
            for ((file, choice), run) in &(0..batch.num_rows()).chunk_by(|&at| (files[at], choices[at])) {
                found[choice as usize].0.entry(file as usize).or_default().extend(run.map(|at| rows[at] as u64));
            }
            count += batch.num_rows() as u64;
        }
        let mut distinct = Selection::default();
        found.iter().for_each(|selection| distinct.add(selection));
        Ok((found, distinct.len() < count))
    }

    pub fn find_where(&self, condition: Option<&Expr>) -> Result<Selection> {
        let rows = self.rows_of(&self.files)?;
        Ok(self.find(&condition.map_or(rows.clone(), |test| rows.filter(test.clone())), &[])?.0.remove(0))
    }

    /// The files that a condition holds for, if it names nothing but partition columns.
    pub fn partitions_where(&self, condition: Option<&Expr>) -> Result<Option<Vec<usize>>> {
        let Some(condition) = condition else { return Ok(Some((0..self.files.len()).collect())) };
        let mut fields =
            self.definition.partitions().into_iter().map(|at| self.definition.schema[at].clone()).collect_vec();
        let filtered = self.analyze(self.rows_of(&[])?.filter(condition.clone()))?;
        let is_simple = |test: &favilla_plan::Expr| {
            test.is_deterministic()
                && !test.has_subquery()
                && test.columns().all(|c| fields.iter().any(|f| f.name == c.name))
        };
        let mut nodes = filtered.plan().descendants().map(|plan| plan.node());
        if !nodes.all(|node| {
            matches!(node, Node::Filter(f) if is_simple(&f.condition))
                || matches!(node, Node::Project(_) | Node::Scan(_))
        }) {
            return Ok(None);
        }
        fields.push(Field::new(FILE, DataType::Int, false));
        let values = partition_values(self.target, self.definition, &self.files)?.into_iter().enumerate();
        let rows = values.map(|(number, values)| [values, vec![Value::Int(number as i64)]].concat());
        let files = self.named(Table::new(schema::nullable(&fields), rows)?.into());
        let found = self.context.values(&files.filter(condition.clone()).select([Expr::column(FILE)]))?;
        Ok(Some(found.iter().filter_map(|row| Some(row[0].as_int()? as usize)).sorted().collect()))
    }

    pub fn delete_where(&mut self, condition: Option<&Expr>) -> Result<()> {
        match self.partitions_where(condition)? {
            Some(files) if files.iter().all(|&at| self.files[at].live_rows().is_some()) => self.dropped = files,
            _ => self.deleted = self.find_where(condition)?,
        }
        Ok(())
    }

    pub fn deleted_rows(&self) -> u64 {
        self.deleted.len() + self.dropped.iter().filter_map(|&at| self.files[at].live_rows()).sum::<u64>()
    }

    pub fn may_match(&self, files: &[Arc<LogFile>], condition: Option<&Expr>) -> Result<bool> {
        let rows = self.rows_of(files)?;
        self.may_read(&condition.map_or(rows.clone(), |test| rows.filter(test.clone())))
    }

    /// Whether a query would open any of the table's files, given their partitions and statistics.
    pub fn may_read(&self, query: &Relation) -> Result<bool> {
        if self.has_own_subquery.get() {
            return Ok(true);
        }
        let plan = self.context.optimize(self.analyze(query.clone())?.plan())?;
        let root = self.target.log.root.to_string();
        let own = scans(&plan).into_iter().filter(|scan| scan.table.roots.contains(&root)).collect_vec();
        let [scan] = own[..] else { return Ok(!own.is_empty()) };
        let filters = plan.descendants().filter_map(|plan| match plan.node() {
            Node::Filter(filter) if matches!(filter.input.node(), Node::Scan(below) if std::ptr::eq(below, scan)) => {
                Some(filter.condition.clone())
            }
            _ => None,
        });
        Ok(favilla_sources::plan_scan(scan, &filters.collect_vec(), None, |_| false, 1, self.context.config())?.bytes()
            > 0)
    }

    /// The path within the table of a name that is assigned to, which may start with the table's own.
    pub fn unqualified<'n>(&self, name: &'n [String]) -> &'n [String] {
        let own =
            self.change.and_then(|change| change.alias.clone()).map_or(self.target.name.clone(), |alias| vec![alias]);
        let is_qualifier = |length: &usize| {
            name[..*length].iter().zip(&own[own.len() - length..]).all(|(a, b)| names::same(a, b, false))
        };
        let rest = &name[(1..name.len().min(own.len() + 1)).rfind(is_qualifier).unwrap_or(0)..];
        let is_column = |name: &[String]| schema::position(&self.definition.schema, &name[0]).is_some();
        if !is_column(rest) && is_column(name) { name } else { rest }
    }

    /// The new version of each row of `input`, or a new row. `definition` may have more columns than the table had.
    pub fn assigned(
        &self,
        input: &Relation,
        definition: &Definition,
        assignments: &[(Name, Expr)],
        updates: bool,
    ) -> Result<Branch> {
        let assignments = assignments.iter().map(|(name, value)| (self.unqualified(name), value)).collect_vec();
        let old = |column: &Field| {
            let at = schema::position(&self.definition.schema, &column.name).filter(|_| updates)?;
            Some((column_of(TARGET, &column.name), &self.definition.schema[at].data_type))
        };
        let is_assigned =
            |column: &Field| assignments.iter().any(|(name, _)| names::same(&name[0], &column.name, false));
        let values = assign(&definition.schema, &[], &assignments, &old)?;
        // A generated column that is left out is computed anew.
        let items = definition
            .schema
            .iter()
            .zip(values)
            .filter(|(column, _)| is_assigned(column) || schema::note(column, schema::GENERATION).is_none());
        let rows = self.analyze(input.select(items.map(|(column, value)| value.alias(&column.name))))?;
        let mut below = rows.plan();
        while let Node::Project(project) = below.node() {
            below = &project.input;
        }
        if matches!(below.node(), Node::Aggregate(_) | Node::Window(_) | Node::Generate(_)) {
            return Err(errors::assigned_across_rows());
        }
        let rows = rows.relation();
        self.context.new_rows(
            self.target,
            definition,
            &rows,
            BY_NAME,
            if updates { "update_postimage" } else { "insert" },
        )
    }

    /// Writes the `branches` of new rows, and takes the deleted and the updated rows out of their files.
    /// `added_bytes` is the size of what the branches read beside the table, if that is known.
    pub fn apply(
        &mut self,
        transaction: &mut Transaction,
        mut branches: Vec<Branch>,
        added_bytes: Option<u64>,
    ) -> Result<()> {
        let mut changed = self.deleted.clone();
        changed.add(&self.updated);
        let touched = changed.0.keys().chain(&self.dropped).map(|&at| self.files[at].clone()).collect_vec();
        if !touched.is_empty() && transaction.changes_data {
            transaction.check_removable()?;
        }
        let (mut to_copy, mut to_mark) = (vec![], vec![]);
        for (&at, rows) in &changed.0 {
            let file = &self.files[at];
            match file.live_rows() {
                Some(live) if live == rows.len() => {}
                Some(_) if self.definition.uses_vectors() => {
                    to_mark.push((file.clone(), vectors::deleted(&self.target.log, file)? | rows));
                }
                live => {
                    self.copied += live.unwrap_or(0).saturating_sub(rows.len());
                    to_copy.push(at);
                }
            }
        }
        if to_copy.iter().any(|&at| self.files[at].live_rows().is_none()) {
            self.copied = self.context.count(&self.except(to_copy.clone(), &changed)?)?;
        }
        // Whole files that come or go tell their changes themselves.
        let has_change_files =
            has_change_feed(&transaction.definition) && !changed.is_empty() && transaction.changes_data;
        let old_rows = |rows: Relation| -> Result<Branch> {
            let rows = rows.select(self.definition.schema.iter().map(|column| Expr::column(&column.name)));
            let is_same = transaction.definition.schema == self.definition.schema;
            let cast = || self.context.cast_to_table(self.target, &transaction.definition, &rows, BY_NAME);
            Ok(Branch::kept(if is_same { rows.clone() } else { cast()?.relation() }))
        };
        if !to_copy.is_empty() {
            branches.insert(0, old_rows(self.except(to_copy, &changed)?)?);
        }
        for (selection, change) in [(&self.deleted, "delete"), (&self.updated, "update_preimage")] {
            if has_change_files && !selection.is_empty() {
                branches.push(Branch { is_data: false, change: Some(change), ..old_rows(self.only(selection)?)? });
            }
        }
        let is_small = added_bytes.is_some_and(|bytes| bytes + total_bytes(&touched) < SMALL_BYTES);
        self.context.write_branches(self.target, transaction, branches, Layout { has_change_files, is_small })?;
        if total_rows(&transaction.added) < self.copied + self.updated.len() {
            return Err(errors::rows_went_missing(&self.target.name));
        }
        transaction.added.extend(vectors::write(&self.target.log, &to_mark)?);
        transaction.removed = touched;
        Ok(())
    }
}

/// The value of each field: what is assigned to it or to its parts, else its `old` value, else NULL.
fn assign<'t>(
    fields: &[Field],
    within: &[String],
    assignments: &[(&[String], &Expr)],
    old: &dyn Fn(&Field) -> Option<(Expr, &'t DataType)>,
) -> Result<Vec<Expr>> {
    let depth = within.len();
    if let Some((name, _)) = assignments.iter().find(|(name, _)| schema::position(fields, &name[depth]).is_none()) {
        return Err(errors::unknown_field(*name, fields.iter().map(|field| &field.name)));
    }
    let value = |(at, member): (usize, &Field)| {
        let own = assignments.iter().filter(|(name, _)| schema::position(fields, &name[depth]) == Some(at));
        let (own, name) = (own.copied().collect_vec(), [within, &[member.name.to_string()]].concat());
        match (&own[..], &member.data_type) {
            ([], _) => Ok(old(member).map_or(null(DataType::Null), |(value, _)| value)),
            ([(whole, value)], _) if whole.len() == name.len() => Ok((*value).clone()),
            _ if own.iter().any(|(whole, _)| whole.len() == name.len()) => Err(errors::assigned_twice(&name)),
            (_, DataType::Struct(inner)) => {
                let parent = old(member);
                let old = |part: &Field| match &parent {
                    Some((value, DataType::Struct(had))) => {
                        Some((field(value.clone(), &part.name), &had[schema::position(had, &part.name)?].data_type))
                    }
                    _ => None,
                };
                let values = assign(inner, &name, &own, &old)?;
                Ok(call(
                    "named_struct",
                    inner.iter().zip(values).flat_map(|(part, value)| [string(&*part.name), value]),
                ))
            }
            _ => Err(errors::not_a_struct(&name)),
        }
    };
    fields.iter().enumerate().map(value).collect()
}

/// One row with these counts.
pub fn counts<const N: usize>(counts: [(&str, u64); N]) -> Result<Table> {
    let fields = counts.map(|(name, _)| Field::new(name, DataType::Long, true));
    Table::new(fields, [counts.map(|(_, count)| Value::Int(count as i64)).into()])
}

/// How many files, bytes and deletion vectors a transaction adds and removes, and its change files.
pub fn file_counts(Transaction { added, removed, changes, .. }: &Transaction) -> [u64; 6] {
    let (marked, new): (Vec<_>, Vec<_>) = added.iter().cloned().partition(|file| file.deletion_vector.is_some());
    let gone = removed.len() - marked.len();
    let gone_bytes = total_bytes(removed) - total_bytes(&marked);
    [new.len() as u64, gone as u64, total_bytes(&new), gone_bytes, marked.len() as u64, changes.len() as u64]
}

impl Context {
    pub(crate) fn update_or_delete(&self, target: &Target, change: &RowChange, clause: &Clause) -> Result<Table> {
        let (base, mut transaction) = self.begin_change(target)?;
        if transaction.is_repeated() {
            return counts([("num_affected_rows", 0)]);
        }
        transaction.check_removable()?;
        let mut rewrite = Rewrite::new(self, target, &base, Some(change));
        let condition = clause.condition.as_ref().map(|condition| &condition.parsed);
        let (name, metric, branches) = match &clause.effect {
            Effect::Delete => rewrite.delete_where(condition).map(|()| ("DELETE", "numDeletedRows", vec![]))?,
            Effect::Assign(assignments) => {
                rewrite.updated = rewrite.find_where(condition)?;
                let rows = rewrite.assigned(&rewrite.only(&rewrite.updated)?, &base.definition, assignments, true)?;
                ("UPDATE", "numUpdatedRows", Vec::from_iter((!rewrite.updated.is_empty()).then_some(rows)))
            }
            Effect::AssignAll => return Err(unsupported("UPDATE SET * outside of MERGE")),
        };
        rewrite.apply(&mut transaction, branches, Some(0))?;
        let affected = rewrite.deleted_rows() + rewrite.updated.len();
        let mut operation = Operation::new(name, [("predicate", json_list(clause.condition.iter().map(|c| &c.text)))]);
        let names = [
            "numAddedFiles",
            "numRemovedFiles",
            "numAddedBytes",
            "numRemovedBytes",
            "numDeletionVectorsAdded",
            "numAddedChangeFiles",
        ];
        operation.metrics.extend(names.into_iter().zip(file_counts(&transaction)));
        operation.metrics.extend([(metric, affected), ("numCopiedRows", rewrite.copied)]);
        self.commit_written(&transaction, &operation, Reads::Matching(&|files| rewrite.may_match(files, condition)))?;
        counts([("num_affected_rows", affected)])
    }

    pub(crate) fn truncate_delta(&self, target: &Target) -> Result<()> {
        let (base, mut transaction) = self.begin_change(target)?;
        transaction.removed = base.files();
        let mut operation = Operation::new("TRUNCATE", []);
        let removed = &transaction.removed;
        operation.metrics.extend([("numRemovedFiles", removed.len() as u64), ("numDeletedRows", total_rows(removed))]);
        self.commit(&transaction, &operation, Reads::All)
    }
}
