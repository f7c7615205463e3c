//! The statistics of a file in the log: gathered while it is written, and read back as bounds that skip it.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{Decimal128Type, DecimalType};
use favilla_common::{DataType, Field, Result, Value};
use favilla_plan::{Bounds, ColumnStatistics, FieldPath, TableStatistics};
use favilla_sources::Extent;
use itertools::Itertools;
use jiff::{Timestamp, civil, tz::Offset};
use serde::Deserialize;
use serde_json::Value as Json;

use crate::LogFile;

/// How many characters of a string are kept.
const PREFIX: usize = 32;
/// A greater count is damaged, and sums of such counts would overflow.
const MAX_ROWS: u64 = 1 << 40;
const DAY_SECONDS: i64 = 86_400;

/// A column that is no struct, or such a field within structs.
struct Leaf {
    path: FieldPath,
    names: Vec<Arc<str>>,
    data_type: DataType,
}

fn leaves(fields: &[Field]) -> Vec<Leaf> {
    let of_field = |(at, field): (usize, &Field)| {
        let inner = match &field.data_type {
            DataType::Struct(fields) => leaves(fields),
            other => vec![Leaf { path: [].into(), names: vec![], data_type: other.clone() }],
        };
        let name = field.name.clone();
        inner.into_iter().map(move |leaf| Leaf {
            path: [at].iter().chain(&*leaf.path).copied().collect(),
            names: [name.clone()].into_iter().chain(leaf.names).collect(),
            data_type: leaf.data_type,
        })
    };
    fields.iter().enumerate().flat_map(of_field).collect()
}

pub struct Gatherer {
    rows: usize,
    leaves: Vec<(Leaf, Extent)>,
}

impl Gatherer {
    /// For the first `limit` leaves of the columns.
    pub fn new(fields: &[Field], limit: usize) -> Self {
        Self { rows: 0, leaves: leaves(fields).into_iter().take(limit).map(|leaf| (leaf, Extent::default())).collect() }
    }

    pub fn add(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.rows += columns.first().map_or(0, |column| column.len());
        for (leaf, extent) in &mut self.leaves {
            let mut array = columns[leaf.path[0]].clone();
            for &at in &leaf.path[1..] {
                let field = array.as_struct().column(at);
                array = if array.null_count() > 0 { nullif(field, &is_null(&array)?)? } else { field.clone() };
            }
            extent.merge(&Extent::of(&array));
        }
        Ok(())
    }

    pub fn json(&self) -> String {
        let section = |text: &dyn Fn(&Leaf, &Extent) -> Option<String>| {
            let known = self.leaves.iter().filter_map(|(leaf, extent)| Some((&leaf.names[..], text(leaf, extent)?)));
            object(&known.collect_vec())
        };
        // Readers disagree on where NaN sorts, so a column that has one gets no bounds.
        let is_plain =
            |extent: &Extent| extent.min.iter().chain(&extent.max).filter_map(Value::as_float).all(f64::is_finite);
        format!(
            r#"{{"numRecords":{},"minValues":{},"maxValues":{},"nullCount":{}}}"#,
            self.rows,
            section(&|leaf, extent| spell(extent.min.as_ref().filter(|_| is_plain(extent))?, &leaf.data_type, false)),
            section(&|leaf, extent| spell(extent.max.as_ref().filter(|_| is_plain(extent))?, &leaf.data_type, true)),
            section(&|_, extent| Some(extent.nulls.to_string())),
        )
    }
}

/// JSON text with each value at its path. It is put together by hand to keep all the digits of decimals.
fn object(values: &[(&[Arc<str>], String)]) -> String {
    let member = |group: &[(&[Arc<str>], String)]| {
        let value = match group {
            [([_], text)] => text.clone(),
            _ => object(&group.iter().map(|(names, text)| (&names[1..], text.clone())).collect_vec()),
        };
        format!("{}:{value}", Json::from(&*group[0].0[0]))
    };
    format!("{{{}}}", values.chunk_by(|a, b| a.0[0] == b.0[0]).map(member).join(","))
}

fn spell(value: &Value, data_type: &DataType, is_max: bool) -> Option<String> {
    let time = |time: Timestamp, format: &str| {
        let local = Offset::UTC.to_datetime(time);
        (local.year() > 0).then(|| Json::from(local.strftime(format).to_string()).to_string())
    };
    let millis = |micros: i64| Timestamp::from_millisecond(micros.div_euclid(1000)).ok();
    match (value, data_type) {
        (Value::Int(days), DataType::Date) => time(Timestamp::from_second(days * DAY_SECONDS).ok()?, "%Y-%m-%d"),
        (Value::Int(micros), DataType::Timestamp) => time(millis(*micros)?, "%Y-%m-%dT%H:%M:%S%.3fZ"),
        (Value::Int(micros), DataType::TimestampNtz) => time(millis(*micros)?, "%Y-%m-%dT%H:%M:%S%.3f"),
        (Value::Int(number), _) => Some(number.to_string()),
        (Value::Float(number), _) => Some(Json::from(number.0).to_string()),
        (Value::Decimal(digits), DataType::Decimal(precision, scale)) => {
            Some(Decimal128Type::format_decimal(*digits, *precision, *scale as i8))
        }
        (Value::String(text), _) => {
            let mut kept: String = text.chars().take(PREFIX).collect();
            kept.extend((is_max && kept.len() < text.len()).then_some(char::MAX));
            (!is_max || *kept >= **text).then(|| Json::from(kept).to_string())
        }
        _ => None,
    }
}

/// A true bound from what a writer has said, which may be rounded or cut short.
fn bound(json: &Json, data_type: &DataType, is_max: bool) -> Option<Value> {
    let micros = |time: Timestamp| Value::Int(time.as_microsecond() + if is_max { 1000 } else { -1000 });
    let local = |text: &str| Offset::UTC.to_timestamp(text.trim_end_matches('Z').parse::<civil::DateTime>().ok()?).ok();
    Some(match data_type {
        DataType::Byte | DataType::Short | DataType::Int | DataType::Long => Value::Int(json.as_i64()?),
        DataType::Float => Value::float(f64::from(json.as_f64()? as f32)),
        DataType::Double => Value::float(json.as_f64()?),
        DataType::Decimal(_, scale) => {
            let digits = json.as_f64()? * 10f64.powi((*scale).into());
            let slack = digits.abs() * if is_max { 1e-14 } else { -1e-14 };
            Value::Decimal((digits + slack).round() as i128)
        }
        DataType::String if is_max && json.as_str()?.encode_utf16().count() >= PREFIX - 1 => json
            .as_str()?
            .chars()
            .take(PREFIX / 2)
            .chain([char::MAX; 2])
            .collect::<String>()
            .max(json.as_str()?.into())
            .into(),
        DataType::String => json.as_str()?.into(),
        DataType::Date => Value::Int(local(json.as_str()?)?.as_second().div_euclid(DAY_SECONDS)),
        DataType::Timestamp => micros(json.as_str()?.parse().ok()?),
        DataType::TimestampNtz => micros(local(json.as_str()?)?),
        _ => return None,
    })
}

/// The number of rows in the file itself, deleted ones included.
pub(crate) fn rows(file: &LogFile) -> Option<u64> {
    #[derive(Deserialize)]
    struct Count {
        #[serde(rename = "numRecords")]
        rows: u64,
    }
    serde_json::from_str::<Count>(file.stats.as_ref()?).ok().map(|count| count.rows).filter(|rows| *rows <= MAX_ROWS)
}

/// The file's statistics, marked as no longer being exact.
pub(crate) fn widened(file: &LogFile) -> Option<String> {
    let text = file.stats.as_ref()?.trim_end();
    let mut parsed: Json = serde_json::from_str(text).ok()?;
    match parsed.as_object_mut()?.insert("tightBounds".into(), false.into()) {
        None => Some(format!(r#"{},"tightBounds":false}}"#, text.strip_suffix('}')?)),
        Some(Json::Bool(false)) => Some(text.into()),
        // Editing the text keeps the digits of decimals. A string would have its quotes escaped.
        _ if text.matches(r#""tightBounds":true"#).count() == 1 => {
            Some(text.replace(r#""tightBounds":true"#, r#""tightBounds":false"#))
        }
        _ => Some(format!(r#"{{"numRecords":{},"tightBounds":false}}"#, parsed["numRecords"])),
    }
}

/// Reads the bounds of each file of a table, and sums them up for the optimizer.
pub(crate) struct Reader {
    leaves: Vec<Leaf>,
    columns: Vec<Extent>,
    partitions: Vec<(usize, HashSet<Value>)>,
    rows: f64,
}

impl Reader {
    pub fn new(fields: &[Field], partition_columns: &[usize]) -> Self {
        let mut leaves = leaves(fields);
        leaves.retain(|leaf| !partition_columns.contains(&leaf.path[0]));
        let partitions = partition_columns.iter().map(|&at| (at, HashSet::new())).collect();
        Self { leaves, columns: vec![Extent::default(); fields.len()], partitions, rows: 0.0 }
    }

    pub fn bounds(&mut self, file: &LogFile, partition_values: &[Value]) -> Arc<[(FieldPath, Bounds)]> {
        for ((column, seen), value) in self.partitions.iter_mut().zip(partition_values) {
            if seen.insert(value.clone()) {
                self.columns[*column].include(value);
            }
        }
        let stats: Json = file.stats.as_ref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        let rows = stats["numRecords"].as_u64();
        let deleted = file.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality);
        self.rows += rows.unwrap_or(file.size / (4 * self.columns.len() as u64 + 1)).saturating_sub(deleted) as f64;
        let sections = ["minValues", "maxValues", "nullCount"].map(|name| &stats[name]);
        let of_leaf = |leaf: &Leaf| {
            let [min, max, nulls] =
                sections.map(|section| leaf.names.iter().fold(section, |json, name| &json[&**name]));
            let (min, max) = (bound(min, &leaf.data_type, false), bound(max, &leaf.data_type, true));
            // Writers differ on what they count within arrays and maps.
            let nulls = nulls.as_u64().filter(|_| !leaf.data_type.is_nested());
            if min.is_none() && max.is_none() && nulls.is_none() {
                return None;
            }
            let bounds = Bounds {
                min: min.unwrap_or(Value::Null),
                max: max.unwrap_or(Value::Null),
                may_be_null: nulls != Some(0),
                may_have_value: nulls.is_none() || nulls != rows,
            };
            if let [column] = *leaf.path {
                let extent = &mut self.columns[column];
                extent.include(&bounds.min);
                extent.include(&bounds.max);
                extent.nulls = extent.nulls.saturating_add(nulls.unwrap_or(0));
            }
            Some((leaf.path.clone(), bounds))
        };
        self.leaves.iter().filter_map(of_leaf).collect()
    }

    pub fn finish(self) -> TableStatistics {
        let estimate = |Extent { min, max, nulls }| {
            let null_fraction = Some((nulls as f64 / self.rows.max(1.0)).min(1.0));
            ColumnStatistics { min, max, null_fraction, distinct: None }
        };
        let mut columns = self.columns.into_iter().map(estimate).collect_vec();
        self.partitions.iter().for_each(|(column, seen)| columns[*column].distinct = Some(seen.len() as f64));
        TableStatistics { rows: self.rows, columns }
    }
}
