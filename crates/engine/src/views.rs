//! A set of temporary views. Cloning one takes a snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use favilla_analyzer::View;

#[derive(Clone, Default)]
pub struct Views {
    /// By name, in lower case unless names are case-sensitive.
    by_key: Arc<BTreeMap<String, View>>,
    pub version: u64,
}

/// A version above every earlier one, so the newest of several stands for them all.
pub fn next_version() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Views {
    pub fn get(&self, key: &str) -> Option<&View> {
        self.by_key.get(key)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.by_key.keys().map(String::as_str)
    }

    pub fn insert(&mut self, key: String, view: View) {
        self.version = next_version();
        Arc::make_mut(&mut self.by_key).insert(key, view);
    }

    /// Whether there was such a view.
    pub fn remove(&mut self, key: &str) -> bool {
        self.version = next_version();
        Arc::make_mut(&mut self.by_key).remove(key).is_some()
    }
}
