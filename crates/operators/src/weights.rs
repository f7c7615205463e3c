//! Keeps batches small in bytes where rows are large, for operators that repeat, reorder or make rows.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::DataType as Arrow;

use crate::batches::{BATCH_ROWS, batch_bytes};

const VIEW_BYTES: usize = size_of::<u128>();

/// The bytes of each row of a batch.
#[derive(Default)]
pub struct Weights(Option<Vec<usize>>);

impl Weights {
    /// Rows are not weighed if any `max_rows` of them fit in a batch.
    pub fn new(columns: &[ArrayRef], max_rows: usize) -> Self {
        if widest_row(columns) <= batch_bytes() / max_rows { Self(None) } else { Self::of_each(columns) }
    }

    fn of_each(columns: &[ArrayRef]) -> Self {
        Self(Some(row_bytes(columns, columns[0].len())))
    }

    pub fn is_light(&self) -> bool {
        self.0.is_none()
    }

    pub fn of(&self, row: usize) -> usize {
        self.0.as_ref().map_or(0, |bytes| bytes[row])
    }

    /// Cuts a sequence of rows into batches, and gives the positions in the sequence that each one has.
    pub fn pieces(&self, rows: impl ExactSizeIterator<Item = usize>, max_rows: usize) -> Vec<Range<usize>> {
        let count = rows.len();
        if self.is_light() {
            return (0..count).step_by(max_rows).map(|start| start..count.min(start + max_rows)).collect();
        }
        let (mut pieces, mut bytes, limit) = (Vec::<Range<usize>>::new(), 0, batch_bytes());
        for (position, row) in rows.enumerate() {
            bytes += self.of(row);
            match pieces.last_mut() {
                Some(last) if last.len() < max_rows && bytes <= limit => last.end += 1,
                _ => {
                    pieces.push(position..position + 1);
                    bytes = self.of(row);
                }
            }
        }
        pieces
    }
}

/// Slices of at most `max_rows` rows and [`batch_bytes`] bytes, or of one row.
pub fn bounded(batch: RecordBatch, max_rows: usize) -> impl Iterator<Item = RecordBatch> {
    // Fewer rows in each slice are cheaper than weighing every row.
    let fitting = batch_bytes() / widest_row(batch.columns()).max(1);
    let max_rows = max_rows.min(fitting.max(BATCH_ROWS));
    let weights = if max_rows <= fitting { Weights::default() } else { Weights::of_each(batch.columns()) };
    let pieces = weights.pieces(0..batch.num_rows(), max_rows);
    pieces.into_iter().map(move |rows| batch.slice(rows.start, rows.len()))
}

enum Shape<'a> {
    Fixed(usize),
    Views(&'a [u128]),
    Fields(&'a [ArrayRef]),
    /// The offsets, and just the entries between the first and the last of them.
    Entries(&'a [i32], Vec<ArrayRef>),
}

fn shape(array: &ArrayRef) -> Shape<'_> {
    fn entries<'a>(offsets: &'a [i32], columns: &[ArrayRef]) -> Shape<'a> {
        let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
        Shape::Entries(offsets, columns.iter().map(|column| column.slice(start, end - start)).collect())
    }
    match array.data_type() {
        Arrow::Utf8View if !array.as_string_view().data_buffers().is_empty() => {
            Shape::Views(array.as_string_view().views())
        }
        Arrow::BinaryView if !array.as_binary_view().data_buffers().is_empty() => {
            Shape::Views(array.as_binary_view().views())
        }
        Arrow::Utf8View | Arrow::BinaryView => Shape::Fixed(VIEW_BYTES),
        Arrow::Struct(_) => Shape::Fields(array.as_struct().columns()),
        Arrow::List(_) => {
            let list = array.as_list::<i32>();
            entries(list.value_offsets(), std::slice::from_ref(list.values()))
        }
        Arrow::Map(..) => entries(array.as_map().value_offsets(), array.as_map().entries().columns()),
        other => Shape::Fixed(other.primitive_width().unwrap_or(1)),
    }
}

/// No row is larger than this.
fn widest_row(columns: &[ArrayRef]) -> usize {
    columns.iter().map(widest).fold(0, usize::saturating_add)
}

fn widest(array: &ArrayRef) -> usize {
    match shape(array) {
        Shape::Fixed(bytes) => bytes,
        Shape::Views(views) => VIEW_BYTES + views.iter().fold(0, |longest, view| longest.max(*view as u32)) as usize,
        Shape::Fields(fields) => widest_row(fields),
        Shape::Entries(offsets, columns) => {
            let longest = offsets.windows(2).fold(0, |longest, ends| longest.max(ends[1] - ends[0]));
            widest_row(&columns).saturating_mul(longest as usize)
        }
    }
}

fn row_bytes(columns: &[ArrayRef], rows: usize) -> Vec<usize> {
    let mut bytes = vec![0; rows];
    for column in columns {
        let mut add = |of_row: &dyn Fn(usize) -> usize| {
            bytes.iter_mut().enumerate().for_each(|(row, bytes)| *bytes += of_row(row));
        };
        match shape(column) {
            Shape::Fixed(width) => add(&|_| width),
            Shape::Views(views) => add(&|row| VIEW_BYTES + views[row] as u32 as usize),
            Shape::Fields(fields) => {
                let of_fields = row_bytes(fields, rows);
                add(&|row| of_fields[row]);
            }
            Shape::Entries(offsets, columns) => {
                let entries =
                    |row: usize| (offsets[row] - offsets[0]) as usize..(offsets[row + 1] - offsets[0]) as usize;
                for column in columns.chunks(1) {
                    if let Shape::Fixed(width) = shape(&column[0]) {
                        add(&|row| width * entries(row).len());
                    } else {
                        let of_entries = row_bytes(column, column[0].len());
                        add(&|row| of_entries[entries(row)].iter().sum());
                    }
                }
            }
        }
    }
    bytes
}
