//! `ALTER TABLE` on a Delta table: one commit with a new definition, and no files.

use favilla_analyzer::writing::CHAR_TYPE_KEY;
use favilla_common::errors::unsupported;
use favilla_common::{DataType, Field, Fields, Result};
use favilla_delta::properties::{self, CONSTRAINT_PREFIX};
use favilla_delta::{Definition, Operation, Reads, schema};
use favilla_plan::unresolved::Name;
use favilla_plan::unresolved::catalog::{Change, ColumnChange, ColumnDefinition};
use favilla_plan::unresolved::delta::{Alteration, Position};
use itertools::Itertools;

use super::build::{Build, fails};
use super::{Target, errors, json_list};
use crate::Context;
use crate::catalog::column_field;

/// Edits the fields of the struct that `parent` names, which may lie in an array or a map.
fn edit(fields: &Fields, parent: &[String], change: &mut dyn FnMut(&mut Vec<Field>) -> Result<()>) -> Result<Fields> {
    let mut fields = fields.to_vec();
    match parent.split_first() {
        None => change(&mut fields)?,
        Some((name, rest)) => {
            let at = place(&fields, name)?;
            fields[at].data_type = edit_within(&fields[at].data_type, name, rest, change)?;
        }
    }
    Ok(fields.into())
}

fn edit_within(
    of: &DataType,
    name: &str,
    rest: &[String],
    change: &mut dyn FnMut(&mut Vec<Field>) -> Result<()>,
) -> Result<DataType> {
    let mut inner = |part| edit_within(part, name, rest.get(1..).unwrap_or_default(), change);
    Ok(match (of, rest.first().map(|part| part.to_lowercase()).as_deref()) {
        (DataType::Array(array), Some("element")) => DataType::array(inner(&array.element)?, array.contains_null),
        (DataType::Map(map), Some("key")) => {
            DataType::map(inner(&map.key)?, map.value.clone(), map.value_contains_null)
        }
        (DataType::Map(map), Some("value")) => {
            DataType::map(map.key.clone(), inner(&map.value)?, map.value_contains_null)
        }
        (DataType::Struct(fields), _) => DataType::Struct(edit(fields, rest, change)?),
        _ => return Err(errors::not_a_struct([name])),
    })
}

fn place(fields: &[Field], name: &str) -> Result<usize> {
    schema::position(fields, name).ok_or_else(|| errors::unknown_field([name], fields.iter().map(|field| &field.name)))
}

/// Edits the field with this name, given its siblings and its place among them.
fn edit_field(
    table: &mut Definition,
    name: &[String],
    mut change: impl FnMut(&mut Vec<Field>, usize) -> Result<()>,
) -> Result<()> {
    let Some((last, parent)) = name.split_last() else { return Ok(()) };
    table.schema = edit(&table.schema, parent, &mut |fields| place(fields, last).and_then(|at| change(fields, at)))?;
    Ok(())
}

fn insert(fields: &mut Vec<Field>, field: Field, position: Option<&Position>) -> Result<()> {
    let at = match position {
        None => fields.len(),
        Some(Position::First) => 0,
        Some(Position::After(other)) => place(fields, other)? + 1,
    };
    fields.insert(at, field);
    Ok(())
}

fn add_column(
    table: &mut Definition,
    parent: &[String],
    column: &ColumnDefinition,
    position: Option<&Position>,
) -> Result<()> {
    if !column.nullable {
        return Err(errors::added_not_null());
    } else if column.default.is_some() || column.metadata.is_some() {
        return Err(unsupported("adding a generated column, or one with a default, to a Delta table"));
    }
    table.schema = edit(&table.schema, parent, &mut |fields| insert(fields, column_field(column), position))?;
    Ok(())
}

/// Gives a column the lengths of `new`. `None` unless each value that it may hold still fits.
fn lengthen(field: &mut Field, new: &DataType) -> Option<()> {
    let old = schema::text_note(field, CHAR_TYPE_KEY).unwrap_or_else(|| field.data_type.to_string());
    let length = old.split_once("char(").and_then(|(_, rest)| rest.strip_suffix(')')?.parse::<u32>().ok());
    match new {
        _ if old.eq_ignore_ascii_case(&new.to_string()) => {}
        DataType::String => schema::edit_notes(field, |notes| drop(notes.remove(CHAR_TYPE_KEY))),
        DataType::Varchar(limit) if *limit >= length? => {
            schema::edit_notes(field, |notes| drop(notes.insert(CHAR_TYPE_KEY.into(), new.to_string().into())));
        }
        _ => return None,
    }
    Some(())
}

fn change_column(table: &mut Definition, name: &Name, change: &ColumnChange) -> Result<()> {
    if change.default.is_some() {
        return Err(unsupported("the Delta table feature allowColumnDefaults"));
    }
    edit_field(table, name, |fields, at| {
        let field = &mut fields[at];
        if let Some(new) =
            change.data_type.as_ref().filter(|new| !new.without_char_lengths().same_type(&field.data_type, false))
        {
            return Err(errors::type_change(name, &field.data_type, new));
        }
        if let Some(new) = &change.data_type {
            lengthen(field, new).ok_or_else(|| errors::type_change(name, &field.data_type, new))?;
        }
        field.nullable |= change.allows_null;
        match &change.comment {
            Some(Some(comment)) => {
                schema::edit_notes(field, |notes| drop(notes.insert("comment".into(), (**comment).into())))
            }
            Some(None) => schema::edit_notes(field, |notes| drop(notes.remove("comment"))),
            None => {}
        }
        Ok(())
    })
}

fn dotted<'a>(names: impl IntoIterator<Item = &'a Name>) -> String {
    json_list(names.into_iter().map(|name| name.join(".")))
}

impl Context {
    fn redefine(
        &self,
        target: &Target,
        reads: Reads,
        change: impl FnOnce(&mut Definition) -> Result<Operation>,
    ) -> Result<()> {
        let (base, mut transaction) = self.begin_change(target)?;
        let mut definition = base.definition.clone();
        let operation = change(&mut definition)?;
        transaction.definition = definition.settled(Some(&base.definition))?;
        transaction.application = None;
        self.commit(&transaction, &operation, reads)
    }

    /// The changes that tables of plain files have too.
    pub(crate) fn alter_delta(&self, target: &Target, change: &Change) -> Result<()> {
        self.redefine(target, Reads::Nothing, |table| {
            Ok(match change {
                Change::Comment(comment) => {
                    table.metadata.description = comment.clone();
                    Operation::new(
                        "SET TBLPROPERTIES",
                        [("properties", serde_json::json!({"comment": comment}).to_string())],
                    )
                }
                Change::SetProperties(all) => {
                    table.metadata.description = all.get("comment").cloned().or(table.metadata.description.take());
                    all.iter()
                        .filter(|(key, _)| *key != "comment")
                        .try_for_each(|(key, value)| table.set(key, value))?;
                    Operation::new("SET TBLPROPERTIES", [("properties", serde_json::json!(all).to_string())])
                }
                Change::UnsetProperties(keys) => {
                    table.metadata.description.take_if(|_| keys.iter().any(|key| key == "comment"));
                    table
                        .metadata
                        .configuration
                        .retain(|own, _| !keys.iter().any(|key| properties::spelling(key) == own));
                    Operation::new("UNSET TBLPROPERTIES", [("properties", json_list(keys))])
                }
                Change::AlterColumns(changes) => {
                    changes.iter().try_for_each(|(name, change)| change_column(table, name, change))?;
                    Operation::new("CHANGE COLUMN", [("columns", dotted(changes.iter().map(|(name, _)| name)))])
                }
                Change::ClusterBy(_) => return Err(unsupported("the Delta table feature clustering (CLUSTER BY)")),
                _ => return Err(errors::not_for_delta("This form of ALTER TABLE", &target.name)),
            })
        })
    }

    pub(super) fn alter_delta_columns(&self, target: &Target, alteration: &Alteration) -> Result<()> {
        let reads = if matches!(alteration, Alteration::AddConstraint { .. }) { Reads::All } else { Reads::Nothing };
        self.redefine(target, reads, |table| {
            Ok(match alteration {
                Alteration::AddColumns(added) => {
                    added.iter().try_for_each(|(parent, column, at)| add_column(table, parent, column, at.as_ref()))?;
                    Operation::new(
                        "ADD COLUMNS",
                        [("columns", json_list(added.iter().map(|(_, column, _)| &column.name)))],
                    )
                }
                Alteration::DropColumns { columns, if_exists } => {
                    columns.iter().try_for_each(|name| self.drop_column(table, name, *if_exists))?;
                    Operation::new("DROP COLUMNS", [("columns", dotted(columns))])
                }
                Alteration::RenameColumn { column, to } => {
                    self.rename_column(table, column, to)?;
                    Operation::new(
                        "RENAME COLUMN",
                        [("oldColumnPath", column.join(".")), ("newColumnPath", to.clone())],
                    )
                }
                Alteration::MoveColumn { column, to } => {
                    edit_field(table, column, |fields, at| {
                        let field = fields.remove(at);
                        insert(fields, field, Some(to))
                    })?;
                    Operation::new("CHANGE COLUMN", [("columns", dotted([column]))])
                }
                Alteration::AddConstraint { name, check } => {
                    self.add_constraint(target, table, &name.to_lowercase(), check)?;
                    Operation::new("ADD CONSTRAINT", [("name", name.clone()), ("expr", check.clone())])
                }
                Alteration::DropConstraint { name, if_exists } => {
                    let key = format!("{CONSTRAINT_PREFIX}{}", name.to_lowercase());
                    if table.metadata.configuration.remove(&key).is_none() && !if_exists {
                        return Err(errors::no_constraint(name, &target.name));
                    }
                    Operation::new("DROP CONSTRAINT", [("name", name.clone())])
                }
            })
        })
    }

    fn drop_column(&self, table: &mut Definition, name: &Name, if_exists: bool) -> Result<()> {
        if !table.is_mapped() {
            return Err(errors::drop_needs_mapping());
        } else if schema::position(&table.schema, &name[0]).is_some_and(|at| table.partitions().contains(&at)) {
            return Err(errors::drop_partition_column(name));
        }
        let remove = |fields: &mut Vec<Field>, at| {
            fields.remove(at);
            Ok(())
        };
        match edit_field(table, name, remove) {
            Err(error) if if_exists && error.is("DELTA_COLUMN_NOT_FOUND_IN_SCHEMA") => Ok(()),
            outcome => outcome.and_then(|()| self.check_dependents(table)),
        }
    }

    fn rename_column(&self, table: &mut Definition, name: &Name, to: &str) -> Result<()> {
        if !table.is_mapped() {
            return Err(errors::rename_needs_mapping());
        }
        let partitions = table.partitions();
        edit_field(table, name, |fields, at| {
            fields[at].name = to.into();
            Ok(())
        })?;
        table.metadata.partition_columns = partitions.iter().map(|&at| table.schema[at].name.to_string()).collect_vec();
        schema::check_distinct(&table.schema)?;
        self.check_dependents(table)
    }

    /// Makes sure that constraints and generated columns still find their columns.
    fn check_dependents(&self, table: &Definition) -> Result<()> {
        let is_broken =
            |text: &str| self.sql_expression(text).and_then(|e| self.row_expression(&table.schema, &e, text)).is_err();
        let generation = |field: &Field| schema::text_note(field, schema::GENERATION);
        if let Some((name, _)) = table.constraints().find(|(_, text)| is_broken(text)) {
            Err(errors::used_by_constraint(name))
        } else if let Some(field) =
            table.schema.iter().find(|field| generation(field).is_some_and(|text| is_broken(&text)))
        {
            Err(errors::used_by_generated(&*field.name))
        } else {
            Ok(())
        }
    }

    fn add_constraint(&self, target: &Target, table: &mut Definition, name: &str, text: &str) -> Result<()> {
        if let Some((_, old)) = table.constraints().find(|(own, _)| *own == name) {
            return Err(errors::constraint_exists(name, old));
        }
        let condition = self.sql_expression(text)?;
        if *self.row_expression(&table.schema, &condition, text)?.data_type() != DataType::Boolean {
            return Err(errors::constraint_not_boolean(text));
        }
        let broken = self.read_delta(target)?.relation().filter(fails(condition));
        if let rows @ 1.. = self.count(&broken)? {
            return Err(errors::constraint_broken(rows, &target.name, text));
        }
        table.metadata.configuration.insert(format!("{CONSTRAINT_PREFIX}{name}"), text.into());
        Ok(())
    }
}
