//! Structs to and from XML text.

use favilla_functions::errors::unexpected_null;
use favilla_functions::prelude::*;
use favilla_functions::rows;
use favilla_records::{Mode, Policy, fail_fast};

use super::errors::{map_key_not_string, schema_not_record};
use crate::json::convert::{capture_options, captured, prepare_reading};
use crate::json::errors::mode_cannot_drop;
use favilla_records::xml::{Inference, Parser, Writer};

/// Reads one XML element as a struct or a variant. An attribute is the field `_name`, and text beside attributes is `_VALUE`.
///
/// ```sql
/// SELECT from_xml('<r id="4"><t>a</t><t>b</t></r>', '_id INT, t ARRAY<STRING>'); -- {4, [a, b]}
/// ```
#[resolver("from_xml")]
fn from_xml(call: &mut Invocation) -> Result<Expr> {
    let (data_type, options) = prepare_reading(call)?;
    if !matches!(data_type, DataType::Struct(_) | DataType::Variant) {
        return Err(schema_not_record(call.sql(), &data_type));
    }
    if data_type.contains(&|part| matches!(part, DataType::Map(map) if map.key.collation().is_none())) {
        return Err(map_key_not_string(call.sql(), &data_type));
    }
    Parser::new(&data_type, &options, call.config)?;
    Ok(call.build("from_xml", data_type, true))
}

#[kernel("from_xml")]
fn read_xml(args: &Args) -> Result<ArrayRef> {
    let (options, config) = captured(args)?;
    let mut parser = Parser::new(args.result_type(), &options, &config)?;
    args.array(0)?.as_string_view().iter().try_for_each(|text| parser.push(text))?;
    parser.finish()
}

/// Writes a struct or a variant as one XML element.
///
/// ```sql
/// SELECT to_xml(named_struct('_id', 4, '_VALUE', 'a<b')); -- <ROW id="4">a&lt;b</ROW>
/// ```
#[resolver("to_xml")]
fn to_xml(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=2)?;
    Writer::new(&capture_options(call, 1)?, call.config)?;
    call.require(0, &[Accepts::Struct, Accepts::Type(DataType::Variant)])?;
    Ok(call.build("to_xml", DataType::String, true))
}

#[kernel("to_xml")]
fn write_xml(args: &Args) -> Result<ArrayRef> {
    let (options, config) = captured(args)?;
    let writer = Writer::new(&options, &config)?;
    let write = writer.records(&args.array(0)?, args.data_type(0))?;
    rows::write(args, args.nulls(), |row, out: &mut String| write(row, out).map(Some))
}

/// Returns the type of a constant XML element, as DDL.
///
/// ```sql
/// SELECT schema_of_xml('<r><n>4</n><n>5</n></r>'); -- STRUCT<n: ARRAY<BIGINT>>
/// ```
#[resolver("schema_of_xml")]
fn schema_of_xml(call: &mut Invocation) -> Result<Expr> {
    call.arity(1..=2)?;
    let options = capture_options(call, 1)?;
    let policy = Policy::new(&options, call.config);
    if policy.mode == Mode::DropMalformed {
        return Err(mode_cannot_drop(call.name, "DROPMALFORMED"));
    }
    let given = call.constant(0, "xml")?;
    call.require(0, &[DataType::String, DataType::Null].map(Accepts::Type))?;
    let Value::String(text) = given else { return Err(unexpected_null(call.sql(), "xml")) };
    let mut inference = Inference::new(&options, call.config)?;
    let data_type = match inference.add(&text) {
        Ok(()) => inference.data_type(),
        Err(error) if error.condition.starts_with("FAVILLA_") => return Err(error),
        Err(error) if policy.mode == Mode::FailFast => {
            return Err(fail_fast(&text, &error.message));
        }
        Err(_) => DataType::structure([Field::new(policy.corrupt_column, DataType::String, true)]),
    };
    Ok(Expr::literal(data_type.sql(), DataType::String))
}
