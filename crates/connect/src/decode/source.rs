//! Relations that bring rows: files, views and the client's own data.

use bytes::Bytes;
use favilla_common::errors::unsupported;
use favilla_common::{DataType, Field, Fields, Result, type_json};
use favilla_plan::ReadRequest;
use favilla_plan::unresolved::RelationKind;
use favilla_proto as proto;
use favilla_proto::read::ReadType;
use itertools::Itertools;

use super::relation::local;
use super::{Decoder, decode_message, required};
use crate::arrow_data;

impl Decoder<'_> {
    pub(super) fn read(&self, read: proto::Read) -> Result<RelationKind> {
        if read.is_streaming {
            return Err(unsupported("streaming"));
        }
        Ok(match required(read.read_type, "a source")? {
            ReadType::NamedTable(table) => RelationKind::Table {
                name: favilla_sql::parse_name(&table.unparsed_identifier, self.config())?,
                options: table.options.into_iter().collect(),
            },
            ReadType::DataSource(source) => self.files_or_python_source(ReadRequest {
                format: source.format.filter(|format| !format.is_empty()),
                paths: source.paths,
                schema: self.schema(source.schema.as_deref())?,
                options: source.options.into_iter().collect(),
            })?,
        })
    }

    pub(super) fn local(&self, streams: &[Bytes], schema: Option<&str>) -> Result<RelationKind> {
        Ok(local(arrow_data::decode(streams, self.schema(schema)?)?))
    }

    /// Clients before 4.1 upload a whole `LocalRelation`.
    pub(super) fn uploaded(&self, hash: &str) -> Result<RelationKind> {
        let relation: proto::LocalRelation = decode_message(self.client.artifacts.cached(hash)?)?;
        self.local(relation.data.as_slice(), relation.schema.as_deref())
    }

    pub(super) fn uploaded_in_chunks(&self, relation: proto::ChunkedCachedLocalRelation) -> Result<RelationKind> {
        let chunk = |hash: &String| self.client.artifacts.cached(hash);
        let schema = relation.schema_hash.as_ref().map(chunk).transpose()?;
        let streams: Vec<_> = relation.data_hashes.iter().map(chunk).try_collect()?;
        self.local(&streams, schema.as_deref().map(String::from_utf8_lossy).as_deref())
    }

    /// A schema in JSON or DDL. A lone type is one column, `value`.
    fn schema(&self, text: Option<&str>) -> Result<Option<Fields>> {
        let data_type = match text.map(str::trim) {
            None | Some("") => return Ok(None),
            Some(json) if json.starts_with(['{', '"']) => type_json::from_json(json)?,
            Some(ddl) => favilla_sql::parse_schema(ddl, self.config())?,
        };
        Ok(Some(match data_type.without_char_lengths() {
            DataType::Struct(fields) => fields,
            other => [Field::new("value", other, true)].into(),
        }))
    }
}
