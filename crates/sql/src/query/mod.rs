//! Queries: `WITH`, set operations, and the clauses that order and cut a result. Start reading at [`Parser::query`].

mod errors;
mod from;
mod grouping;
mod history;
mod json_table;
mod pipe;
mod pivot;
mod sample;
mod select;
mod settings;
mod table;

use favilla_common::config::Setting;
use favilla_common::errors::unsupported;
use favilla_common::{Options, Result, names};
use favilla_plan::unresolved::{Cte, Expr, Relation, RelationKind, SetOperator};
use favilla_plan::{Partitioning, SortKey, SortOrder};
use itertools::Itertools;

use crate::expr::WindowScope;
use crate::parser::Parser;
use crate::settings::{FLAT_SET_OPERATORS, ORDER_BY_ORDINAL};

impl Parser<'_> {
    pub fn query(&mut self) -> Result<Relation> {
        let outer_windows = std::mem::take(&mut self.windows);
        let query = self.nested(Self::query_with_ctes);
        self.windows = outer_windows;
        query
    }

    fn query_with_ctes(&mut self) -> Result<Relation> {
        let start = self.position;
        if !self.at("WITH") {
            return self.query_body();
        }
        let (ctes, recursive) = self.with_clause()?;
        self.refuse(&[("UPDATE", "UPDATE"), ("DELETE", "DELETE"), ("MERGE", "MERGE")])?;
        let body = self.query_body()?;
        Ok(self.relation_from(start, RelationKind::With { ctes, recursive, body }))
    }

    /// The definitions of `WITH`, and whether they are recursive.
    pub fn with_clause(&mut self) -> Result<(Vec<Cte>, bool)> {
        let start = self.position;
        self.expect("WITH")?;
        let recursive = self.is_name(1) && self.key(1) != "AS" && self.eat("RECURSIVE");
        let ctes = self.list(|parser| parser.cte(recursive))?;
        let repeated = ctes.iter().map(|cte| &cte.name).duplicates_by(|name| names::fold(name)).collect_vec();
        if !repeated.is_empty() {
            return Err(self.since(start, crate::errors::duplicate_ctes(repeated)));
        }
        Ok((ctes, recursive))
    }

    fn cte(&mut self, recursive: bool) -> Result<Cte> {
        let start = self.position;
        let name = self.declared_identifier()?;
        let columns = if self.at("(") && !self.at_subquery(0) { self.identifier_list()? } else { Vec::new() };
        let levels = self.after("MAX RECURSION LEVEL", Self::unsigned)?;
        self.eat("AS");
        let input = self.parenthesized(Self::query)?;
        let query = match levels {
            Some(_) if !recursive => return Err(self.since(start, errors::levels_without_recursion())),
            Some(levels) => self.relation_from(start, RelationKind::RecursionLevels { input, levels }),
            None => input,
        };
        Ok(Cte { name, columns, query })
    }

    fn query_body(&mut self) -> Result<Relation> {
        let query = self.set_operations(false)?;
        self.organization(query)
    }

    /// A chain of set operations and pipe operators, or only of `INTERSECT`, which binds tighter.
    fn set_operations(&mut self, only_intersect: bool) -> Result<Relation> {
        let start = self.position;
        let flat = self.config.get(FLAT_SET_OPERATORS);
        let operand = |parser: &mut Self| {
            if only_intersect || flat { parser.query_primary() } else { parser.set_operations(true) }
        };
        let mut left = operand(self)?;
        loop {
            left = match self.key(0) {
                "INTERSECT" => self.set_operation(start, left, operand)?,
                "UNION" | "EXCEPT" | "MINUS" if !only_intersect => self.set_operation(start, left, operand)?,
                "|>" if !only_intersect => self.pipe_operator(left)?,
                _ => return Ok(left),
            };
        }
    }

    fn set_operation(
        &mut self,
        start: usize,
        left: Relation,
        operand: impl FnOnce(&mut Self) -> Result<Relation>,
    ) -> Result<Relation> {
        let operator = match self.key(0) {
            "INTERSECT" => SetOperator::Intersect,
            "UNION" => SetOperator::Union,
            _ => SetOperator::Except,
        };
        self.advance();
        let all = self.eat_any(&["ALL", "DISTINCT"]) == Some("ALL");
        let right = operand(self)?;
        Ok(self.relation_from(start, RelationKind::SetOperation { left, right, operator, all }))
    }

    fn query_primary(&mut self) -> Result<Relation> {
        let start = self.position;
        self.windows = WindowScope::starting_at(start);
        match self.key(0) {
            "SELECT" => self.select(None),
            "FROM" => self.query_from_first(),
            "VALUES" => self.values(),
            "TABLE" => {
                self.advance();
                let name = self.object_name()?;
                Ok(self.relation_from(start, RelationKind::Table { name, options: Options::default() }))
            }
            "MAP" | "REDUCE" => Err(self.here(unsupported("script transformation"))),
            _ => self.parenthesized(Self::query),
        }
    }

    /// `FROM t`, `FROM t SELECT ..`, or several selects over one `FROM`, whose rows are all kept.
    fn query_from_first(&mut self) -> Result<Relation> {
        let start = self.position;
        self.expect("FROM")?;
        let source = self.sources()?;
        let mut result = None;
        while self.at("SELECT") {
            let right = self.select_from(source.clone())?;
            result = Some(match result {
                None => right,
                Some(left) => self.relation_from(
                    start,
                    RelationKind::SetOperation { left, right, operator: SetOperator::Union, all: true },
                ),
            });
        }
        Ok(result.unwrap_or(source))
    }

    /// A `SELECT` whose `FROM` came first.
    pub fn select_from(&mut self, source: Relation) -> Result<Relation> {
        self.windows = WindowScope::starting_at(self.position);
        let select = self.select(Some(source))?;
        self.organization(select)
    }

    pub fn organization(&mut self, input: Relation) -> Result<Relation> {
        let input = self.ordering(input)?;
        self.window_clause()?;
        self.row_limits(input)
    }

    fn row_limits(&mut self, mut input: Relation) -> Result<Relation> {
        let start = self.position;
        let all = self.eat("LIMIT ALL");
        let limit = if all { None } else { self.after("LIMIT", Self::expression)? };
        if let Some(count) = self.after("OFFSET", Self::expression)? {
            input = self.relation_from(start, RelationKind::Offset { input, count });
        }
        if let Some(count) = limit {
            input = self.relation_from(start, RelationKind::Limit { input, count });
        }
        Ok(if all { self.relation_from(start, RelationKind::LimitAll(input)) } else { input })
    }

    fn ordering(&mut self, mut input: Relation) -> Result<Relation> {
        let start = self.position;
        let order = self.after("ORDER BY", Self::result_keys)?;
        let cluster = self.after("CLUSTER BY", Self::expressions)?;
        let distribute = self.after("DISTRIBUTE BY", Self::expressions)?;
        let sort = self.after("SORT BY", Self::result_keys)?;
        let global = order.is_some();
        let (partitioning, keys) = match (order, cluster, distribute, sort) {
            (order @ Some(_), None, None, None) => (None, order),
            (None, Some(columns), None, None) => {
                let keys =
                    columns.iter().map(|expr| SortKey { expr: expr.clone(), order: SortOrder::ASCENDING }).collect();
                (Some(columns), Some(keys))
            }
            (None, None, distribute, sort) => (distribute, sort),
            _ => return Err(self.since(start, crate::errors::conflicting_clauses())),
        };
        if let Some(columns) = partitioning {
            let method = Partitioning::Hash(columns);
            input = self.relation_from(start, RelationKind::Repartition { input, partitions: None, method });
        }
        if let Some(keys) = keys {
            input = self.relation_from(start, RelationKind::Sort { input, keys, global });
        }
        Ok(input)
    }

    fn result_keys(&mut self) -> Result<Vec<SortKey<Expr>>> {
        self.list(|parser| {
            let key = parser.sort_key()?;
            Ok(SortKey { expr: parser.as_ordinal(key.expr, ORDER_BY_ORDINAL), ..key })
        })
    }

    /// Turns an integer into a position in the select list, if `setting` says so.
    fn as_ordinal(&self, key: Expr, setting: Setting<bool>) -> Expr {
        if self.config.get(setting) { key.into_ordinal() } else { key }
    }
}
