//! Functions that run in Python workers: what the client sent, how a plan calls it, and the node that does.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use favilla_common::DataType;
use serde::{Deserialize, Serialize};

use crate::{Column, ColumnId, Expr, Frame, FrameBound, FrameUnit, Kind, Plan, WindowCall};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PythonFunction {
    pub name: Arc<str>,
    pub pickle: Pickle,
    /// The version of the Python that pickled it, such as `3.12`.
    pub version: Arc<str>,
    pub purpose: Purpose,
    pub convention: Convention,
    /// Whether it takes an iterator of batches.
    pub iterates: bool,
    /// `None` for a table function that has an `analyze` method.
    pub returns: Option<DataType>,
    pub deterministic: bool,
}

/// A pickle by the name of its content. Workers fetch a large one by that name, so plans do not carry it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pickle {
    pub name: Arc<str>,
    pub inline: Option<Arc<[u8]>>,
    /// Keeps a large one available on the driver.
    #[serde(skip)]
    pub keeper: Option<Arc<dyn Any + Send + Sync>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Purpose {
    Scalar,
    Aggregate,
    /// Maps partitions or groups to any number of rows.
    Map,
    Table,
    Source,
}

/// The form in which a function takes and gives values. Each has coercions of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Convention {
    /// Python objects; a result of another type is NULL.
    Pickled,
    /// Python objects; results are converted as Arrow does it.
    Objects,
    Pandas,
    Arrow,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PythonCall {
    pub function: Arc<PythonFunction>,
    pub role: Role,
    /// The keyword or the column name of each argument that the function sees, or an empty string.
    pub names: Vec<Arc<str>>,
    /// Tells apart the calls that may differ for equal arguments, so that equal expressions are evaluated once.
    pub site: Option<ColumnId>,
}

/// What a call does with its rows. A *row number* counts from one within each group, whose rows are adjacent.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    Scalar,
    /// The one argument is an array with a struct of the function's arguments for each row of a group.
    Aggregate,
    /// The optimizer puts a row number before the arguments, and for a frame its first row number and its size.
    Window,
    /// A table function, whose rows for one input row are an array. `analysis` is what its `analyze` returned.
    Lateral {
        analysis: Option<Arc<str>>,
    },
    /// This role and those below replace the input's rows.
    Map,
    /// The arguments are a row number, the keys and the columns.
    Groups,
    /// The arguments are a row number, the keys and a struct for each side, one of which is NULL.
    Cogroups,
    /// A table function. The arguments follow a row number if the one at `table` is partitioned.
    Table {
        analysis: Option<Arc<str>>,
        table: Option<usize>,
    },
    /// A question to a table function or a data source, in JSON. It is asked on the driver, and its answer is a row.
    Inquiry(Arc<str>),
    /// The one argument numbers the parts of a data source.
    Read,
    /// Writes each partition to a data source, and gives the writer's pickled message.
    Write,
}

/// Calls Python functions, in one trip to a worker.
///
/// Either each call appends a column to the input's, or the one call replaces the rows with the fields of its struct.
#[derive(Clone, Debug)]
pub struct Python {
    pub input: Plan,
    /// Each is a [`Kind::Python`]. An argument is such a call too, or else has none in it.
    pub calls: Vec<Expr>,
    pub columns: Vec<Column>,
}

impl PythonCall {
    pub fn new(function: &Arc<PythonFunction>, role: Role, names: Vec<Arc<str>>) -> Self {
        let site = (!function.deterministic || function.purpose == Purpose::Table).then(ColumnId::fresh);
        Self { function: function.clone(), role, names, site }
    }

    pub fn over(self, args: Vec<Expr>, data_type: DataType) -> Expr {
        Expr::new(Kind::Python(Arc::new(self)), args, data_type, true)
    }

    pub fn keeps_rows(&self) -> bool {
        matches!(self.role, Role::Scalar | Role::Aggregate | Role::Window | Role::Lateral { .. })
    }

    /// Whether it can share a trip with other calls, because it answers each batch before it asks for the next.
    pub fn works_by_batch(&self) -> bool {
        self.role == Role::Aggregate || (self.role == Role::Scalar && !self.function.iterates)
    }

    /// A lateral call may have state too, but it is run for each row and never moved.
    pub fn is_deterministic(&self) -> bool {
        self.function.deterministic || matches!(self.role, Role::Lateral { .. })
    }
}

impl Expr {
    pub fn as_python(&self) -> Option<&PythonCall> {
        if let Kind::Python(call) = self.kind() { Some(call) } else { None }
    }
}

impl Python {
    pub fn keeps_rows(&self) -> bool {
        self.calls.iter().filter_map(Expr::as_python).all(PythonCall::keeps_rows)
    }

    /// Whether each result depends on its own row alone, so that other rows may be dropped first.
    pub fn works_by_row(&self) -> bool {
        let by_row = |call: &PythonCall| matches!(call.role, Role::Scalar | Role::Aggregate);
        self.calls.iter().all(|expr| expr.is_deterministic() && expr.as_python().is_some_and(by_row))
    }
}

impl WindowCall {
    pub fn row_number() -> Self {
        let kind = Kind::WindowFunction { name: "row_number".into(), ignore_nulls: false };
        Self {
            column: Column::new("row_number", DataType::Int, false),
            function: Expr::new(kind, vec![], DataType::Int, false),
            frame: Frame { unit: FrameUnit::Rows, start: FrameBound::UnboundedPreceding, end: FrameBound::CurrentRow },
        }
    }
}

impl PartialEq for Pickle {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Pickle {}

impl Hash for Pickle {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Pickle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
