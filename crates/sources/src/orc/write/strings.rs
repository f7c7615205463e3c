//! Encodes strings and binary values. The first row group of each stripe decides whether they get a dictionary.

use arrow::array::{Array, BinaryViewArray};
use foldhash::HashMap;
use orc_rust::proto::ColumnEncoding;
use orc_rust::proto::column_encoding::Kind as Encoding;
use orc_rust::proto::stream::Kind;

use super::output::{Compressor, Output, Positioned};
use super::runs::put_integers;

/// The decision comes sooner once the dictionary is this large.
const TRIAL_BYTES: usize = 4 << 20;
/// A view holds a value of up to this length itself.
const INLINE_BYTES: u32 = 12;
/// What an entry costs in memory beside its bytes.
const ENTRY_BYTES: usize = 48;

pub struct Strings {
    compressor: Compressor,
    dictionary_share: f64,
    dictionary: Option<Dictionary>,
    /// The keys so far, while the decision is open.
    trial: Option<Vec<i64>>,
}

#[derive(Default)]
struct Dictionary {
    short: HashMap<u128, u32>,
    long: HashMap<Box<[u8]>, u32>,
    bytes: Vec<u8>,
    /// The start and the length of each entry.
    entries: Vec<(usize, usize)>,
}

impl Dictionary {
    #[inline]
    fn key(&mut self, values: &BinaryViewArray, row: usize) -> i64 {
        let view = values.views()[row];
        let is_short = view as u32 <= INLINE_BYTES;
        if let Some(&key) = if is_short { self.short.get(&view) } else { self.long.get(values.value(row)) } {
            return key.into();
        }
        let (key, value) = (self.entries.len() as u32, values.value(row));
        _ = if is_short { self.short.insert(view, key) } else { self.long.insert(value.into(), key) };
        self.entries.push((self.bytes.len(), value.len()));
        self.bytes.extend_from_slice(value);
        key.into()
    }
}

impl Strings {
    pub fn new(compressor: Compressor, dictionary_share: f64) -> Self {
        let has_trial = dictionary_share > 0.0;
        Self {
            compressor,
            dictionary_share,
            dictionary: has_trial.then(Dictionary::default),
            trial: has_trial.then(Vec::new),
        }
    }

    /// The streams that a stripe starts with.
    pub fn outputs(&self) -> Vec<Output> {
        let output = |kind, positioned| Output::new(kind, positioned, self.compressor);
        vec![output(Kind::Data, Positioned::ByBytes), output(Kind::Length, Positioned::ByRuns)]
    }

    pub fn buffered_bytes(&self) -> usize {
        let size = |dictionary: &Dictionary| dictionary.bytes.len() + ENTRY_BYTES * dictionary.entries.len();
        self.dictionary.as_ref().map_or(0, size) + self.trial.as_ref().map_or(0, |keys| 8 * keys.len())
    }

    /// Takes values without NULLs.
    pub fn write(&mut self, values: &BinaryViewArray, outputs: &mut Vec<Output>) {
        let Some(dictionary) = &mut self.dictionary else {
            return put_direct((0..values.len()).map(|row| values.value(row)), outputs);
        };
        let keys = (0..values.len()).map(|row| dictionary.key(values, row));
        match &mut self.trial {
            Some(trial) => trial.extend(keys),
            None => put_integers::<false>(&keys.collect::<Vec<_>>(), &mut outputs[0].pending),
        }
        if self.buffered_bytes() > TRIAL_BYTES {
            self.decide(outputs);
        }
    }

    pub fn decide(&mut self, outputs: &mut Vec<Output>) {
        let (Some(keys), Some(Dictionary { bytes, entries, .. })) = (self.trial.take(), &self.dictionary) else {
            return;
        };
        if !keys.is_empty() && entries.len() as f64 <= keys.len() as f64 * self.dictionary_share {
            *outputs = vec![Output::new(Kind::Data, Positioned::ByRuns, self.compressor)];
            put_integers::<false>(&keys, &mut outputs[0].pending);
        } else {
            let entries = keys.iter().map(|&key| entries[key as usize]);
            put_direct(entries.map(|(start, length)| &bytes[start..][..length]), outputs);
            self.dictionary = None;
        }
    }

    /// The encoding, and the streams of the dictionary if there is one. This starts again empty.
    pub fn end_stripe(&mut self) -> (ColumnEncoding, Vec<Output>) {
        let done = std::mem::replace(self, Self::new(self.compressor, self.dictionary_share));
        let encoding = |kind: Encoding, size| ColumnEncoding {
            kind: Some(kind.into()),
            dictionary_size: size,
            bloom_encoding: None,
        };
        let Some(Dictionary { bytes, entries, .. }) = done.dictionary else {
            return (encoding(Encoding::DirectV2, None), vec![]);
        };
        let [mut lengths, mut data] =
            [Kind::Length, Kind::DictionaryData].map(|kind| Output::new(kind, Positioned::Never, self.compressor));
        put_integers::<false>(&entries.iter().map(|entry| entry.1 as i64).collect::<Vec<_>>(), &mut lengths.pending);
        data.pending = bytes;
        (encoding(Encoding::DictionaryV2, Some(entries.len() as u32)), vec![lengths, data])
    }
}

fn put_direct<'a>(values: impl Iterator<Item = &'a [u8]>, outputs: &mut [Output]) {
    let put = |value: &[u8]| {
        outputs[0].pending.extend_from_slice(value);
        value.len() as i64
    };
    let lengths: Vec<_> = values.map(put).collect();
    put_integers::<false>(&lengths, &mut outputs[1].pending);
}
