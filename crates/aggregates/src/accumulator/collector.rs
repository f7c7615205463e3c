//! Aggregates that keep their input until the end.
//!
//! Rows of all groups go into one pile, so a group costs no allocation. They are sorted by group only on the way out.

use std::hash::BuildHasher;
use std::ops::Range;

use arrow::array::{ArrayRef, AsArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use datafusion_expr::EmitTo;
use favilla_common::{DataType, Result};
use favilla_functions::{arrays, compare};
use favilla_plan::Expr;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;

use super::numbers::Number;
use super::pile::Pile;
use super::{Accumulator, Frame, Pass, Rows};
use crate::registry::Aggregate;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    All,
    Distinct,
    /// The distinct rows, with one more column that says how often each came.
    Tallies,
}

/// The rows of each group, in the order in which they came.
pub struct Lists {
    pub offsets: OffsetBuffer<i32>,
    pub columns: Vec<ArrayRef>,
}

impl Lists {
    fn of_states(states: &[ArrayRef]) -> Result<Self> {
        let lists = states.iter().map(arrays::compact).collect::<Result<Vec<_>>>()?;
        let columns = lists.iter().map(|list| list.as_list::<i32>().values().clone()).collect();
        Ok(Self { offsets: lists[0].as_list::<i32>().offsets().clone(), columns })
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.offsets.windows(2).map(|ends| ends[0] as usize..ends[1] as usize)
    }

    /// The group of each row.
    pub fn owners(&self) -> Vec<usize> {
        self.ranges().enumerate().flat_map(|(group, rows)| rows.map(move |_| group)).collect()
    }
}

type Finisher = fn(&Aggregate, Lists) -> Result<ArrayRef>;

type Slider = fn(&Aggregate, &[ArrayRef], &Rows, &[Frame]) -> Result<ArrayRef>;

/// Takes a pass over the kept columns of one group.
type LargeFinisher = fn(&Aggregate, &Pass) -> Result<ArrayRef>;

pub struct Collector {
    aggregate: Aggregate,
    keep: Keep,
    /// Rows in which this input is NULL are skipped.
    required: Option<usize>,
    finisher: Finisher,
    slider: Option<Slider>,
    large_finisher: Option<LargeFinisher>,
    group_count: usize,
    pile: Pile,
    /// For each row of the pile, its group.
    groups: Vec<u32>,
    /// For each row of the pile, how often it came. Only for [`Keep::Tallies`].
    tallies: Vec<i64>,
    seen: Seen,
}

/// A set of groups and keys, numbered as the pile's rows are.
#[derive(Default)]
struct Seen {
    /// Part of the hash, and the number.
    table: HashTable<(u32, u32)>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    hasher: foldhash::fast::RandomState,
}

impl Seen {
    /// The number that the key already has. Otherwise gives it the next one.
    fn insert(&mut self, group: u32, key: &[u8]) -> Option<usize> {
        let short = self.hasher.hash_one((group, key)) as u32;
        let widen = |short: u32| u64::from(short) << 32 | u64::from(short);
        let same = |&(other, number): &(u32, u32)| {
            let start = || number.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
            let stored = || self.bytes[start()..self.ends[number as usize]].strip_prefix(&group.to_le_bytes());
            other == short && stored() == Some(key)
        };
        match self.table.entry(widen(short), same, |entry| widen(entry.0)) {
            Entry::Occupied(entry) => return Some(entry.get().1 as usize),
            Entry::Vacant(entry) => entry.insert((short, self.ends.len() as u32)),
        };
        self.bytes.extend_from_slice(&group.to_le_bytes());
        self.bytes.extend_from_slice(key);
        self.ends.push(self.bytes.len());
        None
    }
}

impl Collector {
    pub fn boxed(aggregate: &Aggregate, keep: Keep, required: Option<usize>, finisher: Finisher) -> Box<Self> {
        let pile = Pile::new(aggregate.inputs.iter().map(Expr::data_type));
        let (groups, tallies, seen) = Default::default();
        let aggregate = aggregate.clone();
        Box::new(Self {
            aggregate,
            keep,
            required,
            finisher,
            slider: None,
            large_finisher: None,
            group_count: 0,
            pile,
            groups,
            tallies,
            seen,
        })
    }

    /// Gives the aggregate its own way through overlapping window frames.
    pub fn with_slider(mut self: Box<Self>, slider: Slider) -> Box<Self> {
        self.slider = Some(slider);
        self
    }

    /// Gives the aggregate a way through a group that does not fit in memory.
    pub fn with_large_finisher(mut self: Box<Self>, finisher: LargeFinisher) -> Box<Self> {
        self.large_finisher = Some(finisher);
        self
    }

    /// `columns` are the inputs and, if they come from a state, their tallies.
    fn insert(&mut self, columns: &[ArrayRef], rows: &Rows) -> Result<()> {
        let (inputs, tallies) = columns.split_at(self.aggregate.inputs.len());
        let mut kept = Vec::new();
        if self.keep == Keep::All {
            rows.for_each(|row, group| {
                kept.push(row as u32);
                self.groups.push(group as u32);
            });
            return self.pile.push(inputs, kept);
        }
        let inputs = inputs.iter().map(compare::normalize).collect::<Result<Vec<_>>>()?;
        let keys = match inputs.as_slice() {
            [only] => compare::keys(only)?,
            all => compare::keys(&arrays::structure(all.to_vec(), None, all[0].len())?)?,
        };
        let tallies = tallies.first().map(i64::read);
        rows.for_each(|row, group| {
            let number = self.seen.insert(group as u32, keys.row(row).data()).unwrap_or_else(|| {
                kept.push(row as u32);
                self.groups.push(group as u32);
                self.groups.len() - 1
            });
            if self.keep == Keep::Tallies {
                self.tallies.resize(self.groups.len(), 0);
                self.tallies[number] += tallies.as_ref().map_or(1, |tallies| tallies[row]);
            }
        });
        self.pile.push(&inputs, kept)
    }

    fn remove(&mut self, emit: EmitTo) -> Result<Lists> {
        let emitted = if let EmitTo::First(count) = emit { count } else { self.group_count };
        let (groups, mut columns) = (std::mem::take(&mut self.groups), self.pile.drain()?);
        if self.keep == Keep::Tallies {
            columns.push(i64::write(std::mem::take(&mut self.tallies), None, &DataType::Long));
        }
        self.seen = Seen::default();

        // A stable counting sort by group.
        let mut offsets = vec![0; self.group_count + 1];
        groups.iter().for_each(|group| offsets[*group as usize + 1] += 1);
        (0..self.group_count).for_each(|group| offsets[group + 1] += offsets[group]);
        let (mut next, mut order) = (offsets.clone(), vec![0; groups.len()]);
        for (group, row) in groups.iter().zip(0..) {
            order[next[*group as usize] as usize] = row;
            next[*group as usize] += 1;
        }
        let gather = |rows: Vec<u32>| {
            let rows = UInt32Array::from(rows);
            columns.iter().map(|column| arrays::take(column, &rows)).collect::<Result<Vec<_>>>()
        };

        self.group_count -= emitted;
        let staying = order.split_off(offsets[emitted] as usize);
        if !staying.is_empty() {
            let renumbered: Vec<_> = staying.iter().map(|row| groups[*row as usize] as usize - emitted).collect();
            self.insert(&gather(staying)?, &Rows::grouped(&renumbered, self.group_count))?;
        }
        offsets.truncate(emitted + 1);
        Ok(Lists { offsets: OffsetBuffer::new(offsets.into()), columns: gather(order)? })
    }
}

impl Accumulator for Collector {
    fn grow(&mut self, groups: usize) {
        self.group_count = self.group_count.max(groups);
    }

    fn update(&mut self, inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        self.grow(rows.group_count);
        self.insert(inputs, &rows.without_nulls(self.required.map_or(&[], |position| &inputs[position..=position])))
    }

    fn merge(&mut self, states: &[ArrayRef], rows: &Rows) -> Result<()> {
        self.grow(rows.group_count);
        let Lists { offsets, columns } = Lists::of_states(states)?;
        let mut groups = Vec::new();
        rows.for_each(|row, group| groups.resize(offsets[row + 1] as usize, group));
        self.insert(&columns, &Rows::grouped(&groups, rows.group_count))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let Lists { offsets, columns } = self.remove(emit)?;
        columns.into_iter().map(|column| arrays::list(offsets.clone(), column, None)).collect()
    }

    fn finish(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let lists = self.remove(emit)?;
        (self.finisher)(&self.aggregate, lists)
    }

    fn size(&self) -> usize {
        let Seen { table, bytes, ends, .. } = &self.seen;
        let seen = table.allocation_size() + bytes.capacity() + ends.capacity() * size_of::<usize>();
        self.pile.size() + self.groups.capacity() * size_of::<u32>() + self.tallies.capacity() * size_of::<i64>() + seen
    }

    fn kept_bytes(&self) -> Option<usize> {
        (self.keep == Keep::All).then(|| self.pile.size() + size_of_val(&*self.groups))
    }

    fn finish_large(&self, states: &Pass) -> Option<Result<ArrayRef>> {
        let finisher = self.large_finisher?;
        Some(finisher(&self.aggregate, &|visit| states(&mut |states| visit(&Lists::of_states(states)?.columns))))
    }

    fn slide(&self, inputs: &[ArrayRef], rows: &Rows, frames: &[Frame]) -> Option<Result<ArrayRef>> {
        let overlap = frames.windows(2).any(|pair| pair[1].start < pair[0].end);
        self.slider.filter(|_| overlap).map(|slider| slider(&self.aggregate, inputs, rows, frames))
    }

    fn slides_only_in_memory(&self) -> bool {
        self.slider.is_some()
    }
}
