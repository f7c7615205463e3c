//! Making structs, and reading the parts of structs, arrays and maps.

use arrow::array::UInt32Array;
use favilla_common::settings::CASE_SENSITIVE;
use favilla_common::{Config, names};
use favilla_plan::Kind;
use hashbrown::HashMap;
use itertools::Itertools;

use crate::prelude::*;
use crate::{arrays, compare, errors, evaluate_constant, is_constant_argument, label, resolve, semantics};

/// With fewer entries or rows, searching a map is faster than indexing it.
const MIN_INDEXED: usize = 8;

/// `base[index]` or `base.field`.
pub fn extract(base: Typed, index: Typed, config: &Config) -> Result<Typed> {
    let name = index.expr.as_literal().and_then(Value::as_str);
    let label = || format!("{}.{}", base.label, index.label);
    match (base.expr.data_type(), name) {
        (DataType::Struct(fields), Some(name)) => {
            let position = find_field(fields, name, config)?;
            let (Field { data_type, nullable, .. }, args) = (fields[position].clone(), vec![base.expr.clone()]);
            Ok(Typed::new(
                Expr::new(Kind::GetField(position), args, data_type, nullable || base.expr.nullable()),
                label(),
            ))
        }
        (DataType::Array(array), Some(name)) if let DataType::Struct(fields) = &array.element => {
            let position = find_field(fields, name, config)?;
            let data_type =
                DataType::array(fields[position].data_type.clone(), array.contains_null || fields[position].nullable);
            let args = vec![base.expr.clone(), Expr::literal(position as i64, DataType::Int)];
            Ok(Typed::new(plain_call("array_field", args, data_type, base.expr.nullable(), config), label()))
        }
        (DataType::Array(_), _) => resolve("array_item", vec![base, index], config),
        (DataType::Map(_), _) => resolve("map_value", vec![base, index], config),
        (DataType::Struct(_), None) => Err(errors::field_name_not_string(&index.label)),
        (DataType::Null, _) => Ok(Typed::new(Expr::null(DataType::Null), label())),
        (other, _) => Err(errors::not_extractable(&base.label, other)),
    }
}

fn plain_call(kernel: &str, args: Vec<Expr>, data_type: DataType, nullable: bool, config: &Config) -> Expr {
    let call = favilla_plan::Call { name: kernel.into(), semantics: semantics(config), deterministic: true };
    Expr::new(Kind::Call(call), args, data_type, nullable)
}

fn find_field(fields: &[Field], name: &str, config: &Config) -> Result<usize> {
    let case_sensitive = config.get(CASE_SENSITIVE);
    match fields.iter().positions(|field| names::same(&field.name, name, case_sensitive)).collect_vec()[..] {
        [position] => Ok(position),
        [] => Err(errors::field_not_found(name, fields.iter().map(|field| &field.name))),
        ref all => Err(errors::ambiguous_field(name, all.len())),
    }
}

#[kernel("array_field")]
fn field_of_each(args: &Args) -> Result<ArrayRef> {
    let (array, position) = (args.array(0)?, args.reader::<i32>(1).get(0));
    let list = array.as_list::<i32>();
    arrays::list(list.offsets().clone(), arrays::field(list.values(), position as usize)?, list.nulls().cloned())
}

/// The element at a position, counted from zero.
#[resolver("array_item", internal, parameters = "array, index", label = "{0}[{1}]")]
fn array_item(call: &mut Invocation) -> Result<Expr> {
    let DataType::Array(array) = call.expect(0, &[Accepts::Array])? else { unreachable!("just checked") };
    call.expect(1, &[Accepts::Integral])?;
    let nullable = match (call.expr(0).kind(), call.expr(1).as_literal().and_then(Value::as_int)) {
        (Kind::Call(made), Some(index)) if &*made.name == "array" && index as usize <= call.expr(0).args().len() => {
            call.expr(0).args().get(index as usize).is_none_or(Expr::nullable)
        }
        // For a constant index, Spark looks only at an array that is written out.
        (_, Some(_)) => true,
        _ => call.any_nullable() || array.contains_null || !call.is_ansi(),
    };
    call.cast(1, &DataType::Long)?;
    Ok(call.build("array_item", array.element.clone(), nullable))
}

#[kernel("array_item")]
fn take_item(args: &Args) -> Result<ArrayRef> {
    let (lists, indices) = (&args.values[0], args.reader::<i64>(1));
    let list = lists.inner().as_list::<i32>();
    let places = each_place(args, |row| {
        let (at, index) = (lists.index(row), indices.get(row));
        match list.value_length(at) {
            length if (0..length.into()).contains(&index) => Ok(Some(list.offsets()[at] as usize + index as usize)),
            length if args.mode() == EvalMode::Ansi => Err(errors::invalid_array_index(index, length)),
            _ => Ok(None),
        }
    })?;
    arrays::take(list.values(), &places)
}

/// The value under a key, or NULL.
#[resolver("map_value", internal, parameters = "map, key", label = "{0}[{1}]")]
fn map_value(call: &mut Invocation) -> Result<Expr> {
    let DataType::Map(map) = call.expect(0, &[Accepts::Map])? else { unreachable!("just checked") };
    call.coerce(1, &map.key)?;
    call.require_orderable(&map.key)?;
    Ok(call.build("map_value", map.value.clone(), true))
}

#[kernel("map_value")]
fn take_value(args: &Args) -> Result<ArrayRef> {
    let (maps, keys) = (&args.values[0], &args.values[1]);
    let map = maps.inner().as_map();
    let (stored, wanted) = (args.comparable(map.keys())?, args.comparable(keys.inner())?);
    // A dictionary that is written out in the query is worth an index.
    if maps.is_constant() && map.keys().len().min(args.rows) >= MIN_INDEXED {
        let (stored, wanted) = (compare::keys(&stored)?, compare::keys(&wanted)?);
        let entries = map.offsets()[0] as usize..map.offsets()[1] as usize;
        let index: HashMap<_, _> = entries.rev().map(|entry| (stored.row(entry).data(), entry)).collect();
        let places = each_place(args, |row| Ok(index.get(wanted.row(keys.index(row)).data()).copied()))?;
        return arrays::take(map.values(), &places);
    }
    let order = compare::comparator(&stored, &wanted)?;
    let places = each_place(args, |row| {
        let mut entries = map.offsets()[maps.index(row)] as usize..map.offsets()[maps.index(row) + 1] as usize;
        Ok(entries.find(|entry| order(*entry, keys.index(row)).is_eq()))
    })?;
    arrays::take(map.values(), &places)
}

/// Where the result of each row is among the entries; NULL where an argument is.
fn each_place(args: &Args, find: impl Fn(usize) -> Result<Option<usize>>) -> Result<UInt32Array> {
    let nulls = args.nulls();
    let place = |row| if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) { Ok(None) } else { find(row) };
    (0..args.rows).map(|row| Ok(place(row)?.map(|place| place as u32))).collect()
}

/// `struct(..)` of values that have names, as columns and aliases do, or else are named `col1`, `col2` and so on.
pub fn structure(fields: Vec<(Option<Arc<str>>, Typed)>, config: &Config) -> Typed {
    let (names, values): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
    let names = names.into_iter().enumerate().map(|(at, name)| name.unwrap_or_else(|| format!("col{}", at + 1).into()));
    let expr = make_struct(names, values.iter().map(|value| value.expr.clone()).collect(), config);
    Typed::new(expr, label::of_call("struct", &values))
}

fn make_struct(names: impl IntoIterator<Item = Arc<str>>, values: Vec<Expr>, config: &Config) -> Expr {
    let fields = names.into_iter().zip(&values).map(|(name, v)| Field::new(name, v.data_type().clone(), v.nullable()));
    plain_call("struct", values.clone(), DataType::structure(fields), false, config)
}

/// A struct of the arguments.
///
/// ```sql
/// SELECT struct(1, 'a').col2; -- a
/// ```
#[resolver("struct")]
fn unnamed_struct(call: &mut Invocation) -> Result<Expr> {
    let name = |expr: &Expr| match (expr.kind(), expr.args().first().map(Expr::data_type)) {
        (Kind::Column(column) | Kind::Outer(column), _) => Some(column.name.clone()),
        (Kind::GetField(position), Some(DataType::Struct(fields))) => Some(fields[*position].name.clone()),
        _ => None,
    };
    Ok(structure(call.args.iter().map(|arg| (name(&arg.expr), arg.clone())).collect(), call.config).expr)
}

/// A struct from names and values in turn.
///
/// ```sql
/// SELECT named_struct('a', 1, 'b', 2).b; -- 2
/// ```
#[resolver("named_struct")]
fn named_struct(call: &mut Invocation) -> Result<Expr> {
    if !call.args.len().is_multiple_of(2) {
        return Err(call.wrong_arity("2n (n > 0)"));
    }
    let names = call.args.iter().step_by(2);
    let is_name = |arg: &Typed| arg.expr.data_type().collation().is_some() && is_constant_argument(&arg.expr);
    let invalid = names.clone().filter(|arg| !is_name(arg)).map(|arg| format!("\"{}\"", arg.label)).join(", ");
    if !invalid.is_empty() {
        return Err(errors::field_names_not_constant(call.sql(), format_args!("[{invalid}]")));
    }
    let name = |arg: &Typed| match evaluate_constant(&arg.expr)? {
        Value::String(name) => Ok(name),
        _ => Err(errors::unexpected_null(call.sql(), "a field's name")),
    };
    let names: Vec<_> = names.map(name).collect::<Result<_>>()?;
    Ok(make_struct(names, call.exprs().into_iter().skip(1).step_by(2).collect(), call.config))
}

#[kernel("struct")]
fn gather_fields(args: &Args) -> Result<ArrayRef> {
    arrays::structure(args.arrays()?, None, args.rows)
}
