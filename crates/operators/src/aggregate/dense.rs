//! Partial aggregation by one integer key whose values lie close together, as ids and dates do.
//!
//! An array indexed by the key replaces the hash table. A partial aggregate may emit a group more than once, so when the
//! keys outgrow the array it emits what it has and starts again. Input that proves too sparse goes to the hash table.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::{cast, max, min};
use arrow::datatypes::{DataType as Arrow, Int64Type, SchemaRef};
use datafusion_execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion_expr::{EmitTo, GroupsAccumulator};
use datafusion_physical_expr::PhysicalExpr;
use favilla_common::Result;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::Aggregation;
use crate::batches::{BATCH_ROWS, assemble};
use crate::{Batches, Pipeline, from_datafusion};

const MAX_SLOTS: u64 = 1 << 22;

/// Clearing this many slots costs about as much as hashing one row. The first rows get a larger allowance.
const SLOTS_PER_ROW: u64 = 64;
const FIRST_SLOTS_PER_ROW: u64 = 512;

const EMITTED_ROWS: usize = 16 * BATCH_ROWS;

pub(super) fn suits(keys: &Arrow) -> bool {
    keys.is_signed_integer() || *keys == Arrow::Date32
}

/// The states of one partition, as batches of `states`.
pub(super) fn aggregate(input: Batches, states: SchemaRef, aggregation: Arc<Aggregation>) -> Batches {
    let step = move |open: Option<(Batches, Option<RecordBatch>)>| {
        let (states, aggregation) = (states.clone(), aggregation.clone());
        async move {
            let Some((mut input, mut next)) = open else { return Result::<_>::Ok(None) };
            let mut table = Table::new(&aggregation)?;
            while let Some(batch) = if next.is_some() { next.take() } else { input.try_next().await? } {
                if table.add(&batch, &aggregation)? {
                    continue;
                }
                if table.rows * SLOTS_PER_ROW > table.slots.len() as u64 {
                    return Ok(Some((table.emit(&states)?, Some((input, Some(batch))))));
                }
                let rest =
                    Pipeline::of_batches(aggregation.rows.clone(), stream::iter([Ok(batch)]).chain(input).boxed());
                return Ok(Some((table.emit(&states)?.chain(aggregation.hashed(rest)?.open(0)).boxed(), None)));
            }
            Ok(Some((table.emit(&states)?, None)))
        }
    };
    stream::try_unfold(Some((input, None)), step).try_flatten().boxed()
}

struct Table {
    /// For each key from `base` on, one more than its group, or zero.
    slots: Vec<u32>,
    base: i64,
    /// The key of each group.
    keys: Vec<i64>,
    null_group: Option<usize>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
    rows: u64,
    memory: MemoryReservation,
}

impl Table {
    fn new(aggregation: &Aggregation) -> Result<Self> {
        let accumulators = aggregation.functions.iter().map(|function| function.create_groups_accumulator());
        let accumulators = accumulators.try_collect().map_err(from_datafusion)?;
        let pool = aggregation.query.task_context.memory_pool();
        let memory = MemoryConsumer::new("a partial aggregate").with_can_spill(true).register(pool);
        Ok(Self { slots: vec![], base: 0, keys: vec![], null_group: None, accumulators, rows: 0, memory })
    }

    /// False if there is no room for the batch.
    fn add(&mut self, batch: &RecordBatch, aggregation: &Aggregation) -> Result<bool> {
        let evaluate = |expr: &Arc<dyn PhysicalExpr>| {
            expr.evaluate(batch).and_then(|value| value.into_array(batch.num_rows())).map_err(from_datafusion)
        };
        let keys = cast(&evaluate(&aggregation.keys[0])?, &Arrow::Int64)?;
        let keys = keys.as_primitive::<Int64Type>();
        let states: usize = self.accumulators.iter().map(|accumulator| accumulator.size()).sum();
        if self.memory.try_resize(states + 4 * self.slots.len() + 8 * self.keys.len()).is_err() || !self.cover(keys) {
            return Ok(false);
        }
        let groups = self.groups(keys);
        for ((accumulator, function), filter) in
            self.accumulators.iter_mut().zip(&aggregation.functions).zip(&aggregation.filters)
        {
            let arguments: Vec<_> = function.expressions().iter().map(evaluate).try_collect()?;
            let filter = filter.as_ref().map(evaluate).transpose()?;
            let filter = filter.as_ref().map(|filter| filter.as_boolean());
            accumulator.update_batch(&arguments, &groups, filter, self.keys.len()).map_err(from_datafusion)?;
        }
        self.rows += batch.num_rows() as u64;
        Ok(true)
    }

    /// Makes sure that each of `keys` has a slot, unless that takes too many.
    fn cover(&mut self, keys: &Int64Array) -> bool {
        let (Some(low), Some(high)) = (min(keys), max(keys)) else { return true };
        let length = self.slots.len() as u64;
        if low >= self.base && high.abs_diff(self.base) < length {
            return true;
        }
        let known = || (0..).zip(&self.keys).filter(|(group, _)| Some(*group as usize) != self.null_group);
        let (low, high) = known().fold((low, high), |(low, high), (_, &key)| (low.min(key), high.max(key)));
        let allowed = MAX_SLOTS.min(FIRST_SLOTS_PER_ROW * (self.rows + keys.len() as u64));
        if length == MAX_SLOTS || high.abs_diff(low) >= allowed {
            return false;
        }
        let width = high.abs_diff(low) + 1;
        let length = (4 * width).min(MAX_SLOTS);
        self.base = low.saturating_sub_unsigned((length - width) / 4);
        self.slots = vec![0; length as usize];
        known().for_each(|(group, key): (u32, _)| self.slots[key.abs_diff(self.base) as usize] = group + 1);
        true
    }

    fn groups(&mut self, keys: &Int64Array) -> Vec<usize> {
        let nulls = keys.nulls();
        let group = |(row, &key): (usize, &i64)| {
            if nulls.is_some_and(|nulls| nulls.is_null(row)) {
                return *self.null_group.get_or_insert_with(|| {
                    self.keys.push(0);
                    self.keys.len() - 1
                });
            }
            let slot = &mut self.slots[key.wrapping_sub(self.base) as usize];
            if *slot == 0 {
                self.keys.push(key);
                *slot = self.keys.len() as u32;
            }
            *slot as usize - 1
        };
        keys.values().iter().enumerate().map(group).collect()
    }

    fn emit(self, schema: &SchemaRef) -> Result<Batches> {
        let count = self.keys.len();
        if count == 0 {
            return Ok(stream::empty().boxed());
        }
        let nulls = self.null_group.map(|null| NullBuffer::from_iter((0..count).map(|group| group != null)));
        let mut columns: Vec<ArrayRef> =
            vec![cast(&Int64Array::new(self.keys.into(), nulls), schema.field(0).data_type())?];
        for mut accumulator in self.accumulators {
            columns.extend(accumulator.state(EmitTo::All).map_err(from_datafusion)?);
        }
        let all = assemble(schema, columns, count)?;
        let piece = move |start: usize| Ok(all.slice(start, EMITTED_ROWS.min(count - start)));
        Ok(stream::iter((0..count).step_by(EMITTED_ROWS).map(piece)).boxed())
    }
}
