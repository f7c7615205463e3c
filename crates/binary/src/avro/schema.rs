//! Parses Avro schemas. The types lie in one list and refer to each other by position, so that they can be recursive.

use std::collections::HashMap;
use std::ops::Index;

use favilla_common::{DataType, Result};
use itertools::Itertools;
use serde_json::Value as Json;

use super::errors::invalid_schema;
use super::wire::{put_bytes, put_long};
use crate::{SPARK_TYPE_KEY, marked_type};

/// A default value may spell out other defaults, up to this size and depth.
const MAX_DEFAULT_BYTES: usize = 1 << 20;
const MAX_DEFAULT_DEPTH: usize = 100;

pub type Id = usize;

pub struct Schema {
    nodes: Vec<Node>,
    pub(super) root: Id,
    /// The schema on one line.
    pub text: String,
}

pub struct Node {
    pub kind: Kind,
    pub logical: Logical,
    /// With its namespace. Empty unless this is a record, an enum or a fixed.
    pub full_name: String,
    aliases: Vec<String>,
    /// The type that Spark stored in this one.
    pub marked: Option<DataType>,
}

pub enum Kind {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Bytes,
    String,
    Fixed(usize),
    Enum { symbols: Vec<String>, default: Option<String> },
    Array(Id),
    Map(Id),
    Record(Vec<RecordField>),
    Union(Vec<Id>),
}

pub struct RecordField {
    pub name: String,
    pub aliases: Vec<String>,
    pub id: Id,
    pub default: Option<Json>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Logical {
    None,
    Decimal {
        precision: i64,
        scale: i64,
    },
    Date,
    TimeMicros,
    /// `micros` is the length of its unit.
    Timestamp {
        local: bool,
        micros: i64,
    },
    NanosecondTimestamp,
}

impl Index<Id> for Schema {
    type Output = Node;

    #[inline]
    fn index(&self, id: Id) -> &Node {
        &self.nodes[id]
    }
}

impl Node {
    /// The name without its namespace, or else the kind's.
    pub fn name(&self) -> &str {
        match self.kind {
            Kind::Null => "null",
            Kind::Boolean => "boolean",
            Kind::Int => "int",
            Kind::Long => "long",
            Kind::Float => "float",
            Kind::Double => "double",
            Kind::Bytes => "bytes",
            Kind::String => "string",
            Kind::Array(_) => "array",
            Kind::Map(_) => "map",
            Kind::Union(_) => "union",
            Kind::Fixed(_) | Kind::Enum { .. } | Kind::Record(_) => {
                self.full_name.rsplit('.').next().unwrap_or_default()
            }
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Null)
    }

    pub fn has_kind_of(&self, other: &Self) -> bool {
        std::mem::discriminant(&self.kind) == std::mem::discriminant(&other.kind)
    }

    pub fn answers_to(&self, full_name: &String) -> bool {
        self.full_name == *full_name || self.aliases.contains(full_name)
    }
}

impl Schema {
    pub fn parse(text: &str) -> Result<Self> {
        let json: Json = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(invalid_schema)?;
        let mut parser = Parser::default();
        let root = parser.parse(&json, "")?;
        Ok(Self { nodes: parser.nodes, root, text: json.to_string() })
    }

    /// The branches of a union that are not null.
    pub(super) fn members(&self, branches: &[Id]) -> Vec<Id> {
        branches.iter().copied().filter(|&id| !self[id].is_null()).collect()
    }

    /// The wider of two members that are both whole numbers or both floating, which Spark reads as one type.
    pub(super) fn wider_number(&self, members: &[Id]) -> Option<Id> {
        let &[first, second] = members else { return None };
        match (&self[first].kind, &self[second].kind) {
            (Kind::Long, Kind::Int) | (Kind::Double, Kind::Float) => Some(first),
            (Kind::Int, Kind::Long) | (Kind::Float, Kind::Double) => Some(second),
            _ => None,
        }
    }

    /// The binary form of a field's default, if it has one.
    pub(super) fn default_of(&self, field: &RecordField) -> Result<Option<Vec<u8>>> {
        let Some(default) = &field.default else { return Ok(None) };
        let mut out = Vec::new();
        match self.put_json(field.id, default, &mut out, 0) {
            Some(()) => Ok(Some(out)),
            None => Err(invalid_schema(format_args!("the default of {} does not have the field's type", field.name))),
        }
    }

    fn put_json(&self, id: Id, json: &Json, out: &mut Vec<u8>, depth: usize) -> Option<()> {
        let put = |id, json, out: &mut Vec<u8>| self.put_json(id, json, out, depth + 1);
        let latin1 = || json.as_str()?.chars().map(|c| u8::try_from(c).ok()).collect::<Option<Vec<_>>>();
        let float = || json.as_f64().or_else(|| json.as_str()?.parse().ok().filter(|x: &f64| !x.is_finite()));
        match &self[id].kind {
            _ if depth > MAX_DEFAULT_DEPTH || out.len() > MAX_DEFAULT_BYTES => return None,
            Kind::Null => json.as_null()?,
            Kind::Boolean => out.push(json.as_bool()?.into()),
            Kind::Int => put_long(i32::try_from(json.as_i64()?).ok()?.into(), out),
            Kind::Long => put_long(json.as_i64()?, out),
            Kind::Float => out.extend((float()? as f32).to_le_bytes()),
            Kind::Double => out.extend(float()?.to_le_bytes()),
            Kind::Bytes => put_bytes(&latin1()?, out),
            Kind::String => put_bytes(json.as_str()?.as_bytes(), out),
            Kind::Fixed(size) => out.extend(latin1().filter(|bytes| bytes.len() == *size)?),
            Kind::Enum { symbols, .. } => put_long(symbols.iter().position(|symbol| json == symbol)? as i64, out),
            Kind::Array(item) => {
                for json in json.as_array()? {
                    put_long(1, out);
                    put(*item, json, out)?;
                }
                put_long(0, out);
            }
            Kind::Map(value) => {
                for (key, json) in json.as_object()? {
                    put_long(1, out);
                    put_bytes(key.as_bytes(), out);
                    put(*value, json, out)?;
                }
                put_long(0, out);
            }
            Kind::Record(fields) => {
                for field in fields {
                    put(field.id, json.as_object()?.get(&field.name).or(field.default.as_ref())?, out)?;
                }
            }
            Kind::Union(branches) => {
                let start = out.len();
                return branches.iter().zip(0..).find_map(|(&branch, tag)| {
                    out.truncate(start);
                    put_long(tag, out);
                    put(branch, json, out)
                });
            }
        }
        Some(())
    }
}

#[derive(Default)]
struct Parser {
    nodes: Vec<Node>,
    named: HashMap<String, Id>,
}

impl Parser {
    fn add(&mut self, kind: Kind, json: &Json) -> Id {
        let (logical, marked) = (logical(&kind, json), json[SPARK_TYPE_KEY].as_str().and_then(marked_type));
        self.nodes.push(Node { kind, logical, marked, full_name: String::new(), aliases: Vec::new() });
        self.nodes.len() - 1
    }

    fn parse(&mut self, json: &Json, namespace: &str) -> Result<Id> {
        if let Json::Array(branches) = json {
            return self.union(branches, namespace);
        }
        let kind = match json.as_str().map_or_else(|| text(json, "type"), Ok)? {
            "null" => Kind::Null,
            "boolean" => Kind::Boolean,
            "int" => Kind::Int,
            "long" => Kind::Long,
            "float" => Kind::Float,
            "double" => Kind::Double,
            "bytes" => Kind::Bytes,
            "string" => Kind::String,
            "array" if json.is_object() => Kind::Array(self.parse(part(json, "items")?, namespace)?),
            "map" if json.is_object() => Kind::Map(self.parse(part(json, "values")?, namespace)?),
            kind @ ("record" | "error" | "enum" | "fixed") if json.is_object() => {
                return self.define(kind, json, namespace);
            }
            name => {
                let found = self.named.get(&qualified(name, namespace)).or_else(|| self.named.get(name));
                return found.copied().ok_or_else(|| invalid_schema(format_args!("the type {name} is not defined")));
            }
        };
        Ok(self.add(kind, json))
    }

    fn union(&mut self, branches: &[Json], namespace: &str) -> Result<Id> {
        let ids: Vec<_> = branches.iter().map(|branch| self.parse(branch, namespace)).try_collect()?;
        let nodes = || ids.iter().map(|&id| &self.nodes[id]);
        if nodes().any(|node| matches!(node.kind, Kind::Union(_))) {
            return Err(invalid_schema("a union holds another"));
        } else if let Some(twice) = nodes().duplicates_by(|&node| (node.name(), &node.full_name)).next() {
            return Err(invalid_schema(format_args!("a union holds {} twice", twice.name())));
        }
        Ok(self.add(Kind::Union(ids), &Json::Null))
    }

    fn define(&mut self, kind: &str, json: &Json, enclosing: &str) -> Result<Id> {
        let full_name = qualified(text(json, "name")?, json["namespace"].as_str().unwrap_or(enclosing));
        let namespace = full_name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
        let kind = match kind {
            "fixed" => match part(json, "size")?.as_u64().filter(|&size| size <= i32::MAX as u64) {
                Some(size) => Kind::Fixed(size as usize),
                None => return Err(invalid_schema(format_args!("{full_name} has no valid size"))),
            },
            "enum" => Kind::Enum {
                symbols: texts(part(json, "symbols")?),
                default: json["default"].as_str().map(String::from),
            },
            _ => Kind::Record(Vec::new()),
        };
        let id = self.add(kind, json);
        self.nodes[id].aliases = texts(&json["aliases"]).iter().map(|alias| qualified(alias, namespace)).collect();
        self.nodes[id].full_name = full_name.clone();
        if self.named.insert(full_name.clone(), id).is_some() {
            return Err(invalid_schema(format_args!("the type {full_name} is defined twice")));
        }
        if matches!(self.nodes[id].kind, Kind::Record(_)) {
            let listed = json["fields"].as_array();
            let listed = listed.ok_or_else(|| invalid_schema(format_args!("{full_name} has no list of fields")))?;
            let fields: Vec<_> = listed.iter().map(|field| self.field(field, namespace)).try_collect()?;
            if let Some(twice) = fields.iter().map(|field| &field.name).duplicates().next() {
                return Err(invalid_schema(format_args!("{full_name} has two fields named {twice}")));
            }
            self.nodes[id].kind = Kind::Record(fields);
        }
        Ok(id)
    }

    fn field(&mut self, json: &Json, namespace: &str) -> Result<RecordField> {
        Ok(RecordField {
            name: text(json, "name")?.into(),
            aliases: texts(&json["aliases"]),
            id: self.parse(part(json, "type")?, namespace)?,
            default: json.get("default").cloned(),
        })
    }
}

/// A logical type that does not fit its base is ignored, as the specification asks.
fn logical(kind: &Kind, json: &Json) -> Logical {
    let (precision, scale) = (json["precision"].as_i64().unwrap_or(0), json["scale"].as_i64().unwrap_or(0));
    let is_valid = precision > 0 && (0..=precision).contains(&scale);
    match (json["logicalType"].as_str().unwrap_or_default(), kind) {
        ("decimal", Kind::Bytes) | ("custom-decimal", Kind::Long) if is_valid => Logical::Decimal { precision, scale },
        ("decimal", Kind::Fixed(size)) if is_valid && decimal_bytes(precision) <= *size => {
            Logical::Decimal { precision, scale }
        }
        ("date", Kind::Int) => Logical::Date,
        ("time-micros", Kind::Long) => Logical::TimeMicros,
        ("timestamp-millis", Kind::Long) => Logical::Timestamp { local: false, micros: 1000 },
        ("timestamp-micros", Kind::Long) => Logical::Timestamp { local: false, micros: 1 },
        ("local-timestamp-millis", Kind::Long) => Logical::Timestamp { local: true, micros: 1000 },
        ("local-timestamp-micros", Kind::Long) => Logical::Timestamp { local: true, micros: 1 },
        ("timestamp-nanos" | "local-timestamp-nanos", Kind::Long) => Logical::NanosecondTimestamp,
        _ => Logical::None,
    }
}

/// The fewest bytes that hold any signed number of this many digits.
pub(super) fn decimal_bytes(precision: i64) -> usize {
    ((precision as f64 * std::f64::consts::LOG2_10 + 1.0) / 8.0).ceil() as usize
}

pub(super) fn qualified(name: &str, namespace: &str) -> String {
    match name.contains('.') || namespace.is_empty() {
        true => name.trim_start_matches('.').into(),
        false => format!("{namespace}.{name}"),
    }
}

fn part<'a>(json: &'a Json, key: &str) -> Result<&'a Json> {
    json.get(key).ok_or_else(|| invalid_schema(format_args!("{:.200} has no \"{key}\"", json.to_string())))
}

fn text<'a>(json: &'a Json, key: &str) -> Result<&'a str> {
    let found = part(json, key)?.as_str();
    found.ok_or_else(|| invalid_schema(format_args!("the \"{key}\" of {:.200} is not a string", json.to_string())))
}

fn texts(list: &Json) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Json::as_str).map(String::from).collect()
}
