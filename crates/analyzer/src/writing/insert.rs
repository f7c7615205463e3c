//! Store assignment: matches the columns of a query to those of a table, and casts them.

use favilla_common::errors::column_already_exists;
use favilla_common::{DataType, Field, Result, names};
use favilla_functions::{can_cast, can_store_assign, can_up_cast, store_cast};
use favilla_plan::unresolved::Relation;
use favilla_plan::unresolved::catalog::ColumnDefinition;
use favilla_plan::{EvalMode, Expr};
use itertools::Itertools;

use super::{Fitter, NULL_FOR_MISSING, STORE_POLICY, StorePolicy, errors, projected};
use crate::Analyzed;
use crate::expr::Bound;
use crate::expr::fields::{field_of, null_if_null};

pub struct Destination<'a> {
    pub table: &'a [String],
    pub columns: &'a [ColumnDefinition],
    /// The position of each partition column that the statement gives a value, and that value's text.
    pub constants: &'a [(usize, Option<String>)],
    /// The columns that the query fills in order, or empty.
    pub listed: &'a [String],
    pub by_name: bool,
}

/// A column or a field of the table, for errors.
#[derive(Clone)]
struct Place<'a> {
    table: &'a [String],
    path: Vec<&'a str>,
    by_name: bool,
}

impl<'a> Place<'a> {
    fn within(&self, name: &'a str) -> Self {
        Self { path: [&self.path[..], &[name]].concat(), ..*self }
    }
}

impl Fitter<'_> {
    /// The query's rows with exactly the table's columns and types.
    pub fn insert(&mut self, query: &Relation, to: &Destination) -> Result<Analyzed> {
        let constant = |at: usize| to.constants.iter().find(|(column, _)| *column == at).map(|(_, text)| text);
        let open = (0..to.columns.len()).filter(|&at| constant(at).is_none()).map(|at| &to.columns[at]).collect_vec();
        let filled = if to.listed.is_empty() { open } else { self.listed_columns(to)? };
        let query = self.with_defaults(query, &filled)?;
        let schema = query.schema();
        let given = query.plan().output().iter().zip(schema.iter());
        let mut given = given.map(|(column, field)| named(&field.name, Expr::column(column))).collect_vec();
        let most = filled.len().min(to.columns.len() - to.constants.len());
        if given.len() > most || (given.len() < filled.len() && !to.by_name) {
            let wanted = filled.iter().map(|column| &column.name);
            let given_names = given.iter().map(Bound::output_name).collect_vec();
            return Err(match given.len() > most {
                true => errors::too_many_columns(to.table, wanted, given_names),
                false => errors::too_few_columns(to.table, wanted, given_names),
            });
        }
        if !to.by_name {
            given = filled.iter().zip(given).map(|(column, value)| named(&column.name, value.expr)).collect();
        }
        let root = Place { table: to.table, path: vec![], by_name: to.by_name };
        let mut values = vec![];
        for (at, column) in to.columns.iter().enumerate() {
            let place = root.within(&column.name);
            let value = match (constant(at), self.take_named(&mut given, &place)?) {
                (Some(text), None) => self.partition_value(text.as_deref(), &column.data_type)?,
                (Some(_), Some(_)) => return Err(errors::ambiguous_data(to.table, &place.path)),
                (None, Some(value)) => self.assign(value, &column.data_type.without_char_lengths(), &place)?,
                (None, None) if column.default.is_some() || self.analyzer.config.get(NULL_FOR_MISSING) => {
                    self.default_value(column.default.as_deref(), &column.data_type)?
                }
                (None, None) => return Err(errors::missing_data(to.table, &place.path)),
            };
            let field = Field::new(&*column.name, DataType::Null, true);
            values.push((field, self.analyzer.with_lengths(value, &column.data_type, true)?));
        }
        if !given.is_empty() {
            return Err(errors::extra_columns(to.table, given.iter().map(Bound::output_name)));
        }
        Ok(projected(query.plan().clone(), values))
    }

    /// The text that the folder of a partition has, once the value has been stored in its column.
    pub fn stored_text(&self, text: Option<&str>, column: &DataType) -> Result<Option<String>> {
        let value = self.analyzer.with_lengths(self.partition_value(text, column)?, column, true)?;
        Ok(self.evaluate(self.cast(value, &DataType::String, EvalMode::Legacy)?)?.as_str().map(String::from))
    }

    fn partition_value(&self, text: Option<&str>, column: &DataType) -> Result<Expr> {
        let is_legacy = self.analyzer.config.get(STORE_POLICY) == StorePolicy::Legacy;
        self.cast(
            Expr::literal(text, DataType::String),
            column,
            if is_legacy { EvalMode::Legacy } else { EvalMode::Ansi },
        )
    }

    fn listed_columns<'c>(&self, to: &Destination<'c>) -> Result<Vec<&'c ColumnDefinition>> {
        let find = |name: &String| {
            to.columns.iter().find(|column| self.analyzer.same_name(&column.name, name)).ok_or_else(|| {
                let known = to.columns.iter().map(|column| &column.name);
                errors::unknown_column(name, names::closest(name, known, |name| name.to_string()))
            })
        };
        let columns: Vec<_> = to.listed.iter().map(find).try_collect()?;
        let repeated = columns.iter().map(|column| &column.name).duplicates().next();
        repeated.map_or(Ok(()), |name| Err(column_already_exists(name)))?;
        Ok(columns)
    }

    /// Removes the value that has the name of `place`.
    fn take_named(&self, values: &mut Vec<Bound>, place: &Place) -> Result<Option<Expr>> {
        let name = place.path.last().copied().unwrap_or_default();
        let matches = values.extract_if(.., |value| self.analyzer.same_name(&value.output_name(), name));
        let only = matches.at_most_one().map_err(|_| errors::ambiguous_data(place.table, &place.path))?;
        Ok(only.map(|value| value.expr))
    }

    fn assign<'p>(&self, value: Expr, to: &'p DataType, place: &Place<'p>) -> Result<Expr> {
        let from = &value.data_type().clone();
        let policy = self.analyzer.config.get(STORE_POLICY);
        match (from, to) {
            _ if from.same_type(to, true) => Ok(value),
            (DataType::Struct(own), DataType::Struct(wanted)) => {
                let whole = Bound::new(value.clone(), "");
                let members =
                    self.assign_members((0..own.len()).map(|at| field_of(&whole, own, at)).collect(), wanted, place)?;
                Ok(null_if_null(&value, self.analyzer.structure(members).expr))
            }
            (DataType::Array(_), DataType::Array(wanted)) => self
                .analyzer
                .map_elements(&value, |element| self.assign(element.expr, &wanted.element, &place.within("element"))),
            (DataType::Map(_), DataType::Map(wanted)) => {
                self.analyzer.map_entries(value, |is_key, part| match is_key {
                    true => self.assign(part, &wanted.key, &place.within("key")),
                    false => self.assign(part, &wanted.value, &place.within("value")),
                })
            }
            _ if policy == StorePolicy::Legacy => self.cast(value, to, EvalMode::Legacy),
            _ if can_cast(from, to, EvalMode::Ansi)
                && if policy == StorePolicy::Strict { can_up_cast(from, to) } else { can_store_assign(from, to) } =>
            {
                store_cast(value, to, &place.path, self.analyzer.config)
            }
            _ => Err(errors::unsafe_cast(place.table, &place.path, from, to)),
        }
    }

    fn assign_members<'p>(&self, mut given: Vec<Bound>, wanted: &'p [Field], place: &Place<'p>) -> Result<Vec<Bound>> {
        if !place.by_name && given.len() < wanted.len() {
            let missing = wanted[given.len()..].iter().map(|field| &field.name);
            return Err(errors::missing_fields(place.table, &place.path, missing));
        }
        let mut members = vec![];
        for field in wanted {
            let place = place.within(&field.name);
            let value = if place.by_name { self.take_named(&mut given, &place)? } else { Some(given.remove(0).expr) };
            let value = value.or_else(|| self.fills_fields.then(|| Expr::null(field.data_type.clone())));
            let value = value.ok_or_else(|| errors::missing_data(place.table, &place.path))?;
            members.push(named(&field.name, self.assign(value, &field.data_type, &place)?));
        }
        match given.is_empty() {
            true => Ok(members),
            false => Err(errors::extra_fields(place.table, &place.path, given.iter().map(Bound::output_name))),
        }
    }
}

fn named(name: &str, expr: Expr) -> Bound {
    Bound { name: Some(name.into()), ..Bound::new(expr, "") }
}
