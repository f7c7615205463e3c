//! What the catalog knows about a database, a table or a view: plain data, which a store can keep anywhere.
//!
//! Users' catalogs hold these as JSON, so a new field needs a default, and any other change a migration.

use std::collections::BTreeMap;

use favilla_common::collation::Collation;
use favilla_plan::unresolved::Name;
use favilla_plan::unresolved::catalog::{Binding, Buckets, ColumnDefinition, Properties};
use serde::{Deserialize, Serialize};

use super::{CATALOG, spelling};

/// Names are in lower case unless they are case-sensitive. A session's temporary view has an empty database.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    pub database: String,
    pub name: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Database {
    pub comment: String,
    pub location: String,
    /// The folder that was made for the database. It goes with the database if it is empty by then.
    pub own_folder: Option<String>,
    pub properties: Properties,
}

/// A table or a view.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    /// A table's partition columns come last.
    #[serde(with = "spelling::columns")]
    pub columns: Vec<ColumnDefinition>,
    pub comment: Option<String>,
    pub properties: Properties,
    #[serde(with = "spelling::collation")]
    pub default_collation: Option<Collation>,
    pub created_seconds: i64,
    pub body: Body,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Body {
    Table(Storage),
    View(ViewText),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Storage {
    pub format: String,
    pub options: Properties,
    pub location: String,
    /// The folder that was made for a managed table: the only one that goes with it, wherever `location` points.
    pub own_folder: Option<String>,
    pub partition_columns: Vec<String>,
    /// By their values, as a folder spells them without escapes. Folders that are not listed here are not read.
    #[serde(with = "pairs")]
    pub partitions: BTreeMap<Vec<String>, Partition>,
    pub buckets: Option<Buckets>,
    pub cluster_by: Vec<String>,
    pub statistics: Option<Statistics>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Partition {
    /// `None` for the folder below the table that the values name.
    pub location: Option<String>,
    pub created_seconds: i64,
    pub statistics: Option<Statistics>,
}

/// What `ANALYZE` found. It is only shown: plans take their estimates from the files.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Statistics {
    pub bytes: u64,
    pub rows: Option<i64>,
    /// For each column, the text of each of its measures.
    pub columns: BTreeMap<String, Vec<Option<String>>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ViewText {
    /// Empty for a temporary view that no SQL defines.
    pub text: String,
    /// The database in which the query's names are looked up.
    pub database: String,
    /// The settings under which the query was written.
    pub settings: Properties,
    /// The name that each column has in the query.
    pub query_columns: Vec<String>,
    /// Whether the view gave its columns names of its own.
    pub renames: bool,
    /// `None` where no mode applies, which acts as `Binding` does.
    pub binding: Option<Binding>,
}

impl Key {
    pub fn new(database: impl Into<String>, name: impl Into<String>) -> Self {
        Self { database: database.into(), name: name.into() }
    }

    /// The full name of a permanent object.
    pub fn parts(&self) -> Name {
        vec![CATALOG.into(), self.database.clone(), self.name.clone()]
    }
}

impl Entry {
    pub fn new(columns: Vec<ColumnDefinition>, body: Body) -> Self {
        Self {
            columns,
            comment: None,
            properties: Properties::new(),
            default_collation: None,
            created_seconds: now(),
            body,
        }
    }

    pub fn storage(&self) -> Option<&Storage> {
        if let Body::Table(storage) = &self.body { Some(storage) } else { None }
    }

    pub fn storage_mut(&mut self) -> Option<&mut Storage> {
        if let Body::Table(storage) = &mut self.body { Some(storage) } else { None }
    }

    pub fn kind(&self) -> &'static str {
        match self.storage() {
            None => "VIEW",
            Some(Storage { own_folder: Some(_), .. }) => "MANAGED",
            Some(_) => "EXTERNAL",
        }
    }

    /// The data columns and the partition columns.
    pub fn split_columns(&self) -> (&[ColumnDefinition], &[ColumnDefinition]) {
        self.columns.split_at(self.columns.len() - self.storage().map_or(0, |storage| storage.partition_columns.len()))
    }
}

impl Partition {
    pub fn new(location: Option<String>) -> Self {
        Self { location, created_seconds: now(), statistics: None }
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// A map as a list of pairs, because formats such as JSON have only strings for keys.
mod pairs {
    use super::*;

    type Map = BTreeMap<Vec<String>, Partition>;

    pub fn serialize<S: serde::Serializer>(map: &Map, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(map)
    }

    pub fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Map, D::Error> {
        Vec::deserialize(deserializer).map(Map::from_iter)
    }
}
