//! `xpath` and its typed forms.

use arrow::array::StringViewBuilder;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use favilla_functions::prelude::*;
use favilla_functions::{arrays, rows};

use super::xpath::{Answer, Query};
use favilla_records::xml::{Document, Extent, Kind};

/// Returns the text of each attribute, text or comment that a constant XPath 1.0 expression selects. An element gives
/// NULL.
///
/// ```sql
/// SELECT xpath('<r><t>a</t><t>b</t></r>', 'r/t/text()'); -- [a, b]
/// ```
#[resolver("xpath")]
fn xpath(call: &mut Invocation) -> Result<Expr> {
    build(call, DataType::array(DataType::String, true))
}

/// Returns the value of a constant XPath 1.0 expression as the type in the name. What is no number is NaN, or zero as
/// an integer.
///
/// ```sql
/// SELECT xpath_int('<r><n>4</n><n>5</n></r>', 'sum(r/n)'); -- 9
/// ```
#[resolver(
    "xpath_boolean",
    "xpath_short",
    "xpath_int",
    "xpath_long",
    "xpath_float",
    "xpath_double",
    "xpath_number",
    "xpath_string"
)]
fn xpath_scalar(call: &mut Invocation) -> Result<Expr> {
    let data_type = match call.name {
        "xpath_boolean" => DataType::Boolean,
        "xpath_short" => DataType::Short,
        "xpath_int" => DataType::Int,
        "xpath_long" => DataType::Long,
        "xpath_float" => DataType::Float,
        "xpath_string" => DataType::String,
        _ => DataType::Double,
    };
    build(call, data_type)
}

fn build(call: &mut Invocation, data_type: DataType) -> Result<Expr> {
    call.arity(2..=2)?;
    call.constant(1, "path")?;
    for position in call.all() {
        if call.data_type(position) != DataType::Null {
            call.require(position, &[Accepts::Type(DataType::String)])?;
        }
        call.cast(position, &DataType::String)?;
    }
    call.constant(1, "path")?;
    Ok(call.build("xpath", data_type, true))
}

#[kernel("xpath", prepare)]
fn prepare(call: &Expr) -> Result<Kernel> {
    let path = call.args()[1].as_literal().and_then(Value::as_str).filter(|path| !path.is_empty());
    // A bad path fails only if a row reaches it.
    let query = path.map(Query::parse);
    Ok(Box::new(move |args| match args.result_type() {
        DataType::Boolean => scalars(args, query.as_ref(), |answer, _| answer.boolean()),
        DataType::Short => scalars(args, query.as_ref(), |answer, document| answer.number(document) as i32 as i16),
        DataType::Int => scalars(args, query.as_ref(), |answer, document| answer.number(document) as i32),
        DataType::Long => scalars(args, query.as_ref(), |answer, document| answer.number(document) as i64),
        DataType::Float => scalars(args, query.as_ref(), |answer, document| answer.number(document) as f32),
        DataType::Double => scalars(args, query.as_ref(), |answer, document| answer.number(document)),
        DataType::String => scalars(args, query.as_ref(), |answer, document| answer.string(document).into_owned()),
        _ => lists(args, query.as_ref()),
    }))
}

/// Reads a row into `document`. An empty text or path gives `None`.
fn load<'a>(
    text: Option<&str>,
    query: Option<&'a Result<Query>>,
    document: &mut Document,
) -> Result<Option<&'a Query>> {
    let Some((text, query)) = text.filter(|text| !text.is_empty()).zip(query) else { return Ok(None) };
    let query = query.as_ref().map_err(Clone::clone)?;
    document.read(text, Extent::Whole).map(|()| Some(query))
}

fn scalars<T: rows::Output>(
    args: &Args,
    query: Option<&Result<Query>>,
    convert: fn(Answer, &Document) -> T,
) -> Result<ArrayRef> {
    let (texts, mut document) = (args.reader::<Option<&str>>(0), Document::default());
    rows::collect(args, None, |row| {
        let Some(query) = load(texts.get(row), query, &mut document)? else { return Ok(None) };
        Ok(Some(convert(query.evaluate(&document)?, &document)))
    })
}

fn lists(args: &Args, query: Option<&Result<Query>>) -> Result<ArrayRef> {
    let (texts, mut document) = (args.reader::<Option<&str>>(0), Document::default());
    let (mut values, mut lengths) = (StringViewBuilder::new(), Vec::with_capacity(args.rows));
    for row in 0..args.rows {
        let nodes = load(texts.get(row), query, &mut document)?.map(|query| query.select(&document)).transpose()?;
        for node in nodes.iter().flatten() {
            let has_text = !matches!(document.kind(*node), Kind::Root | Kind::Element);
            values.append_option(has_text.then(|| document.text(*node)));
        }
        lengths.push(nodes.map(|nodes| nodes.len()));
    }
    let offsets = OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0)));
    arrays::list(offsets, Arc::new(values.finish()), Some(NullBuffer::from_iter(lengths.iter().map(Option::is_some))))
}
