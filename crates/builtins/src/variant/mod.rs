//! Functions that make, inspect and take apart variants. [`edit`] has those that change them.

mod edit;

use arrow::array::{Int32Array, StringViewBuilder};
use arrow::buffer::OffsetBuffer;
use favilla_functions::prelude::*;
use favilla_functions::rows::{self, Prepared};
use favilla_functions::variant::{self, ALLOW_DUPLICATE_KEYS, Builder, Decoded, Path, Variant};
use favilla_functions::{arrays, errors, evaluate_constant, is_foldable};

favilla_common::conditions! {
    invalid_get_path(path: Text, functionName: Id) = Runtime, "INVALID_VARIANT_GET_PATH", "22023",
        "{functionName} cannot follow `{path}`. A path is `$` and then any of `.name`, `['name']` and `[0]`.";

    not_a_variant() = Analysis, "COLUMN_IS_NOT_VARIANT_TYPE", "42K09", "Only a variant can stand before `:`.";

    type_not_constant(inputSchema: Quoted) = Analysis, "INVALID_SCHEMA.NON_STRING_LITERAL", "42K07",
        "A type is given as a constant string, unlike {inputSchema}.";
}

/// The mode in which this call runs, whatever the session's.
fn set_mode(call: &mut Invocation) {
    call.semantics.mode = if call.name.starts_with("try_") { EvalMode::Try } else { EvalMode::Ansi };
}

/// These functions cast no argument but a bare NULL.
fn exactly(call: &mut Invocation, position: usize, data_type: &DataType) -> Result<()> {
    if call.data_type(position) != DataType::Null {
        call.require(position, &[Accepts::Type(data_type.clone())])?;
    }
    call.cast(position, data_type)
}

/// Spark checks a constant path even if no row needs it, unless a constant NULL has removed the call.
fn constant_path(call: &Expr) -> Option<&str> {
    let is_null = |arg: &Expr| is_foldable(arg) && evaluate_constant(arg).is_ok_and(|value| value.is_null());
    call.args()[1].as_literal()?.as_str().filter(|_| !call.args().iter().any(is_null))
}

/// Runs `append` on each row whose `strict` arguments are not NULL. It returns `None` if it appended nothing.
fn build_rows(
    args: &Args,
    strict: &[usize],
    mut append: impl FnMut(usize, &mut Builder) -> Result<Option<()>>,
) -> Result<ArrayRef> {
    let (nulls, mut builder) = (args.nulls_of(strict), Builder::default());
    for row in 0..args.rows {
        if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) || append(row, &mut builder)?.is_none() {
            builder.append_null();
        }
    }
    Ok(builder.finish())
}

/// Parses JSON into a variant. `try_parse_json` gives NULL for text that is not JSON.
///
/// ```sql
/// SELECT CAST(parse_json('{"b": 1.50, "a": true}'):b AS STRING), try_parse_json('{') IS NULL; -- 1.5, true
/// ```
#[resolver("parse_json", "try_parse_json")]
fn parse_json(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=1)?;
    exactly(call, 0, &DataType::String)?;
    set_mode(call);
    call.push_hidden(call.config.get(ALLOW_DUPLICATE_KEYS), DataType::Boolean);
    Ok(call.build("parse_json", DataType::Variant, call.any_nullable() || !call.is_ansi()))
}

#[kernel("parse_json")]
fn parse_rows(args: &Args) -> Result<ArrayRef> {
    let (texts, allow_duplicate_keys) = (args.reader::<&str>(0), args.reader::<bool>(1).get(0));
    build_rows(args, &[0], |row, builder| {
        rows::tolerate(args, false, builder.append_json(texts.get(row), allow_duplicate_keys).map(Some))
    })
}

/// Converts an array, a map with string keys or a struct to a variant. Maps and structs become objects.
///
/// ```sql
/// SELECT schema_of_variant(to_variant_object(named_struct('a', 1))); -- OBJECT<a: BIGINT>
/// ```
#[resolver("to_variant_object")]
fn to_variant_object(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=1)?;
    let from = call.data_type(0);
    if !from.is_nested() || !variant::converts(&from, true) {
        return Err(errors::cannot_cast(call.sql(), &from, &DataType::Variant));
    }
    Ok(call.build(call.name, DataType::Variant, call.any_nullable()))
}

#[kernel("to_variant_object")]
fn encode_rows(args: &Args) -> Result<ArrayRef> {
    variant::from_typed(&args.array(0)?, args.data_type(0))
}

/// Returns the value at a path such as `$.a[0]`, cast to a type if one is given, or NULL if there is none.
/// `try_variant_get` also gives NULL for a value that cannot be cast.
///
/// ```sql
/// SELECT variant_get(parse_json('{"a": [5, "x"]}'), '$.a[0]', 'int'); -- 5
/// SELECT try_variant_get(parse_json('{"a": [5, "x"]}'), '$.a[1]', 'int'); -- NULL
/// ```
#[resolver("variant_get", "try_variant_get")]
fn variant_get(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..=3)?;
    let mut to = DataType::Variant;
    if call.args.len() == 3 {
        let name = call.try_constant(2)?;
        let name = name.as_ref().and_then(Value::as_str).ok_or_else(|| type_not_constant(&call.args[2].label))?;
        to = favilla_sql::parse_schema(name, call.config)?.as_nullable();
        if to != to.without_char_lengths() {
            return Err(favilla_common::errors::char_or_varchar());
        }
        call.args.pop();
    }
    exactly(call, 0, &DataType::Variant)?;
    exactly(call, 1, &DataType::String)?;
    if !variant::converts(&to, true) {
        return Err(errors::cannot_cast(call.sql(), &DataType::Variant, &to));
    }
    set_mode(call);
    Ok(call.build("variant_get", to, true))
}

/// What `column:path` stands for.
#[resolver("semi_structured_extract", internal, label = "variant_get")]
fn semi_structured_extract(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..=2)?;
    if call.data_type(0) == DataType::Variant {
        call.rewrite("variant_get", call.exprs())
    } else {
        Err(not_a_variant())
    }
}

#[kernel("variant_get", prepare)]
fn get_rows(call: &Expr) -> Result<Kernel> {
    let strict = matches!(call.kind(), favilla_plan::Kind::Call(call) if call.semantics.mode != EvalMode::Try);
    let name = if strict { "variant_get" } else { "try_variant_get" };
    let parse = move |text: &str| Path::parse(text).ok_or_else(|| invalid_get_path(text, name));
    constant_path(call).map(parse).transpose()?;
    let prepared = Prepared::default();
    Ok(Box::new(move |args| {
        let (variants, mut paths, nulls) = (args.reader::<Variant>(0), prepared.reader(args, 1), args.nulls());
        let found = (0..args.rows).map(|row| match nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            true => Ok(None),
            false => paths.get(row, parse)?.find(variants.get(row)),
        });
        variant::to_typed(&found.collect::<Result<Vec<_>>>()?, args.result_type(), args.zone, strict)
    }))
}

/// Returns whether a variant is the variant `null`. A SQL NULL is not.
///
/// ```sql
/// SELECT is_variant_null(parse_json('null')), is_variant_null(parse_json(NULL)); -- true, false
/// ```
#[function("is_variant_null(variant) -> boolean", nullable = never)]
fn is_variant_null(value: Option<Variant>) -> Result<bool> {
    value.map_or(Ok(false), Variant::is_null)
}

/// Returns whether a variant's bytes follow the encoding, as those from a file or a client may not.
///
/// ```sql
/// SELECT is_valid_variant(parse_json('[1]')); -- true
/// ```
#[function("is_valid_variant(variant) -> boolean")]
fn is_valid_variant(value: Variant) -> Result<bool> {
    value
        .validate()
        .map(|()| true)
        .or_else(|error| if error.class == favilla_common::ErrorClass::Runtime { Ok(false) } else { Err(error) })
}

/// Returns the type of a variant's content.
///
/// ```sql
/// SELECT schema_of_variant(parse_json('{"a": [1, "x"]}')); -- OBJECT<a: ARRAY<VARIANT>>
/// ```
#[function("schema_of_variant(variant) -> string")]
fn schema_of_variant(value: Variant) -> Result<String> {
    Ok(variant::schema_text(&variant::schema_of(value)?))
}

/// The rows of `variant_explode`, as an array.
#[resolver("variant_entries", internal)]
fn variant_entries(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=1)?;
    exactly(call, 0, &DataType::Variant)?;
    let entry = DataType::structure([
        Field::new("pos", DataType::Int, false),
        Field::new("key", DataType::String, true),
        Field::new("value", DataType::Variant, false),
    ]);
    Ok(call.build(call.name, DataType::array(entry, false), call.any_nullable()))
}

#[kernel("variant_entries")]
fn entry_rows(args: &Args) -> Result<ArrayRef> {
    let variants = args.reader::<Option<Variant>>(0);
    let (mut positions, mut keys, mut values, mut lengths) =
        (vec![], StringViewBuilder::new(), Builder::default(), vec![]);
    for row in 0..args.rows {
        let start = values.len();
        let mut push = |key: Option<&str>, value| {
            positions.push((values.len() - start) as i32);
            keys.append_option(key);
            values.append(value)
        };
        match variants.get(row).map(Variant::decode).transpose()? {
            Some(Decoded::Array(elements)) => elements.iter().try_for_each(|element| push(None, element))?,
            Some(Decoded::Object(object)) => {
                object.iter().try_for_each(|field| field.and_then(|(key, value)| push(Some(key), value)))?;
            }
            _ => {}
        }
        lengths.push(values.len() - start);
    }
    let count = positions.len();
    let fields: Vec<ArrayRef> = vec![Arc::new(Int32Array::from(positions)), Arc::new(keys.finish()), values.finish()];
    arrays::list(OffsetBuffer::from_lengths(lengths), arrays::structure(fields, None, count)?, args.nulls())
}
