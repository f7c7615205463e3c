//! The calls of `spark.catalog`.

use favilla_common::Result;
use favilla_common::errors::unsupported;
use favilla_engine::{CatalogRequest as Request, Table};
use favilla_proto as proto;
use favilla_proto::catalog::CatType;

use super::{Decoder, required, variant_name};

impl Decoder<'_> {
    pub(super) fn catalog(&self, call: proto::Catalog) -> Result<Table> {
        let name = |text: &str| favilla_sql::parse_name(text, self.config());
        let database = |text: Option<String>| text.as_deref().map(name).transpose();
        let table = |database: Option<String>, table: String| {
            database.map_or_else(|| name(&table), |database| Ok(vec![database, table.clone()]))
        };
        self.context.catalog(match required(call.cat_type, "a catalog call")? {
            CatType::CurrentCatalog(_) => Request::CurrentCatalog,
            CatType::SetCurrentCatalog(call) => Request::SetCurrentCatalog(call.catalog_name),
            CatType::ListCatalogs(call) => Request::ListCatalogs { pattern: call.pattern },
            CatType::CurrentDatabase(_) => Request::CurrentDatabase,
            CatType::SetCurrentDatabase(call) => Request::SetCurrentDatabase(name(&call.db_name)?),
            CatType::ListDatabases(call) => Request::ListDatabases { pattern: call.pattern },
            CatType::GetDatabase(call) => Request::GetDatabase(name(&call.db_name)?),
            CatType::DatabaseExists(call) => Request::DatabaseExists(name(&call.db_name)?),
            CatType::ListTables(proto::ListTables { db_name, pattern })
            | CatType::ListViews(proto::ListViews { db_name, pattern }) => {
                Request::ListTables { database: database(db_name)?, pattern }
            }
            CatType::GetTable(call) => Request::GetTable(table(call.db_name, call.table_name)?),
            CatType::TableExists(call) => Request::TableExists(table(call.db_name, call.table_name)?),
            CatType::ListColumns(call) => Request::ListColumns(table(call.db_name, call.table_name)?),
            CatType::DropTempView(call) => Request::DropTempView { name: call.view_name, global: false },
            CatType::DropGlobalTempView(call) => Request::DropTempView { name: call.view_name, global: true },
            CatType::DropView(call) => Request::DropView { name: name(&call.view_name)?, if_exists: call.if_exists },
            CatType::DropTable(call) => Request::DropView { name: name(&call.table_name)?, if_exists: call.if_exists },
            CatType::ListFunctions(call) => Request::ListFunctions { pattern: call.pattern },
            CatType::GetFunction(call) => Request::GetFunction(call.function_name),
            CatType::FunctionExists(call) => Request::FunctionExists(call.function_name),
            CatType::IsCached(call) => Request::IsCached(name(&call.table_name)?),
            CatType::UncacheTable(call) => Request::Uncache(Some(name(&call.table_name)?)),
            CatType::ClearCache(_) => Request::Uncache(None),
            other => return Err(unsupported(format_args!("the catalog call {}", variant_name(&other)))),
        })
    }
}
