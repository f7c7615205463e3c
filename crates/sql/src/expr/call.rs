//! Function calls, and the functions that have keywords among their arguments.

mod table_argument;

use favilla_common::{DataType, Result};
use favilla_plan::EvalMode;
use favilla_plan::unresolved::{Expr, ExprKind, FunctionCall, Name};

use crate::errors;
use crate::lexer::Kind;
use crate::parser::Parser;

const DATETIME_UNITS: [&str; 11] =
    ["YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "DAYOFYEAR", "HOUR", "MINUTE", "SECOND", "MILLISECOND", "MICROSECOND"];

/// The function and the arguments that a special syntax stands for.
type PlainCall = (&'static str, Vec<Expr>);

impl Parser<'_> {
    /// The arguments and modifiers that follow a function's name.
    pub(super) fn call(&mut self, start: usize, name: Name) -> Result<Expr> {
        self.expect("(")?;
        let mut call = FunctionCall { name, distinct: self.eat_operator("DISTINCT"), ..Default::default() };
        if !call.distinct {
            self.eat_operator("ALL");
        }
        if !self.at(")") {
            call.args = self.list(Self::argument)?;
        }
        let named =
            |names: &[&str]| call.name.len() == 1 && names.iter().any(|name| call.name[0].eq_ignore_ascii_case(name));
        let (picks_value, counts) = (named(&["first", "last", "any_value"]), named(&["count"]));
        if picks_value && self.eat("IGNORE NULLS") {
            call.ignore_nulls = Some(true);
        }
        if counts && !call.distinct && call.args == [Expr::star()] {
            call.args = vec![Expr::literal(1, DataType::Int)];
        }
        self.expect(")")?;
        self.call_modifiers(&mut call)?;
        let function = self.expr_from(start, ExprKind::Call(call));
        if !self.eat_operator("OVER") {
            return Ok(function);
        }
        let spec = self.window()?;
        Ok(self.expr_from(start, ExprKind::Window { function, spec }))
    }

    fn call_modifiers(&mut self, call: &mut FunctionCall) -> Result<()> {
        if self.eat("WITHIN GROUP (") {
            self.expect("ORDER BY")?;
            call.within_group = self.list(Self::sort_key)?;
            self.expect(")")?;
        }
        if self.eat("FILTER ( WHERE") {
            call.filter = Some(self.expression()?);
            self.expect(")")?;
        }
        if let Some(phrase) = self.eat_any(&["IGNORE NULLS", "RESPECT NULLS"]) {
            call.ignore_nulls = Some(phrase == "IGNORE NULLS");
        }
        Ok(())
    }

    pub fn argument(&mut self) -> Result<Expr> {
        let start = self.position;
        if self.at("TABLE") && (self.key(1) == "(" || self.is_name(1)) {
            return self.table_argument();
        }
        if self.key(1) != "=>" {
            return self.expression();
        }
        let name = self.identifier()?;
        self.expect("=>")?;
        let value = self.nested(Self::argument)?;
        Ok(self.expr_from(start, ExprKind::NamedArgument { name, value }))
    }

    /// Reads the call that comes next if it has a syntax of its own.
    pub(super) fn special_call(&mut self) -> Result<Option<Expr>> {
        let start = self.position;
        let rule: fn(&mut Self) -> Result<PlainCall> = match self.key(0) {
            "CAST" | "TRY_CAST" => return self.cast().map(Some),
            "STRUCT" => {
                self.advance();
                let items = self.arguments(Self::named_expression)?;
                return Ok(Some(self.struct_of(start, items)));
            }
            "EXTRACT" if self.key(3) == "FROM" => Self::extract,
            "POSITION" if self.has_argument_keyword(&["IN"]) => Self::position_in,
            "SUBSTR" | "SUBSTRING" if self.has_argument_keyword(&["FROM", "FOR"]) => Self::substring,
            "OVERLAY" if self.has_argument_keyword(&["PLACING"]) => Self::overlay,
            "TRIM" if self.has_argument_keyword(&["FROM"]) => Self::trim,
            "TIMESTAMPADD" | "DATEADD" | "DATE_ADD" if self.has_datetime_unit() => |p| p.datetime_call("timestampadd"),
            "TIMESTAMPDIFF" | "DATEDIFF" | "DATE_DIFF" | "TIMEDIFF" if self.has_datetime_unit() => {
                |p| p.datetime_call("timestampdiff")
            }
            _ => return Ok(None),
        };
        self.advance();
        let (function, args) = self.parenthesized(|parser| parser.nested(rule))?;
        Ok(Some(self.call_from(start, function, args)))
    }

    /// The tokens between the parentheses of the next call, without those in inner parentheses, as distances ahead.
    fn argument_tokens(&self) -> impl Iterator<Item = usize> {
        let close = self.past_group(1) - 1;
        let next = |&ahead: &usize| Some(if self.key(ahead) == "(" { self.past_group(ahead) } else { ahead + 1 });
        std::iter::successors(Some(2), next).take_while(move |&ahead| ahead < close)
    }

    fn has_argument_keyword(&self, keywords: &[&str]) -> bool {
        let is_keyword = |ahead: usize| keywords.contains(&self.key(ahead)) && !self.is_terminator(ahead + 1);
        self.argument_tokens().any(is_keyword) && !self.argument_tokens().any(|ahead| self.key(ahead) == "=>")
    }

    fn has_datetime_unit(&self) -> bool {
        (DATETIME_UNITS.contains(&self.key(2)) || self.kind(2) == Kind::String)
            && self.key(3) == ","
            && self.argument_tokens().filter(|&ahead| self.key(ahead) == ",").count() == 2
    }

    fn cast(&mut self) -> Result<Expr> {
        let start = self.position;
        let mode = self.at("TRY_CAST").then_some(EvalMode::Try);
        self.advance();
        let kind = self.parenthesized(|parser| {
            let expr = parser.expression()?;
            parser.expect("AS")?;
            Ok(ExprKind::Cast { expr, to: parser.declared_type()?, mode })
        })?;
        Ok(self.expr_from(start, kind))
    }

    fn value_after(&mut self, phrase: &str) -> Result<Expr> {
        self.expect(phrase)?;
        self.value()
    }

    fn extract(&mut self) -> Result<PlainCall> {
        let field = if self.at_string() { self.string()? } else { self.identifier()? };
        Ok(("extract", vec![Expr::literal(field, DataType::String), self.value_after("FROM")?]))
    }

    fn position_in(&mut self) -> Result<PlainCall> {
        Ok(("locate", vec![self.value()?, self.value_after("IN")?]))
    }

    fn substring(&mut self) -> Result<PlainCall> {
        let mut args = vec![self.expression()?];
        while self.eat_any(&[",", if args.len() == 1 { "FROM" } else { "FOR" }]).is_some() {
            args.push(self.expression()?);
        }
        Ok(("substring", args))
    }

    fn overlay(&mut self) -> Result<PlainCall> {
        let mut args = vec![self.value()?, self.value_after("PLACING")?, self.value_after("FROM")?];
        args.extend(self.after("FOR", Self::value)?);
        Ok(("overlay", args))
    }

    fn trim(&mut self) -> Result<PlainCall> {
        let function = match self.eat_any(&["BOTH", "LEADING", "TRAILING"]) {
            Some("LEADING") => "ltrim",
            Some("TRAILING") => "rtrim",
            _ => "trim",
        };
        let mut args = if self.at("FROM") { Vec::new() } else { vec![self.value()?] };
        args.push(self.value_after("FROM")?);
        Ok((function, args))
    }

    fn datetime_call(&mut self, function: &'static str) -> Result<PlainCall> {
        if self.kind(0) == Kind::String {
            return Err(self.here(errors::invalid_datetime_unit(function, "unit", self.spelling())));
        }
        let unit = Expr::literal(self.advance(), DataType::String);
        Ok((function, vec![unit, self.value_after(",")?, self.value_after(",")?]))
    }
}
