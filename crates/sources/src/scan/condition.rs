//! One test that rows must pass, and what a task has learnt about it: how much it rejects and what it costs.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{Array, ArrayRef, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::SchemaRef;
use favilla_common::layout::batch_schema;
use favilla_common::{Result, Value};
use favilla_functions::{Evaluator, TaskState};
use favilla_plan::{Column, ColumnId, Expr};
use indexmap::IndexMap;
use itertools::Itertools;

use super::bounds::{Bounds, Within, outcomes, possible_values};
use super::{Decoded, KeyFilter, RuntimeFilter};
use crate::evaluate;

/// Measurements fade by half over about this many rows, since sorted data changes as it is read.
const MEMORY_ROWS: f64 = 100_000.0;
/// A runtime filter that passes more than this share of the rows costs more than it saves.
const USEFUL_PASS_RATE: f64 = 0.7;
/// The windows for which such a filter is left out before it is tried again.
const REST_WINDOWS: usize = 63;
/// Testing a larger dictionary saves nothing over testing the rows.
const MAX_TESTED_DICTIONARY: usize = 50_000;

#[derive(Clone)]
pub struct Condition {
    /// The positions of its columns among the scan's.
    pub columns: Vec<usize>,
    /// Where its terms stand among the query's filters.
    pub written_at: RangeInclusive<usize>,
    test: Test,
    /// Whether the rows now being read need this test.
    needed: bool,
    rest: usize,
    tested: f64,
    passed: f64,
    nanos: f64,
    verdicts: Verdicts,
}

#[derive(Clone)]
enum Test {
    Filter { expr: Expr, input: Vec<Column>, schema: SchemaRef, evaluator: Arc<Evaluator> },
    Runtime { source: RuntimeFilter, keys: Option<Arc<dyn KeyFilter>> },
}

/// The test's result for each value of a dictionary, and then for NULL.
#[derive(Clone, Default)]
struct Verdicts {
    dictionary: Option<ArrayRef>,
    rows_seen: usize,
    /// Empty until enough rows have used the dictionary, and also if the test fails on one of its values.
    passes: Vec<bool>,
    tried: bool,
}

/// Filters on one and the same column become one condition, so that they share a pass over its dictionary.
pub fn conditions(filters: &[Expr], runtime: &[RuntimeFilter], columns: &[Column]) -> Result<Vec<Condition>> {
    let position = |id: ColumnId| columns.iter().position(|column| column.id == id);
    let mut groups: IndexMap<Result<ColumnId, usize>, Vec<usize>> = IndexMap::new();
    for (place, filter) in filters.iter().enumerate() {
        let only_column = filter.columns().map(|column| column.id).all_equal_value();
        groups.entry(only_column.map_err(|_| place)).or_default().push(place);
    }
    let mut conditions = Vec::new();
    for places in groups.values() {
        let expr = Expr::and(places.iter().map(|&place| filters[place].clone()));
        let positions: Vec<_> = expr.columns().filter_map(|column| position(column.id)).unique().collect();
        let input: Vec<_> = positions.iter().map(|&position| columns[position].clone()).collect();
        let schema = batch_schema(input.iter().map(|column| &column.data_type));
        let test = Test::Filter { evaluator: Arc::new(Evaluator::new(&expr, &input)?), expr, input, schema };
        conditions.push(Condition::new(positions, places[0]..=places[places.len() - 1], test));
    }
    for filter in runtime {
        if let Some(positions) = filter.columns.iter().map(|&id| position(id)).collect() {
            let test = Test::Runtime { source: filter.clone(), keys: None };
            conditions.push(Condition::new(positions, filters.len()..=filters.len(), test));
        }
    }
    Ok(conditions)
}

impl Condition {
    fn new(columns: Vec<usize>, written_at: RangeInclusive<usize>, test: Test) -> Self {
        let verdicts = Verdicts::default();
        Self { columns, written_at, test, needed: true, rest: 0, tested: 0.0, passed: 0.0, nanos: 0.0, verdicts }
    }

    fn is_optional(&self) -> bool {
        matches!(self.test, Test::Runtime { .. })
    }

    pub fn is_needed(&self) -> bool {
        self.needed
    }

    /// Gets ready for a set of rows. `bounds` takes a position among the scan's columns. False if no row can pass.
    pub fn enter(&mut self, bounds: &dyn Fn(usize) -> Bounds) -> bool {
        if let Test::Runtime { source, keys } = &mut self.test {
            *keys = (source.current)();
        }
        let (may_pass, may_fail) = self.judge(bounds);
        self.needed = may_fail;
        may_pass
    }

    /// Whether some row may pass, and whether some may fail.
    pub fn judge(&self, bounds: &dyn Fn(usize) -> Bounds) -> (bool, bool) {
        match &self.test {
            Test::Filter { expr, input, .. } => {
                let position = |column: &Column| input.iter().position(|c| c == column).map(|i| self.columns[i]);
                let outcomes = outcomes(expr, &|column| position(column).map_or(Bounds::UNKNOWN, bounds));
                (outcomes.holds, !outcomes.always_holds())
            }
            Test::Runtime { keys: None, .. } => (true, false),
            Test::Runtime { keys: Some(keys), .. } => {
                let overlaps =
                    |(key, &column)| keys.range(key).is_none_or(|(low, high)| bounds(column).may_overlap(&low, &high));
                (self.columns.iter().enumerate().all(overlaps), true)
            }
        }
    }

    /// The only values that can pass, if this tests one column and names them.
    pub fn possible_values(&self) -> Option<Vec<Value>> {
        let Test::Filter { expr, input, .. } = &self.test else { return None };
        possible_values(expr, input.iter().exactly_one().ok()?)
    }

    /// Whether to apply this to the next window.
    pub fn take_turn(&mut self) -> bool {
        let resting = self.rest > 0;
        self.rest = self.rest.saturating_sub(1);
        self.needed && !resting
    }

    /// The time spent for each row rejected; lowest goes first. `None` before it has been measured.
    pub fn rank(&self, read_nanos_per_row: f64) -> Option<f64> {
        let rejected = (1.0 - self.passed / self.tested).max(1e-6);
        (self.tested > 0.0).then(|| (read_nanos_per_row + self.nanos / self.tested) / rejected)
    }

    pub fn record(&mut self, tested: usize, passed: usize, time: Duration) {
        let kept = MEMORY_ROWS / (MEMORY_ROWS + tested as f64);
        self.tested = self.tested * kept + tested as f64;
        self.passed = self.passed * kept + passed as f64;
        self.nanos = self.nanos * kept + time.as_nanos() as f64;
        let useless = |passed: f64, tested: f64| passed > tested * USEFUL_PASS_RATE;
        if self.is_optional()
            && self.tested > MEMORY_ROWS / 5.0
            && useless(self.passed, self.tested)
            && useless(passed as f64, tested as f64)
        {
            self.rest = REST_WINDOWS;
        }
    }

    /// The positions of the rows that pass, given the condition's columns.
    pub fn passing(&mut self, columns: &[&Decoded], rows: usize) -> Result<Vec<u32>> {
        if let [Decoded::Dictionary { values, keys }] = columns
            && let Some(passes) = self.verdicts(values, rows)
        {
            let (mut positions, mut count) = (vec![0; rows], 0);
            for (row, &key) in keys.values().iter().enumerate() {
                positions[count] = row as u32;
                count += usize::from(passes[key as usize]);
            }
            positions.truncate(count);
            return Ok(positions);
        }
        let passes = self.evaluate(columns.iter().map(|column| column.to_array()).collect::<Result<_>>()?, rows)?;
        let mut positions = Vec::with_capacity(passes.count_set_bits());
        positions.extend(passes.set_indices_u32());
        Ok(positions)
    }

    fn verdicts(&mut self, dictionary: &ArrayRef, rows: usize) -> Option<&[bool]> {
        if !self.verdicts.dictionary.as_ref().is_some_and(|known| Arc::ptr_eq(known, dictionary)) {
            self.verdicts = Verdicts { dictionary: Some(dictionary.clone()), ..Verdicts::default() };
        }
        self.verdicts.rows_seen += rows;
        if !self.verdicts.tried && dictionary.len() <= MAX_TESTED_DICTIONARY.min(4 * self.verdicts.rows_seen) {
            let of_values = self.evaluate(vec![dictionary.clone()], dictionary.len());
            let of_null = self.evaluate(vec![new_null_array(dictionary.data_type(), 1)], 1);
            if let (Ok(of_values), Ok(of_null)) = (of_values, of_null) {
                self.verdicts.passes = of_values.iter().chain(&of_null).collect();
            }
            self.verdicts.tried = true;
        }
        Some(self.verdicts.passes.as_slice()).filter(|passes| !passes.is_empty())
    }

    pub fn evaluate(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer> {
        match &self.test {
            Test::Filter { schema, evaluator, .. } => {
                evaluator.select(&evaluate::batch(schema, columns, rows)?, &TaskState::new(0))
            }
            Test::Runtime { keys: Some(keys), .. } => keys.matches(&columns),
            Test::Runtime { keys: None, .. } => Ok(BooleanBuffer::new_set(rows)),
        }
    }
}
