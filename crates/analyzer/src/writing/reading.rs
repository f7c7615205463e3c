//! Gives the files of a table, and the query of a view, the columns that the catalog declares.

use std::sync::Arc;

use favilla_common::{Field, Result, names};
use favilla_functions::can_up_cast;
use favilla_plan::unresolved::catalog::{Binding, ColumnDefinition};
use favilla_plan::{Column, EvalMode, Expr, FileTable, Named, Plan, Scan, Union};
use itertools::Itertools;

use super::{Fitter, READ_SIDE_PADDING, analyzed, errors, projected};
use crate::Analyzed;
use crate::scope::{Attribute, file_metadata};

/// The columns that a view had when it was made.
pub struct ViewShape<'a> {
    pub name: &'a [String],
    pub fields: &'a [Field],
    /// The name that each field had in the query.
    pub query_columns: &'a [String],
    pub binding: Binding,
}

impl Fitter<'_> {
    /// Reads a table. Each part has some of its files, and the positions of the columns that those files lack.
    pub fn scan(
        &mut self,
        parts: Vec<(Vec<usize>, Arc<FileTable>)>,
        columns: &[ColumnDefinition],
        fields: &[Field],
    ) -> Result<Analyzed> {
        let pads = self.analyzer.config.get(READ_SIDE_PADDING);
        let mut inputs: Vec<Plan> = vec![];
        for (absent, table) in parts {
            let metadata = file_metadata::column(&table, self.analyzer.case_sensitive);
            let read = fields.iter().map(Column::for_field).enumerate().chain([metadata]);
            let scan = Plan::from(Scan::new(table, read.collect()));
            let mut items = scan.output().iter().map(Named::pass_through).collect_vec();
            for (at, (item, column)) in items.iter_mut().zip(columns).enumerate() {
                let mut value = item.expr.clone();
                if absent.contains(&at) {
                    value = self.default_value(column.when_absent.as_deref(), &column.data_type)?;
                }
                if pads {
                    value = self.analyzer.with_lengths(value, &column.data_type, false)?;
                }
                if value != item.expr {
                    *item = Named {
                        column: item.column.with_fresh_id(),
                        expr: self.cast(value, &item.column.data_type, EvalMode::Ansi)?,
                    };
                }
            }
            inputs.push(if items.iter().all(Named::is_pass_through) { scan } else { scan.project(items) });
        }
        let plan = match <[Plan; 1]>::try_from(inputs) {
            Ok([only]) => only,
            Err(inputs) => {
                let metadata = inputs.first().and_then(|first| first.output().last()).map(Column::with_fresh_id);
                Union { columns: fields.iter().map(Column::for_field).chain(metadata).collect(), inputs }.into()
            }
        };
        let attribute = |(column, field): (&Column, &Field)| Attribute::new(column.clone(), field.metadata.clone());
        let attributes = plan.output().iter().zip(fields).map(attribute).collect();
        Ok(analyzed(file_metadata::leaf(plan, attributes)))
    }

    /// Picks a view's columns from its query by name, and casts those whose types have changed.
    pub fn view(&self, query: &Analyzed, view: &ViewShape) -> Result<Analyzed> {
        let schema = query.schema();
        let key = |name: &str| if self.analyzer.case_sensitive { name.to_owned() } else { names::fold(name).into() };
        let now = schema.iter().enumerate().map(|(at, field)| (key(&field.name), at)).into_group_map();
        let then = view.query_columns.iter().enumerate().map(|(at, name)| (key(name), at)).into_group_map();
        let value = |(at, (field, name)): (usize, (&Field, &String))| {
            let (had, has) = (&then[&key(name)], now.get(&key(name)).map_or(&[][..], Vec::as_slice));
            let source = had.iter().zip(has).find(|(old, _)| **old == at).filter(|_| had.len() == has.len());
            let Some((_, &source)) = source else {
                let found = format!("[{}]", has.iter().map(|&at| &schema[at].name).join(","));
                let advice = format!("CREATE OR REPLACE VIEW {} AS ..", view.name.join("."));
                return Err(errors::view_changed(view.name, name, had.len(), found, advice));
            };
            let value = Expr::column(&query.plan().output()[source]);
            let (from, to) = (&value.data_type().clone(), &field.data_type);
            let value = match view.binding {
                _ if from == to => value,
                Binding::TypeEvolution | Binding::Evolution => value,
                Binding::Binding if !can_up_cast(from, to) => {
                    return Err(errors::lossy_view_cast(name, from, to, "Replace the view, or restore the type."));
                }
                Binding::Binding | Binding::Compensation => self.cast(value, to, EvalMode::Ansi)?,
            };
            Ok((field.clone(), value))
        };
        let values = view.fields.iter().zip(view.query_columns).enumerate().map(value).collect::<Result<Vec<_>>>()?;
        Ok(projected(query.plan().clone(), values))
    }
}
