//! The clauses that several statements share.

use favilla_common::errors::unsupported;
use favilla_common::{DataType, Result, Value, names};
use favilla_plan::unresolved::catalog::{ColumnDefinition, PartitionSpec, Properties};
use favilla_plan::unresolved::delta::{GENERATION_KEY, Position};
use favilla_plan::unresolved::{Expr, ExprKind, Name};
use itertools::Itertools;

use super::errors;
use crate::lexer::Kind;
use crate::parser::Parser;

const RESERVED_TABLE_PROPERTIES: [(&str, &str); 5] = [
    ("provider", "write USING"),
    ("location", "write LOCATION"),
    ("owner", "it is the current user"),
    ("external", "write CREATE EXTERNAL TABLE"),
    ("is_managed_location", "it follows from LOCATION"),
];

pub const GENERATED: &str = "generated columns";

pub struct Declaration {
    pub column: ColumnDefinition,
    /// A feature that a table of plain files lacks, if the column asks for one.
    pub lacking: Option<&'static str>,
    pub position: Option<Position>,
}

impl Parser<'_> {
    /// Reads clauses in any order, each at most once. `rule` reads what follows the phrase that it is given.
    pub(super) fn unordered_clauses(
        &mut self,
        phrases: &[&'static str],
        mut rule: impl FnMut(&mut Self, &'static str) -> Result<()>,
    ) -> Result<()> {
        let (start, mut seen) = (self.position, vec![]);
        while let Some(phrase) = self.eat_any(phrases) {
            rule(self, phrase)?;
            seen.push(phrase);
        }
        seen.iter().duplicates().next().map_or(Ok(()), |phrase| Err(self.since(start, errors::repeated_clause(phrase))))
    }

    /// Moves to the end of a statement that is refused, or has no use for the rest.
    pub(super) fn skip_rest(&mut self) {
        while self.kind(0) != Kind::End && !self.at(";") {
            self.advance();
        }
    }

    /// `IN database`, or no name.
    pub(super) fn optional_container(&mut self) -> Result<Name> {
        self.eat_any(&["FROM", "IN"]).map_or(Ok(vec![]), |_| self.object_name())
    }

    pub(super) fn property_key(&mut self) -> Result<String> {
        match self.kind(0) {
            Kind::String => Ok(self.single_string()),
            _ if self.at_parameter() => self.string(),
            _ => Ok(self.object_name()?.join(".")),
        }
    }

    pub(crate) fn properties(&mut self) -> Result<Properties> {
        self.property_list(|parser, _| {
            Ok(Some(match (parser.kind(0), parser.key(0)) {
                (Kind::Number, _) | (_, "TRUE" | "FALSE") => parser.advance().to_lowercase(),
                (_, "-") if parser.kind(1) == Kind::Number => [parser.advance(), parser.advance()].concat(),
                _ => parser.string()?,
            }))
        })
    }

    /// The options of a table, whose values are constant expressions. One that is NULL is left out.
    pub(super) fn table_options(&mut self) -> Result<Properties> {
        self.property_list(|parser, key| {
            let (start, value) = (parser.position, parser.expression()?);
            let constants = match (&*value.kind, parser.parameters.constants) {
                (ExprKind::Literal(Value::String(text), _), _) => return Ok(Some(text.to_string())),
                _ if parser.only_checks => return Ok(None),
                (_, Some(constants)) => constants,
                (_, None) => return Err(unsupported("an option that is not a string here")),
            };
            match constants.constant(&value) {
                Ok(Some((_, data_type))) if !data_type.is_nested() => {
                    let text = constants.constant(&value.cast(DataType::String))?;
                    Ok(text.and_then(|(text, _)| Some(text.as_str()?.into())))
                }
                _ => Err(parser.since(start, errors::invalid_option(key))),
            }
        })
    }

    fn property_list(&mut self, value: impl Fn(&mut Self, &str) -> Result<Option<String>>) -> Result<Properties> {
        let mut properties = Properties::new();
        self.tuple(|parser| {
            let (start, key) = (parser.position, parser.property_key()?);
            if parser.is_terminator(0) {
                return Err(parser.since(start, errors::not_allowed(format_args!("the key {key} without a value"))));
            }
            parser.eat("=");
            let Some(value) = value(parser, &key)? else { return Ok(()) };
            match properties.insert(key.clone(), value) {
                Some(_) => Err(parser.since(start, errors::duplicate_key(key))),
                None => Ok(()),
            }
        })?;
        Ok(properties)
    }

    pub(super) fn table_properties(&mut self) -> Result<Properties> {
        let properties = self.properties()?;
        self.check_unreserved(properties.keys()).map(|()| properties)
    }

    pub(super) fn check_unreserved<'k>(&self, mut keys: impl Iterator<Item = &'k String>) -> Result<()> {
        match keys.find_map(|key| RESERVED_TABLE_PROPERTIES.iter().find(|(reserved, _)| reserved == key)) {
            Some((key, advice)) => Err(self.here(errors::reserved_table_property(key, advice))),
            None => Ok(()),
        }
    }

    /// `PARTITION (a = 1, b)`.
    pub(super) fn partition_spec(&mut self) -> Result<PartitionSpec> {
        let start = self.position;
        self.expect("PARTITION")?;
        let spec = self.tuple(|parser| Ok((parser.identifier()?, parser.after("=", Self::partition_value)?)))?;
        match spec.iter().map(|(column, _)| column).duplicates_by(|column| names::fold(column)).next() {
            Some(column) => Err(self.since(start, errors::duplicate_key(column))),
            None => Ok(spec),
        }
    }

    /// A `PARTITION` clause in which each column has a value.
    pub(super) fn static_partition(&mut self) -> Result<PartitionSpec> {
        let (start, spec) = (self.position, self.partition_spec()?);
        match spec.iter().find(|(_, value)| value.is_none()) {
            Some((column, _)) => Err(self.since(start, errors::empty_partition_value(column))),
            None => Ok(spec),
        }
    }

    pub(super) fn optional_partition(&mut self) -> Result<PartitionSpec> {
        if self.at("PARTITION (") { self.static_partition() } else { Ok(vec![]) }
    }

    fn partition_value(&mut self) -> Result<Expr> {
        if self.at("DEFAULT") {
            return Err(self.here(errors::default_in_partition()));
        }
        let (start, is_parameter, value) = (self.position, self.at_parameter(), self.expression()?);
        if is_parameter || matches!(*value.kind, ExprKind::Literal(..) | ExprKind::TypedLiteral { .. }) {
            return Ok(value);
        }
        self.position = start;
        Err(self.unexpected())
    }

    /// The text of an expression, which is parsed again wherever it is used.
    pub(super) fn expression_text(&mut self) -> Result<String> {
        let start = self.position;
        self.expression()?;
        Ok(self.text_from(start).into())
    }

    /// What follows a column's name.
    pub(super) fn column_definition(&mut self, name: String, is_added: bool) -> Result<Declaration> {
        let (mut column, mut lacking) = (ColumnDefinition::new(name, self.declared_type()?), None);
        let (start, mut seen, mut position) = (self.position, vec![], None);
        let options = ["NOT NULL", "DEFAULT", "COMMENT", "GENERATED", "FIRST", "AFTER"];
        while let Some(option) = self.eat_any(&options[..if is_added { 6 } else { 4 }]) {
            match option {
                "NOT NULL" => column.nullable = false,
                "DEFAULT" => column.default = Some(self.expression_text()?),
                "COMMENT" => column.comment = Some(self.string()?),
                "GENERATED" => lacking = Some(self.generation(&mut column)?),
                "AFTER" => position = Some(Position::After(self.identifier()?)),
                _ => position = Some(Position::First),
            }
            if seen.contains(&option) {
                let error = match is_added {
                    true => errors::repeated_added_column_option("ADD", &column.name, option),
                    false => errors::repeated_column_option(&column.name, option),
                };
                return Err(self.since(start, error));
            }
            seen.push(option);
        }
        if self.at_constraint() || self.at("REFERENCES") || self.at("UNIQUE") {
            self.skip_item();
            lacking = Some("CONSTRAINT");
        }
        Ok(Declaration { column, lacking, position })
    }

    fn generation(&mut self, column: &mut ColumnDefinition) -> Result<&'static str> {
        self.eat_any(&["ALWAYS AS", "BY DEFAULT AS"]).ok_or_else(|| self.unexpected())?;
        if !self.eat("IDENTITY") {
            let text = self.parenthesized(Self::expression_text)?;
            column.metadata = Some(serde_json::json!({GENERATION_KEY: text}).to_string());
            return Ok(GENERATED);
        } else if self.at("(") {
            self.skip_group();
        }
        Ok("identity columns")
    }

    pub(super) fn at_constraint(&self) -> bool {
        ["CHECK (", "PRIMARY KEY", "FOREIGN KEY", "UNIQUE ("].iter().any(|phrase| self.at(phrase))
            || (self.at("CONSTRAINT")
                && matches!(self.key(2), "CHECK" | "PRIMARY" | "FOREIGN" | "UNIQUE" | "REFERENCES"))
    }

    /// Moves to the end of an item of a list.
    pub(super) fn skip_item(&mut self) {
        while !self.is_terminator(0) {
            if self.at("(") {
                self.skip_group();
            } else {
                self.advance();
            }
        }
    }

    fn skip_group(&mut self) {
        self.position += self.past_group(0) - 1;
        self.advance();
    }
}
