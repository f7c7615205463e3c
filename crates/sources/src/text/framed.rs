//! Hadoop's framing of Snappy and LZ4: the length of a block's content, then compressed parts that each have theirs.

use std::io::{self, Cursor, ErrorKind, Read, Write};

use crate::blocks::Codec;

/// Hadoop's reader has room for 256 KiB, before and after compression.
const WRITTEN_BLOCK_BYTES: usize = 128 << 10;
const MAX_BLOCK_BYTES: usize = 256 << 20;

pub struct Reader<R> {
    input: R,
    codec: Codec,
    block: Cursor<Vec<u8>>,
}

impl<R: Read> Reader<R> {
    pub fn new(input: R, codec: Codec) -> Self {
        Self { input, codec, block: Cursor::default() }
    }

    /// As many of `count` bytes as there are.
    fn bytes(&mut self, count: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(count.min(2 * WRITTEN_BLOCK_BYTES));
        self.input.by_ref().take(count as u64).read_to_end(&mut bytes).map(|_| bytes)
    }

    /// `None` at the end of the file.
    fn length(&mut self) -> io::Result<Option<usize>> {
        match self.bytes(4)?[..] {
            [] => Ok(None),
            [a, b, c, d] => match u32::from_be_bytes([a, b, c, d]) as usize {
                length @ ..=MAX_BLOCK_BYTES => Ok(Some(length)),
                _ => Err(io::Error::other(format!("it is not {:?} data in Hadoop's framing", self.codec))),
            },
            _ => Err(ErrorKind::UnexpectedEof.into()),
        }
    }
}

impl<R: Read> Read for Reader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.position() == self.block.get_ref().len() as u64 {
            let Some(length) = self.length()? else { break };
            let mut content = std::mem::take(&mut self.block).into_inner();
            content.clear();
            while content.len() < length {
                let size = self.length()?.ok_or(ErrorKind::UnexpectedEof)?;
                let part = Some(self.bytes(size)?).filter(|part| part.len() == size).ok_or(ErrorKind::UnexpectedEof)?;
                let room = length - content.len();
                self.codec
                    .decompress(&part, room, &mut content)
                    .map_err(|error| io::Error::other(error.message.clone()))?;
            }
            self.block = Cursor::new(content);
        }
        self.block.read(buffer)
    }
}

pub fn write(bytes: &[u8], codec: Codec, output: &mut impl Write) -> io::Result<()> {
    let mut part = Vec::new();
    for block in bytes.chunks(WRITTEN_BLOCK_BYTES) {
        part.clear();
        codec.compress(0, block, &mut part).map_err(io::Error::other)?;
        output.write_all([block.len(), part.len()].map(|length| (length as u32).to_be_bytes()).as_flattened())?;
        output.write_all(&part)?;
    }
    Ok(())
}
