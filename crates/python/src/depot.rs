//! What workers fetch by name: large closures, broadcasts and artifacts.
//!
//! The driver holds them, in files without a name so that none outlives it. An executor only relays the pieces, and
//! its workers share one copy on disk.

use std::collections::HashMap;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use favilla_common::Result;
use favilla_common::rehearsal::{self, Remark};
use favilla_plan::Pickle;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tempfile::SpooledTempFile;

use crate::errors::cannot_keep;

/// A pickle up to this size travels in its plan.
const INLINE_BYTES: usize = 64 << 10;
const IN_MEMORY_BYTES: usize = 1 << 20;
const PIECE_BYTES: u64 = 4 << 20;

type Relay = dyn Fn(String, u64) -> BoxFuture<'static, Option<Vec<u8>>> + Send + Sync;

static ITEMS: LazyLock<Mutex<HashMap<String, Weak<Item>>>> = LazyLock::new(Mutex::default);
static BROADCASTS: LazyLock<Mutex<HashMap<String, Arc<Item>>>> = LazyLock::new(Mutex::default);
static DRIVER: OnceLock<Box<Relay>> = OnceLock::new();

/// It can be fetched for as long as someone holds it.
pub struct Item {
    pub name: String,
    content: Mutex<SpooledTempFile>,
}

/// An item that is still being written.
pub struct Draft {
    content: SpooledTempFile,
    digest: ring::digest::Context,
    is_empty: bool,
}

impl Default for Draft {
    fn default() -> Self {
        let digest = ring::digest::Context::new(&ring::digest::SHA256);
        Self { content: SpooledTempFile::new(IN_MEMORY_BYTES), digest, is_empty: true }
    }
}

impl Draft {
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.digest.update(bytes);
        self.is_empty &= bytes.is_empty();
        self.content.write_all(bytes).map_err(cannot_keep)
    }

    /// Names it after its content.
    pub fn finish(self) -> Arc<Item> {
        offer(hex(self.digest.finish()), self.content, false)
    }

    /// Keeps it under this name for the whole application. An empty one takes the name back.
    pub fn broadcast(self, name: &str) {
        let _earlier = match self.is_empty {
            true => BROADCASTS.lock().remove(name),
            false => BROADCASTS.lock().insert(name.into(), offer(name.into(), self.content, true)),
        };
    }
}

fn hex(digest: ring::digest::Digest) -> String {
    data_encoding::HEXLOWER.encode(&digest.as_ref()[..16])
}

fn offer(name: String, mut content: SpooledTempFile, is_broadcast: bool) -> Arc<Item> {
    let mut items = ITEMS.lock();
    items.get(&name).and_then(Weak::upgrade).unwrap_or_else(|| {
        if let Some(rehearsal) = rehearsal::current() {
            rehearsal.remark(&Remark::Shipped { is_broadcast, bytes: content.stream_position().unwrap_or(0) });
        }
        let item = Arc::new(Item { name: name.clone(), content: Mutex::new(content) });
        items.insert(name, Arc::downgrade(&item));
        item
    })
}

impl Drop for Item {
    fn drop(&mut self) {
        let mut items = ITEMS.lock();
        if items.get(&self.name).is_some_and(|item| item.strong_count() == 0) {
            items.remove(&self.name);
        }
    }
}

pub fn pickle(bytes: &[u8]) -> Result<Pickle> {
    if bytes.len() <= INLINE_BYTES {
        let name = hex(ring::digest::digest(&ring::digest::SHA256, bytes)).into();
        return Ok(Pickle { name, inline: Some(bytes.into()), keeper: None });
    }
    let mut draft = Draft::default();
    draft.append(bytes)?;
    let item = draft.finish();
    Ok(Pickle { name: item.name.as_str().into(), inline: None, keeper: Some(item) })
}

/// The next bytes from `offset` of an item that this process holds; none at its end.
pub fn piece(name: &str, offset: u64) -> Option<Vec<u8>> {
    let item = ITEMS.lock().get(name)?.upgrade()?;
    let (mut content, mut piece) = (item.content.lock(), vec![]);
    content.seek(SeekFrom::Start(offset)).ok()?;
    Read::by_ref(&mut *content).take(PIECE_BYTES).read_to_end(&mut piece).ok()?;
    Some(piece)
}

/// Makes this process an executor, which asks its driver for each piece.
pub fn relay_from(driver: impl Fn(String, u64) -> BoxFuture<'static, Option<Vec<u8>>> + Send + Sync + 'static) {
    DRIVER.set(Box::new(driver)).ok();
}

pub(crate) fn is_on_executor() -> bool {
    DRIVER.get().is_some()
}

pub(crate) async fn fetch(name: &str, offset: u64) -> Option<Vec<u8>> {
    match DRIVER.get() {
        Some(driver) => driver(name.into(), offset).await,
        None => piece(name, offset),
    }
}
