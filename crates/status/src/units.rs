//! Numbers as people read them.

use itertools::Itertools;

use crate::Millis;

pub fn duration(millis: Millis) -> String {
    match millis {
        ..1000 => format!("{millis} ms"),
        1000..60_000 => format!("{:.1} s", millis as f64 / 1e3),
        60_000..3_600_000 => format!("{:.1} min", millis as f64 / 6e4),
        _ => format!("{:.1} h", millis as f64 / 3.6e6),
    }
}

pub fn bytes(bytes: i64) -> String {
    const UNITS: [&str; 6] = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    match bytes.max(1).ilog(1024) {
        0 => format!("{bytes} B"),
        power => format!("{:.1} {}", bytes as f64 / 1024_f64.powi(power as i32), UNITS[power as usize - 1]),
    }
}

pub fn count(count: i64) -> String {
    let digits = count.unsigned_abs().to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).join(",");
    if count < 0 { format!("-{groups}") } else { groups }
}

pub fn percent(share: f64) -> String {
    if share > 0.0 && share < 0.01 { "under 1%".into() } else { format!("{:.0}%", 100.0 * share) }
}

/// Zero if the whole is.
pub fn ratio(part: i64, whole: i64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

#[test]
fn each_unit_starts_where_the_last_ends() {
    assert_eq!([999, 1000, 60_000, 5_400_000].map(duration), ["999 ms", "1.0 s", "1.0 min", "1.5 h"]);
    assert_eq!([0, 1023, 1536, i64::MAX].map(bytes), ["0 B", "1023 B", "1.5 KiB", "8.0 EiB"]);
    assert_eq!([0, 999, -1000, 1_234_567].map(count), ["0", "999", "-1,000", "1,234,567"]);
}
