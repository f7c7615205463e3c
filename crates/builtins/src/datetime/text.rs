//! Dates and timestamps to and from text, by a pattern.

use favilla_common::settings::{TIMESTAMP_TYPE, TimestampType};
use favilla_functions::datetime::MICROS_PER_SECOND;
use favilla_functions::pattern::Pattern;
use favilla_functions::prelude::*;
use favilla_functions::{cast, rows};

use super::errors::cannot_parse;

const DEFAULT_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

/// Writes a timestamp by a pattern, in the session's zone.
///
/// ```sql
/// SELECT date_format('2031-05-09', 'EEE d MMM'); -- Fri 9 May
/// ```
#[function("date_format(timestamp, string) -> string")]
fn date_format(
    instant: i64,
    #[prepare(Pattern::for_formatting)] pattern: &Pattern,
    zone: &Zone,
    out: &mut String,
) -> Result<()> {
    pattern.format(instant, zone, out)
}

/// Writes the instant some seconds after the start of 1970 by a pattern.
///
/// ```sql
/// SELECT from_unixtime(86400); -- 1970-01-02 00:00:00
/// ```
#[function("from_unixtime(bigint, format string = 'yyyy-MM-dd HH:mm:ss') -> string", nullable = always)]
fn from_unixtime(
    seconds: i64,
    #[prepare(Pattern::for_formatting)] pattern: &Pattern,
    zone: &Zone,
    out: &mut String,
) -> Result<()> {
    pattern.format(seconds.wrapping_mul(MICROS_PER_SECOND), zone, out)
}

/// Reads a date or a timestamp by a pattern, or as `CAST` does without one. The `try_` forms give NULL for bad text.
///
/// ```sql
/// SELECT to_date('9 May 2031', 'd MMM yyyy'); -- 2031-05-09
/// ```
#[resolver("to_date", "try_to_date", "to_timestamp", "try_to_timestamp", "to_timestamp_ltz", "to_timestamp_ntz")]
fn to_datetime(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=2)?;
    if call.name.starts_with("try_") {
        call.semantics.mode = EvalMode::Try;
    }
    let target = match call.name.trim_start_matches("try_") {
        "to_date" => DataType::Date,
        "to_timestamp_ltz" => DataType::Timestamp,
        "to_timestamp_ntz" => DataType::TimestampNtz,
        _ => session_timestamp(call),
    };
    let takes_numbers = target == DataType::Timestamp && call.data_type(0).is_numeric() && call.args.len() == 1;
    if !takes_numbers {
        expect_text_or_time(call)?;
    }
    let value = if call.args.len() == 1 { call.expr(0) } else { by_pattern(call, &target)? };
    cast(value, &target, call.semantics.mode, call.config)
}

/// Returns the seconds since 1970 of a date, a timestamp or text in a pattern; of now, without arguments.
///
/// ```sql
/// SELECT unix_timestamp('02/01/1970', 'dd/MM/yyyy'); -- 86400
/// ```
#[resolver("unix_timestamp", "to_unix_timestamp")]
fn unix_timestamp(call: &mut Invocation) -> Result<Expr> {
    call.arity(usize::from(call.name != "unix_timestamp")..=2)?;
    if call.args.is_empty() {
        call.args.push(favilla_functions::resolve("current_timestamp", vec![], call.config)?);
    }
    call.default(1, DEFAULT_PATTERN, DataType::String);
    expect_text_or_time(call)?;
    let instant = by_pattern(call, &DataType::Timestamp)?;
    let nullable = instant.nullable() || !call.is_ansi();
    Ok(call.build_with("whole_seconds", vec![instant], DataType::Long, nullable))
}

/// Rounds towards zero, unlike `unix_seconds`, and takes a timestamp without a zone as one in UTC.
#[function("whole_seconds(timestamp) -> bigint", "whole_seconds(timestamp_ntz) -> bigint", internal)]
fn whole_seconds(micros: i64) -> i64 {
    micros / MICROS_PER_SECOND
}

pub fn session_timestamp(call: &Invocation) -> DataType {
    if call.config.get(TIMESTAMP_TYPE) == TimestampType::WithZone {
        DataType::Timestamp
    } else {
        DataType::TimestampNtz
    }
}

fn expect_text_or_time(call: &mut Invocation) -> Result<DataType> {
    call.expect(0, &[DataType::String, DataType::Date, DataType::Timestamp, DataType::TimestampNtz].map(Accepts::Type))
}

/// The first argument as a timestamp. Only text needs the pattern.
fn by_pattern(call: &mut Invocation, target: &DataType) -> Result<Expr> {
    call.coerce(1, &DataType::String)?;
    let timestamp = if *target == DataType::TimestampNtz { DataType::TimestampNtz } else { DataType::Timestamp };
    match call.data_type(0) {
        DataType::String => {
            call.push_hidden(
                if *target == DataType::Date { "try_to_date" } else { "try_to_timestamp" },
                DataType::String,
            );
            Ok(call.build("parse_timestamp", timestamp, call.any_nullable() || !call.is_ansi()))
        }
        DataType::Date => cast(call.expr(0), &timestamp, call.semantics.mode, call.config),
        _ => Ok(call.expr(0)),
    }
}

/// A bad pattern is an error in every mode, and bad text only in ANSI mode.
#[kernel("parse_timestamp", prepare)]
fn parse_timestamp(_: &Expr) -> Result<Kernel> {
    let prepared = rows::Prepared::<Pattern>::default();
    Ok(Box::new(move |args| {
        let [texts, pattern_texts, advice] = [0, 1, 2].map(|position| args.reader::<&str>(position));
        let mut patterns = prepared.reader(args, 1);
        let local = *args.result_type() == DataType::TimestampNtz;
        rows::collect(args, args.nulls(), |row| {
            let (text, pattern) = (texts.get(row), patterns.get(row, Pattern::for_parsing)?);
            match if local { pattern.parse_local(text) } else { pattern.parse(text, args.zone) } {
                None if args.mode() == EvalMode::Ansi => Err(cannot_parse(
                    format_args!("'{text}' is not a valid '{}'", pattern_texts.get(row)),
                    advice.get(row),
                )),
                parsed => Ok(parsed),
            }
        })
    }))
}
