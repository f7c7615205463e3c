//! SQL text to unresolved plan.
//!
//! The `lexer` cuts the text into tokens, and a recursive-descent `parser` builds the plan straight from them.
//! Each rule chooses its branch by looking a few tokens ahead and never backtracks, so time is linear in the text.
//! Valid Spark SQL that the plan cannot express gives `FAVILLA_UNSUPPORTED`, and invalid text gives Spark's condition.

mod errors;
mod expr;
mod keywords;
mod lexer;
mod mentions;
mod names;
mod parser;
mod query;
mod script;
pub mod settings;
mod statement;
mod strings;
#[cfg(test)]
mod tests;
mod types;
mod variables;

use favilla_common::{Config, DataType, Result, Value};
use favilla_plan::unresolved::routine::Arguments;
use favilla_plan::unresolved::routine::script::{Fragment, Script};
use favilla_plan::unresolved::{Expr, Name, Relation, Statement};
pub use mentions::{Mention, mentions};
pub use names::parse_column_name;
use parser::{Parser, parse, parse_fragment};
pub use statement::check_merge;
pub use statement::{clustered_and_bucketed, clustered_and_partitioned};

/// How deeply expressions and queries may nest.
pub const MAX_NESTING: usize = 1000;

/// How many operators may follow one another in an expression. Chains of `AND` or `OR` may have any length.
pub const MAX_OPERATOR_CHAIN: usize = 10_000;

/// Computes the argument of an `IDENTIFIER` clause, which may call functions and read variables.
pub trait Constants {
    /// `None` if the expression is not constant.
    fn constant(&self, expr: &Expr) -> Result<Option<(Value, DataType)>>;
}

/// What SQL text takes from outside itself.
#[derive(Clone, Default)]
pub struct Parameters<'a> {
    pub arguments: Arguments,
    pub constants: Option<&'a dyn Constants>,
}

/// Which markers a text has.
#[derive(Clone, Copy)]
pub struct Markers {
    pub named: bool,
    pub positional: bool,
}

pub fn parse_statement(text: &str, config: &Config, parameters: &Parameters) -> Result<Statement> {
    parse(text, config, parameters, |parser| parser.statement())
}

/// An expression with an optional alias, as `expr` and `selectExpr` take it.
pub fn parse_expression(text: &str, config: &Config) -> Result<Expr> {
    parse_expression_with(text, config, &Parameters::default())
}

pub fn parse_expression_with(text: &str, config: &Config, parameters: &Parameters) -> Result<Expr> {
    parse(text, config, parameters, |parser| parser.named_expression())
}

pub fn find_markers(text: &str, config: &Config) -> Result<Markers> {
    parse_plain(text, config, |parser| {
        parser.position = parser.tokens.len() - 1;
        Ok(Markers { named: parser.has_named_marker(), positional: parser.has_positional_marker() })
    })
}

/// Parses the parts of a script as it runs.
pub struct ScriptReader<'a> {
    pub script: &'a Script,
    pub config: &'a Config,
    pub parameters: Parameters<'a>,
}

impl ScriptReader<'_> {
    pub fn statement(&self, fragment: Fragment) -> Result<Statement> {
        self.read(fragment, |parser| parser.script_statement())
    }

    pub fn query(&self, fragment: Fragment) -> Result<Relation> {
        self.read(fragment, |parser| parser.query())
    }

    pub fn expression(&self, fragment: Fragment) -> Result<Expr> {
        self.read(fragment, |parser| parser.expression())
    }

    /// What follows `USING`.
    pub fn arguments(&self, fragment: Fragment) -> Result<Vec<Expr>> {
        self.read(fragment, |parser| parser.using_arguments())
    }

    fn read<T>(&self, fragment: Fragment, rule: impl FnOnce(&mut Parser) -> Result<T>) -> Result<T> {
        parse_fragment(&self.script.text, fragment, self.config, &self.parameters, rule)
    }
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
