//! Encodes one column, with its descendants.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::{filter, max_binary_view, min_binary_view};
use arrow::datatypes::ArrowNativeType;
use favilla_binary::{put_varint, zigzag};
use favilla_common::{DataType, Result, Value, raw_text};
use favilla_functions::arrays;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind;
use orc_rust::proto::{ColumnEncoding, ColumnStatistics, RowIndex, RowIndexEntry, Stream};

use super::output::{Output, Positioned};
use super::runs::{put_bytes, put_integers};
use super::strings::Strings;
use super::summary::Summary;
use super::{Parts, Writers};
use crate::orc::clock::{Clock, MACHINE};
use crate::orc::evolve::carrier;

pub struct Column {
    stored: DataType,
    present: Output,
    /// In the order of their positions in the row index.
    outputs: Vec<Output>,
    strings: Option<Strings>,
    children: Vec<Column>,
    group: Summary,
    /// The open stripe's earlier groups.
    groups: Vec<Summary>,
    file: Summary,
}

impl Column {
    pub fn new(data_type: &DataType, layout: &Writers) -> Self {
        use Positioned::{ByBits, ByBytes, ByRuns};
        let (stored, output) =
            (carrier(data_type), |kind, positioned| Output::new(kind, positioned, layout.compressor));
        let (mut strings, mut children) = (None, Vec::new());
        let outputs = match &stored {
            DataType::Boolean => vec![output(Kind::Data, ByBits)],
            DataType::Float | DataType::Double => vec![output(Kind::Data, ByBytes)],
            DataType::Decimal(..) => vec![output(Kind::Data, ByBytes), output(Kind::Secondary, ByRuns)],
            DataType::Timestamp => vec![output(Kind::Data, ByRuns), output(Kind::Secondary, ByRuns)],
            DataType::String => strings.insert(Strings::new(layout.compressor, layout.dictionary_share)).outputs(),
            DataType::Binary => strings.insert(Strings::new(layout.compressor, 0.0)).outputs(),
            DataType::Array(array) => {
                children.push(Self::new(&array.element, layout));
                vec![output(Kind::Length, ByRuns)]
            }
            DataType::Map(map) => {
                children.extend([Self::new(&map.key, layout), Self::new(&map.value, layout)]);
                vec![output(Kind::Length, ByRuns)]
            }
            DataType::Struct(fields) => {
                children.extend(fields.iter().map(|field| Self::new(&field.data_type, layout)));
                vec![]
            }
            _ => vec![output(Kind::Data, ByRuns)],
        };
        let (present, group, file) = (output(Kind::Present, ByBits), Summary::default(), Summary::default());
        Self { stored, present, outputs, strings, children, group, groups: Vec::new(), file }
    }

    pub fn buffered_bytes(&self) -> usize {
        let own: usize = self.outputs.iter().chain([&self.present]).map(Output::buffered_bytes).sum();
        let children: usize = self.children.iter().map(Self::buffered_bytes).sum();
        own + children + self.strings.as_ref().map_or(0, Strings::buffered_bytes) + size_of_val(&self.groups[..])
    }

    /// Takes the rows in which the parent is not NULL.
    pub fn write(&mut self, array: &ArrayRef) -> Result<()> {
        match array.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => {
                self.present.bits.append_buffer(nulls.inner());
                self.group.has_null = true;
                self.write_values(&filter(array, &BooleanArray::new(nulls.inner().clone(), None))?)?;
            }
            None => {
                self.present.bits.append_n(array.len(), true);
                self.write_values(array)?;
            }
        }
        self.outputs.iter_mut().try_for_each(Output::settle)
    }

    fn write_values(&mut self, array: &ArrayRef) -> Result<()> {
        self.group.count += array.len() as u64;
        match &self.stored {
            _ if array.is_empty() => {}
            DataType::Boolean => {
                self.outputs[0].bits.append_buffer(array.as_boolean().values());
                self.group.sum += array.as_boolean().true_count() as i128;
            }
            DataType::Byte => {
                self.summarize(&widened::<i8>(array));
                put_bytes(&arrays::values::<u8>(array), &mut self.outputs[0].pending);
            }
            DataType::Short => self.write_integers(&widened::<i16>(array)),
            DataType::Int | DataType::Date => self.write_integers(&widened::<i32>(array)),
            DataType::Float => self.write_floats(array, f32::to_le_bytes),
            DataType::Double => self.write_floats(array, f64::to_le_bytes),
            DataType::Decimal(_, scale) => self.write_decimals(&arrays::values(array), *scale),
            DataType::Timestamp => self.write_timestamps(&arrays::values(array)),
            DataType::String | DataType::Binary => self.write_strings(array),
            DataType::Array(_) => self.write_collections(array, &[array.as_list::<i32>().values()])?,
            DataType::Map(_) => self.write_collections(array, &[array.as_map().keys(), array.as_map().values()])?,
            DataType::Struct(_) => {
                self.children
                    .iter_mut()
                    .zip(array.as_struct().columns())
                    .try_for_each(|(child, field)| child.write(field))?;
            }
            _ => self.write_integers(&arrays::values(array)),
        }
        Ok(())
    }

    fn summarize(&mut self, values: &[i64]) {
        let (low, high) = range(values);
        self.group.widen(Value::Int(low), Value::Int(high));
        self.group.sum += values.iter().map(|&value| i128::from(value)).sum::<i128>();
    }

    fn write_integers(&mut self, values: &[i64]) {
        self.summarize(values);
        put_integers::<true>(values, &mut self.outputs[0].pending);
    }

    fn write_floats<T: ArrowNativeType + Into<f64>, const N: usize>(
        &mut self,
        array: &ArrayRef,
        bytes: impl Fn(T) -> [u8; N],
    ) {
        let values = arrays::values::<T>(array);
        let (mut low, mut high, mut sum) = (f64::INFINITY, f64::NEG_INFINITY, 0.0);
        for value in values.iter().map(|&value| value.into()) {
            (low, high, sum) =
                (if value < low { value } else { low }, if value > high { value } else { high }, sum + value);
        }
        self.group.widen(Value::float(low), Value::float(high));
        self.group.float_sum += sum;
        self.outputs[0].pending.extend(values.iter().flat_map(|&value| bytes(value)));
    }

    fn write_decimals(&mut self, values: &[i128], scale: u8) {
        let (low, high) = range(values);
        self.group.widen(Value::Decimal(low), Value::Decimal(high));
        let out = &mut self.outputs[0].pending;
        if i64::try_from(low).is_ok() && i64::try_from(high).is_ok() {
            values.iter().for_each(|&digits| put_varint(zigzag(digits as i64), out));
        } else {
            for &digits in values {
                let mut rest = ((digits << 1) ^ (digits >> 127)) as u128;
                while rest >> 64 != 0 {
                    out.push(rest as u8 | 0x80);
                    rest >>= 7;
                }
                put_varint(rest as u64, out);
            }
        }
        put_integers::<true>(&vec![scale.into(); values.len()], &mut self.outputs[1].pending);
    }

    fn write_timestamps(&mut self, instants: &[i64]) {
        self.summarize(instants);
        let clock = Clock::new(MACHINE.clone(), MACHINE.clone());
        let (seconds, nanos): (Vec<_>, Vec<_>) = instants.iter().map(|&instant| clock.encode(instant)).unzip();
        put_integers::<true>(&seconds, &mut self.outputs[0].pending);
        put_integers::<false>(&nanos, &mut self.outputs[1].pending);
    }

    fn write_strings(&mut self, array: &ArrayRef) {
        let values = array.as_string_view_opt().map_or_else(|| array.as_binary_view().clone(), raw_text::to_binary);
        self.group.sum += values.lengths().map(u64::from).sum::<u64>() as i128;
        if self.stored == DataType::String
            && let Some((low, high)) = min_binary_view(&values).zip(max_binary_view(&values))
        {
            self.group.widen(Value::Binary(low.into()), Value::Binary(high.into()));
        }
        self.strings.iter_mut().for_each(|strings| strings.write(&values, &mut self.outputs));
    }

    fn write_collections(&mut self, array: &ArrayRef, parts: &[&ArrayRef]) -> Result<()> {
        let offsets = arrays::offsets(array);
        let lengths: Vec<_> = offsets.lengths().map(|length| length as i64).collect();
        put_integers::<false>(&lengths, &mut self.outputs[0].pending);
        let (start, end) = (offsets[0] as usize, offsets[array.len()] as usize);
        self.children.iter_mut().zip(parts).try_for_each(|(child, part)| child.write(&part.slice(start, end - start)))
    }

    fn end_group(&mut self) {
        self.strings.iter_mut().for_each(|strings| strings.decide(&mut self.outputs));
        self.groups.push(std::mem::take(&mut self.group));
    }

    pub fn next_group(&mut self) -> Result<()> {
        self.end_group();
        self.outputs.iter_mut().chain([&mut self.present]).try_for_each(Output::next_group)?;
        self.children.iter_mut().try_for_each(Self::next_group)
    }

    pub fn end_stripe(&mut self, parts: &mut Parts) -> Result<()> {
        self.end_group();
        let (groups, mut stripe) = (std::mem::take(&mut self.groups), Summary::default());
        groups.iter().for_each(|group| stripe.merge(group));
        self.file.merge(&stripe);

        let entry = |(number, group): (usize, &Summary)| {
            let mut positions = Vec::new();
            let outputs = stripe.has_null.then_some(&self.present).into_iter().chain(&self.outputs);
            outputs.for_each(|output| output.put_position(number, &mut positions));
            RowIndexEntry { positions, statistics: Some(group.message(&self.stored)) }
        };
        parts.indexes.push(RowIndex { entry: groups.iter().enumerate().map(entry).collect() });
        parts.statistics.push(stripe.message(&self.stored));

        let (encoding, mut dictionary) = match &mut self.strings {
            Some(strings) => strings.end_stripe(),
            None => (self.encoding(), vec![]),
        };
        let column = Some(parts.encodings.len() as u32);
        parts.encodings.push(encoding);
        for output in [&mut self.present].into_iter().chain(&mut self.outputs).chain(&mut dictionary) {
            let bytes = output.finish()?;
            if output.kind != Kind::Present || stripe.has_null {
                parts.streams.push((Stream { kind: Some(output.kind.into()), column, length: None }, bytes));
            }
        }
        if let Some(strings) = &self.strings {
            self.outputs = strings.outputs();
        }
        self.children.iter_mut().try_for_each(|child| child.end_stripe(parts))
    }

    fn encoding(&self) -> ColumnEncoding {
        use DataType::{Boolean, Byte, Double, Float, Struct};
        let has_integers = !matches!(self.stored, Boolean | Byte | Float | Double | Struct(_));
        let kind = if has_integers { Encoding::DirectV2 } else { Encoding::Direct };
        ColumnEncoding { kind: Some(kind.into()), ..Default::default() }
    }

    pub fn file_statistics(&self, out: &mut Vec<ColumnStatistics>) {
        out.push(self.file.message(&self.stored));
        self.children.iter().for_each(|child| child.file_statistics(out));
    }
}

fn widened<T: ArrowNativeType + Into<i64>>(array: &ArrayRef) -> Vec<i64> {
    arrays::values::<T>(array).iter().map(|&value| value.into()).collect()
}

/// The least and the greatest of some values.
fn range<T: Copy + Ord>(values: &[T]) -> (T, T) {
    values.iter().fold((values[0], values[0]), |(low, high), &value| (low.min(value), high.max(value)))
}
