//! The manual of the functions that the parser or the analyzer takes itself, and the registry therefore lacks.

pub struct Form {
    pub signature: &'static str,
    pub summary: &'static str,
    pub example: &'static str,
}

impl Form {
    pub fn name(&self) -> &'static str {
        self.signature.split('(').next().unwrap_or_default()
    }
}

pub const FORMS: [Form; 12] = [
    Form {
        signature: "case(WHEN condition THEN value ... ELSE value END)",
        summary: "The value of the first condition that is true.",
        example: "SELECT CASE WHEN 1 > 2 THEN 'a' ELSE 'b' END; -- b",
    },
    Form {
        signature: "cast(value AS type)",
        summary: "Converts a value to a type.",
        example: "SELECT cast('7' AS int); -- 7",
    },
    Form {
        signature: "collations()",
        summary: "A table of the collations.",
        example: "SELECT name FROM collations() WHERE name LIKE 'UTF8_L%E'; -- UTF8_LCASE",
    },
    Form {
        signature: "grouping(key)",
        summary: "1 if the row's grouping set leaves the key out, or else 0.",
        example: "SELECT grouping(id) FROM range(1) GROUP BY ROLLUP (id); -- 0, 1",
    },
    Form {
        signature: "grouping_id([key, ...])",
        summary: "The bits of `grouping` for all keys, the first key's highest.",
        example: "SELECT grouping_id() FROM range(1) GROUP BY ROLLUP (id); -- 0, 1",
    },
    Form {
        signature: "range([start,] end[, step[, partitions]])",
        summary: "A table of the numbers from start up to, but without, end.",
        example: "SELECT * FROM range(2); -- 0, 1",
    },
    Form {
        signature: "session_window(time, gap)",
        summary: "Groups rows whose times are less than a gap apart.",
        example: "SELECT count(*) FROM VALUES (now()) t(ts) GROUP BY session_window(ts, '5 minutes'); -- 1",
    },
    Form {
        signature: "sql_keywords()",
        summary: "A table of the keywords, and whether each is reserved.",
        example: "SELECT keyword FROM sql_keywords() WHERE keyword LIKE 'SELEC%'; -- SELECT",
    },
    Form {
        signature: "variant_explode(variant)",
        summary: "A table of the position, key and value of each member of an array or object.",
        example: "SELECT pos FROM variant_explode(parse_json('[4, 5]')); -- 0, 1",
    },
    Form {
        signature: "variant_explode_outer(variant)",
        summary: "The outer form of `variant_explode`.",
        example: "SELECT pos FROM variant_explode_outer(parse_json('[4]')); -- 0",
    },
    Form {
        signature: "window(time, duration[, slide[, start]])",
        summary: "The start and end of each window that holds a time.",
        example: "SELECT count(*) FROM VALUES (now()) t(ts) GROUP BY window(ts, '5 minutes'); -- 1",
    },
    Form {
        signature: "window_time(window)",
        summary: "The last microsecond of a time window.",
        example: "SELECT second(window_time(window)) FROM VALUES (now()) t(ts) GROUP BY window(ts, '5 minutes'); -- 59",
    },
];
