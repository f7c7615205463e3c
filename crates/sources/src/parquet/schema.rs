//! The Spark schema of Parquet files: the one that Spark stored in the footer, or else one from the columns' types.

use std::ops::Range;

use arrow::datatypes::{DataType as Arrow, FieldRef, TimeUnit};
use favilla_common::settings::CASE_SENSITIVE;
use favilla_common::{Config, DataType, Field, Fields, Options, Result, layout, names, type_json};
use favilla_plan::DataFile;
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};

use super::annotations::{spatial_type, variant_groups};
use super::footer::{Footer, leaf_count};
use crate::errors;
use crate::settings::*;
use crate::store::{self, InputFile};

pub const SPARK_SCHEMA_KEY: &str = "org.apache.spark.sql.parquet.row.metadata";

favilla_common::settings! {
    /// Whether a Parquet group that is marked as a variant is read as the struct that stores it.
    IGNORE_VARIANT_ANNOTATION: bool = "false", key = "spark.sql.parquet.ignoreVariantAnnotation";
}

pub fn infer(files: &[DataFile], options: &Options, config: &Config) -> Result<Option<Fields>> {
    let merge = option_or(options, "mergeSchema", config, MERGE_SCHEMA)?;
    let ignore_corrupt = option_or(options, "ignoreCorruptFiles", config, IGNORE_CORRUPT_FILES)?;
    let mut files: Vec<_> = files.iter().collect();
    files.sort_by_key(|file| &file.url);
    let read = |file: &&DataFile| {
        let input = InputFile::of(file, config)?;
        match Footer::of(&input) {
            Ok(footer) => file_schema(&footer, config).map(Some),
            Err(error) => match input.failure() {
                Some(failure) => Err(failure),
                None if ignore_corrupt => Ok(None),
                None => Err(errors::unreadable_footer(&file.url, &error.message)),
            },
        }
    };
    if !merge {
        return files.iter().find_map(|file| read(file).transpose()).transpose();
    }
    let mut schemas = store::each(&files, read)?.into_iter().flatten();
    let Some(first) = schemas.next() else { return Ok(None) };
    let add = |known: Fields, fields: Fields| {
        merge_fields(&known, &fields, config.get(CASE_SENSITIVE))
            .ok_or_else(|| errors::cannot_merge_schemas(&DataType::Struct(known), &DataType::Struct(fields)))
    };
    schemas.try_fold(first, add).map(Some)
}

fn file_schema(footer: &Footer, config: &Config) -> Result<Fields> {
    match footer.property(SPARK_SCHEMA_KEY).map(type_json::from_json) {
        Some(Ok(DataType::Struct(fields))) => Ok(fields),
        Some(Err(error)) if error.is("FAVILLA_UNSUPPORTED") => Err(error),
        _ => {
            let mut variants = variant_groups(footer.arrow.parquet_schema().root_schema());
            variants.retain(|_| !config.get(IGNORE_VARIANT_ANNOTATION));
            spark_fields(footer.fields(), &mut Leaves { all: footer.leaves(), next: 0, variants }, config)
        }
    }
}

/// The columns whose types are yet to be read.
struct Leaves<'a> {
    all: &'a [ColumnDescPtr],
    next: usize,
    variants: Vec<Range<usize>>,
}

fn spark_fields(fields: &[FieldRef], leaves: &mut Leaves, config: &Config) -> Result<Fields> {
    let field = |f: &FieldRef| Ok(Field::new(f.name().as_str(), spark_type(f.data_type(), leaves, config)?, true));
    fields.iter().map(field).collect()
}

fn spark_type(arrow: &Arrow, leaves: &mut Leaves, config: &Config) -> Result<DataType> {
    let own = leaves.next..leaves.next + leaf_count(arrow);
    match arrow {
        // A struct whose only field is a variant has the same leaves.
        Arrow::Struct(fields) if fields.len() > 1 && leaves.variants.contains(&own) => {
            leaves.next = own.end;
            Ok(DataType::Variant)
        }
        Arrow::Struct(fields) => Ok(DataType::Struct(spark_fields(fields, leaves, config)?)),
        Arrow::List(element) => Ok(DataType::array(spark_type(element.data_type(), leaves, config)?, true)),
        Arrow::Map(entries, _) => match spark_type(entries.data_type(), leaves, config)? {
            DataType::Struct(parts) if parts.len() == 2 => {
                Ok(DataType::map(parts[0].data_type.clone(), parts[1].data_type.clone(), true))
            }
            _ => Err(errors::illegal_parquet_type("MAP")),
        },
        _ => {
            leaves.next = own.end;
            leaf_type(arrow, leaves.all.get(own.start).ok_or_else(|| errors::damaged("a field has no column"))?, config)
        }
    }
}

fn leaf_type(arrow: &Arrow, column: &ColumnDescriptor, config: &Config) -> Result<DataType> {
    let illegal =
        |annotation: &str| Err(errors::illegal_parquet_type(format!("{} ({annotation})", physical_name(column))));
    let logical = column.logical_type_ref();
    let adjusted = matches!(logical, Some(LogicalType::Time(time)) if time.is_adjusted_to_u_t_c);
    Ok(match arrow {
        Arrow::Null if column.physical_type() == Physical::INT32 => DataType::Int,
        Arrow::Timestamp(TimeUnit::Nanosecond, _) if config.get(NANOS_AS_LONG) => DataType::Long,
        Arrow::Timestamp(TimeUnit::Nanosecond, zone) => {
            return illegal(&format!("TIMESTAMP(NANOS,{})", zone.is_some()));
        }
        Arrow::Timestamp(_, None) if !config.get(INFER_TIMESTAMP_NTZ) => DataType::Timestamp,
        Arrow::Time32(_) => return illegal(&format!("TIME(MILLIS,{adjusted})")),
        Arrow::Time64(TimeUnit::Nanosecond) if adjusted => return illegal("TIME(NANOS,true)"),
        Arrow::Time64(TimeUnit::Nanosecond) => DataType::Time(9),
        Arrow::Float16 => return illegal("FLOAT16"),
        Arrow::Interval(_) => return illegal("INTERVAL"),
        Arrow::FixedSizeBinary(_) if logical == Some(&LogicalType::Uuid) => return illegal("UUID"),
        Arrow::BinaryView => match (spatial_type(column), column.converted_type()) {
            (Some(spatial), _) => spatial?,
            (_, ConvertedType::ENUM) => DataType::String,
            (_, ConvertedType::NONE) if config.get(BINARY_AS_STRING) => DataType::String,
            _ => DataType::Binary,
        },
        other => layout::spark_type(other)?,
    })
}

/// As Spark's errors spell it.
pub fn physical_name(column: &ColumnDescriptor) -> String {
    match column.physical_type() {
        Physical::BYTE_ARRAY => "BINARY".into(),
        other => other.to_string(),
    }
}

/// The fields of `left`, then those that only `right` has. `None` if they disagree on a type.
pub fn merge_fields(left: &Fields, right: &Fields, case_sensitive: bool) -> Option<Fields> {
    if left == right {
        return Some(left.clone());
    }
    let mut merged = left.to_vec();
    for field in right.iter() {
        match merged[..left.len()].iter_mut().find(|known| names::same(&known.name, &field.name, case_sensitive)) {
            Some(known) => known.data_type = merge_types(&known.data_type, &field.data_type, case_sensitive)?,
            None => merged.push(field.clone()),
        }
    }
    Some(merged.into())
}

fn merge_types(left: &DataType, right: &DataType, case_sensitive: bool) -> Option<DataType> {
    let merge = |left, right| merge_types(left, right, case_sensitive);
    Some(match (left, right) {
        (DataType::Struct(a), DataType::Struct(b)) => DataType::Struct(merge_fields(a, b, case_sensitive)?),
        (DataType::Array(a), DataType::Array(b)) => DataType::array(merge(&a.element, &b.element)?, true),
        (DataType::Map(a), DataType::Map(b)) => DataType::map(merge(&a.key, &b.key)?, merge(&a.value, &b.value)?, true),
        (DataType::Decimal(a, scale), DataType::Decimal(b, other)) if scale == other => {
            DataType::Decimal(*a.max(b), *scale)
        }
        (DataType::Null, other) | (other, DataType::Null) => other.clone(),
        _ => return (left == right).then(|| left.clone()),
    })
}
