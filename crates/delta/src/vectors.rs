//! Deletion vectors: the positions of the rows that a file has lost without being rewritten.

use std::sync::Arc;

use favilla_common::Result;
use favilla_common::errors::{internal, limit_exceeded};
use favilla_plan::RowSet;
use favilla_sources::store::Location;
use uuid::Uuid;

use crate::actions::Vector;
use crate::{Log, LogFile, Rows, errors, files, statistics};

const MAGIC: u32 = 1681511377;
const FILE_VERSION: u8 = 1;
/// The length of a UUID in Z85.
const ID_LENGTH: usize = 20;

fn file_name(id: Uuid) -> String {
    format!("deletion_vector_{id}.bin")
}

fn invalid(log: &Log) -> favilla_common::Error {
    errors::damaged_log(&log.folder, "a deletion vector is not described properly")
}

/// The file that holds a vector, unless the log does.
pub fn location(log: &Log, vector: &Vector) -> Result<Option<Location>> {
    let text = &vector.path_or_inline_dv;
    match vector.storage_type.as_str() {
        "i" => Ok(None),
        "p" => files::locate(&log.root, text, &log.config).map(Some),
        "u" if text.is_ascii() && text.len() >= ID_LENGTH => {
            let (folder, id) = text.split_at(text.len() - ID_LENGTH);
            let id = z85::decode(id).ok().and_then(|id| Uuid::from_slice(&id).ok()).ok_or_else(|| invalid(log))?;
            Ok(Some(log.root.join(folder).join(&file_name(id))))
        }
        _ => Err(invalid(log)),
    }
}

pub(crate) fn row_set(log: &Log, vector: &Vector) -> Result<RowSet> {
    let (offset, bytes) = (vector.offset.unwrap_or(1).into(), vector.size_in_bytes);
    if let Some(file) = location(log, vector)? {
        return Ok(RowSet::Stored { url: file.to_string(), offset, bytes });
    }
    let padded = z85::decode(&vector.path_or_inline_dv).map_err(|_| invalid(log))?;
    Ok(RowSet::Inline(padded.get(..bytes as usize).ok_or_else(|| invalid(log))?.into()))
}

/// The rows that a file has lost so far.
pub fn deleted(log: &Log, file: &LogFile) -> Result<Rows> {
    match &file.deletion_vector {
        Some(vector) => favilla_sources::load_rows(&row_set(log, vector)?, &log.config),
        None => Ok(Rows::new()),
    }
}

fn encode(rows: &Rows) -> Result<Vec<u8>> {
    let (mut bytes, mut rows) = (MAGIC.to_le_bytes().to_vec(), rows.clone());
    rows.optimize();
    rows.serialize_into(&mut bytes).map_err(internal)?;
    Ok(bytes)
}

pub fn inline(rows: &Rows) -> Result<RowSet> {
    Ok(RowSet::Inline(encode(rows)?.into()))
}

/// Stores all the rows that each file has now lost, and gives the files' new entries.
pub fn write(log: &Log, files: &[(Arc<LogFile>, Rows)]) -> Result<Vec<Arc<LogFile>>> {
    let (id, mut content, mut entries) = (Uuid::new_v4(), vec![FILE_VERSION], vec![]);
    let fitted = |count: usize| {
        i32::try_from(count).map(i32::unsigned_abs).map_err(|_| limit_exceeded("size of the deletion vectors", "2 GB"))
    };
    for (file, rows) in files {
        let bytes = encode(rows)?;
        let vector = Vector {
            storage_type: "u".into(),
            path_or_inline_dv: z85::encode(id.as_bytes()),
            offset: Some(fitted(content.len())?),
            size_in_bytes: fitted(bytes.len())?,
            cardinality: rows.len(),
        };
        content.extend(vector.size_in_bytes.to_be_bytes());
        content.extend(&bytes);
        content.extend(crc32fast::hash(&bytes).to_be_bytes());
        let stats = statistics::widened(file);
        entries.push(Arc::new(LogFile { deletion_vector: Some(vector), stats, ..LogFile::clone(file) }));
    }
    if !entries.is_empty() {
        log.root.join(&file_name(id)).put(content)?;
    }
    Ok(entries)
}
