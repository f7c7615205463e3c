//! What the analyzer asks of its caller.

use std::sync::Arc;

use arrow::array::RecordBatch;
use favilla_common::{Options, Result};
use favilla_plan::unresolved::Name;
use favilla_plan::{FileTable, Plan, ReadRequest};

use crate::Analyzed;

/// The catalog, the file systems and the engine. Calls may block.
pub trait Host: crate::routines::Routines {
    /// The table or view of this name. `options` add to those that a table reads its files with.
    fn view(&self, name: &Name, options: &Options) -> Result<Option<View>>;

    /// The table that a request means, if its format has a log that says which files to read.
    fn logged_table(&self, _request: &ReadRequest) -> Result<Option<Analyzed>> {
        Ok(None)
    }

    /// Lists the files and infers their schema.
    fn read(&self, request: &ReadRequest) -> Result<Arc<FileTable>>;

    /// Optimizes and runs a plan whose rows decide a schema, as the values of a pivot do.
    fn run(&self, plan: &Plan) -> Result<Vec<RecordBatch>>;

    /// The Python function that the session has registered under this name, as a table function or as any other.
    fn python_function(&self, _name: &[String], _as_table: bool) -> Option<Arc<favilla_plan::PythonFunction>> {
        None
    }

    /// Changes whenever the catalog, a temporary view or a setting does. Sessions that share relations must not share versions.
    fn version(&self) -> u64;
}

/// A table or a view, ready to be read.
pub struct View {
    pub analyzed: Analyzed,
    /// The name that qualifies its columns.
    pub qualifier: Name,
}
