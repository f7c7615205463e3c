//! The range of a column's values.

use arrow::array::{Array, ArrayRef, AsArray, PrimitiveArray, downcast_primitive_array};
use arrow::compute;
use arrow::datatypes::ArrowPrimitiveType;
use favilla_common::Value;
use favilla_functions::compare::compare_values;
use favilla_plan::{Bounds, ColumnStatistics};
use serde::{Deserialize, Serialize};

/// The least and greatest value so far, where the type has a simple order, and the number of NULLs.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Extent {
    pub min: Option<Value>,
    pub max: Option<Value>,
    pub nulls: u64,
}

impl Extent {
    pub fn of(array: &ArrayRef) -> Self {
        let [min, max] = ends(array).map(|end| Some(end).filter(|end| !end.is_null()));
        Self { min, max, nulls: array.logical_null_count() as u64 }
    }

    pub fn merge(&mut self, other: &Self) {
        other.min.iter().chain(&other.max).for_each(|value| self.include(value));
        self.nulls += other.nulls;
    }

    pub fn include(&mut self, value: &Value) {
        if value.is_null() {
            return;
        }
        if self.min.as_ref().is_none_or(|min| compare_values(value, min).is_lt()) {
            self.min = Some(value.clone());
        }
        if self.max.as_ref().is_none_or(|max| compare_values(value, max).is_gt()) {
            self.max = Some(value.clone());
        }
    }

    pub(crate) fn bounds(&self, rows: usize) -> Bounds {
        let [min, max] = [&self.min, &self.max].map(|end| end.clone().unwrap_or(Value::Null));
        Bounds { min, max, may_be_null: self.nulls > 0, may_have_value: self.nulls < rows as u64 }
    }

    pub(crate) fn statistics(self, rows: usize) -> ColumnStatistics {
        let null_fraction = Some(self.nulls as f64 / rows.max(1) as f64);
        ColumnStatistics { min: self.min, max: self.max, null_fraction, distinct: None }
    }
}

fn ends(array: &dyn Array) -> [Value; 2] {
    fn of_numbers<T: ArrowPrimitiveType>(array: &PrimitiveArray<T>) -> [Value; 2]
    where
        T::Native: PartialOrd,
    {
        let ends = PrimitiveArray::<T>::from_iter([compute::min(array), compute::max(array)]);
        let ends = ends.with_data_type(array.data_type().clone());
        [0, 1].map(|end| Value::from_array(&ends, end))
    }
    if matches!(array.data_type(), arrow::datatypes::DataType::Interval(arrow::datatypes::IntervalUnit::MonthDayNano)) {
        return [Value::Null, Value::Null];
    }
    if let Some(strings) = array.as_string_view_opt() {
        return [compute::min_string_view(strings), compute::max_string_view(strings)].map(Value::from);
    }
    downcast_primitive_array!(
        array => of_numbers(array),
        _ => [Value::Null, Value::Null]
    )
}
