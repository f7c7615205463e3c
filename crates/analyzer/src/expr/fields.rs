//! `withField` and `dropFields`, which rebuild a struct.

use favilla_common::{DataType, Fields, Result};
use favilla_functions::errors::{field_not_found, unexpected_type};
use favilla_plan::{Column, Expr, Kind, unresolved};
use itertools::Itertools;

use super::Bound;
use crate::analyzer::Analyzer;
use crate::errors;

/// The field at a position of `base`, a struct with these fields.
pub fn field_of(base: &Bound, fields: &Fields, at: usize) -> Bound {
    let field = &fields[at];
    let nullable = base.expr.nullable() || field.nullable;
    let expr = Expr::new(Kind::GetField(at), vec![base.expr.clone()], field.data_type.clone(), nullable);
    let label = format!("{}.{}", base.label, field.name);
    Bound { name: Some(field.name.clone()), metadata: field.metadata.clone(), ..Bound::new(expr, label) }
}

impl Analyzer<'_> {
    pub(super) fn update_field(
        &mut self,
        base: &unresolved::Expr,
        path: &[String],
        value: Option<&unresolved::Expr>,
    ) -> Result<Bound> {
        let (base, value) = (self.expr(base)?, value.map(|value| self.expr(value)).transpose()?);
        let change = value.as_ref().map_or("dropfield()".into(), |value| format!("WithField({})", value.label));
        let label = format!("update_fields({}, {change})", base.label);
        Ok(Bound::new(self.with_field(&base, path, value.as_ref(), false)?, label))
    }

    /// `base` with the field at `path` set to `value`, or dropped.
    pub(super) fn with_field(
        &self,
        base: &Bound,
        path: &[String],
        value: Option<&Bound>,
        may_empty: bool,
    ) -> Result<Expr> {
        let sql = || format!("update_fields({})", base.label);
        let (DataType::Struct(fields), [name, rest @ ..]) = (base.expr.data_type(), path) else {
            return Err(unexpected_type(sql(), "first", "\"STRUCT\"", &base.label, base.expr.data_type()));
        };
        let renamed = |expr: Expr| Bound { name: Some(name.as_str().into()), ..Bound::new(expr, "") };
        let mut members = Vec::new();
        for at in 0..fields.len() {
            let field = field_of(base, fields, at);
            match (self.same_name(&fields[at].name, name), value) {
                (false, _) => members.push(field),
                _ if !rest.is_empty() => members.push(renamed(self.with_field(&field, rest, value, may_empty)?)),
                (true, value) => members.extend(value.map(|value| renamed(value.expr.clone()))),
            }
        }
        if !fields.iter().any(|field| self.same_name(&field.name, name)) {
            if !rest.is_empty() {
                return Err(field_not_found(name, fields.iter().map(|field| &field.name)));
            }
            members.extend(value.map(|value| renamed(value.expr.clone())));
        }
        if members.is_empty() && !may_empty {
            return Err(errors::cannot_drop_all_fields(sql()));
        }
        Ok(null_if_null(&base.expr, self.structure(members).expr))
    }

    /// The array of what `convert` makes of each element.
    pub fn map_elements(&self, array: &Expr, convert: impl FnOnce(Bound) -> Result<Expr>) -> Result<Expr> {
        let DataType::Array(array_type) = array.data_type() else { return Ok(array.clone()) };
        let element = Column::new("element", array_type.element.clone(), array_type.contains_null);
        let body = convert(Bound::new(Expr::column(&element), "element"))?;
        self.call("transform", [array.clone(), lambda(vec![element], body)])
    }

    pub fn structure(&self, members: Vec<Bound>) -> Bound {
        let members = members.into_iter().map(|member| (member.name.clone(), member.typed())).collect_vec();
        favilla_functions::structure(members, self.config).into()
    }
}

/// `result`, but NULL where `base` is.
pub fn null_if_null(base: &Expr, result: Expr) -> Expr {
    match base.nullable() {
        true => Expr::case([(base.clone().is_null(), Expr::null(result.data_type().clone()))], result),
        false => result,
    }
}

/// A lambda has the type of its body.
pub fn lambda(parameters: Vec<Column>, body: Expr) -> Expr {
    let (data_type, nullable) = (body.data_type().clone(), body.nullable());
    Expr::new(Kind::Lambda(parameters), vec![body], data_type, nullable)
}
