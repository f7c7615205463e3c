//! The earlier states of a table, and its changes. Each form becomes the options of a read.

use favilla_common::errors::unsupported;
use favilla_common::{Options, Result, Value};
use favilla_plan::unresolved::delta::*;
use favilla_plan::unresolved::{ExprKind, RelationKind};

use crate::lexer::Kind;
use crate::parser::Parser;

impl Parser<'_> {
    /// `VERSION AS OF`, `TIMESTAMP AS OF`, or their short forms with `@`.
    pub fn version_clause(&mut self) -> Result<Option<Options>> {
        let start = self.position;
        self.eat("FOR");
        let (key, value) = if self.eat_any(&["VERSION AS OF", "SYSTEM_VERSION AS OF"]).is_some() {
            (VERSION_OPTION, self.version_or_time()?.1)
        } else if self.eat_any(&["TIMESTAMP AS OF", "SYSTEM_TIME AS OF"]).is_some() {
            let time = self.written(Self::expression)?;
            match &*time.parsed.kind {
                ExprKind::Literal(Value::String(text), _) => (TIMESTAMP_OPTION, text.to_string()),
                _ => (TIME_EXPRESSION_OPTION, time.text),
            }
        } else if self.position == start && self.eat("@") {
            let suffix = version_suffix(self.spelling()).ok_or_else(|| self.unexpected())?;
            self.advance();
            suffix
        } else {
            self.position = start;
            return Ok(None);
        };
        Ok(Some([(key, value)].into_iter().collect()))
    }

    /// A whole number or a string, and whether it is the number.
    fn version_or_time(&mut self) -> Result<(bool, String)> {
        let start = self.position;
        let value = match self.kind(0) {
            Kind::Number => return Ok((true, self.unsigned::<i64>()?.to_string())),
            Kind::String => return Ok((false, self.string()?)),
            _ => self.expression()?,
        };
        match &*value.kind {
            ExprKind::Literal(Value::Int(version), of) if of.is_integral() => Ok((true, version.to_string())),
            ExprKind::Literal(Value::String(text), _) => Ok((false, text.to_string())),
            ExprKind::TypedLiteral { text, .. } => Ok((false, text.clone())),
            _ => Err(self.since(start, unsupported("a version or a time that is not a literal"))),
        }
    }

    /// The arguments of `table_changes` or `table_changes_by_path`.
    pub(super) fn table_changes(&mut self, by_path: bool) -> Result<RelationKind> {
        self.expect("(")?;
        let table = self.string()?;
        let name = if by_path { vec!["delta".into(), table] } else { crate::parse_name(&table, self.config)? };
        let mut options: Options = [(CHANGES_OPTION, "true")].into_iter().collect();
        for side in ["starting", "ending"] {
            if let Some((is_version, text)) = self.after(",", Self::version_or_time)? {
                options.set(&format!("{side}{}", if is_version { "Version" } else { "Timestamp" }), text);
            }
        }
        self.expect(")").map(|_| RelationKind::Table { name, options })
    }
}
