//! The calls of `spark.catalog` that have no SQL statement with the same result.

use favilla_common::{DataType, Field, Result, Value};
use favilla_plan::unresolved::catalog::{ColumnDefinition, CreateTable};
use favilla_plan::unresolved::{CacheCommand, Name, PlanId, RelationKind};
use itertools::Itertools;

use super::names::Object;
use super::{CATALOG, function_names, manual, matching};
use crate::table::{flag, optional_text, text};
use crate::{Context, Table};

/// An empty `database` is the current one.
pub enum CatalogRequest {
    CurrentCatalog,
    ListCatalogs { pattern: Option<String> },
    CurrentDatabase,
    SetCurrentDatabase(Name),
    ListDatabases { pattern: Option<String> },
    GetDatabase(Name),
    DatabaseExists(Name),
    ListTables { database: Name, pattern: Option<String> },
    ListViews { database: Name, pattern: Option<String> },
    GetTable(Name),
    TableExists(Name),
    ListColumns(Name),
    DropTempView { name: String, global: bool },
    ListFunctions { database: Name, pattern: Option<String> },
    GetFunction(Name),
    FunctionExists(Name),
    IsCached(Name),
    Cache(CacheCommand),
    RefreshPath(String),
}

impl Context {
    pub fn catalog(&self, request: CatalogRequest) -> Result<Table> {
        use CatalogRequest::*;
        match request {
            CurrentCatalog => Table::strings("value", [CATALOG]),
            ListCatalogs { pattern } => {
                let rows = matching([CATALOG], &pattern).into_iter().map(|name| vec![name.into(), Value::Null]);
                Table::new([text("name"), optional_text("description")], rows)
            }
            CurrentDatabase => Table::strings("value", [self.current_database()]),
            SetCurrentDatabase(name) => self.use_database(&name).and_then(|()| Table::empty()),
            ListDatabases { pattern } => self.databases(self.database_names(&pattern)?),
            GetDatabase(name) => self.databases(vec![self.existing_database(&name)?]),
            DatabaseExists(name) => exists(self.existing_database(&name)),
            ListTables { database, pattern } => tables(self.list_objects(&database, &pattern)?),
            ListViews { database, pattern } => tables(self.list_view_objects(&database, &pattern)?),
            GetTable(name) => tables(vec![self.object(&name)?]),
            TableExists(name) => exists(self.object(&name)),
            ListColumns(name) => columns(&self.object(&name)?),
            DropTempView { name, global } => {
                let database = if global { self.global_database() } else { String::new() };
                let full_name = [&database, &name].into_iter().filter(|part| !part.is_empty()).cloned().collect_vec();
                if self.is_temporary(&full_name) {
                    self.forget_cached(&full_name);
                }
                Table::boolean(
                    self.change_temporary_views(&database, |views| views.remove(&self.fold(&name))).is_some(),
                )
            }
            ListFunctions { database, pattern } => self.functions(self.listed_functions(&database, &pattern)?),
            GetFunction(name) => self.functions(vec![name]),
            FunctionExists(name) => exists(self.function_row(&name)),
            IsCached(name) => Table::boolean(self.is_cached(&name)?),
            Cache(command) => self.run_cache_command(command).and_then(|()| Table::empty()),
            RefreshPath(path) => {
                self.refresh_cached_path(&path);
                self.shared().changed();
                Table::empty()
            }
        }
    }

    /// The client sends the call again with each use of the DataFrame that it returns, `frame`, which reads the table.
    pub fn create_table_once(&self, table: CreateTable, frame: Option<PlanId>) -> Result<RelationKind> {
        let name = self.permanent_key(&table.name)?.parts();
        if frame.is_none_or(|frame| !self.session.created_frames.lock().contains(&frame)) {
            self.create_table(table)?;
            self.session.created_frames.lock().extend(frame);
        }
        Ok(RelationKind::Table { name, options: Default::default() })
    }

    fn databases(&self, names: Vec<String>) -> Result<Table> {
        let row = |name: String| {
            let database = self.database(&name)?;
            Ok([name, CATALOG.into(), database.comment, database.location].map(Value::from).into())
        };
        let rows = names.into_iter().map(row).collect::<Result<Vec<_>>>()?;
        Table::new(["name", "catalog", "description", "locationUri"].map(text), rows)
    }

    fn listed_functions(&self, database: &[String], pattern: &Option<String>) -> Result<Vec<Name>> {
        let database =
            if database.is_empty() { self.current_database().into() } else { self.existing_database(database)? };
        let mut defined = self.sql_function_names(&database)?;
        defined.retain(|name| !matching(name.last().map(String::as_str), pattern).is_empty());
        Ok(function_names(pattern).into_iter().map(|name| vec![name.into()]).chain(defined).collect())
    }

    fn functions(&self, names: Vec<Name>) -> Result<Table> {
        Table::new(
            object_fields("className"),
            names.iter().map(|name| self.function_row(name)).collect::<Result<Vec<_>>>()?,
        )
    }

    fn function_row(&self, name: &[String]) -> Result<Vec<Value>> {
        if let Some(python) = self.find_python_function(name, false).or_else(|| self.find_python_function(name, true)) {
            return Ok(vec![
                (*python.name).into(),
                Value::Null,
                Value::Null,
                "N/A.".into(),
                "python".into(),
                true.into(),
            ]);
        } else if let Some(defined) = self.find_sql_function(name)? {
            let (own, qualifier) = (defined.name.last().cloned(), defined.name.get(1).map(String::as_str));
            let namespace = qualifier.map(|database| Value::Array([database.into()].into()));
            let described = [
                own.into(),
                qualifier.map(|_| CATALOG).into(),
                namespace.into(),
                defined.declaration.comment.clone().into(),
            ];
            return Ok(described.into_iter().chain(["sql".into(), qualifier.is_none().into()]).collect());
        }
        let name = name.join(".");
        let usage = manual(&name)?.0;
        Ok(vec![name.into(), Value::Null, Value::Null, usage.into(), "builtin".into(), true.into()])
    }
}

/// Whether a look-up found anything. A refusal, or a catalog that cannot be read, stays an error.
fn exists<T>(found: Result<T>) -> Result<Table> {
    match found {
        Err(error) if error.condition.starts_with("FAVILLA_") => Err(error),
        found => Table::boolean(found.is_ok()),
    }
}

fn tables(objects: Vec<Object>) -> Result<Table> {
    let row = |Object { key, entry, temporary }: Object| {
        let namespace =
            Value::Array(Some(key.database).filter(|name| !name.is_empty()).into_iter().map(Value::from).collect());
        let (catalog, kind) = if temporary.is_some() { (None, "TEMPORARY") } else { (Some(CATALOG), entry.kind()) };
        vec![
            key.name.into(),
            catalog.into(),
            namespace,
            entry.comment.clone().into(),
            kind.into(),
            temporary.is_some().into(),
        ]
    };
    Table::new(object_fields("tableType"), objects.into_iter().map(row))
}

fn columns(object: &Object) -> Result<Table> {
    let storage = object.entry.storage().cloned().unwrap_or_default();
    let buckets = storage.buckets.map(|buckets| buckets.columns).unwrap_or_default();
    let roles = [storage.partition_columns, buckets, storage.cluster_by];
    let row = |column: &ColumnDefinition| {
        let data_type = column.data_type.without_char_lengths().to_string();
        let described =
            [column.name.clone().into(), column.comment.clone().into(), data_type.into(), column.nullable.into()];
        described.into_iter().chain(roles.iter().map(|names| names.contains(&column.name).into())).collect()
    };
    let described = [text("name"), optional_text("description"), text("dataType")];
    let flags = ["nullable", "isPartition", "isBucket", "isCluster"].map(flag);
    Table::new(described.into_iter().chain(flags).collect_vec(), object.entry.columns.iter().map(row))
}

/// The columns that describe a table or a function.
fn object_fields(kind: &str) -> [Field; 6] {
    let namespace = Field::new("namespace", DataType::array(DataType::String, true), true);
    [text("name"), optional_text("catalog"), namespace, optional_text("description"), text(kind), flag("isTemporary")]
}
