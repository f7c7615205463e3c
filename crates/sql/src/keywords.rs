//! Tells a keyword from a name.
//!
//! By default Spark reserves no word, so `SELECT 1 limit` names a column. The tokens after a word decide which it is.

use crate::lexer::Kind;
use crate::parser::Parser;

/// The words that are no unquoted names under `spark.sql.ansi.enforceReservedKeywords`.
const RESERVED: &str = "ALL AND ANY AS AUTHORIZATION BOTH CALL CASE CAST CHECK COLLATE COLLATION COLLATIONS COLUMN \
    CONSTRAINT CREATE CROSS CURRENT_DATE CURRENT_PATH CURRENT_SCHEMA CURRENT_TIME CURRENT_TIMESTAMP CURRENT_USER DISTINCT \
    ELSE END ESCAPE EXCEPT EXECUTE FALSE FETCH FILTER FOR FOREIGN FROM FULL GRANT GROUP HAVING IN INNER INTERSECT INTO IS \
    JOIN LATERAL LEADING LEFT LOCALTIME NATURAL NOT NULL OFFSET ON ONLY OR ORDER OUTER OVERLAPS PRIMARY RECURSIVE \
    REFERENCES RIGHT SELECT SESSION_USER SOME SQL TABLE THEN TIME TO TRAILING UNION UNIQUE UNKNOWN USER USING WHEN WHERE \
    WITH WITHIN";

/// The words that never name a table, because they may follow one.
const NEVER_TABLE_ALIASES: [&str; 16] = [
    "ANTI",
    "CROSS",
    "EXCEPT",
    "FULL",
    "INNER",
    "INTERSECT",
    "JOIN",
    "LATERAL",
    "LEFT",
    "MINUS",
    "NATURAL",
    "ON",
    "RIGHT",
    "SEMI",
    "UNION",
    "USING",
];

impl Parser<'_> {
    pub fn is_name(&self, ahead: usize) -> bool {
        match self.kind(ahead) {
            Kind::Word => !self.reserves_keywords || !RESERVED.split(' ').any(|word| word == self.key(ahead)),
            kind => kind == Kind::QuotedName,
        }
    }

    /// Whether the token is one that closes a list item or a statement.
    pub fn is_terminator(&self, ahead: usize) -> bool {
        self.kind(ahead) == Kind::End || matches!(self.key(ahead), "," | ")" | "]" | ";" | "|>")
    }

    /// Whether an operand can start at the token, so that a keyword before it is an operator or starts a clause.
    pub fn starts_operand(&self, ahead: usize) -> bool {
        match self.kind(ahead) {
            Kind::Symbol => matches!(self.key(ahead), "(" | "+" | "-" | "~" | "!" | "*" | ":" | "/*+"),
            Kind::Word => match self.key(ahead) {
                "FROM" | "AS" => {
                    self.is_terminator(ahead + 1) || matches!(self.key(ahead + 1), "FROM" | "AS" | "=" | "<" | ">")
                }
                _ => true,
            },
            kind => kind != Kind::End,
        }
    }

    /// Whether a query starts at the token with a keyword.
    pub fn starts_query(&self, ahead: usize) -> bool {
        match self.key(ahead) {
            "SELECT" => self.starts_operand(ahead + 1),
            "VALUES" => self.starts_operand(ahead + 1) && !matches!(self.key(ahead + 1), "*" | "+" | "IS" | "IN"),
            "FROM" => self.is_name(ahead + 1) || self.key(ahead + 1) == "(",
            // A column may be named `with`.
            "WITH" if matches!(self.key(ahead + 2), ")" | ",") => false,
            "WITH" | "TABLE" => self.kind(ahead + 1) == Kind::QuotedName || self.kind(ahead + 1) == Kind::Word,
            _ => false,
        }
    }

    pub fn starts_set_operation(&self, ahead: usize) -> bool {
        matches!(self.key(ahead), "UNION" | "EXCEPT" | "INTERSECT" | "MINUS")
            && (matches!(self.key(ahead + 1), "ALL" | "DISTINCT" | "(") || self.starts_query(ahead + 1))
    }

    pub fn starts_window_clause(&self, ahead: usize) -> bool {
        let names_window =
            self.key(ahead + 2) == "AS" || (self.key(ahead + 1), self.key(ahead + 2)) == ("IDENTIFIER", "(");
        self.key(ahead) == "WINDOW" && self.is_name(ahead + 1) && names_window
    }

    /// Whether the token starts something that may follow a whole query.
    pub fn continues_query(&self, ahead: usize) -> bool {
        match self.key(ahead) {
            "ORDER" | "SORT" | "CLUSTER" | "DISTRIBUTE" => self.key(ahead + 1) == "BY",
            "LIMIT" | "OFFSET" => self.starts_operand(ahead + 1) && !self.starts_two_word_clause(ahead + 1),
            "|>" => true,
            _ => self.starts_set_operation(ahead) || self.starts_window_clause(ahead),
        }
    }

    fn starts_two_word_clause(&self, ahead: usize) -> bool {
        matches!(self.key(ahead), "GROUP" | "ORDER" | "SORT" | "CLUSTER" | "DISTRIBUTE") && self.key(ahead + 1) == "BY"
    }

    fn starts_clause(&self) -> bool {
        match self.key(0) {
            "FROM" => self.starts_operand(1),
            "WHERE" | "HAVING" | "QUALIFY" | "SELECT" => self.starts_operand(1) && !self.starts_two_word_clause(1),
            "LATERAL" => self.key(1) == "VIEW",
            "DO" => self.in_loop_head && !self.is_terminator(1) && !matches!(self.key(1), "DO" | "FROM"),
            _ => self.starts_two_word_clause(0) || self.continues_query(0),
        }
    }

    /// Whether the next token is a column's alias without `AS`.
    pub fn at_column_alias(&self) -> bool {
        self.is_name(0) && !self.starts_clause() && !(self.at("FOR") && self.starts_operand(1))
    }

    pub fn is_table_alias(&self) -> bool {
        self.is_name(0) && !NEVER_TABLE_ALIASES.contains(&self.key(0))
    }

    /// Whether the next token is a table's alias without `AS`.
    pub fn at_table_alias(&self) -> bool {
        let extends_table = match self.key(0) {
            "PIVOT" | "TABLESAMPLE" | "MATCH_CONDITION" => self.key(1) == "(",
            "UNPIVOT" => matches!(self.key(1), "(" | "INCLUDE" | "EXCLUDE"),
            "ASOF" => self.key(1) == "JOIN",
            "APPROX" | "EXACT" => self.key(1) == "NEAREST",
            "BIN" => self.key(1) == "BY",
            "INSERT" => matches!(self.key(1), "INTO" | "OVERWRITE"),
            _ => false,
        };
        self.is_table_alias() && !extends_table && !self.starts_clause()
    }
}
