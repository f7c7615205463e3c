//! Cuts sorted input into tables of whole groups, and appends the results of window functions to each.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use favilla_common::{Result, layout};
use favilla_functions::compare::comparator;
use favilla_functions::{Evaluator, TaskState};
use favilla_operators::disk::Disk;
use favilla_operators::memory::Reservation;
use favilla_operators::tasks::Query;
use favilla_operators::weights::bounded;
use favilla_operators::{Batches, Pipeline};
use favilla_plan::{Column, Expr, SortKey, WindowCall};
use futures::stream::{self, Fuse};
use futures::{StreamExt, TryStreamExt};

use super::function::Function;
use super::table::{Filled, Operands, Pager, Shape, Table};
use super::{OWNER, output};

/// Appends one column for each call. Each partition of `input` holds whole groups, sorted by the partition keys and
/// then by the order keys, and floating-point keys are normalized.
pub fn window(
    input: Pipeline,
    columns: &[Column],
    partition_by: &[Expr],
    order_by: &[SortKey],
    calls: &[WindowCall],
    query: &Arc<Query>,
) -> Result<Pipeline> {
    let outputs = columns.iter().chain(calls.iter().map(|call| &call.column));
    let mut operands = Operands::default();
    let functions = calls.iter().map(|call| Function::new(call, &mut operands).map(Arc::new)).collect::<Result<_>>()?;
    let operator = Arc::new(Operator {
        schema: layout::batch_schema(outputs.map(|column| &column.data_type)),
        partition_keys: Evaluator::for_all(partition_by, columns)?,
        shape: Arc::new(Shape::new(operands, columns, partition_by, order_by, calls)?),
        functions,
        disk: query.disk.clone(),
    });
    Ok(Pipeline::new(operator.schema.clone(), input.partitions, move |partition| {
        let task = Task {
            operator: operator.clone(),
            input: input.open(partition).fuse(),
            unread: vec![],
            state: TaskState::new(partition),
            last_keys: vec![],
            held: vec![],
            memory: Reservation::new(OWNER),
            pager: None,
        };
        let next = |mut task: Task| async move {
            let filled = task.read_groups().await?;
            Result::<_>::Ok(filled.map(|filled| (task.operator.compute(filled), task)))
        };
        stream::try_unfold(task, next).try_flatten().boxed()
    }))
}

struct Operator {
    schema: SchemaRef,
    partition_keys: Evaluator,
    shape: Arc<Shape>,
    functions: Vec<Arc<Function>>,
    disk: Disk,
}

impl Operator {
    fn compute(&self, (table, rows): Filled) -> Batches {
        let results = self.functions.iter().map(|function| function.results(&table, &self.disk));
        output::zip(self.schema.clone(), rows, results)
    }
}

/// The work on one partition.
struct Task {
    operator: Arc<Operator>,
    input: Fuse<Batches>,
    /// What is left of the last input batch, the next part last.
    unread: Vec<RecordBatch>,
    state: TaskState,
    /// The partition keys of the last batch of this table.
    last_keys: Vec<ArrayRef>,
    /// The rows so far of the last group, while they fit in memory. After that, the pager has them.
    held: Vec<RecordBatch>,
    memory: Reservation,
    pager: Option<Pager>,
}

impl Task {
    /// Reads until at least one group has ended.
    async fn read_groups(&mut self) -> Result<Option<Filled>> {
        while let Some(batch) = self.next_batch().await? {
            let Some(cut) = self.cut(&batch)? else {
                self.hold(batch)?;
                continue;
            };
            self.unread.push(batch.slice(cut, batch.num_rows() - cut));
            let last = batch.slice(0, cut);
            if let Some(pager) = &mut self.pager {
                pager.push(last, &self.state)?;
            } else {
                // These rows may be of several groups, which pages cannot be.
                self.memory.grow(self.operator.shape.weight(&last))?;
                self.held.push(last);
            }
            break;
        }
        self.last_keys.clear();
        let (shape, held) = (&self.operator.shape, std::mem::take(&mut self.held));
        match self.pager.take() {
            Some(pager) => pager.finish(&self.state).map(Some),
            None if held.is_empty() => Ok(None),
            None => Table::in_memory(shape, held, self.memory.take(), &self.state).map(Some),
        }
    }

    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.unread.is_empty()
            && let Some(batch) = self.input.try_next().await?
        {
            self.unread.extend(bounded(batch, output::UNCUT_ROWS));
            self.unread.reverse();
        }
        Ok(self.unread.pop())
    }

    /// A row of `batch` that follows a row of another group: the first if it ends a paged group, or else the last.
    fn cut(&mut self, batch: &RecordBatch) -> Result<Option<usize>> {
        let (keys, last) = (self.operator.partition_keys.evaluate_all(batch, &self.state)?, batch.num_rows() - 1);
        let earlier = std::mem::replace(&mut self.last_keys, keys);
        let mut starts_group = false;
        for (earlier, key) in earlier.iter().zip(&self.last_keys) {
            starts_group = starts_group || comparator(earlier, key)?(earlier.len() - 1, 0).is_ne();
        }
        let within = self.last_keys.iter().map(|key| comparator(key, key)).collect::<Result<Vec<_>>>()?;
        let same = |a: usize, b: usize| within.iter().all(|compare| compare(a, b).is_eq());
        let is_paged = self.pager.is_some();
        if same(0, last) || (is_paged && starts_group) {
            return Ok(starts_group.then_some(0));
        }
        // Equal keys are adjacent, so a binary search finds where their run ends.
        let (mut low, mut high) = (0, last);
        while low < high {
            let middle = low.midpoint(high);
            let is_past = if is_paged { !same(0, middle) } else { same(middle, last) };
            (low, high) = if is_past { (low, middle) } else { (middle + 1, high) };
        }
        Ok(Some(low))
    }

    /// Takes more rows of the one group that is held.
    fn hold(&mut self, batch: RecordBatch) -> Result<()> {
        let Operator { shape, disk, .. } = &*self.operator;
        let fits = self.pager.is_none() && self.memory.try_grow(shape.weight(&batch));
        self.held.push(batch);
        if !fits {
            let pager = self.pager.get_or_insert_with(|| Pager::new(shape, disk));
            for batch in self.held.drain(..) {
                self.memory.shrink_to(self.memory.size().saturating_sub(shape.weight(&batch)));
                pager.push(batch, &self.state)?;
            }
        }
        Ok(())
    }
}
