//! The operator that sends each partition to a worker, and reads the results while it is still sending.

use std::convert::Infallible;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamDecoder;
use favilla_common::errors::{cancelled, internal};
use favilla_common::layout::{self, Direction};
use favilla_common::{Config, Result, Value};
use favilla_events::{Metric, meter};
use favilla_functions::{Evaluator, TaskState};
use favilla_operators::batches::{BATCH_ROWS, assemble, batch_bytes, schema_of, used_bytes};
use favilla_operators::memory::Reservation;
use favilla_operators::tasks::Query;
use favilla_operators::weights::bounded;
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
use crate::settings::{BATCH_BYTES, BATCH_RECORDS, IDLE_TIMEOUT, KILL_IDLE, REUSE_WORKERS};
use crate::waiting::Waiting;
use crate::{depot, frames};

/// How long a worker's last words may take to arrive after the news of its end.
const LAST_WORDS: Duration = Duration::from_millis(200);

const OWNER: &str = "the batches of a Python function";

/// Rows on their way are held as a frame, and in the layout that it is made from or into.
const FRAME_COPIES: usize = 2;

/// A worker holds several copies of a batch, beside what its function needs.
const BATCHES_IN_CAP: usize = 32;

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
    batch_bytes: usize,
    gathers_groups: bool,
    breed: Arc<Breed>,
    reuses_workers: bool,
    patience: Option<Duration>,
    query: Arc<Query>,
}

pub fn python(
    input: Pipeline,
    columns: &[Column],
    Calls { id, calls, kept }: &Calls,
    output: &[Column],
    config: &Config,
    query: &Arc<Query>,
) -> Result<Pipeline> {
    let launch = Launch::new(config);
    let wanted_bytes = usize::try_from(config.get(BATCH_BYTES).0).ok().filter(|bytes| *bytes > 0);
    let affordable_bytes = launch.memory_cap.map(|cap| cap / BATCHES_IN_CAP);
    let batch_bytes = wanted_bytes.into_iter().chain(affordable_bytes).fold(batch_bytes(), usize::min);
    let request = Request::new(calls, batch_bytes, config);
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
        batch_bytes,
        gathers_groups: calls.iter().any(takes_whole_groups),
        breed: Arc::new(Breed { launch, files: request::files(config).to_string() }),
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
        let (waiting, finished) = (Mutex::new(Waiting::new(&self.query.disk)), CancellationToken::new());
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
        waiting: &Mutex<Waiting>,
        finished: &CancellationToken,
    ) -> Result<()> {
        frames::write(&mut socket, frames::TASK, &self.request.for_task(partition)?).await.ok();
        for pickle in &self.request.pickles {
            frames::write(&mut socket, frames::PICKLE, pickle).await.ok();
        }
        let (state, mut memory) = (TaskState::new(partition), Reservation::new(OWNER));
        let mut gathered = self.gathers_groups.then(|| Gathered(Reservation::new("one group of a Python function")));
        while let Some(Some(batch)) = finished.run_until_cancelled(input.try_next()).await.transpose()? {
            let rows = batch.num_rows();
            let inputs = assemble(&self.input_schema, self.inputs.evaluate_all(&batch, &state)?, rows)?;
            if let Some(kept) = self.kept.as_ref().filter(|_| rows > 0) {
                waiting.lock().push(batch.project(kept)?)?;
            }
            let fitting_rows = self.batch_bytes * rows / used_bytes(&inputs).max(1);
            for slice in bounded(inputs, fitting_rows.clamp(1, self.batch_rows)) {
                gathered.as_mut().map(|gathered| gathered.add(&slice)).transpose()?;
                memory.resize(FRAME_COPIES * used_bytes(&slice))?;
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
        waiting: &Mutex<Waiting>,
        output: &mpsc::Sender<RecordBatch>,
        finished: &CancellationToken,
    ) -> Result<Vec<u8>> {
        let mut memory = Reservation::new(OWNER);
        loop {
            let next = frames::read_header(&mut socket);
            let header = match self.patience {
                Some(time) => tokio::time::timeout(time, next).await.map_err(|_| worker_silent(time.as_secs()))?,
                None => next.await,
            };
            let Ok((tag, length)) = header else { return pending().await };
            memory.resize(length.saturating_mul(FRAME_COPIES))?;
            let Ok(payload) = frames::read_payload(&mut socket, length).await else { return pending().await };
            match tag {
                frames::BATCH => self.pass_on(payload, waiting, output).await?,
                frames::MEMORY => meter::add(Metric::PythonMemory, payload.try_into().map_or(0, u64::from_le_bytes)),
                frames::DONE if waiting.lock().is_empty() => {
                    finished.cancel();
                    return Ok(payload);
                }
                frames::FAILED => return Err(raised(String::from_utf8_lossy(&payload))),
                _ => return Err(internal("A Python worker spoke out of turn")),
            }
        }
    }

    async fn pass_on(
        &self,
        stream: Vec<u8>,
        waiting: &Mutex<Waiting>,
        output: &mpsc::Sender<RecordBatch>,
    ) -> Result<()> {
        let (mut decoder, mut stream) = (StreamDecoder::new(), Buffer::from_vec(stream));
        while let Some(batch) = decoder.decode(&mut stream).map_err(|error| invalid_result(&self.name, error))? {
            let results = self.in_our_layout(&batch)?;
            let mut done = 0;
            while done < batch.num_rows() {
                let left = batch.num_rows() - done;
                let kept = self.kept.is_some().then(|| waiting.lock().take(left)).transpose()?;
                let rows = kept.as_ref().map_or(left.min(BATCH_ROWS), RecordBatch::num_rows);
                let mut columns = kept.map_or_else(Vec::new, |kept| kept.columns().to_vec());
                columns.extend(results.columns().iter().map(|result| result.slice(done, rows)));
                output.send(assemble(&self.schema, columns, rows)?).await.map_err(|_| cancelled())?;
                done += rows;
            }
        }
        Ok(())
    }

    fn in_our_layout(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let converted = conform(batch, &self.result_schema, Direction::In).ok();
        converted.filter(|_| batch.num_columns() == self.results.len()).ok_or_else(|| {
            let declared = self.results.iter().map(|column| &column.data_type).join(", ");
            wrong_types(&self.name, declared, batch.columns().iter().map(|array| array.data_type()).join(", "))
        })
    }
}

/// Whether a function gets each group at once. Its first argument then numbers the rows of each.
fn takes_whole_groups(call: &Expr) -> bool {
    call.as_python().is_some_and(|call| match call.role {
        Role::Groups => !call.function.iterates,
        Role::Cogroups | Role::Window => true,
        _ => false,
    })
}

/// Counts the group that a worker gathers, so that one which cannot fit fails its query and not the machine.
struct Gathered(Reservation);

impl Gathered {
    fn add(&mut self, inputs: &RecordBatch) -> Result<()> {
        let (bytes, rows) = (used_bytes(inputs), inputs.num_rows());
        self.0.grow(bytes)?;
        let last_number = Value::from_array(inputs.column(0), rows - 1).as_int().unwrap_or_default();
        if last_number <= rows as i64 {
            self.0.shrink_to(bytes);
        }
        Ok(())
    }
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
