//! Table features: which ones a protocol has, which ones we have, and which ones a table needs.

use std::collections::BTreeSet;

use favilla_common::errors::unsupported;
use favilla_common::{DataType, Result};
use itertools::Itertools;

use crate::actions::Protocol;
use crate::properties::*;
use crate::{Definition, errors, schema};

/// The versions from which a protocol lists its features.
const LISTING: (i32, i32) = (3, 7);
const IDENTITY: &str = "identityColumns";
pub const V2_CHECKPOINT: &str = "v2Checkpoint";

/// Each feature that we have, with the reader and the writer version that bring it.
const FEATURES: [(&str, (i32, i32)); 12] = [
    ("appendOnly", (1, 2)),
    ("invariants", (1, 2)),
    ("checkConstraints", (1, 3)),
    ("changeDataFeed", (1, 4)),
    ("generatedColumns", (1, 4)),
    ("columnMapping", (2, 5)),
    // Only as long as no column uses it.
    (IDENTITY, (1, 6)),
    ("deletionVectors", LISTING),
    ("timestampNtz", LISTING),
    ("variantType", LISTING),
    (V2_CHECKPOINT, LISTING),
    ("vacuumProtocolCheck", LISTING),
];

fn versions(feature: &str) -> Option<(i32, i32)> {
    FEATURES.iter().find(|(name, _)| *name == feature).map(|(_, versions)| *versions)
}

fn lacking<'a>(features: impl IntoIterator<Item = &'a String>) -> Option<String> {
    Some(features.into_iter().filter(|name| versions(name).is_none()).join(", ")).filter(|names| !names.is_empty())
}

impl Protocol {
    pub(crate) fn of(reader: i32, writer: i32) -> Self {
        Self { min_reader_version: reader, min_writer_version: writer, reader_features: None, writer_features: None }
    }

    /// Those that are listed, or that the versions imply.
    pub fn features(&self) -> BTreeSet<String> {
        if self.min_writer_version >= LISTING.1 {
            return self.writer_features.iter().chain(&self.reader_features).flatten().cloned().collect();
        }
        let is_implied = |(reader, writer)| reader <= self.min_reader_version && writer <= self.min_writer_version;
        FEATURES.iter().filter(|(_, versions)| is_implied(*versions)).map(|(name, _)| (*name).into()).collect()
    }

    pub(crate) fn check_readable(&self) -> Result<()> {
        if self.min_reader_version > LISTING.0 {
            return Err(errors::protocol_too_new(self.min_reader_version, self.min_writer_version));
        }
        lacking(self.reader_features.iter().flatten()).map_or(Ok(()), |names| Err(errors::unreadable_features(names)))
    }

    /// This protocol with at least these versions and features.
    pub(crate) fn raised(&self, (reader, writer): (i32, i32), wanted: &[&str]) -> Result<Self> {
        let mut needed = (reader.max(self.min_reader_version), writer.max(self.min_writer_version));
        let mut features = self.features();
        if writer < LISTING.1 {
            features.extend(Self::of(reader, writer).features());
        }
        for feature in wanted {
            let known = FEATURES.iter().find(|(name, _)| name.eq_ignore_ascii_case(feature));
            let (name, (reader, writer)) =
                known.ok_or_else(|| unsupported(format_args!("the Delta table feature {feature}")))?;
            if features.insert((*name).into()) {
                needed = (needed.0.max(*reader), needed.1.max(*writer));
            }
        }
        if needed == (self.min_reader_version, self.min_writer_version) && features == self.features() {
            return Ok(self.clone());
        } else if needed.0 < LISTING.0 && needed.1 < LISTING.1 {
            return Ok(Self::of(needed.0, needed.1.max(if needed.0 == 2 { 5 } else { 1 })));
        }
        let of_readers = features.iter().filter(|name| versions(name).is_some_and(|(reader, _)| reader > 1));
        Ok(Self {
            reader_features: (needed.0 == LISTING.0).then(|| of_readers.cloned().collect()),
            writer_features: Some(features.into_iter().collect()),
            ..Self::of(needed.0, LISTING.1)
        })
    }
}

impl Definition {
    pub fn check_writable(&self) -> Result<()> {
        let Protocol { min_reader_version, min_writer_version, writer_features, .. } = &self.protocol;
        if *min_writer_version > LISTING.1 {
            Err(errors::protocol_too_new(min_reader_version, min_writer_version))
        } else if let Some(names) = lacking(writer_features.iter().flatten()) {
            Err(errors::unwritable_features(names))
        } else if self.schema.iter().any(|field| schema::note(field, schema::IDENTITY_START).is_some()) {
            Err(errors::unwritable_features(IDENTITY))
        } else {
            Ok(())
        }
    }

    /// The features that the columns and the properties use.
    pub(crate) fn needed_features(&self) -> Vec<&'static str> {
        let has_type = |wanted: DataType| self.schema.iter().any(|field| field.data_type.contains(&|t| *t == wanted));
        let has_note = |key| schema::descendants(&self.schema).iter().any(|(_, f)| schema::note(f, key).is_some());
        let has_required = self.schema.iter().any(|field| !field.nullable);
        let used = [
            ("appendOnly", self.flag(APPEND_ONLY)),
            ("invariants", has_required || has_note(schema::INVARIANT)),
            ("checkConstraints", self.constraints().next().is_some()),
            ("changeDataFeed", self.flag(CHANGE_FEED)),
            ("generatedColumns", has_note(schema::GENERATION)),
            ("columnMapping", self.is_mapped()),
            ("deletionVectors", self.flag(DELETION_VECTORS)),
            ("timestampNtz", has_type(DataType::TimestampNtz)),
            ("variantType", has_type(DataType::Variant)),
            (V2_CHECKPOINT, self.property(CHECKPOINT_POLICY) == Some("v2")),
        ];
        used.into_iter().filter_map(|(name, is_used)| is_used.then_some(name)).collect()
    }
}
