//! Creates, finds and drops SQL functions. A permanent one belongs to a database, and a temporary one to the session.

use std::sync::Arc;

use favilla_analyzer::routines::{SqlFunction, check_function};
use favilla_common::errors::limit_exceeded;
use favilla_common::{Result, names};
use favilla_functions::lookup;
use favilla_plan::unresolved::Name;
use favilla_plan::unresolved::routine::FunctionDeclaration;
use itertools::Itertools;

use super::{SessionRoutines, errors, is_session};
use crate::Context;
use crate::catalog::Key;

const CATALOG: &str = "spark_catalog";

/// How long a chain of functions that call one another may be.
const MAX_CALL_DEPTH: usize = 100;

fn split(name: &[String]) -> (&[String], String) {
    name.split_last().map_or((name, String::new()), |(last, qualifier)| (qualifier, names::fold(last).into()))
}

/// The built-in function that a name means.
pub(super) fn builtin(name: &[String]) -> Option<String> {
    let (qualifier, own) = split(name);
    (qualifier.is_empty() || is_builtin_qualifier(qualifier)).then_some(own).filter(|own| lookup(own).is_some())
}

fn is_builtin_qualifier(qualifier: &[String]) -> bool {
    ["builtin", "system.builtin"].contains(&&*qualifier.join(".").to_lowercase())
}

impl Context {
    pub(crate) fn find_sql_function(&self, name: &[String]) -> Result<Option<Arc<SqlFunction>>> {
        let (qualifier, own) = split(name);
        if let Some(function) = self.state.routines.functions.get(&own).filter(|_| is_session(qualifier)) {
            return Ok(Some(function.clone()));
        }
        let Some(database) = self.database_of(qualifier)? else { return Ok(None) };
        let key = Key::new(database, own);
        self.stored_function(&key)?.map(|stored| self.restore_function(key.parts(), stored).map(Arc::new)).transpose()
    }

    /// The full names of a database's functions, after the session's own, which have one part.
    pub(crate) fn sql_function_names(&self, database: &str) -> Result<Vec<Name>> {
        let temporary =
            self.state.routines.functions.keys().chain(self.python_function_names()).map(|own| vec![own.clone()]);
        let permanent = self.stored_function_names(database)?.into_iter();
        Ok(temporary.chain(permanent.map(|own| Key::new(database, own).parts())).collect())
    }

    fn database_of(&self, qualifier: &[String]) -> Result<Option<String>> {
        match self.existing_database(qualifier) {
            Err(error) if error.is("FAVILLA_CATALOG_FAILED") => Err(error),
            Err(error) if error.is("SCHEMA_NOT_FOUND") || qualifier.len() <= 2 => Ok(None),
            result => result.map(Some),
        }
    }

    /// The context in which the body of the function with this full name is analyzed.
    pub(super) fn entering(&self, name: &Name) -> Result<Self> {
        let calls = &self.state.routines.calls;
        if calls.contains(name) {
            return Err(errors::cyclic_function(calls.iter().chain([name]).map(|name| name.join(".")).join(" -> ")));
        } else if calls.len() == MAX_CALL_DEPTH {
            return Err(limit_exceeded("nesting of SQL functions", format_args!("{MAX_CALL_DEPTH} levels")));
        }
        let mut inner = self.without_locals();
        inner.state.routines.calls.push(name.clone());
        Ok(inner)
    }

    /// What is permanent means the same in every session.
    pub(super) fn hide_temporary_objects(&mut self) {
        let calls = std::mem::take(&mut self.state.routines.calls);
        self.state.routines = SessionRoutines { calls, version: crate::views::next_version(), ..Default::default() };
        self.state.views = Default::default();
    }

    pub(super) fn create_function(
        &self,
        declaration: FunctionDeclaration,
        replace: bool,
        if_not_exists: bool,
    ) -> Result<()> {
        let (qualifier, own) = split(&declaration.name);
        if qualifier.len() == 2 && is_builtin_qualifier(qualifier) {
            return Err(errors::builtin_function("CREATE", "FUNCTION", own));
        }
        let database = (!declaration.temporary).then(|| self.existing_database(qualifier)).transpose()?;
        let short_name = database.iter().chain([&own]).collect_vec();
        let name: Name = database.iter().map(|_| CATALOG.into()).chain(short_name.iter().copied().cloned()).collect();

        let mut inner = self.entering(&name)?;
        inner.set_default_collation(declaration.default_collation)?;
        let (returns, deterministic) = check_function(&declaration, &inner.analysis_config()?, &inner)?;
        if let Some((kind, used)) = inner.temporary_read.borrow().first().filter(|_| database.is_some()) {
            return Err(errors::temporary_reference("FUNCTION", &short_name, kind, used));
        } else if inner.tables_read.get() && declaration.reads_data == Some(false) {
            return Err(errors::undeclared_data_access());
        }
        let function = Arc::new(SqlFunction {
            name,
            returns,
            config: inner.config().clone(),
            database: self.current_database().into(),
            deterministic: declaration.deterministic.unwrap_or(deterministic),
            reads_data: declaration.reads_data.unwrap_or(inner.tables_read.get()),
            declaration,
        });

        let may_store = |exists: bool| match exists && !replace {
            true if !if_not_exists => Err(errors::function_exists("routine", &short_name, "routine")),
            keeps_old => Ok(!keeps_old),
        };
        match &database {
            Some(database) => self.change_stored_function(&Key::new(database, &own), |slot| {
                if may_store(slot.is_some())? {
                    *slot = Some(function.as_ref().into());
                }
                Ok(())
            }),
            None => self.change_routines(|routines| {
                if may_store(routines.functions.contains_key(&own))? {
                    Arc::make_mut(&mut routines.functions).insert(own.clone(), function);
                }
                Ok(())
            }),
        }
    }

    pub(super) fn drop_function(&self, name: &Name, temporary: bool, if_exists: bool) -> Result<()> {
        let (qualifier, own) = split(name);
        let database = if temporary { None } else { self.database_of(qualifier)? };
        let dropped = match &database {
            _ if temporary && self.drop_python_function(&own) => true,
            _ if temporary => {
                self.change_routines(|routines| Arc::make_mut(&mut routines.functions).remove(&own).is_some())
            }
            Some(database) => {
                self.change_stored_function(&Key::new(database, &own), |slot| Ok(slot.take().is_some()))?
            }
            None => false,
        };
        if dropped {
            Ok(())
        } else if builtin(name).is_some() {
            Err(errors::builtin_function("DROP", "FUNCTION", own))
        } else if !temporary && is_session(qualifier) && self.state.routines.functions.contains_key(&own) {
            Err(errors::temporary_function("DROP FUNCTION", own, " Write DROP TEMPORARY FUNCTION."))
        } else if if_exists {
            Ok(())
        } else {
            Err(errors::function_not_found(database.map_or_else(|| name.clone(), |database| vec![database, own])))
        }
    }

    /// Nothing about a function is cached, so this only checks the name.
    pub(super) fn refresh_function(&self, name: &Name) -> Result<()> {
        match self.find_sql_function(name)? {
            Some(function) if !function.declaration.temporary => Ok(()),
            None if builtin(name).is_none() => Err(errors::function_not_found(name)),
            _ => Err(errors::not_refreshable(name.join("."))),
        }
    }
}
