//! `DataFrame.to`, which reorders columns and fields by name and casts them as a store into a table would.

use favilla_common::{DataType, Field, Fields, Result, names};
use favilla_functions::{can_up_cast, cast};
use favilla_plan::{Column, EvalMode, Expr};
use itertools::Itertools;

use crate::analyzer::Analyzer;
use crate::errors;
use crate::expr::Bound;
use crate::expr::fields::{field_of, lambda, null_if_null};
use crate::resolved::Resolved;

impl Analyzer<'_> {
    pub(super) fn conform(&mut self, input: &Resolved, schema: &Fields) -> Result<Resolved> {
        if schema.iter().any(|field| field.data_type != field.data_type.without_char_lengths()) {
            return Err(favilla_common::errors::char_or_varchar());
        }
        self.select_with(input, |this| {
            let columns = input.attributes().iter().map(|column| (Bound::from(column), column.column.nullable));
            let columns = this.conform_members(&columns.collect_vec(), schema, &[])?;
            Ok((columns.into_iter().map(|column| this.output(column)).collect(), None))
        })
    }

    /// Each member comes with whether it can be NULL when its struct is not.
    fn conform_members(&self, members: &[(Bound, bool)], wanted: &Fields, path: &[&str]) -> Result<Vec<Bound>> {
        let conform = |field: &Field| {
            let path = [path, &[&*field.name]].concat();
            let to = field.data_type.clone();
            let matches =
                members.iter().filter(|(member, _)| self.same_name(&member.output_name(), &field.name)).collect_vec();
            let (expr, metadata) = match matches[..] {
                [(member, nullable)] => {
                    (self.conform_value(member, *nullable, &to, field.nullable, &path)?, member.metadata.clone())
                }
                [] if field.nullable => (Expr::null(to), None),
                [] => {
                    let known = members.iter().map(|(member, _)| names::quote(&member.output_name())).join(", ");
                    return Err(match path[..] {
                        [name] => errors::misspelt_column([name], known),
                        _ => errors::misspelt_field(&field.name, &path[..path.len() - 1], known),
                    });
                }
                _ => return Err(errors::ambiguous_member(&path, matches.len())),
            };
            Ok(Bound {
                name: Some(field.name.clone()),
                metadata: field.metadata.clone().or(metadata),
                ..Bound::new(expr, "")
            })
        };
        wanted.iter().map(conform).collect()
    }

    fn conform_value(
        &self,
        value: &Bound,
        nullable: bool,
        to: &DataType,
        may_be_null: bool,
        path: &[&str],
    ) -> Result<Expr> {
        if nullable && !may_be_null {
            return Err(errors::nullable_member(path));
        }
        match (value.expr.data_type(), to) {
            (from, to) if from == to => Ok(value.expr.clone()),
            (DataType::Struct(own), DataType::Struct(wanted)) => {
                let members = (0..own.len()).map(|at| (field_of(value, own, at), own[at].nullable)).collect_vec();
                Ok(null_if_null(&value.expr, self.structure(self.conform_members(&members, wanted, path)?).expr))
            }
            (DataType::Array(own), DataType::Array(wanted)) => self.map_elements(&value.expr, |element| {
                let path = [path, &["element"]].concat();
                self.conform_value(&element, own.contains_null, &wanted.element, wanted.contains_null, &path)
            }),
            (DataType::Map(own), DataType::Map(wanted)) => {
                let keys = ("transform_keys", 0, &wanted.key, false);
                let values = ("transform_values", 1, &wanted.value, wanted.value_contains_null);
                [values, keys].into_iter().try_fold(value.expr.clone(), |map, (function, at, to, may_be_null)| {
                    let DataType::Map(now) = map.data_type() else { return Ok(map) };
                    let key = Column::new("key", own.key.clone(), false);
                    let entry = vec![key, Column::new("value", now.value.clone(), now.value_contains_null)];
                    let (part, path) = (Bound::new(Expr::column(&entry[at]), ""), [path, &[&*entry[at].name]].concat());
                    let body = self.conform_value(&part, entry[at].nullable, to, may_be_null, &path)?;
                    self.call(function, [map.clone(), lambda(entry.clone(), body)])
                })
            }
            (from, to) if can_store(from, to) => cast(value.expr.clone(), to, EvalMode::Ansi, self.config),
            (from, to) => Err(errors::member_type(path, from, to)),
        }
    }
}

/// ANSI's rules for store assignment.
fn can_store(from: &DataType, to: &DataType) -> bool {
    let is_datetime = |t: &DataType| matches!(t, DataType::Date | DataType::Timestamp | DataType::TimestampNtz);
    can_up_cast(from, to)
        || (from.is_numeric() && to.is_numeric())
        || (is_datetime(from) && is_datetime(to))
        || (to.collation().is_some() && !from.is_nested())
}
