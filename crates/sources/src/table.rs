//! Turns a request to read into a table: its files, its columns and estimates of their values.

use std::collections::HashSet;
use std::sync::Arc;

use favilla_common::errors::column_already_exists;
use favilla_common::settings::CASE_SENSITIVE;
use favilla_common::{Config, Field, Fields, Result, Value, names};
use favilla_functions::compare::compare_values;
use favilla_plan::{ColumnStatistics, DataFile, FileTable, ReadRequest};
use itertools::Itertools;

use crate::format::{self, Format};
use crate::{blocking, errors, listing, partition};

pub async fn load(request: &ReadRequest, config: &Config) -> Result<Arc<FileTable>> {
    let (request, config) = (request.clone(), config.clone());
    blocking(move || build(request, &config).map(Arc::new)).await
}

fn build(request: ReadRequest, config: &Config) -> Result<FileTable> {
    let ReadRequest { format, mut paths, schema: declared, mut options } = request;
    let config = &crate::store::configured(config, &options);
    let format = format::lookup(format.as_deref(), config)?;
    paths.extend(options.remove("path"));
    let listing = listing::list(&paths, &options, config)?;
    let (partition_schema, mut files) =
        partition::discover(&listing, declared.as_deref().unwrap_or_default(), &options, config)?;

    let case_sensitive = config.get(CASE_SENSITIVE);
    let partition_of =
        |field: &Field| partition_schema.iter().find(|p| names::same(&p.name, &field.name, case_sensitive));
    let stored: Fields = match &declared {
        Some(fields) => fields.iter().filter(|field| partition_of(field).is_none()).cloned().collect(),
        None => {
            format.infer_schema(&files, &options, config)?.ok_or_else(|| errors::cannot_infer_schema(format.name()))?
        }
    };
    files.retain(|file| file.bytes > 0);
    // A column that both the files and the folders hold keeps its place, but the folders give its type and values.
    let readable = |field: &Field| match partition_of(field) {
        Some(partition) => partition.clone(),
        None => {
            Field { data_type: field.data_type.without_char_lengths().as_nullable(), nullable: true, ..field.clone() }
        }
    };
    let data_schema: Fields = stored.iter().map(readable).collect();
    for fields in [declared.as_deref().unwrap_or_default(), &data_schema, &partition_schema] {
        check_distinct_names(fields, case_sensitive)?;
    }
    check_supported(format, &data_schema)?;
    format.check_read(&data_schema, &options, config)?;

    let (mut appended, mut partition_columns) = (Vec::new(), Vec::new());
    for field in partition_schema.iter() {
        partition_columns.push(data_schema.iter().position(|stored| stored == field).unwrap_or_else(|| {
            appended.push(field.clone());
            data_schema.len() + appended.len() - 1
        }));
    }
    let mut statistics = format.statistics(&files, &data_schema, config);
    statistics.columns.resize_with(data_schema.len() + appended.len(), Default::default);
    for (position, &column) in partition_columns.iter().enumerate() {
        statistics.columns[column] = partition_statistics(&files, position);
    }
    Ok(FileTable {
        format: format.name().to_lowercase(),
        options,
        roots: listing.roots.iter().map(|root| root.location.to_string()).collect(),
        files,
        is_listing: true,
        data_schema,
        partition_schema: appended.into(),
        partition_columns,
        statistics,
        ..Default::default()
    })
}

pub fn partition_statistics(files: &[DataFile], position: usize) -> ColumnStatistics {
    let values: Vec<&Value> = files.iter().map(|file| &file.partition_values[position]).collect();
    let present = || values.iter().copied().filter(|value| !value.is_null());
    let compare = |a: &&Value, b: &&Value| compare_values(a, b);
    ColumnStatistics {
        min: present().min_by(compare).cloned(),
        max: present().max_by(compare).cloned(),
        null_fraction: Some(1.0 - present().count() as f64 / values.len().max(1) as f64),
        distinct: Some(present().unique().count() as f64),
    }
}

pub fn check_distinct_names(fields: &[Field], case_sensitive: bool) -> Result<()> {
    let mut seen = HashSet::new();
    let mut keys = fields.iter().map(|f| if case_sensitive { f.name.as_ref().into() } else { names::fold(&f.name) });
    keys.find(|key| !seen.insert(key.clone())).map_or(Ok(()), |key| Err(column_already_exists(key)))
}

pub fn check_supported(format: &dyn Format, fields: &[Field]) -> Result<()> {
    let keeps_classes = format.name().eq_ignore_ascii_case("parquet");
    if !keeps_classes && fields.iter().any(|field| field.data_type.contains(&favilla_common::DataType::is_user_defined))
    {
        return Err(favilla_common::errors::unsupported(format_args!("user-defined types in {} files", format.name())));
    }
    match fields.iter().find(|field| !format.supports(&field.data_type)) {
        Some(field) => Err(errors::unsupported_column(format.name(), &*field.name, &field.data_type)),
        None => Ok(()),
    }
}
