//! ORC's types and Spark's, and which stored column gives each column that a query wants.

use std::sync::Arc;

use favilla_binary::{SPARK_TYPE_KEY, marked_type};
use favilla_common::errors::unsupported;
use favilla_common::{DataType, Field, Fields, Result, names};
use itertools::Itertools;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{StringPair, Type};

use super::evolve;
use crate::errors::ambiguous_field;

/// A stored column, and the type that it is read as.
pub struct Wanted {
    pub id: usize,
    pub kind: Kind,
    /// What a column without children is decoded as, before any conversion.
    pub stored: DataType,
    pub target: DataType,
    /// The parts of `target`. `None` for a field that the file lacks.
    pub children: Vec<Option<Arc<Wanted>>>,
}

impl Wanted {
    pub fn visit(&self, see: &mut dyn FnMut(usize)) {
        see(self.id);
        self.children.iter().flatten().for_each(|child| child.visit(see));
    }
}

pub fn fields(types: &[Type], id: usize) -> Result<Fields> {
    let field = |(name, &child): (&String, &u32)| Ok(Field::new(&**name, spark_type(types, child as usize)?, true));
    types[id].field_names.iter().zip(&types[id].subtypes).map(field).collect()
}

fn spark_type(types: &[Type], id: usize) -> Result<DataType> {
    let child = |position: usize| spark_type(types, types[id].subtypes[position] as usize);
    Ok(match types[id].kind() {
        Kind::List => DataType::array(child(0)?, true),
        Kind::Map => DataType::map(child(0)?, child(1)?, true),
        Kind::Struct => DataType::Struct(fields(types, id)?),
        _ => {
            let plain = plain_type(&types[id])?;
            marked(&types[id]).filter(|marked| evolve::carrier(marked) == plain).unwrap_or(plain)
        }
    })
}

fn marked(stored: &Type) -> Option<DataType> {
    marked_type(stored.attributes.iter().find(|pair| pair.key() == SPARK_TYPE_KEY)?.value())
}

fn plain_type(stored: &Type) -> Result<DataType> {
    Ok(match stored.kind() {
        Kind::Boolean => DataType::Boolean,
        Kind::Byte => DataType::Byte,
        Kind::Short => DataType::Short,
        Kind::Int => DataType::Int,
        Kind::Long => DataType::Long,
        Kind::Float => DataType::Float,
        Kind::Double => DataType::Double,
        Kind::String | Kind::Varchar | Kind::Char => DataType::String,
        Kind::Binary => DataType::Binary,
        Kind::Timestamp | Kind::TimestampInstant => DataType::Timestamp,
        Kind::Date => DataType::Date,
        // Hive 0.11 gave decimals no precision.
        Kind::Decimal if stored.precision() == 0 => DataType::Decimal(38, 10),
        Kind::Decimal => DataType::decimal(stored.precision().into(), stored.scale().into())?,
        Kind::List | Kind::Map | Kind::Struct => DataType::Null,
        Kind::Union => return Err(unsupported("ORC's union type, which Spark cannot read either")),
    })
}

#[derive(Clone, Copy)]
pub struct Matcher<'a> {
    pub types: &'a [Type],
    pub case_sensitive: bool,
}

impl Matcher<'_> {
    /// The `columns` of `schema`. They match by position if that is asked for, or if Hive left the file's unnamed.
    pub fn columns(self, schema: &[Field], columns: &[usize], by_position: bool) -> Result<Vec<Option<Arc<Wanted>>>> {
        let root = &self.types[0];
        if !by_position && !root.field_names.iter().all(|name| name.starts_with("_col")) {
            return self.by_name(root, columns.iter().map(|&column| &schema[column]));
        }
        let wanted =
            |&at: &usize| root.subtypes.get(at).map(|&id| self.plan(id, &schema[at].data_type, &schema[at].name));
        columns.iter().map(|column| wanted(column).transpose()).collect()
    }

    fn by_name<'f>(self, stored: &Type, fields: impl Iterator<Item = &'f Field>) -> Result<Vec<Option<Arc<Wanted>>>> {
        let named = stored.field_names.iter().zip(&stored.subtypes);
        let similar = named.map(|(name, &id)| (names::fold(name), (name, id))).into_group_map();
        let wanted = |field: &Field| {
            let similar = similar.get(&*names::fold(&field.name)).into_iter().flatten();
            match similar.filter(|(name, _)| names::same(name, &field.name, self.case_sensitive)).at_most_one() {
                Ok(found) => found.map(|&(_, id)| self.plan(id, &field.data_type, &field.name)).transpose(),
                Err(all) => Err(ambiguous_field(&*field.name, format!("[{}]", all.map(|(name, _)| name).join(", ")))),
            }
        };
        fields.map(wanted).collect()
    }

    fn plan(self, id: u32, target: &DataType, name: &str) -> Result<Arc<Wanted>> {
        let (id, stored) = (id as usize, &self.types[id as usize]);
        let child = |position: usize, target| self.plan(stored.subtypes[position], target, name).map(Some);
        let plain = plain_type(stored)?;
        let children = match (stored.kind(), target) {
            (Kind::List, DataType::Array(array)) => vec![child(0, &array.element)?],
            (Kind::Map, DataType::Map(map)) => vec![child(0, &map.key)?, child(1, &map.value)?],
            (Kind::Struct, DataType::Struct(fields)) => self.by_name(stored, fields.iter())?,
            _ if evolve::is_possible(&plain, marked(stored).as_ref(), target) => vec![],
            _ => return Err(evolve::refusal(name, &spark_type(self.types, id)?, target)),
        };
        Ok(Arc::new(Wanted { id, kind: stored.kind(), stored: plain, target: target.clone(), children }))
    }
}

/// Appends the type that stores `data_type`, and then its descendants. Returns its number.
pub fn describe(data_type: &DataType, types: &mut Vec<Type>) -> u32 {
    let (id, mut stored) = (types.len(), Type::default());
    types.push(Type::default());
    let carrier = evolve::carrier(data_type);
    let kind = match &carrier {
        DataType::Boolean => Kind::Boolean,
        DataType::Byte => Kind::Byte,
        DataType::Short => Kind::Short,
        DataType::Int => Kind::Int,
        DataType::Long => Kind::Long,
        DataType::Float => Kind::Float,
        DataType::Double => Kind::Double,
        DataType::Binary => Kind::Binary,
        DataType::Date => Kind::Date,
        DataType::Timestamp => Kind::Timestamp,
        DataType::Decimal(precision, scale) => {
            (stored.precision, stored.scale) = (Some((*precision).max(1).into()), Some((*scale).into()));
            Kind::Decimal
        }
        DataType::Array(array) => {
            stored.subtypes = vec![describe(&array.element, types)];
            Kind::List
        }
        DataType::Map(map) => {
            stored.subtypes = vec![describe(&map.key, types), describe(&map.value, types)];
            Kind::Map
        }
        DataType::Struct(fields) => {
            stored.field_names = fields.iter().map(|field| field.name.to_string()).collect();
            stored.subtypes = fields.iter().map(|field| describe(&field.data_type, types)).collect();
            Kind::Struct
        }
        _ => Kind::String,
    };
    if matches!(kind, Kind::Int | Kind::Long) && carrier != *data_type {
        stored.attributes = vec![StringPair { key: Some(SPARK_TYPE_KEY.into()), value: Some(data_type.type_name()) }];
    }
    stored.set_kind(kind);
    types[id] = stored;
    id as u32
}
