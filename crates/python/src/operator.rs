//! The operator that sends each partition to a worker, and reads the results while it is still sending.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamDecoder;
use favilla_common::errors::{cancelled, internal};
use favilla_common::layout::{self, Direction};
use favilla_common::{Config, Result};
use favilla_functions::{Evaluator, TaskState};
use favilla_operators::batches::{BATCH_ROWS, assemble, schema_of};
use favilla_operators::tasks::Query;
use favilla_operators::wire::{Encoder, conform};
use favilla_operators::{Batches, Pipeline, position};
use favilla_plan::{Column, ColumnId, Expr, Role};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::net::UnixStream;
use tokio::net::unix::{ReadHalf, WriteHalf};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;

use crate::errors::{invalid_result, raised, worker_silent, wrong_types};
use crate::parent::Launch;
use crate::pool::{Breed, Worker};
use crate::request::{self, Request};
use crate::settings::{BATCH_RECORDS, IDLE_TIMEOUT, KILL_IDLE, REUSE_WORKERS};
use crate::{depot, frames};

/// How long a worker's last words may take to arrive after the news of its end.
const LAST_WORDS: Duration = Duration::from_millis(200);

/// The calls of one [`favilla_plan::Python`] node.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Calls {
    /// Identifies the operator in its application, so that each partition's accumulator updates count once.
    pub id: ColumnId,
    pub calls: Vec<Expr>,
    /// The input columns that come before the results. `None` if the results replace the rows.
    pub kept: Option<Vec<Column>>,
}

impl Calls {
    pub fn is_inquiry(&self) -> bool {
        self.calls.iter().filter_map(Expr::as_python).any(|call| matches!(call.role, Role::Inquiry(_)))
    }
}

struct Operator {
    id: ColumnId,
    name: String,
    request: Request,
    inputs: Evaluator,
    input_schema: SchemaRef,
    encoder: Encoder,
    kept: Option<Vec<usize>>,
    results: Vec<Column>,
    result_schema: SchemaRef,
    schema: SchemaRef,
    batch_rows: usize,
    breed: Arc<Breed>,
    reuses_workers: bool,
    patience: Option<Duration>,
    query: Arc<Query>,
}

/// The kept columns of the rows whose results are still to come, with the number of those rows.
type Waiting = Mutex<VecDeque<(Vec<ArrayRef>, usize)>>;

pub fn python(
    input: Pipeline,
    columns: &[Column],
    Calls { id, calls, kept }: &Calls,
    output: &[Column],
    config: &Config,
    query: &Arc<Query>,
) -> Result<Pipeline> {
    let request = Request::new(calls, config);
    let positions = |kept: &Vec<Column>| kept.iter().map(|column| position(column, columns)).try_collect();
    let large_offsets = config.explicit("spark.sql.execution.arrow.useLargeVarTypes") == Some("true");
    let results = &output[kept.as_ref().map_or(0, Vec::len)..];
    let operator = Arc::new(Operator {
        id: *id,
        name: calls.iter().filter_map(Expr::as_python).map(|call| &call.function.name).join(", "),
        inputs: Evaluator::for_all(&request.inputs, columns)?,
        input_schema: layout::batch_schema(request.inputs.iter().map(Expr::data_type)),
        encoder: Encoder::in_zone(&request.fields(), large_offsets, &request.zone(config)),
        request,
        kept: kept.as_ref().map(positions).transpose()?,
        results: results.to_vec(),
        result_schema: schema_of(results),
        schema: schema_of(output),
        batch_rows: usize::try_from(config.get(BATCH_RECORDS)).ok().filter(|rows| *rows > 0).unwrap_or(usize::MAX),
        breed: Arc::new(Breed { launch: Launch::new(config), files: request::files(config).to_string() }),
        reuses_workers: config.get(REUSE_WORKERS),
        patience: Some(config.get(IDLE_TIMEOUT).0).filter(|time| config.get(KILL_IDLE) && !time.is_zero()),
        query: query.clone(),
    });
    let rows = Pipeline::new(operator.schema.clone(), input.partitions, move |partition| {
        let (sender, batches) = mpsc::channel(1);
        let trip = operator.clone().run(input.open(partition), partition, sender);
        let failure = trip.into_stream().filter_map(|outcome| async { outcome.err().map(Err) });
        stream::select(ReceiverStream::new(batches).map(Ok), failure).boxed()
    });
    Ok(rows.rebatched())
}

impl Operator {
    async fn run(self: Arc<Self>, input: Batches, partition: usize, output: mpsc::Sender<RecordBatch>) -> Result<()> {
        let mut worker = Worker::acquire(&self.breed)?;
        let [data, fetches, leash] = worker.sockets();
        let (reader, writer) = data.split();
        let (waiting, finished) = (Waiting::default(), CancellationToken::new());
        let exchange = async {
            let feeding = self.feed(input, partition, writer, &waiting, &finished);
            tokio::try_join!(feeding, self.receive(reader, &waiting, &output, &finished))
        };
        // A process that the worker started may hold its socket open, so only the parent knows that it has ended.
        let ended = async {
            let fate = Worker::fate(leash, &self.breed).await;
            tokio::time::sleep(LAST_WORDS).await;
            fate
        };
        let ((), updates) = tokio::select! {
            biased;
            outcome = exchange => outcome?,
            fate = ended => return Err(fate),
            never = serve_fetches(fetches) => match never {},
        };
        if !updates.is_empty() {
            self.query.counters.accumulated.add((self.id.0, partition), updates);
        }
        if self.reuses_workers {
            worker.release();
        }
        Ok(())
    }

    /// A worker that cannot be written to has failed, and what it said or how it ended tells why.
    async fn feed(
        &self,
        mut input: Batches,
        partition: usize,
        mut socket: WriteHalf<'_>,
        waiting: &Waiting,
        finished: &CancellationToken,
    ) -> Result<()> {
        frames::write(&mut socket, frames::TASK, &self.request.for_task(partition)?).await.ok();
        for pickle in &self.request.pickles {
            frames::write(&mut socket, frames::PICKLE, pickle).await.ok();
        }
        let state = TaskState::new(partition);
        while let Some(Some(batch)) = finished.run_until_cancelled(input.try_next()).await.transpose()? {
            let rows = batch.num_rows();
            let inputs = assemble(&self.input_schema, self.inputs.evaluate_all(&batch, &state)?, rows)?;
            if let Some(kept) = self.kept.as_ref().filter(|_| rows > 0) {
                waiting.lock().push_back((kept.iter().map(|&at| batch.column(at).clone()).collect(), rows));
            }
            for slice in slices(&inputs, self.batch_rows).flat_map(|slice| self.encoder.slices(&slice).collect_vec()) {
                if frames::write(&mut socket, frames::BATCH, &self.encoder.encode(&slice)?).await.is_err() {
                    return pending().await;
                }
            }
        }
        frames::write(&mut socket, frames::END, &[]).await.ok();
        Ok(())
    }

    /// Gives the updates of accumulators.
    async fn receive(
        &self,
        mut socket: ReadHalf<'_>,
        waiting: &Waiting,
        output: &mpsc::Sender<RecordBatch>,
        finished: &CancellationToken,
    ) -> Result<Vec<u8>> {
        loop {
            let next = frames::read(&mut socket);
            let frame = match self.patience {
                Some(time) => tokio::time::timeout(time, next).await.map_err(|_| worker_silent(time.as_secs()))?,
                None => next.await,
            };
            match frame {
                Ok((frames::BATCH, stream)) => {
                    for batch in self.rows_from(stream, waiting)? {
                        output.send(batch).await.map_err(|_| cancelled())?;
                    }
                }
                Ok((frames::DONE, updates)) if waiting.lock().is_empty() => {
                    finished.cancel();
                    return Ok(updates);
                }
                Ok((frames::FAILED, traceback)) => return Err(raised(String::from_utf8_lossy(&traceback))),
                Ok(_) => return Err(internal("A Python worker spoke out of turn")),
                Err(_) => return pending().await,
            }
        }
    }

    fn rows_from(&self, stream: Vec<u8>, waiting: &Waiting) -> Result<Vec<RecordBatch>> {
        let (mut decoder, mut stream, mut batches) = (StreamDecoder::new(), Buffer::from_vec(stream), vec![]);
        while let Some(batch) = decoder.decode(&mut stream).map_err(|error| invalid_result(&self.name, error))? {
            let results = self.in_our_layout(&batch)?;
            let mut done = 0;
            while done < batch.num_rows() {
                let left = batch.num_rows() - done;
                let (mut columns, rows) =
                    if self.kept.is_some() { take_waiting(waiting, left)? } else { (vec![], left.min(BATCH_ROWS)) };
                columns.extend(results.columns().iter().map(|result| result.slice(done, rows)));
                batches.push(assemble(&self.schema, columns, rows)?);
                done += rows;
            }
        }
        Ok(batches)
    }

    fn in_our_layout(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let converted = conform(batch, &self.result_schema, Direction::In).ok();
        converted.filter(|_| batch.num_columns() == self.results.len()).ok_or_else(|| {
            let declared = self.results.iter().map(|column| &column.data_type).join(", ");
            wrong_types(&self.name, declared, batch.columns().iter().map(|array| array.data_type()).join(", "))
        })
    }
}

fn slices(batch: &RecordBatch, step: usize) -> impl Iterator<Item = RecordBatch> {
    let rows = batch.num_rows();
    (0..rows).step_by(step).map(move |start| batch.slice(start, step.min(rows - start)))
}

/// At most `wanted` of the first rows.
fn take_waiting(waiting: &Waiting, wanted: usize) -> Result<(Vec<ArrayRef>, usize)> {
    let mut waiting = waiting.lock();
    let (columns, rows) = waiting.pop_front().ok_or_else(|| internal("A Python worker gave too many rows"))?;
    if rows <= wanted {
        return Ok((columns, rows));
    }
    let part = |start, length| (columns.iter().map(|column| column.slice(start, length)).collect(), length);
    waiting.push_front(part(wanted, rows - wanted));
    Ok(part(0, wanted))
}

async fn serve_fetches(socket: &mut UnixStream) -> Infallible {
    while let Ok((frames::PIECE, request)) = frames::read(socket).await
        && let Ok((offset, name)) = serde_json::from_slice::<(u64, String)>(&request)
    {
        let piece = depot::fetch(&name, offset).await;
        let tag = if piece.is_some() { frames::PIECE } else { frames::FAILED };
        frames::write(socket, tag, &piece.unwrap_or_default()).await.ok();
    }
    pending().await
}
