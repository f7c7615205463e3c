//! XPath 1.0. As in Spark, documents are read without namespaces, and there are no variables.

mod evaluate;
mod library;
mod syntax;

use std::borrow::Cow;

use favilla_common::Result;
use favilla_functions::text;

use super::errors::invalid_path;
use favilla_records::xml::{Document, Kind, is_space};

pub struct Query {
    source: String,
    term: syntax::Term,
}

impl Query {
    pub fn parse(source: &str) -> Result<Self> {
        Ok(Self { source: source.into(), term: syntax::parse(source)? })
    }

    pub fn evaluate<'a>(&'a self, document: &'a Document) -> Result<Answer<'a>> {
        self.at_root(document).evaluate(&self.term)
    }

    /// The nodes that the query selects, in the order of the document.
    pub fn select(&self, document: &Document) -> Result<Vec<usize>> {
        self.at_root(document).nodes(&self.term)
    }

    fn at_root<'a>(&'a self, document: &'a Document) -> Context<'a> {
        // Outside a predicate, Java has no position or size, and gives these.
        Context { source: &self.source, document, node: 0, position: -1.0, size: 0.0 }
    }
}

#[derive(Clone, Copy)]
struct Context<'a> {
    source: &'a str,
    document: &'a Document,
    node: usize,
    position: f64,
    size: f64,
}

impl<'a> Context<'a> {
    fn nodes(self, term: &'a syntax::Term) -> Result<Vec<usize>> {
        match self.evaluate(term)? {
            Answer::Nodes(nodes) => Ok(nodes),
            _ => Err(invalid_path(self.source, "it gives a single value where nodes are needed")),
        }
    }
}

#[derive(Clone)]
pub enum Answer<'a> {
    /// In the order of the document, without repeats.
    Nodes(Vec<usize>),
    Boolean(bool),
    Number(f64),
    Text(Cow<'a, str>),
}

impl<'a> Answer<'a> {
    pub fn boolean(&self) -> bool {
        match self {
            Self::Nodes(nodes) => !nodes.is_empty(),
            Self::Boolean(value) => *value,
            Self::Number(number) => *number != 0.0 && !number.is_nan(),
            Self::Text(text) => !text.is_empty(),
        }
    }

    pub fn number(&self, document: &Document) -> f64 {
        match self {
            Self::Nodes(nodes) => nodes.first().map_or(f64::NAN, |node| to_number(&string_value(document, *node))),
            Self::Boolean(value) => f64::from(*value),
            Self::Number(number) => *number,
            Self::Text(text) => to_number(text),
        }
    }

    pub fn string(self, document: &'a Document) -> Cow<'a, str> {
        match self {
            Self::Nodes(nodes) => nodes.first().map(|node| string_value(document, *node)).unwrap_or_default(),
            Self::Boolean(value) => if value { "true" } else { "false" }.into(),
            Self::Number(0.0) => "0".into(),
            Self::Number(number) => plain_digits(number).into(),
            Self::Text(text) => text,
        }
    }
}

/// The digits that Java prints, without an exponent.
fn plain_digits(number: f64) -> String {
    let mut written = String::new();
    text::write_f64(number.abs(), &mut written);
    let (mantissa, exponent) = written.split_once('E').unwrap_or((&written, "0"));
    let sign = if number < 0.0 { "-" } else { "" };
    let Some((whole, fraction)) = mantissa.split_once('.') else { return [sign, &written].concat() };
    let point = whole.len() as isize + exponent.parse::<isize>().unwrap_or(0);
    let (zeros, point) = ("0".repeat((1 - point).max(0) as usize), point.max(1) as usize);
    let digits = format!("{:0<point$}", [&zeros, whole, fraction].concat());
    let (whole, fraction) = (&digits[..point], digits[point..].trim_end_matches('0'));
    [sign, whole, if fraction.is_empty() { "" } else { "." }, fraction].concat()
}

fn string_value(document: &Document, node: usize) -> Cow<'_, str> {
    let texts = (node + 1..document.after(node)).filter(|inner| document.kind(*inner) == Kind::Text);
    texts.fold(document.text(node).into(), |all, inner| all + document.text(inner))
}

/// XPath's numbers have no plus sign and no exponent.
fn to_number(text: &str) -> f64 {
    let text = text.trim_matches(is_space);
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || matches!(byte, b'-' | b'.'));
    text.parse().ok().filter(|_| is_plain).unwrap_or(f64::NAN)
}
