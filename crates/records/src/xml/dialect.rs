//! The options that say how elements, attributes and text become fields.

use std::borrow::Cow;

use favilla_common::errors::unsupported;
use favilla_common::settings::CASE_SENSITIVE;
use favilla_common::{Config, Options, Result, names};
use favilla_functions::text;

use super::errors::invalid_xml_option;
use super::{Document, Kind};

#[derive(Clone)]
pub struct Dialect {
    pub attribute_prefix: String,
    /// The field for the text of an element that also has attributes or children.
    pub value_tag: String,
    pub null_value: Option<String>,
    pub skips_attributes: bool,
    /// Whether no type is inferred for a value.
    pub keeps_strings: bool,
    trims: bool,
    drops_namespaces: bool,
    case_sensitive: bool,
}

impl Dialect {
    pub fn new(options: &Options, config: &Config) -> Result<Self> {
        if options.get("rowValidationXSDPath").is_some() {
            return Err(unsupported("the XML option rowValidationXSDPath"));
        }
        let (attribute_prefix, value_tag) = (options.get("attributePrefix"), options.get("valueTag"));
        let (attribute_prefix, value_tag) = (attribute_prefix.unwrap_or("_"), value_tag.unwrap_or("_VALUE"));
        if value_tag.is_empty() || value_tag == attribute_prefix {
            return Err(invalid_xml_option("valueTag cannot be empty, or equal to attributePrefix"));
        }
        for key in ["rowTag", "rootTag", "declaration"] {
            if options.get(key).is_some_and(|tag| tag.starts_with('<') || tag.ends_with('>')) {
                return Err(invalid_xml_option(format_args!("{key} is written without angle brackets")));
            }
        }
        if options.get("rowTag") == Some("") {
            return Err(invalid_xml_option("rowTag cannot be empty"));
        }
        Ok(Self {
            attribute_prefix: attribute_prefix.into(),
            value_tag: value_tag.into(),
            null_value: options.get("nullValue").map(String::from),
            skips_attributes: options.flag("excludeAttribute")?.unwrap_or(false),
            keeps_strings: options.flag("inferSchema")? == Some(false),
            trims: options.flag("ignoreSurroundingSpaces")?.unwrap_or(true),
            drops_namespaces: options.flag("ignoreNamespace")?.unwrap_or(false),
            case_sensitive: config.get(CASE_SENSITIVE),
        })
    }

    /// The field name of an element, or of an attribute but for its prefix.
    pub fn name<'a>(&self, written: &'a str) -> &'a str {
        if self.drops_namespaces { written.rsplit(':').next().unwrap_or(written) } else { written }
    }

    /// The field name of an element, an attribute or a text.
    pub fn field<'a>(&'a self, document: &'a Document, node: usize) -> Cow<'a, str> {
        match document.kind(node) {
            Kind::Attribute => [&self.attribute_prefix, self.name(document.name(node))].concat().into(),
            Kind::Element => self.name(document.name(node)).into(),
            _ => self.value_tag.as_str().into(),
        }
    }

    /// What is equal for two names of one field.
    pub fn key<'a>(&self, name: &'a str) -> Cow<'a, str> {
        if self.case_sensitive { name.into() } else { names::fold(name) }
    }

    /// The text of a value, or `None` for NULL.
    pub fn value<'a>(&self, written: &'a str) -> Option<&'a str> {
        let text = if self.trims { text::trim(written) } else { written };
        (self.null_value.as_deref() != Some(text)).then_some(text)
    }
}
