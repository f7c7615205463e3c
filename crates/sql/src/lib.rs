//! SQL text to unresolved plan.
//!
//! The `lexer` cuts the text into tokens, and a recursive-descent `parser` builds the plan straight from them.
//! Each rule chooses its branch by looking a few tokens ahead and never backtracks, so time is linear in the text.
//! Valid Spark SQL that the plan cannot express gives `FAVILLA_UNSUPPORTED`, and invalid text gives Spark's condition.

mod errors;
mod expr;
mod keywords;
mod lexer;
mod names;
mod parser;
mod query;
pub mod settings;
mod statement;
mod strings;
#[cfg(test)]
mod tests;
mod types;
mod variables;

use std::collections::HashMap;

use favilla_common::{Config, DataType, Result};
use favilla_plan::unresolved::{Expr, Name, Statement};
pub use names::parse_column_name;
use parser::{Parser, parse};

/// How deeply expressions and queries may nest.
pub const MAX_NESTING: usize = 1000;

/// How many operators may follow one another in an expression. Chains of `AND` or `OR` may have any length.
pub const MAX_OPERATOR_CHAIN: usize = 10_000;

/// The values of the markers `:name` and `?`.
#[derive(Clone, Debug, Default)]
pub struct Parameters {
    pub named: HashMap<String, Expr>,
    pub positional: Vec<Expr>,
}

pub fn parse_statement(text: &str, config: &Config, parameters: &Parameters) -> Result<Statement> {
    parse(text, config, parameters, |parser| parser.statement())
}

/// An expression with an optional alias, as `expr` and `selectExpr` take it.
pub fn parse_expression(text: &str, config: &Config) -> Result<Expr> {
    parse_plain(text, config, |parser| parser.named_expression())
}

pub fn parse_data_type(text: &str, config: &Config) -> Result<DataType> {
    parse_plain(text, config, |parser| parser.data_type())
}

/// A list of columns such as `a INT, b STRING`, or a type.
pub fn parse_schema(text: &str, config: &Config) -> Result<DataType> {
    parse_plain(text, config, |parser| parser.schema())
}

/// A multi-part SQL identifier, such as a table's name.
pub fn parse_name(text: &str, config: &Config) -> Result<Name> {
    parse_plain(text, config, |parser| parser.object_name())
}

fn parse_plain<T>(text: &str, config: &Config, rule: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
    parse(text, config, &Parameters::default(), rule)
}
