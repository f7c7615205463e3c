//! JSON values and CSV fields as variants.

use favilla_common::{Config, DataType, Field, Options, Result};
use favilla_functions::decimal;
use favilla_functions::variant::{ALLOW_DUPLICATE_KEYS, Decoded, Encoder};

use crate::json::{Kind, Node, decimal_type};
use crate::{Policy, errors};

/// The name of the one column that takes each whole record, if there is one.
pub fn single_column(options: &Options) -> Option<&str> {
    options.get("singleVariantColumn").or(exploded_array(options))
}

/// The key of the array in a JSON file's one object, each of whose elements is a record.
pub fn exploded_array(options: &Options) -> Option<&str> {
    options.get("explodeEmbeddedArray")
}

pub fn single_field(name: &str) -> Field {
    Field::new(name, DataType::Variant, true)
}

/// Fails unless the schema is that one column, and maybe the one for corrupt records.
pub fn check_single_column(schema: &[Field], options: &Options, config: &Config) -> Result<()> {
    let (Some(name), corrupt) = (single_column(options), Policy::new(options, config).corrupt_column) else {
        return Ok(());
    };
    if exploded_array(options).is_some() {
        if options.get("singleVariantColumn").is_some() {
            return Err(errors::exploding_conflicts("singleVariantColumn"));
        }
        let mut stored = schema.iter().filter(|field| *field.name != corrupt);
        let fits = stored.next().is_none_or(|field| field.data_type == DataType::Variant) && stored.next().is_none();
        return if fits { Ok(()) } else { Err(errors::exploded_schema(&DataType::Struct(schema.into()))) };
    }
    let fits = |field: &Field| *field.name == corrupt || (*field.name == *name && field.data_type == DataType::Variant);
    if schema.iter().all(fits) { Ok(()) } else { Err(errors::single_variant_schema(&DataType::Struct(schema.into()))) }
}

/// An integer, or a number in plain digits that a decimal can hold.
pub fn exact_number(text: &str) -> Option<Decoded<'static>> {
    text.parse().ok().map(Decoded::Integer).or_else(|| {
        let (precision, scale) = decimal::shape(&decimal_type(text)?)?;
        Some(Decoded::Decimal(decimal::parse(text, precision, scale).ok()?, scale))
    })
}

#[derive(Clone, Copy)]
pub struct JsonEncoder {
    allows_duplicate_keys: bool,
}

impl JsonEncoder {
    pub fn new(config: &Config) -> Self {
        Self { allows_duplicate_keys: config.get(ALLOW_DUPLICATE_KEYS) }
    }

    pub fn encode(self, node: Node, encoder: &mut Encoder) -> Result<()> {
        let (mark, text) = (encoder.begin(), node.source());
        match node.kind() {
            Kind::Null => encoder.scalar(Decoded::Null),
            Kind::Boolean => encoder.scalar(Decoded::Boolean(text == "true")),
            Kind::PlainString | Kind::EscapedString => encoder.scalar(Decoded::String(&node.unquoted())),
            Kind::Integer | Kind::Float => {
                encoder.scalar(exact_number(text).unwrap_or_else(|| Decoded::Double(text.parse().unwrap_or(f64::NAN))))
            }
            Kind::Array => {
                for element in node.elements() {
                    encoder.element();
                    self.encode(element, encoder)?;
                }
                encoder.end_array(mark)
            }
            Kind::Object => {
                for (key, value) in node.entries() {
                    encoder.key(&key);
                    self.encode(value, encoder)?;
                }
                encoder.end_object(mark, self.allows_duplicate_keys)
            }
        }
    }
}
