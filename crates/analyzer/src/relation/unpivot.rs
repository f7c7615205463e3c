//! `UNPIVOT`, which turns groups of columns into rows.

use std::collections::HashSet;
use std::sync::Arc;

use favilla_common::{DataType, Result};
use favilla_functions::coercion::wider_common_type_without_strings;
use favilla_plan::unresolved::{self, Unpivot};
use favilla_plan::{Column, Expand, Expr, Plan};
use itertools::Itertools;

use crate::analyzer::Analyzer;
use crate::errors;
use crate::expr::{Bound, string};
use crate::resolved::Resolved;
use crate::scope::{Attribute, Attributes, Scope};

/// The columns that become one row, and the row's label.
type Group = (Vec<Bound>, String);

impl Analyzer<'_> {
    pub(super) fn unpivot(&mut self, input: &Resolved, unpivot: &Unpivot) -> Result<Resolved> {
        let (ids, groups) = self.scalars("Unpivot", input, |this| this.unpivot_columns(input, unpivot))?;
        let width = unpivot.value_columns.len();
        if groups.is_empty() {
            return Err(errors::unpivot_without_values());
        } else if groups.iter().any(|(group, _)| group.len() != width) {
            return Err(errors::unpivot_group_size(width));
        }
        let value_column = |(at, name): (usize, &String)| {
            let values = groups.iter().map(|(group, _)| &group[at].expr);
            let types = values.clone().map(Expr::data_type).unique().cloned().collect_vec();
            let data_type = wider_common_type_without_strings(&types, self.config);
            let data_type =
                data_type.ok_or_else(|| errors::unpivot_types(types.iter().map(DataType::sql).join(", ")))?;
            Ok(Column::new(name.as_str(), data_type, values.into_iter().any(Expr::nullable)))
        };
        let values: Vec<_> = unpivot.value_columns.iter().enumerate().map(value_column).collect::<Result<_>>()?;
        let projection = |(group, label): &Group| {
            let cast =
                group.iter().zip(&values).map(|(value, column)| self.cast(value.expr.clone(), &column.data_type));
            ids.iter().map(|id| id.expr.clone()).chain([string(label)]).map(Ok).chain(cast).collect()
        };
        let projections = groups.iter().map(projection).collect::<Result<_>>()?;

        let kept = |id: &Bound| {
            let column = Column::new(id.output_name(), id.expr.data_type().clone(), id.expr.nullable());
            id.attribute
                .as_ref()
                .map_or_else(|| Attribute::of(&column), |attribute| attribute.with_column(column.clone()))
        };
        let label = Column::new(unpivot.label_column.as_str(), DataType::String, false);
        let attributes: Attributes =
            ids.iter().map(kept).chain([&label].into_iter().chain(&values).map(Attribute::of)).collect();
        let columns = attributes.iter().map(|attribute| attribute.column.clone()).collect();
        let mut plan = Plan::from(Expand { input: input.plan.clone(), projections, columns });
        if !unpivot.include_nulls {
            plan = plan.filter(Expr::or(values.iter().map(|value| Expr::column(value).is_null().negated())));
        }
        let moved = ids
            .iter()
            .zip(&attributes)
            .filter_map(|(old, new)| Some((old.expr.as_column()?.id, new.column.id)))
            .collect();
        Ok(input.above(plan, Scope::new(attributes, vec![]), Some(Arc::new(moved))).into())
    }

    fn unpivot_columns(&mut self, input: &Resolved, unpivot: &Unpivot) -> Result<(Vec<Bound>, Vec<Group>)> {
        let alone = |column: Bound| {
            let label = column.output_name().to_string();
            (vec![column], label)
        };
        let ids = unpivot.ids.as_ref().map(|ids| self.all_named(ids)).transpose()?;
        let mut groups = Vec::new();
        for (written, label) in unpivot.values.iter().flatten() {
            let columns = self.all_named(written)?;
            if written.len() == 1 && label.is_none() {
                groups.extend(columns.into_iter().map(alone));
            } else {
                let label = label.clone().unwrap_or_else(|| columns.iter().map(Bound::output_name).join("_"));
                groups.push((columns, label));
            }
        }
        match ids {
            Some(ids) if unpivot.values.is_some() => Ok((ids, groups)),
            Some(ids) => {
                let groups = others(input, ids.iter(), "id", "value")?.into_iter().map(alone).collect();
                Ok((ids, groups))
            }
            None => Ok((others(input, groups.iter().flat_map(|(group, _)| group), "value", "id")?, groups)),
        }
    }

    pub(super) fn all_named(&mut self, items: &[unresolved::Expr]) -> Result<Vec<Bound>> {
        items.iter().map(|item| self.named(item)).flatten_ok().collect()
    }
}

/// The columns of `input` that are not among `given`, which must all be plain columns.
fn others<'a>(
    input: &Resolved,
    given: impl Iterator<Item = &'a Bound>,
    role: &str,
    other_role: &str,
) -> Result<Vec<Bound>> {
    let id = |bound: &Bound| {
        let id = bound.attribute.as_ref().map(|attribute| attribute.column.id);
        id.ok_or_else(|| errors::unpivot_needs_columns(role, other_role, &bound.label))
    };
    let given: HashSet<_> = given.map(id).try_collect()?;
    Ok(input.attributes().iter().filter(|attribute| !given.contains(&attribute.column.id)).map(Bound::from).collect())
}
