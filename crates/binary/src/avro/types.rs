//! The Spark type of an Avro schema, and the Avro schema of a Spark type.

use favilla_common::errors::{limit_exceeded, unsupported};
use favilla_common::types::MAX_TYPE_DEPTH;
use favilla_common::{DataType, Field, Result, names};
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::Mapping;
use super::errors::{incompatible, invalid_column_name, invalid_schema};
use super::schema::{Id, Kind, Logical, Node, Schema, decimal_bytes, qualified};
use crate::SPARK_TYPE_KEY;

/// A short schema can name types that spell out exponentially many fields.
const MAX_EXPANDED_TYPES: usize = 1_000_000;

pub fn spark_type(schema: &Schema, mapping: &Mapping) -> Result<DataType> {
    let found = Expansion { schema, mapping, records: Vec::new(), count: 0 }.convert(schema.root, 0)?;
    Ok(found.map_or(DataType::Null, |(data_type, _)| data_type))
}

/// The type of a node that holds no others.
pub(super) fn scalar_type(node: &Node) -> Result<DataType> {
    use DataType::*;
    Ok(match (&node.kind, node.logical, node.marked.clone()) {
        (_, Logical::Decimal { precision, scale }, _) => DataType::decimal(precision, scale)?,
        (_, Logical::Date, _) => Date,
        (_, Logical::Timestamp { local: false, .. }, _) => Timestamp,
        (_, Logical::Timestamp { local: true, .. }, _) => TimestampNtz,
        (_, Logical::TimeMicros, Some(marked @ Time(_)))
        | (Kind::Int, _, Some(marked @ YearMonthInterval(..)))
        | (Kind::Long, _, Some(marked @ DayTimeInterval(..))) => marked,
        (_, Logical::TimeMicros, _) => Time(6),
        (Kind::Boolean, ..) => Boolean,
        (Kind::Int, ..) => Int,
        (Kind::Long, ..) => Long,
        (Kind::Float, ..) => Float,
        (Kind::Double, ..) => Double,
        (Kind::Bytes | Kind::Fixed(_), ..) => Binary,
        (Kind::String | Kind::Enum { .. }, ..) => String,
        _ => Null,
    })
}

struct Expansion<'a> {
    schema: &'a Schema,
    mapping: &'a Mapping,
    /// The records that enclose the current type.
    records: Vec<Id>,
    count: usize,
}

impl Expansion<'_> {
    /// The type and whether it is nullable, or `None` if the limit on recursion drops it.
    fn convert(&mut self, id: Id, depth: usize) -> Result<Option<(DataType, bool)>> {
        self.count += 1;
        if self.count > MAX_EXPANDED_TYPES {
            return Err(limit_exceeded("number of fields in an Avro schema", MAX_EXPANDED_TYPES));
        } else if depth > MAX_TYPE_DEPTH {
            return Err(limit_exceeded("depth of an Avro schema", MAX_TYPE_DEPTH));
        }
        let (schema, inner) = (self.schema, depth + 1);
        let data_type = match &schema[id].kind {
            Kind::Null => return Ok(Some((DataType::Null, true))),
            Kind::Array(item) => self.convert(*item, inner)?.map(|(item, nullable)| DataType::array(item, nullable)),
            Kind::Map(value) => {
                self.convert(*value, inner)?.map(|(value, nullable)| DataType::map(DataType::String, value, nullable))
            }
            Kind::Record(fields) => {
                let repeats = self.records.iter().filter(|&&record| record == id).count() as i32;
                if repeats > 0 && self.mapping.max_recursion <= 0 {
                    let name = &schema[id].full_name;
                    return Err(invalid_schema(format_args!("{name} holds itself; set recursiveFieldMaxDepth")));
                } else if repeats > 0 && repeats >= self.mapping.max_recursion {
                    return Ok(None);
                }
                self.records.push(id);
                let mut kept = Vec::new();
                for field in fields {
                    kept.extend(
                        self.convert(field.id, inner)?.map(|(t, nullable)| Field::new(&*field.name, t, nullable)),
                    );
                }
                self.records.pop();
                Some(DataType::structure(kept))
            }
            Kind::Union(branches) => {
                let members = schema.members(branches);
                let nullable = members.len() < branches.len();
                return Ok(self.union(&members, depth)?.map(|data_type| (data_type, nullable)));
            }
            _ if schema[id].logical == Logical::NanosecondTimestamp => {
                return Err(unsupported("Avro's timestamps in nanoseconds, unless a schema reads them as BIGINT"));
            }
            _ => Some(scalar_type(&schema[id])?),
        };
        Ok(data_type.map(|data_type| (data_type, false)))
    }

    fn union(&mut self, members: &[Id], depth: usize) -> Result<Option<DataType>> {
        if let [only] = members {
            return Ok(self.convert(*only, depth)?.map(|(data_type, _)| data_type));
        } else if let Some(wider) = self.schema.wider_number(members) {
            return Ok(Some(if matches!(self.schema[wider].kind, Kind::Long) {
                DataType::Long
            } else {
                DataType::Double
            }));
        }
        let mut fields = Vec::new();
        for (position, &member) in members.iter().enumerate() {
            let name = match &self.mapping.member_prefix {
                Some(prefix) => format!("{prefix}{}", self.schema[member].name()),
                None => format!("member{position}"),
            };
            fields.extend(self.convert(member, depth + 1)?.map(|(data_type, _)| Field::new(name, data_type, true)));
        }
        if let Some(twice) = fields.iter().map(|field| names::fold(&field.name)).duplicates().next() {
            return Err(invalid_schema(format_args!("two members of a union would be named {twice}")));
        }
        Ok(Some(DataType::structure(fields)))
    }
}

/// The schema that Spark gives to a value, whose outermost record gets this name.
pub fn schema_for(data_type: &DataType, nullable: bool, name: Option<&str>, namespace: &str) -> Result<Schema> {
    let name = name.unwrap_or("topLevelRecord");
    if !qualified(name, namespace).split('.').all(is_valid_name) {
        return Err(invalid_schema(format_args!("{} cannot name a record", qualified(name, namespace))));
    }
    Schema::parse(&json_for(data_type, nullable, name, namespace)?.to_string())
}

fn is_valid_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_alphabetic() || c == '_') && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

fn json_for(data_type: &DataType, nullable: bool, name: &str, namespace: &str) -> Result<Json> {
    let logical = |base, logical| json!({"type": base, "logicalType": logical});
    let marked = |mut json: Json| {
        json[SPARK_TYPE_KEY] = data_type.type_name().into();
        json
    };
    let json = match data_type {
        DataType::Null => return Ok("null".into()),
        DataType::Boolean => "boolean".into(),
        DataType::Byte | DataType::Short | DataType::Int => "int".into(),
        DataType::Long => "long".into(),
        DataType::Float => "float".into(),
        DataType::Double => "double".into(),
        DataType::Binary => "bytes".into(),
        text if text.collation().is_some() => "string".into(),
        DataType::Date => logical("int", "date"),
        DataType::Timestamp => logical("long", "timestamp-micros"),
        DataType::TimestampNtz => logical("long", "local-timestamp-micros"),
        DataType::Time(_) => marked(logical("long", "time-micros")),
        DataType::YearMonthInterval(..) => marked(json!({"type": "int"})),
        DataType::DayTimeInterval(..) => marked(json!({"type": "long"})),
        DataType::Decimal(precision, scale) => json!({
            "type": "fixed",
            "name": "fixed",
            "namespace": qualified(name, namespace),
            "size": decimal_bytes((*precision).into()),
            "logicalType": "decimal",
            "precision": (*precision).max(1),
            "scale": scale,
        }),
        DataType::Array(array) => {
            json!({"type": "array", "items": json_for(&array.element, array.contains_null, name, namespace)?})
        }
        DataType::Map(map) if map.key.collation().is_some() => {
            json!({"type": "map", "values": json_for(&map.value, map.value_contains_null, name, namespace)?})
        }
        DataType::Struct(fields) => {
            let field = |field: &Field| match is_valid_name(&field.name) {
                true => json_for(&field.data_type, field.nullable, &field.name, &qualified(name, namespace))
                    .map(|json| json!({"name": &*field.name, "type": json})),
                false => Err(invalid_column_name("AvroFileFormat", &*field.name)),
            };
            let mut record = json!({"type": "record", "name": name});
            if !namespace.is_empty() {
                record["namespace"] = namespace.into();
            }
            record["fields"] = fields.iter().map(field).collect::<Result<_>>()?;
            record
        }
        other => return Err(incompatible(name, format_args!("Avro has no type for {}", other.sql()))),
    };
    Ok(if nullable { json!([json, "null"]) } else { json })
}
