//! The settings of text files.

favilla_common::settings! {
    /// Whether each record of an XML file is parsed by itself, so that a broken one spoils no other.
    LEGACY_XML_PARSER: bool = "false", key = "spark.sql.legacy.useLegacyXMLParser";

    /// Whether the entries of an archive are read as files.
    _READ_ARCHIVES: bool = "false", key = "spark.sql.files.archive.reader.enabled", DefaultOnly;

    /// Whether `inferSchema=false` keeps the values of a variant from XML as strings.
    _XML_VARIANT_INFERENCE: bool = "true", key = "spark.sql.xml.variant.respectInferSchema", DefaultOnly;
}
