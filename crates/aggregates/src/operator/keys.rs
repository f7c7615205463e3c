//! Numbers groups by keys of any type.

use arrow::array::{ArrayRef, UInt64Array};
use arrow::compute::take_arrays;
use arrow::datatypes::SchemaRef;
use datafusion_expr::EmitTo;
use datafusion_physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion_physical_plan::aggregates::order::GroupOrdering;
use favilla_common::Result;
use favilla_operators::from_datafusion;

use super::packed::PackedKeys;

pub(crate) struct GroupKeys {
    schema: SchemaRef,
    /// Serves until a key comes that it cannot hold.
    packed: Option<PackedKeys>,
    general: Option<Box<dyn GroupValues>>,
    /// For the first groups of `general`, the numbers that they had when packed. It numbers colliding keys out of order.
    renumbered: Vec<usize>,
}

impl GroupKeys {
    pub fn new(schema: &SchemaRef) -> Self {
        Self { schema: schema.clone(), packed: PackedKeys::new(schema.fields()), general: None, renumbered: vec![] }
    }

    /// Gives the group of each row. There must be a column.
    pub fn number(&mut self, columns: &[ArrayRef], groups: &mut Vec<usize>) -> Result<()> {
        if self.packed.as_mut().is_some_and(|packed| packed.number(columns, groups)) {
            return Ok(());
        }
        let new = || new_group_values(self.schema.clone(), &GroupOrdering::None).map_err(from_datafusion);
        let general = self.general.take().map_or_else(new, Ok)?;
        let general = self.general.insert(general);
        if let Some(packed) = self.packed.take() {
            general.intern(&packed.columns()?, groups).map_err(from_datafusion)?;
            if !groups.is_sorted() {
                self.renumbered = inverse(groups);
            }
        }
        general.intern(columns, groups).map_err(from_datafusion)?;
        if !self.renumbered.is_empty() {
            groups.iter_mut().for_each(|group| *group = self.renumbered.get(*group).copied().unwrap_or(*group));
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.packed.as_ref().map_or(0, PackedKeys::len) + self.general.as_ref().map_or(0, |keys| keys.len())
    }

    pub fn size(&self) -> usize {
        self.packed.as_ref().map_or(0, PackedKeys::size) + self.general.as_ref().map_or(0, |keys| keys.size())
    }

    /// The key of each group, of which there must be one.
    pub fn into_columns(self) -> Result<Vec<ArrayRef>> {
        let Some(mut general) = self.general else { return self.packed.map_or(Ok(vec![]), |packed| packed.columns()) };
        let columns = general.emit(EmitTo::All).map_err(from_datafusion)?;
        if self.renumbered.is_empty() {
            return Ok(columns);
        }
        let order = inverse(&self.renumbered).into_iter().chain(self.renumbered.len()..columns[0].len());
        Ok(take_arrays(&columns, &UInt64Array::from_iter_values(order.map(|group| group as u64)), None)?)
    }
}

fn inverse(permutation: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; permutation.len()];
    permutation.iter().enumerate().for_each(|(from, &to)| inverse[to] = from);
    inverse
}

#[cfg(test)]
mod tests {
    use favilla_common::{DataType, Value, layout};
    use favilla_functions::random::XorShift;
    use itertools::Itertools;

    use super::*;

    #[test]
    fn equal_keys_and_no_others_share_a_group() {
        use DataType::*;
        let all = [Boolean, Byte, Short, Int, Long, Date, Decimal(18, 2), Decimal(38, 0), String, Binary];
        for seed in 0..200 {
            let mut random = XorShift::new(seed);
            let mut below = |bound: usize| random.next_below(bound as i32) as usize;
            let types = (0..=below(7)).map(|_| all[below(all.len())].clone()).collect_vec();
            let fields =
                types.iter().map(|own| favilla_plan::Column::new("key", own.clone(), true).field()).collect_vec();
            let (mut keys, mut seen) = (GroupKeys::new(&layout::batch_schema(&types)), Vec::new());
            for batch in 0..3 {
                let (spread, text) = ([2, 5, 200][below(3)], if batch == 2 { "a long prefix " } else { "" });
                let mut value = |own: &DataType| match (below(spread) as i64 - 100, own) {
                    (-100, _) => Value::Null,
                    (n, Boolean) => Value::Boolean(n % 2 == 0),
                    (n, Decimal(digits, _)) => Value::Decimal(i128::from(n) << (3 * digits - 4)),
                    (n, String) => format!("{text}{n}").as_str().into(),
                    (n, Binary) => Value::Binary(vec![0; n.unsigned_abs() as usize % 4].into()),
                    (n, _) => Value::Int(n),
                };
                let rows = (0..150).map(|_| types.iter().map(&mut value).collect_vec()).collect_vec();
                let (batch, mut groups) = (favilla_common::value::batch_of(&fields, &rows).unwrap(), vec![]);
                keys.number(batch.slice(1, 149).columns(), &mut groups).unwrap();
                seen.extend(groups.into_iter().zip(rows.into_iter().skip(1)));
                if below(3) == 0 {
                    break;
                }
            }
            assert_eq!(keys.len(), seen.iter().map(|(_, row)| row).unique().count(), "seed {seed}");
            let columns = keys.into_columns().unwrap();
            for (group, row) in seen {
                assert_eq!(
                    columns.iter().map(|column| Value::from_array(column, group)).collect_vec(),
                    row,
                    "seed {seed}"
                );
            }
        }
    }
}
