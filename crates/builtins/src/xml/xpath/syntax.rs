//! Parses an XPath expression.

use favilla_common::errors::limit_exceeded;
use favilla_common::{Error, Result};

use super::library::{self, Function};
use super::{Kind, invalid_path, is_space};
use favilla_records::xml::is_name_part;

const MAX_NESTING: usize = 64;

pub enum Term {
    Number(f64),
    Text(String),
    Call(Function, Vec<Term>),
    Negative(Box<Term>),
    /// Operators of one precedence, applied from the left.
    Chain(Box<Term>, Vec<(Operator, Term)>),
    Root,
    Current,
    Filter(Box<Term>, Vec<Term>),
    Path(Box<Term>, Vec<Step>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operator {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Union,
}

/// From the loosest to the tightest.
const PRECEDENCE: [&[(&str, Operator)]; 7] = {
    use Operator::*;
    [
        &[("or", Or)],
        &[("and", And)],
        &[("=", Equal), ("!=", NotEqual)],
        &[("<=", LessOrEqual), ("<", Less), (">=", GreaterOrEqual), (">", Greater)],
        &[("+", Add), ("-", Subtract)],
        &[("*", Multiply), ("div", Divide), ("mod", Remainder)],
        &[("|", Union)],
    ]
};

pub struct Step {
    pub axis: Axis,
    pub test: Test,
    pub predicates: Vec<Term>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Axis {
    Ancestor { or_self: bool },
    Descendant { or_self: bool },
    Attribute,
    Child,
    Following,
    FollowingSibling,
    Namespace,
    Parent,
    Preceding,
    PrecedingSibling,
    Itself,
}

/// `None` matches any.
#[derive(Default)]
pub struct Test {
    pub kind: Option<Kind>,
    pub name: Option<String>,
}

impl Step {
    fn any(axis: Axis) -> Self {
        Self { axis, test: Test::default(), predicates: vec![] }
    }
}

pub fn parse(source: &str) -> Result<Term> {
    let mut parser = Parser { source, rest: source.trim_start_matches(is_space), nesting: 0 };
    let term = parser.expression()?;
    if parser.rest.is_empty() { Ok(term) } else { Err(parser.expected("an operator")) }
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    source: &'a str,
    /// Never starts with a space.
    rest: &'a str,
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> Error {
        invalid_path(self.source, format_args!("expected {what} at byte {}", self.source.len() - self.rest.len()))
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest.trim_start_matches(is_space);
        taken
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()))
    }

    fn eat(&mut self, token: &str) -> bool {
        let is_word = token.starts_with(char::is_alphabetic);
        let found = self.rest.strip_prefix(token).is_some_and(|after| !(is_word && after.starts_with(is_name_part)));
        if found {
            self.take(token.len());
        }
        found
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(token)) }
    }

    fn name(&mut self) -> Option<&'a str> {
        // In Spark's lexer, whatever is no delimiter continues a name.
        let continues = |c: char| is_name_part(c) || !c.is_ascii() || "{}?%#&;~`".contains(c);
        self.rest.starts_with(|c: char| c.is_alphabetic() || c == '_').then(|| self.take_while(continues))
    }

    fn literal(&mut self) -> Result<Option<String>> {
        let Some(quote) = self.rest.chars().next().filter(|c| matches!(c, '"' | '\'')) else { return Ok(None) };
        let length = self.rest[1..].find(quote).ok_or_else(|| self.expected("a closed string"))?;
        Ok(Some(self.take(length + 2)[1..=length].into()))
    }

    fn nested(&mut self, level: usize) -> Result<Term> {
        if self.nesting == MAX_NESTING {
            return Err(limit_exceeded("nesting of an XPath expression", MAX_NESTING));
        }
        self.nesting += 1;
        let term = favilla_common::stack::grow(|| self.chain(level));
        self.nesting -= 1;
        term
    }

    fn expression(&mut self) -> Result<Term> {
        self.nested(0)
    }

    fn chain(&mut self, level: usize) -> Result<Term> {
        let Some(operators) = PRECEDENCE.get(level) else { return self.path() };
        if level == PRECEDENCE.len() - 1 && self.eat("-") {
            return Ok(Term::Negative(self.nested(level)?.into()));
        }
        let (first, mut others) = (self.chain(level + 1)?, Vec::new());
        while let Some((_, operator)) = operators.iter().find(|(token, _)| self.eat(token)) {
            others.push((*operator, self.chain(level + 1)?));
        }
        Ok(if others.is_empty() { first } else { Term::Chain(first.into(), others) })
    }

    fn path(&mut self) -> Result<Term> {
        let mut steps = Vec::new();
        let start = if self.rest.starts_with('/') {
            let after = self.rest[1..].trim_start_matches(is_space);
            if !after.starts_with(|c: char| c.is_alphabetic() || "/_*@.".contains(c)) {
                self.take(1);
            }
            Term::Root
        } else if let Some(primary) = self.primary()? {
            let predicates = self.predicates()?;
            if predicates.is_empty() { primary } else { Term::Filter(primary.into(), predicates) }
        } else {
            steps.push(self.step()?);
            Term::Current
        };
        loop {
            if self.eat("//") {
                steps.push(Step::any(Axis::Descendant { or_self: true }));
            } else if !self.eat("/") {
                return Ok(if steps.is_empty() { start } else { Term::Path(start.into(), steps) });
            }
            steps.push(self.step()?);
        }
    }

    fn primary(&mut self) -> Result<Option<Term>> {
        if let Some(text) = self.literal()? {
            return Ok(Some(Term::Text(text)));
        } else if self.eat("(") {
            let inner = self.expression()?;
            return self.expect(")").map(|()| Some(inner));
        } else if self.rest.strip_prefix('.').unwrap_or(self.rest).starts_with(|c: char| c.is_ascii_digit()) {
            let number = self.take_while(|c| c.is_ascii_digit() || c == '.').parse();
            return Ok(Some(Term::Number(number.map_err(|_| self.expected("a number"))?)));
        }
        let mut ahead = *self;
        let Some(name) = ahead.name().filter(|name| node_kind(name).is_none() && ahead.eat("(")) else {
            return Ok(None);
        };
        *self = ahead;
        let mut args = Vec::new();
        while !self.eat(")") {
            if !args.is_empty() {
                self.expect(",")?;
            }
            args.push(self.expression()?);
        }
        let unknown = || invalid_path(self.source, format_args!("no function {name} takes {} arguments", args.len()));
        let function = library::find(name, args.len()).ok_or_else(unknown)?;
        Ok(Some(Term::Call(function, args)))
    }

    fn step(&mut self) -> Result<Step> {
        if self.eat("..") {
            return Ok(Step::any(Axis::Parent));
        } else if self.eat(".") {
            return Ok(Step::any(Axis::Itself));
        }
        let axis = self.axis()?;
        Ok(Step { axis, test: self.test(axis)?, predicates: self.predicates()? })
    }

    fn axis(&mut self) -> Result<Axis> {
        let mut ahead = *self;
        let Some(name) = ahead.name().filter(|_| ahead.eat("::")) else {
            return Ok(if self.eat("@") { Axis::Attribute } else { Axis::Child });
        };
        let axis = match name {
            "ancestor" | "ancestor-or-self" => Axis::Ancestor { or_self: name.ends_with("self") },
            "descendant" | "descendant-or-self" => Axis::Descendant { or_self: name.ends_with("self") },
            "attribute" => Axis::Attribute,
            "child" => Axis::Child,
            "following" => Axis::Following,
            "following-sibling" => Axis::FollowingSibling,
            "namespace" => Axis::Namespace,
            "parent" => Axis::Parent,
            "preceding" => Axis::Preceding,
            "preceding-sibling" => Axis::PrecedingSibling,
            "self" => Axis::Itself,
            _ => return Err(self.expected("an axis")),
        };
        *self = ahead;
        Ok(axis)
    }

    fn test(&mut self, axis: Axis) -> Result<Test> {
        let kind =
            Some(if matches!(axis, Axis::Attribute | Axis::Namespace) { Kind::Attribute } else { Kind::Element });
        if self.eat("*") {
            return Ok(Test { kind, name: None });
        }
        let name = self.name().ok_or_else(|| self.expected("a step"))?;
        if let Some(kind) = node_kind(name).filter(|_| self.eat("(")) {
            let name = if kind == Some(Kind::Instruction) { self.literal()? } else { None };
            return self.expect(")").map(|()| Test { kind, name });
        }
        if self.eat(":") {
            // No node has a namespace, and no local name has a colon, so this matches nothing.
            let local = if self.eat("*") { "*" } else { self.name().ok_or_else(|| self.expected("a name"))? };
            return Ok(Test { kind, name: Some(format!("{name}:{local}")) });
        }
        Ok(Test { kind, name: Some(name.into()) })
    }

    fn predicates(&mut self) -> Result<Vec<Term>> {
        let mut predicates = Vec::new();
        while self.eat("[") {
            predicates.push(self.expression()?);
            self.expect("]")?;
        }
        Ok(predicates)
    }
}

/// The kind that a node type's name tests for.
fn node_kind(name: &str) -> Option<Option<Kind>> {
    match name {
        "node" => Some(None),
        "text" => Some(Some(Kind::Text)),
        "comment" => Some(Some(Kind::Comment)),
        "processing-instruction" => Some(Some(Kind::Instruction)),
        _ => None,
    }
}
