//! Values to and from Avro's binary encoding.
//!
//! Each resolver leaves its kernel the input, the options, the values of Avro's settings, and the schema.

use favilla_binary::avro::{self, Decoder, Mapping, Schema, encode};
use favilla_common::{Config, Options};
use favilla_functions::errors::rejected;
use favilla_functions::prelude::*;
use favilla_functions::rows;

use crate::json::convert::{capture_options, captured};
use crate::json::errors::mode_cannot_drop;

/// Decodes a value that was written with an Avro schema. The option `avroSchema` gives a later schema to read it as.
/// Malformed bytes are an error, unless the mode is `PERMISSIVE`.
///
/// ```sql
/// SELECT from_avro(x'08', '{"type": "record", "name": "r", "fields": [{"name": "n", "type": "int"}]}'); -- {4}
/// ```
#[resolver("from_avro")]
fn from_avro(call: &mut Invocation) -> Result<Expr> {
    call.arity(2..=3)?;
    call.default(2, Value::Null, DataType::Null);
    let schema = schema_text(call, 1)?.unwrap_or_default();
    let options = options_at(call, 2)?;
    call.expect(0, &[Accepts::Type(DataType::Binary)])?;
    let data_type = decoded_type(call, &schema, &options)?;
    call.push_hidden(schema, DataType::String);
    Ok(call.build("from_avro", data_type, true))
}

#[kernel("from_avro")]
fn decode(args: &Args) -> Result<ArrayRef> {
    let (options, config, writer) = captured_with_schema(args)?;
    let writer = Arc::new(writer);
    let reader = options.get("avroSchema").map(Schema::parse).transpose()?;
    let mapping = Mapping::for_reading(&options, &config)?;
    let reader = reader.as_ref().unwrap_or(&writer);
    let mut decoder = Decoder::for_values(writer.clone(), reader, args.result_type(), &mapping)?;
    let is_permissive = mode(&options) == "PERMISSIVE";
    for bytes in args.array(0)?.as_binary_view() {
        match bytes.map(|bytes| decoder.push(bytes, 1)) {
            None => decoder.push_null(),
            Some(Ok(_)) => {}
            Some(Err(_)) if is_permissive => decoder.push_placeholder(),
            Some(Err(error)) => return Err(error),
        }
    }
    decoder.finish_values()
}

/// Encodes a value with an Avro schema, or else with the one that its type gives.
///
/// ```sql
/// SELECT hex(to_avro('b', '{"type": "enum", "name": "e", "symbols": ["a", "b"]}')); -- 02
/// ```
#[resolver("to_avro")]
fn to_avro(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=2)?;
    call.default(1, Value::Null, DataType::Null);
    let schema = match schema_text(call, 1)? {
        Some(text) => Schema::parse(&text)?,
        None => avro::schema_for(&call.data_type(0), call.nullable(0), None, "")?,
    };
    let options = options_at(call, 2)?;
    encode::check(&schema, &Mapping::for_writing(&options, call.config)?, &call.data_type(0))?;
    call.push_hidden(schema.text, DataType::String);
    Ok(call.build("to_avro", DataType::Binary, call.nullable(0)))
}

#[kernel("to_avro")]
fn encode_rows(args: &Args) -> Result<ArrayRef> {
    let (options, config, schema) = captured_with_schema(args)?;
    let (mapping, array) = (Mapping::for_writing(&options, &config)?, args.array(0)?);
    let encode = encode::bind(&schema, &mapping, &array, args.data_type(0))?;
    rows::write(args, args.nulls(), |row, out: &mut Vec<u8>| encode(row, out).map(Some))
}

/// Returns the type that `from_avro` gives for a constant Avro schema, as DDL.
///
/// ```sql
/// SELECT schema_of_avro('["int", "string"]'); -- STRUCT<member0: INT, member1: STRING>
/// ```
#[resolver("schema_of_avro")]
fn schema_of_avro(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=2)?;
    call.default(1, Value::Null, DataType::Null);
    let schema = schema_text(call, 0)?.unwrap_or_default();
    let options = options_at(call, 1)?;
    Ok(Expr::literal(decoded_type(call, &schema, &options)?.sql(), DataType::String))
}

fn mode(options: &Options) -> String {
    options.get("mode").unwrap_or("FAILFAST").to_uppercase()
}

fn decoded_type(call: &Invocation, schema: &str, options: &Options) -> Result<DataType> {
    let written = Schema::parse(schema)?;
    let read = options.get("avroSchema").map_or(Ok(written), Schema::parse)?;
    let data_type = avro::spark_type(&read, &Mapping::for_reading(options, call.config)?)?;
    match &*mode(options) {
        "FAILFAST" => Ok(data_type),
        "PERMISSIVE" => Ok(data_type.as_nullable()),
        other => Err(mode_cannot_drop(call.name, other)),
    }
}

/// `None` for NULL.
fn schema_text(call: &Invocation, position: usize) -> Result<Option<String>> {
    match call.try_constant(position)? {
        Some(Value::String(text)) => Ok(Some(text.to_string())),
        Some(Value::Null) => Ok(None),
        _ => Err(rejected(call.sql(), "the Avro schema must be a constant string.", "")),
    }
}

fn options_at(call: &mut Invocation, position: usize) -> Result<Options> {
    call.freeze_label();
    match (position < call.args.len()).then(|| call.try_constant(position)).transpose()? {
        None | Some(Some(Value::Map(_))) => {}
        Some(Some(Value::Null)) => call.args.truncate(position),
        Some(_) => return Err(rejected(call.sql(), "the options must be a constant map of strings.", "")),
    }
    let options = capture_options(call, position)?;
    for key in avro::setting_keys() {
        let text = call.config.text(key).unwrap_or_default().to_owned();
        call.push_hidden(text, DataType::String);
    }
    Ok(options)
}

fn captured_with_schema(args: &Args) -> Result<(Options, Config, Schema)> {
    let (options, mut config) = captured(args)?;
    let texts: Vec<_> = args.values[2..].iter().map(|datum| datum.value(0)).collect();
    let mut texts = texts.iter().filter_map(Value::as_str);
    avro::setting_keys().into_iter().zip(&mut texts).try_for_each(|(key, text)| config.set(key, text))?;
    Ok((options, config, Schema::parse(texts.next().unwrap_or_default())?))
}
