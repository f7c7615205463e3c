//! Variables, SQL functions, `EXECUTE IMMEDIATE` and scripts. Start reading at [`Context::run_routine_command`].

mod cursors;
mod describe;
mod errors;
mod functions;
mod immediate;
mod rows;
mod script;
mod stored;
mod variables;

use std::collections::BTreeMap;
use std::sync::Arc;

use favilla_analyzer::Host;
use favilla_analyzer::routines::{Routines, SqlFunction, Variable};
use favilla_common::Result;
use favilla_plan::unresolved::Name;
use favilla_plan::unresolved::routine::RoutineCommand;
use parking_lot::Mutex;

pub(crate) use self::stored::StoredFunction;
use self::variables::{Locals, Slots, named_after_target, project};
use crate::Context;
use crate::statements::Outcome;
use crate::views::next_version;

#[derive(Clone, Default)]
pub(crate) struct SessionRoutines {
    /// Changes whenever analysis could give another result.
    pub version: u64,
    variables: Arc<Slots>,
    /// The temporary functions, by name in lower case.
    functions: Arc<BTreeMap<String, Arc<SqlFunction>>>,
    // The rest is set only in a context's copy.
    /// The blocks of the running script, outermost first.
    locals: Option<Arc<Mutex<Vec<Locals>>>>,
    /// The functions whose bodies are being analyzed, outermost first.
    calls: Vec<Name>,
    immediate_depth: usize,
}

/// Whether a name with this qualifier may be that of something temporary.
pub(crate) fn is_session(qualifier: &[String]) -> bool {
    let lower = qualifier.iter().map(|part| part.to_lowercase());
    qualifier.len() <= 2 && lower.rev().zip(["session", "system"]).all(|(part, expected)| part == expected)
}

impl Context {
    pub(crate) fn run_routine_command(&self, command: RoutineCommand) -> Result<Outcome> {
        use RoutineCommand::*;
        match command {
            Declare(declaration) => self.declare(declaration)?,
            Assign(assignments) => {
                let (targets, values): (Vec<_>, _) = assignments.into_iter().map(named_after_target).unzip();
                self.assign_or_reset(&targets, &project(values))?;
            }
            AssignRow { targets, query } => self.assign_or_reset(&targets, &query)?,
            DropVariable { name, if_exists } => self.drop_variable(&name, if_exists)?,
            CreateFunction { function, replace, if_not_exists } => {
                self.create_function(function, replace, if_not_exists)?
            }
            DropFunction { name, temporary, if_exists } => self.drop_function(&name, temporary, if_exists)?,
            RefreshFunction(name) => self.refresh_function(&name)?,
            DescribeFunction { name, extended } => {
                return self.describe_function(&name, extended).map(Outcome::Command);
            }
            ShowFunctions { builtin, user, database, pattern } => {
                return self.show_functions(builtin, user, &database, &pattern).map(Outcome::Command);
            }
            ExecuteImmediate { text, into, using } => return self.execute_immediate(&text, &into, &using),
            Script(script) => return self.run_script(&script).map(Outcome::Query),
        }
        Outcome::done()
    }

    fn change_routines<T>(&self, change: impl FnOnce(&mut SessionRoutines) -> T) -> T {
        let routines = &mut self.session.state.lock().routines;
        routines.version = next_version();
        change(routines)
    }

    /// A context that sees the session as this one does, except for a script's variables.
    fn without_locals(&self) -> Self {
        let mut inner = self.child();
        inner.state.routines.locals = None;
        inner
    }
}

impl Routines for Context {
    fn variable(&self, name: &[String]) -> Option<Variable> {
        let variable = self.find_variable(name)?;
        self.temporary_read.borrow_mut().push(("VARIABLE", name.to_vec()));
        Some(variable)
    }

    fn sql_function(&self, name: &[String]) -> Result<Option<Arc<SqlFunction>>> {
        let function = self.find_sql_function(name)?;
        if let Some(function) = &function {
            self.tables_read.set(self.tables_read.get() || function.reads_data);
            if function.declaration.temporary {
                self.temporary_read.borrow_mut().push(("FUNCTION", function.name.clone()));
            }
        }
        Ok(function)
    }

    fn within(&self, function: &SqlFunction, analyze: &mut dyn FnMut(&dyn Host) -> Result<()>) -> Result<()> {
        let mut inner = self.entering(&function.name)?;
        (inner.state.config, inner.state.database) = (function.config.clone(), function.database.clone());
        if !function.declaration.temporary {
            inner.hide_temporary_objects();
        }
        analyze(&inner)?;
        // A temporary view keeps access to the temporary views that it reached, also through functions.
        self.temporary_read.borrow_mut().extend(inner.temporary_read.take());
        Ok(())
    }
}
