//! SQL statements: a query, or a command that the engine carries out.

use super::{Name, Relation};
use crate::ReadRequest;

#[derive(Clone, Debug)]
pub enum Statement {
    Query(Relation),
    Explain {
        query: Relation,
        mode: ExplainMode,
    },
    CreateTempView {
        name: Name,
        global: bool,
        replace: bool,
        if_not_exists: bool,
        source: ViewSource,
    },
    DropView {
        name: Name,
        if_exists: bool,
    },
    DropTable {
        name: Name,
        if_exists: bool,
    },
    /// `SET`, `SET key`, `SET key = value`, and `SET TIME ZONE`.
    Set {
        key: Option<String>,
        value: Option<String>,
    },
    /// `SET -v`.
    DescribeSettings,
    SetLocalTimeZone,
    Reset {
        key: Option<String>,
    },
    Use {
        name: Name,
    },
    ShowDatabases {
        pattern: Option<String>,
    },
    ShowTables {
        database: Option<Name>,
        pattern: Option<String>,
    },
    ShowViews {
        database: Option<Name>,
        pattern: Option<String>,
    },
    ShowColumns {
        table: Name,
    },
    ShowFunctions {
        builtin: bool,
        pattern: Option<String>,
    },
    /// `DESCRIBE table` and `DESCRIBE QUERY`.
    Describe(Relation),
    DescribeFunction {
        name: String,
        extended: bool,
    },
}

#[derive(Clone, Debug)]
pub enum ViewSource {
    /// `columns` renames the query's columns, unless it is empty.
    Query { query: Relation, columns: Vec<String> },
    /// `USING format OPTIONS (..)`.
    Files(ReadRequest),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExplainMode {
    Simple,
    Extended,
    Formatted,
    Cost,
    Codegen,
}

impl Statement {
    /// The query that the statement runs, explains or names.
    pub fn query_mut(&mut self) -> Option<&mut Relation> {
        match self {
            Self::Query(query)
            | Self::Explain { query, .. }
            | Self::Describe(query)
            | Self::CreateTempView { source: ViewSource::Query { query, .. }, .. } => Some(query),
            _ => None,
        }
    }
}
