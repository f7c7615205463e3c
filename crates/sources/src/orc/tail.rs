//! Reads and checks the metadata at the end of an ORC file.

use bytes::Bytes;
use favilla_common::Result;
use favilla_common::errors::unsupported;
use favilla_common::types::MAX_TYPE_DEPTH;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{CalendarKind, Footer, Metadata, PostScript, Type};
use prost_orc::Message;

use super::stream::{CODECS, Compression, MAX_CHUNK_BYTES, Stream};
use crate::errors::damaged;
use crate::store::InputFile;

pub const MAGIC: &str = "ORC";
/// Enough for the tail of most files.
const FIRST_READ_BYTES: u64 = 16 << 10;

pub struct Tail {
    pub input: InputFile,
    pub postscript: PostScript,
    pub footer: Footer,
    pub compression: Compression,
    footer_start: u64,
    /// The end of the file, which is all of a small one.
    last_bytes: Bytes,
}

impl Tail {
    pub fn read(input: &InputFile) -> Result<Self> {
        let size = input.entry.bytes;
        let length = size.min(FIRST_READ_BYTES);
        let last_bytes = input.read_range(size - length, length as usize).map_err(damaged)?;
        let foreign = || damaged("it does not end as an ORC file does");
        let (&length, before) = last_bytes.split_last().ok_or_else(foreign)?;
        let encoded = &before[before.len().checked_sub(length.into()).ok_or_else(foreign)?..];
        let postscript = PostScript::decode(encoded).map_err(|_| foreign())?;
        // Hive 0.11 put the name only at the start.
        if postscript.magic() != MAGIC
            && (postscript.magic.is_some() || input.read_range(0, 3).map_err(damaged)? != MAGIC)
        {
            return Err(foreign());
        } else if postscript.version.first().is_some_and(|&major| major > 0) {
            return Err(damaged("it uses a version of ORC later than 0.12"));
        }
        let codec =
            CODECS.get(postscript.compression.unwrap_or(0) as usize).ok_or_else(|| damaged("its codec is unknown"))?;
        let chunk_bytes = postscript.compression_block_size.unwrap_or(256 << 10).min(MAX_CHUNK_BYTES as u64) as usize;
        let footer_start =
            (size - 1 - u64::from(length)).checked_sub(postscript.footer_length()).ok_or_else(foreign)?;
        let compression = Compression { codec: codec.1, chunk_bytes };
        let mut tail =
            Self { input: input.clone(), postscript, footer: Footer::default(), compression, footer_start, last_bytes };
        tail.footer = tail.message(footer_start, tail.postscript.footer_length())?;
        tail.check()?;
        Ok(tail)
    }

    pub fn stream(&self, start: u64, length: u64) -> Result<Stream> {
        let size = self.input.entry.bytes;
        let end = start
            .checked_add(length)
            .filter(|&end| end <= size)
            .ok_or_else(|| damaged("a part lies outside the file"))?;
        let held_from = size - self.last_bytes.len() as u64;
        let stored = match start >= held_from {
            true => self.last_bytes.slice((start - held_from) as usize..(end - held_from) as usize),
            false => self.input.read_range(start, length as usize).map_err(damaged)?,
        };
        Ok(Stream::new(stored, self.compression))
    }

    pub fn message<M: Message + Default>(&self, start: u64, length: u64) -> Result<M> {
        M::decode(self.stream(start, length)?.metadata()?).map_err(|_| damaged("its metadata is malformed"))
    }

    /// The statistics of the stripes.
    pub fn metadata(&self) -> Option<Metadata> {
        let length = self.postscript.metadata_length();
        self.message(self.footer_start.checked_sub(length)?, length).ok()
    }

    /// Files that name no calendar are taken to use the hybrid one, whoever wrote them, as in Spark.
    pub fn has_hybrid_calendar(&self) -> bool {
        self.footer.calendar() != CalendarKind::ProlepticGregorian
    }

    fn check(&self) -> Result<()> {
        let Footer { stripes, types, encryption, .. } = &self.footer;
        if encryption.as_ref().is_some_and(|encryption| !encryption.variants.is_empty()) {
            return Err(unsupported(format_args!("encrypted ORC ({})", self.input.entry.location.escaped())));
        }
        let (mut rows, mut end) = (0u64, 0);
        for stripe in stripes {
            let parts = [stripe.index_length(), stripe.data_length(), stripe.footer_length()];
            let previous_end =
                std::mem::replace(&mut end, parts.into_iter().fold(stripe.offset(), u64::saturating_add));
            if stripe.offset() < previous_end || end > self.footer_start {
                return Err(damaged("a stripe lies outside its place"));
            }
            rows = rows.saturating_add(stripe.number_of_rows());
        }
        if rows != self.footer.number_of_rows() {
            return Err(damaged("its stripes do not hold the rows that it claims"));
        }
        match after_subtree(types, 0, 0) {
            Some(count) if count == types.len() && types[0].kind() == Kind::Struct => Ok(()),
            _ => Err(damaged(format_args!("its types do not form a struct of at most {MAX_TYPE_DEPTH} levels"))),
        }
    }
}

/// The number of the type that follows this one's descendants, if they are well formed and numbered in order.
fn after_subtree(types: &[Type], id: usize, depth: usize) -> Option<usize> {
    let stored = types.get(id).filter(|_| depth <= MAX_TYPE_DEPTH)?;
    let children = match Kind::try_from(stored.kind.unwrap_or(0)).ok()? {
        Kind::List => 1,
        Kind::Map => 2,
        Kind::Struct => stored.field_names.len(),
        Kind::Union => stored.subtypes.len(),
        _ => 0,
    };
    let visit = |next, &child: &u32| (child as usize == next).then(|| after_subtree(types, next, depth + 1))?;
    stored.subtypes.iter().try_fold(id + 1, visit).filter(|_| stored.subtypes.len() == children)
}
