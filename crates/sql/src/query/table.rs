//! One item of `FROM`: a table, a subquery, `VALUES` or a table function, with its sample and alias.

use favilla_common::{Options, Result};
use favilla_plan::unresolved::{Expr, ExprKind, FunctionCall, Relation, RelationKind};

use crate::errors;
use crate::lexer::Kind;
use crate::parser::Parser;

/// Spark's name for a subquery without an alias. It hides the qualifiers inside.
const UNNAMED_SUBQUERY: &str = "__auto_generated_subquery_name";

impl Parser<'_> {
    pub fn table(&mut self) -> Result<Relation> {
        let start = self.position;
        if self.at("VALUES") && self.starts_query(0) {
            return self.values();
        }
        if self.at("(") {
            let is_query = self.at_subquery(0);
            let input =
                self.parenthesized(|parser| if is_query { parser.query() } else { parser.nested(Self::joined_table) })?;
            let input = self.sample(input)?;
            if is_query && !self.at("AS") && !self.at_table_alias() {
                let name = vec![UNNAMED_SUBQUERY.into()];
                return Ok(self.relation_from(start, RelationKind::Alias { input, name, columns: Vec::new() }));
            }
            return self.table_alias(start, input);
        }
        self.refuse(&[("STREAM (", "STREAM")])?;
        if self.at("JSON_TABLE (") {
            let table = RelationKind::JsonTable(self.json_table()?);
            return self.table_alias(start, self.relation_from(start, table));
        }
        if self.at("UNNEST (") && self.key(2) != ")" {
            self.advance();
            let (arrays, ordinality) = (self.tuple(Self::expression)?, self.eat("WITH ORDINALITY"));
            return self.table_alias(start, self.relation_from(start, RelationKind::Unnest { arrays, ordinality }));
        }
        let name = self.object_name()?;
        let function = name.join(".").to_lowercase();
        let kind = if self.at("(") && matches!(&*function, "table_changes" | "table_changes_by_path") {
            self.table_changes(function.ends_with("path"))?
        } else if self.at("(") {
            RelationKind::TableFunction { name, args: self.arguments(Self::argument)? }
        } else {
            let version = self.version_clause()?.unwrap_or_default();
            self.refuse(&[("CHANGES FROM", "CHANGES")])?;
            let options = if self.at("WITH (") { self.after("WITH", Self::options)? } else { None };
            let options = options.unwrap_or_default().iter().chain(version.iter()).collect();
            let table = self.relation_from(start, RelationKind::Table { name, options });
            let table = self.sample(table)?;
            return self.table_alias(start, table);
        };
        self.table_alias(start, self.relation_from(start, kind))
    }

    pub(super) fn values(&mut self) -> Result<Relation> {
        let start = self.position;
        self.expect("VALUES")?;
        let rows = self.list(|parser| {
            let row = parser.expression()?;
            Ok(parser.row_values(row))
        })?;
        self.table_alias(start, self.relation_from(start, RelationKind::Values(rows)))
    }

    pub(super) fn table_alias(&mut self, start: usize, input: Relation) -> Result<Relation> {
        // In `AS (a, b)`, Spark reads the keyword as the table's name.
        if (self.at("AS (") || !self.eat_operator("AS")) && !self.at_table_alias() {
            return Ok(input);
        }
        if !self.is_table_alias() {
            return Err(self.unexpected());
        }
        let name = vec![self.declared_identifier()?];
        let columns = if self.at("(") && !self.at_subquery(0) { self.identifier_list()? } else { Vec::new() };
        Ok(self.relation_from(start, RelationKind::Alias { input, name, columns }))
    }

    /// The call of a lateral view.
    pub(super) fn generator(&mut self) -> Result<Expr> {
        let start = self.position;
        let call = FunctionCall { name: self.name()?, args: self.arguments(Self::expression)?, ..Default::default() };
        Ok(self.expr_from(start, ExprKind::Call(call)))
    }

    /// A list such as `(header true, 'sep' = ';')`.
    pub fn options(&mut self) -> Result<Options> {
        let mut options = Options::default();
        self.tuple(|parser| {
            let start = parser.position;
            let key = if parser.kind(0) == Kind::String { parser.single_string() } else { parser.name()?.join(".") };
            parser.eat("=");
            let value = match (parser.kind(0), parser.key(0)) {
                (Kind::Number, _) | (_, "TRUE" | "FALSE") => parser.advance().to_lowercase(),
                _ => parser.string()?,
            };
            if options.get(&key).is_some() {
                return Err(parser.since(start, errors::duplicate_key(key)));
            }
            options.set(&key, value);
            Ok(())
        })?;
        Ok(options)
    }
}
