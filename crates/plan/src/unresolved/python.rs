//! Relations whose rows come from Python functions.

use std::sync::Arc;

use super::{Expr, Relation};
use crate::{PythonFunction, Role, SortKey};

#[derive(Clone, Debug)]
pub enum PythonRelation {
    /// Gives all columns of each partition to the function.
    Map {
        input: Relation,
        function: Arc<PythonFunction>,
        role: Role,
    },
    Groups {
        input: GroupedInput,
        function: Arc<PythonFunction>,
    },
    Cogroups {
        left: GroupedInput,
        right: GroupedInput,
        function: Arc<PythonFunction>,
    },
    Table {
        function: Arc<PythonFunction>,
        args: Vec<Expr>,
    },
}

#[derive(Clone, Debug)]
pub struct GroupedInput {
    pub rows: Relation,
    pub keys: Vec<Expr>,
}

/// `TABLE(query)` as the argument of a table function, with the clauses that follow it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TableArgument {
    pub query: Relation,
    pub single_partition: bool,
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortKey<Expr>>,
}
