//! Reads a column of strings as the records of a file. A text gives an array of rows, since it may hold none or several.

use arrow::buffer::OffsetBuffer;
use favilla_functions::arrays;
use favilla_functions::prelude::*;
use favilla_records::{csv, json, xml};

use super::convert::{capture_options, captured, schema_argument};

#[resolver("json_records", "csv_records", "xml_records", internal)]
fn records(call: &mut Invocation) -> Result<Expr> {
    let row_type = schema_argument(call)?.without_char_lengths();
    let options = capture_options(call, 2)?;
    match call.name {
        "json_records" => drop(json::Parser::for_values(&row_type, &options, call.config)?),
        "xml_records" => drop(xml::Parser::new(&row_type, &options, call.config)?),
        _ => super::convert::check_csv_schema(&row_type)?,
    }
    Ok(call.build(call.name, DataType::array(row_type, false), false))
}

fn row_fields(args: &Args) -> favilla_common::Fields {
    match args.result_type() {
        DataType::Array(array) if let DataType::Struct(fields) = &array.element => fields.clone(),
        _ => [].into(),
    }
}

/// `push` reads one text, and returns the number of rows so far.
fn offsets(args: &Args, mut push: impl FnMut(Option<&str>) -> Result<usize>) -> Result<OffsetBuffer<i32>> {
    let mut ends = vec![0];
    for text in args.array(0)?.as_string_view() {
        ends.push(push(text)? as i32);
    }
    Ok(OffsetBuffer::new(ends.into()))
}

#[kernel("json_records")]
fn read_json_records(args: &Args) -> Result<ArrayRef> {
    let (options, config) = captured(args)?;
    let mut parser = json::Parser::for_values(&DataType::Struct(row_fields(args)), &options, &config)?;
    let offsets = offsets(args, |text| {
        match text {
            Some(text) => parser.push_record(text)?,
            None => parser.push_missing_record()?,
        }
        Ok(parser.rows())
    })?;
    arrays::list(offsets, parser.finish_values()?, None)
}

#[kernel("xml_records")]
fn read_xml_records(args: &Args) -> Result<ArrayRef> {
    let (options, config) = captured(args)?;
    let mut parser = xml::Parser::new(&DataType::Struct(row_fields(args)), &options, &config)?;
    let offsets = offsets(args, |text| {
        match text {
            Some(_) => parser.push(text)?,
            None => parser.push_empty(),
        }
        Ok(parser.rows())
    })?;
    arrays::list(offsets, parser.finish()?, None)
}

#[kernel("csv_records")]
fn read_csv_records(args: &Args) -> Result<ArrayRef> {
    let ((options, config), fields) = (captured(args)?, row_fields(args));
    let mut tokenizer = csv::Tokenizer::new(&options)?;
    let mut parser = csv::Parser::new(&fields, &Vec::from_iter(0..fields.len()), &options, &config)?;
    let offsets = offsets(args, |text| {
        if let Some(text) = text.filter(|text| !tokenizer.skips(text)) {
            parser.push(&tokenizer.record(text)?)?;
        }
        Ok(parser.rows())
    })?;
    arrays::list(offsets, parser.finish_structs()?, None)
}
