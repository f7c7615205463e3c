//! Values to and from JSON or CSV text.
//!
//! Each resolver leaves its kernel two arguments: the input, and a map of options. The map also carries the settings
//! that were in force, under their own keys.

use favilla_common::settings::{CASE_SENSITIVE, TIME_ZONE, TIMESTAMP_TYPE};
use favilla_common::{Config, ErrorClass, Options, type_json};
use favilla_functions::errors::unexpected_null;
use favilla_functions::prelude::*;
use favilla_functions::rows;
use favilla_functions::settings::BINARY_OUTPUT_STYLE;
use favilla_records::{Mode, Policy, csv, json};

use super::errors;

/// Reads JSON text as a struct, an array or a map. What does not fit the schema is NULL, unless the mode is `FAILFAST`.
///
/// ```sql
/// SELECT from_json('{"n": 4, "tags": ["a"]}', 'n INT, tags ARRAY<STRING>'); -- {4, [a]}
/// ```
#[resolver("from_json")]
fn from_json(call: &mut Invocation) -> Result<Expr> {
    let (data_type, options) = prepare_reading(call)?;
    if !data_type.is_nested() && data_type != DataType::Variant {
        return Err(errors::invalid_json_schema(call.sql(), &data_type));
    }
    if data_type.contains(&|part| matches!(part, DataType::Map(map) if map.key.collation().is_none())) {
        return Err(errors::invalid_json_map_key(call.sql(), &data_type));
    }
    json::Parser::for_values(&data_type, &options, call.config)?;
    if matches!(data_type, DataType::Map(_)) {
        call.label = Some("entries".into());
    }
    Ok(call.build("from_json", data_type, true))
}

#[kernel("from_json")]
fn read_json(args: &Args) -> Result<ArrayRef> {
    let (options, config) = captured(args)?;
    let mut parser = json::Parser::for_values(args.result_type(), &options, &config)?;
    args.array(0)?.as_string_view().iter().try_for_each(|text| parser.push_value(text))?;
    parser.finish_values()
}

/// Reads one CSV record as a struct.
///
/// ```sql
/// SELECT from_csv('4;x', 'n INT, s STRING', map('sep', ';')); -- {4, x}
/// ```
#[resolver("from_csv")]
fn from_csv(call: &mut Invocation) -> Result<Expr> {
    let (data_type, _) = prepare_reading(call)?;
    check_csv_schema(&data_type)?;
    Ok(call.build("from_csv", data_type, call.nullable(0)))
}

pub(super) fn check_csv_schema(schema: &DataType) -> Result<()> {
    let DataType::Struct(fields) = schema else { return Err(errors::schema_not_struct(schema, schema)) };
    let nested = fields.iter().find(|field| {
        field.data_type.is_nested() || matches!(field.data_type, DataType::Null | DataType::CalendarInterval)
    });
    nested.map_or(Ok(()), |nested| Err(errors::not_csv_type(&nested.data_type)))
}

#[kernel("from_csv")]
fn read_csv(args: &Args) -> Result<ArrayRef> {
    let DataType::Struct(fields) = args.result_type() else { unreachable!("the resolver checked for a struct") };
    let (options, config) = captured(args)?;
    let mut tokenizer = csv::Tokenizer::new(&options)?;
    let mut parser = csv::Parser::new(fields, &Vec::from_iter(0..fields.len()), &options, &config)?;
    for text in args.array(0)?.as_string_view() {
        match text {
            Some("") => parser.push_empty(),
            Some(text) => parser.push(&tokenizer.record(text)?)?,
            None => parser.push_null(),
        }
    }
    parser.finish_structs()
}

/// Writes a struct, an array or a map as JSON text.
///
/// ```sql
/// SELECT to_json(named_struct('n', 4, 'gone', NULL)); -- {"n":4}
/// ```
#[resolver("to_json")]
fn to_json(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=2)?;
    json::Writer::new(&capture_options(call, 1)?, call.config)?;
    if !call.data_type(0).is_nested() && !matches!(call.data_type(0), DataType::Null | DataType::Variant) {
        return Err(errors::invalid_json_schema(call.sql(), &call.data_type(0)));
    }
    Ok(call.build("to_json", DataType::String, true))
}

#[kernel("to_json")]
fn write_json(args: &Args) -> Result<ArrayRef> {
    let (options, config) = captured(args)?;
    let writer = json::Writer::new(&options, &config)?;
    let write = writer.values(&args.array(0)?, args.data_type(0))?;
    rows::write(args, args.nulls(), |row, out: &mut String| write(row, out).map(Some))
}

/// Writes a struct as one CSV record.
///
/// ```sql
/// SELECT to_csv(named_struct('n', 4, 's', 'a,b')); -- 4,"a,b"
/// ```
#[resolver("to_csv")]
fn to_csv(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=2)?;
    csv::Writer::new(&capture_options(call, 1)?, call.config)?;
    let data_type = call.data_type(0);
    if !matches!(data_type, DataType::Struct(_)) || data_type.contains(&|part| *part == DataType::Variant) {
        return Err(errors::not_writable(call.sql(), call.name, &data_type));
    }
    Ok(call.build("to_csv", DataType::String, true))
}

#[kernel("to_csv")]
fn write_csv(args: &Args) -> Result<ArrayRef> {
    let DataType::Struct(fields) = args.data_type(0) else { unreachable!("the resolver checked for a struct") };
    let (options, config) = captured(args)?;
    let writer = csv::Writer::new(&options, &config)?;
    let write = writer.rows(args.array(0)?.as_struct().columns(), fields)?;
    rows::write(args, args.nulls(), |row, out: &mut String| write(row, out).map(Some))
}

/// Returns the type of a constant JSON value or CSV record, as DDL.
///
/// ```sql
/// SELECT schema_of_json('[{"n": 4}]'); -- ARRAY<STRUCT<n: BIGINT>>
/// ```
#[resolver("schema_of_json", "schema_of_csv")]
fn schema_of(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=2)?;
    let options = capture_options(call, 1)?;
    let parameter = call.name.trim_start_matches("schema_of_");
    let value = call.constant(0, parameter)?;
    require_text(call, 0)?;
    let Value::String(text) = value else { return Err(unexpected_null(call.sql(), parameter)) };
    let data_type = if parameter == "json" {
        let mut inference = json::Inference::new(&options, call.config)?;
        inference.add_value(&text)?;
        inference.value_type()
    } else {
        let mut tokenizer = csv::Tokenizer::new(&options)?;
        let record = tokenizer.record(&text)?;
        let mut inference = csv::Inference::new(record.width(), &options, call.config)?;
        inference.add(&record);
        DataType::Struct(inference.schema(csv::column_names(&record, false, call.config)))
    };
    Ok(Expr::literal(data_type.sql(), DataType::String))
}

/// Takes the schema and the options of `from_json` or `from_csv`.
pub(crate) fn prepare_reading(call: &mut Invocation) -> Result<(DataType, Options)> {
    call.arity(2..=3)?;
    let data_type = schema_argument(call)?;
    let options = capture_options(call, 2)?;
    if Policy::new(&options, call.config).mode == Mode::DropMalformed {
        return Err(errors::mode_cannot_drop(call.name, "DROPMALFORMED"));
    }
    if data_type != data_type.without_char_lengths() {
        return Err(favilla_common::errors::char_or_varchar());
    }
    require_text(call, 0)?;
    Ok((data_type, options))
}

/// The second argument, a type in DDL or JSON.
pub(super) fn schema_argument(call: &Invocation) -> Result<DataType> {
    let Some(Value::String(schema)) = call.try_constant(1)? else {
        return Err(errors::schema_not_text(&call.args[1].label));
    };
    let is_json = schema.trim_start().starts_with(['{', '"']);
    let data_type = if is_json { type_json::from_json(&schema) } else { parse_ddl(&schema, call.config) };
    Ok(data_type.map_err(|error| error.with_class(ErrorClass::Analysis))?.as_nullable())
}

/// These functions cast nothing to a string but NULL.
pub(super) fn require_text(call: &mut Invocation, position: usize) -> Result<()> {
    if call.data_type(position) != DataType::Null {
        call.require(position, &[Accepts::Type(DataType::String)])?;
    }
    call.cast(position, &DataType::String)
}

/// Reads the options at `position`, and replaces all arguments but the first with what [`captured`] reads.
pub(crate) fn capture_options(call: &mut Invocation, position: usize) -> Result<Options> {
    let strings = DataType::map(DataType::String, DataType::String, true);
    let given = match (position < call.args.len()).then(|| call.try_constant(position)).transpose()? {
        None => [].into(),
        _ if matches!(call.expr(position).kind(), favilla_plan::Kind::Cast(_)) => return Err(errors::options_not_map()),
        Some(Some(Value::Map(entries)))
            if entries.is_empty() || call.data_type(position).same_type(&strings, false) =>
        {
            entries
        }
        Some(Some(Value::Map(_))) => return Err(errors::options_not_strings(&call.data_type(position))),
        Some(_) => return Err(errors::options_not_map()),
    };
    let keys = [CASE_SENSITIVE.key(), TIME_ZONE.key(), TIMESTAMP_TYPE.key(), BINARY_OUTPUT_STYLE.key()]
        .into_iter()
        .chain(favilla_records::setting_keys());
    let settings = keys.filter_map(|key| Some((key.into(), call.config.explicit(key)?.into())));
    let all = Value::Map(given.iter().cloned().chain(settings).collect());
    let options = pairs(&all).collect();
    call.args.truncate(1);
    call.push_hidden(all, strings);
    Ok(options)
}

pub(crate) fn captured(args: &Args) -> Result<(Options, Config)> {
    let (all, mut config) = (args.values[1].value(0), Config::default());
    pairs(&all).try_for_each(|(key, value)| config.set(key, value))?;
    Ok((pairs(&all).collect(), config))
}

fn pairs(map: &Value) -> impl Iterator<Item = (&str, &str)> {
    map.as_map().unwrap_or_default().iter().filter_map(|(key, value)| key.as_str().zip(value.as_str()))
}

/// Spark reports why the text is no type, so a list of columns with an unknown type is a syntax error.
fn parse_ddl(text: &str, config: &Config) -> Result<DataType> {
    favilla_sql::parse_schema(text, config).map_err(|error| match favilla_sql::parse_data_type(text, config) {
        Err(as_type) if error.is("UNSUPPORTED_DATATYPE") && as_type.parameters != error.parameters => {
            errors::schema_syntax(text, format_args!(": {}", error.message.trim_end_matches('.')))
        }
        _ => error,
    })
}
