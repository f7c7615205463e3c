//! The identity of a column. Stages after analysis compare ids only, because Spark allows duplicate names.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use favilla_common::{DataType, Field};
use serde::{Deserialize, Serialize};

/// Unique in the process that planned the query.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ColumnId(pub u64);

impl ColumnId {
    pub fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A column as seen from one place in a plan. Two are equal when their ids are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub id: ColumnId,
    pub name: Arc<str>,
    pub data_type: DataType,
    /// Differs between places: a column becomes nullable above an outer join.
    pub nullable: bool,
}

impl Column {
    /// A column with a fresh id.
    pub fn new(name: impl Into<Arc<str>>, data_type: DataType, nullable: bool) -> Self {
        Self { id: ColumnId::fresh(), name: name.into(), data_type, nullable }
    }

    pub fn for_field(field: &Field) -> Self {
        Self::new(field.name.clone(), field.data_type.clone(), field.nullable)
    }

    pub fn field(&self) -> Field {
        Field::new(self.name.clone(), self.data_type.clone(), self.nullable)
    }

    pub fn with_fresh_id(&self) -> Self {
        Self { id: ColumnId::fresh(), ..self.clone() }
    }

    pub fn as_nullable(&self) -> Self {
        Self { nullable: true, ..self.clone() }
    }
}

impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Column {}

impl Hash for Column {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.name, self.id.0)
    }
}
