//! Joins one batch of the probe side with the table, a bounded number of candidate pairs at a time.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array, UInt32Builder};
use arrow::buffer::BooleanBuffer;
use favilla_common::Result;
use favilla_functions::TaskState;

use super::keys::Hits;
use super::marks::Marks;
use super::table::Table;
use super::{Condition, Join, Wanted};
use crate::Bound;
use crate::batches::{BATCH_ROWS, batch_bytes};
use crate::weights::Weights;

/// Yields a batch for each step, even an empty one, so that a long search can be cancelled.
pub(super) struct Probe {
    join: Arc<Join>,
    table: Arc<Table>,
    state: Arc<TaskState>,
    batch: RecordBatch,
    weights: Weights,
    hits: Hits,
    /// The next hit, and how many of its candidates have been tried.
    next: usize,
    tried: usize,
    /// In an outer join, the rows before this one are already out.
    emitted: u32,
    /// In a semi, anti or mark join, whether each row has found a partner.
    matched: Vec<bool>,
    /// If the table is only one of several, where the rows that find a partner are noted for later.
    deferred: Option<Arc<Marks>>,
    finished: bool,
}

impl Probe {
    pub fn new(join: Arc<Join>, table: Arc<Table>, state: Arc<TaskState>, batch: RecordBatch) -> Result<Self> {
        let keys = Bound::evaluate_all(&join.probe_keys, &batch, &state)?;
        let hits = table.index.find(&keys, batch.num_rows())?;
        let matched = vec![false; if matches!(join.wanted, Wanted::ProbeRows(_)) { batch.num_rows() } else { 0 }];
        let weights = if table.is_unique() { Weights::default() } else { Weights::new(batch.columns(), BATCH_ROWS) };
        let (next, tried, emitted, deferred, finished) = Default::default();
        Ok(Self { join, table, state, batch, weights, hits, next, tried, emitted, matched, deferred, finished })
    }

    pub fn deferred_to(mut self, marks: Option<Arc<Marks>>) -> Self {
        if let Some(marks) = &marks {
            self.matched.iter_mut().zip(0..).for_each(|(matched, row)| *matched = marks.has(row));
        }
        Self { deferred: marks, ..self }
    }

    fn step(&mut self) -> Result<RecordBatch> {
        let (join, table) = (self.join.clone(), self.table.clone());
        let condition = if table.index.is_exact() { join.residual.as_ref() } else { Some(&join.whole_condition) };
        match (join.wanted, condition) {
            (Wanted::Pairs { all_probe, all_build }, _) => {
                let (probe_rows, build_rows) = self.next_matches(condition)?;
                if all_build {
                    table.matched.set(build_rows.values());
                }
                self.deferred.iter().for_each(|marks| marks.set(probe_rows.values()));
                let pads = all_probe && self.deferred.is_none();
                let (probe_rows, build_rows) =
                    if pads { self.padded(probe_rows, build_rows) } else { (probe_rows, build_rows) };
                return join.output.gather(&self.batch, &probe_rows, &table.batch, &build_rows);
            }
            (Wanted::ProbeRows(_), None) => {
                self.hits.rows.iter().for_each(|&row| self.matched[row as usize] = true);
                self.finished = true;
            }
            (Wanted::ProbeRows(_), Some(_)) => {
                let (probe_rows, _) = self.next_matches(condition)?;
                probe_rows.values().iter().for_each(|&row| self.matched[row as usize] = true);
            }
            (Wanted::BuildRows(_), None) => {
                let unmarked =
                    self.hits.numbers.iter().map(|&key| table.rows_of(key)).filter(|rows| !table.matched.has(rows[0]));
                unmarked.for_each(|rows| table.matched.set(rows));
                self.finished = true;
            }
            (Wanted::BuildRows(_), Some(_)) => table.matched.set(self.next_matches(condition)?.1.values()),
        }
        if self.finished && matches!(join.wanted, Wanted::ProbeRows(_)) {
            let matched = BooleanBuffer::collect_bool(self.matched.len(), |row| self.matched[row]);
            let Some(marks) = &self.deferred else { return join.settled_probe_rows(&self.batch, matched) };
            marks.set(&Vec::from_iter(matched.set_indices_u32()));
        }
        Ok(join.output.empty.clone())
    }

    /// The probe rows and the build rows of the next candidates that meet the condition.
    fn next_matches(&mut self, condition: Option<&Condition>) -> Result<(UInt32Array, UInt32Array)> {
        let (probe_rows, build_rows) = self.next_candidates();
        let (probe_rows, build_rows) = (UInt32Array::from(probe_rows), UInt32Array::from(build_rows));
        let Some(condition) = condition.filter(|_| !probe_rows.is_empty()) else { return Ok((probe_rows, build_rows)) };
        let pairs = condition.input.gather(&self.batch, &probe_rows, &self.table.batch, &build_rows)?;
        let passed = condition.test.select(&pairs, &self.state)?;
        if passed.count_set_bits() == passed.len() {
            return Ok((probe_rows, build_rows));
        }
        let keep = |rows: UInt32Array| UInt32Array::from_iter_values(passed.set_indices().map(|i| rows.value(i)));
        Ok((keep(probe_rows), keep(build_rows)))
    }

    fn next_candidates(&mut self) -> (Vec<u32>, Vec<u32>) {
        let table = &self.table;
        let is_light = self.weights.is_light() && table.weights.is_light();
        if table.is_unique() && is_light {
            self.finished = true;
            let Hits { rows, mut numbers } = std::mem::take(&mut self.hits);
            numbers.iter_mut().for_each(|number| *number = table.rows[*number as usize]);
            return (rows, numbers);
        }
        let capacity = BATCH_ROWS.min(4 * self.hits.rows.len());
        let (mut probe_rows, mut build_rows) = (Vec::with_capacity(capacity), Vec::with_capacity(capacity));
        let (mut budget, skips_marked) = (BATCH_ROWS, matches!(self.join.wanted, Wanted::BuildRows(_)));
        let mut room = batch_bytes();
        while self.next < self.hits.rows.len() && budget > 0 && room > 0 {
            let row = self.hits.rows[self.next];
            let settled = self.matched.get(row as usize) == Some(&true);
            let left = if settled { &[] } else { &table.rows_of(self.hits.numbers[self.next])[self.tried..] };
            let mut taken = &left[..left.len().min(budget)];
            if !is_light {
                let fills_batch = |&partner: &u32| {
                    room = room.saturating_sub(self.weights.of(row as usize) + table.weights.of(partner as usize));
                    room == 0
                };
                taken = taken.iter().position(fills_batch).map_or(taken, |last| &taken[..=last]);
            }
            for &partner in taken.iter().filter(|&&partner| !(skips_marked && table.matched.has(partner))) {
                probe_rows.push(row);
                build_rows.push(partner);
            }
            budget -= taken.len();
            (self.next, self.tried) =
                if taken.len() == left.len() { (self.next + 1, 0) } else { (self.next, self.tried + taken.len()) };
        }
        self.finished = self.next == self.hits.rows.len();
        (probe_rows, build_rows)
    }

    /// Puts the probe rows that have no partner in their places among the pairs.
    fn padded(&mut self, probe_rows: UInt32Array, build_rows: UInt32Array) -> (UInt32Array, UInt32Array) {
        let (mut probes, mut builds) =
            (Vec::with_capacity(probe_rows.len()), UInt32Builder::with_capacity(probe_rows.len()));
        for (&row, &partner) in probe_rows.values().iter().zip(build_rows.values()) {
            for alone in self.emitted..row {
                probes.push(alone);
                builds.append_null();
            }
            probes.push(row);
            builds.append_value(partner);
            self.emitted = row + 1;
        }
        if self.finished {
            probes.extend(self.emitted..self.batch.num_rows() as u32);
            builds.append_nulls(self.batch.num_rows() - self.emitted as usize);
        }
        (probes.into(), builds.finish())
    }
}

impl Iterator for Probe {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        (!self.finished).then(|| self.step())
    }
}
