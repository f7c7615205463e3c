//! Keeps a session's notices until a reply can carry them.
//!
//! The protocol has no place for a warning about a query. A client that sends the header [`HEADER`] gets notices in that
//! header of an `AnalyzePlan` reply, and among the results of `ExecutePlan` as the keys of an observation of that name.
//! Any other client gets them where it shows text: after the message of an error that soon follows, or as a warning when it next
//! changes a setting. For such a client they also go to the server's log.

use std::collections::{HashSet, VecDeque};

use favilla_common::Error;
use favilla_common::error::Details;
use favilla_events::notice::Notice;
use favilla_proto::execute_plan_response::ObservedMetrics;
use parking_lot::Mutex;
use tonic::metadata::{MetadataMap, MetadataValue};

const HEADER: &str = "favilla-notice-bin";
const TOPICS_KEPT: usize = 10_000;
const UNSENT_KEPT: usize = 100;
/// An older notice seldom explains an error.
const RECENT_CALLS: u64 = 3;
const MAX_TEXT_BYTES: usize = 2000;
/// Clients cap all headers at 8 KiB, and these travel in base64.
const MAX_REPLY_BYTES: usize = 4000;

#[derive(Default)]
pub struct Mailbox(Mutex<State>);

#[derive(Default)]
struct State {
    is_read: bool,
    topics: HashSet<String>,
    calls: u64,
    /// Each with the number of its call.
    unsent: VecDeque<(u64, String)>,
}

impl Mailbox {
    /// Learns from the headers of a request whether its client prints notices.
    pub fn greet(&self, headers: &MetadataMap) {
        let mut state = self.0.lock();
        state.is_read = headers.get_bin(HEADER).is_some();
        state.calls += 1;
    }

    pub fn receive(&self, Notice { topic, mut text }: Notice) {
        let mut state = self.0.lock();
        if state.topics.len() >= TOPICS_KEPT {
            state.topics.clear();
        }
        if !state.topics.insert(topic) {
            return;
        }
        if !state.is_read || state.unsent.len() >= UNSENT_KEPT {
            tracing::warn!("{text}");
        }
        if state.unsent.len() >= UNSENT_KEPT {
            state.unsent.pop_back();
        }
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        let call = state.calls;
        state.unsent.push_back((call, text));
    }

    pub fn take_into_headers(&self, headers: &mut MetadataMap) {
        if self.0.lock().is_read {
            for text in self.take_some() {
                headers.append_bin(HEADER, MetadataValue::from_bytes(text.as_bytes()));
            }
        }
    }

    pub fn take_as_observation(&self) -> Option<ObservedMetrics> {
        let mut state = self.0.lock();
        (state.is_read && !state.unsent.is_empty()).then(|| ObservedMetrics {
            name: HEADER.into(),
            keys: state.unsent.drain(..).map(|(_, text)| text).collect(),
            ..Default::default()
        })
    }

    pub fn take_into_error(&self, error: Error) -> Error {
        let (mut details, mut state) = (Details::clone(&error), self.0.lock());
        let oldest = state.calls.saturating_sub(RECENT_CALLS);
        let first = state.unsent.partition_point(|(call, _)| *call < oldest);
        details.message.extend(state.unsent.drain(first..).map(|(_, text)| format!("\nFavilla noticed: {text}")));
        details.into()
    }

    /// The oldest notices, as many as suit one reply.
    pub fn take_some(&self) -> Vec<String> {
        let (mut state, mut bytes) = (self.0.lock(), 0);
        let fits = |(_, text): &&(u64, String)| {
            bytes += HEADER.len() + 32 + text.len();
            bytes <= MAX_REPLY_BYTES
        };
        let count = state.unsent.iter().take_while(fits).count();
        state.unsent.drain(..count).map(|(_, text)| text).collect()
    }
}
