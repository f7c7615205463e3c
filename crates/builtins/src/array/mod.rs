//! The array functions. `concat` and `reverse`, which also take strings, are with the string functions.

mod create;
mod edit;
pub(crate) mod lambda;
pub(crate) mod lists;
mod search;
mod sequence;
mod sets;
mod sort;
mod transform;

use favilla_common::types::ArrayType;
use favilla_common::{Config, Error};
use favilla_functions::prelude::*;

pub use favilla_common::errors::index_of_zero;

favilla_common::conditions! {
    element_type_differs(sqlExpr: Quoted, functionName: Id, dataType: Quoted, leftType: Type, rightType: Type)
        = Analysis, "DATATYPE_MISMATCH.ARRAY_FUNCTION_DIFF_TYPES", "42K09",
        "In {sqlExpr}, {functionName} needs an {dataType} and a value of its element type, not {leftType} and {rightType}.";

    untyped_null(sqlExpr: Quoted, functionName: Id) = Analysis, "DATATYPE_MISMATCH.NULL_TYPE", "42K09",
        "In {sqlExpr}, {functionName} cannot take a NULL that has no type.";
}

/// How two types meet: one of the rules in [`favilla_functions::coercion`].
pub(crate) type Meet = fn(&DataType, &DataType, &Config) -> Option<DataType>;

/// Checks that an argument is an array. A bare NULL counts as one.
pub(crate) fn expect_array(call: &mut Invocation, position: usize) -> Result<Arc<ArrayType>> {
    call.expect(position, &[Accepts::Array])?;
    require_array(call, position)
}

/// Checks that an argument is an array. A bare NULL does not count.
fn require_array(call: &Invocation, position: usize) -> Result<Arc<ArrayType>> {
    match call.require(position, &[Accepts::Array])? {
        DataType::Array(array) => Ok(array),
        _ => unreachable!("just checked"),
    }
}

fn mismatched_element(call: &Invocation, position: usize) -> Error {
    element_type_differs(call.sql(), call.name, "ARRAY", &call.data_type(0), &call.data_type(position))
}

/// Casts the elements of the first argument, and the value at `position`, to the type in which they meet.
fn match_element(call: &mut Invocation, position: usize, meet: Meet) -> Result<Arc<ArrayType>> {
    let DataType::Array(array) = call.data_type(0) else { return Err(mismatched_element(call, position)) };
    let common = meet(&array.element, &call.data_type(position), call.config);
    let common = common.ok_or_else(|| mismatched_element(call, position))?;
    call.cast(position, &common)?;
    call.cast(0, &DataType::array(common, array.contains_null))?;
    require_array(call, 0)
}
