//! One `SELECT`, from its hints to `QUALIFY`.

use favilla_common::Result;
use favilla_plan::unresolved::{Expr, ExprKind, Grouping, Relation, RelationKind};

use crate::errors;
use crate::parser::Parser;

impl Parser<'_> {
    /// `source` is the `FROM` clause, if that came first.
    pub(super) fn select(&mut self, source: Option<Relation>) -> Result<Relation> {
        let start = self.position;
        self.expect("SELECT")?;
        if self.at("TRANSFORM (") && matches!(self.key(self.past_group(1)), "USING" | "ROW" | "RECORDWRITER") {
            self.refuse(&[("TRANSFORM", "script transformation")])?;
        }
        let hints = self.hints()?;
        let distinct = self.eat_operator("DISTINCT");
        if !distinct {
            self.eat_operator("ALL");
        }
        let items = self.list(Self::named_expression)?;
        let input = match source {
            Some(source) => source,
            None if self.eat("FROM") => self.sources()?,
            None if has_trailing_comma(&items) => return Err(self.since(start, errors::trailing_comma())),
            None => RelationKind::OneRow.into(),
        };
        let mut input = self.lateral_views(input)?;
        if let Some(condition) = self.after("WHERE", Self::expression)? {
            input = self.relation_from(start, RelationKind::Filter { input, condition });
        }
        input = self.aggregate_or_project(start, input, items)?;
        self.window_clause()?;
        if let Some(condition) = self.after("QUALIFY", Self::expression)? {
            input = self.relation_from(start, RelationKind::Qualify { input, condition });
        }
        if distinct {
            input = self.relation_from(start, RelationKind::Distinct { input, on: None });
        }
        let hint = |input, (name, args)| self.relation_from(start, RelationKind::Hint { input, name, args });
        Ok(hints.into_iter().rev().fold(input, hint))
    }

    fn aggregate_or_project(&mut self, start: usize, input: Relation, items: Vec<Expr>) -> Result<Relation> {
        let grouping = self.after("GROUP BY", Self::grouping)?;
        let having = self.after("HAVING", Self::expression)?;
        if grouping.is_none() && having.is_none() {
            return Ok(self.relation_from(start, RelationKind::Project { input, items }));
        }
        let grouping = grouping.unwrap_or(Grouping::Elements(Vec::new()));
        let input = self.relation_from(start, RelationKind::Aggregate { input, grouping, items });
        Ok(match having {
            Some(condition) => self.relation_from(start, RelationKind::Having { input, condition }),
            None => input,
        })
    }

    fn hints(&mut self) -> Result<Vec<(String, Vec<Expr>)>> {
        let mut hints = Vec::new();
        while self.eat("/*+") {
            loop {
                let name = self.identifier()?;
                let args = if self.at("(") { self.tuple(|parser| parser.nested(Self::postfixed))? } else { Vec::new() };
                hints.push((name, args));
                if self.eat("*/") {
                    break;
                }
                self.eat(",");
            }
        }
        Ok(hints)
    }
}

/// `SELECT a, FROM t` reads as a column `FROM` with the alias `t`.
fn has_trailing_comma(items: &[Expr]) -> bool {
    let is_from = |expr: &Expr| matches!(&*expr.kind, ExprKind::Column { name, .. } if name.len() == 1 && name[0].eq_ignore_ascii_case("from"));
    items.iter().skip(1).any(|item| matches!(&*item.kind, ExprKind::Alias { expr, .. } if is_from(expr)))
}
