//! A call under analysis: what a resolver checks, casts and builds from.

use std::ops::{Bound, Range, RangeBounds};

use favilla_common::{Config, DataType, Error, Result, Value};
use favilla_plan::{AggregateCall, Call, EvalMode, Expr, Kind, Semantics};
use itertools::Itertools;

use crate::coercion::{self, Accepts};
use crate::{Typed, can_cast, errors, evaluate_constant, is_constant_argument, label, resolve, signature};

pub struct Invocation<'a> {
    /// The name that was called, in lower case.
    pub name: &'static str,
    /// The built call takes these, so a resolver may add, drop and reorder them. The label shows them too.
    pub args: Vec<Typed>,
    pub config: &'a Config,
    /// The session's, unless the resolver changes the mode.
    pub semantics: Semantics,
    /// Replaces the label `name(args)`.
    pub label: Option<String>,
    pub(crate) template: Option<&'static str>,
}

impl Invocation<'_> {
    /// Fails unless the number of arguments is in the range.
    pub fn arity(&self, allowed: impl RangeBounds<usize>) -> Result<()> {
        if allowed.contains(&self.args.len()) {
            return Ok(());
        }
        let least = if let Bound::Included(least) = allowed.start_bound() { *least } else { 0 };
        Err(self.wrong_arity(match allowed.end_bound() {
            Bound::Unbounded => format!("> {}", least.saturating_sub(1)),
            _ => signature::describe_counts((least..).take_while(|count| allowed.contains(count))),
        }))
    }

    pub fn wrong_arity(&self, expected: impl ToString) -> Error {
        errors::wrong_argument_count(self.name, expected.to_string(), self.args.len())
    }

    pub fn expr(&self, position: usize) -> Expr {
        self.args[position].expr.clone()
    }

    pub fn exprs(&self) -> Vec<Expr> {
        self.args.iter().map(|arg| arg.expr.clone()).collect()
    }

    pub fn data_type(&self, position: usize) -> DataType {
        self.args[position].expr.data_type().clone()
    }

    pub fn nullable(&self, position: usize) -> bool {
        self.args[position].expr.nullable()
    }

    pub fn any_nullable(&self) -> bool {
        self.args.iter().any(|arg| arg.expr.nullable())
    }

    pub fn is_ansi(&self) -> bool {
        self.semantics.mode == EvalMode::Ansi
    }

    /// Appends a literal if the user left out the argument at `position`. The label shows it.
    pub fn default(&mut self, position: usize, value: impl Into<Value>, data_type: DataType) {
        if self.args.len() == position {
            self.args.push(Typed::literal(value, data_type));
        }
    }

    /// Fixes the label as it is now, so that later changes to the arguments do not show.
    pub fn freeze_label(&mut self) {
        self.label = Some(self.sql());
    }

    /// Spark replaces the void arguments of some functions with a literal instead of casting them.
    pub(crate) fn replace_voids(&mut self) {
        let is_void = |arg: &Typed| *arg.expr.data_type() == DataType::Null;
        if self.args.iter().any(is_void) && label::replaces_voids(self.name, &self.args) {
            self.args
                .iter_mut()
                .filter(|arg| is_void(arg))
                .for_each(|arg| *arg = Typed::literal(Value::Null, DataType::Null));
        }
    }

    /// Appends a literal that the label does not show, such as a setting.
    pub fn push_hidden(&mut self, value: impl Into<Value>, data_type: DataType) {
        self.freeze_label();
        self.args.push(Typed::literal(value, data_type));
    }

    /// Casts an argument implicitly to `to`, or fails as Spark does.
    pub fn coerce(&mut self, position: usize, to: &DataType) -> Result<()> {
        self.expect(position, &[Accepts::Type(to.clone())]).map(drop)
    }

    /// Casts an argument implicitly to one of the choices, or fails as Spark does. Returns its new type.
    pub fn expect(&mut self, position: usize, choices: &[Accepts]) -> Result<DataType> {
        let target = coercion::implicit_type(&self.data_type(position), choices, self.config)
            .ok_or_else(|| self.unexpected_type(position, Accepts::describe(choices)))?;
        let Typed { expr, label } = &self.args[position];
        let is_time = |data_type: &DataType| matches!(data_type, DataType::Time(_));
        if (is_time(expr.data_type()) || is_time(&target)) && !can_cast(expr.data_type(), &target, self.semantics.mode)
        {
            return Err(errors::cannot_cast(label, expr.data_type(), &target));
        }
        self.cast(position, &target)?;
        Ok(target)
    }

    /// Fails unless an argument already is one of the choices. Returns its type.
    pub fn require(&self, position: usize, choices: &[Accepts]) -> Result<DataType> {
        let actual = self.data_type(position);
        let accepted = choices.iter().any(|choice| choice.accepts(&actual));
        if accepted { Ok(actual) } else { Err(self.unexpected_type(position, Accepts::describe(choices))) }
    }

    /// Casts an argument as the session would, whether or not the cast is an implicit one. The label does not show it.
    pub fn cast(&mut self, position: usize, to: &DataType) -> Result<()> {
        self.args[position].expr = coercion::widen(self.expr(position), to, self.config)?;
        Ok(())
    }

    /// Casts some arguments to their wider type, as `coalesce` and `array` do. With none, the type is void.
    pub fn unify(&mut self, positions: impl IntoIterator<Item = usize>) -> Result<DataType> {
        let positions = positions.into_iter().collect_vec();
        let types = positions.iter().map(|position| self.data_type(*position)).collect_vec();
        let wider = coercion::wider_common_type(&types, self.config).ok_or_else(|| self.different_types(&types))?;
        positions.into_iter().try_for_each(|position| self.cast(position, &wider))?;
        Ok(wider)
    }

    pub fn all(&self) -> Range<usize> {
        0..self.args.len()
    }

    /// Fails unless values of this type can be compared.
    pub fn require_orderable(&self, data_type: &DataType) -> Result<()> {
        if data_type.is_orderable() { Ok(()) } else { Err(errors::not_orderable(self.sql(), self.name, data_type)) }
    }

    /// The value of an argument, if it is constant.
    pub fn try_constant(&self, position: usize) -> Result<Option<Value>> {
        let expr = &self.args[position].expr;
        is_constant_argument(expr).then(|| evaluate_constant(expr)).transpose()
    }

    /// The value of an argument that must be constant, which also becomes a literal.
    pub fn constant(&mut self, position: usize, parameter: &str) -> Result<Value> {
        let data_type = self.data_type(position);
        let value = self
            .try_constant(position)?
            .ok_or_else(|| errors::not_foldable(self.sql(), parameter, &data_type, &self.args[position].label))?;
        self.args[position].expr = Expr::literal(value.clone(), data_type);
        Ok(value)
    }

    /// `required` is shown as it is, so a type needs its quotes.
    pub fn unexpected_type(&self, position: usize, required: impl ToString) -> Error {
        let Typed { expr, label } = &self.args[position];
        errors::unexpected_type(self.sql(), label::ordinal(position), required.to_string(), label, expr.data_type())
    }

    pub fn different_types(&self, types: &[DataType]) -> Error {
        let mut types = types.iter().map(|data_type| format!("\"{}\"", data_type.sql()));
        let listed = match self.name {
            "coalesce" | "array" | "concat" | "map_concat" => format!("({})", types.join(" or ")),
            _ => format!("[{}]", types.join(", ")),
        };
        errors::different_types(self.sql(), self.name, listed)
    }

    /// The label of the call, which errors quote as `sqlExpr`.
    pub fn sql(&self) -> String {
        self.label.clone().unwrap_or_else(|| label::of_call(self.template.unwrap_or(self.name), &self.args))
    }

    /// A call of a `#[kernel]` or `#[function]` on the arguments as they are now.
    pub fn build(&self, kernel: &str, data_type: DataType, nullable: bool) -> Expr {
        self.build_with(kernel, self.exprs(), data_type, nullable)
    }

    pub fn build_with(&self, kernel: &str, args: Vec<Expr>, data_type: DataType, nullable: bool) -> Expr {
        let call = Call { name: kernel.into(), semantics: self.semantics.clone(), deterministic: true };
        Expr::new(Kind::Call(call), args, data_type, nullable)
    }

    /// A call whose result depends on more than its arguments, so it is never folded or shared.
    pub fn build_nondeterministic(&self, kernel: &str, data_type: DataType, nullable: bool) -> Expr {
        let call = Call { name: kernel.into(), semantics: self.semantics.clone(), deterministic: false };
        Expr::new(Kind::Call(call), self.exprs(), data_type, nullable)
    }

    /// The analyzer adds `DISTINCT`, `FILTER` and `WITHIN GROUP`.
    pub fn build_aggregate(&self, name: &str, data_type: DataType, nullable: bool) -> Expr {
        let call = AggregateCall {
            name: name.into(),
            semantics: self.semantics.clone(),
            distinct: false,
            ignore_nulls: false,
            orders: vec![],
            has_filter: false,
        };
        Expr::new(Kind::Aggregate(call), self.exprs(), data_type, nullable)
    }

    pub fn build_window(&self, name: &str, data_type: DataType, nullable: bool) -> Expr {
        Expr::new(Kind::WindowFunction { name: name.into(), ignore_nulls: false }, self.exprs(), data_type, nullable)
    }

    /// Resolves another function, internal or not, under this call's semantics.
    pub fn rewrite(&self, name: &str, args: impl IntoIterator<Item = Expr>) -> Result<Expr> {
        let labelled = |expr: Expr| match self.args.iter().find(|arg| arg.expr.ptr_eq(&expr)) {
            Some(arg) => arg.clone(),
            None => Typed::unlabelled(expr),
        };
        Ok(resolve::invoke(name, args.into_iter().map(labelled).collect(), self.semantics.clone(), self.config)?.expr)
    }

    /// Resolves the arguments against the `#[function]` signatures of `name`.
    pub fn overloads(&mut self, name: &str) -> Result<Expr> {
        signature::resolve(self, name)
    }
}
