//! Reads columns as plain numbers, whatever their Spark type, and turns numbers back into columns.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType as Arrow};
use favilla_common::DataType;
use favilla_functions::arrays::{from_integers, primitive, values};
use favilla_functions::compare::compare_floats;
use favilla_functions::decimal;

/// The three widths in which aggregates compute.
pub trait Number: ArrowNativeType {
    /// The type of a column of partial states.
    const TYPE: DataType;

    /// Widens the column's values. Those under a NULL are arbitrary.
    fn read(array: &ArrayRef) -> ScalarBuffer<Self>;

    /// Narrows values to a type that [`Number::read`] takes.
    fn write(numbers: Vec<Self>, nulls: Option<NullBuffer>, data_type: &DataType) -> ArrayRef;

    fn order(self, other: Self) -> Ordering;

    /// The sum, wrapped around, and whether it overflowed.
    fn plus(self, other: Self) -> (Self, bool);
}

fn convert<A: Copy, B>(numbers: &[A], convert: impl Fn(A) -> B) -> Vec<B> {
    numbers.iter().map(|number| convert(*number)).collect()
}

impl Number for i64 {
    const TYPE: DataType = DataType::Long;

    fn read(array: &ArrayRef) -> ScalarBuffer<Self> {
        match array.data_type().primitive_width() {
            Some(1) => convert(&values::<i8>(array), Self::from).into(),
            Some(2) => convert(&values::<i16>(array), Self::from).into(),
            Some(4) => convert(&values::<i32>(array), Self::from).into(),
            Some(_) => values(array),
            None => array.as_boolean().values().iter().map(Self::from).collect(),
        }
    }

    fn write(numbers: Vec<Self>, nulls: Option<NullBuffer>, data_type: &DataType) -> ArrayRef {
        from_integers(numbers, nulls, data_type)
    }

    #[inline]
    fn order(self, other: Self) -> Ordering {
        self.cmp(&other)
    }

    #[inline]
    fn plus(self, other: Self) -> (Self, bool) {
        self.overflowing_add(other)
    }
}

impl Number for i128 {
    const TYPE: DataType = DataType::Decimal(38, 0);

    fn read(array: &ArrayRef) -> ScalarBuffer<Self> {
        values(array)
    }

    fn write(numbers: Vec<Self>, nulls: Option<NullBuffer>, data_type: &DataType) -> ArrayRef {
        primitive(numbers, nulls, data_type)
    }

    #[inline]
    fn order(self, other: Self) -> Ordering {
        self.cmp(&other)
    }

    #[inline]
    fn plus(self, other: Self) -> (Self, bool) {
        self.overflowing_add(other)
    }
}

impl Number for f64 {
    const TYPE: DataType = DataType::Double;

    fn read(array: &ArrayRef) -> ScalarBuffer<Self> {
        match array.data_type() {
            Arrow::Float64 => values(array),
            Arrow::Float32 => convert(&values::<f32>(array), Self::from).into(),
            Arrow::Decimal128(_, scale) => convert(&values(array), |n| decimal::to_f64(n, *scale as u8)).into(),
            _ => convert(&i64::read(array), |n| n as f64).into(),
        }
    }

    fn write(numbers: Vec<Self>, nulls: Option<NullBuffer>, data_type: &DataType) -> ArrayRef {
        match *data_type {
            DataType::Double => primitive(numbers, nulls, data_type),
            DataType::Float => primitive(convert(&numbers, |n| n as f32), nulls, data_type),
            DataType::Decimal(precision, scale) => {
                let digits = column(numbers.iter().map(|n| decimal::from_f64(*n, precision, scale)));
                primitive(digits.0, NullBuffer::union(nulls.as_ref(), digits.1.as_ref()), data_type)
            }
            _ => i64::write(convert(&numbers, |n| n as i64), nulls, data_type),
        }
    }

    #[inline]
    fn order(self, other: Self) -> Ordering {
        compare_floats(self, other)
    }

    #[inline]
    fn plus(self, other: Self) -> (Self, bool) {
        (self + other, false)
    }
}

fn column<T: Default>(numbers: impl Iterator<Item = Option<T>>) -> (Vec<T>, Option<NullBuffer>) {
    let mut nulls = arrow::array::NullBufferBuilder::new(numbers.size_hint().0);
    let numbers = numbers.inspect(|number| nulls.append(number.is_some())).map(Option::unwrap_or_default).collect();
    (numbers, nulls.finish())
}

/// A column of `data_type` from numbers that may be missing.
pub fn collect<T: Number>(numbers: impl Iterator<Item = Option<T>>, data_type: &DataType) -> ArrayRef {
    let (numbers, nulls) = column(numbers);
    T::write(numbers, nulls, data_type)
}
