//! Runs one `ExecutePlan` call: a query or a command, with its results and progress.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use bytes::Bytes;
use favilla_common::errors::{cancelled, internal};
use favilla_common::{Fields, Result};
use favilla_operators::memory::mebibytes;
use favilla_proto::execute_plan_request::request_option::RequestOption;
use favilla_proto::execute_plan_response::execution_progress::StageInfo;
use favilla_proto::execute_plan_response::{
    ArrowBatch, ExecutionProgress, ResponseType, ResultComplete, SqlCommandResult,
};
use favilla_proto::{self as proto, ExecutePlanRequest, ExecutePlanResponse};
use futures::stream::{BoxStream, Fuse};
use futures::{FutureExt, StreamExt, TryStreamExt};
use tokio::time::{Instant, interval_at, timeout_at};
use uuid::Uuid;

use crate::arrow_data::Encoder;
use crate::decode::{Decoder, Operand, frame_id, required};
use crate::operation::Operation;
use crate::sessions::{ClientSession, check_uuid};
use crate::settings::{LARGE_VAR_TYPES, MAX_RESULT_SIZE};
use crate::{errors, types};

/// Short queries send no progress.
const FIRST_PROGRESS: Duration = Duration::from_secs(1);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
/// Well under the 128 MiB that a client takes in one message.
const MAX_CHUNK_BYTES: usize = 32 << 20;
const MIN_CHUNK_BYTES: usize = 1024;
const GATHER_BYTES: usize = 64 << 10;
const GATHER_TIME: Duration = Duration::from_millis(100);
const ACCUMULATORS: &str = "__favilla_accumulators__";
/// Our Python package tags the requests whose rows it does not hold all at once.
const STREAMED_TAG: &str = "favilla.streamed";

enum Output {
    Nothing,
    Checkpoint(proto::CheckpointCommandResult),
    /// What stands for the result of `spark.sql` in later plans.
    Relation(Box<proto::Relation>),
    Rows(Fields, BoxStream<'static, Result<RecordBatch>>),
}

struct Execution {
    client: Arc<ClientSession>,
    operation: Arc<Operation>,
    /// `None` if the client cannot put chunks together.
    chunk_bytes: Option<usize>,
}

pub fn start(client: Arc<ClientSession>, request: ExecutePlanRequest) -> Result<Arc<Operation>> {
    let (mut reattachable, mut chunk_bytes) = (false, None);
    for option in request.request_options.into_iter().filter_map(|option| option.request_option) {
        match option {
            RequestOption::ReattachOptions(options) => reattachable = options.reattachable,
            RequestOption::ResultChunkingOptions(options) if options.allow_arrow_batch_chunking => {
                let preferred = options.preferred_arrow_chunk_size.and_then(|size| usize::try_from(size).ok());
                chunk_bytes =
                    Some(preferred.map_or(MAX_CHUNK_BYTES, |size| size.clamp(MIN_CHUNK_BYTES, MAX_CHUNK_BYTES)));
            }
            _ => {}
        }
    }
    let plan = required(request.plan, "a plan")?;
    let id = request.operation_id.unwrap_or_else(|| Uuid::new_v4().to_string());
    check_uuid(&id)?;
    let operation = Operation::new(id, request.tags, reattachable, client.control());
    client.operations.add(operation.clone())?;
    tokio::spawn(Execution { client, operation: operation.clone(), chunk_bytes }.run(plan));
    Ok(operation)
}

fn prepare(decoder: &mut Decoder, plan: proto::Plan) -> Result<Output> {
    let operand = decoder.operand(plan)?;
    if operand.runs_its_plan() {
        decoder.observations.start_measuring();
    }
    match operand {
        Operand::Command(command) => {
            if let Some((schema, batch)) = crate::filesystem::answer(&command, decoder.context.config())? {
                return Ok(Output::Rows(schema, futures::stream::iter([Ok(batch)]).boxed()));
            }
            if let Some(proto::command::CommandType::CheckpointCommand(call)) = command.command_type {
                return decoder.checkpoint(call).map(Output::Checkpoint);
            }
            Ok(decoder.command(*command)?.map_or(Output::Nothing, |relation| Output::Relation(relation.into())))
        }
        Operand::Relation(relation) => {
            let frame = frame_id(&relation);
            let query = decoder.analyze(*relation)?;
            Ok(Output::Rows(query.schema(), decoder.context.execute_frame(query.plan(), frame)?))
        }
    }
}

/// The next batch. Small ones that follow each other closely are sent as one.
async fn gather(batches: &mut Fuse<BoxStream<'static, Result<RecordBatch>>>) -> Result<Option<RecordBatch>> {
    let Some(first) = batches.try_next().await? else { return Ok(None) };
    let (deadline, mut bytes) = (Instant::now() + GATHER_TIME, first.get_array_memory_size());
    let mut gathered = vec![first];
    while bytes < GATHER_BYTES
        && let Ok(next) = timeout_at(deadline, batches.try_next()).await
        && let Some(next) = next?
    {
        bytes += next.get_array_memory_size();
        gathered.push(next);
    }
    Ok(if gathered.len() == 1 { gathered.pop() } else { Some(concat_batches(&gathered[0].schema(), &gathered)?) })
}

impl Execution {
    async fn run(self, plan: proto::Plan) {
        let mut results = std::pin::pin!(std::panic::AssertUnwindSafe(self.send_results(plan)).catch_unwind());
        let mut ticks = interval_at(Instant::now() + FIRST_PROGRESS, PROGRESS_INTERVAL);
        let outcome = loop {
            tokio::select! {
                outcome = &mut results => break outcome.unwrap_or_else(|_| Err(internal("Sending results panicked"))),
                _ = ticks.tick() => {
                    self.send_notices();
                    self.operation.send_if_idle(self.progress());
                }
            }
        };
        if outcome.is_err() {
            self.send_notices();
            self.send_updates();
        }
        self.operation.finish(outcome.map_err(|error| self.client.mailbox.take_into_error(error)));
    }

    /// The stock client ignores these, and has no accumulators.
    fn send_updates(&self) {
        self.operation.control.tasks.accumulated.send(|_, updates| {
            let literal_type = Some(proto::expression::literal::LiteralType::Binary(updates.into()));
            let values = vec![proto::expression::Literal { literal_type, data_type: None }];
            let metrics = proto::execute_plan_response::ObservedMetrics {
                name: ACCUMULATORS.into(),
                values,
                ..Default::default()
            };
            self.operation.send_now(ExecutePlanResponse { observed_metrics: vec![metrics], ..self.empty_response() });
        });
    }

    fn send_notices(&self) {
        if let Some(notices) = self.client.mailbox.take_as_observation() {
            self.operation.send_now(ExecutePlanResponse { observed_metrics: vec![notices], ..self.empty_response() });
        }
    }

    async fn send_results(&self, plan: proto::Plan) -> Result<()> {
        let control = &self.operation.control;
        // Awaited even after an interrupt, so that a write that has committed is never reported as cancelled.
        let work = |mut decoder: Decoder| Ok((prepare(&mut decoder, plan)?, decoder.observations.into_metrics()));
        let (output, observed_metrics) = self.client.blocking(control.clone(), work).await?;
        match output {
            Output::Nothing => {}
            Output::Checkpoint(result) => {
                self.operation.send_now(self.response(ResponseType::CheckpointCommandResult(result)))
            }
            Output::Relation(relation) => {
                let result = SqlCommandResult { relation: Some(*relation) };
                self.operation.send_now(self.response(ResponseType::SqlCommandResult(result)));
            }
            Output::Rows(schema, batches) => {
                control
                    .cancellation
                    .run_until_cancelled(self.send_rows(schema, batches))
                    .await
                    .ok_or_else(cancelled)??;
            }
        }
        self.send_notices();
        self.send_updates();
        if !observed_metrics.is_empty() {
            self.operation.send_now(ExecutePlanResponse { observed_metrics, ..self.empty_response() });
        }
        if self.operation.reattachable {
            self.operation.send_now(self.response(ResponseType::ResultComplete(ResultComplete {})));
        }
        Ok(())
    }

    async fn send_rows(&self, schema: Fields, batches: BoxStream<'static, Result<RecordBatch>>) -> Result<()> {
        let config = self.client.session.config();
        let encoder = Encoder::new(&schema, config.get(LARGE_VAR_TYPES));
        let is_streamed = self.operation.tags.iter().any(|tag| tag == STREAMED_TAG);
        let limit = usize::try_from(config.get(MAX_RESULT_SIZE).0).ok().filter(|&limit| limit > 0 && !is_streamed);
        let mut unsent_schema = Some(types::encode_schema(&schema));
        let (mut batches, mut offset, mut bytes) = (batches.fuse(), 0, 0);
        while let Some(batch) = gather(&mut batches).await? {
            for slice in encoder.slices(&batch) {
                let data = encoder.encode(&slice)?;
                bytes += data.len();
                if let Some(limit) = limit.filter(|&limit| bytes > limit) {
                    return Err(errors::result_too_large(mebibytes(bytes), mebibytes(limit)));
                }
                self.send_batch(data, slice.num_rows(), offset, unsent_schema.take()).await;
                offset += slice.num_rows();
            }
        }
        // The client needs one batch, however empty.
        if unsent_schema.is_some() {
            self.send_batch(encoder.encode_empty()?, 0, 0, unsent_schema).await;
        }
        Ok(())
    }

    async fn send_batch(&self, data: Bytes, rows: usize, offset: usize, mut schema: Option<proto::DataType>) {
        // The client may stop reading after any batch.
        self.send_notices();
        let chunks = data.chunks(self.chunk_bytes.unwrap_or(usize::MAX));
        let count = chunks.len();
        for (index, chunk) in chunks.enumerate() {
            let batch = ArrowBatch {
                row_count: rows as i64,
                data: data.slice_ref(chunk),
                start_offset: Some(offset as i64),
                chunk_index: Some(index as i64),
                num_chunks_in_batch: Some(count as i64),
            };
            self.operation
                .send(ExecutePlanResponse { schema: schema.take(), ..self.response(ResponseType::ArrowBatch(batch)) })
                .await;
        }
    }

    fn progress(&self) -> ExecutePlanResponse {
        let progress = self.operation.control.progress();
        let stage = StageInfo {
            stage_id: 0,
            num_tasks: progress.tasks as i64,
            num_completed_tasks: progress.finished_tasks as i64,
            input_bytes_read: progress.input_bytes as i64,
            done: false,
        };
        let progress = ExecutionProgress { stages: vec![stage], num_inflight_tasks: progress.running_tasks as i64 };
        self.response(ResponseType::ExecutionProgress(progress))
    }

    fn response(&self, content: ResponseType) -> ExecutePlanResponse {
        ExecutePlanResponse { response_type: Some(content), ..self.empty_response() }
    }

    fn empty_response(&self) -> ExecutePlanResponse {
        ExecutePlanResponse {
            session_id: self.client.id.clone(),
            server_side_session_id: self.client.server_side_id.clone(),
            operation_id: self.operation.id.clone(),
            response_id: Uuid::new_v4().to_string(),
            ..Default::default()
        }
    }
}
