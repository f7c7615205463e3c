//! What a client uploads: chunks of local data, kept in memory, and files and broadcasts for Python workers.

use std::collections::HashMap;
use std::path::{Component, Path};

use bytes::Bytes;
use favilla_common::Result;
use favilla_common::errors::unsupported;
use favilla_proto::add_artifacts_request::{ArtifactChunk, Payload};
use favilla_proto::add_artifacts_response::ArtifactSummary;
use favilla_python::depot::Draft;
use parking_lot::Mutex;

use crate::decode::required;
use crate::errors::invalid_request;
use crate::sessions::ClientSession;

const CACHE_PREFIX: &str = "cache/";

#[derive(Default)]
pub struct Artifacts(Mutex<HashMap<String, Bytes>>);

impl Artifacts {
    pub fn fork(&self) -> Self {
        Self(Mutex::new(self.0.lock().clone()))
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.lock().contains_key(name)
    }

    pub fn cached(&self, hash: &str) -> Result<Bytes> {
        match self.0.lock().get(&format!("{CACHE_PREFIX}{hash}")) {
            Some(data) => Ok(data.clone()),
            _ => Err(invalid_request(format_args!("this session holds no uploaded data {hash}"))),
        }
    }
}

/// One call of `AddArtifacts`.
#[derive(Default)]
pub struct Upload {
    open: Option<Incoming>,
    summaries: Vec<ArtifactSummary>,
}

impl Upload {
    pub fn receive(&mut self, payload: Payload, client: &ClientSession) -> Result<()> {
        match (payload, self.open.take()) {
            (Payload::Batch(batch), None) => batch
                .artifacts
                .into_iter()
                .try_for_each(|single| self.append(Incoming::new(single.name, 1)?, single.data, client)),
            (Payload::BeginChunk(begin), None) => {
                self.append(Incoming::new(begin.name, begin.num_chunks)?, begin.initial_chunk, client)
            }
            (Payload::Chunk(chunk), Some(open)) => self.append(open, Some(chunk), client),
            _ => Err(invalid_request("the chunks of an artifact are out of order")),
        }
    }

    pub fn finish(self) -> Result<Vec<ArtifactSummary>> {
        match self.open {
            Some(open) => Err(invalid_request(format_args!("the artifact {} is incomplete", open.name))),
            None => Ok(self.summaries),
        }
    }

    fn append(&mut self, mut incoming: Incoming, chunk: Option<ArtifactChunk>, client: &ClientSession) -> Result<()> {
        let chunk = required(chunk, "an artifact's data")?;
        incoming.intact &= i64::from(crc32fast::hash(&chunk.data)) == chunk.crc;
        incoming.chunks_left = incoming.chunks_left.saturating_sub(1);
        match &mut incoming.file {
            Some(file) => file.append(&chunk.data)?,
            None => incoming.data.extend_from_slice(&chunk.data),
        }
        if incoming.chunks_left > 0 {
            self.open = Some(incoming);
            return Ok(());
        }
        let Incoming { name, intact, file, data, .. } = incoming;
        if intact {
            match (file, name.strip_prefix("broadcasts/")) {
                (Some(file), Some(broadcast)) => file.broadcast(broadcast),
                (Some(file), None) => client.session.add_artifact(name.clone(), file.finish()),
                (None, _) => drop(client.artifacts.0.lock().insert(name.clone(), data.into())),
            }
        }
        self.summaries.push(ArtifactSummary { name, is_crc_successful: intact });
        Ok(())
    }
}

struct Incoming {
    name: String,
    chunks_left: i64,
    intact: bool,
    file: Option<Draft>,
    data: Vec<u8>,
}

impl Incoming {
    fn new(name: String, chunks: i64) -> Result<Self> {
        if !Path::new(&name).components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(invalid_request(format_args!("the artifact name {name} is not a plain relative path")));
        }
        let file = match name.split_once('/') {
            _ if name.starts_with(CACHE_PREFIX) => None,
            Some(("pyfiles" | "files" | "archives" | "broadcasts", _)) => Some(Draft::default()),
            Some(("jars" | "classes", _)) => return Err(unsupported(format_args!("JVM code, such as {name}"))),
            _ => return Err(unsupported(format_args!("artifacts of the kind of {name}"))),
        };
        Ok(Self { name, chunks_left: chunks, intact: true, file, data: vec![] })
    }
}
