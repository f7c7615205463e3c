//! Moving a timestamp between zones.

use favilla_functions::prelude::*;

/// Reads the timestamp as a time in UTC, and returns the time in the zone.
///
/// ```sql
/// SELECT from_utc_timestamp('2031-05-09 12:00:00', 'Asia/Tokyo'); -- 2031-05-09 21:00:00
/// ```
#[function("from_utc_timestamp(timestamp, string) -> timestamp")]
fn from_utc_timestamp(instant: i64, #[prepare(Zone::parse)] target: &Zone) -> i64 {
    target.to_local(instant)
}

/// Reads the timestamp as a time in the zone, and returns the time in UTC.
///
/// ```sql
/// SELECT to_utc_timestamp('2031-05-09 12:00:00', 'Asia/Tokyo'); -- 2031-05-09 03:00:00
/// ```
#[function("to_utc_timestamp(timestamp, string) -> timestamp")]
fn to_utc_timestamp(local: i64, #[prepare(Zone::parse)] source: &Zone) -> i64 {
    source.to_instant(local)
}

/// Returns the time in the target zone for a time in the source zone, which is the session's if left out.
///
/// ```sql
/// SELECT convert_timezone('Europe/Paris', 'Asia/Tokyo', '2031-05-09 12:00:00'); -- 2031-05-09 19:00:00
/// ```
#[resolver("convert_timezone")]
fn convert_timezone(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..=3)?;
    if call.args.len() == 2 {
        call.args.insert(0, favilla_functions::resolve("current_timezone", vec![], call.config)?);
    }
    call.overloads("convert_timezone")
}

#[function("convert_timezone(string, string, timestamp_ntz) -> timestamp_ntz")]
fn convert(#[prepare(Zone::parse)] source: &Zone, #[prepare(Zone::parse)] target: &Zone, local: i64) -> i64 {
    target.to_local(source.to_instant(local))
}
