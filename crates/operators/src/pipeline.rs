//! Partitioned rows that are computed on demand, and the bridge to DataFusion's [`ExecutionPlan`] in both directions.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion_common::tree_node::TreeNodeRecursion;
use datafusion_execution::{SendableRecordBatchStream, TaskContext};
use datafusion_physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion_physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion_physical_plan::stream::RecordBatchStreamAdapter;
use datafusion_physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use favilla_common::Result;
use favilla_common::errors::internal;
use favilla_functions::TaskState;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;

use crate::tasks::Query;
use crate::{batches, from_datafusion, to_datafusion};

pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// How long a task keeps its thread before other tasks, and cancellation, get a turn.
const TIME_SLICE: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct Pipeline {
    pub schema: SchemaRef,
    pub partitions: usize,
    open: Arc<dyn Fn(usize) -> Batches + Send + Sync>,
}

impl Pipeline {
    /// `open` must start no work before its stream is polled.
    pub fn new(schema: SchemaRef, partitions: usize, open: impl Fn(usize) -> Batches + Send + Sync + 'static) -> Self {
        Self { schema, partitions, open: Arc::new(open) }
    }

    /// One partition that can be opened only once, to hand the rest of a task's input to another operator.
    pub(crate) fn of_batches(schema: SchemaRef, batches: Batches) -> Self {
        let batches = Mutex::new(Some(batches));
        let reopened = || stream::iter([Err(internal("A task's input was opened twice"))]).boxed();
        Self::new(schema, 1, move |_| batches.lock().take().unwrap_or_else(reopened))
    }

    /// The rows of one partition, from the first.
    pub fn open(&self, partition: usize) -> Batches {
        let mut batches = (self.open)(partition);
        Box::pin(stream::poll_fn(move |context| {
            if time_slice_is_over() {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            batches.poll_next_unpin(context)
        }))
    }

    /// Replaces each batch with one batch.
    pub fn map(
        self,
        schema: SchemaRef,
        apply: impl Fn(RecordBatch, &TaskState) -> Result<RecordBatch> + Send + Sync + 'static,
    ) -> Self {
        let apply = Arc::new(apply);
        Self::new(schema, self.partitions, move |partition| {
            let (apply, state) = (apply.clone(), TaskState::new(partition));
            self.open(partition).map(move |batch| apply(batch?, &state)).boxed()
        })
    }

    /// Replaces each batch with any number of batches, which are made one at a time.
    pub fn flat_map<I: Iterator<Item = Result<RecordBatch>> + Send + 'static>(
        self,
        schema: SchemaRef,
        apply: impl Fn(RecordBatch, &Arc<TaskState>) -> Result<I> + Send + Sync + 'static,
    ) -> Self {
        let apply = Arc::new(apply);
        Self::new(schema, self.partitions, move |partition| {
            let (apply, state) = (apply.clone(), Arc::new(TaskState::new(partition)));
            self.open(partition).map(move |batch| apply(batch?, &state).map(stream::iter)).try_flatten().boxed()
        })
    }

    /// Merges small batches and drops empty ones.
    pub fn rebatched(self) -> Self {
        Self::new(self.schema.clone(), self.partitions, move |partition| {
            batches::merge_small(self.open(partition), batches::BATCH_ROWS / 2)
        })
    }

    /// The output of a DataFusion operator, with the field names of `schema`.
    pub fn from_exec(exec: Arc<dyn ExecutionPlan>, schema: SchemaRef, query: &Arc<Query>) -> Self {
        let (partitions, context) = (exec.properties().partitioning.partition_count(), query.task_context.clone());
        Self::new(schema.clone(), partitions, move |partition| {
            let (exec, context, schema) = (exec.clone(), context.clone(), schema.clone());
            let batches = async move { exec.execute(partition, context) }.try_flatten_stream();
            let relabel = move |batch: RecordBatch| {
                batches::assemble(&schema, batch.columns()[..schema.fields().len()].to_vec(), batch.num_rows())
            };
            batches.map(move |batch| relabel(batch.map_err(from_datafusion)?)).boxed()
        })
    }

    /// These rows as the input of a DataFusion operator. It claims no order, so DataFusion infers nothing from it.
    pub fn into_exec(self) -> Arc<dyn ExecutionPlan> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(self.schema.clone()),
            Partitioning::UnknownPartitioning(self.partitions),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Arc::new(PipelineExec { pipeline: self, properties: Arc::new(properties) })
    }
}

fn time_slice_is_over() -> bool {
    thread_local!(static START: Cell<Instant> = Cell::new(Instant::now()));
    let now = Instant::now();
    let over = now - START.get() > TIME_SLICE;
    if over {
        START.set(now);
    }
    over
}

struct PipelineExec {
    pipeline: Pipeline,
    properties: Arc<PlanProperties>,
}

impl ExecutionPlan for PipelineExec {
    fn name(&self) -> &str {
        "PipelineExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> datafusion_common::Result<TreeNodeRecursion>,
    ) -> datafusion_common::Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> datafusion_common::Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> datafusion_common::Result<SendableRecordBatchStream> {
        let batches = self.pipeline.open(partition).map_err(to_datafusion);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}

impl fmt::Debug for PipelineExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl DisplayAs for PipelineExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
