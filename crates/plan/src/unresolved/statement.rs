//! SQL statements: a query, or a command that the engine carries out.

use super::{Name, Relation};
use crate::StorageLevel;

#[derive(Clone, Debug)]
pub enum Statement {
    Query(Relation),
    Catalog(Box<super::catalog::CatalogCommand>),
    Routine(Box<super::routine::RoutineCommand>),
    Cache(CacheCommand),
    Explain {
        query: Relation,
        mode: ExplainMode,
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
}

#[derive(Clone, Debug)]
pub enum CacheCommand {
    /// With a `query`, `name` is a new temporary view of it.
    Cache {
        name: Name,
        query: Option<Relation>,
        level: StorageLevel,
        lazy: bool,
    },
    Uncache {
        name: Name,
        if_exists: bool,
    },
    Clear,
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
            Self::Query(query) | Self::Explain { query, .. } => Some(query),
            Self::Cache(CacheCommand::Cache { query, .. }) => query.as_mut(),
            Self::Catalog(command) => command.query_mut(),
            _ => None,
        }
    }
}
