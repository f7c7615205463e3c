//! The error conditions of Avro.

favilla_common::conditions! {
    invalid_schema(reason: Text) = IllegalArgument, "FAVILLA_INVALID_AVRO_SCHEMA", "22KD3",
        "The Avro schema cannot be used: {reason}.";

    incompatible(path: Text, reason: Text) = Spark, "FAVILLA_INCOMPATIBLE_AVRO_SCHEMA", "22KD3",
        "The Avro schema does not fit {path}: {reason}.";

    malformed(reason: Text) = Spark, "FAVILLA_MALFORMED_AVRO", "22KD3", "The Avro data is malformed: {reason}.";

    misleading_type(avroPath: Text, sqlPath: Text, avroType: Text, sqlType: Text)
        = Analysis, "AVRO_INCOMPATIBLE_READ_TYPE", "22KD3",
        "Avro holds {avroPath} as {avroType}, so reading it as {sqlType} would give wrong values. \
         Set spark.sql.legacy.avro.allowIncompatibleSchema to read it anyway.";

    null_not_allowed(name: Id, dataType: Text) = Runtime, "AVRO_CANNOT_WRITE_NULL_FIELD", "22004",
        "{name} is NULL, which the Avro type {dataType} cannot hold. Make that type a union with null.";

    invalid_column_name(datasource: Text, columnName: Id) = Analysis, "INVALID_COLUMN_NAME_AS_PATH", "46121",
        "Avro's names hold only letters, digits and underscores, and start with no digit. Rename {columnName}.";

    bad_option(optionName: Text, message: Text) = Analysis, "STDS_INVALID_OPTION_VALUE.WITH_MESSAGE", "42616",
        "The option {optionName} is not valid: {message}";

    unknown_codec(codecName: Text) = IllegalArgument, "CODEC_SHORT_NAME_NOT_FOUND", "42704",
        "Avro has no codec named {codecName}. Choose from uncompressed, snappy, deflate, bzip2, xz and zstandard.";
}
