//! Avro values to and from Arrow, by Spark's rules. The container files are in `sources`.
//!
//! A [`Schema`] is parsed from JSON. A [`Decoder`] resolves the writer's schema against the reader's and a Spark type;
//! [`encode::bind`] goes the other way.

mod decode;
pub mod encode;
pub mod errors;
mod resolve;
mod schema;
mod types;
pub mod wire;

pub use decode::Decoder;
use favilla_common::config::SettingValue;
use favilla_common::errors::invalid_option;
use favilla_common::settings::{CASE_SENSITIVE, TIME_ZONE};
use favilla_common::{Config, Field, Options, Result, names};
use favilla_functions::datetime::Zone;
use itertools::Itertools;
pub use schema::Schema;
pub use types::{schema_for, spark_type};

use crate::calendar::{Calendar, RebaseMode, ancient_read, ancient_write};

const MAX_RECURSION: i32 = 15;
const REBASE_OPTION: &str = "datetimeRebaseMode";

favilla_common::settings! {
    /// The calendar of dates and timestamps in Avro data that Spark did not write.
    REBASE_IN_READ: RebaseMode = "CORRECTED", key = "spark.sql.avro.datetimeRebaseModeInRead";

    /// The calendar in which dates and timestamps are written to Avro.
    REBASE_IN_WRITE: RebaseMode = "CORRECTED", key = "spark.sql.avro.datetimeRebaseModeInWrite";

    /// Whether Avro's intervals may be read as dates or timestamps, and its decimals as narrower ones.
    ALLOW_INCOMPATIBLE: bool = "false", key = "spark.sql.legacy.avro.allowIncompatibleSchema";
}

/// The settings that change what `from_avro` and `to_avro` return.
pub fn setting_keys() -> [&'static str; 3] {
    [REBASE_IN_READ.key(), REBASE_IN_WRITE.key(), ALLOW_INCOMPATIBLE.key()]
}

/// The options and settings that decide how Avro's types and Spark's correspond.
#[derive(Clone)]
pub struct Mapping {
    pub calendar: Calendar,
    pub positional: bool,
    case_sensitive: bool,
    allow_incompatible: bool,
    /// If given, the members of a union are named by this and their types, and not by their positions.
    member_prefix: Option<String>,
    /// How often a record may be nested in itself, counting the outermost. Not positive if that is an error.
    max_recursion: i32,
}

impl Mapping {
    pub fn for_reading(options: &Options, config: &Config) -> Result<Self> {
        let parse = |text| {
            RebaseMode::parse(text).ok_or_else(|| invalid_option(REBASE_OPTION, text, "CORRECTED, LEGACY or EXCEPTION"))
        };
        let mode = options.get(REBASE_OPTION).map_or_else(|| Ok(config.get(REBASE_IN_READ)), parse)?;
        let refusal = || ancient_read("Avro", REBASE_IN_READ.key(), REBASE_OPTION);
        Self::new(Calendar::new(mode, Zone::parse(&config.get(TIME_ZONE))?, refusal), options, config)
    }

    pub fn for_writing(options: &Options, config: &Config) -> Result<Self> {
        let (zone, refusal) = (Zone::parse(&config.get(TIME_ZONE))?, || ancient_write("Avro", REBASE_IN_WRITE.key()));
        Self::new(Calendar::new(config.get(REBASE_IN_WRITE), zone, refusal), options, config)
    }

    fn new(calendar: Calendar, options: &Options, config: &Config) -> Result<Self> {
        let max_recursion = options.parsed("recursiveFieldMaxDepth", "a whole number")?.unwrap_or(0);
        if max_recursion > MAX_RECURSION {
            return Err(errors::bad_option("recursiveFieldMaxDepth", format_args!("the most is {MAX_RECURSION}.")));
        }
        let prefix = options.get("stableIdentifierPrefixForUnionType").unwrap_or("member_");
        Ok(Self {
            calendar,
            positional: options.flag("positionalFieldMatching")?.unwrap_or(false),
            case_sensitive: config.get(CASE_SENSITIVE),
            allow_incompatible: config.get(ALLOW_INCOMPATIBLE),
            member_prefix: options.flag("enableStableIdentifiersForUnionType")?.unwrap_or(false).then(|| prefix.into()),
            max_recursion,
        })
    }

    /// For each of Spark's fields, the position of the record's field that it stands for.
    fn match_fields(&self, fields: &[Field], record: &[schema::RecordField]) -> Result<Vec<Option<usize>>> {
        if self.positional {
            return Ok((0..fields.len()).map(|at| (at < record.len()).then_some(at)).collect());
        }
        let by_name = record.iter().enumerate().map(|(at, field)| (names::fold(&field.name), at)).into_group_map();
        let find = |field: &Field| {
            let similar = by_name.get(&*names::fold(&field.name)).into_iter().flatten().copied();
            let same = similar.filter(|&at| names::same(&record[at].name, &field.name, self.case_sensitive));
            same.at_most_one().map_err(|several| {
                let found = several.map(|at| &record[at].name).join(", ");
                errors::incompatible(&*field.name, format_args!("when case is ignored, it matches {found}"))
            })
        };
        fields.iter().map(find).collect()
    }
}

/// The path of a field for messages. The path of the whole value is empty.
fn child_path(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}.{name}") }
}

fn shown_path(path: &str) -> &str {
    if path.is_empty() { "the value" } else { path }
}
