//! Commands about databases, tables and views. SQL, `spark.catalog` and the DataFrame writers all become these.

use std::collections::BTreeMap;

use favilla_common::collation::Collation;
use favilla_common::{DataType, Options};
use serde::{Deserialize, Serialize};

use super::{Expr, Name, Relation};
use crate::{ReadRequest, SaveMode};

favilla_common::settings! {
    /// What `current_database()` gives. The engine sets it for each analysis; change it with `USE`.
    CURRENT_DATABASE: String = "default", key = "spark.favilla.currentDatabase", Startup;
}

pub type Properties = BTreeMap<String, String>;

/// `PARTITION (a = 1, b)`: each column with its constant, if it has one.
pub type PartitionSpec = Vec<(String, Option<Expr>)>;

#[derive(Clone, Debug)]
pub enum CatalogCommand {
    CreateDatabase {
        name: Name,
        if_not_exists: bool,
        comment: String,
        location: Option<String>,
        properties: Properties,
    },
    AlterDatabase {
        name: Name,
        change: DatabaseChange,
    },
    DropDatabase {
        name: Name,
        if_exists: bool,
        cascade: bool,
    },
    Use(Name),
    SetCatalog(String),
    CreateTable(CreateTable),
    /// `is_view` says which of `ALTER TABLE` and `ALTER VIEW` was written.
    Alter {
        name: Name,
        is_view: bool,
        change: Change,
    },
    Drop {
        name: Name,
        is_view: bool,
        if_exists: bool,
    },
    CreateView(CreateView),
    /// `CREATE TEMPORARY VIEW .. USING`.
    CreateFileView {
        name: Name,
        global: bool,
        replace: bool,
        files: ReadRequest,
    },
    /// One insert, or several over one `FROM`.
    Insert(Vec<Insert>),
    Truncate {
        name: Name,
        partition: PartitionSpec,
    },
    Analyze {
        name: Name,
        partition: PartitionSpec,
        measure: Measure,
    },
    AnalyzeTables {
        database: Name,
        measure: Measure,
    },
    /// Of a table, or of the files at some path.
    Refresh(Option<Name>),
    /// Such as `UPDATE`: what tables of plain files cannot do.
    Unavailable {
        name: Name,
        operation: String,
    },
    /// Something that needs Hive's support, such as `LOAD DATA`.
    NeedsHive(String),
    Show(Show),
    Describe(Describe),
    Delta(Box<super::delta::DeltaCommand>),
}

#[derive(Clone, Debug)]
pub enum DatabaseChange {
    Comment(String),
    Location(String),
    SetProperties(Properties),
    UnsetProperties(Vec<String>),
}

/// A column of a table or a view. Its type keeps the lengths of `char` and `varchar`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ColumnDefinition {
    pub name: String,
    pub data_type: DataType,
    pub nullable: bool,
    pub comment: Option<String>,
    /// The SQL text of the value that an insert supplies.
    pub default: Option<String>,
    /// The SQL text of the constant that is read from files which lack the column.
    pub when_absent: Option<String>,
    /// The rest of a field's metadata, as a JSON object.
    pub metadata: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buckets {
    pub count: usize,
    pub columns: Vec<String>,
    pub sort_columns: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct CreateTable {
    pub name: Name,
    pub mode: SaveMode,
    pub content: Content,
    pub format: Option<String>,
    pub options: Properties,
    pub location: Option<String>,
    pub partition_by: Vec<String>,
    pub buckets: Option<Buckets>,
    pub cluster_by: Vec<String>,
    pub default_collation: Option<Collation>,
    pub comment: Option<String>,
    pub properties: Properties,
}

#[derive(Clone, Debug, Default)]
pub enum Content {
    /// The columns are those of the files at the location.
    #[default]
    Inferred,
    Columns(Vec<ColumnDefinition>),
    Query(Relation),
    Like(Name),
}

#[derive(Clone, Debug)]
pub struct CreateView {
    pub name: Name,
    pub scope: ViewScope,
    /// `Overwrite` for `OR REPLACE`, and `Ignore` for `IF NOT EXISTS`.
    pub mode: SaveMode,
    /// Names and comments; empty to take the query's.
    pub columns: Vec<(String, Option<String>)>,
    pub comment: Option<String>,
    pub properties: Properties,
    pub binding: Option<Binding>,
    pub default_collation: Option<Collation>,
    pub query: Relation,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ViewScope {
    Session,
    Global,
    Permanent,
}

/// What a view does when the columns of its query have changed since it was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Binding {
    /// Keeps its types, if no value can be lost.
    Binding,
    /// Keeps its types, with a cast.
    Compensation,
    /// Takes the new types.
    TypeEvolution,
    /// Takes the new columns.
    Evolution,
}

#[derive(Clone, Debug)]
pub enum Change {
    Rename(Name),
    Comment(Option<String>),
    DefaultCollation(Collation),
    SetProperties(Properties),
    UnsetProperties(Vec<String>),
    AddColumns(Vec<ColumnDefinition>),
    AlterColumns(Vec<(Name, ColumnChange)>),
    ClusterBy(Vec<String>),
    SetOptions {
        partition: PartitionSpec,
        has_serde: bool,
        options: Properties,
    },
    SetLocation {
        partition: PartitionSpec,
        location: String,
    },
    AddPartitions {
        partitions: Vec<(PartitionSpec, Option<String>)>,
        if_not_exists: bool,
    },
    DropPartitions {
        partitions: Vec<PartitionSpec>,
        if_exists: bool,
    },
    RenamePartition {
        from: PartitionSpec,
        to: PartitionSpec,
    },
    /// Makes the catalog's partitions follow the folders.
    Repair {
        add: bool,
        drop: bool,
    },
    Query {
        query: Relation,
        text: String,
    },
    Binding(Binding),
}

#[derive(Clone, Debug, Default)]
pub struct ColumnChange {
    pub data_type: Option<DataType>,
    pub comment: Option<Option<String>>,
    pub default: Option<Option<String>>,
    pub allows_null: bool,
}

#[derive(Clone, Debug)]
pub struct Insert {
    pub target: InsertTarget,
    pub query: Relation,
}

#[derive(Clone, Debug)]
pub enum InsertTarget {
    Table(TableInsert),
    /// `INSERT OVERWRITE DIRECTORY`.
    Folder {
        path: String,
        format: String,
        options: Options,
    },
}

#[derive(Clone, Debug, Default)]
pub struct TableInsert {
    pub name: Name,
    pub overwrite: bool,
    pub partition: PartitionSpec,
    pub if_partition_is_new: bool,
    /// The table's columns that the query fills, or empty.
    pub columns: Vec<String>,
    pub by_name: bool,
    pub options: Options,
}

/// What `ANALYZE` finds out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Measure {
    Bytes,
    Rows,
    /// All of them, if none is named.
    Columns(Vec<String>),
}

/// An empty `database` is the current one.
#[derive(Clone, Debug)]
pub enum Show {
    Catalogs { pattern: Option<String> },
    Collations { pattern: Option<String> },
    CurrentDatabase,
    Databases { parent: Name, pattern: Option<String> },
    Tables { database: Name, pattern: Option<String> },
    TableDetails { database: Name, pattern: String, partition: PartitionSpec },
    Views { database: Name, pattern: Option<String> },
    Columns { table: Name, database: Name },
    Partitions { table: Name, partition: PartitionSpec },
    Properties { table: Name, key: Option<String> },
    CreateTable { table: Name, as_serde: bool },
}

#[derive(Clone, Debug)]
pub enum Describe {
    Database { name: Name, extended: bool },
    Query(Relation),
    Table { name: Name, extended: bool, partition: PartitionSpec, json: bool },
    Column { table: Name, column: Name, extended: bool },
}

/// Removes the option `path`, in any case.
pub fn take_path(options: &mut Properties) -> Option<String> {
    options.extract_if(.., |key, _| key.eq_ignore_ascii_case("path")).last().map(|(_, path)| path)
}

impl ColumnDefinition {
    pub fn new(name: impl Into<String>, data_type: DataType) -> Self {
        let name = name.into();
        Self { name, data_type, nullable: true, comment: None, default: None, when_absent: None, metadata: None }
    }
}

impl CatalogCommand {
    /// The query that the command reads. Of several inserts it is the first one's.
    pub fn query_mut(&mut self) -> Option<&mut Relation> {
        match self {
            Self::CreateTable(CreateTable { content: Content::Query(query), .. })
            | Self::CreateView(CreateView { query, .. })
            | Self::Alter { change: Change::Query { query, .. }, .. }
            | Self::Describe(Describe::Query(query)) => Some(query),
            Self::Insert(inserts) => inserts.first_mut().map(|insert| &mut insert.query),
            Self::Delta(command) => command.query_mut(),
            _ => None,
        }
    }
}
