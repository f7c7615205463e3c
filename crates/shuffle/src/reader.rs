//! Reads portions of map output in order, while later ones are fetched.
//!
//! Portions are cut into pieces of bounded size, without regard to blocks. A window of pieces is in flight on the I/O
//! runtime. The thread that polls takes them from its front, and checks and decodes each block when it is complete.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::iter::Peekable;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::{Buf, Bytes};
use favilla_common::errors::internal;
use favilla_common::{Config, Result};
use favilla_events::{Metric, meter};
use favilla_link::Credentials;
use favilla_operators::Batches;
use favilla_operators::memory::{Reservation, buffer_bytes};
use favilla_operators::packing::Decoder;
use futures::{StreamExt, stream};
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use crate::block::{HEADER_BYTES, Header, fingerprint};
use crate::client::Client;
use crate::errors::Loss;
use crate::output::Place;
use crate::service::{MAX_RANGES, ticket};
use crate::settings::{MAX_SIZE_IN_FLIGHT, READ_HOST_LOCAL_DISK};
use crate::{Home, Portion};

const MAX_PIECE_BYTES: u64 = 1 << 20;

/// The most requests that one stream has open, however small.
const MAX_REQUESTS: usize = 32;

/// One for each process: it pools the connections.
pub struct Reader {
    client: Arc<Client>,
    /// `None` if every file is fetched.
    local_host: Option<String>,
    io: Handle,
    window_bytes: u64,
}

impl Reader {
    /// `host` is this machine, as in [`Home::host`].
    pub fn new(credentials: &Credentials, host: String, io: Handle, config: &Config) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            client: Arc::new(Client::new(credentials, config)),
            local_host: config.get(READ_HOST_LOCAL_DISK).then_some(host),
            io,
            window_bytes: config.get(MAX_SIZE_IN_FLIGHT).0 as u64,
        }))
    }

    /// The rows of `portions` in that order, one batch for each block. Nothing starts before the first poll.
    pub fn read(self: &Arc<Self>, portions: Vec<Portion>, schema: SchemaRef) -> Batches {
        let window_bytes = 2 * buffer_bytes(self.window_bytes.div_ceil(2) as usize) as u64;
        let piece_bytes = window_bytes.div_ceil(4).min(MAX_PIECE_BYTES);
        let pieces: Pieces = Box::new(portions.into_iter().flat_map(move |portion| cut(portion, piece_bytes)));
        let window = Window {
            reader: self.clone(),
            rest: pieces.peekable(),
            started: VecDeque::new(),
            bytes: 0,
            max_bytes: window_bytes,
            requests: 0,
            memory: Reservation::for_buffers("a shuffle"),
        };
        let blocks =
            Blocks { window, types: fingerprint(&schema), decoder: Decoder::new(schema), arrived: VecDeque::new() };
        stream::try_unfold(blocks, async |mut blocks| Ok(blocks.next().await?.map(|batch| (batch, blocks)))).boxed()
    }

    /// The home of the portion, if it has to be fetched from there.
    fn remote_home<'a>(&self, portion: &'a Portion) -> Option<&'a Home> {
        match &portion.place {
            Place::File(home) if self.local_host.as_ref() != Some(&home.host) => Some(home),
            _ => None,
        }
    }
}

/// What one request asks for.
struct Piece {
    portion: Arc<Portion>,
    ranges: Vec<Range<u64>>,
    bytes: u64,
}

type Pieces = Box<dyn Iterator<Item = Piece> + Send>;

fn cut(portion: Portion, max_bytes: u64) -> impl Iterator<Item = Piece> {
    let mut rest = VecDeque::from(portion.ranges.clone());
    let portion = Arc::new(portion);
    std::iter::from_fn(move || {
        let mut piece = Piece { portion: portion.clone(), ranges: Vec::new(), bytes: 0 };
        while piece.bytes < max_bytes
            && piece.ranges.len() < MAX_RANGES
            && let Some(range) = rest.pop_front()
        {
            let end = range.end.min(range.start + max_bytes - piece.bytes);
            piece.ranges.push(range.start..end);
            piece.bytes += end - range.start;
            if end < range.end {
                rest.push_front(end..range.end);
            }
        }
        (piece.bytes > 0).then_some(piece)
    })
}

impl Piece {
    fn read_here(&self) -> io::Result<Vec<u8>> {
        let Portion { format, place, ranges } = &*self.portion;
        let mut bytes = Vec::with_capacity(self.bytes as usize);
        match place {
            Place::Inline(all) => {
                let start = (self.ranges[0].start - ranges[0].start) as usize;
                bytes.extend_from_slice(&all[start..start + self.bytes as usize]);
            }
            Place::File(home) => {
                let mut file = File::open(home.file(format.shuffle, format.attempt))?;
                for range in &self.ranges {
                    file.seek(SeekFrom::Start(range.start))?;
                    (&file).take(range.end - range.start).read_to_end(&mut bytes)?;
                }
            }
        }
        Ok(bytes)
    }
}

/// A request that yields the bytes and when they came.
type Fetch = AbortOnDropHandle<(Result<Bytes, Loss>, Instant)>;

/// Yields the bytes of each piece in order.
struct Window {
    reader: Arc<Reader>,
    rest: Peekable<Pieces>,
    /// Local pieces have no request: they are read when their turn comes.
    started: VecDeque<(Piece, Option<Fetch>)>,
    bytes: u64,
    max_bytes: u64,
    requests: usize,
    memory: Reservation,
}

impl Window {
    fn fill(&mut self) {
        let reader = &self.reader;
        while self.requests < MAX_REQUESTS
            && let Some(piece) = self.rest.next_if(|piece| self.bytes + piece.bytes <= self.max_bytes)
        {
            let fetch = reader.remote_home(&piece.portion).map(|home| {
                let ticket = ticket(&home.application, &piece.portion.format, &piece.ranges);
                let (client, server) = (reader.client.clone(), home.server.clone());
                let fetch = async move { (client.fetch(&server, ticket).await, Instant::now()) };
                self.bytes += piece.bytes;
                self.requests += 1;
                AbortOnDropHandle::new(reader.io.spawn(fetch))
            });
            self.started.push_back((piece, fetch));
        }
        self.memory.report(self.bytes as usize);
    }

    async fn next(&mut self) -> Result<Option<(Piece, Bytes)>> {
        self.fill();
        let Some((piece, fetch)) = self.started.pop_front() else {
            return Ok(None);
        };
        let (bytes, metric) = match fetch {
            None => (piece.read_here().map(Bytes::from).map_err(Loss::of_file), Metric::ShuffleLocalBytes),
            Some(fetch) => {
                let needed = Instant::now();
                let (bytes, came) = fetch.await.map_err(internal)?;
                meter::add(Metric::FetchWaitTime, came.saturating_duration_since(needed).as_nanos());
                self.bytes -= piece.bytes;
                self.requests -= 1;
                (bytes, Metric::ShuffleRemoteBytes)
            }
        };
        let bytes = bytes.map_err(|loss| piece.portion.lost(loss))?;
        if bytes.len() as u64 != piece.bytes {
            return Err(piece.portion.lost(Loss::of_file("the file is too short")));
        }
        meter::add(metric, piece.bytes);
        Ok(Some((piece, bytes)))
    }
}

/// Bytes that have arrived and are not decoded yet: the rest of one range of a file.
struct Chunk {
    portion: Arc<Portion>,
    offset: u64,
    bytes: Bytes,
}

struct Blocks {
    window: Window,
    types: u64,
    decoder: Decoder,
    arrived: VecDeque<Chunk>,
}

impl Blocks {
    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let Some(Chunk { portion, offset, .. }) = self.front().await? else {
            return Ok(None);
        };
        let (portion, offset) = (portion.clone(), *offset);
        let lost = |loss| portion.lost(loss);
        let header = Header::parse(&self.take(HEADER_BYTES).await?, &portion.format, offset).map_err(lost)?;
        let message = header.unpack(&self.take(header.stored).await?, &portion.format).map_err(lost)?;
        // SAFETY: the checksum shows that these are the bytes which a writer made of valid arrays, and the fingerprint
        // that those had these types.
        let batch = unsafe { self.decoder.decode(&message, portion.format.types == self.types)? };
        let is_remote = self.window.reader.remote_home(&portion).is_some();
        meter::add(if is_remote { Metric::ShuffleRemoteBlocks } else { Metric::ShuffleLocalBlocks }, 1);
        meter::add(Metric::ShuffleReadRows, batch.num_rows());
        Ok(Some(batch))
    }

    /// The first chunk that has bytes left.
    async fn front(&mut self) -> Result<Option<&mut Chunk>> {
        self.arrived.pop_front_if(|chunk| chunk.bytes.is_empty());
        if self.arrived.is_empty()
            && let Some((piece, mut bytes)) = self.window.next().await?
        {
            self.arrived.extend(piece.ranges.iter().map(|range| Chunk {
                portion: piece.portion.clone(),
                offset: range.start,
                bytes: bytes.split_to((range.end - range.start) as usize),
            }));
        }
        Ok(self.arrived.front_mut())
    }

    /// The next `length` bytes, which are copied only if they span pieces.
    async fn take(&mut self, length: usize) -> Result<Bytes> {
        let mut joined = Vec::new();
        while joined.len() < length {
            let chunk = self.front().await?.ok_or_else(|| internal("A portion ends inside a block"))?;
            let part = chunk.bytes.copy_to_bytes(chunk.bytes.len().min(length - joined.len()));
            chunk.offset += part.len() as u64;
            if part.len() == length {
                return Ok(part);
            }
            joined.reserve_exact(length - joined.len());
            joined.extend_from_slice(&part);
        }
        Ok(joined.into())
    }
}
