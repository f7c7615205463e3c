//! Expressions, by precedence climbing. Start reading at [`Parser::expression`].
//!
//! An operator becomes a call, under the name that the DataFrame API sends for it.

mod call;
mod interval;
mod literal;
mod predicate;
mod primary;
mod variant_path;
mod window;

use favilla_common::Result;
use favilla_common::errors::limit_exceeded;
use favilla_plan::unresolved::{Expr, ExprKind};
pub use window::WindowScope;

use crate::MAX_OPERATOR_CHAIN;
use crate::lexer::Kind;
use crate::parser::Parser;

/// How tightly an operator on values binds, loosest first. Predicates and logic are looser than all of these.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    None,
    Comparison,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
    Prefix,
}

impl<'a> Parser<'a> {
    pub fn expression(&mut self) -> Result<Expr> {
        self.nested(|parser| parser.connected("OR", |parser| parser.connected("AND", Self::negation)))
    }

    pub fn expressions(&mut self) -> Result<Vec<Expr>> {
        self.list(Self::expression)
    }

    /// An expression and its alias, if it has one.
    pub fn named_expression(&mut self) -> Result<Expr> {
        let start = self.position;
        let outer = std::mem::replace(&mut self.in_named_expression, true);
        let clause_end = self.at("IDENTIFIER (").then(|| start + self.past_group(1));
        let expr = self.expression()?;
        self.in_named_expression = outer;
        let explicit = !self.is_terminator(1) && self.eat("AS");
        let names = if self.at("(") && (explicit || self.is_name(1)) {
            self.identifier_list()?
        } else if explicit || self.at_column_alias() {
            vec![self.declared_identifier()?]
        } else if clause_end == Some(self.position) {
            return Ok(self.expr_from(start, ExprKind::Identifier(expr)));
        } else {
            return Ok(expr);
        };
        Ok(self.expr_from(start, ExprKind::Alias { expr, names, metadata: None }))
    }

    /// Moves past a word that needs an operand. Without one, the word is a name.
    pub fn eat_operator(&mut self, word: &str) -> bool {
        self.at(word) && self.starts_operand(1) && self.eat(word)
    }

    fn connected(&mut self, connective: &str, mut operand: impl FnMut(&mut Self) -> Result<Expr>) -> Result<Expr> {
        let start = self.position;
        let first = operand(self)?;
        if !self.at(connective) {
            return Ok(first);
        }
        let mut operands = vec![first];
        while self.eat_operator(connective) {
            operands.push(operand(self)?);
        }
        Ok(self.balanced(start, &connective.to_lowercase(), &operands))
    }

    /// Joins one or more operands in a balanced tree, as Spark does, so that long chains stay shallow.
    fn balanced(&self, start: usize, function: &str, operands: &[Expr]) -> Expr {
        if let [only] = operands {
            return only.clone();
        }
        let (left, right) = operands.split_at(operands.len().div_ceil(2));
        self.call_from(
            start,
            function,
            vec![self.balanced(start, function, left), self.balanced(start, function, right)],
        )
    }

    fn negation(&mut self) -> Result<Expr> {
        let start = self.position;
        if self.eat_operator("NOT") || self.eat("!") {
            let operand = self.nested(Self::negation)?;
            return Ok(self.call_from(start, "not", vec![operand]));
        }
        if self.at("EXISTS") && self.at_subquery(1) {
            self.advance();
            let query = self.parenthesized(Self::query)?;
            return Ok(self.expr_from(start, ExprKind::Exists(query)));
        }
        self.predicate()
    }

    /// An expression without predicates or logic outside parentheses.
    fn value(&mut self) -> Result<Expr> {
        self.value_above(Binding::None)
    }

    fn value_above(&mut self, floor: Binding) -> Result<Expr> {
        let start = self.position;
        let mut left = self.prefixed()?;
        for _ in 0..=MAX_OPERATOR_CHAIN {
            let (operator, tokens) = self.operator();
            let (binding, function) = match operator {
                "=" | "==" | "<>" | "!=" => (Binding::Comparison, "="),
                "<" | "<=" | ">" | ">=" | "<=>" => (Binding::Comparison, operator),
                "!>" => (Binding::Comparison, "<="),
                "!<" => (Binding::Comparison, ">="),
                "|" => (Binding::BitOr, operator),
                "^" => (Binding::BitXor, operator),
                "&" => (Binding::BitAnd, operator),
                "<<" | ">>" | ">>>" => (Binding::Shift, operator),
                "+" | "-" => (Binding::Sum, operator),
                "||" => (Binding::Sum, "concat"),
                "*" | "/" | "%" => (Binding::Product, operator),
                "DIV" if self.starts_operand(1) => (Binding::Product, "div"),
                _ => return Ok(left),
            };
            if binding <= floor {
                return Ok(left);
            }
            self.position += tokens;
            let right = self.value_above(binding)?;
            left = self.call_from(start, function, vec![left, right]);
            if matches!(operator, "<>" | "!=") {
                left = self.call_from(start, "not", vec![left]);
            }
        }
        Err(self.here(limit_exceeded("number of operators in a row", MAX_OPERATOR_CHAIN)))
    }

    /// The next symbol, with those joined that start with `>`, and how many tokens it has.
    fn operator(&self) -> (&'a str, usize) {
        if !self.at(">") {
            return (self.key(0), 1);
        }
        let rest = &self.text[self.token(0).start..];
        let operator = [">>>", ">>", ">="].into_iter().find(|operator| rest.starts_with(operator)).unwrap_or(">");
        // In `>==` and `>=>` the lexer has joined the `=` to what follows, and neither is valid.
        if operator == ">=" && self.key(1) != "=" { (">", 1) } else { (operator, operator.len()) }
    }

    fn prefixed(&mut self) -> Result<Expr> {
        let start = self.position;
        let function = match self.key(0) {
            "-" if self.kind(1) == Kind::Number => return self.postfixed(),
            operator @ ("-" | "+" | "~") => operator,
            _ => return self.postfixed(),
        };
        self.advance();
        let operand = self.nested(|parser| parser.value_above(Binding::Prefix))?;
        Ok(self.call_from(start, function, vec![operand]))
    }
}
