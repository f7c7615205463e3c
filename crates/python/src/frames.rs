//! What the engine and a worker say to each other: frames of a tag, a little-endian 64-bit length and a payload.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// To the worker: a task, in JSON. Then come its inline pickles, its batches, and the end.
pub const TASK: u8 = b'T';
pub const PICKLE: u8 = b'P';
/// Either way: an Arrow IPC stream.
pub const BATCH: u8 = b'B';
pub const END: u8 = b'E';
/// From the worker, before its success or failure: its peak resident bytes in this task, as a little-endian 64-bit number.
pub const MEMORY: u8 = b'M';
/// From the worker: success, with any updates of accumulators. It may come before the end of the input.
pub const DONE: u8 = b'D';
/// From the worker: a traceback. To it: the item that it asked for is gone.
pub const FAILED: u8 = b'X';
/// On the second socket: an offset and the name of an item, and the piece that answers it.
pub const PIECE: u8 = b'F';

pub async fn write(socket: &mut (impl AsyncWrite + Unpin), tag: u8, payload: &[u8]) -> io::Result<()> {
    let mut header = [tag; 9];
    header[1..].copy_from_slice(&(payload.len() as u64).to_le_bytes());
    socket.write_all_buf(&mut tokio_util::bytes::Buf::chain(&header[..], payload)).await
}

pub async fn read(socket: &mut (impl AsyncRead + Unpin)) -> io::Result<(u8, Vec<u8>)> {
    let (tag, length) = read_header(socket).await?;
    Ok((tag, read_payload(socket, length).await?))
}

pub async fn read_header(socket: &mut (impl AsyncRead + Unpin)) -> io::Result<(u8, usize)> {
    let mut header = [0; 9];
    socket.read_exact(&mut header).await?;
    let [tag, length @ ..] = header;
    Ok((tag, u64::from_le_bytes(length) as usize))
}

pub async fn read_payload(socket: &mut (impl AsyncRead + Unpin), length: usize) -> io::Result<Vec<u8>> {
    let mut payload = Vec::new();
    payload.try_reserve_exact(length)?;
    let mut rest = socket.take(length as u64);
    while rest.limit() > 0 {
        if rest.read_buf(&mut payload).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(payload)
}
