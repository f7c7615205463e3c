//! The loops that apply a function of one row to a batch, behind `#[function]` and for kernels to use.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder, BooleanArray, BooleanBufferBuilder, StringViewArray,
    StringViewBuilder,
};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::IntervalMonthDayNano;
use favilla_common::{DataType, Result, Value, errors};
use favilla_plan::EvalMode;
use parking_lot::Mutex;

use crate::{Args, Datum, arrays};

/// A Rust type as which an argument can be read.
pub trait Parameter<'a> {
    type Source;

    fn source(array: &'a ArrayRef) -> Self::Source;
    fn read(source: &Self::Source, index: usize) -> Self;
}

/// A Rust type in which results can be given.
pub trait Output: Sized {
    type Builder;

    fn builder(rows: usize) -> Self::Builder;
    fn push(builder: &mut Self::Builder, value: Option<Self>);
    fn finish(builder: Self::Builder, nulls: Option<NullBuffer>, data_type: &DataType) -> ArrayRef;
}

/// Reads a column or a constant by row, without a branch.
pub struct Reader<'a, T: Parameter<'a>> {
    source: T::Source,
    /// Zero for a constant.
    mask: usize,
}

impl<'a, T: Parameter<'a>> Reader<'a, T> {
    pub fn new(datum: &'a Datum) -> Self {
        Self { source: T::source(datum.inner()), mask: datum.index(usize::MAX) }
    }

    #[inline]
    pub fn get(&self, row: usize) -> T {
        T::read(&self.source, row & self.mask)
    }
}

macro_rules! fixed_width {
    ($($native:ty),*) => {$(
        impl Parameter<'_> for $native {
            type Source = ScalarBuffer<Self>;

            fn source(array: &ArrayRef) -> Self::Source {
                arrays::values(array)
            }

            #[inline]
            fn read(source: &Self::Source, index: usize) -> Self {
                source[index]
            }
        }

        impl Output for $native {
            type Builder = Vec<Self>;

            fn builder(rows: usize) -> Vec<Self> {
                Vec::with_capacity(rows)
            }

            #[inline]
            fn push(builder: &mut Vec<Self>, value: Option<Self>) {
                builder.push(value.unwrap_or_default());
            }

            fn finish(builder: Vec<Self>, nulls: Option<NullBuffer>, data_type: &DataType) -> ArrayRef {
                arrays::primitive(builder, nulls, data_type)
            }
        }
    )*};
}

fixed_width!(i8, i16, i32, i64, i128, f32, f64, IntervalMonthDayNano);

macro_rules! parameters {
    ($life:lifetime, $($type:ty: $source:ty = $array:ident => $cast:expr),*) => {$(
        impl<$life> Parameter<$life> for $type {
            type Source = &$life $source;

            fn source($array: &$life ArrayRef) -> Self::Source {
                $cast
            }

            #[inline]
            fn read(source: &Self::Source, index: usize) -> Self {
                source.value(index)
            }
        }
    )*};
}

parameters!('a,
    bool: BooleanBuffer = array => array.as_boolean().values(),
    &'a str: StringViewArray = array => array.as_string_view()
);

/// A string can be read as its bytes.
impl<'a> Parameter<'a> for &'a [u8] {
    type Source = std::result::Result<&'a BinaryViewArray, &'a StringViewArray>;

    fn source(array: &'a ArrayRef) -> Self::Source {
        array.as_binary_view_opt().ok_or_else(|| array.as_string_view())
    }

    #[inline]
    fn read(source: &Self::Source, index: usize) -> Self {
        match *source {
            Ok(binary) => binary.value(index),
            Err(strings) => strings.value(index).as_bytes(),
        }
    }
}

impl<'a> Parameter<'a> for Value {
    type Source = &'a ArrayRef;

    fn source(array: &'a ArrayRef) -> Self::Source {
        array
    }

    fn read(source: &Self::Source, index: usize) -> Self {
        Value::from_array(source, index)
    }
}

impl<'a, T: Parameter<'a>> Parameter<'a> for Option<T> {
    type Source = (T::Source, Option<NullBuffer>);

    fn source(array: &'a ArrayRef) -> Self::Source {
        (T::source(array), array.logical_nulls())
    }

    #[inline]
    fn read((source, nulls): &Self::Source, index: usize) -> Self {
        nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index)).then(|| T::read(source, index))
    }
}

macro_rules! variable_width {
    ($builder:ty: $($type:ty),*) => {$(
        impl Output for $type {
            type Builder = $builder;

            fn builder(rows: usize) -> $builder {
                <$builder>::with_capacity(rows)
            }

            fn push(builder: &mut $builder, value: Option<Self>) {
                builder.append_option(value.as_ref().map(|value| &value[..]));
            }

            fn finish(mut builder: $builder, _: Option<NullBuffer>, _: &DataType) -> ArrayRef {
                Arc::new(builder.finish())
            }
        }
    )*};
}

variable_width!(StringViewBuilder: &str, String, Cow<'_, str>, Arc<str>);
variable_width!(BinaryViewBuilder: &[u8], Vec<u8>, Cow<'_, [u8]>);

impl Output for bool {
    type Builder = BooleanBufferBuilder;

    fn builder(rows: usize) -> Self::Builder {
        BooleanBufferBuilder::new(rows)
    }

    #[inline]
    fn push(builder: &mut Self::Builder, value: Option<Self>) {
        builder.append(value == Some(true));
    }

    fn finish(mut builder: Self::Builder, nulls: Option<NullBuffer>, _: &DataType) -> ArrayRef {
        Arc::new(BooleanArray::new(builder.finish(), nulls))
    }
}

impl Output for Value {
    type Builder = Vec<Value>;

    fn builder(rows: usize) -> Self::Builder {
        Vec::with_capacity(rows)
    }

    fn push(builder: &mut Self::Builder, value: Option<Self>) {
        builder.push(value.unwrap_or(Value::Null));
    }

    fn finish(builder: Self::Builder, _: Option<NullBuffer>, data_type: &DataType) -> ArrayRef {
        Value::collect(&builder.iter().collect::<Vec<_>>(), data_type)
    }
}

/// The NULLs of the input, and those that the function adds.
struct Validity {
    input: Option<NullBuffer>,
    changed: Option<BooleanBufferBuilder>,
    rows: usize,
}

impl Validity {
    #[inline]
    fn is_valid(&self, row: usize) -> bool {
        self.input.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    fn clear(&mut self, row: usize) {
        let changed = self.changed.get_or_insert_with(|| {
            let mut valid = BooleanBufferBuilder::new(self.rows);
            valid.append_n(self.rows, true);
            valid
        });
        changed.set_bit(row, false);
    }

    fn finish(self) -> Option<NullBuffer> {
        NullBuffer::union(self.input.as_ref(), self.changed.map(|mut valid| NullBuffer::new(valid.finish())).as_ref())
    }
}

/// Computes each row that `nulls` does not mark.
#[inline]
pub fn collect<T: Output>(
    args: &Args,
    nulls: Option<NullBuffer>,
    compute: impl FnMut(usize) -> Result<Option<T>>,
) -> Result<ArrayRef> {
    collect_as(args.result_type(), args.rows, nulls, compute)
}

/// [`collect`], outside a call.
pub fn collect_as<T: Output>(
    data_type: &DataType,
    rows: usize,
    nulls: Option<NullBuffer>,
    mut compute: impl FnMut(usize) -> Result<Option<T>>,
) -> Result<ArrayRef> {
    let (mut builder, mut validity) = (T::builder(rows), Validity { input: nulls, changed: None, rows });
    for row in 0..rows {
        let mut value = None;
        if validity.is_valid(row) {
            value = compute(row)?;
            if value.is_none() {
                validity.clear(row);
            }
        }
        T::push(&mut builder, value);
    }
    Ok(T::finish(builder, validity.finish(), data_type))
}

/// The longest string or binary value, as in Spark.
pub const MAX_VALUE_BYTES: usize = i32::MAX as usize;

/// A reusable buffer into which one row's result is written.
pub trait Writer: Output + Default + AsRef<[u8]> {
    /// Moves the content to the builder, or else a NULL.
    fn flush(&mut self, builder: &mut Self::Builder, valid: bool);
}

impl Writer for String {
    fn flush(&mut self, builder: &mut StringViewBuilder, valid: bool) {
        builder.append_option(valid.then_some(self.as_str()));
        self.clear();
    }
}

impl Writer for Vec<u8> {
    fn flush(&mut self, builder: &mut BinaryViewBuilder, valid: bool) {
        builder.append_option(valid.then_some(self.as_slice()));
        self.clear();
    }
}

/// Like [`collect`], for a function that writes its result into an empty buffer.
#[inline]
pub fn write<W: Writer>(
    args: &Args,
    nulls: Option<NullBuffer>,
    mut compute: impl FnMut(usize, &mut W) -> Result<Option<()>>,
) -> Result<ArrayRef> {
    write_rows(args.rows, nulls, &mut compute)
}

/// [`write`], outside a call.
pub fn write_rows<W: Writer>(
    rows: usize,
    nulls: Option<NullBuffer>,
    compute: &mut dyn FnMut(usize, &mut W) -> Result<Option<()>>,
) -> Result<ArrayRef> {
    let (mut builder, mut out) = (W::builder(rows), W::default());
    for row in 0..rows {
        let valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) && compute(row, &mut out)?.is_some();
        if out.as_ref().len() > MAX_VALUE_BYTES {
            return Err(errors::limit_exceeded("length of a value", "2 GB"));
        }
        out.flush(&mut builder, valid);
    }
    Ok(W::finish(builder, None, &DataType::Null))
}

/// Turns a row's error into NULL in try mode, and also in legacy mode if it is `ansi_only`.
#[inline]
pub fn tolerate<T>(args: &Args, ansi_only: bool, result: Result<Option<T>>) -> Result<Option<T>> {
    result.or_else(|error| {
        let lenient = args.mode() == EvalMode::Try || (ansi_only && args.mode() == EvalMode::Legacy);
        let is_about_the_row = !error.condition.starts_with("FAVILLA_") && !error.is("OPERATION_CANCELED");
        if lenient && is_about_the_row { Ok(None) } else { Err(error) }
    })
}

type Compiled<T> = Option<Arc<(String, T)>>;

/// Keeps what was last made from a string argument, such as a regex, from batch to batch.
pub struct Prepared<T>(Mutex<Compiled<T>>);

impl<T> Default for Prepared<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T> Prepared<T> {
    pub fn reader<'a>(&'a self, args: &Args<'a>, position: usize) -> PreparedReader<'a, T> {
        let last = self.0.lock().clone();
        PreparedReader { shared: self, texts: args.reader(position), last, settled: false }
    }
}

pub struct PreparedReader<'a, T> {
    shared: &'a Prepared<T>,
    texts: Reader<'a, &'a str>,
    last: Compiled<T>,
    /// Whether `last` is known to serve every row.
    settled: bool,
}

impl<T> PreparedReader<'_, T> {
    /// Prepares lazily, so a bad pattern fails only if a row reaches it.
    #[inline]
    pub fn get(&mut self, row: usize, prepare: impl FnOnce(&str) -> Result<T>) -> Result<&T> {
        if !self.settled {
            let text = self.texts.get(row);
            if self.last.as_ref().is_none_or(|last| last.0 != text) {
                self.last = Some(Arc::new((text.to_owned(), prepare(text)?)));
                self.shared.0.lock().clone_from(&self.last);
            }
            self.settled = self.texts.mask == 0;
        }
        Ok(&self.last.as_ref().expect("just prepared").1)
    }
}
