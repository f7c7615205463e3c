//! Applies a scan's conditions to a window of rows, reading each column only for the rows that are still left.
//!
//! Conditions run in the order of their measured worth. That never adds an error: one that fails is put off until
//! those that the query wrote before it have run.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, UInt32Array, new_null_array};
use arrow::compute::take;
use favilla_common::{Config, Error, Field, Result, Value};
use favilla_events::{Metric, meter};
use favilla_functions::arrays;
use itertools::Itertools;

use super::bounds::Bounds;
use super::condition::{Condition, conditions};
use super::deleted::LiveRows;
use super::layout::{Input, Layout};
use super::metadata::ROW_INDEX;
use super::{RuntimeFilter, ScanSpec, Source, nested};
use crate::evaluate;
use crate::format::{Batches, Nesting, Split};

/// The output of one split. Some batches are empty, so that a scan which finds nothing can still be stopped.
pub type Rows = Box<dyn Iterator<Item = Result<RecordBatch, Failure>> + Send>;

pub enum Failure {
    /// The file is at fault.
    Read(Error),
    /// The query is.
    Filter(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Read(error)
    }
}

/// Consecutive rows of a file. Columns are numbered as in the split's list of wanted columns.
pub trait Window {
    /// The values in the `picks` rows, which ascend, or else in all. Called at most once for each column.
    fn read(&mut self, column: usize, picks: Option<&UInt32Array>) -> Result<Decoded>;

    /// Roughly what reading one row of the column takes.
    fn nanos_per_row(&self, _column: usize) -> f64 {
        0.0
    }
}

/// A column's values in some rows.
pub enum Decoded {
    Plain(ArrayRef),
    /// The key of a NULL row is NULL, and holds the dictionary's length.
    Dictionary {
        values: ArrayRef,
        keys: UInt32Array,
    },
}

impl Decoded {
    pub fn picked(array: &ArrayRef, picks: Option<&UInt32Array>) -> Result<Self> {
        Ok(Self::Plain(picks.map_or_else(|| Ok(array.clone()), |picks| take(array, picks, None))?))
    }

    pub fn to_array(&self) -> Result<ArrayRef> {
        match self {
            Self::Plain(array) => Ok(array.clone()),
            Self::Dictionary { values, keys } => Ok(take(values, keys, None)?),
        }
    }

    fn narrowed(&self, picks: &UInt32Array) -> Result<Self> {
        match self {
            Self::Plain(array) => Self::picked(array, Some(picks)),
            Self::Dictionary { values, keys } => {
                Ok(Self::Dictionary { values: values.clone(), keys: take(keys, picks, None)?.as_primitive().clone() })
            }
        }
    }
}

impl Window for RecordBatch {
    fn read(&mut self, column: usize, picks: Option<&UInt32Array>) -> Result<Decoded> {
        Decoded::picked(self.column(column), picks)
    }
}

#[derive(Clone)]
pub struct Selector {
    pub(super) layout: Arc<Layout>,
    conditions: Vec<Condition>,
    /// For each column that is the same throughout the file, its value in an array of one.
    constants: Vec<Option<ArrayRef>>,
    live_rows: Option<Arc<LiveRows>>,
    /// Where the next window starts in the file.
    next_row: u64,
}

impl Selector {
    pub(super) fn new(spec: &ScanSpec, nesting: Nesting, runtime_filters: &[RuntimeFilter]) -> Result<Self> {
        let columns = spec.columns.iter().map(|(column, _)| column.clone()).collect_vec();
        let conditions = conditions(&spec.filters, runtime_filters, &columns)?;
        let tested = conditions.iter().flat_map(|condition| condition.columns.iter().copied());
        let layout = Arc::new(Layout::new(spec, nesting, tested)?);
        Ok(Self { layout, conditions, constants: Vec::new(), live_rows: None, next_row: 0 })
    }

    /// For each column of a window, a stored column and then the struct fields that lead to it.
    pub fn paths(&self) -> &[Vec<Field>] {
        &self.layout.paths
    }

    /// A selector for one file, or `None` if its partition values rule it out.
    pub(super) fn for_file(&self, split: &Split, config: &Config) -> Result<Option<Self>> {
        let mut selector = self.clone();
        for (column, input) in self.layout.columns.iter().zip(&self.layout.inputs) {
            let source = match input {
                Input::Constant(source) => Some(source),
                Input::Metadata => Some(&Source::Metadata(None)),
                _ => None,
            };
            let value = source.map(|source| source.value(&column.data_type, &split.file, (split.start, split.end)));
            selector.constants.push(value.transpose()?.map(|value| value.to_array(&column.data_type, 1)));
        }
        if !selector.enter(&|_| Bounds::UNKNOWN) {
            return Ok(None);
        }
        for condition in &selector.conditions {
            if let Some(keys) = condition.columns.iter().map(|&column| selector.constant(column).cloned()).collect()
                && condition.evaluate(keys, 1).is_ok_and(|passes| !passes.value(0))
            {
                return Ok(None);
            }
        }
        selector.live_rows = LiveRows::of(&split.file, config)?.map(Arc::new);
        Ok(Some(selector))
    }

    fn constant(&self, column: usize) -> Option<&ArrayRef> {
        self.constants[column].as_ref().filter(|_| matches!(self.layout.inputs[column], Input::Constant(_)))
    }

    /// Says at which row of the file the next window starts, for a format that skips some.
    pub fn seek(&mut self, row: u64) {
        self.next_row = row;
    }

    /// Whether the table has deleted all these rows of the file.
    pub fn are_deleted(&self, rows: Range<u64>) -> bool {
        self.live_rows.as_ref().is_some_and(|live| live.count(rows) == 0)
    }

    /// Filters batches that are already decoded.
    pub fn apply_to(mut self, batches: Batches) -> Rows {
        Box::new(batches.map(move |batch| {
            let mut batch = batch?;
            let rows = batch.num_rows();
            self.select(&mut batch, rows)
        }))
    }

    /// Gets ready for the rows that `bounds` describes, column by column. False if none of them can pass.
    pub fn enter(&mut self, bounds: &dyn Fn(usize) -> Bounds) -> bool {
        self.enter_nested(&|column, path| if path.is_empty() { bounds(column) } else { Bounds::UNKNOWN })
    }

    /// As [`Self::enter`], with the bounds of the struct field at a path within the column.
    pub fn enter_nested(&mut self, bounds: &dyn Fn(usize, &[usize]) -> Bounds) -> bool {
        let Self { layout, conditions, constants, .. } = self;
        let bounds = |column: usize| match (&layout.inputs[column], &constants[column]) {
            (Input::Stored { column, path, .. }, _) => bounds(*column, path),
            (Input::Constant(_), Some(constant)) => Bounds::exactly(&Value::from_array(constant, 0)),
            _ => Bounds::UNKNOWN,
        };
        conditions.iter_mut().all(|condition| condition.enter(&bounds))
    }

    /// The stored columns that a condition tests by themselves, for the rows that were last entered.
    pub fn tested_columns(&self) -> Vec<usize> {
        self.conditions.iter().filter_map(|condition| self.only_column(condition)).unique().collect()
    }

    /// Whether a row may pass if its value in this stored column is within `bounds`.
    pub fn may_pass(&self, column: usize, bounds: &Bounds) -> bool {
        let mut conditions = self.conditions.iter().filter(|condition| self.only_column(condition) == Some(column));
        conditions.all(|condition| condition.judge(&|_| bounds.clone()).0)
    }

    /// The only values that can pass in this stored column, if the filters name them.
    pub fn possible_values(&self, column: usize) -> Option<Vec<Value>> {
        let conditions = self.conditions.iter().filter(|condition| self.only_column(condition) == Some(column));
        conditions.filter_map(Condition::possible_values).next()
    }

    fn only_column(&self, condition: &Condition) -> Option<usize> {
        match condition.columns.iter().map(|&column| &self.layout.inputs[column]).exactly_one() {
            Ok(Input::Stored { column, path, .. }) if path.is_empty() && condition.is_needed() => Some(*column),
            _ => None,
        }
    }

    /// The output for one window.
    pub fn select(&mut self, window: &mut dyn Window, rows: usize) -> Result<RecordBatch, Failure> {
        meter::add(Metric::InputRows, rows);
        let mut pending = self.order(window);
        let Self { layout, conditions, constants, live_rows, next_row } = self;
        let first_row = std::mem::replace(next_row, *next_row + rows as u64);
        let picks = live_rows.as_ref().and_then(|live| live.picks(first_row..*next_row)).map(UInt32Array::from);
        let (rows, columns) = (picks.as_ref().map_or(rows, Array::len), layout.columns.iter().map(|_| None).collect());
        let mut left = Remaining { layout, constants, window, first_row, rows, picks, columns };
        let mut put_off = 0;
        while !pending.is_empty() && left.rows > 0 {
            let next = pending.remove(0);
            let condition = &mut conditions[next];
            left.read(&condition.columns)?;
            let start = Instant::now();
            let passing = condition.passing(&left.get(&condition.columns), left.rows);
            condition.record(left.rows, passing.as_ref().map_or(left.rows, Vec::len), start.elapsed());
            let end = *condition.written_at.end();
            match passing {
                Ok(passing) => {
                    let later = pending.iter().flat_map(|&other| &conditions[other].columns);
                    left.narrow(passing, later.chain(&layout.output))?;
                    put_off = 0;
                }
                Err(_)
                    if pending[..pending.len() - put_off].iter().any(|&c| *conditions[c].written_at.start() < end) =>
                {
                    pending.push(next);
                    put_off += 1;
                }
                Err(error) => return Err(Failure::Filter(error)),
            }
        }
        if left.rows == 0 {
            return Ok(RecordBatch::new_empty(layout.output_schema.clone()));
        }
        left.read(&layout.output)?;
        let columns = left.get(&layout.output).into_iter().map(Decoded::to_array).collect::<Result<_>>()?;
        Ok(evaluate::batch(&layout.output_schema, columns, left.rows)?)
    }

    /// The conditions to apply to the next window. Until they are measured, they keep the query's order.
    fn order(&mut self, window: &dyn Window) -> Vec<usize> {
        let cost = |&column: &usize| match self.layout.inputs[column] {
            Input::Stored { column, .. } => window.nanos_per_row(column),
            _ => 0.0,
        };
        let mut ranked = Vec::new();
        for (position, condition) in self.conditions.iter_mut().enumerate() {
            if condition.take_turn() {
                ranked.push((condition.rank(condition.columns.iter().map(cost).sum()).unwrap_or(0.0), position));
            }
        }
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked.into_iter().map(|(_, position)| position).collect()
    }
}

/// The rows of a window that have passed so far, and the columns that have been read for them.
struct Remaining<'a> {
    layout: &'a Layout,
    constants: &'a [Option<ArrayRef>],
    window: &'a mut dyn Window,
    first_row: u64,
    rows: usize,
    picks: Option<UInt32Array>,
    columns: Vec<Option<Decoded>>,
}

impl Remaining<'_> {
    fn read(&mut self, columns: &[usize]) -> Result<()> {
        for &column in columns {
            if self.columns[column].is_some() {
                continue;
            }
            self.columns[column] = Some(match (&self.layout.inputs[column], self.constants[column].clone()) {
                (Input::Stored { column, .. }, _) => {
                    self.read_stored(*column)?;
                    continue;
                }
                (Input::Metadata, Some(constant)) => {
                    let repeated = take(&constant, &UInt32Array::from_value(0, self.rows), None)?;
                    let fields = [&repeated.as_struct().columns()[..ROW_INDEX], &[self.row_indexes()]].concat();
                    Decoded::Plain(arrays::structure(fields, None, self.rows)?)
                }
                (_, Some(values)) if values.logical_null_count() == 0 => {
                    Decoded::Dictionary { values, keys: vec![0; self.rows].into() }
                }
                (_, Some(values)) => Decoded::Plain(new_null_array(values.data_type(), self.rows)),
                (_, None) => Decoded::Plain(self.row_indexes()),
            });
        }
        Ok(())
    }

    /// A window gives each column once, so this fills all the scan's columns that are parts of it.
    fn read_stored(&mut self, stored: usize) -> Result<()> {
        let (layout, decoded) = (self.layout, self.window.read(stored, self.picks.as_ref())?);
        if let [user] = layout.users[stored][..]
            && let Input::Stored { path, data_type, .. } = &layout.inputs[user]
            && path.is_empty()
            && !data_type.is_nested()
        {
            self.columns[user] = Some(decoded);
            return Ok(());
        }
        let whole = decoded.to_array()?;
        for &user in &layout.users[stored] {
            if let Input::Stored { path, data_type, .. } = &layout.inputs[user] {
                let part = path.iter().try_fold(whole.clone(), |array, &at| arrays::field(&array, at))?;
                let part = nested::trim(&part, data_type, &layout.columns[user].data_type)?;
                self.columns[user] = Some(Decoded::Plain(part));
            }
        }
        Ok(())
    }

    fn row_indexes(&self) -> ArrayRef {
        let first = self.first_row as i64;
        Arc::new(match &self.picks {
            Some(picks) => picks.unary(|pick| first + i64::from(pick)),
            None => Int64Array::from_iter_values(first..first + self.rows as i64),
        })
    }

    fn get(&self, columns: &[usize]) -> Vec<&Decoded> {
        columns.iter().filter_map(|&column| self.columns[column].as_ref()).collect()
    }

    /// Keeps the rows at these positions among those left, in the columns that are still `needed`.
    fn narrow<'b>(&mut self, passing: Vec<u32>, needed: impl Iterator<Item = &'b usize>) -> Result<()> {
        if std::mem::replace(&mut self.rows, passing.len()) == passing.len() || passing.is_empty() {
            return Ok(());
        }
        let passing = UInt32Array::from(passing);
        let mut wide = std::mem::replace(&mut self.columns, self.layout.columns.iter().map(|_| None).collect());
        for &column in needed {
            if let Some(decoded) = wide[column].take() {
                self.columns[column] = Some(decoded.narrowed(&passing)?);
            }
        }
        self.picks = Some(match &self.picks {
            Some(picks) => take(picks, &passing, None)?.as_primitive().clone(),
            None => passing,
        });
        Ok(())
    }
}
