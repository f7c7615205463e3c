//! Matches what a query wants with the fields of one file: by name or by id, and with NULL for what is missing.

use arrow::datatypes::{DataType as Arrow, FieldRef, Fields as ArrowFields};
use favilla_common::layout::arrow_type;
use favilla_common::settings::{CASE_SENSITIVE, TIME_ZONE};
use favilla_common::{Config, DataType, Error, Field, Options, Result, names};
use favilla_functions::datetime::Zone;
use itertools::Itertools;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::basic::Type as Physical;

use super::calendar::Calendars;
use super::convert::{Conversion, Step, widen};
use super::footer::{Footer, leaf_count};
use super::schema::physical_name;
use crate::errors;
use crate::settings::option_or;

favilla_common::settings! {
    /// Whether Parquet columns whose fields have a `parquet.field.id` are matched by that instead of by name.
    READ_FIELD_IDS: bool = "false", key = "spark.sql.parquet.fieldId.read.enabled";

    /// Whether the fields with ids are NULL in a Parquet file that has none, instead of an error.
    IGNORE_MISSING_IDS: bool = "false", key = "spark.sql.parquet.fieldId.read.ignoreMissing";

    /// Whether INT96 timestamps from writers other than parquet-mr, such as Impala, are in the session's zone.
    CONVERT_INT96: bool = "false", key = "spark.sql.parquet.int96TimestampConversion";
}

favilla_common::conditions! {
    ambiguous_field_id(requiredId: Text, matchedFields: Text) = Runtime, "_LEGACY_ERROR_TEMP_2094", "",
        "The field id {requiredId} matches several fields: {matchedFields}.";

    missing_field_ids() = Runtime, "FAVILLA_MISSING_FIELD_IDS", "KD001",
        "it has no field ids, which the schema asks for. \
         With spark.sql.parquet.fieldId.read.ignoreMissing those columns are NULL.";
}

/// The id that a field's metadata gives it.
pub fn field_id(field: &Field) -> Option<i32> {
    let metadata: serde_json::Value = serde_json::from_str(field.metadata.as_ref()?).ok()?;
    metadata.get("parquet.field.id")?.as_i64()?.try_into().ok()
}

/// A value that a file stores.
pub struct Stored {
    pub field: FieldRef,
    /// The number of structs around it.
    pub depth: usize,
    /// The file's columns to read.
    pub leaves: Vec<usize>,
    /// From the value as it is when only those are read.
    pub conversion: Conversion,
}

pub struct Matcher<'a> {
    footer: &'a Footer,
    calendars: Calendars,
    int96_zone: Option<Zone>,
    case_sensitive: bool,
    by_id: bool,
    ignores_missing_ids: bool,
    /// For errors.
    url: &'a dyn Fn() -> String,
}

impl<'a> Matcher<'a> {
    pub fn new(footer: &'a Footer, url: &'a dyn Fn() -> String, options: &Options, config: &Config) -> Result<Self> {
        let writer = footer.metadata().file_metadata().created_by().unwrap_or_default();
        let shifts = config.get(CONVERT_INT96) && !writer.starts_with("parquet-mr");
        Ok(Self {
            footer,
            calendars: Calendars::of(footer, options, config)?,
            int96_zone: shifts.then(|| Zone::parse(&config.get(TIME_ZONE))).transpose()?,
            case_sensitive: config.get(CASE_SENSITIVE),
            by_id: option_or(options, READ_FIELD_IDS.key(), config, READ_FIELD_IDS)?,
            ignores_missing_ids: config.get(IGNORE_MISSING_IDS),
            url,
        })
    }

    /// The value at the end of `path`, or `None` if it is NULL throughout the file.
    pub fn find(&self, path: &[Field]) -> Result<Option<Stored>> {
        let Some(position) = self.position(self.footer.fields(), &path[0])? else { return Ok(None) };
        let (mut field, mut leaf) = (&self.footer.fields()[position], self.footer.first_leaves[position]);
        for (outer, wanted) in path.iter().tuple_windows() {
            let fields = match field.data_type() {
                Arrow::Struct(fields) => fields,
                Arrow::Null => return Ok(None),
                _ => return Err(self.mismatch(leaf, &outer.data_type)),
            };
            let Some(position) = self.position(fields, wanted)? else { return Ok(None) };
            (field, leaf) = (&fields[position], leaf + leaves_before(fields, position));
        }
        let (depth, mut leaves) = (path.len() - 1, Vec::new());
        Ok(match self.convert(field.data_type(), leaf, &path[depth].data_type, &mut leaves)? {
            Conversion::Nulls(_) => None,
            conversion => Some(Stored { field: field.clone(), depth, leaves, conversion }),
        })
    }

    fn position(&self, fields: &ArrowFields, wanted: &Field) -> Result<Option<usize>> {
        let list = |all: &mut dyn Iterator<Item = usize>| format!("[{}]", all.map(|at| fields[at].name()).join(", "));
        let Some(id) = self.by_id.then(|| field_id(wanted)).flatten() else {
            let named = fields.iter().positions(|field| names::same(field.name(), &wanted.name, self.case_sensitive));
            return named.at_most_one().map_err(|mut all| errors::ambiguous_field(&wanted.name, list(&mut all)));
        };
        if !self.ignores_missing_ids && !has_ids(self.footer.arrow.parquet_schema().root_schema()) {
            return Err(missing_field_ids());
        }
        let text = id.to_string();
        let same = fields.iter().positions(|field| field.metadata().get(PARQUET_FIELD_ID_META_KEY) == Some(&text));
        same.at_most_one().map_err(|mut all| ambiguous_field_id(id, list(&mut all)))
    }

    /// `leaf` is the first of the file's columns that hold `stored`. Adds those to read to `leaves`: at least one.
    fn convert(&self, stored: &Arrow, leaf: usize, wanted: &DataType, leaves: &mut Vec<usize>) -> Result<Conversion> {
        let (wanted, target) = (wanted.stored(), arrow_type(wanted));
        let mut child = |fields: &ArrowFields, position: usize, wanted: &DataType| {
            self.convert(fields[position].data_type(), leaf + leaves_before(fields, position), wanted, leaves)
        };
        match (stored, wanted, &target) {
            (Arrow::Null, ..) | (_, DataType::Null, _) => {
                add_shape(stored, leaf, leaves);
                return Ok(Conversion::Nulls(target));
            }
            (Arrow::List(element), DataType::Array(array), Arrow::List(field)) => {
                let inner = self.convert(element.data_type(), leaf, &array.element, leaves)?;
                return Ok(Conversion::List(field.clone(), Box::new(inner)));
            }
            (Arrow::Map(entries, _), DataType::Map(map), Arrow::Map(field, _)) => {
                if let (Arrow::Struct(from), Arrow::Struct(to)) = (entries.data_type(), field.data_type()) {
                    let parts = vec![(0, child(from, 0, &map.key)?), (1, child(from, 1, &map.value)?)];
                    return Ok(Conversion::Map(field.clone(), Box::new(Conversion::Struct(to.clone(), parts))));
                }
            }
            (Arrow::Struct(from), DataType::Struct(fields), Arrow::Struct(to)) => {
                let found: Vec<_> = fields.iter().map(|field| self.position(from, field)).try_collect()?;
                let read = found.iter().flatten().copied().sorted().dedup().collect_vec();
                let part = |(field, position): (&Field, Option<usize>)| match position {
                    Some(at) => Ok((read.partition_point(|&other| other < at), child(from, at, &field.data_type)?)),
                    None => Ok((0, Conversion::Nulls(arrow_type(&field.data_type)))),
                };
                let parts = fields.iter().zip(found).map(part).collect::<Result<_>>()?;
                if read.is_empty() {
                    add_shape(stored, leaf, leaves);
                }
                return Ok(Conversion::Struct(to.clone(), parts));
            }
            _ => {}
        }
        leaves.extend(leaf..leaf + leaf_count(stored));
        let mut steps = widen(stored, wanted).ok_or_else(|| self.mismatch(leaf, wanted))?;
        let is_int96 = self.footer.leaves()[leaf].physical_type() == Physical::INT96;
        let calendar = if is_int96 { &self.calendars.int96 } else { &self.calendars.other }.clone().map(Step::Calendar);
        match (stored, wanted) {
            (Arrow::Date32, DataType::TimestampNtz) => steps.splice(..0, calendar).for_each(drop),
            (_, DataType::Date | DataType::Timestamp) => steps.extend(calendar),
            _ => {}
        }
        if is_int96 && *wanted == DataType::Timestamp {
            steps.extend(self.int96_zone.clone().map(Step::FromLocal));
        }
        Ok(Conversion::Leaf(steps))
    }

    fn mismatch(&self, leaf: usize, wanted: &DataType) -> Error {
        let column = &self.footer.leaves()[leaf];
        let path = format!("[{}]", column.path().parts().join(", "));
        errors::column_type_mismatch((self.url)(), path, wanted, physical_name(column))
    }
}

fn leaves_before(fields: &ArrowFields, position: usize) -> usize {
    fields[..position].iter().map(|field| leaf_count(field.data_type())).sum()
}

/// Adds the fewest columns that show which values are NULL.
fn add_shape(stored: &Arrow, leaf: usize, leaves: &mut Vec<usize>) {
    match stored {
        Arrow::List(element) => add_shape(element.data_type(), leaf, leaves),
        Arrow::Struct(fields) if !fields.is_empty() => add_shape(fields[0].data_type(), leaf, leaves),
        _ => leaves.extend(leaf..leaf + leaf_count(stored)),
    }
}

fn has_ids(node: &parquet::schema::types::Type) -> bool {
    node.get_basic_info().has_id() || (node.is_group() && node.get_fields().iter().any(|field| has_ids(field)))
}
