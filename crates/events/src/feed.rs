//! Turns events into lines of JSON on a thread of its own, for the event log and for a listener in this process.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use favilla_common::errors::internal;
use favilla_common::stack::THREAD_STACK_BYTES;
use favilla_common::{Config, Result};
use parking_lot::Mutex;

use crate::event::Event;
use crate::handles::now;
use crate::json;
use crate::log::Log;
use crate::redaction::Redaction;

/// Events gather for this long, so that posting one seldom has to wake the thread.
const PAUSE: Duration = Duration::from_millis(20);

/// Gets the lines of the event log, whether or not one is written.
pub type Listener = Arc<dyn Fn(&str) + Send + Sync>;

pub(crate) struct Feed {
    events: Sender<(u64, Event)>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Feed {
    pub fn start(config: &Config, log: Option<Log>, listener: Option<Listener>) -> Result<Self> {
        let (events, received) = mpsc::channel();
        let redaction = Redaction::new(config);
        let builder = thread::Builder::new().name("favilla-events".into()).stack_size(THREAD_STACK_BYTES);
        let thread = builder.spawn(move || deliver(&received, &redaction, log, listener)).map_err(internal)?;
        Ok(Self { events, thread: Mutex::new(Some(thread)) })
    }

    pub fn post(&self, event: Event) {
        // The thread has stopped if the application has ended.
        self.events.send((now(), event)).ok();
    }

    pub fn close(&self) {
        // The lock makes a second caller wait too.
        let mut thread = self.thread.lock();
        if let Some(thread) = thread.take() {
            self.post(Event::ApplicationEnd);
            thread.thread().unpark();
            thread.join().ok();
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.close();
    }
}

fn deliver(events: &Receiver<(u64, Event)>, redaction: &Redaction, mut log: Option<Log>, listener: Option<Listener>) {
    let mut has_ended = false;
    while !has_ended && let Ok(first) = events.recv() {
        let mut lines = String::new();
        for (time, event) in [first].into_iter().chain(events.try_iter()) {
            has_ended = matches!(event, Event::ApplicationEnd);
            for value in json::of_event(time, event, redaction) {
                lines += &(serde_json::to_string(&value).expect("a value is JSON") + "\n");
            }
            if has_ended {
                break;
            }
        }
        log = log.and_then(|log| log.append(&lines));
        listener.iter().for_each(|listener| listener(&lines));
        if !has_ended {
            thread::park_timeout(PAUSE);
        }
    }
    log.into_iter().for_each(Log::finish);
}
