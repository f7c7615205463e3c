//! Finds the streams, encodings and row indexes of a stripe's columns.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use favilla_common::Result;
use favilla_functions::datetime::Zone;
use orc_rust::proto::stream::Kind;
use orc_rust::proto::{ColumnEncoding, RowIndex, RowIndexEntry, StripeFooter, StripeInformation};

use super::clock::{Clock, MACHINE, SOFTWARE};
use super::stream::Stream;
use super::tail::Tail;
use crate::errors::damaged;

pub struct Stripe {
    pub tail: Arc<Tail>,
    footer: StripeFooter,
    /// By column and kind.
    places: HashMap<(usize, i32), Range<u64>>,
    indexes: Vec<OnceCell<Option<RowIndex>>>,
}

impl Stripe {
    pub fn open(tail: &Arc<Tail>, stripe: &StripeInformation) -> Result<Self> {
        let footer_start = stripe.offset() + stripe.index_length() + stripe.data_length();
        let footer: StripeFooter = tail.message(footer_start, stripe.footer_length())?;
        let (mut places, mut start) = (HashMap::new(), stripe.offset());
        for stream in &footer.streams {
            let end = start.saturating_add(stream.length());
            places.insert((stream.column() as usize, stream.kind.unwrap_or(0)), start..end);
            start = end;
        }
        if start > footer_start || footer.columns.len() < tail.footer.types.len() {
            return Err(damaged("a stripe's footer does not describe it"));
        }
        Ok(Self { tail: tail.clone(), footer, places, indexes: vec![OnceCell::new(); tail.footer.types.len()] })
    }

    pub fn encoding(&self, column: usize) -> &ColumnEncoding {
        &self.footer.columns[column]
    }

    /// Where the column's values are.
    pub fn ranges(&self, column: usize) -> impl Iterator<Item = Range<u64>> {
        let kinds = [Kind::Present, Kind::Data, Kind::Length, Kind::DictionaryData, Kind::Secondary];
        kinds.into_iter().filter_map(move |kind| self.place(column, kind))
    }

    pub fn place(&self, column: usize, kind: Kind) -> Option<Range<u64>> {
        self.places.get(&(column, kind.into())).cloned()
    }

    /// Writers may leave out a stream that is empty.
    pub fn stream(&self, column: usize, kind: Kind) -> Result<Stream> {
        let place =
            self.place(column, kind).unwrap_or_else(|| self.tail.input.entry.bytes..self.tail.input.entry.bytes);
        self.tail.stream(place.start, place.end - place.start)
    }

    /// `None` if the column has no index that can be read.
    pub fn index_entry(&self, column: usize, group: usize) -> Option<&RowIndexEntry> {
        let read = || {
            let place = self.place(column, Kind::RowIndex)?;
            self.tail.message(place.start, place.end - place.start).ok()
        };
        self.indexes[column].get_or_init(read).as_ref()?.entry.get(group)
    }

    /// An instant is stored in UTC and read as it is.
    pub fn clock(&self, is_instant: bool) -> Clock {
        let mut clock = match self.footer.writer_timezone.as_deref().filter(|name| !name.is_empty()) {
            _ if is_instant => Clock::new(Zone::UTC, Zone::UTC),
            // Java takes a zone that it does not know as UTC.
            Some(name) => Clock::new(Zone::find(name).unwrap_or(Zone::UTC), MACHINE.clone()),
            None => Clock::new(MACHINE.clone(), MACHINE.clone()),
        };
        clock.has_hybrid_calendar = self.tail.has_hybrid_calendar();
        clock.is_ours = self.tail.footer.software_version().starts_with(SOFTWARE);
        clock
    }
}
