//! Aggregates whose result is the first input's value in one row of the group.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryViewArray, BooleanArray, UInt32Array};
use arrow::compute::concat;
use arrow::datatypes::DataType as Arrow;
use datafusion_expr::EmitTo;
use favilla_common::Result;
use favilla_functions::arrays::take;
use favilla_functions::compare;
use favilla_plan::Expr;

use super::pile::Pile;
use super::{Accumulator, Frame, Rows, copy_state, grow_to, slide};
use crate::registry::Aggregate;

const NO_ROW: u32 = u32::MAX;

/// How many replaced rows may be kept beyond one for each group.
const SPARE_ROWS: usize = 1024;

/// When a row replaces the one chosen so far.
#[derive(Clone, Copy)]
pub enum Rule {
    Never,
    Always,
    /// When this accepts how its key, the last input, compares to the chosen row's.
    ByKey(fn(Ordering) -> bool),
}

pub struct Picker {
    rule: Rule,
    /// Whether rows whose last input is NULL are skipped.
    skip_nulls: bool,
    pile: Pile,
    /// For each group, a row of the pile.
    chosen: Vec<u32>,
    /// For each group, the chosen key as bytes that sort as it does.
    keys: Vec<Vec<u8>>,
    key_bytes: usize,
}

/// A column as bytes that sort as its values do.
enum Keys {
    Plain(BinaryViewArray),
    Encoded(arrow::row::Rows),
}

impl Keys {
    fn new(column: &ArrayRef) -> Result<Self> {
        Ok(match column.data_type() {
            Arrow::Utf8View => Self::Plain(column.as_string_view().clone().to_binary_view()),
            _ => Self::Encoded(compare::keys(column)?),
        })
    }

    #[inline]
    fn get(&self, row: usize) -> &[u8] {
        match self {
            Self::Plain(bytes) => bytes.value(row),
            Self::Encoded(rows) => rows.row(row).data(),
        }
    }
}

fn key_column(inputs: &[ArrayRef]) -> &[ArrayRef] {
    &inputs[inputs.len() - 1..]
}

fn indices(rows: impl IntoIterator<Item = u32>) -> UInt32Array {
    rows.into_iter().map(|row| (row != NO_ROW).then_some(row)).collect()
}

impl Picker {
    pub fn boxed(aggregate: &Aggregate, rule: Rule, skip_nulls: bool) -> Box<dyn Accumulator> {
        let pile = Pile::new(aggregate.inputs.iter().map(Expr::data_type));
        Box::new(Self { rule, skip_nulls, pile, chosen: vec![], keys: vec![], key_bytes: 0 })
    }

    fn candidates<'a>(&self, inputs: &[ArrayRef], rows: &Rows<'a>) -> Rows<'a> {
        rows.without_nulls(if self.skip_nulls { key_column(inputs) } else { &[] })
    }

    /// Drops the rows that no group has chosen, and returns the pile as it was.
    fn compact(&mut self) -> Result<Vec<ArrayRef>> {
        let columns = self.pile.drain()?;
        let chosen = self.chosen.iter_mut().filter(|row| **row != NO_ROW);
        self.pile.push(&columns, chosen.zip(0..).map(|(row, new)| std::mem::replace(row, new)).collect())?;
        Ok(columns)
    }

    fn remove(&mut self, emit: EmitTo) -> Result<(Vec<ArrayRef>, UInt32Array)> {
        if let Rule::ByKey(_) = self.rule {
            self.key_bytes -= emit.take_needed(&mut self.keys).iter().map(Vec::capacity).sum::<usize>();
        }
        let rows = indices(emit.take_needed(&mut self.chosen));
        Ok((self.compact()?, rows))
    }
}

impl Accumulator for Picker {
    fn grow(&mut self, groups: usize) {
        grow_to(&mut self.chosen, groups, NO_ROW);
        if let Rule::ByKey(_) = self.rule {
            grow_to(&mut self.keys, groups, vec![]);
        }
    }

    fn update(&mut self, inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        self.grow(rows.group_count);
        let rows = self.candidates(inputs, rows);
        let (held, mut winners) = (self.pile.len() as u32, Vec::new());
        let mut choose = |chosen: &mut u32, row: usize| {
            if (held..NO_ROW).contains(chosen) {
                winners[(*chosen - held) as usize] = row as u32;
            } else {
                *chosen = held + winners.len() as u32;
                winners.push(row as u32);
            }
        };
        if let Rule::ByKey(replaces) = self.rule {
            let keys = Keys::new(&key_column(inputs)[0])?;
            rows.for_each(|row, group| {
                let (key, best) = (keys.get(row), &mut self.keys[group]);
                if self.chosen[group] == NO_ROW || replaces(key.cmp(best)) {
                    self.key_bytes -= best.capacity();
                    key.clone_into(best);
                    self.key_bytes += best.capacity();
                    choose(&mut self.chosen[group], row);
                }
            });
        } else {
            rows.for_each(|row, group| {
                if self.chosen[group] == NO_ROW || matches!(self.rule, Rule::Always) {
                    choose(&mut self.chosen[group], row);
                }
            });
        }
        self.pile.push(inputs, winners)?;
        if self.pile.len() > 2 * self.chosen.len() + SPARE_ROWS {
            self.compact()?;
        }
        Ok(())
    }

    fn merge(&mut self, states: &[ArrayRef], rows: &Rows) -> Result<()> {
        self.update(&states[1..], &rows.filtered(Some(states[0].as_boolean())))
    }

    /// Whether a row was chosen, then its inputs.
    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let (columns, rows) = self.remove(emit)?;
        let found: BooleanArray = arrow::compute::is_not_null(&rows)?;
        [Ok(Arc::new(found) as ArrayRef)].into_iter().chain(columns.iter().map(|column| take(column, &rows))).collect()
    }

    fn finish(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let (columns, rows) = self.remove(emit)?;
        take(&columns[0], &rows)
    }

    fn size(&self) -> usize {
        let keys = self.keys.capacity() * size_of::<Vec<u8>>() + self.key_bytes;
        self.pile.size() + self.chosen.capacity() * size_of::<u32>() + keys
    }

    fn slide(&self, inputs: &[ArrayRef], rows: &Rows, frames: &[Frame]) -> Option<Result<ArrayRef>> {
        let rows = self.candidates(inputs, rows);
        let pick = |replaces: &dyn Fn(usize, usize) -> bool| {
            let merge = |chosen: &mut u32, later: u32| {
                if later != NO_ROW && (*chosen == NO_ROW || replaces(later as usize, *chosen as usize)) {
                    *chosen = later;
                }
            };
            let add = |chosen: &mut u32, row| merge(chosen, if rows.contains(row) { row as u32 } else { NO_ROW });
            take(&inputs[0], &indices(slide(frames, NO_ROW, add, merge)))
        };
        Some(match self.rule {
            Rule::ByKey(replaces) => Keys::new(&key_column(inputs)[0])
                .and_then(|keys| pick(&|later, chosen| replaces(keys.get(later).cmp(keys.get(chosen))))),
            rule => pick(&|_, _| matches!(rule, Rule::Always)),
        })
    }

    fn slide_across(
        &mut self,
        inputs: &[ArrayRef],
        rows: &Rows,
        frames: &[Frame],
        gap: usize,
    ) -> Option<Result<ArrayRef>> {
        let len = inputs[0].len();
        let with_chosen_row = |state: Vec<ArrayRef>| {
            let insert = |(input, chosen): (&ArrayRef, &ArrayRef)| {
                concat(&[input.slice(0, gap).as_ref(), chosen.as_ref(), input.slice(gap, len - gap).as_ref()])
            };
            let mut counts: Vec<_> = (0..len).map(|row| rows.contains(row)).collect();
            counts.insert(gap, state[0].as_boolean().value(0));
            Ok((inputs.iter().zip(&state[1..]).map(insert).collect::<Result<Vec<_>, _>>()?, BooleanArray::from(counts)))
        };
        match copy_state(self).and_then(with_chosen_row) {
            Ok((inputs, counts)) => self.slide(&inputs, &Rows::single(len + 1).filtered(Some(&counts)), frames),
            Err(error) => Some(Err(error)),
        }
    }
}
