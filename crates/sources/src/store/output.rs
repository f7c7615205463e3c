//! Writes a file as a stream. On a store it is uploaded in parts, and appears only when it is complete.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use favilla_common::Result;
use futures::future::RemoteHandle;
use object_store::{MultipartUpload, ObjectStoreExt};
use parking_lot::Mutex;

use super::Location;
use super::disk::Disk;
use super::overlay::Overlay;
use super::remote::Remote;
use super::threads::{runtime, start, wait};
use crate::errors;

const DISK_BUFFER_BYTES: usize = 64 << 10;
const PARTS_AT_ONCE: usize = 3;

/// A file that is being written. Clones share it. Unless one of them finishes it, an upload is aborted.
#[derive(Clone)]
pub struct OutputFile(Arc<Mutex<Output>>);

struct Output {
    location: Location,
    bytes: u64,
    /// `None` once the file is closed, or has failed.
    sink: Option<Sink>,
}

enum Sink {
    Disk(BufWriter<File>),
    Store(Upload),
}

/// A file whose last bytes may still be on their way.
pub struct Closing {
    bytes: u64,
    upload: Option<RemoteHandle<Result<()>>>,
}

impl Location {
    /// Creates or replaces a file. On the disk, its folder must exist.
    pub fn create(&self) -> Result<OutputFile> {
        let overlay = Overlay::of(self);
        let place = overlay.as_ref().map_or(Ok(self), Overlay::destination)?;
        let sink = match Remote::of(place)? {
            Some(remote) => Sink::Store(Upload { remote, buffer: Vec::new(), sending: VecDeque::new(), parts: None }),
            None => Sink::Disk(BufWriter::with_capacity(DISK_BUFFER_BYTES, Disk(place).create()?)),
        };
        Ok(OutputFile(Arc::new(Mutex::new(Output { location: self.clone(), bytes: 0, sink: Some(sink) }))))
    }
}

impl OutputFile {
    /// Completes the file, and returns its size.
    pub fn finish(self) -> Result<u64> {
        self.close()?.wait()
    }

    /// Starts to complete the file.
    pub fn close(self) -> Result<Closing> {
        let mut output = self.0.lock();
        let upload = match output.sink.take() {
            Some(Sink::Store(upload)) => Some(start(upload.complete())),
            Some(Sink::Disk(mut file)) => {
                file.flush().map(|()| None).map_err(|error| errors::storage(&output.location, error))?
            }
            None => return Err(errors::storage(&output.location, "an earlier write to it failed")),
        };
        Ok(Closing { bytes: output.bytes, upload })
    }

    /// The memory that is held for an upload.
    pub fn buffered_bytes(&self) -> usize {
        match &self.0.lock().sink {
            Some(Sink::Store(upload)) => upload.buffer.len() + upload.sending.len() * upload.remote.client.part_bytes,
            _ => 0,
        }
    }
}

impl Closing {
    /// The size of the file.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn wait(self) -> Result<u64> {
        self.upload.map_or(Ok(()), wait).map(|()| self.bytes)
    }
}

impl Write for OutputFile {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let output = &mut *self.0.lock();
        let count = match &mut output.sink {
            Some(Sink::Disk(file)) => file.write(data)?,
            Some(Sink::Store(upload)) => {
                upload.write(data).inspect_err(|_| output.sink = None).map_err(io::Error::other)?
            }
            None => return Err(io::Error::other("the file is closed")),
        };
        output.bytes += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        if let Some(Sink::Disk(file)) = &mut self.0.lock().sink { file.flush() } else { Ok(()) }
    }
}

struct Upload {
    remote: Remote,
    buffer: Vec<u8>,
    sending: VecDeque<RemoteHandle<object_store::Result<()>>>,
    /// `None` while the file fits in one request.
    parts: Option<Box<dyn MultipartUpload>>,
}

impl Upload {
    fn write(&mut self, data: &[u8]) -> Result<usize> {
        if self.buffer.len() == self.remote.client.part_bytes {
            wait(self.send_part())?;
            self.buffer.reserve_exact(self.remote.client.part_bytes);
        }
        let count = data.len().min(self.remote.client.part_bytes - self.buffer.len());
        self.buffer.extend_from_slice(&data[..count]);
        Ok(count)
    }

    async fn send_part(&mut self) -> Result<()> {
        self.await_parts(PARTS_AT_ONCE - 1).await?;
        let Remote { client, key, .. } = &self.remote;
        let parts = match &mut self.parts {
            Some(parts) => parts,
            none => none.insert(self.remote.checked(client.store.put_multipart(key).await)?),
        };
        self.sending.push_back(start(parts.put_part(std::mem::take(&mut self.buffer).into())));
        Ok(())
    }

    /// Waits until at most `left` parts are on their way.
    async fn await_parts(&mut self, left: usize) -> Result<()> {
        while self.sending.len() > left
            && let Some(part) = self.sending.pop_front()
        {
            let sent = part.await;
            self.remote.checked(sent)?;
        }
        Ok(())
    }

    async fn complete(mut self) -> Result<()> {
        let remote = self.remote.clone();
        if self.parts.is_none() {
            let _turn = remote.client.transfers.acquire().await;
            let content = std::mem::take(&mut self.buffer).into();
            return remote.checked(remote.client.store.put(&remote.key, content).await).map(drop);
        }
        self.send_part().await?;
        self.await_parts(0).await?;
        if let Some(parts) = &mut self.parts {
            remote.checked(parts.complete().await)?;
        }
        self.parts = None;
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let Some(mut parts) = self.parts.take() else { return };
        let (remote, sending) = (self.remote.clone(), std::mem::take(&mut self.sending));
        runtime().spawn(async move {
            // A part that arrives after the abort would stay.
            futures::future::join_all(sending).await;
            if let Err(error) = parts.abort().await {
                tracing::warn!("An unfinished upload could not be aborted: {}", remote.failed(&error));
            }
        });
    }
}
