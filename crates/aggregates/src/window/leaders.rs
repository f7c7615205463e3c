//! Drops rows that cannot rank among the first few of their group, before they are shuffled and sorted.
//!
//! A row goes if its task has seen as many distinct keys before its own, so `row_number`, `rank` and `dense_rank` are all
//! past the limit there, and none changes for the rows within it. Comparing only a key's first bytes drops fewer rows.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use favilla_common::{Result, layout};
use favilla_functions::TaskState;
use favilla_operators::batches::keep_rows;
use favilla_operators::memory::Reservation;
use favilla_operators::sort::{KeyEncoder, leading};
use favilla_operators::{Bound, Pipeline};
use favilla_plan::{Column, Expr, SortKey};
use futures::StreamExt;

use super::OWNER;
use crate::operator::GroupKeys;

/// A task gives up once its groups take this much, or if so many rows have shown that few go.
const MAX_BYTES: usize = 128 << 20;
const TRIAL_ROWS: usize = 1 << 20;
const FUTILE_SHARE: f64 = 0.85;

struct Operator {
    group_keys: Vec<Bound>,
    order: KeyEncoder,
    limit: usize,
}

pub fn keep_leaders(
    input: Pipeline,
    columns: &[Column],
    partition_by: &[Expr],
    order_by: &[SortKey],
    limit: usize,
) -> Result<Pipeline> {
    let (group_keys, order) = (Bound::keys(partition_by, columns)?, KeyEncoder::new(order_by, columns)?);
    let key_schema = layout::batch_schema(partition_by.iter().map(Expr::data_type));
    let operator = Arc::new(Operator { group_keys, order, limit });
    let kept = Pipeline::new(input.schema.clone(), input.partitions, move |partition| {
        let (keys, memory) = (GroupKeys::new(&key_schema), Reservation::new(OWNER));
        let mut task = Some(Task { operator: operator.clone(), keys, best: vec![], seen: 0, kept: 0, memory });
        let keep = move |batch: Result<RecordBatch>| {
            let Some(working) = &mut task else { return batch };
            let kept = working.keep(&batch?);
            task.take_if(|task| !task.is_worthwhile());
            kept
        };
        input.open(partition).map(keep).boxed()
    });
    Ok(kept.rebatched())
}

struct Task {
    operator: Arc<Operator>,
    keys: GroupKeys,
    /// For each group, the least distinct keys so far: `limit` of them, ascending.
    best: Vec<u128>,
    seen: usize,
    kept: usize,
    memory: Reservation,
}

impl Task {
    fn keep(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (Operator { group_keys, order, limit }, rows) = (&*self.operator, batch.num_rows());
        let mut groups = vec![0; rows];
        if !group_keys.is_empty() {
            self.keys.number(&Bound::evaluate_all(group_keys, batch, &TaskState::new(0))?, &mut groups)?;
        }
        self.best.resize(self.keys.len().max(1) * limit, u128::MAX);
        let keys = order.encode(batch)?;
        let keys: Vec<_> = keys.iter().map(|key| leading(key.data())).collect();
        for (&group, &key) in groups.iter().zip(&keys) {
            let best = &mut self.best[group * limit..][..*limit];
            if let [only] = best {
                *only = key.min(*only);
            } else if key < best[limit - 1]
                && let Err(place) = best.binary_search(&key)
            {
                best.copy_within(place..limit - 1, place + 1);
                best[place] = key;
            }
        }
        let may_lead = BooleanBuffer::collect_bool(rows, |row| keys[row] <= self.best[(groups[row] + 1) * limit - 1]);
        (self.seen, self.kept) = (self.seen + rows, self.kept + may_lead.count_set_bits());
        keep_rows(batch, may_lead)
    }

    fn is_worthwhile(&mut self) -> bool {
        let bytes = 2 * (self.keys.size() + size_of_val(&*self.best));
        let is_futile = self.seen >= TRIAL_ROWS && self.kept as f64 > FUTILE_SHARE * self.seen as f64;
        !is_futile && bytes <= MAX_BYTES && self.memory.try_resize(bytes)
    }
}
