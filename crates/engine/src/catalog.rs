//! The catalog, which holds temporary views and the built-in functions, and the calls of `spark.catalog`.

use favilla_analyzer::View;
use favilla_common::errors::{table_not_found, unsupported};
use favilla_common::settings::CASE_SENSITIVE;
use favilla_common::{DataType, Field, Fields, Options, Result, Value, names};
use favilla_functions::Definition;
use favilla_plan::unresolved::{Name, RelationKind};
use itertools::Itertools;
use regex::RegexBuilder;

use crate::settings::{CATALOG_KIND, CatalogKind, GLOBAL_DATABASE, WAREHOUSE};
use crate::table::{flag, optional_text, text};
use crate::views::Views;
use crate::{Context, Table, errors};

const CATALOG: &str = "spark_catalog";
pub(crate) const DATABASE: &str = "default";

pub enum CatalogRequest {
    CurrentCatalog,
    SetCurrentCatalog(String),
    ListCatalogs {
        pattern: Option<String>,
    },
    CurrentDatabase,
    SetCurrentDatabase(Name),
    ListDatabases {
        pattern: Option<String>,
    },
    GetDatabase(Name),
    DatabaseExists(Name),
    ListTables {
        database: Option<Name>,
        pattern: Option<String>,
    },
    GetTable(Name),
    TableExists(Name),
    ListColumns(Name),
    DropTempView {
        name: String,
        global: bool,
    },
    DropView {
        name: Name,
        if_exists: bool,
    },
    ListFunctions {
        pattern: Option<String>,
    },
    GetFunction(String),
    FunctionExists(String),
    IsCached(Name),
    /// Drops cached data, of one table or all. Nothing is ever cached.
    Uncache(Option<Name>),
}

/// Where a temporary view is kept.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ViewKey {
    pub global: bool,
    pub name: String,
}

impl Context {
    pub fn catalog(&self, request: CatalogRequest) -> Result<Table> {
        use CatalogRequest::*;
        match &request {
            ListDatabases { .. } | ListTables { .. } => self.refuse_metastore()?,
            SetCurrentDatabase(name) | GetDatabase(name) | DatabaseExists(name) if check_database(name).is_err() => {
                self.refuse_metastore()?
            }
            GetTable(name) | TableExists(name) if self.existing_view(name).is_err() => self.refuse_metastore()?,
            _ => {}
        }
        match request {
            CurrentCatalog => Table::strings("value", [CATALOG]),
            SetCurrentCatalog(name) if name.eq_ignore_ascii_case(CATALOG) => Table::empty(),
            SetCurrentCatalog(name) => Err(errors::catalog_not_found(name)),
            ListCatalogs { pattern } => {
                let rows = matching([CATALOG], &pattern).into_iter().map(|name| vec![name.into(), Value::Null]);
                Table::new([text("name"), optional_text("description")], rows)
            }
            CurrentDatabase => Table::strings("value", [DATABASE]),
            SetCurrentDatabase(name) => check_database(&name).and_then(|()| Table::empty()),
            ListDatabases { pattern } => self.databases(&pattern),
            GetDatabase(name) => check_database(&name).and_then(|()| self.databases(&None)),
            DatabaseExists(name) => Table::boolean(check_database(&name).is_ok()),
            ListTables { database, pattern } => self.tables(self.list_views(&database, &pattern)?),
            GetTable(name) => self.tables(vec![self.existing_view(&name)?]),
            TableExists(name) => Table::boolean(self.existing_view(&name).is_ok()),
            ListColumns(name) => columns(&self.view_schema(name)?),
            DropTempView { name, global } => {
                let key = self.key(&name, global);
                Table::boolean(self.change_views(global, |views| views.remove(&key.name)))
            }
            DropView { name, if_exists } => self.drop_view(&name, if_exists),
            ListFunctions { pattern } => functions(function_names(&pattern)),
            GetFunction(name) => function(&name).and_then(|_| functions(vec![&name])),
            FunctionExists(name) => Table::boolean(function(&name).is_ok()),
            IsCached(name) => self.existing_view(&name).and_then(|_| Table::boolean(false)),
            Uncache(name) => name.map(|name| self.existing_view(&name)).transpose().and_then(|_| Table::empty()),
        }
    }

    pub fn create_view(&self, name: &Name, global: bool, replace: bool, view: View) -> Result<()> {
        let key = self.new_view_key(name, global)?;
        self.change_views(global, |views| {
            if !replace && views.get(&key.name).is_some() {
                return Err(errors::view_exists(&key.name));
            }
            views.insert(key.name, view);
            Ok(())
        })
    }

    /// A program that expects Hive's tables must not be told that there are none.
    pub(crate) fn refuse_metastore(&self) -> Result<()> {
        match self.config().get(CATALOG_KIND) {
            CatalogKind::Hive => Err(unsupported("the tables and databases of a Hive metastore")),
            CatalogKind::InMemory => Ok(()),
        }
    }

    pub(crate) fn new_view_key(&self, name: &Name, global: bool) -> Result<ViewKey> {
        let (last, qualifier) = name.split_last().expect("a name has a part");
        match self.view_key(name) {
            Some(key) if !key.global => Ok(ViewKey { global, ..key }),
            _ => Err(errors::qualified_temp_view("VIEW", last, qualifier)),
        }
    }

    pub(crate) fn drop_view(&self, name: &Name, if_exists: bool) -> Result<Table> {
        let remove = |key: ViewKey| self.change_views(key.global, |views| views.remove(&key.name));
        if self.view_key(name).is_some_and(remove) || if_exists { Table::empty() } else { Err(table_not_found(name)) }
    }

    /// Where a view of this name would be, if the name can be a temporary view's.
    pub(crate) fn view_key(&self, name: &Name) -> Option<ViewKey> {
        let (last, qualifier) = name.split_last()?;
        let global = self.is_global_database(qualifier);
        let local =
            qualifier.is_empty() || is_named(qualifier, &["session"]) || is_named(qualifier, &["system", "session"]);
        (global || local).then(|| self.key(last, global))
    }

    pub(crate) fn views(&self, global: bool) -> &Views {
        if global { &self.global_views } else { &self.state.views }
    }

    /// Spark lists the session's views with those of any database.
    pub(crate) fn list_views(&self, database: &Option<Name>, pattern: &Option<String>) -> Result<Vec<ViewKey>> {
        let scopes: &[bool] = match database {
            Some(name) if self.is_global_database(name) => &[true, false],
            Some(name) => check_database(name).map(|()| &[false])?,
            None => &[false],
        };
        let keys =
            |global| matching(self.views(global).keys(), pattern).into_iter().map(move |name| self.key(name, global));
        Ok(scopes.iter().copied().flat_map(keys).collect())
    }

    pub(crate) fn view_schema(&self, name: Name) -> Result<Fields> {
        Ok(self.analyze(&RelationKind::Table { name, options: Options::default() }.into())?.schema())
    }

    pub(crate) fn namespace(&self, key: &ViewKey) -> Option<String> {
        key.global.then(|| self.config().get(GLOBAL_DATABASE))
    }

    fn key(&self, name: &str, global: bool) -> ViewKey {
        ViewKey { global, name: if self.config().get(CASE_SENSITIVE) { name.into() } else { names::fold(name).into() } }
    }

    fn is_global_database(&self, name: &[String]) -> bool {
        is_named(name, &[&self.config().get(GLOBAL_DATABASE)])
    }

    fn existing_view(&self, name: &Name) -> Result<ViewKey> {
        self.view_key(name)
            .filter(|key| self.views(key.global).get(&key.name).is_some())
            .ok_or_else(|| table_not_found(name))
    }

    fn change_views<T>(&self, global: bool, change: impl FnOnce(&mut Views) -> T) -> T {
        if global {
            change(&mut self.session.engine.global_views.lock())
        } else {
            change(&mut self.session.state.lock().views)
        }
    }

    fn databases(&self, pattern: &Option<String>) -> Result<Table> {
        let warehouse = self.config().get(WAREHOUSE);
        let location = match std::path::absolute(&warehouse) {
            Ok(path) if !warehouse.contains(':') => format!("file:{}", path.display()),
            _ => warehouse,
        };
        let row = |name: &str| [name, CATALOG, "default database", &location].map(Value::from).into();
        Table::new(
            ["name", "catalog", "description", "locationUri"].map(text),
            matching([DATABASE], pattern).into_iter().map(row),
        )
    }

    fn tables(&self, views: Vec<ViewKey>) -> Result<Table> {
        let row = |key: ViewKey| {
            let namespace = Value::Array(self.namespace(&key).into_iter().map(Value::from).collect());
            vec![key.name.into(), Value::Null, namespace, Value::Null, "TEMPORARY".into(), true.into()]
        };
        Table::new(object_fields("tableType"), views.into_iter().map(row))
    }
}

fn is_named(name: &[String], parts: &[&str]) -> bool {
    name.len() == parts.len() && name.iter().zip(parts).all(|(a, b)| a.eq_ignore_ascii_case(b))
}

pub(crate) fn check_database(name: &Name) -> Result<()> {
    if [&[DATABASE][..], &[CATALOG], &[CATALOG, DATABASE]].iter().any(|known| is_named(name, known)) {
        return Ok(());
    }
    let catalog = (name.len() == 1).then_some(CATALOG);
    Err(errors::database_not_found(catalog.into_iter().chain(name.iter().map(String::as_str))))
}

/// The names that match one of the pattern's `|`-separated regexes, in which `*` is any text. Spark skips invalid ones.
pub(crate) fn matching<'a>(names: impl IntoIterator<Item = &'a str>, pattern: &Option<String>) -> Vec<&'a str> {
    let compile = |part: &str| {
        RegexBuilder::new(&format!("^(?:{})$", part.replace('*', ".*"))).case_insensitive(true).build().ok()
    };
    let regexes = pattern.as_deref().unwrap_or("*").trim().split('|').filter_map(compile).collect_vec();
    names.into_iter().filter(|name| regexes.iter().any(|regex| regex.is_match(name))).sorted().dedup().collect()
}

pub(crate) fn function(name: &str) -> Result<&'static Definition> {
    favilla_functions::lookup(name).ok_or_else(|| favilla_functions::unknown_function(&[name]))
}

/// How to use a function, and its examples.
pub(crate) fn manual(function: &Definition) -> (String, &'static str) {
    let (summary, examples) = function.doc.split_once("```sql").unwrap_or((function.doc, ""));
    let signatures = Some(function.signatures().join("; ")).filter(|text| !text.is_empty());
    let usage =
        format!("{} - {}", signatures.as_deref().unwrap_or(function.name), summary.split_whitespace().join(" "));
    (usage, examples.trim_end().trim_end_matches('`').trim())
}

pub(crate) fn function_names(pattern: &Option<String>) -> Vec<&'static str> {
    matching(favilla_functions::definitions().map(|definition| definition.name), pattern)
}

pub(crate) fn comment(field: &Field) -> Value {
    let metadata = field.metadata.as_ref().and_then(|text| serde_json::from_str::<serde_json::Value>(text).ok());
    metadata.as_ref().and_then(|json| json["comment"].as_str()).into()
}

fn functions(names: Vec<&str>) -> Result<Table> {
    let row = |name: &str| {
        let usage = manual(function(name)?).0;
        Ok(vec![name.into(), Value::Null, Value::Null, usage.into(), "builtin".into(), true.into()])
    };
    Table::new(object_fields("className"), names.into_iter().map(row).collect::<Result<Vec<_>>>()?)
}

fn columns(schema: &Fields) -> Result<Table> {
    let described = [text("name"), optional_text("description"), text("dataType")];
    let flags = ["nullable", "isPartition", "isBucket", "isCluster"].map(flag);
    let row = |field: &Field| {
        let described = [Value::from(&*field.name), comment(field), field.data_type.to_string().into()];
        described.into_iter().chain([field.nullable, false, false, false].map(Value::from)).collect()
    };
    Table::new(described.into_iter().chain(flags).collect_vec(), schema.iter().map(row))
}

/// The columns that describe a table or a function.
fn object_fields(kind: &str) -> [Field; 6] {
    let namespace = Field::new("namespace", DataType::array(DataType::String, true), true);
    [text("name"), optional_text("catalog"), namespace, optional_text("description"), text(kind), flag("isTemporary")]
}
