//! Types that keep only some of their struct fields, and the arrays that go with them.
//!
//! A narrow type has the shape of its full type, with the fields in the same order. Fields correspond by name.

use arrow::array::{Array, ArrayRef, AsArray};
use favilla_common::errors::internal;
use favilla_common::{DataType, Field, Result};
use favilla_functions::arrays;
use itertools::Itertools;

/// The part of `full` that holds just a value of type `narrow` at `path`.
pub fn enclosing(full: &DataType, path: &[usize], narrow: &DataType) -> DataType {
    match (full, path) {
        (DataType::Struct(fields), [first, rest @ ..]) => {
            let field = &fields[*first];
            DataType::structure([Field { data_type: enclosing(&field.data_type, rest, narrow), ..field.clone() }])
        }
        _ => narrow.clone(),
    }
}

/// The part of `full` that any of `parts` has, spelt as in `stored`, which has the shape of `full`.
pub fn union(full: &DataType, stored: &DataType, parts: &[&DataType]) -> DataType {
    let below = |child: &dyn Fn(&DataType) -> Option<&DataType>| parts.iter().filter_map(|it| child(it)).collect_vec();
    match (full, stored) {
        _ if parts.contains(&full) => stored.clone(),
        (DataType::Struct(fields), DataType::Struct(spelt)) => {
            DataType::structure(fields.iter().zip(spelt.iter()).filter_map(|(field, spelt)| {
                let parts = below(&|part| named(part, &field.name).map(|(_, field)| &field.data_type));
                let data_type = union(&field.data_type, &spelt.data_type, &parts);
                (!parts.is_empty()).then(|| Field { data_type, ..spelt.clone() })
            }))
        }
        (DataType::Array(array), DataType::Array(spelt)) => {
            DataType::array(union(&array.element, &spelt.element, &below(&DataType::entry)), array.contains_null)
        }
        (DataType::Map(map), DataType::Map(spelt)) => DataType::map(
            spelt.key.clone(),
            union(&map.value, &spelt.value, &below(&DataType::entry)),
            map.value_contains_null,
        ),
        _ => stored.clone(),
    }
}

/// Where the field at `path` in `full` lies in `narrow`, and its type there.
pub fn locate<'a>(mut full: &'a DataType, path: &[usize], mut narrow: &'a DataType) -> Result<(Vec<usize>, DataType)> {
    let mut found = Vec::new();
    for &position in path {
        let DataType::Struct(fields) = full else { return Err(lacks_field()) };
        let (at, field) = match full == narrow {
            true => (position, &fields[position]),
            false => named(narrow, &fields[position].name).ok_or_else(lacks_field)?,
        };
        found.push(at);
        (full, narrow) = (&fields[position].data_type, &field.data_type);
    }
    Ok((found, narrow.clone()))
}

/// Drops the fields of an array of type `from` that `to` lacks.
pub fn trim(array: &ArrayRef, from: &DataType, to: &DataType) -> Result<ArrayRef> {
    let nulls = array.nulls().cloned();
    match (from, to) {
        _ if from == to => Ok(array.clone()),
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let column = |field: &Field| {
                let (at, wide) = named(from, &field.name).ok_or_else(lacks_field)?;
                trim(array.as_struct().column(at), &wide.data_type, &field.data_type)
            };
            arrays::structure(fields.iter().map(column).try_collect()?, nulls, array.len())
        }
        (DataType::Array(from), DataType::Array(to)) => {
            let list = array.as_list::<i32>();
            arrays::list(list.offsets().clone(), trim(list.values(), &from.element, &to.element)?, nulls)
        }
        (DataType::Map(from), DataType::Map(to)) => {
            let map = array.as_map();
            arrays::map(map.offsets().clone(), map.keys().clone(), trim(map.values(), &from.value, &to.value)?, nulls)
        }
        _ => Ok(array.clone()),
    }
}

fn named<'a>(of: &'a DataType, name: &str) -> Option<(usize, &'a Field)> {
    let DataType::Struct(fields) = of else { return None };
    fields.iter().find_position(|field| &*field.name == name)
}

fn lacks_field() -> favilla_common::Error {
    internal("A scan's column names a field that its table lacks")
}
