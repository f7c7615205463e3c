//! Tells Spark's other commands from invalid text, by their first words.

use favilla_common::Error;
use favilla_common::errors::unsupported;

use crate::errors;
use crate::parser::Parser;

/// Verbs that make a command by themselves.
const VERBS: [&str; 2] = ["CALL", "GENERATE"];

/// Verbs that take one of the [`OBJECTS`], maybe after [`MODIFIERS`].
const VERBS_WITH_OBJECTS: [&str; 8] = ["CREATE", "ALTER", "DROP", "SHOW", "DESC", "DESCRIBE", "ADD", "LIST"];

const MODIFIERS: &str = "OR REPLACE REFRESH GLOBAL TEMP TEMPORARY MATERIALIZED STREAMING";

const OBJECTS: &str = "TABLE TABLES VIEW PROCEDURE PROCEDURES INDEX FLOW CACHED JAR JARS FILE FILES ARCHIVE ARCHIVES";

/// Hive's commands, which Spark's grammar knows only to refuse.
const HIVE_COMMANDS: [&str; 23] = [
    "GRANT",
    "REVOKE",
    "COMMIT",
    "ROLLBACK",
    "DFS",
    "START TRANSACTION",
    "EXPORT TABLE",
    "IMPORT TABLE",
    "LOCK",
    "UNLOCK",
    "CREATE ROLE",
    "DROP ROLE",
    "SET ROLE",
    "SHOW ROLE",
    "SHOW ROLES",
    "SHOW CURRENT ROLES",
    "SHOW GRANT",
    "SHOW PRINCIPALS",
    "SHOW COMPACTIONS",
    "SHOW TRANSACTIONS",
    "SHOW LOCKS",
    "CREATE TEMPORARY MACRO",
    "DROP TEMPORARY MACRO",
];

impl Parser<'_> {
    /// The error for a statement that no rule took.
    pub(super) fn unknown_statement(&mut self) -> Error {
        let start = self.position;
        if let Some(command) = self.eat_any(&HIVE_COMMANDS) {
            return self.since(start, errors::not_in_spark(command));
        }
        if self.eat_any(&VERBS).is_none() {
            if self.eat_any(&VERBS_WITH_OBJECTS).is_none() {
                return self.unexpected();
            }
            while self.at_one_of(MODIFIERS) {
                self.advance();
            }
            if !self.at_one_of(OBJECTS) {
                return self.unexpected();
            }
            self.advance();
        }
        let words: Vec<_> = self.tokens[start..self.position].iter().map(|token| token.key).collect();
        self.since(start, unsupported(format_args!("the command {}", words.join(" "))))
    }

    fn at_one_of(&self, words: &str) -> bool {
        words.split(' ').any(|word| word == self.key(0))
    }
}
