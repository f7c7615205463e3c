//! Our extension of the protocol for Hadoop's `FileSystem`, which classic programs reach through `_jvm`.
//!
//! The command is an `Any` of type `favilla/filesystem`, whose value is a [`Call`] in JSON. The answer is one row with
//! the result, also in JSON.

use arrow::array::RecordBatch;
use favilla_common::value::batch_of;
use favilla_common::{Config, DataType, Field, Fields, Result};
use favilla_proto::Command;
use favilla_proto::command::CommandType;
use favilla_sources::store::Call;

use crate::errors::invalid_request;

const FILESYSTEM: &str = "favilla/filesystem";

/// `None` if `command` is of another kind.
pub fn answer(command: &Command, config: &Config) -> Result<Option<(Fields, RecordBatch)>> {
    let request = match &command.command_type {
        Some(CommandType::Extension(any)) if any.type_url == FILESYSTEM => &any.value,
        _ => return Ok(None),
    };
    // The parser's message could quote a credential.
    let call: Call =
        serde_json::from_slice(request).map_err(|_| invalid_request("a call to a file system is malformed"))?;
    let schema: Fields = [Field::new("json", DataType::String, false)].into();
    let batch = batch_of(&schema, &[vec![call.run(config)?.to_string().into()]])?;
    Ok(Some((schema, batch)))
}
