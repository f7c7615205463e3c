//! `PIVOT` and `UNPIVOT`.

use favilla_common::Result;
use favilla_plan::unresolved::{Expr, ExprKind, Relation, RelationKind, Unpivot};

use crate::parser::Parser;

impl Parser<'_> {
    pub(super) fn pivot(&mut self, input: Relation) -> Result<Relation> {
        let start = self.position;
        self.expect("PIVOT (")?;
        let aggregates = self.list(Self::named_expression)?;
        self.expect("FOR")?;
        let first = self.position;
        let mut columns = self.one_or_tuple(Self::column)?;
        let column = if columns.len() == 1 { columns.remove(0) } else { self.row(first, columns) };
        self.expect("IN")?;
        let values = self.tuple(Self::named_expression)?;
        self.expect(")")?;
        let pivot = self.relation_from(start, RelationKind::Pivot { input, groups: None, column, values, aggregates });
        self.table_alias(start, pivot)
    }

    pub(super) fn unpivot(&mut self, input: Relation) -> Result<Relation> {
        let start = self.position;
        self.expect("UNPIVOT")?;
        let include_nulls = self.eat_any(&["INCLUDE NULLS", "EXCLUDE NULLS"]) == Some("INCLUDE NULLS");
        self.expect("(")?;
        let value_columns = self.one_or_tuple(Self::identifier)?;
        self.expect("FOR")?;
        let label_column = self.identifier()?;
        self.expect("IN")?;
        let values = Some(self.tuple(|parser| {
            let columns = parser.one_or_tuple(Self::column)?;
            let labelled = parser.eat("AS") || parser.is_name(0);
            Ok((columns, labelled.then(|| parser.identifier()).transpose()?))
        })?);
        self.expect(")")?;
        let unpivot = Unpivot { input, ids: None, values, label_column, value_columns, include_nulls };
        self.table_alias(start, self.relation_from(start, RelationKind::Unpivot(unpivot)))
    }

    fn column(&mut self) -> Result<Expr> {
        let start = self.position;
        let name = self.name()?;
        Ok(self.expr_from(start, ExprKind::Column { name, plan_id: None }))
    }
}
