//! The rows of a file that a table's log has deleted.

use std::ops::Range;

use bytes::Buf;
use favilla_common::{Config, Result};
use favilla_plan::{DataFile, RowSet};
use roaring::RoaringTreemap;

use crate::errors;
use crate::store::Location;

/// Starts a bitmap in the portable 64-bit format.
const MAGIC: u32 = 1_681_511_377;

/// The positions that a set holds. This may block.
pub fn load_rows(set: &RowSet, config: &Config) -> Result<RoaringTreemap> {
    let decode = |mut bytes: &[u8]| {
        bytes.try_get_u32_le().ok().filter(|&magic| magic == MAGIC)?;
        RoaringTreemap::deserialize_from(bytes).ok()
    };
    let malformed = |place: &str| errors::failed_read(place, "a deletion vector is damaged");
    match set {
        RowSet::Inline(bytes) => decode(bytes).ok_or_else(|| malformed("the table's log")),
        RowSet::Stored { url, offset, bytes } => {
            let input = Location::of(url, config)?.open().map_err(|error| errors::failed_read(url, &error.message))?;
            let record = input.read_range(*offset, *bytes as usize + 8).map_err(|e| errors::failed_read(url, e))?;
            let (mut length, rest) = record.split_at(4);
            let (content, mut checksum) = rest.split_at(*bytes as usize);
            let mut actual = flate2::Crc::new();
            actual.update(content);
            let is_intact = length.get_u32() == *bytes && checksum.get_u32() == actual.sum();
            is_intact.then(|| decode(content)).flatten().ok_or_else(|| malformed(url))
        }
    }
}

/// The rows of a file that are to be read.
pub enum LiveRows {
    AllBut(RoaringTreemap),
    Only(RoaringTreemap),
}

impl LiveRows {
    /// `None` if all are.
    pub fn of(file: &DataFile, config: &Config) -> Result<Option<Self>> {
        let load = |set: &Option<RowSet>| set.as_ref().map(|set| load_rows(set, config)).transpose();
        Ok(match (load(&file.only_rows)?, load(&file.deleted_rows)?) {
            (Some(only), deleted) => Some(Self::Only(only - deleted.unwrap_or_default())),
            (None, deleted) => deleted.map(Self::AllBut),
        })
    }

    pub fn count(&self, rows: Range<u64>) -> u64 {
        match self {
            Self::AllBut(deleted) => rows.end - rows.start - deleted.range_cardinality(rows),
            Self::Only(kept) => kept.range_cardinality(rows),
        }
    }

    /// The live ones among `rows`, counted from the first. `None` if all are.
    pub fn picks(&self, rows: Range<u64>) -> Option<Vec<u32>> {
        let (live, all) = (self.count(rows.clone()), rows.end - rows.start);
        if live == all {
            return None;
        } else if live == 0 {
            return Some(vec![]);
        }
        let (Self::AllBut(listed) | Self::Only(listed)) = self;
        let mut listed = listed.iter();
        listed.advance_to(rows.start);
        let mut listed = listed.take_while(|&row| row < rows.end).map(|row| (row - rows.start) as u32).peekable();
        Some(match self {
            Self::AllBut(_) => (0..all as u32).filter(|row| listed.next_if_eq(row).is_none()).collect(),
            Self::Only(_) => listed.collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_pick_the_rows_that_are_left() {
        let inline = |rows: &[u64]| {
            let mut bytes = MAGIC.to_le_bytes().to_vec();
            RoaringTreemap::from_iter(rows).serialize_into(&mut bytes).unwrap();
            Some(RowSet::Inline(bytes.into()))
        };
        let live = |file| LiveRows::of(&file, &Config::default()).unwrap().unwrap();
        let deleted = DataFile { deleted_rows: inline(&[1, 70_000, 70_002]), ..Default::default() };
        assert_eq!(live(deleted.clone()).picks(69_999..70_004), Some(vec![0, 2, 4]));
        assert_eq!(live(deleted.clone()).picks(2..9), None);
        assert_eq!(live(DataFile { only_rows: inline(&[0, 1, 3]), ..deleted }).picks(0..5), Some(vec![0, 3]));
        assert!(load_rows(&RowSet::Inline([1, 2, 3, 4, 5].into()), &Config::default()).is_err());
    }
}
