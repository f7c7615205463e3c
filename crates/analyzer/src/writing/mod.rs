//! Fits the rows of a query to the declared columns of a table or a view.
//!
//! `insert` matches and casts what is written, `defaults` supplies what is left out, `chars` enforces lengths, and
//! `reading` gives stored files and a view's query their declared columns. Start reading at [`Fitter::insert`].

mod chars;
mod defaults;
mod errors;
mod insert;
mod reading;

use favilla_common::{Config, DataType, Field, Result, Value};
use favilla_plan::{Column, EvalMode, Expr, Named, Plan, unresolved};

pub use self::chars::CHAR_TYPE_KEY;
pub use self::insert::Destination;
pub use self::reading::ViewShape;
use crate::analyzer::Analyzer;
use crate::resolved::Resolved;
use crate::scope::Attribute;
use crate::{Analyzed, Host};

favilla_common::setting_choices!(StorePolicy { Ansi = "ANSI", Legacy = "LEGACY", Strict = "STRICT" });

favilla_common::settings! {
    /// Which casts an insert makes: those of standard SQL (ANSI), any (LEGACY), or those that lose nothing (STRICT).
    STORE_POLICY: StorePolicy = "ANSI", key = "spark.sql.storeAssignmentPolicy";

    /// Whether a column that an insert leaves out, and that has no default, is NULL instead of an error.
    NULL_FOR_MISSING: bool = "true", key = "spark.sql.defaultColumn.useNullsForMissingDefaultValues";

    /// Whether `char` columns are padded when they are read, as well as when they are written.
    READ_SIDE_PADDING: bool = "true", key = "spark.sql.readSideCharPadding";

    /// Whether `char` and `varchar` columns are plain strings, with no check and no padding.
    CHARS_AS_STRINGS: bool = "false", key = "spark.sql.legacy.charVarcharAsString";
}

pub use crate::settings::MAX_VIEW_DEPTH;

pub struct Fitter<'a> {
    analyzer: Analyzer<'a>,
    /// Whether a struct that is matched by name may lack fields, which are then NULL.
    pub fills_fields: bool,
}

impl<'a> Fitter<'a> {
    pub fn new(config: &'a Config, host: &'a dyn Host) -> Self {
        Self { analyzer: Analyzer::new(config, host), fills_fields: false }
    }

    /// A constant as text, as a partition's name spells it.
    pub fn constant_text(&mut self, constant: &unresolved::Expr) -> Result<Option<String>> {
        let text = self.standalone(&constant.clone().cast(DataType::String))?;
        Ok(self.evaluate(text)?.as_str().map(String::from))
    }

    fn standalone(&mut self, expr: &unresolved::Expr) -> Result<Expr> {
        self.analyzer.scalars("Project", &Resolved::one_row(), |this| Ok(this.expr(expr)?.expr))
    }

    fn evaluate(&self, expr: Expr) -> Result<Value> {
        if let Some(value) = crate::expr::constant(&expr)? {
            return Ok(value);
        }
        let values = self.analyzer.run(&Plan::one_row().project(vec![Named::new("value", expr)]))?;
        Ok(values.into_iter().next().unwrap_or(Value::Null))
    }

    fn cast(&self, expr: Expr, to: &DataType, mode: EvalMode) -> Result<Expr> {
        favilla_functions::cast(expr, to, mode, self.analyzer.config)
    }
}

/// The values over `input`, each under the name and with the metadata of its field.
fn projected(input: Plan, values: impl IntoIterator<Item = (Field, Expr)>) -> Analyzed {
    let item = |(field, expr): (Field, Expr)| {
        let column = Column::new(field.name, expr.data_type().clone(), expr.nullable());
        (Attribute::new(column.clone(), field.metadata), Named { column, expr })
    };
    let (attributes, items) = values.into_iter().map(item).unzip();
    analyzed(Resolved::leaf(input.project(items), attributes))
}

fn analyzed(resolved: Resolved) -> Analyzed {
    Analyzed { plan: resolved.exact_plan(), resolved }
}
