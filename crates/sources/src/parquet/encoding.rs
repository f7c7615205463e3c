//! How Spark's types are stored: the Parquet schema of a write, and the arrays that fill it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType as Arrow, Field as ArrowField, FieldRef, Fields as ArrowFields, TimeUnit};
use favilla_binary::calendar::{Calendar, ancient_write};
use favilla_binary::{LEGACY_CALENDAR_KEY, REBASE_ZONE_KEY, SPARK_VERSION_KEY};
use favilla_common::layout::arrow_type;
use favilla_common::settings::TIME_ZONE;
use favilla_common::{Config, DataType, Field, Result};
use favilla_functions::datetime::Zone;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::file::metadata::KeyValue;

use super::calendar::{Ancient, LEGACY_INT96_KEY};
use super::convert::{Conversion, Step};
use super::matching::field_id;
use crate::settings::{DATETIME_REBASE_IN_WRITE, RebaseMode, TIMESTAMP_ENCODING, TimestampEncoding};

/// Tells Spark which calendar the file uses.
const SPARK_VERSION: &str = "4.3.0";

favilla_common::settings! {
    /// The calendar in which INT96 timestamps are written.
    INT96_REBASE_IN_WRITE: RebaseMode = "CORRECTED", key = "spark.sql.parquet.int96RebaseModeInWrite";

    /// Whether Parquet is written in the layout of Spark 1.4, which Hive and Impala read.
    LEGACY_LAYOUT: bool = "false", key = "spark.sql.parquet.writeLegacyFormat";

    /// Whether the `parquet.field.id` in a field's metadata is written as its id.
    WRITE_FIELD_IDS: bool = "true", key = "spark.sql.parquet.fieldId.write.enabled";
}

pub struct Encoding {
    pub timestamps: TimestampEncoding,
    pub is_legacy: bool,
    writes_ids: bool,
    calendar: Option<Ancient>,
    int96_calendar: Option<Ancient>,
    zone: String,
}

impl Encoding {
    pub fn new(config: &Config) -> Result<Self> {
        let zone = config.get(TIME_ZONE);
        let calendar = |setting: favilla_common::config::Setting<RebaseMode>| -> Result<_> {
            let key = setting.key();
            let calendar = Calendar::new(config.get(setting), Zone::parse(&zone)?, || ancient_write("Parquet", key));
            Ok((!calendar.is_gregorian()).then_some(Ancient::Write(calendar)))
        };
        let int96_calendar: Option<Ancient> = calendar(INT96_REBASE_IN_WRITE)?;
        let calendar: Option<Ancient> = calendar(DATETIME_REBASE_IN_WRITE)?;
        let is_legacy = config.get(LEGACY_LAYOUT);
        // INT96 has no statistics, so it is written only for those who show that they have an old reader.
        let is_for_old_reader = config.explicit(TIMESTAMP_ENCODING.key()).is_some()
            || is_legacy
            || calendar.is_some()
            || int96_calendar.is_some();
        let timestamps = match config.get(TIMESTAMP_ENCODING) {
            TimestampEncoding::Int96 if !is_for_old_reader => TimestampEncoding::Micros,
            chosen => chosen,
        };
        Ok(Self { timestamps, is_legacy, writes_ids: config.get(WRITE_FIELD_IDS), calendar, int96_calendar, zone })
    }

    /// What the footer must say for a reader to choose the same calendar.
    pub fn properties(&self) -> Vec<KeyValue> {
        let mut pairs = vec![(SPARK_VERSION_KEY, SPARK_VERSION)];
        for (key, calendar) in [(LEGACY_CALENDAR_KEY, &self.calendar), (LEGACY_INT96_KEY, &self.int96_calendar)] {
            pairs.extend(matches!(calendar, Some(Ancient::Write(Calendar::Hybrid(_)))).then_some((key, "")));
        }
        pairs.extend((pairs.len() > 1).then_some((REBASE_ZONE_KEY, self.zone.as_str())));
        pairs.into_iter().map(|(key, value)| KeyValue::new(key.into(), value.to_owned())).collect()
    }

    /// The field that stores this one, and how to make its arrays from the engine's.
    pub fn field(&self, field: &Field, nullable: bool) -> (FieldRef, Conversion) {
        let (stored, conversion) = self.stored(&field.data_type);
        let id = field_id(field).filter(|_| self.writes_ids);
        let metadata = HashMap::from_iter(id.map(|id| (PARQUET_FIELD_ID_META_KEY.into(), id.to_string())));
        (Arc::new(ArrowField::new(&*field.name, stored, nullable).with_metadata(metadata)), conversion)
    }

    fn stored(&self, data_type: &DataType) -> (Arrow, Conversion) {
        let part = |name, of: &DataType, nullable| self.field(&Field::new(name, of.clone(), nullable), nullable);
        let leaf = |step: fn(Arrow) -> Step, to: Arrow| (to.clone(), Conversion::Leaf(vec![step(to)]));
        let dated = |calendar: &Option<Ancient>, step: Option<Step>| {
            Conversion::Leaf(calendar.clone().map(Step::Calendar).into_iter().chain(step).collect())
        };
        let structure = |parts: Vec<(FieldRef, Conversion)>| {
            let (fields, parts): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
            let fields = ArrowFields::from(fields);
            (Arrow::Struct(fields.clone()), Conversion::Struct(fields, parts.into_iter().enumerate().collect()))
        };
        match data_type.stored() {
            DataType::Array(array) => {
                let (element, inner) = part("element", &array.element, true);
                (Arrow::List(element.clone()), Conversion::List(element, Box::new(inner)))
            }
            DataType::Map(map) => {
                let (entry, inner) = structure(vec![part("key", &map.key, false), part("value", &map.value, true)]);
                let entries = Arc::new(ArrowField::new("key_value", entry, false));
                (Arrow::Map(entries.clone(), false), Conversion::Map(entries, Box::new(inner)))
            }
            DataType::Struct(fields) => structure(fields.iter().map(|field| self.field(field, true)).collect()),
            DataType::Variant => {
                structure(["value", "metadata"].map(|name| part(name, &DataType::Binary, false)).into())
            }
            DataType::Spatial(..) => (Arrow::BinaryView, Conversion::Leaf(vec![Step::Wkb])),
            DataType::YearMonthInterval(..) => leaf(Step::Relabel, Arrow::Int32),
            DataType::DayTimeInterval(..) => leaf(Step::Relabel, Arrow::Int64),
            DataType::Time(..=6) => leaf(Step::Cast, Arrow::Time64(TimeUnit::Microsecond)),
            DataType::Date => (Arrow::Date32, dated(&self.calendar, None)),
            DataType::Timestamp => match self.timestamps {
                TimestampEncoding::Int96 => {
                    (Arrow::FixedSizeBinary(12), dated(&self.int96_calendar, Some(Step::Int96)))
                }
                TimestampEncoding::Micros => (arrow_type(data_type), dated(&self.calendar, None)),
                TimestampEncoding::Millis => {
                    let stored = Arrow::Timestamp(TimeUnit::Millisecond, Some("UTC".into()));
                    (stored, dated(&self.calendar, Some(Step::Millis)))
                }
            },
            other => (arrow_type(other), Conversion::Leaf(vec![])),
        }
    }
}
