//! Tells Spark's other commands from invalid text, by their first words.

use favilla_common::Error;
use favilla_common::errors::unsupported;

use crate::parser::Parser;

/// Verbs that make a command by themselves.
const VERBS: [&str; 21] = [
    "INSERT", "UPDATE", "DELETE", "MERGE", "CALL", "DECLARE", "REFRESH", "OPTIMIZE", "VACUUM", "RESTORE", "GRANT",
    "REVOKE", "COMMIT", "ROLLBACK", "EXPORT", "IMPORT", "LOCK", "UNLOCK", "DFS", "OPEN", "FETCH",
];

/// Verbs that take one of the [`OBJECTS`], maybe after [`MODIFIERS`].
const VERBS_WITH_OBJECTS: [&str; 21] = [
    "CREATE", "REPLACE", "ALTER", "DROP", "SHOW", "DESC", "DESCRIBE", "TRUNCATE", "ANALYZE", "CACHE", "UNCACHE",
    "CLEAR", "MSCK", "REPAIR", "LOAD", "ADD", "LIST", "COMMENT", "SET", "EXECUTE", "START",
];

const MODIFIERS: &str =
    "OR REPLACE REFRESH GLOBAL TEMP TEMPORARY EXTERNAL MATERIALIZED STREAMING LAZY REPAIR ON CREATE CURRENT";

const OBJECTS: &str = "TABLE TABLES VIEW DATABASE SCHEMA NAMESPACE CATALOG CATALOGS FUNCTION PROCEDURE PROCEDURES INDEX INDEXES \
    VARIABLE VAR FLOW ROLE ROLES MACRO COLUMN CACHE CACHED DATA JAR JARS FILE FILES ARCHIVE ARCHIVES IMMEDIATE TRANSACTION \
    TRANSACTIONS PARTITIONS TBLPROPERTIES COLLATIONS HISTORY DETAIL PATH GRANT LOCKS PRINCIPALS COMPACTIONS";

impl Parser<'_> {
    /// The error for a statement that no rule took.
    pub(super) fn unknown_statement(&mut self) -> Error {
        let start = self.position;
        if self.at("BEGIN") || (self.key(1) == ":" && self.key(2) == "BEGIN") {
            return self.here(unsupported("SQL scripting"));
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
