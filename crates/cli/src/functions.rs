//! Prints the function registry and a type of each kind as JSON, for the reference, the differential tester and the
//! benchmark.

use std::io::Write;

use favilla_common::types::IntervalUnit;
use favilla_common::{DataType, Field};
use favilla_functions::{Category, Definition};
use serde_json::{Value, json};

use crate::Result;

pub fn print() -> Result<()> {
    let functions: Vec<_> = favilla_functions::definitions().map(describe).collect();
    let forms = favilla_functions::FORMS.map(|form| {
        json!({ "name": form.name(), "kind": "form", "signatures": [form.signature], "doc": form.summary, "examples": form.example })
    });
    let types: Vec<_> = types().iter().map(DataType::to_string).collect();
    Ok(writeln!(std::io::stdout(), "{:#}", json!({ "functions": functions, "forms": forms, "types": types }))?)
}

fn describe(definition: &Definition) -> Value {
    let kind = match definition.category {
        Category::Scalar => "scalar",
        Category::Aggregate => "aggregate",
        Category::Window => "window",
        Category::Generator => "generator",
    };
    let (doc, examples) = definition.doc.split_once("```sql").unwrap_or((definition.doc, ""));
    let (examples, rest) = examples.split_once("```").unwrap_or((examples, ""));
    json!({
        "name": definition.name,
        "kind": kind,
        "signatures": definition.signatures(),
        "doc": format!("{}\n{}", doc.trim(), rest.trim_end()).trim(),
        "examples": examples.trim(),
    })
}

/// One type of each kind, and a second where its parameters change the rules.
fn types() -> Vec<DataType> {
    use DataType as T;
    use IntervalUnit::{Hour, Minute, Year};
    vec![
        T::Null,
        T::Boolean,
        T::Byte,
        T::Short,
        T::Int,
        T::Long,
        T::Float,
        T::Double,
        T::Decimal(10, 2),
        T::Decimal(38, 0),
        T::Decimal(38, 18),
        T::String,
        T::Binary,
        T::Variant,
        T::Date,
        T::Timestamp,
        T::TimestampNtz,
        T::Time(6),
        T::YEAR_TO_MONTH,
        T::YearMonthInterval(Year, Year),
        T::DAY_TO_SECOND,
        T::DayTimeInterval(Hour, Minute),
        T::CalendarInterval,
        T::array(T::Int, true),
        T::array(T::Double, true),
        T::array(T::String, true),
        T::map(T::String, T::Int, true),
        T::structure([Field::new("a", T::Int, true), Field::new("b", T::String, true)]),
    ]
}
