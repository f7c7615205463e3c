//! Reads one value of one row group with the `parquet` crate, which knows all nestings and encodings.
//!
//! The crate refuses strings that are not UTF-8, so it is told that they are bytes.

use std::sync::Arc;

use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups, RowSelection};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, LogicalType};
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::Result;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::footer::{Footer, decoded_field};
use super::matching::Stored;
use super::pages::Pages;
use crate::store::InputFile;

/// Each batch has one column: the top-level field that holds `stored`, with no other leaves.
pub fn reader(
    input: &InputFile,
    footer: &Footer,
    group: usize,
    stored: &Stored,
    rows: Option<RowSelection>,
    batch_rows: usize,
) -> Result<ParquetRecordBatchReader> {
    let all = footer.arrow.parquet_schema();
    let top = all.get_column_root_ptr(stored.leaves[0]);
    let first_leaf = footer.first_leaves[all.get_column_root_idx(stored.leaves[0])];
    let top = if stored.conversion.has_variants() { top } else { with_bytes(&top) };
    let schema = SchemaDescriptor::new(Arc::new(Type::group_type_builder("schema").with_fields(vec![top]).build()?));
    let (natural, mut leaves) = (parquet_to_arrow_schema(&schema, None)?, schema.columns().iter());
    let decoded = natural.fields().iter().map(|field| decoded_field(field, &mut leaves)).collect();
    let mask = ProjectionMask::leaves(&schema, stored.leaves.iter().map(|leaf| leaf - first_leaf));
    let levels = parquet_to_arrow_field_levels(&schema, mask, Some(&decoded))?;
    let chunks = Chunks { input, metadata: footer.metadata(), group: footer.metadata().row_group(group), first_leaf };
    ParquetRecordBatchReader::try_new_with_row_groups(&levels, &chunks, batch_rows, rows)
}

fn with_bytes(node: &TypePtr) -> TypePtr {
    let info = node.get_basic_info();
    let is_text = matches!(info.converted_type(), ConvertedType::UTF8 | ConvertedType::JSON)
        || matches!(info.logical_type_ref(), Some(LogicalType::String | LogicalType::Json));
    match node.as_ref() {
        Type::GroupType { fields, .. } => {
            Arc::new(Type::GroupType { basic_info: info.clone(), fields: fields.iter().map(with_bytes).collect() })
        }
        Type::PrimitiveType { physical_type, .. } if is_text => {
            let bytes = Type::primitive_type_builder(node.name(), *physical_type).with_repetition(info.repetition());
            bytes.build().map_or_else(|_| node.clone(), Arc::new)
        }
        Type::PrimitiveType { .. } => node.clone(),
    }
}

struct Chunks<'a> {
    input: &'a InputFile,
    metadata: &'a ParquetMetaData,
    group: &'a RowGroupMetaData,
    first_leaf: usize,
}

impl RowGroups for Chunks<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        Ok(Box::new(OneChunk(Some(Pages::new(self.input, self.group.column(self.first_leaf + leaf))?))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

struct OneChunk(Option<Pages>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Box::new(self.0.take()?)))
    }
}

impl PageIterator for OneChunk {}
