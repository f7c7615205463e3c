//! `TABLE(..)` as the argument of a table function.

use favilla_common::{Options, Result};
use favilla_plan::unresolved::{Expr, ExprKind, Relation, RelationKind, TableArgument};

use crate::parser::Parser;

favilla_common::conditions! {
    bare_keys(clause: Text) = Parse, "INVALID_SQL_SYNTAX.INVALID_TABLE_FUNCTION_TABLE_ARGUMENT_PARTITIONING", "42000",
        "Put several {clause} keys of a TABLE argument in parentheses.";
}

impl Parser<'_> {
    pub(super) fn table_argument(&mut self) -> Result<Expr> {
        let start = self.position;
        self.expect("TABLE")?;
        let query = if self.at("(") { self.parenthesized(Self::table_or_query)? } else { self.named_table()? };
        let single_partition = self.eat("WITH SINGLE PARTITION");
        let (mut partition_by, mut order_by) = (vec![], vec![]);
        if !single_partition && self.eat_any(&["PARTITION BY", "DISTRIBUTE BY"]).is_some() {
            partition_by = self.arranging_keys("PARTITION BY", Self::expression)?;
        }
        if (single_partition || !partition_by.is_empty()) && self.eat_any(&["ORDER BY", "SORT BY"]).is_some() {
            order_by = self.arranging_keys("ORDER BY", Self::sort_key)?;
        }
        Ok(self.expr_from(start, ExprKind::Table(TableArgument { query, single_partition, partition_by, order_by })))
    }

    fn table_or_query(&mut self) -> Result<Relation> {
        let is_query = ["SELECT", "FROM", "VALUES", "TABLE", "WITH", "("].contains(&self.key(0));
        if is_query && ![")", "."].contains(&self.key(1)) { self.query() } else { self.named_table() }
    }

    fn named_table(&mut self) -> Result<Relation> {
        let (start, name) = (self.position, self.object_name()?);
        Ok(self.relation_from(start, RelationKind::Table { name, options: Options::default() }))
    }

    /// One key, or several in parentheses.
    fn arranging_keys<T>(&mut self, clause: &str, key: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let start = self.position;
        if self.at("(")
            && let Ok(keys) = self.parenthesized(|this| this.list(key))
            && [")", ",", "ORDER", "SORT"].contains(&self.key(0))
        {
            return Ok(keys);
        }
        self.position = start;
        let only = key(self)?;
        if self.at(",") && self.key(2) != "=>" { Err(self.here(bare_keys(clause))) } else { Ok(vec![only]) }
    }
}
