//! The updates of accumulators that a query's tasks have made, on their way to the client.

use std::collections::HashSet;

use parking_lot::Mutex;

/// An operator and one of its partitions.
pub type Source = (u64, usize);

#[derive(Debug, Default)]
pub struct Accumulated(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    counted: HashSet<Source>,
    unsent: Vec<(Source, Vec<u8>)>,
}

impl Accumulated {
    /// Only the first updates of a source count, so a partition that is computed again adds nothing.
    pub fn add(&self, source: Source, updates: Vec<u8>) {
        let mut state = self.0.lock();
        if state.counted.insert(source) {
            state.unsent.push((source, updates));
        }
    }

    /// Whoever returns from this knows that all earlier updates have been sent, also those that another thread took.
    pub fn send(&self, mut send: impl FnMut(Source, Vec<u8>)) {
        self.0.lock().unsent.drain(..).for_each(|(source, updates)| send(source, updates));
    }
}
