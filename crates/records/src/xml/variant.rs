//! An element as a variant, which needs no schema.

use std::borrow::Cow;

use crate::scalars::parse_boolean;
use favilla_common::Result;
use favilla_common::errors::limit_exceeded;
use favilla_common::types::{MAX_DECIMAL_PRECISION, MAX_TYPE_DEPTH};
use favilla_functions::decimal;
use favilla_functions::variant::{Decoded, Encoder};
use indexmap::IndexMap;

use super::dialect::Dialect;
use super::{Document, Kind};

pub fn encode(document: &Document, node: usize, dialect: &Dialect, depth: usize, out: &mut Encoder) -> Result<()> {
    if document.kind(node) != Kind::Element {
        return out.scalar(dialect.value(document.text(node)).map_or(Decoded::Null, |text| scalar(text, dialect)));
    } else if depth > MAX_TYPE_DEPTH {
        return Err(limit_exceeded("nesting of an XML record", MAX_TYPE_DEPTH));
    }
    let content =
        document.children(node).filter(|part| document.kind(*part) == Kind::Element || !document.is_blank(*part));
    let mut members = IndexMap::<String, (Cow<str>, Vec<usize>)>::new();
    for part in document.attributes(node).filter(|_| !dialect.skips_attributes).chain(content) {
        let name = dialect.field(document, part);
        members.entry(dialect.key(&name).into_owned()).or_insert((name, vec![])).1.push(part);
    }
    let value = |parts: &[usize], out: &mut Encoder| {
        if let [only] = parts {
            return encode(document, *only, dialect, depth + 1, out);
        }
        let array = out.begin();
        for part in parts {
            out.element();
            encode(document, *part, dialect, depth + 1, out)?;
        }
        out.end_array(array)
    };
    match members.first() {
        None => return out.scalar(Decoded::Null),
        Some((_, (name, parts))) if members.len() == 1 && *name == dialect.value_tag => return value(parts, out),
        Some(_) => {}
    }
    let object = out.begin();
    for (name, parts) in members.values() {
        out.key(name);
        value(parts, out)?;
    }
    out.end_object(object, true)
}

pub fn scalar<'a>(text: &'a str, dialect: &Dialect) -> Decoded<'a> {
    if dialect.keeps_strings {
        return Decoded::String(text);
    }
    let number = || {
        let plain = text.replace(',', "");
        let (digits, exponent) = plain.split_once(['e', 'E']).unwrap_or((&plain, "0"));
        let fraction = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len()) as i64;
        let scale = u8::try_from((fraction - i64::from(exponent.parse::<i32>().ok()?)).max(0)).ok();
        let scale = scale.filter(|scale| *scale <= MAX_DECIMAL_PRECISION)?;
        Some(Decoded::Decimal(decimal::parse(&plain, MAX_DECIMAL_PRECISION, scale).ok()?, scale))
    };
    let simple = parse_boolean(text).map(Decoded::Boolean).or_else(|| text.parse().ok().map(Decoded::Integer));
    simple.or_else(number).unwrap_or(Decoded::String(text))
}
