//! The pages of one column chunk, decompressed.
//!
//! We decompress Snappy for speed, and LZ4 and LZO because the crate cannot join the pieces that Hadoop cuts pages into.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use parquet::basic::{Compression, Type as Physical};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::snappy;
use crate::blocks::Codec;
use crate::store::InputFile;

const LZ4_FRAME_MAGIC: [u8; 4] = [0x04, 0x22, 0x4d, 0x18];

pub struct Pages {
    inner: SerializedPageReader<InputFile>,
    /// What `inner` leaves to us.
    codec: Codec,
    holds_words: bool,
    /// No page is larger than its chunk.
    max_bytes: usize,
}

impl Pages {
    pub fn new(input: &InputFile, chunk: &ColumnChunkMetaData) -> Result<Self> {
        let (codec, left) = match chunk.compression() {
            Compression::SNAPPY => (Codec::Snappy, Compression::UNCOMPRESSED),
            Compression::LZ4 => (Codec::Lz4, Compression::UNCOMPRESSED),
            Compression::LZO => (Codec::Lzo, Compression::UNCOMPRESSED),
            other => (Codec::None, other),
        };
        let chunk = chunk.clone().into_builder().set_compression(left).build()?;
        Ok(Self {
            inner: SerializedPageReader::new(Arc::new(input.clone()), &chunk, chunk.num_values() as usize, None)?,
            codec,
            holds_words: matches!(chunk.column_type(), Physical::INT64 | Physical::DOUBLE),
            max_bytes: chunk.uncompressed_size().clamp(0, i32::MAX.into()) as usize,
        })
    }

    fn decompress(&self, data: &[u8]) -> Result<Vec<u8>> {
        let content = match self.codec {
            _ if data.is_empty() => Some(Vec::new()),
            Codec::Snappy => snappy::decompress(data, self.holds_words),
            _ => hadoop_blocks(self.codec, data, self.max_bytes).or_else(|| self.bare_block(data)),
        };
        content.ok_or_else(|| ParquetError::General(format!("a page is not valid {:?}", self.codec)))
    }

    /// What old versions of Arrow and fastparquet wrote under the same names.
    fn bare_block(&self, data: &[u8]) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        if self.codec == Codec::Lz4 && data.starts_with(&LZ4_FRAME_MAGIC) {
            use std::io::Read;
            lz4_flex::frame::FrameDecoder::new(data).take(self.max_bytes as u64).read_to_end(&mut out).ok()?;
        } else {
            self.codec.decompress(data, self.max_bytes, &mut out).ok()?;
        }
        Some(out)
    }
}

/// Each block is its length, then pieces that each start with their compressed length.
fn hadoop_blocks(codec: Codec, mut data: &[u8], max_bytes: usize) -> Option<Vec<u8>> {
    let mut out = Vec::new();
    while !data.is_empty() {
        let end = Some(out.len() + data.try_get_u32().ok()? as usize).filter(|&end| end <= max_bytes)?;
        // An empty block may still have a piece.
        while out.len() < end || (end == 0 && !data.is_empty()) {
            let length = data.try_get_u32().ok()? as usize;
            codec.decompress(data.split_off(..length)?, end - out.len(), &mut out).ok()?;
        }
    }
    Some(out)
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let mut page = self.inner.get_next_page()?;
        match page.as_mut().filter(|_| self.codec != Codec::None) {
            Some(Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. }) => *buf = self.decompress(buf)?.into(),
            // The second version of a data page compresses only the values, after the levels.
            Some(Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, is_compressed: true, .. }) => {
                let length = *def_levels_byte_len as usize + *rep_levels_byte_len as usize;
                let (levels, values) = buf.split_at(length.min(buf.len()));
                *buf = Bytes::from([levels, &self.decompress(values)?].concat());
            }
            _ => {}
        }
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.inner.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.inner.skip_next_page()
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_may_have_several_pieces() {
        for codec in [Codec::Lz4, Codec::Lzo] {
            let mut page = 12u32.to_be_bytes().to_vec();
            for piece in [b"first ", b"second"] {
                let mut compressed = Vec::new();
                codec.compress(0, piece, &mut compressed).unwrap();
                page.extend((compressed.len() as u32).to_be_bytes().into_iter().chain(compressed));
            }
            assert_eq!(hadoop_blocks(codec, &page, 100).unwrap(), b"first second");
            assert_eq!(hadoop_blocks(codec, &page[..page.len() - 1], 100), None);
        }
    }
}
