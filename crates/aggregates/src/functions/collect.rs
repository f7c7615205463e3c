//! Aggregates that gather their input into an array or a string.

use arrow::array::{BinaryViewBuilder, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortColumn, SortOptions, lexsort_to_indices};
use datafusion_expr::EmitTo;
use favilla_common::errors::limit_exceeded;
use favilla_common::raw_text;
use favilla_functions::prelude::*;
use favilla_functions::{arrays, compare};

use super::ignoring_nulls;
use crate::accumulator::numbers::Number;
use crate::accumulator::{Accumulator, Collector, Keep, Lists, Rows};
use crate::registry::{Aggregate, aggregate};
use crate::{errors, java};

/// Of a string in bytes, or of all arrays of a column.
const MAX_LENGTH: usize = i32::MAX as usize;

/// Returns an array of the values, in the order in which they arrive. NULLs are left out unless `RESPECT NULLS` is given.
///
/// ```sql
/// SELECT collect_list(x) FROM VALUES (7), (NULL), (7) t(x); -- [7, 7]
/// ```
#[resolver("collect_list", "array_agg", aggregate, label = "collect_list")]
fn collect_list(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=1)?;
    Ok(array_of_values(call, "collect_list"))
}

/// Returns an array of the distinct values, in the order of Spark's hash set. NULLs are left out unless `RESPECT NULLS` is given.
///
/// ```sql
/// SELECT collect_set(x) FROM VALUES (7), (NULL), (7) t(x); -- [7]
/// ```
#[resolver("collect_set", aggregate)]
fn collect_set(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=1)?;
    check_hashable(call)?;
    Ok(array_of_values(call, "collect_set"))
}

fn check_hashable(call: &Invocation) -> Result<()> {
    if call.data_type(0).contains(&|data_type| matches!(data_type, DataType::Map(_) | DataType::Collated(_))) {
        return Err(errors::unsupported_input(call.sql(), call.name, r#""MAP" or "COLLATED STRING""#));
    }
    Ok(())
}

fn array_of_values(call: &Invocation, name: &str) -> Expr {
    ignoring_nulls(call.build_aggregate(name, DataType::array(call.data_type(0), false), false), true)
}

aggregate!("collect_list" => |aggregate| {
    let required = aggregate.call.ignore_nulls.then_some(0);
    Ok(Collector::boxed(aggregate, Keep::All, required, |_, lists| arrays::list(lists.offsets, lists.columns[0].clone(), None)))
});
aggregate!("collect_set" => |aggregate| Ok(set(aggregate)));

fn set(aggregate: &Aggregate) -> Box<Collector> {
    Collector::boxed(aggregate, Keep::Distinct, aggregate.call.ignore_nulls.then_some(0), |aggregate, lists| {
        let mut order = Vec::with_capacity(lists.columns[0].len());
        lists.ranges().for_each(|rows| java::set_order(&lists.columns[0], rows, aggregate.input_type(), &mut order));
        let values = arrays::take(&lists.columns[0], &order.into_iter().map(|(.., row)| row).collect())?;
        arrays::list(lists.offsets, values, None)
    })
}

/// Returns an array of the distinct elements of all the arrays. NULLs are left out unless `RESPECT NULLS` is given.
///
/// ```sql
/// SELECT collect_union(a) FROM VALUES (array(1, 2)), (array(2, 3)) t(a); -- [1, 2, 3]
/// ```
#[resolver("collect_union", aggregate)]
fn collect_union(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=1)?;
    let DataType::Array(array) = call.data_type(0) else { return Err(call.unexpected_type(0, r#""ARRAY""#)) };
    check_hashable(call)?;
    Ok(ignoring_nulls(call.build_aggregate(call.name, DataType::array(array.element.clone(), false), false), true))
}

aggregate!("collect_union" => |aggregate| {
    let DataType::Array(array) = aggregate.input_type() else { unreachable!("the resolver checked for an array") };
    let mut of_elements = aggregate.clone();
    of_elements.inputs = vec![Expr::literal(Value::Null, array.element.clone())];
    Ok(Box::new(Union(set(&of_elements))))
});

/// Feeds a set the elements of its input.
struct Union(Box<Collector>);

impl Accumulator for Union {
    fn grow(&mut self, groups: usize) {
        self.0.grow(groups);
    }

    fn update(&mut self, inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        let (mut elements, mut groups, offsets) = (Vec::new(), Vec::new(), arrays::offsets(&inputs[0]));
        rows.without_nulls(inputs).for_each(|row, group| {
            elements.extend(offsets[row] as u32..offsets[row + 1] as u32);
            groups.resize(elements.len(), group);
        });
        let elements = arrays::take(inputs[0].as_list::<i32>().values(), &elements.into())?;
        self.0.update(&[elements], &Rows::grouped(&groups, rows.group_count))
    }

    fn merge(&mut self, states: &[ArrayRef], rows: &Rows) -> Result<()> {
        self.0.merge(states, rows)
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        self.0.state(emit)
    }

    fn finish(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        self.0.finish(emit)
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}

/// Joins strings or binaries, with an optional delimiter, in the order of `WITHIN GROUP`. NULLs are left out.
///
/// ```sql
/// SELECT listagg(x, '-') WITHIN GROUP (ORDER BY x) FROM VALUES ('b'), (NULL), ('a') t(x); -- a-b
/// ```
#[resolver("listagg", "string_agg", aggregate)]
fn listagg(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=2)?;
    call.default(1, Value::Null, DataType::Null);
    let choices = [Accepts::Type(DataType::String), Accepts::Type(DataType::Binary)];
    let data_type = call.expect(0, &choices)?;
    if call.data_type(1) != DataType::Null && call.expect(1, &choices)? != data_type {
        return Err(call.different_types(&[data_type, call.data_type(1)]));
    }
    call.constant(1, "delimiter")?;
    Ok(call.build_aggregate("listagg", data_type, true))
}

aggregate!("listagg", constants = 1 => |aggregate| Ok(Collector::boxed(aggregate, Keep::All, Some(0), join)));

fn join(aggregate: &Aggregate, lists: Lists) -> Result<ArrayRef> {
    let delimiter = &aggregate.constants[0];
    let delimiter = delimiter.as_str().map(str::as_bytes).or(delimiter.as_bytes()).unwrap_or_default();
    let values = in_order(aggregate, &lists)?;
    let text = values.as_string_view_opt().map(|text| text.clone().to_binary_view());
    let parts = text.as_ref().unwrap_or_else(|| values.as_binary_view());
    let (mut results, mut joined) = (BinaryViewBuilder::with_capacity(lists.len()), Vec::new());
    for rows in lists.ranges() {
        joined.clear();
        for row in rows.clone() {
            joined.extend_from_slice(if row == rows.start { &[] } else { delimiter });
            joined.extend_from_slice(parts.value(row));
            if joined.len() > MAX_LENGTH {
                return Err(limit_exceeded("length of a joined string", format_args!("{MAX_LENGTH} bytes")));
            }
        }
        results.append_option((!rows.is_empty()).then_some(&joined));
    }
    Ok(if text.is_some() {
        raw_text::rejoined(&(Arc::new(results.finish().to_string_view()?) as ArrayRef))
    } else {
        Arc::new(results.finish())
    })
}

/// The first input, with the rows of each group stably sorted by the `WITHIN GROUP` keys.
fn in_order(aggregate: &Aggregate, lists: &Lists) -> Result<ArrayRef> {
    if aggregate.call.orders.is_empty() {
        return Ok(lists.columns[0].clone());
    }
    let ascending = |numbers: UInt32Array| SortColumn { values: Arc::new(numbers), options: None };
    let mut keys = vec![ascending(lists.owners().into_iter().map(|group| group as u32).collect())];
    for (key, order) in lists.columns[1..].iter().zip(&aggregate.call.orders) {
        if !key.data_type().is_null() {
            let options = Some(SortOptions::new(order.descending, order.nulls_first));
            keys.push(SortColumn { values: compare::normalize(key)?, options });
        }
    }
    keys.push(ascending((0..lists.columns[0].len() as u32).collect()));
    arrays::take(&lists.columns[0], &lexsort_to_indices(&keys, None)?)
}

/// Takes a position, a value and a constant length. Returns an array of that length with each value at its position.
#[resolver("pivot_first", aggregate, internal)]
fn pivot_first(call: &mut Invocation) -> Result<Expr> {
    call.arity(3..=3)?;
    call.coerce(0, &DataType::Int)?;
    call.constant(2, "length")?;
    Ok(call.build_aggregate("pivot_first", DataType::array(call.data_type(1), true), false))
}

aggregate!("pivot_first", constants = 1 => |aggregate| Ok(Collector::boxed(aggregate, Keep::All, Some(0), scatter)));

fn scatter(aggregate: &Aggregate, lists: Lists) -> Result<ArrayRef> {
    let length = aggregate.constants[0].as_int().unwrap_or_default() as usize;
    let cells = length.checked_mul(lists.len()).filter(|cells| *cells <= MAX_LENGTH);
    let mut sources = vec![None; cells.ok_or_else(|| limit_exceeded("number of cells in a pivot's task", MAX_LENGTH))?];
    for ((group, position), row) in lists.owners().into_iter().zip(&i64::read(&lists.columns[0])).zip(0..) {
        if let Some(source) = sources[group * length..][..length].get_mut(*position as usize) {
            *source = Some(row);
        }
    }
    let values = arrays::take(&lists.columns[1], &UInt32Array::from(sources))?;
    arrays::list(OffsetBuffer::from_repeated_length(length, lists.len()), values, None)
}
