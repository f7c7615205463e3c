//! Rules that compute an aggregate in two levels.

mod distinct;
mod eager;
mod grouping_sets;
mod stages;

pub use distinct::remove_distinct;
pub use eager::aggregate_before_join;
use favilla_plan::{Column, Expr, Named};
pub use grouping_sets::aggregate_before_expand;
use indexmap::IndexMap;

/// A column for each of some expressions. Equal ones share it.
#[derive(Default)]
struct Slots(IndexMap<Expr, Column>);

impl Slots {
    fn column(&mut self, expr: &Expr) -> Expr {
        let name = || expr.as_column().map_or_else(|| "key".into(), |column| column.name.clone());
        Expr::column(self.0.entry(expr.clone()).or_insert_with(|| Column::new(name(), expr.data_type().clone(), true)))
    }

    /// A function may demand that an argument be a literal, so those stay in place.
    fn unless_literal(&mut self, expr: &Expr) -> Expr {
        if expr.as_literal().is_some() { expr.clone() } else { self.column(expr) }
    }

    fn items(&self) -> Vec<Named> {
        self.0.iter().map(|(expr, column)| Named { column: column.clone(), expr: expr.clone() }).collect()
    }
}
