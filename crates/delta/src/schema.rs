//! Schemas, and the notes that Delta keeps in the metadata of their fields. Names are matched ignoring case.

use favilla_common::{DataType, Field, Fields, Result, names};
use itertools::Itertools;
use serde_json::{Map, Value as Json};

use crate::errors;

pub const GENERATION: &str = favilla_plan::unresolved::delta::GENERATION_KEY;
pub const INVARIANT: &str = "delta.invariants";
pub const IDENTITY_START: &str = "delta.identity.start";
pub(crate) const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
pub(crate) const COLUMN_ID: &str = "delta.columnMapping.id";
const FIELD_ID: &str = "parquet.field.id";

type Notes = Map<String, Json>;

fn notes(field: &Field) -> Notes {
    field.metadata.as_deref().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

pub fn note(field: &Field, key: &str) -> Option<Json> {
    field.metadata.as_deref().filter(|text| text.contains(key)).and_then(|_| notes(field).remove(key))
}

pub fn text_note(field: &Field, key: &str) -> Option<String> {
    note(field, key)?.as_str().map(String::from)
}

pub fn edit_notes(field: &mut Field, edit: impl FnOnce(&mut Notes)) {
    let mut notes = notes(field);
    edit(&mut notes);
    field.metadata = (!notes.is_empty()).then(|| Json::Object(notes).to_string().into());
}

pub fn position(fields: &[Field], name: &str) -> Option<usize> {
    let exact = fields.iter().position(|field| *field.name == *name);
    exact.or_else(|| fields.iter().position(|field| names::same(&field.name, name, false)))
}

/// Changes each field, at any depth and within arrays and maps too. Parents come before their fields.
pub fn rewrite(fields: &[Field], change: &mut dyn FnMut(&mut Field)) -> Fields {
    let rewritten = |field: &Field| {
        let mut field = field.clone();
        change(&mut field);
        Field { data_type: rewrite_within(&field.data_type, change), ..field }
    };
    fields.iter().map(rewritten).collect()
}

fn rewrite_within(data_type: &DataType, change: &mut dyn FnMut(&mut Field)) -> DataType {
    match data_type {
        DataType::Struct(fields) => DataType::Struct(rewrite(fields, change)),
        DataType::Array(array) => DataType::array(rewrite_within(&array.element, change), array.contains_null),
        DataType::Map(map) => {
            DataType::map(rewrite_within(&map.key, change), rewrite_within(&map.value, change), map.value_contains_null)
        }
        other => other.clone(),
    }
}

/// The columns and the fields of their structs, each with its full name. Arrays and maps are not entered.
pub fn descendants(fields: &[Field]) -> Vec<(Vec<String>, &Field)> {
    let mut all = vec![];
    for field in fields {
        let name = vec![field.name.to_string()];
        all.push((name.clone(), field));
        if let DataType::Struct(inner) = &field.data_type {
            all.extend(descendants(inner).into_iter().map(|(rest, field)| ([&name[..], &rest].concat(), field)));
        }
    }
    all
}

/// Without Delta's own notes, as queries show it.
pub fn visible(fields: &[Field]) -> Fields {
    rewrite(fields, &mut |field| {
        if field.metadata.as_deref().is_some_and(|text| text.contains("\"delta.")) {
            edit_notes(field, |notes| notes.retain(|key, _| !key.starts_with("delta.")));
        }
    })
}

/// With NULL allowed everywhere.
pub fn nullable(fields: &[Field]) -> Fields {
    fields.iter().map(|f| Field { data_type: f.data_type.as_nullable(), nullable: true, ..f.clone() }).collect()
}

/// With the names and ids that the files of a table with column mapping use.
pub(crate) fn physical(fields: &[Field]) -> Fields {
    rewrite(fields, &mut |field| {
        field.name = text_note(field, PHYSICAL_NAME).map_or(field.name.clone(), Into::into);
        let id = note(field, COLUMN_ID);
        edit_notes(field, |notes| *notes = id.map(|id| (FIELD_ID.into(), id)).into_iter().collect());
    })
}

/// Whether the files that were written with the physical schema `written` can be read with `wanted`.
pub(crate) fn can_read(written: &[Field], wanted: &[Field]) -> bool {
    fn fits(written: &DataType, wanted: &DataType) -> bool {
        match (written, wanted) {
            (DataType::Struct(written), DataType::Struct(wanted)) => can_read(written, wanted),
            (DataType::Array(written), DataType::Array(wanted)) => fits(&written.element, &wanted.element),
            (DataType::Map(a), DataType::Map(b)) => fits(&a.key, &b.key) && fits(&a.value, &b.value),
            (DataType::Null, _) => true,
            _ => written == wanted || is_narrower(written, wanted),
        }
    }
    written.iter().all(|f| position(wanted, &f.name).is_some_and(|at| fits(&f.data_type, &wanted[at].data_type)))
}

/// Parquet stores these three alike.
fn is_narrower(a: &DataType, b: &DataType) -> bool {
    matches!((a, b), (DataType::Byte, DataType::Short | DataType::Int) | (DataType::Short, DataType::Int))
}

/// What a merge of schemas does with a column that has two types.
#[derive(Clone, Copy, PartialEq)]
pub enum Mismatch {
    Refuse,
    /// The table's type stays, and the data will be cast.
    Cast,
}

/// The table's fields, followed at each level by those that only the data has.
pub fn merge(table: &[Field], data: &[Field], mismatch: Mismatch) -> Result<Fields> {
    let own = table.iter().map(|field| match position(data, &field.name) {
        Some(at) => {
            let data_type = merge_types(&field.name, &field.data_type, &data[at].data_type, mismatch)?;
            Ok(Field { data_type, ..field.clone() })
        }
        None => Ok(field.clone()),
    });
    let added = data.iter().filter(|field| position(table, &field.name).is_none()).cloned().collect_vec();
    own.chain(nullable(&visible(&added)).iter().cloned().map(Ok)).collect()
}

fn merge_types(name: &str, table: &DataType, data: &DataType, mismatch: Mismatch) -> Result<DataType> {
    let inner = |table, data| merge_types(name, table, data, mismatch);
    Ok(match (table, data) {
        (DataType::Struct(table), DataType::Struct(data)) => DataType::Struct(merge(table, data, mismatch)?),
        (DataType::Array(a), DataType::Array(b)) => DataType::array(inner(&a.element, &b.element)?, a.contains_null),
        (DataType::Map(a), DataType::Map(b)) => {
            DataType::map(inner(&a.key, &b.key)?, inner(&a.value, &b.value)?, a.value_contains_null)
        }
        (DataType::Null, _) => data.as_nullable(),
        _ if mismatch == Mismatch::Cast || table == data || *data == DataType::Null || is_narrower(data, table) => {
            table.clone()
        }
        _ if is_narrower(table, data) => data.clone(),
        _ => return Err(errors::types_differ(name, table, data)),
    })
}

pub fn check_distinct(fields: &[Field]) -> Result<()> {
    let repeated = |fields: &[Field]| fields.iter().map(|f| names::fold(&f.name).into_owned()).duplicates().next();
    let mut found = repeated(fields);
    rewrite(fields, &mut |field| {
        if let DataType::Struct(inner) = &field.data_type {
            found = found.take().or_else(|| repeated(inner));
        }
    });
    found.map_or(Ok(()), |name| Err(errors::duplicate_column(name)))
}

/// Refuses what a table cannot hold.
pub(crate) fn check(fields: &[Field], is_mapped: bool) -> Result<()> {
    check_distinct(fields)?;
    let is_unfit = |part: &DataType| match part {
        DataType::Struct(fields) => fields.is_empty(),
        DataType::Null | DataType::Time(_) | DataType::Spatial(..) | DataType::CalendarInterval => true,
        DataType::YearMonthInterval(..) | DataType::DayTimeInterval(..) => true,
        other => other.is_collated(),
    };
    let mut stored = fields.iter().filter(|field| field.data_type != DataType::Null).peekable();
    if stored.peek().is_none() {
        return Err(errors::no_columns());
    } else if let Some(field) = stored.find(|field| field.data_type.contains(&is_unfit)) {
        return Err(errors::unsupported_type(&field.data_type, &*field.name));
    }
    let mut odd = None;
    rewrite(fields, &mut |field| {
        if !is_mapped && field.name.contains([' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '=']) {
            odd.get_or_insert(field.name.clone());
        }
    });
    odd.map_or(Ok(()), |name| Err(errors::invalid_column_name(names::quote(&name))))
}
