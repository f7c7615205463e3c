//! Reads an object in few, large requests, several of which may be under way while the caller decodes.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::{Bytes, BytesMut};
use favilla_common::{Error, Result};
use favilla_operators::memory::buffer_bytes;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use object_store::{Error as StoreError, GetOptions, ObjectMeta, ObjectStoreExt};
use parking_lot::Mutex;

use super::remote::Remote;
use super::threads::{start, wait};
use crate::errors;

/// A file up to this size is fetched whole when it is opened: a second request would take longer.
pub const SMALL_FILE_BYTES: u64 = 1 << 20;
pub const MIN_REQUEST_BYTES: u64 = 256 << 10;
pub const MAX_REQUEST_BYTES: u64 = 8 << 20;
/// Ranges that lie closer than this are fetched together.
const MAX_GAP_BYTES: u64 = 512 << 10;
/// How much one announcement may fetch, and how much is kept of what was not announced.
const MAX_ANNOUNCED_BYTES: usize = 256 << 20;
const MAX_UNANNOUNCED_BYTES: usize = 32 << 20;

pub struct Object {
    source: Arc<Source>,
    pieces: Mutex<Pieces>,
    failure: OnceLock<Error>,
}

struct Source {
    remote: Remote,
    meta: ObjectMeta,
    /// Where a staged file will be once it has gone from here.
    destination: Option<Remote>,
}

#[derive(Default)]
struct Pieces {
    /// Those of the last two announcements, so that a reader can announce one row group ahead.
    announced: [Vec<Piece>; 2],
    /// Oldest first.
    unannounced: VecDeque<Piece>,
}

#[derive(Clone)]
struct Piece {
    range: Range<u64>,
    data: Shared<BoxFuture<'static, Result<Bytes>>>,
}

impl Pieces {
    fn at(&self, position: u64) -> Option<&Piece> {
        self.announced.iter().flatten().chain(&self.unannounced).find(|piece| piece.range.contains(&position))
    }
}

impl Object {
    /// Always makes a request, so that nothing cached about a file serves a caller who may not read it.
    pub async fn open(remote: Remote, expected_bytes: u64) -> Result<Option<Self>> {
        let open = async {
            let _turn = remote.client.transfers.acquire().await;
            if expected_bytes > SMALL_FILE_BYTES {
                return Ok((remote.client.store.head(&remote.key).await?, None));
            }
            let found = remote.client.store.get(&remote.key).await?;
            let meta = found.meta.clone();
            let content = if meta.size <= SMALL_FILE_BYTES { Some(found.bytes().await?) } else { None };
            Ok((meta, content))
        };
        let Some((meta, content)) = remote.if_present(open.await)? else { return Ok(None) };
        let whole = content.map(|content| Piece { range: 0..meta.size, data: async { Ok(content) }.boxed().shared() });
        Ok(Some(Self {
            source: Arc::new(Source { remote, meta, destination: None }),
            pieces: Mutex::new(Pieces { unannounced: whole.into_iter().collect(), ..Default::default() }),
            failure: OnceLock::new(),
        }))
    }

    pub fn entry(&self) -> super::Entry {
        self.source.remote.described(&self.source.meta)
    }

    /// Tells a file that has just been opened in a staging folder where it is going.
    pub fn moves_to(&mut self, destination: Option<Remote>) {
        if let Some(source) = Arc::get_mut(&mut self.source) {
            source.destination = destination;
        }
    }

    pub fn failure(&self) -> Option<Error> {
        self.failure.get().cloned()
    }

    pub fn buffered_bytes(&self) -> usize {
        let pieces = self.pieces.lock();
        let all = pieces.announced.iter().flatten().chain(&pieces.unannounced);
        all.map(|piece| (piece.range.end - piece.range.start) as usize).sum()
    }

    /// Starts to fetch ranges that will be read soon.
    pub fn announce(&self, ranges: Vec<Range<u64>>) {
        let (mut pieces, mut total) = (self.pieces.lock(), 0);
        let requests = coalesce(ranges, self.source.meta.size).into_iter().take_while(|range| {
            total += range.end - range.start;
            total <= 2 * buffer_bytes(MAX_ANNOUNCED_BYTES / 2) as u64
        });
        let known = |range: &Range<u64>| pieces.at(range.start).filter(|piece| piece.range.end >= range.end).cloned();
        let new = requests.map(|range| known(&range).unwrap_or_else(|| self.fetch(range))).collect();
        pieces.announced.swap(0, 1);
        pieces.announced[0] = new;
    }

    /// Starts to fetch about `length` bytes from `position`, unless that position is at hand.
    pub fn read_ahead(&self, position: u64, length: u64) {
        if position < self.source.meta.size {
            self.piece_at(position, length);
        }
    }

    /// At least one of the bytes from `position`, which is in the file. A request that this needs asks for `length`.
    pub fn read_some(&self, position: u64, length: u64) -> Result<Bytes> {
        let Piece { range, data } = self.piece_at(position, length);
        let data = data.peek().cloned().unwrap_or_else(|| wait(data));
        let data = data.map_err(|error| self.failure.get_or_init(|| error).clone())?;
        Ok(data.slice((position - range.start) as usize..))
    }

    /// Exactly `length` bytes from `start`, all of which are in the file.
    pub fn read_range(&self, start: u64, length: usize) -> Result<Bytes> {
        let mut joined = BytesMut::new();
        while joined.len() < length {
            let missing = length - joined.len();
            let data = self.read_some(start + joined.len() as u64, missing as u64)?;
            if joined.is_empty() && data.len() >= length {
                return Ok(data.slice(..length));
            }
            joined.reserve(missing);
            joined.extend_from_slice(&data[..missing.min(data.len())]);
        }
        Ok(joined.freeze())
    }

    fn piece_at(&self, position: u64, length: u64) -> Piece {
        let mut pieces = self.pieces.lock();
        if let Some(piece) = pieces.at(position) {
            return piece.clone();
        }
        // Near the end of the file the request grows backwards, since a footer is read from its end.
        let end = position.saturating_add(length.max(MIN_REQUEST_BYTES)).min(self.source.meta.size);
        let piece = self.fetch(position.min(end.saturating_sub(MIN_REQUEST_BYTES))..end);
        let mut held: u64 = pieces.unannounced.iter().map(|piece| piece.range.end - piece.range.start).sum();
        while held > 2 * buffer_bytes(MAX_UNANNOUNCED_BYTES / 2) as u64
            && let Some(oldest) = pieces.unannounced.pop_front()
        {
            held -= oldest.range.end - oldest.range.start;
        }
        pieces.unannounced.push_back(piece.clone());
        piece
    }

    fn fetch(&self, range: Range<u64>) -> Piece {
        let (source, wanted) = (self.source.clone(), range.clone());
        Piece { range, data: start(async move { source.get(wanted).await }).boxed().shared() }
    }
}

impl Source {
    async fn get(&self, range: Range<u64>) -> Result<Bytes> {
        let get = async |remote: &Remote, if_match: Option<String>| {
            let options = GetOptions { range: Some(range.clone().into()), if_match, ..Default::default() };
            remote.client.store.get_opts(&remote.key, options).await?.bytes().await
        };
        let _turn = self.remote.client.transfers.acquire().await;
        let result = match (get(&self.remote, self.meta.e_tag.clone()).await, &self.destination) {
            (Err(_), Some(destination)) => get(destination, None).await,
            (result, _) => result,
        };
        let location = &self.destination.as_ref().unwrap_or(&self.remote).location;
        match result {
            Ok(data) if data.len() as u64 == range.end - range.start => Ok(data),
            Ok(_) | Err(StoreError::Precondition { .. }) => {
                Err(errors::storage(location, "it changed while it was read"))
            }
            Err(StoreError::NotFound { .. }) => Err(errors::file_not_found(location.escaped())),
            Err(error) => Err(self.remote.failed(&error)),
        }
    }
}

/// The requests that cover `ranges` in a file of `size` bytes, in order.
pub(super) fn coalesce(mut ranges: Vec<Range<u64>>, size: u64) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    let mut merged: Vec<Range<u64>> = Vec::new();
    for range in ranges.into_iter().map(|range| range.start..range.end.min(size)).filter(|range| !range.is_empty()) {
        match merged.last_mut() {
            Some(last) if range.start <= last.end + MAX_GAP_BYTES => last.end = last.end.max(range.end),
            _ => merged.push(range),
        }
    }
    let cut = |range: Range<u64>| {
        let end = range.end;
        range.step_by(MAX_REQUEST_BYTES as usize).map(move |start| start..end.min(start + MAX_REQUEST_BYTES))
    };
    merged.into_iter().flat_map(cut).collect()
}
