//! Gives each group's results, also when the groups, or one of them, are larger than memory.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use favilla_common::{Result, interrupt};
use favilla_functions::TaskState;
use favilla_operators::batches::assemble;
use favilla_operators::memory::Reservation;
use favilla_operators::store::{Block, Store};
use favilla_operators::{Batches, Bound, split};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::table::{self, Table};
use super::{Function, GroupKeys, Grouping, Input, NAME};
use crate::accumulator::Rows;

impl Grouping {
    pub(super) async fn results(self: Arc<Self>, mut batches: Batches, input: Input) -> Result<Batches> {
        // The state of one such group could be too large to spill, so it is the input that is kept.
        if self.keeps_rows {
            let blocks = Store::new(NAME, &self.disk).write_all(batches).await?;
            return self.of_stored(blocks, input, 0).await;
        }
        let mut table = Table::new(self.clone(), input, false)?;
        while let Some(batch) = batches.try_next().await? {
            table.add(&batch)?;
            if self.row_keys.is_empty() {
                table.hold()?;
            } else if !table.fits() {
                let states = table.states()?.chain(self.clone().partial(batches, input));
                return Ok(self.in_buckets(states.boxed(), Input::States, 0));
            }
        }
        table.results()
    }

    fn in_buckets(self: Arc<Self>, batches: Batches, input: Input, depth: u32) -> Batches {
        let start = async move {
            let buckets = split::by_keys(batches, self.keys(input), depth, &Store::new(NAME, &self.disk)).await?;
            let results = move |blocks| self.clone().of_stored(blocks, input, depth + 1).try_flatten_stream();
            Ok(stream::iter(buckets).flat_map(results))
        };
        start.try_flatten_stream().boxed()
    }

    async fn of_stored(self: Arc<Self>, blocks: Vec<Block>, input: Input, depth: u32) -> Result<Batches> {
        let mut table = Table::new(self.clone(), input, false)?;
        for block in &blocks {
            tokio::task::consume_budget().await;
            table.add(&block.read()?)?;
            if depth == split::MAX_DEPTH {
                table.hold()?;
            } else if !table.fits() {
                drop(table);
                return Ok(match self.only_key(&blocks, input)? {
                    Some(key) => stream::iter([self.of_one_group(key, &blocks, input)]).boxed(),
                    None => self.in_buckets(Store::read(blocks), input, depth),
                });
            }
        }
        drop(blocks);
        table.results()
    }

    /// The key that all rows have, if there is one.
    fn only_key(&self, blocks: &[Block], input: Input) -> Result<Option<Vec<ArrayRef>>> {
        if self.row_keys.is_empty() {
            return Ok(Some(vec![]));
        }
        let (mut keys, mut numbers) = (GroupKeys::new(&self.key_schema), Vec::new());
        for batch in read(blocks) {
            let columns = Bound::evaluate_all(self.keys(input), &batch?, &TaskState::new(0))?;
            keys.number(&columns, &mut numbers)?;
            if keys.len() > 1 {
                return Ok(None);
            }
        }
        keys.into_columns().map(Some)
    }

    fn of_one_group(&self, mut columns: Vec<ArrayRef>, blocks: &[Block], input: Input) -> Result<RecordBatch> {
        for function in &self.functions {
            columns.push(function.of_one_group(blocks, input)?);
        }
        assemble(&self.output, columns, 1)
    }
}

impl Function {
    fn of_one_group(&self, blocks: &[Block], input: Input) -> Result<ArrayRef> {
        let pass = |visit: &mut dyn FnMut(&[ArrayRef]) -> Result<()>| {
            read(blocks).try_for_each(|batch| {
                let batch = batch?;
                visit(&self.states(&batch, input, &Rows::single(batch.num_rows()))?)
            })
        };
        let (mut accumulator, mut memory) =
            (self.aggregate.accumulator()?, Reservation::new("one group of an aggregate"));
        if let Some(result) = accumulator.finish_large(&pass) {
            return result.map_err(|error| error.at(self.aggregate.expr.origin()));
        }
        for batch in read(blocks) {
            let batch = batch?;
            self.add(&mut *accumulator, &batch, input, &Rows::single(batch.num_rows()))?;
            memory.resize(table::cost(&*accumulator))?;
        }
        table::finish(self, &mut *accumulator)
    }
}

fn read(blocks: &[Block]) -> impl Iterator<Item = Result<RecordBatch>> {
    blocks.iter().map(|block| interrupt::check().and_then(|()| block.read()))
}
