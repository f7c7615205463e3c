//! Watches what the operators of a stage take and give.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;
use std::time::Instant;

use favilla_common::Result;
use favilla_functions::TaskState;
use favilla_operators::batches::used_bytes;
use favilla_operators::routing::wide_hashes;
use favilla_operators::{Bound, Pipeline};
use favilla_plan::{Column, Named};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::keys::KeySketch;
use crate::physical::NodeId;

/// One partition of an operator's output.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Seen {
    pub rows: f64,
    pub bytes: f64,
    /// With the operators below it.
    pub seconds: f64,
}

/// By node and partition. What several executors see, as of a broadcast, is there once.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Observations {
    pub(super) outputs: BTreeMap<(NodeId, usize), Seen>,
    /// Of the input of each aggregate.
    pub(super) keys: BTreeMap<(NodeId, usize), KeySketch>,
    /// Of each whole task.
    pub(super) task_seconds: BTreeMap<usize, f64>,
}

impl Observations {
    pub fn extend(&mut self, other: Self) {
        self.outputs.extend(other.outputs);
        self.keys.extend(other.keys);
        self.task_seconds.extend(other.task_seconds);
    }
}

#[derive(Clone, Default)]
pub(crate) struct Probes(Arc<Mutex<Observations>>);

/// Hands in its value when its stream is dropped, which may be before the end.
struct Notebook<T: Default, F: FnMut(T)>(T, F);

impl<T: Default, F: FnMut(T)> Notebook<T, F> {
    fn page(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: Default, F: FnMut(T)> Drop for Notebook<T, F> {
    fn drop(&mut self) {
        (self.1)(std::mem::take(&mut self.0));
    }
}

impl Probes {
    /// All that has been seen since the last call, for a task that has ended.
    pub fn take(&self, task: usize, seconds: f64) -> Observations {
        Observations { task_seconds: [(task, seconds)].into(), ..std::mem::take(&mut self.0.lock()) }
    }

    pub fn on_output(&self, node: NodeId, rows: Pipeline) -> Pipeline {
        let all = self.0.clone();
        Pipeline::new(rows.schema.clone(), rows.partitions, move |partition| {
            let (all, mut batches) = (all.clone(), rows.open(partition));
            let mut notes = Notebook(Seen::default(), move |seen| {
                all.lock().outputs.insert((node, partition), seen);
            });
            let watched = stream::poll_fn(move |context| {
                let start = Instant::now();
                let (polled, seen) = (batches.poll_next_unpin(context), notes.page());
                seen.seconds += start.elapsed().as_secs_f64();
                if let Poll::Ready(Some(Ok(batch))) = &polled {
                    seen.rows += batch.num_rows() as f64;
                    seen.bytes += used_bytes(batch) as f64;
                }
                polled
            });
            watched.boxed()
        })
    }

    pub fn on_keys(&self, node: NodeId, input: Pipeline, columns: &[Column], groups: &[Named]) -> Result<Pipeline> {
        let (all, keys) = (self.0.clone(), Arc::new(Bound::keys(groups.iter().map(|group| &group.expr), columns)?));
        Ok(Pipeline::new(input.schema.clone(), input.partitions, move |partition| {
            let (all, keys, state) = (all.clone(), keys.clone(), TaskState::new(partition));
            let mut notes = Notebook(KeySketch::default(), move |keys| {
                all.lock().keys.insert((node, partition), keys);
            });
            let watched = input.open(partition).map(move |batch| {
                let batch = batch?;
                notes.page().add(&wide_hashes(&Bound::evaluate_all(&keys, &batch, &state)?, batch.num_rows())?);
                Ok(batch)
            });
            watched.boxed()
        }))
    }
}
