//! Spark's JSON form of a data type, as clients send it and Parquet footers store it.

use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::collation::Collation;
use crate::spatial::{self, SpatialKind};
use crate::types::{IntervalUnit, UserDefinedType};
use crate::{DataType, Field, Result, errors};

/// The key in a field's metadata under which its collations are kept, so that older readers see plain strings.
const COLLATIONS_KEY: &str = "__COLLATIONS";

crate::conditions! {
    invalid_provider(provider: Text, supportedProviders: Text) = Spark, "COLLATION_INVALID_PROVIDER", "42704",
        "There is no provider of collations named {provider}. There are {supportedProviders}.";

    collation_of_other_type(jsonType: Text) = IllegalArgument, "INVALID_JSON_DATA_TYPE_FOR_COLLATIONS", "2203G",
        "Only a string can have a collation, not {jsonType}.";
}

pub fn to_json(data_type: &DataType) -> String {
    encode(data_type).to_string()
}

pub fn from_json(text: &str) -> Result<DataType> {
    decode(&serde_json::from_str(text).map_err(|_| errors::invalid_json_type(text))?)
}

fn encode(data_type: &DataType) -> Json {
    match data_type {
        DataType::Array(array) => {
            json!({"type": "array", "elementType": encode(&array.element), "containsNull": array.contains_null})
        }
        DataType::Map(map) => json!({
            "type": "map",
            "keyType": encode(&map.key),
            "valueType": encode(&map.value),
            "valueContainsNull": map.value_contains_null,
        }),
        DataType::Struct(fields) => json!({"type": "struct", "fields": fields.iter().map(encode_field).collect_vec()}),
        DataType::Spatial(SpatialKind::Geometry, srid) => format!("geometry({})", spatial::crs(*srid)).into(),
        DataType::Spatial(SpatialKind::Geography, srid) => {
            format!("geography({}, SPHERICAL)", spatial::crs(*srid)).into()
        }
        DataType::UserDefined(user) => {
            let classes = [("class", &user.jvm_class), ("serializedClass", &user.pickled_class)];
            let mut json = json!({"type": "udt", "pyClass": user.python_class, "sqlType": encode(&user.stored)});
            for (key, class) in classes.into_iter().filter(|(_, class)| class.is_some()) {
                json[key] = json!(class);
            }
            json
        }
        other => other.type_name().into(),
    }
}

fn encode_field(field: &Field) -> Json {
    let mut metadata: Object =
        field.metadata.as_ref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let mut collations = Object::new();
    let plain = map_leaves(&field.name, &field.data_type, &mut |path, leaf| {
        let Some(collation) = leaf.collation() else { return leaf.clone() };
        if collation != Collation::BINARY {
            let provider = if collation.locale().is_some() { "icu" } else { "spark" };
            collations.insert(path.into(), format!("{provider}.{collation}").into());
        }
        leaf.without_collations()
    });
    metadata.extend((!collations.is_empty()).then(|| (COLLATIONS_KEY.into(), collations.into())));
    json!({"name": *field.name, "type": encode(&plain), "nullable": field.nullable, "metadata": metadata})
}

type Object = serde_json::Map<String, Json>;

/// Rewrites the types within a field's arrays and maps, given their paths. A struct's fields look after themselves.
fn map_leaves(path: &str, data_type: &DataType, rewrite: &mut dyn FnMut(&str, &DataType) -> DataType) -> DataType {
    let mut inner = |name: &str, part| map_leaves(&format!("{path}.{name}"), part, rewrite);
    match data_type {
        DataType::Array(array) => DataType::array(inner("element", &array.element), array.contains_null),
        DataType::Map(map) => {
            DataType::map(inner("key", &map.key), inner("value", &map.value), map.value_contains_null)
        }
        leaf => rewrite(path, leaf),
    }
}

fn with_stored_collation(leaf: &DataType, stored: &str) -> Result<DataType> {
    match stored.split_once('.').unwrap_or((stored, "")) {
        _ if leaf.collation().is_none() => Err(collation_of_other_type(leaf.type_name())),
        ("spark" | "icu", name) => Ok(with_collation(leaf.clone(), Collation::named(name)?)),
        (provider, _) => Err(invalid_provider(provider, "spark, icu")),
    }
}

fn with_collation(base: DataType, collation: Collation) -> DataType {
    if collation == Collation::BINARY { base } else { base.declared_with(collation) }
}

fn decode(json: &Json) -> Result<DataType> {
    let invalid = || errors::invalid_json_type(json);
    let flag = |key: &str| json[key].as_bool().unwrap_or(true);
    if let Some(name) = json.as_str() {
        return decode_name(name).ok_or_else(|| errors::invalid_json_type(name))?;
    }
    match json["type"].as_str().ok_or_else(invalid)? {
        "array" => Ok(DataType::array(decode(&json["elementType"])?, flag("containsNull"))),
        "map" => Ok(DataType::map(decode(&json["keyType"])?, decode(&json["valueType"])?, flag("valueContainsNull"))),
        "struct" => {
            Ok(DataType::Struct(json["fields"].as_array().ok_or_else(invalid)?.iter().map(decode_field).try_collect()?))
        }
        "udt" => {
            let text = |key: &str| json[key].as_str().map(String::from);
            let python_class = text("pyClass").ok_or_else(|| errors::unsupported("user-defined types of the JVM"))?;
            let (jvm_class, pickled_class, stored) =
                (text("class"), text("serializedClass"), decode(&json["sqlType"])?);
            Ok(DataType::UserDefined(UserDefinedType { python_class, jvm_class, pickled_class, stored }.into()))
        }
        _ => Err(invalid()),
    }
}

fn decode_field(json: &Json) -> Result<Field> {
    let name = json["name"].as_str().ok_or_else(|| errors::invalid_json_type(json))?;
    let mut metadata = json["metadata"].as_object().cloned().unwrap_or_default();
    let (collations, mut failure) = (metadata.remove(COLLATIONS_KEY).unwrap_or_default(), None);
    let data_type = map_leaves(name, &decode(&json["type"])?, &mut |path, leaf| {
        let collated = collations[path].as_str().map(|stored| with_stored_collation(leaf, stored));
        collated.and_then(|result| result.map_err(|error| failure = Some(error)).ok()).unwrap_or_else(|| leaf.clone())
    });
    let field = Field {
        name: name.into(),
        data_type,
        nullable: json["nullable"].as_bool().unwrap_or(true),
        metadata: (!metadata.is_empty()).then(|| Json::Object(metadata).to_string().into()),
    };
    failure.map_or(Ok(field), Err)
}

fn decode_name(name: &str) -> Option<Result<DataType>> {
    use DataType::*;
    if let Some((base, collation)) = name.split_once(" collate ").filter(|(_, rest)| !rest.contains(' ')) {
        let base = decode_name(base)?.ok().filter(|base| base.collation().is_some())?;
        return Some(Collation::named(collation).map(|collation| with_collation(base, collation)));
    }
    if let Some((base, arguments)) = name.strip_suffix(')').and_then(|n| n.split_once('(')) {
        match base {
            "geometry" => return Some(SpatialKind::Geometry.of_crs(arguments.trim())),
            "geography" => return Some(decode_geography(arguments)),
            _ => {}
        }
        let numbers: Vec<i32> = arguments.split(',').map(|n| n.trim().parse().ok()).collect::<Option<_>>()?;
        return match (base, numbers.as_slice()) {
            ("decimal", &[precision, scale]) => Some(DataType::decimal(precision.into(), scale.into())),
            ("char", &[length @ 0..=i32::MAX]) => Some(Ok(Char(length as u32))),
            ("varchar", &[length @ 0..=i32::MAX]) => Some(Ok(Varchar(length as u32))),
            ("time", &[precision @ 0..=9]) => Some(Ok(Time(precision as u8))),
            _ => None,
        };
    }
    match name {
        "decimal" => return Some(Ok(Decimal(10, 0))),
        "variant" => return Some(Ok(Variant)),
        "geometry" => return Some(SpatialKind::Geometry.of_srid(spatial::WGS84_SRID)),
        "geography" => return Some(SpatialKind::Geography.of_srid(spatial::WGS84_SRID)),
        _ => {}
    }
    let spans = |units: &'static [IntervalUnit]| {
        units.iter().copied().cartesian_product(units.iter().copied()).filter(|(a, b)| a <= b)
    };
    [
        Null,
        Boolean,
        Byte,
        Short,
        Int,
        Long,
        Float,
        Double,
        String,
        Binary,
        Date,
        Timestamp,
        TimestampNtz,
        CalendarInterval,
    ]
    .into_iter()
    .chain(spans(&IntervalUnit::YEAR_MONTH).map(|(first, last)| YearMonthInterval(first, last)))
    .chain(spans(&IntervalUnit::DAY_TIME).map(|(first, last)| DayTimeInterval(first, last)))
    .find(|candidate| candidate.type_name() == name)
    .map(Ok)
}

/// The arguments are a reference system, an algorithm for edges, or both.
fn decode_geography(arguments: &str) -> Result<DataType> {
    let alone = if arguments.contains(':') { (arguments, "SPHERICAL") } else { ("OGC:CRS84", arguments) };
    let (crs, algorithm) = arguments.split_once(',').unwrap_or(alone);
    match algorithm.trim() {
        algorithm if algorithm.eq_ignore_ascii_case("SPHERICAL") => SpatialKind::Geography.of_crs(crs.trim()),
        other => Err(spatial::invalid_algorithm(other)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nested_type_goes_both_ways() {
        let values = DataType::array(DataType::DAY_TO_SECOND, false);
        let field = Field::new("a b", DataType::map(DataType::Decimal(9, 2), values, true), false);
        let data_type = DataType::structure([Field { metadata: Some(r#"{"k":1}"#.into()), ..field }]);
        assert_eq!(from_json(&to_json(&data_type)).unwrap(), data_type);
    }
}
