//! The lines of a commit and the rows of a checkpoint.

use std::collections::BTreeMap;
use std::sync::Arc;

use favilla_common::Result;
use favilla_sources::store::Location;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value as Json;

use crate::errors;

/// Keeps sums of sizes in range.
const MAX_FILE_BYTES: u64 = 16 << 40;

/// Has one of its parts, or none if it is of a kind that we need not know.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub add: Option<Arc<LogFile>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remove: Option<Arc<LogFile>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cdc: Option<Arc<LogFile>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub meta_data: Option<Box<Metadata>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protocol: Option<Box<Protocol>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub txn: Option<Box<AppVersion>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit_info: Option<Box<Json>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint_metadata: Option<Box<Json>>,
    #[serde(skip_serializing)]
    pub sidecar: Option<Box<Sidecar>>,
}

/// A file that is added or removed, or that holds change data.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LogFile {
    /// A URI, usually relative to the table.
    pub path: String,
    /// By the physical names of the columns.
    #[serde(default, deserialize_with = "or_default")]
    pub partition_values: BTreeMap<String, Option<String>>,
    #[serde(default, deserialize_with = "file_size")]
    pub size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub modification_time: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<i64>,
    #[serde(default, deserialize_with = "or_default")]
    pub data_change: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extended_file_metadata: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stats: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<BTreeMap<String, Option<String>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_vector: Option<Vector>,
}

/// Where a file's deletion vector is.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vector {
    pub storage_type: String,
    pub path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u32>,
    pub size_in_bytes: u32,
    pub cardinality: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default, deserialize_with = "or_default")]
    pub format: FileFormat,
    pub schema_string: String,
    #[serde(default, deserialize_with = "or_default")]
    pub partition_columns: Vec<String>,
    #[serde(default, deserialize_with = "without_nulls")]
    pub configuration: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_time: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileFormat {
    pub provider: String,
    #[serde(default, deserialize_with = "without_nulls")]
    pub options: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Protocol {
    pub min_reader_version: i32,
    pub min_writer_version: i32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader_features: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer_features: Option<Vec<String>>,
}

/// How far an application has come with its writes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AppVersion {
    pub app_id: String,
    pub version: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_updated: Option<i64>,
}

#[derive(Clone, Deserialize)]
pub struct Sidecar {
    pub path: String,
}

impl Default for FileFormat {
    fn default() -> Self {
        Self { provider: "parquet".into(), options: BTreeMap::new() }
    }
}

/// Writers spell "nothing" as null, or leave the key out.
fn or_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(deserializer: D) -> Result<T, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

fn file_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let size: u64 = or_default(deserializer)?;
    if size <= MAX_FILE_BYTES { Ok(size) } else { Err(serde::de::Error::custom("a file is said to exceed 16 TB")) }
}

fn without_nulls<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let map: BTreeMap<String, Option<String>> = or_default(deserializer)?;
    Ok(map.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
}

/// The actions in the JSON text of `file`.
pub fn parse(text: &[u8], file: &Location) -> Result<Vec<Action>> {
    let actions: Result<_, _> = serde_json::Deserializer::from_slice(text).into_iter().collect();
    actions.map_err(|error| errors::damaged_log(file, error))
}
