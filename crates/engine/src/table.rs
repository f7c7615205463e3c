//! Rows that a command returns.

use favilla_common::value::batch_of;
use favilla_common::{DataType, Field, Fields, Result, Value};
use favilla_plan::LocalData;
use favilla_plan::unresolved::{Relation, RelationKind};

pub struct Table {
    pub schema: Fields,
    pub data: LocalData,
}

impl Table {
    pub(crate) fn new(schema: impl Into<Fields>, rows: impl IntoIterator<Item = Vec<Value>>) -> Result<Self> {
        let schema = schema.into();
        let batch = batch_of(&schema, &rows.into_iter().collect::<Vec<_>>())?;
        Ok(Self { schema, data: LocalData([batch].into()) })
    }

    /// No columns and no rows.
    pub(crate) fn empty() -> Result<Self> {
        Self::new([], [])
    }

    /// One string column that is never NULL.
    pub(crate) fn strings(column: &str, values: impl IntoIterator<Item: Into<Value>>) -> Result<Self> {
        Self::new([text(column)], values.into_iter().map(|value| vec![value.into()]))
    }

    pub(crate) fn boolean(value: bool) -> Result<Self> {
        Self::new([flag("value")], [vec![value.into()]])
    }
}

impl From<Table> for Relation {
    fn from(Table { schema, data }: Table) -> Self {
        RelationKind::Local { schema, data }.into()
    }
}

pub(crate) fn text(name: &str) -> Field {
    Field::new(name, DataType::String, false)
}

pub(crate) fn optional_text(name: &str) -> Field {
    Field::new(name, DataType::String, true)
}

pub(crate) fn flag(name: &str) -> Field {
    Field::new(name, DataType::Boolean, false)
}
