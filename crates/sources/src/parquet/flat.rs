//! Reads one column outside any list, of one row group, decoding only the rows that are picked.
//!
//! A page is read and decompressed when a row of it is first picked, and otherwise never.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, NullBufferBuilder, UInt32Array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::concat;
use arrow::datatypes::DataType as Arrow;
use bytes::{Buf, Bytes};
use favilla_common::Result;
use favilla_common::errors::unsupported;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageReader};
use parquet::file::metadata::ColumnChunkMetaData;

use super::convert::Conversion;
use super::hybrid::{Hybrid, Wanted};
use super::pages::Pages;
use super::plain::{Values, spread};
use crate::errors::damaged;
use crate::scan::Decoded;
use crate::store::InputFile;

/// A dictionary of numbers with more values than this is looked up in place, since each is used only once or twice.
const MAX_DECODED_DICTIONARY: usize = 16_384;

pub struct FlatReader {
    pages: Pages,
    /// The definition level of a row that has a value.
    present_level: u32,
    /// No values, but of the right kind.
    template: Values,
    stored_type: Arrow,
    conversion: Conversion,
    dictionary: Dictionary,
    page: DataPage,
    /// The rows of `page` that have not been consumed.
    unread: Range<usize>,
}

enum Dictionary {
    /// Already converted, so that filters can be applied to it.
    Decoded(ArrayRef),
    /// This many values in the plain encoding.
    Encoded(Bytes, usize),
}

struct DataPage {
    /// Says which rows have a value.
    presence: Option<Hybrid>,
    content: Content,
}

enum Content {
    Plain(Bytes),
    Keys(Hybrid),
}

/// What has been decoded from consecutive pages of one encoding.
struct Piece {
    keys: Vec<u32>,
    values: Values,
    is_keys: bool,
    nulls: NullBufferBuilder,
}

impl FlatReader {
    /// `None` if the column has a type or an encoding that this reader does not know.
    pub fn new(
        input: &InputFile,
        chunk: &ColumnChunkMetaData,
        stored_type: &Arrow,
        conversion: &Conversion,
    ) -> Result<Option<Self>> {
        #[allow(deprecated)]
        let known = |encoding| {
            use Encoding::*;
            matches!(encoding, PLAIN | PLAIN_DICTIONARY | RLE_DICTIONARY | RLE | BIT_PACKED)
        };
        let column = chunk.column_descr();
        let Some(template) = Values::for_column(column, stored_type).filter(|_| chunk.encodings().all(known)) else {
            return Ok(None);
        };
        Ok(Some(Self {
            pages: Pages::new(input, chunk).map_err(damaged)?,
            present_level: column.max_def_level() as u32,
            template,
            stored_type: stored_type.clone(),
            conversion: conversion.clone(),
            dictionary: Dictionary::Encoded(Bytes::new(), 0),
            page: DataPage { presence: None, content: Content::Plain(Bytes::new()) },
            unread: 0..0,
        }))
    }

    /// The values in these rows of the row group, or in the `picks` among them. Each call must start past the last.
    pub fn read(&mut self, rows: Range<usize>, picks: Option<&[u32]>) -> Result<Decoded> {
        let mut wanted = Wanted { count: rows.len(), picks, first: 0 };
        let mut pieces: Vec<Piece> = Vec::new();
        while wanted.taken() > 0 {
            wanted.split_off(wanted.positions().and_then(|mut picks| picks.next()).unwrap_or(0));
            self.seek(rows.start + wanted.first)?;
            let is_keys = self.gives_keys();
            let mut piece = pieces.pop_if(|last| last.is_keys == is_keys).unwrap_or_else(|| self.piece(wanted.taken()));
            let part = wanted.split_off(wanted.count.min(self.unread.len()));
            self.consume(part, &mut piece)?;
            pieces.push(piece);
        }
        let mut parts = pieces.into_iter().map(|piece| self.finish(piece)).collect::<Result<Vec<_>>>()?;
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        let arrays = parts.iter().map(Decoded::to_array).collect::<Result<Vec<_>>>()?;
        Ok(Decoded::Plain(concat(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>())?))
    }

    fn gives_keys(&self) -> bool {
        matches!((&self.page.content, &self.dictionary), (Content::Keys(_), Dictionary::Decoded(_)))
    }

    fn piece(&self, rows: usize) -> Piece {
        let keys = Vec::with_capacity(if matches!(self.page.content, Content::Keys(_)) { rows } else { 0 });
        Piece { keys, values: self.template.clone(), is_keys: self.gives_keys(), nulls: NullBufferBuilder::new(rows) }
    }

    fn seek(&mut self, row: usize) -> Result<()> {
        while self.unread.end <= row {
            let start = self.unread.end;
            let header = self.pages.peek_next_page().map_err(damaged)?;
            match header.and_then(|header| header.num_levels.filter(|_| !header.is_dict)) {
                Some(count) if start.saturating_add(count) <= row => {
                    self.pages.skip_next_page().map_err(damaged)?;
                    self.unread = start + count..start + count;
                }
                _ => {
                    let page = self.pages.get_next_page().map_err(damaged)?;
                    let count =
                        self.load(page.ok_or_else(|| damaged("a column has fewer rows than its row group"))?)?;
                    self.unread = start..start + count;
                }
            }
        }
        if self.unread.start < row {
            self.consume(Wanted::some(row - self.unread.start, &[]), &mut self.piece(0))?;
        }
        Ok(())
    }

    /// Returns the number of rows in the page.
    fn load(&mut self, page: Page) -> Result<usize> {
        let truncated = || damaged("a page is cut short");
        let (mut data, count, encoding) = (page.buffer().clone(), page.num_values() as usize, page.encoding());
        let (skipped, presence_bytes) = match page {
            Page::DictionaryPage { .. } if self.unread.end > 0 => return Err(damaged("a dictionary follows its data")),
            Page::DictionaryPage { .. } if count > data.len() => return Err(truncated()),
            Page::DictionaryPage { .. }
                if count > MAX_DECODED_DICTIONARY && !matches!(self.template, Values::Views(_)) =>
            {
                self.dictionary = Dictionary::Encoded(data, count);
                return Ok(0);
            }
            Page::DictionaryPage { .. } => {
                let mut values = self.template.clone();
                values.read(&mut data, Wanted::all(count))?;
                let values = self.conversion.apply(&values.finish(&self.stored_type, count, None)?)?;
                self.dictionary = Dictionary::Decoded(values);
                return Ok(0);
            }
            Page::DataPage { .. } if self.present_level == 0 => (0, 0),
            Page::DataPage { def_level_encoding: Encoding::RLE, .. } => {
                (0, data.try_get_u32_le().map_err(|_| truncated())? as usize)
            }
            Page::DataPage { .. } => return Err(unsupported("Parquet's obsolete BIT_PACKED levels")),
            Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
                (rep_levels_byte_len as usize, def_levels_byte_len as usize)
            }
        };
        if skipped + presence_bytes > data.len() {
            return Err(truncated());
        }
        data.advance(skipped);
        let level_bits = (u32::BITS - self.present_level.leading_zeros()) as u8;
        let presence = Some(Hybrid::new(data.split_to(presence_bytes), level_bits)?).filter(|_| level_bits > 0);
        let content = match encoding {
            Encoding::PLAIN => Content::Plain(data),
            Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY => {
                let width = data.try_get_u8().unwrap_or(0);
                Content::Keys(Hybrid::new(data, width)?)
            }
            other => return Err(damaged(format_args!("a page has the encoding {other}, which its footer omits"))),
        };
        self.page = DataPage { presence, content };
        Ok(count)
    }

    fn consume(&mut self, rows: Wanted, piece: &mut Piece) -> Result<()> {
        self.unread.start += rows.count;
        let present = self.page.presence.as_mut().map(|levels| levels.read_marks(rows.count, self.present_level));
        let present = present.transpose()?.flatten();
        let mut value_picks = Vec::new();
        let values = match (present, rows.positions()) {
            (None, _) => {
                piece.nulls.append_n_non_nulls(rows.taken());
                rows
            }
            (Some(present), None) => {
                let nulls = NullBuffer::new(present);
                piece.nulls.append_buffer(&nulls);
                Wanted::all(rows.count - nulls.null_count())
            }
            (Some(present), Some(picks)) => {
                let count = pick_values(&present, picks, &mut piece.nulls, &mut value_picks);
                Wanted::some(count, &value_picks)
            }
        };
        match (&mut self.page.content, &self.dictionary) {
            (Content::Plain(data), _) => piece.values.read(data, values),
            (Content::Keys(keys), Dictionary::Decoded(_)) => keys.read(values, &mut piece.keys),
            (Content::Keys(keys), Dictionary::Encoded(data, length)) => {
                piece.keys.clear();
                keys.read(values, &mut piece.keys)?;
                check_keys(&piece.keys, *length)?;
                piece.values.read(&mut data.clone(), Wanted::some(*length, &piece.keys))
            }
        }
    }

    fn finish(&self, mut piece: Piece) -> Result<Decoded> {
        let rows = piece.nulls.len();
        let nulls = piece.nulls.finish().filter(|nulls| nulls.null_count() > 0);
        match &self.dictionary {
            Dictionary::Decoded(values) if piece.is_keys => {
                check_keys(&piece.keys, values.len())?;
                let keys = UInt32Array::new(spread(piece.keys, nulls.as_ref(), values.len() as u32).into(), nulls);
                Ok(Decoded::Dictionary { values: values.clone(), keys })
            }
            _ => Ok(Decoded::Plain(self.conversion.apply(&piece.values.finish(&self.stored_type, rows, nulls)?)?)),
        }
    }
}

fn check_keys(keys: &[u32], dictionary_length: usize) -> Result<()> {
    let length = dictionary_length as u32;
    match keys.iter().fold(false, |found, &key| found | (key >= length)) {
        true => Err(damaged("a key lies outside its dictionary")),
        false => Ok(()),
    }
}

/// A page stores no value for a NULL row. Turns picks of rows into picks of values, and returns the number of values.
fn pick_values(
    present: &BooleanBuffer,
    mut rows: impl ExactSizeIterator<Item = usize>,
    nulls: &mut NullBufferBuilder,
    picks: &mut Vec<u32>,
) -> usize {
    let mut total = 0;
    let mut words = Vec::with_capacity(present.len() / 64 + 1);
    for word in present.bit_chunks().iter_padded() {
        words.push((word, total));
        total += word.count_ones();
    }
    let mut count = 0;
    picks.resize(rows.len(), 0);
    let has_value = BooleanBuffer::collect_bool(rows.len(), |_| {
        let row = rows.next().unwrap_or_default();
        let ((word, values_before), bit) = (words[row / 64], 1 << (row % 64));
        picks[count] = values_before + (word & (bit - 1)).count_ones();
        count += usize::from(word & bit != 0);
        word & bit != 0
    });
    picks.truncate(count);
    nulls.append_buffer(&NullBuffer::new(has_value));
    total as usize
}
