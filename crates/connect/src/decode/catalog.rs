//! The calls of `spark.catalog`.

use favilla_common::errors::unsupported;
use favilla_common::{DataType, Result};
use favilla_engine::{CatalogRequest as Request, Table};
use favilla_plan::unresolved::catalog::{
    CatalogCommand as Command, Change, Content, CreateTable, Measure, Properties, Show, take_path,
};
use favilla_plan::unresolved::{CacheCommand, Name, PlanId, RelationKind};
use favilla_proto as proto;
use favilla_proto::catalog::CatType;

use super::relation::local;
use super::{Decoder, required, variant_name};
use crate::errors::invalid_request;

impl Decoder<'_> {
    /// `frame` is the client's id of the DataFrame that holds the call's result.
    pub(super) fn catalog_relation(&self, call: proto::Catalog, frame: Option<PlanId>) -> Result<RelationKind> {
        let create = match call.cat_type {
            Some(CatType::CreateTable(create)) => create,
            Some(CatType::CreateExternalTable(proto::CreateExternalTable {
                table_name,
                path,
                source,
                schema,
                options,
            })) => proto::CreateTable { table_name, path, source, description: None, schema, options },
            cat_type => return self.catalog(proto::Catalog { cat_type }).map(local),
        };
        self.context.create_table_once(self.create_table(create)?, frame)
    }

    pub(super) fn catalog(&self, call: proto::Catalog) -> Result<Table> {
        let name = |text: &str| self.object_name(text);
        let database = |text: Option<String>| text.as_deref().map_or(Ok(vec![]), name);
        let table = |database: Option<String>, table: String| {
            database.map_or_else(|| name(&table), |database| Ok(vec![database, table.clone()]))
        };
        // Operators are functions too.
        let function = |database, text: String| table(database, text.clone()).unwrap_or_else(|_| vec![text]);
        self.context.catalog(match required(call.cat_type, "a catalog call")? {
            CatType::CurrentCatalog(_) => Request::CurrentCatalog,
            CatType::ListCatalogs(call) => Request::ListCatalogs { pattern: call.pattern },
            CatType::CurrentDatabase(_) => Request::CurrentDatabase,
            CatType::SetCurrentDatabase(call) => Request::SetCurrentDatabase(name(&call.db_name)?),
            CatType::ListDatabases(call) => Request::ListDatabases { pattern: call.pattern },
            CatType::GetDatabase(call) => Request::GetDatabase(name(&call.db_name)?),
            CatType::DatabaseExists(call) => Request::DatabaseExists(name(&call.db_name)?),
            CatType::ListTables(call) => {
                Request::ListTables { database: database(call.db_name)?, pattern: call.pattern }
            }
            CatType::ListViews(call) => Request::ListViews { database: database(call.db_name)?, pattern: call.pattern },
            CatType::GetTable(call) => Request::GetTable(table(call.db_name, call.table_name)?),
            CatType::TableExists(call) => Request::TableExists(table(call.db_name, call.table_name)?),
            CatType::ListColumns(call) => Request::ListColumns(table(call.db_name, call.table_name)?),
            CatType::DropTempView(call) => Request::DropTempView { name: call.view_name, global: false },
            CatType::DropGlobalTempView(call) => Request::DropTempView { name: call.view_name, global: true },
            CatType::ListFunctions(call) => {
                Request::ListFunctions { database: database(call.db_name)?, pattern: call.pattern }
            }
            CatType::GetFunction(call) => Request::GetFunction(function(call.db_name, call.function_name)),
            CatType::FunctionExists(call) => Request::FunctionExists(function(call.db_name, call.function_name)),
            CatType::IsCached(call) => Request::IsCached(name(&call.table_name)?),
            CatType::UncacheTable(call) => {
                Request::Cache(CacheCommand::Uncache { name: name(&call.table_name)?, if_exists: false })
            }
            CatType::ClearCache(_) => {
                self.client.stored.remove_cached(None);
                Request::Cache(CacheCommand::Clear)
            }
            CatType::CacheTable(call) => {
                let (name, level) = (name(&call.table_name)?, super::cache::level(call.storage_level));
                Request::Cache(CacheCommand::Cache { name, query: None, level, lazy: true })
            }
            CatType::RefreshByPath(call) => Request::RefreshPath(call.path),
            other => return self.context.run_catalog_command(self.catalog_command(other)?),
        })
    }

    /// The statement that a call stands for.
    fn catalog_command(&self, call: CatType) -> Result<Command> {
        let name = |text: &str| self.object_name(text);
        Ok(match call {
            CatType::SetCurrentCatalog(call) => Command::SetCatalog(call.catalog_name),
            CatType::CreateDatabase(call) => {
                let mut properties: Properties = call.properties.into_iter().collect();
                let (comment, location) =
                    (properties.remove("comment").unwrap_or_default(), properties.remove("location"));
                let (name, if_not_exists) = (name(&call.db_name)?, call.if_not_exists);
                Command::CreateDatabase { name, if_not_exists, comment, location, properties }
            }
            CatType::DropDatabase(call) => {
                Command::DropDatabase { name: name(&call.db_name)?, if_exists: call.if_exists, cascade: call.cascade }
            }
            CatType::DropView(call) => {
                Command::Drop { name: name(&call.view_name)?, is_view: true, if_exists: call.if_exists }
            }
            CatType::DropTable(call) => {
                Command::Drop { name: name(&call.table_name)?, is_view: false, if_exists: call.if_exists }
            }
            CatType::RecoverPartitions(call) => {
                let change = Change::Repair { add: true, drop: false };
                Command::Alter { name: name(&call.table_name)?, is_view: false, change }
            }
            CatType::RefreshTable(call) => Command::Refresh(Some(name(&call.table_name)?)),
            CatType::ListPartitions(call) => {
                Command::Show(Show::Partitions { table: name(&call.table_name)?, partition: vec![] })
            }
            CatType::GetTableProperties(call) => {
                Command::Show(Show::Properties { table: name(&call.table_name)?, key: None })
            }
            CatType::GetCreateTableString(call) => {
                Command::Show(Show::CreateTable { table: name(&call.table_name)?, as_serde: call.as_serde })
            }
            CatType::TruncateTable(call) => Command::Truncate { name: name(&call.table_name)?, partition: vec![] },
            CatType::AnalyzeTable(call) => {
                let measure = if call.no_scan { Measure::Bytes } else { Measure::Rows };
                Command::Analyze { name: name(&call.table_name)?, partition: vec![], measure }
            }
            other => return Err(unsupported(format_args!("the catalog call {}", variant_name(&other)))),
        })
    }

    fn create_table(&self, call: proto::CreateTable) -> Result<CreateTable> {
        let content = match call.schema.map(|schema| crate::types::decode(schema, self.config())).transpose()? {
            None => Content::Inferred,
            Some(DataType::Struct(fields)) if fields.is_empty() => Content::Inferred,
            Some(DataType::Struct(fields)) => Content::Columns(self.context.column_definitions(&fields)),
            Some(_) => return Err(invalid_request("a table's schema is not a struct")),
        };
        let mut options: Properties = call.options.into_iter().collect();
        Ok(CreateTable {
            name: self.object_name(&call.table_name)?,
            content,
            format: call.source,
            location: call.path.or(take_path(&mut options)),
            options,
            comment: call.description.filter(|text| !text.is_empty()),
            ..Default::default()
        })
    }

    fn object_name(&self, text: &str) -> Result<Name> {
        favilla_sql::parse_name(text, self.config())
    }
}
