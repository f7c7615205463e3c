//! XML text to and from Arrow, by Spark's rules.

mod dialect;
mod document;
mod entities;
mod infer;
mod parse;
pub mod tags;
mod variant;
mod write;

pub use document::{Document, Extent, Kind, is_name_part, is_space};
pub use infer::Inference;
pub use parse::Parser;
pub use write::Writer;

mod errors {
    // Spark lets the JVM's own exceptions through, so there are no conditions.
    favilla_common::conditions! {
        malformed_xml(reason: Text) = Runtime, "_LEGACY_MALFORMED_XML", "", "The XML is malformed: {reason}.";

        unwritable_xml(reason: Text) = Runtime, "_LEGACY_UNWRITABLE_XML", "", "XML cannot hold {reason}.";

        invalid_xml_option(reason: Text) = IllegalArgument, "_LEGACY_INVALID_XML_OPTION", "", "The XML option {reason}.";
    }
}
