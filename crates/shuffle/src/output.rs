//! What a map task reports, and the part of it that one reader needs.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Range};
use std::sync::Arc;

use favilla_common::Error;
use serde::{Deserialize, Serialize};

use crate::Home;
use crate::block::Format;
use crate::errors::{Loss, fetch_failed};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub rows: u64,
    /// As stored and sent.
    pub bytes: u64,
    /// As batches.
    pub memory_bytes: u64,
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            rows: self.rows + other.rows,
            bytes: self.bytes + other.bytes,
            memory_bytes: self.memory_bytes + other.memory_bytes,
        }
    }
}

impl AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}

/// Whole blocks of one partition that follow each other in the file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub partition: u32,
    pub offset: u64,
    pub size: Size,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Place {
    File(Arc<Home>),
    Inline(Arc<[u8]>),
}

/// The output of one attempt of a map task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MapOutput {
    pub(crate) format: Format,
    pub(crate) place: Place,
    /// By partition, then by offset. An empty partition has none.
    pub(crate) index: Arc<[Extent]>,
}

impl MapOutput {
    pub fn size(&self, partition: usize) -> Size {
        total(self.extents(partition..partition + 1))
    }

    /// The partitions that have rows, in order.
    pub fn sizes(&self) -> impl Iterator<Item = (usize, Size)> {
        let partitions = self.index.chunk_by(|a, b| a.partition == b.partition);
        partitions.map(|extents| (extents[0].partition as usize, total(extents)))
    }

    /// `None` if there is no file, and so nothing that can be lost.
    pub fn home(&self) -> Option<&Home> {
        match &self.place {
            Place::File(home) => Some(home),
            Place::Inline(_) => None,
        }
    }

    /// With sizes that are `factor` times as large. It is to plan with, and cannot be read.
    pub fn grown(&self, factor: f64) -> Self {
        let grown = |&Extent { partition, offset, size }: &Extent| {
            let [rows, bytes, memory_bytes] =
                [size.rows, size.bytes, size.memory_bytes].map(|own| (own as f64 * factor).round() as u64);
            Extent { partition, offset, size: Size { rows, bytes, memory_bytes } }
        };
        Self { index: self.index.iter().map(grown).collect(), ..self.clone() }
    }

    pub fn attempt(&self) -> u64 {
        self.format.attempt
    }

    /// The rows of `partitions`, one partition after another. `None` if there are none.
    pub fn portion(&self, partitions: Range<usize>) -> Option<Portion> {
        let mut ranges = Vec::<Range<u64>>::new();
        for &Extent { offset, size, .. } in self.extents(partitions) {
            match ranges.last_mut() {
                Some(last) if last.end == offset => last.end += size.bytes,
                _ => ranges.push(offset..offset + size.bytes),
            }
        }
        // An inline output is a single run, so its neighbouring partitions are one range.
        let first = ranges.first()?;
        let place = match &self.place {
            Place::Inline(bytes) => Place::Inline(bytes[first.start as usize..first.end as usize].into()),
            file => file.clone(),
        };
        Some(Portion { format: self.format, place, ranges })
    }

    fn extents(&self, partitions: Range<usize>) -> &[Extent] {
        let start_of = |partition| self.index.partition_point(|extent| (extent.partition as usize) < partition);
        self.index.get(start_of(partitions.start)..start_of(partitions.end)).unwrap_or_default()
    }
}

fn total(extents: &[Extent]) -> Size {
    extents.iter().map(|extent| extent.size).sum()
}

/// Some rows of one map output, with all that is needed to read them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Portion {
    pub(crate) format: Format,
    /// If inline, only the bytes of `ranges`.
    pub(crate) place: Place,
    pub(crate) ranges: Vec<Range<u64>>,
}

impl Portion {
    /// The shuffle, and the attempt at its map task.
    pub fn origin(&self) -> (u32, u64) {
        (self.format.shuffle, self.format.attempt)
    }

    pub(crate) fn lost(&self, loss: Loss) -> Error {
        let Format { shuffle, attempt, .. } = self.format;
        let place = match &self.place {
            Place::File(home) => &home.server,
            Place::Inline(_) => "the task's result",
        };
        fetch_failed(shuffle, attempt, loss.unreachable, place, loss.detail)
    }
}
