//! What a scan asks of its format, and how its own columns are made from that. It is the same for every file.

use std::collections::HashMap;

use arrow::datatypes::SchemaRef;
use favilla_common::errors::internal;
use favilla_common::layout::batch_schema;
use favilla_common::{DataType, Field, Fields, Result};
use favilla_plan::Column;
use itertools::Itertools;

use super::metadata::ROW_INDEX;
use super::{ScanSpec, Source, nested};
use crate::format::Nesting;

pub struct Layout {
    pub columns: Vec<Column>,
    pub inputs: Vec<Input>,
    /// The positions among `columns` of the scan's output.
    pub output: Vec<usize>,
    pub output_schema: SchemaRef,
    /// The files' schema as the format is to read it.
    pub read_schema: Fields,
    /// The position in `read_schema` of each column of a window, or of the column that it lies in.
    pub wanted: Vec<usize>,
    /// For each column of a window, the fields that lead to it.
    pub paths: Vec<Vec<Field>>,
    /// For each column of a window, the scan's columns that are taken from it.
    pub users: Vec<Vec<usize>>,
}

pub enum Input {
    /// The field at `path` in a column of the window, less what the scan's column lacks of `data_type`.
    Stored {
        column: usize,
        path: Vec<usize>,
        data_type: DataType,
    },
    /// The same throughout a split.
    Constant(Source),
    RowIndex,
    /// All of a `_metadata` that has a row index.
    Metadata,
    Unused,
}

impl Layout {
    /// `tested` are the positions among the scan's columns that its conditions read.
    pub fn new(spec: &ScanSpec, nesting: Nesting, tested: impl Iterator<Item = usize>) -> Result<Self> {
        let columns = spec.columns.iter().map(|(column, _)| column.clone()).collect_vec();
        let positions: HashMap<_, _> = columns.iter().zip(0..).collect();
        let position =
            |column| positions.get(column).copied().ok_or_else(|| internal(format!("A scan lacks {column}")));
        let output: Vec<usize> = spec.output.iter().map(position).try_collect()?;

        let mut inputs = columns.iter().map(|_| Input::Unused).collect_vec();
        let mut stored = Vec::new();
        for at in tested.chain(output.iter().copied()).unique() {
            let has_row_index = matches!(&columns[at].data_type, DataType::Struct(all) if all.len() > ROW_INDEX);
            match &spec.columns[at].1 {
                Source::Stored(path) => stored.push((path, at)),
                Source::Metadata(Some(ROW_INDEX)) => inputs[at] = Input::RowIndex,
                Source::Metadata(None) if has_row_index => inputs[at] = Input::Metadata,
                source => inputs[at] = Input::Constant(source.clone()),
            }
        }
        stored.sort();

        let spelt = spec.stored_schema.as_ref().unwrap_or(&spec.data_schema);
        let (mut read_schema, mut wanted, mut paths, mut users) = (spelt.to_vec(), vec![], vec![], vec![]);
        for group in stored.chunk_by(|(a, _), (b, _)| a[0] == b[0] && nesting != Nesting::Fields) {
            let top = group[0].0[0];
            let full = &spec.data_schema[top].data_type;
            let parts = group.iter().map(|(path, at)| nested::enclosing(full, &path[1..], &columns[*at].data_type));
            let parts = if nesting == Nesting::Whole { vec![full.clone()] } else { parts.collect() };
            let read_as = |spelling| nested::union(full, spelling, &parts.iter().collect_vec());
            let mut fields = vec![Field { data_type: read_as(&spelt[top].data_type), ..spelt[top].clone() }];
            for &(path, at) in group {
                let (mut path, data_type) = nested::locate(full, &path[1..], &read_as(full))?;
                if nesting == Nesting::Fields {
                    for position in std::mem::take(&mut path) {
                        let DataType::Struct(inner) = fields[fields.len() - 1].data_type.clone() else { break };
                        fields.push(inner[position].clone());
                    }
                }
                inputs[at] = Input::Stored { column: wanted.len(), path, data_type };
            }
            if nesting == Nesting::Pruned {
                read_schema[top] = fields[0].clone();
            }
            wanted.push(top);
            paths.push(fields);
            users.push(group.iter().map(|(_, at)| *at).collect());
        }
        let output_schema = batch_schema(spec.output.iter().map(|column| &column.data_type));
        Ok(Self { columns, inputs, output, output_schema, read_schema: read_schema.into(), wanted, paths, users })
    }
}
