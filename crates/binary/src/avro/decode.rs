//! Decodes Avro values into columns, by the steps that [`Resolver`] plans.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use favilla_common::{DataType, Error, Field, Result, raw_text};
use favilla_functions::decimal;

use super::Mapping;
use super::errors::{invalid_schema, malformed};
use super::resolve::Resolver;
use super::schema::{Id, Kind, Schema};
use super::wire::Input;
use favilla_records::builder::Builder;

/// Reads one value, and appends one row to a column.
pub(super) enum Step {
    Null,
    Boolean,
    Int,
    Long,
    Converted(Box<dyn Fn(i64) -> Result<i64> + Send>),
    Float,
    Double,
    WholeAsFloat {
        narrow: bool,
    },
    Decimal {
        digits: Digits,
        stored_scale: u8,
        precision: u8,
        scale: u8,
    },
    String,
    Bytes,
    Fixed(usize),
    Enum(Box<[Result<String>]>),
    Array(Box<Step>),
    Map(Box<Step>),
    /// The steps, each with the position of its column.
    Record(Box<[(usize, Step)]>),
    Union(Box<[Step]>),
    /// Fills this one field of the struct that stands for a union.
    Member(usize, Box<Step>),
    /// Reads these bytes in place of the input.
    Default(Box<[u8]>, Box<Step>),
    /// In a record: passes over a field of this type, and appends nothing.
    Skip(Id),
    Fail(Error),
}

/// How a decimal's digits are stored.
#[derive(Clone, Copy)]
pub(super) enum Digits {
    Fixed(usize),
    Bytes,
    Long,
}

pub struct Decoder {
    step: Step,
    writer: Arc<Schema>,
    builder: Builder,
    empty_values: usize,
}

impl Decoder {
    pub fn for_values(writer: Arc<Schema>, reader: &Schema, target: &DataType, mapping: &Mapping) -> Result<Self> {
        let step = Resolver { writer: &writer, reader, mapping }.plan(writer.root, reader.root, target, "")?;
        Ok(Self { step, writer, builder: Builder::new(target), empty_values: 0 })
    }

    /// Reads records as rows, of which it keeps the `columns` of `schema`.
    pub fn for_rows(
        writer: Arc<Schema>,
        reader: &Schema,
        schema: &[Field],
        columns: &[usize],
        mapping: &Mapping,
    ) -> Result<Self> {
        let (Kind::Record(stored), Kind::Record(wanted)) = (&writer[writer.root].kind, &reader[reader.root].kind)
        else {
            return Err(invalid_schema("the rows of a file must be records"));
        };
        let fields: Vec<_> = columns.iter().map(|&column| schema[column].clone()).collect();
        let matches = match mapping.positional {
            true => columns.iter().map(|&column| (column < wanted.len()).then_some(column)).collect(),
            false => mapping.match_fields(&fields, wanted)?,
        };
        let step = Resolver { writer: &writer, reader, mapping }.record(stored, wanted, &fields, &matches, "")?;
        Ok(Self { step, writer, builder: Builder::new(&DataType::structure(fields)), empty_values: 0 })
    }

    /// Decodes `count` values from the front of `bytes`, and returns the rest. An error drops them all.
    pub fn push<'a>(&mut self, bytes: &'a [u8], count: usize) -> Result<&'a [u8]> {
        let (rows, mut input) = (self.builder.len(), Input { rest: bytes, empty_values: self.empty_values });
        let result = (0..count).try_for_each(|_| self.step.run_nested(&mut input, &mut self.builder, &self.writer));
        result.inspect_err(|_| self.builder.truncate(rows))?;
        self.empty_values = input.empty_values;
        Ok(input.rest)
    }

    pub fn push_null(&mut self) {
        self.builder.push_null();
    }

    /// What stands for a malformed value: NULL, or a struct of NULLs.
    pub fn push_placeholder(&mut self) {
        match self.builder.data_type {
            DataType::Struct(_) => self.builder.close(),
            _ => self.builder.push_null(),
        }
    }

    pub fn finish_values(&mut self) -> Result<ArrayRef> {
        self.empty_values = 0;
        self.builder.finish()
    }

    pub fn finish_rows(&mut self) -> Result<RecordBatch> {
        self.empty_values = 0;
        self.builder.finish_batch()
    }
}

impl Step {
    pub fn converted(convert: impl Fn(i64) -> Result<i64> + Send + 'static) -> Self {
        Self::Converted(Box::new(convert))
    }

    /// Inlined into the loops over fields and items, so that a scalar costs no call.
    #[inline(always)]
    fn run(&self, input: &mut Input, out: &mut Builder, writer: &Schema) -> Result<()> {
        match if let Self::Union(branches) = self { input.choose(branches)? } else { self } {
            Self::Null => out.push_null(),
            Self::Boolean => out.push_int((input.array()? == [1]).into()),
            Self::Int => out.push_int(input.int()?.into()),
            Self::Long => out.push_int(input.long()?),
            Self::Converted(convert) => out.push_int(convert(input.long()?)?),
            Self::Float => out.push_float(f32::from_le_bytes(input.array()?).into()),
            Self::Double => out.push_float(f64::from_le_bytes(input.array()?)),
            Self::WholeAsFloat { narrow: true } => out.push_float((input.long()? as f32).into()),
            Self::WholeAsFloat { narrow: false } => out.push_float(input.long()? as f64),
            &Self::Decimal { digits, stored_scale, precision, scale } => {
                let mut value = digits.read(input)?;
                if stored_scale != scale {
                    value = value.and_then(|value| decimal::rescale(value, stored_scale.into(), scale.into()));
                }
                match value.filter(|&value| decimal::fits(value, precision)) {
                    Some(value) => out.push_decimal(value),
                    None => out.push_null(),
                }
            }
            Self::String => push_text(input.bytes()?, out),
            Self::Bytes => out.push_bytes(input.bytes()?),
            Self::Fixed(size) => out.push_bytes(input.fixed(*size)?),
            Self::Enum(symbols) => out.push_bytes(input.choose(symbols)?.as_ref().map_err(Error::clone)?.as_bytes()),
            nested => return nested.run_nested(input, out, writer),
        }
        Ok(())
    }

    fn run_nested(&self, input: &mut Input, out: &mut Builder, writer: &Schema) -> Result<()> {
        match self {
            Self::Record(fields) => {
                for (column, step) in fields {
                    match step {
                        Self::Skip(id) => input.skip(writer, *id, 0)?,
                        step => step.run(input, &mut out.children[*column], writer)?,
                    }
                }
            }
            Self::Array(item) => input.items(|input| item.run(input, &mut out.children[0], writer))?,
            Self::Map(value) => input.items(|input| {
                push_text(input.bytes()?, &mut out.children[0]);
                value.run(input, &mut out.children[1], writer)
            })?,
            Self::Member(position, step) => step.run_nested(input, &mut out.children[*position], writer)?,
            Self::Default(bytes, step) => return step.run_nested(&mut Input::new(bytes), out, writer),
            Self::Fail(error) => return Err(error.clone()),
            Self::Skip(id) => return input.skip(writer, *id, 0),
            scalar => return scalar.run(input, out, writer),
        }
        out.close();
        Ok(())
    }
}

impl Digits {
    /// `None` if they do not fit in 128 bits.
    #[inline]
    fn read(self, input: &mut Input) -> Result<Option<i128>> {
        let whole = input.rest;
        let bytes = match self {
            Self::Long => return Ok(Some(input.long()?.into())),
            Self::Fixed(size @ 1..=8) if let Some(word) = whole.first_chunk() => {
                input.fixed(size)?;
                return Ok(Some((i64::from_be_bytes(*word) >> (64 - 8 * size)).into()));
            }
            Self::Fixed(size) => input.fixed(size)?,
            Self::Bytes => input.bytes()?,
        };
        let (&first, rest) = bytes.split_first().ok_or_else(|| malformed("a decimal has no digits"))?;
        Ok(rest.iter().try_fold(i128::from(first as i8), |value, &byte| {
            (value >> 119 == value >> 127).then_some(value << 8 | i128::from(byte))
        }))
    }
}

#[inline]
fn push_text(bytes: &[u8], out: &mut Builder) {
    match bytes.is_ascii() {
        true => out.push_bytes(bytes),
        false => out.push_bytes(raw_text::from_bytes(bytes).as_bytes()),
    }
}
