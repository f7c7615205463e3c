//! What a block declares: variables and conditions, then cursors, then handlers.

use favilla_common::{Error, Result};
use favilla_plan::unresolved::routine::script::{CursorAction, Handler, Step, Steps, Trigger};
use itertools::Itertools;

use super::Enclosing;
use crate::errors;
use crate::lexer::Kind;
use crate::parser::Parser;
use crate::settings::{CONTINUE_HANDLERS, CURSORS};

#[derive(Default)]
pub(super) struct Declarations {
    pub handlers: Vec<Handler>,
    /// The declarations that do something when they run.
    pub steps: Steps,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Declared {
    Variable,
    Condition,
    Cursor,
    Handler,
}

impl Declared {
    fn rank(self) -> u8 {
        match self {
            Self::Variable | Self::Condition => 0,
            Self::Cursor => 1,
            Self::Handler => 2,
        }
    }
}

impl Parser<'_> {
    pub(super) fn declarations(&mut self, enclosing: &mut Enclosing) -> Result<Declarations> {
        let (mut found, mut rank, outer) = (Declarations::default(), 0, enclosing.conditions.len());
        while self.at("DECLARE") {
            let (start, declared) = (self.position, self.declared());
            if declared.rank() < rank {
                return Err(self.late_declaration());
            }
            rank = declared.rank();
            match declared {
                Declared::Variable => {
                    self.declaration()?;
                    found.steps.0.push(Step::Statement(self.fragment_from(start)));
                }
                Declared::Condition => {
                    let condition = self.condition_declaration()?;
                    if enclosing.conditions[outer..].contains(&condition) {
                        return Err(self.since(start, errors::repeated_condition(condition)));
                    }
                    enclosing.conditions.push(condition);
                }
                Declared::Cursor => found.steps.0.push(self.cursor_declaration()?),
                Declared::Handler => {
                    let handler = self.handler(enclosing)?;
                    let is_taken =
                        |trigger: &&Trigger| found.handlers.iter().any(|other| other.triggers.contains(trigger));
                    match handler.triggers.iter().find(is_taken) {
                        Some(Trigger::SqlState(state)) => {
                            return Err(self.since(start, errors::state_handled_twice(state)));
                        }
                        Some(other) => return Err(self.since(start, errors::condition_handled_twice(spelling(other)))),
                        None => found.handlers.push(handler),
                    }
                }
            }
            self.expect(";")?;
        }
        Ok(found)
    }

    pub fn at_cursor_declaration(&self) -> bool {
        self.declared() == Declared::Cursor
    }

    /// What the `DECLARE` that comes next declares.
    fn declared(&self) -> Declared {
        let mut after_name = if (self.key(1), self.key(2)) == ("IDENTIFIER", "(") { self.past_group(2) } else { 2 };
        while self.key(after_name) == "." {
            after_name += 2;
        }
        match (self.key(1), self.key(after_name)) {
            ("EXIT" | "CONTINUE", "HANDLER") => Declared::Handler,
            (_, "CONDITION") if matches!(self.key(after_name + 1), "FOR" | ";") => Declared::Condition,
            (_, "ASENSITIVE" | "INSENSITIVE") => Declared::Cursor,
            (_, "CURSOR") if self.key(after_name + 1) == "FOR" => Declared::Cursor,
            _ => Declared::Variable,
        }
    }

    /// The error for a declaration that is in a block but out of order.
    pub(super) fn late_declaration(&mut self) -> Error {
        self.declaration_error(|name| errors::late_variable(name))
    }

    /// The error for a declaration that is directly in a branch or a loop.
    pub(super) fn misplaced_declaration(&mut self) -> Error {
        self.declaration_error(|name| errors::misplaced_variable(name))
    }

    fn declaration_error(&mut self, for_variable: impl FnOnce(&[String]) -> Error) -> Error {
        let start = self.position;
        let error = match self.declared() {
            Declared::Variable => self.declaration().map(|declaration| for_variable(&declaration.names[0])),
            Declared::Condition => self.condition_declaration().map(errors::late_condition),
            Declared::Cursor => Ok(errors::late_cursor()),
            Declared::Handler => Ok(errors::late_handler()),
        };
        self.since(start, error.unwrap_or_else(|syntax| syntax))
    }

    /// Nothing raises a declared condition, so its name is all that matters.
    fn condition_declaration(&mut self) -> Result<String> {
        self.expect("DECLARE")?;
        let start = self.position;
        let name = self.object_name()?;
        let [condition] = &name[..] else { return Err(self.since(start, errors::qualified_condition(name))) };
        if !condition.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err(self.since(start, errors::invalid_condition_name(condition)));
        }
        self.expect("CONDITION")?;
        self.after("FOR", Self::sql_state)?;
        Ok(condition.to_uppercase())
    }

    fn sql_state(&mut self) -> Result<String> {
        self.expect("SQLSTATE")?;
        self.eat("VALUE");
        let start = self.position;
        let state = self.string()?;
        let well_formed = state.len() == 5 && state.bytes().all(|byte| byte.is_ascii_alphanumeric());
        match well_formed && !["00", "01", "XX"].iter().any(|class| state.starts_with(class)) {
            true => Ok(state),
            false => Err(self.since(start, errors::invalid_sql_state(state))),
        }
    }

    fn cursor_declaration(&mut self) -> Result<Step> {
        let start = self.position;
        if !self.config.get(CURSORS) {
            return Err(self.here(errors::cursors_disabled()));
        }
        self.expect("DECLARE")?;
        let name = vec![self.identifier()?];
        self.eat_any(&["ASENSITIVE", "INSENSITIVE"]);
        self.expect("CURSOR FOR")?;
        // The markers in the query get their values from `OPEN`, so it cannot be parsed yet.
        let first = self.position;
        if !self.starts_query(0) && !self.at("(") {
            return Err(self.unexpected());
        }
        while self.kind(0) != Kind::End && !self.at(";") && !self.at("FOR READ ONLY") {
            self.advance();
        }
        let action = CursorAction::Declare(self.fragment_from(first));
        self.eat("FOR READ ONLY");
        Ok(Step::Cursor { name, action, origin: self.origin(start) })
    }

    fn handler(&mut self, enclosing: &mut Enclosing) -> Result<Handler> {
        let start = self.position;
        self.expect("DECLARE")?;
        let continues = self.eat_any(&["EXIT", "CONTINUE"]) == Some("CONTINUE");
        if continues && !self.config.get(CONTINUE_HANDLERS) {
            return Err(self.since(start, errors::continue_handlers_disabled()));
        }
        self.expect("HANDLER FOR")?;
        let triggers = self.list(|parser| parser.trigger(enclosing))?;
        let is_general = |trigger: &Trigger| matches!(trigger, Trigger::NotFound | Trigger::AnyException);
        let error = match triggers.iter().duplicates().next() {
            Some(Trigger::SqlState(state)) => errors::state_listed_twice(state),
            Some(other) => errors::condition_listed_twice(spelling(other)),
            None if !triggers.iter().map(is_general).all_equal() => errors::mixed_triggers(),
            None => return Ok(Handler { triggers, continues, body: self.handler_body(enclosing)? }),
        };
        Err(self.since(start, error))
    }

    fn handler_body(&mut self, enclosing: &mut Enclosing) -> Result<Steps> {
        let is_block = self.key(self.label_length()) == "BEGIN";
        Ok(Steps(vec![if is_block { self.step(enclosing)? } else { self.checked_statement()? }]))
    }

    fn trigger(&mut self, enclosing: &Enclosing) -> Result<Trigger> {
        let start = self.position;
        if self.eat("SQLEXCEPTION") {
            return Ok(Trigger::AnyException);
        } else if self.eat("NOT FOUND") {
            return Ok(Trigger::NotFound);
        } else if self.at("SQLSTATE") {
            return self.sql_state().map(Trigger::SqlState);
        }
        let condition = self.object_name()?.join(".").to_uppercase();
        if !enclosing.conditions.contains(&condition) && !is_spark_condition(&condition) {
            return Err(self.since(start, errors::unknown_condition(condition)));
        }
        Ok(Trigger::Condition(condition))
    }
}

fn spelling(trigger: &Trigger) -> &str {
    match trigger {
        Trigger::Condition(text) | Trigger::SqlState(text) => text,
        Trigger::NotFound => "NOT FOUND",
        Trigger::AnyException => "SQLEXCEPTION",
    }
}

/// Each line of the list has a condition and then its sub-conditions.
fn is_spark_condition(name: &str) -> bool {
    let (main, sub) = name.split_once('.').map_or((name, None), |(main, sub)| (main, Some(sub)));
    let mut lines = include_str!("spark_conditions.txt").lines().map(|line| line.split(' '));
    lines.any(|mut words| words.next() == Some(main) && sub.is_none_or(|sub| words.any(|word| word == sub)))
}
