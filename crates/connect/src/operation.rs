//! A running call of `ExecutePlan`, and the buffer between its query and its client.
//!
//! The query waits while too much is unsent, which is the back-pressure. What was sent is kept until the client
//! releases it, up to a bound, so that a client whose connection broke can reattach and go on.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use favilla_common::{Error, Result};
use favilla_engine::QueryControl;
use favilla_operators::memory::{Reservation, buffer_bytes};
use favilla_proto::ExecutePlanResponse;
use favilla_proto::get_status_response::operation_status::OperationState;
use futures::Stream;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::Notify;

use crate::errors;

const MAX_UNSENT_BYTES: usize = 8 << 20;
/// Well above what the sockets and gRPC buffer, since that is what a broken connection loses.
const MAX_SENT_BYTES: usize = 64 << 20;
const ENDED_OPERATIONS_KEPT: usize = 1000;

pub struct Operation {
    pub id: String,
    pub tags: Vec<String>,
    pub reattachable: bool,
    pub control: QueryControl,
    buffer: Mutex<Buffer>,
    changed: Notify,
}

#[derive(Default)]
struct Buffer {
    sent: Queue,
    unsent: Queue,
    /// The id of the newest response that was dropped.
    dropped_through: Option<String>,
    outcome: Option<Result<()>>,
    /// Counts attachments; only the newest reads.
    reader: u64,
    detached_since: Option<Instant>,
}

struct Queue {
    responses: VecDeque<ExecutePlanResponse>,
    bytes: usize,
    memory: Reservation,
}

impl Default for Queue {
    fn default() -> Self {
        Self { responses: VecDeque::new(), bytes: 0, memory: Reservation::for_buffers("results for a client") }
    }
}

impl Queue {
    fn push(&mut self, response: ExecutePlanResponse) {
        self.bytes += response.encoded_len();
        self.responses.push_back(response);
        self.memory.report(self.bytes);
    }

    fn pop(&mut self) -> Option<ExecutePlanResponse> {
        let response = self.responses.pop_front()?;
        self.bytes -= response.encoded_len();
        self.memory.shrink_to(self.bytes);
        Some(response)
    }
}

impl Buffer {
    fn drop_oldest(&mut self) {
        self.dropped_through = self.sent.pop().map(|response| response.response_id);
    }

    fn drop_through(&mut self, response_id: &str) {
        let position = self.sent.responses.iter().position(|response| response.response_id == response_id);
        (0..position.map_or(0, |at| at + 1)).for_each(|_| self.drop_oldest());
    }
}

/// Our Python package sends each local property as a tag: this, the key, a NUL and the value.
const PROPERTY_TAG: &str = "favilla.property:";

impl Operation {
    pub fn new(id: String, tags: Vec<String>, reattachable: bool, control: QueryControl) -> Arc<Self> {
        let properties = tags.iter().filter_map(|tag| tag.strip_prefix(PROPERTY_TAG)?.split_once('\0'));
        let control =
            QueryControl { properties: properties.map(|(key, value)| (key.into(), value.into())).collect(), ..control };
        Arc::new(Self { id, tags, reattachable, control, buffer: Mutex::default(), changed: Notify::new() })
    }

    pub async fn send(&self, response: ExecutePlanResponse) {
        self.wait_for(|buffer| (buffer.unsent.bytes < buffer_bytes(MAX_UNSENT_BYTES)).then_some(())).await;
        self.send_now(response);
    }

    pub fn send_now(&self, response: ExecutePlanResponse) {
        self.change(|buffer| buffer.unsent.push(response));
    }

    /// Sends a response that may as well be lost, unless the client has others to read.
    pub fn send_if_idle(&self, response: ExecutePlanResponse) {
        self.change(|buffer| {
            if buffer.unsent.responses.is_empty() {
                buffer.unsent.push(response);
            }
        });
    }

    pub fn finish(&self, outcome: Result<()>) {
        self.change(|buffer| buffer.outcome = Some(outcome));
    }

    /// The responses after `last_seen`, or all of them.
    pub fn attach(
        self: Arc<Self>,
        last_seen: Option<String>,
    ) -> Result<impl Stream<Item = Result<ExecutePlanResponse>>> {
        let number = self.change(|buffer| {
            if let Some(id) = &last_seen {
                buffer.drop_through(id);
            }
            if buffer.dropped_through != last_seen {
                return Err(errors::position_not_available(last_seen.unwrap_or_default()));
            }
            while let Some(response) = buffer.unsent.pop() {
                buffer.sent.push(response);
            }
            std::mem::swap(&mut buffer.sent, &mut buffer.unsent);
            buffer.detached_since = None;
            buffer.reader += 1;
            Ok(buffer.reader)
        })?;
        Ok(futures::stream::try_unfold(Reader { operation: self, number }, |reader| async {
            Ok::<_, Error>(reader.next().await?.map(|response| (response, reader)))
        }))
    }

    pub fn release_through(&self, response_id: &str) {
        self.buffer.lock().drop_through(response_id);
    }

    fn state(&self) -> OperationState {
        match (&self.buffer.lock().outcome, self.control.cancellation.is_cancelled()) {
            (Some(Ok(())), _) => OperationState::Succeeded,
            (Some(Err(_)), false) => OperationState::Failed,
            (Some(Err(_)), true) => OperationState::Cancelled,
            (None, false) => OperationState::Running,
            (None, true) => OperationState::Terminating,
        }
    }

    fn change<T>(&self, change: impl FnOnce(&mut Buffer) -> T) -> T {
        let result = change(&mut self.buffer.lock());
        self.changed.notify_waiters();
        result
    }

    async fn wait_for<T>(&self, mut ready: impl FnMut(&mut Buffer) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(result) = ready(&mut self.buffer.lock()) {
                return result;
            }
            changed.await;
        }
    }
}

struct Reader {
    operation: Arc<Operation>,
    number: u64,
}

impl Reader {
    async fn next(&self) -> Result<Option<ExecutePlanResponse>> {
        let kept_bytes = if self.operation.reattachable { MAX_SENT_BYTES } else { 0 };
        let take = |buffer: &mut Buffer| {
            if buffer.reader != self.number {
                return Some(Err(errors::cursor_disconnected()));
            }
            let Some(response) = buffer.unsent.pop() else {
                return buffer.outcome.clone().map(|outcome| outcome.map(|()| None));
            };
            buffer.sent.push(response.clone());
            while buffer.sent.bytes > kept_bytes {
                buffer.drop_oldest();
            }
            Some(Ok(Some(response)))
        };
        let next = self.operation.wait_for(take).await;
        self.operation.changed.notify_waiters();
        next
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut buffer = self.operation.buffer.lock();
        if buffer.reader == self.number {
            buffer.detached_since = Some(Instant::now());
            if !self.operation.reattachable && buffer.outcome.is_none() {
                self.operation.control.cancellation.cancel();
            }
        }
    }
}

/// The operations of one session.
#[derive(Default)]
pub struct Operations(Mutex<Table>);

#[derive(Default)]
struct Table {
    live: HashMap<String, Arc<Operation>>,
    /// Kept so that a late retry does not run a write twice.
    ended: VecDeque<(String, OperationState)>,
}

impl Table {
    fn end(&mut self, id: &str) {
        let Some(operation) = self.live.remove(id) else { return };
        let state = match operation.state() {
            OperationState::Running | OperationState::Terminating => OperationState::Cancelled,
            finished => finished,
        };
        operation.control.cancellation.cancel();
        self.ended.truncate(ENDED_OPERATIONS_KEPT - 1);
        self.ended.push_front((id.into(), state));
    }

    fn check_not_ended(&self, id: &str) -> Result<()> {
        if self.ended.iter().any(|(ended, _)| ended == id) { Err(errors::operation_abandoned(id)) } else { Ok(()) }
    }
}

impl Operations {
    pub fn add(&self, operation: Arc<Operation>) -> Result<()> {
        let mut table = self.0.lock();
        table.check_not_ended(&operation.id)?;
        if table.live.contains_key(&operation.id) {
            return Err(errors::operation_exists(&operation.id));
        }
        table.live.insert(operation.id.clone(), operation);
        Ok(())
    }

    pub fn get(&self, id: &str) -> Result<Arc<Operation>> {
        let table = self.0.lock();
        match table.live.get(id) {
            Some(operation) => Ok(operation.clone()),
            None => table.check_not_ended(id).and(Err(errors::operation_not_found(id))),
        }
    }

    pub fn release(&self, id: &str) {
        self.0.lock().end(id);
    }

    /// Cancels the running operations that pass `test`, and returns their ids.
    pub fn interrupt(&self, test: impl Fn(&Operation) -> bool) -> Vec<String> {
        let table = self.0.lock();
        let chosen =
            table.live.values().filter(|operation| operation.state() == OperationState::Running && test(operation));
        chosen
            .inspect(|operation| operation.control.cancellation.cancel())
            .map(|operation| operation.id.clone())
            .collect()
    }

    pub fn states(&self) -> HashMap<String, OperationState> {
        let table = self.0.lock();
        table
            .live
            .iter()
            .map(|(id, operation)| (id.clone(), operation.state()))
            .chain(table.ended.iter().cloned())
            .collect()
    }

    pub fn any_attached(&self) -> bool {
        self.0.lock().live.values().any(|operation| operation.buffer.lock().detached_since.is_none())
    }

    /// Ends the operations that no client will come back to.
    pub fn expire(&self, detached_limit: Duration) {
        let mut table = self.0.lock();
        let is_abandoned = |operation: &&Arc<Operation>| {
            operation
                .buffer
                .lock()
                .detached_since
                .is_some_and(|since| !operation.reattachable || since.elapsed() > detached_limit)
        };
        let abandoned: Vec<_> =
            table.live.values().filter(is_abandoned).map(|operation| operation.id.clone()).collect();
        abandoned.iter().for_each(|id| table.end(id));
    }
}
