//! The groups that an aggregate has in memory.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion_expr::EmitTo;
use favilla_common::Result;
use favilla_functions::TaskState;
use favilla_operators::batches::{BATCH_ROWS, assemble, used_bytes};
use favilla_operators::memory::Reservation;
use favilla_operators::weights::bounded;
use favilla_operators::{Batches, Bound};
use futures::{StreamExt, stream};
use itertools::Itertools;

use super::dense::DenseKeys;
use super::{Function, GroupKeys, Grouping, Input, NAME};
use crate::accumulator::{Accumulator, Rows};

/// A table this small is never worth dividing.
const SMALL_BYTES: usize = 256 << 10;

/// States go to an exchange, which splits large batches fastest.
const STATE_ROWS: usize = 16 * BATCH_ROWS;

/// Numbers the groups.
enum Keys {
    /// There is one group, even of no rows.
    None,
    Dense(DenseKeys),
    Hashed(GroupKeys),
}

pub(super) struct Table {
    grouping: Arc<Grouping>,
    input: Input,
    keys: Keys,
    accumulators: Vec<Box<dyn Accumulator>>,
    /// The group of each row of the last batch.
    numbers: Vec<usize>,
    pub rows: usize,
    memory: Reservation,
}

/// What it takes to hold an accumulator, to let it grow, and to copy its states out.
pub(super) fn cost(accumulator: &dyn Accumulator) -> usize {
    2 * accumulator.size() + accumulator.kept_bytes().unwrap_or(0)
}

impl Table {
    pub fn new(grouping: Arc<Grouping>, input: Input, is_dense: bool) -> Result<Self> {
        let keys = match grouping.key_schema.fields().first() {
            None => Keys::None,
            Some(key) if is_dense => Keys::Dense(DenseKeys::new(key.data_type().clone())),
            Some(_) => Keys::Hashed(GroupKeys::new(&grouping.key_schema)),
        };
        let accumulators = grouping.functions.iter().map(|function| function.aggregate.accumulator()).try_collect()?;
        Ok(Self { grouping, input, keys, accumulators, numbers: vec![], rows: 0, memory: Reservation::new(NAME) })
    }

    /// False if the keys are dense and have no room for the batch.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<bool> {
        if batch.num_rows() == 0 {
            return Ok(true);
        }
        let columns = Bound::evaluate_all(self.grouping.keys(self.input), batch, &TaskState::new(0))?;
        match &mut self.keys {
            Keys::None => {}
            Keys::Dense(keys) => {
                if !keys.number(&columns[0], self.rows, &mut self.numbers)? {
                    return Ok(false);
                }
            }
            Keys::Hashed(keys) => keys.number(&columns, &mut self.numbers)?,
        }
        let rows = match self.keys {
            Keys::None => Rows::single(batch.num_rows()),
            _ => Rows::grouped(&self.numbers, self.groups()),
        };
        for (function, accumulator) in self.grouping.functions.iter().zip(&mut self.accumulators) {
            function.add(&mut **accumulator, batch, self.input, &rows)?;
        }
        self.rows += batch.num_rows();
        Ok(true)
    }

    pub fn groups(&self) -> usize {
        match &self.keys {
            Keys::None => 1,
            Keys::Dense(keys) => keys.len(),
            Keys::Hashed(keys) => keys.len(),
        }
    }

    pub fn is_hashed(&self) -> bool {
        matches!(self.keys, Keys::Hashed(_))
    }

    pub fn was_worth_indexing(&self) -> bool {
        matches!(&self.keys, Keys::Dense(keys) if keys.is_worth(self.rows))
    }

    pub fn kept_bytes(&self) -> usize {
        self.accumulators.iter().filter_map(|accumulator| accumulator.kept_bytes()).sum()
    }

    fn cost(&self) -> usize {
        let keys = match &self.keys {
            Keys::None => 0,
            Keys::Dense(keys) => keys.size(),
            Keys::Hashed(keys) => 2 * keys.size(),
        };
        keys + self.accumulators.iter().map(|accumulator| cost(&**accumulator)).sum::<usize>()
    }

    /// Counts what is held now. False says that it is too much.
    pub fn fits(&mut self) -> bool {
        let cost = self.cost();
        self.memory.try_resize(cost) || cost <= SMALL_BYTES
    }

    /// Counts what is held now, where it cannot be divided.
    pub fn hold(&mut self) -> Result<()> {
        self.memory.resize(self.cost())
    }

    pub fn states(self) -> Result<Batches> {
        let schema = self.grouping.states.clone();
        self.emit(&schema, STATE_ROWS, |_, accumulator| accumulator.state(EmitTo::All))
    }

    pub fn results(self) -> Result<Batches> {
        let schema = self.grouping.output.clone();
        self.emit(&schema, BATCH_ROWS, |function, accumulator| Ok(vec![finish(function, accumulator)?]))
    }

    fn emit(
        self,
        schema: &SchemaRef,
        max_rows: usize,
        columns_of: impl Fn(&Function, &mut dyn Accumulator) -> Result<Vec<ArrayRef>>,
    ) -> Result<Batches> {
        let groups = self.groups();
        if groups == 0 {
            return Ok(stream::empty().boxed());
        }
        let Self { grouping, keys, accumulators, mut memory, .. } = self;
        let mut columns = match keys {
            Keys::None => vec![],
            Keys::Dense(keys) => vec![keys.into_column()?],
            Keys::Hashed(keys) => keys.into_columns()?,
        };
        for (function, mut accumulator) in grouping.functions.iter().zip(accumulators) {
            accumulator.grow(groups);
            columns.extend(columns_of(function, &mut *accumulator)?);
        }
        let all = assemble(schema, columns, groups)?;
        memory.shrink_to(used_bytes(&all));
        Ok(memory.held_by(stream::iter(bounded(all, max_rows).map(Ok))))
    }
}

pub(super) fn finish(function: &Function, accumulator: &mut dyn Accumulator) -> Result<ArrayRef> {
    accumulator.finish(EmitTo::All).map_err(|error| error.at(function.aggregate.expr.origin()))
}
