//! The operands of operators: columns, stars, rows, `CASE`, lambdas, and what may follow each.

use std::sync::Arc;

use favilla_common::errors::limit_exceeded;
use favilla_common::{DataType, Result, Value};
use favilla_plan::unresolved::{Expr, ExprKind, FunctionCall, Name};

use crate::MAX_NESTING;
use crate::lexer::Kind;
use crate::parser::Parser;
use crate::settings::QUOTED_REGEX_COLUMNS;

/// Reserved words that are calls without parentheses. The analyzer tries them as columns first.
const NILADIC: [&str; 9] = [
    "CURRENT_DATE",
    "CURRENT_TIME",
    "CURRENT_TIMESTAMP",
    "CURRENT_USER",
    "CURRENT_SCHEMA",
    "SESSION_USER",
    "USER",
    "LOCALTIME",
    "CURRENT_PATH",
];

impl Parser<'_> {
    /// An operand with its subscripts, fields and `::` casts.
    pub fn postfixed(&mut self) -> Result<Expr> {
        let start = self.position;
        let mut base = self.primary()?;
        for _ in 0..MAX_NESTING {
            let kind = match self.key(0) {
                "[" => {
                    self.advance();
                    let index = self.nested(Self::value)?;
                    self.expect("]")?;
                    ExprKind::Extract { base, index }
                }
                "." => {
                    self.advance();
                    let field = self.identifier()?;
                    match &*base.kind {
                        // `(s).f` is `s.f`.
                        ExprKind::Column { name, plan_id: None } if self.tokens[start].key == "(" => {
                            ExprKind::Column { name: [&name[..], &[field]].concat(), plan_id: None }
                        }
                        _ => ExprKind::Extract { base, index: Expr::literal(field, DataType::String) },
                    }
                }
                "::" => {
                    self.advance();
                    ExprKind::Cast { expr: base, to: self.declared_type()?, mode: None }
                }
                ":" if self.is_name(1) || self.key(1) == "[" => self.variant_path(start, base)?,
                "COLLATE" if self.starts_operand(1) => {
                    self.advance();
                    let name = Expr::literal(self.object_name()?.join("."), DataType::String);
                    ExprKind::Call(FunctionCall {
                        name: vec!["collate".into()],
                        args: vec![base, name],
                        ..Default::default()
                    })
                }
                _ => return Ok(base),
            };
            base = self.expr_from(start, kind);
        }
        Err(self.here(limit_exceeded("number of subscripts and casts in a row", MAX_NESTING)))
    }

    fn primary(&mut self) -> Result<Expr> {
        let start = self.position;
        if self.is_name(0) && self.key(1) == "->" || self.at("(") && self.key(self.past_group(0)) == "->" {
            let parameters = self.one_or_tuple(Self::identifier)?;
            self.expect("->")?;
            let body = self.expression()?;
            return Ok(self.expr_from(start, ExprKind::Lambda { parameters, body }));
        }
        if self.at_joined_parameter() {
            return Ok(Expr::literal(self.string()?, DataType::String).at(self.origin(start)));
        }
        if let Some(literal) = self.literal()? {
            return Ok(literal.at(self.origin(start)));
        }
        match self.key(0) {
            "(" if self.at_subquery(0) => {
                let query = self.parenthesized(Self::query)?;
                Ok(self.expr_from(start, ExprKind::ScalarSubquery(query)))
            }
            "(" => self.row_or_group(),
            "*" => self.star(start, Name::new()),
            "CASE" if self.starts_operand(1) => self.case(),
            word if self.reserves_keywords && NILADIC.contains(&word) && self.key(1) != "(" => {
                Ok(Expr::column(self.advance()).at(self.origin(start)))
            }
            _ => self.named_operand(),
        }
    }

    fn named_operand(&mut self) -> Result<Expr> {
        let start = self.position;
        if self.kind(0) == Kind::Word && self.key(1) == "(" && self.key(0) != "IDENTIFIER" {
            if let Some(call) = self.special_call()? {
                return Ok(call);
            }
            // Functions such as `left` and `filter` have reserved names.
            if self.reserves_keywords {
                let name = vec![self.advance().into()];
                return self.call(start, name);
            }
        }
        let name = self.name()?;
        if self.at("(") {
            self.call(start, name)
        } else if self.at(". *") && self.eat(".") {
            self.star(start, name)
        } else if self.is_column_regex(&name) {
            let (qualifier, pattern) = name.split_at(name.len() - 1);
            let index = self.expr_from(start, ExprKind::Regex { pattern: pattern.concat(), plan_id: None });
            let base =
                self.expr_from(start, ExprKind::Star { qualifier: qualifier.to_vec(), plan_id: None, except: vec![] });
            Ok(if qualifier.is_empty() { index } else { self.expr_from(start, ExprKind::Extract { base, index }) })
        } else {
            Ok(self.expr_from(start, ExprKind::Column { name, plan_id: None }))
        }
    }

    /// Whether the name that was just read is a pattern for columns.
    fn is_column_regex(&self, name: &Name) -> bool {
        self.in_named_expression
            && self.tokens[self.position - 1].kind == Kind::QuotedName
            && self.config.get(QUOTED_REGEX_COLUMNS)
            && name.last().is_some_and(|last| last.contains(|c: char| !c.is_alphanumeric() && c != '_'))
    }

    fn star(&mut self, start: usize, qualifier: Name) -> Result<Expr> {
        self.expect("*")?;
        let mut except = Vec::new();
        if self.at("EXCEPT (") && !self.at_subquery(1) {
            self.advance();
            except = self.tuple(Self::name)?;
        }
        Ok(self.expr_from(start, ExprKind::Star { qualifier, plan_id: None, except }))
    }

    fn row_or_group(&mut self) -> Result<Expr> {
        let start = self.position;
        let items = self.tuple(Self::named_expression)?;
        match items.as_slice() {
            [only] if matches!(*only.kind, ExprKind::Alias { .. }) => {
                self.position -= 1;
                Err(self.unexpected())
            }
            [only] => Ok(only.clone()),
            _ => Ok(self.row(start, items)),
        }
    }

    /// The struct `(a, b)`, whose fields take the names of their values.
    pub fn row(&mut self, start: usize, items: Vec<Expr>) -> Expr {
        let mut args = Vec::new();
        for (index, item) in items.iter().enumerate() {
            let name = match &*item.kind {
                ExprKind::Star { .. } => return self.struct_of(start, items),
                ExprKind::Alias { names: name, .. } | ExprKind::Column { name, .. } => name.last().cloned(),
                ExprKind::Extract { index, .. } => match &*index.kind {
                    ExprKind::Literal(Value::String(field), _) => Some(field.to_string()),
                    _ => None,
                },
                _ => None,
            };
            let name = name.unwrap_or_else(|| format!("col{}", index + 1));
            args.extend([Expr::literal(name, DataType::String), item.clone()]);
        }
        let row = self.call_from(start, "named_struct", args);
        self.last_row = Some((row.clone(), items));
        row
    }

    pub(super) fn struct_of(&mut self, start: usize, items: Vec<Expr>) -> Expr {
        let row = self.call_from(start, "struct", items.clone());
        self.last_row = Some((row.clone(), items));
        row
    }

    /// The values of `expr` if it is the row constructor that was just read, or else `expr` alone.
    pub fn row_values(&mut self, expr: Expr) -> Vec<Expr> {
        match self.last_row.take() {
            Some((row, values)) if Arc::ptr_eq(&row.kind, &expr.kind) => values,
            _ => vec![expr],
        }
    }

    fn case(&mut self) -> Result<Expr> {
        let start = self.position;
        self.advance();
        let subject = if self.at("WHEN") { None } else { Some(self.expression()?) };
        let mut args = Vec::new();
        while args.is_empty() || self.at("WHEN") {
            self.expect("WHEN")?;
            let test = self.expression()?;
            args.push(match &subject {
                Some(subject) => self.call_from(start, "=", vec![subject.clone(), test]),
                None => test,
            });
            self.expect("THEN")?;
            args.push(self.expression()?);
        }
        args.extend(self.after("ELSE", Self::expression)?);
        self.expect("END")?;
        Ok(self.call_from(start, "when", args))
    }
}
