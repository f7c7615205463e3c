//! The DataFrame methods that add, rename and drop columns.

use std::collections::{HashMap, HashSet};

use favilla_common::errors::{column_already_exists, internal};
use favilla_common::{Result, names};
use favilla_plan::Named;
use favilla_plan::unresolved::{self, ExprKind, PlanId};
use itertools::Itertools;

use crate::analyzer::Analyzer;
use crate::errors;
use crate::expr::Bound;
use crate::resolved::Resolved;
use crate::scope::{Attribute, Attributes};

/// `input` with a new name for each column that is given one.
pub fn renamed<'a>(input: &Resolved, names: impl IntoIterator<Item = Option<&'a str>>) -> Resolved {
    let mut computed = Vec::new();
    let rename = |(attribute, name): (&std::sync::Arc<Attribute>, Option<&str>)| {
        let Some(name) = name else { return attribute.clone() };
        let item = Named::new(name, attribute.expr.clone());
        let attribute = Attribute::new(item.column.clone(), attribute.metadata.clone());
        computed.push(item);
        attribute
    };
    let attributes = input.attributes().iter().zip(names).map(rename).collect();
    input.projected(attributes, computed).into()
}

pub fn rename_all(input: &Resolved, names: &[String]) -> Result<Resolved> {
    match input.attributes().len() {
        width if width == names.len() => Ok(renamed(input, names.iter().map(|name| Some(name.as_str())))),
        width => Err(errors::alias_count(names.len(), width)),
    }
}

impl Analyzer<'_> {
    pub(super) fn with_columns(&mut self, input: &Resolved, items: &[unresolved::Expr]) -> Result<Resolved> {
        let mut seen = HashSet::new();
        let mut replacements = HashMap::new();
        let mut appended = Vec::new();
        for item in items {
            let name = match &*item.kind {
                ExprKind::Alias { names, .. } if !names.is_empty() => &names[0],
                _ => return Err(internal("A new column has no name")),
            };
            if !seen.insert(if self.case_sensitive { name.into() } else { names::fold(name) }) {
                return Err(column_already_exists(name));
            }
            let positions = input.scope.positions(name, self.case_sensitive);
            if positions.is_empty() {
                appended.push(item);
            }
            replacements.extend(positions.into_iter().map(|position| (position, item)));
        }
        self.select_with(input, |this| {
            let mut attributes = Attributes::with_capacity(input.attributes().len() + appended.len());
            for (position, attribute) in input.attributes().iter().enumerate() {
                match replacements.get(&position) {
                    Some(item) => attributes.extend(this.select_item(item)?),
                    None => attributes.push(attribute.clone()),
                }
            }
            for item in appended {
                attributes.extend(this.select_item(item)?);
            }
            Ok((attributes, None))
        })
    }

    pub(super) fn rename(&self, input: &Resolved, renames: &[(String, String)]) -> Resolved {
        let new_name = |attribute: &std::sync::Arc<Attribute>| {
            renames.iter().fold(None, |current: Option<&str>, (old, new)| {
                if self.same_name(current.unwrap_or(&attribute.name), old) { Some(new.as_str()) } else { current }
            })
        };
        renamed(input, input.attributes().iter().map(new_name))
    }

    /// `df.metadataColumn(name)`: the `_metadata` of files, whatever it is now called, or a key that `USING` hides.
    pub fn metadata_column(&mut self, name: &str, plan_id: PlanId) -> Result<Bound> {
        let case_sensitive = self.case_sensitive;
        let mut pick = |frame: &Resolved| {
            let found = frame.scope.hidden.iter().find(|column| {
                let own = if column.is_file_metadata() { crate::scope::file_metadata::NAME } else { &column.name };
                names::same(own, name, case_sensitive)
            });
            found.map(|column| vec![column.column.id]).ok_or_else(|| errors::foreign_column(name))
        };
        self.data_frame_columns(plan_id, name, &mut pick)?.pop().ok_or_else(|| errors::foreign_column(name))
    }

    /// A name or a column that is not there is no error.
    pub(super) fn drop_columns(
        &mut self,
        input: &Resolved,
        names: &[String],
        columns: &[unresolved::Expr],
    ) -> Result<Resolved> {
        let positions: HashSet<_> =
            names.iter().flat_map(|name| input.scope.positions(name, self.case_sensitive)).collect();
        let mut ids = HashSet::new();
        for column in columns.iter().filter(|column| matches!(*column.kind, ExprKind::Column { .. })) {
            match self.scalars("Project", input, |this| this.expr(column)) {
                Ok(bound) => ids.extend(bound.attribute.map(|attribute| attribute.column.id)),
                Err(error) if error.is("UNRESOLVED_COLUMN") || error.is("CANNOT_RESOLVE_DATAFRAME_COLUMN") => {}
                Err(error) => return Err(error),
            }
        }
        let kept = input.attributes().iter().enumerate();
        let kept = kept.filter(|(at, attribute)| !positions.contains(at) && !ids.contains(&attribute.column.id));
        Ok(input.projected(kept.map(|(_, attribute)| attribute.clone()).collect_vec(), vec![]).into())
    }
}
