//! Avro values to and from Arrow, and what the binary formats share: old calendars, the marks that Spark puts on files
//! and types, and integers of variable length.

pub mod avro;
pub mod calendar;

use favilla_common::{DataType, type_json};

/// A file's property whose value tells Spark which calendar it uses.
pub const SPARK_VERSION_KEY: &str = "org.apache.spark.version";
/// The zone in which a file's old timestamps were rebased.
pub const REBASE_ZONE_KEY: &str = "org.apache.spark.timeZone";
/// Marks a file that is newer than Spark 2 and still uses the hybrid calendar.
pub const LEGACY_CALENDAR_KEY: &str = "org.apache.spark.legacyDateTime";
/// A stored type's property that names the Spark type held in it.
pub const SPARK_TYPE_KEY: &str = "spark.sql.catalyst.type";

/// The type that a value of [`SPARK_TYPE_KEY`] names.
pub fn marked_type(name: &str) -> Option<DataType> {
    type_json::from_json(&serde_json::Value::from(name).to_string()).ok()
}

#[inline]
pub fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline]
pub fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

#[inline]
pub fn put_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Takes a number off the front of `bytes`. `None` if they end first, or if it is too long.
#[inline]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    if let [first @ ..0x80, rest @ ..] = bytes {
        *bytes = rest;
        return Some(u64::from(*first));
    }
    if let Some(word) = bytes.first_chunk::<8>().map(|word| u64::from_le_bytes(*word))
        && let ends @ 1.. = !word & 0x8080_8080_8080_8080
    {
        // Closes the gaps between the groups of seven bits, without a branch on the length.
        *bytes = &bytes[ends.trailing_zeros() as usize / 8 + 1..];
        let word = word & (ends ^ (ends - 1));
        let word = (word & 0x007f_007f_007f_007f) | (word & 0x7f00_7f00_7f00_7f00) >> 1;
        let word = (word & 0x0000_3fff_0000_3fff) | (word & 0x3fff_0000_3fff_0000) >> 2;
        return Some((word & 0x0fff_ffff) | (word & 0x0fff_ffff_0000_0000) >> 4);
    }
    let last = bytes.iter().take(10).position(|byte| *byte < 0x80)?;
    let groups = bytes.split_off(..=last)?;
    Some(groups.iter().rev().fold(0, |value, group| value << 7 | u64::from(group & 0x7f)))
}
