//! The error conditions of reading and writing files.

favilla_common::conditions! {
    format_not_found(provider: Text) = Spark, "DATA_SOURCE_NOT_FOUND", "42K02",
        "There is no data source named {provider}.";

    path_not_found(path: Text) = Analysis, "PATH_NOT_FOUND", "42K03",
        "Nothing exists at {path}.";

    empty_path() = IllegalArgument, "FAVILLA_INVALID_PATH", "42K05",
        "A path cannot be empty.";

    invalid_glob(pattern: Str, reason: Text) = IllegalArgument, "FAVILLA_INVALID_PATH", "42K05",
        "{pattern} is not a valid pattern for paths: {reason}.";

    invalid_time_option(strategy: Text, timeString: Text) = Analysis, "_LEGACY_ERROR_TEMP_1294", "",
        "The option {strategy} takes a time such as 2020-06-01T13:00:00, not {timeString}.";

    storage(path: Text, reason: Text) = Spark, "FAVILLA_STORAGE_ERROR", "58030",
        "Cannot access {path}: {reason}.";

    cannot_infer_schema(format: Text) = Analysis, "UNABLE_TO_INFER_SCHEMA", "42KD9",
        "The path holds no {format} data to take a schema from. Give one with .schema(...).";

    cannot_merge_schemas(left: Type, right: Type) = Spark, "CANNOT_MERGE_SCHEMAS", "42KD9",
        "The files' schemas {left} and {right} cannot be merged.";

    unsupported_column(format: Text, columnName: Id, columnType: Type)
        = Analysis, "UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE", "0A000",
        "{format} files cannot hold the column {columnName} of type {columnType}.";

    conflicting_folders(discoveredBasePaths: Text) = Runtime, "CONFLICTING_DIRECTORY_STRUCTURES", "KD009",
        "The partition folders do not share one root. Set the option basePath, or read these apart:{discoveredBasePaths}";

    conflicting_partition_names(distinctPartColLists: Text, suspiciousPaths: Text)
        = Runtime, "CONFLICTING_PARTITION_COLUMN_NAMES", "KD009",
        "The folders name different partition columns:{distinctPartColLists}See:{suspiciousPaths}";

    empty_partition_name(columnSpec: Text) = Runtime, "EMPTY_PARTITION_COLUMN_NAME", "KD009",
        "The folder {columnSpec} has no column name before its equals sign.";

    empty_partition_value(columnSpec: Text) = Runtime, "EMPTY_PARTITION_COLUMN_VALUE", "KD009",
        "The folder {columnSpec} has no value after its equals sign.";

    invalid_partition_value(value: Str, dataType: Type, columnName: Id) = Runtime, "INVALID_PARTITION_VALUE", "42846",
        "The value {value} of the partition column {columnName} is not of type {dataType}.";

    /// What is wrong with a file's content. The scan adds the file's name.
    damaged(reason: Text) = Spark, "FAVILLA_DAMAGED_FILE", "KD001", "{reason}";

    failed_read(path: Text, _reason: Text) = Spark, "FAILED_READ_FILE.NO_HINT", "KD001",
        "Cannot read {path}: {_reason}";

    file_not_found(path: Text) = Spark, "FAILED_READ_FILE.FILE_NOT_EXIST", "KD001",
        "{path} has gone since its folder was listed. Create the DataFrame again to read the current files.";

    unreadable_footer(path: Text, _reason: Text) = Spark, "FAILED_READ_FILE.CANNOT_READ_FILE_FOOTER", "KD001",
        "{path} is damaged or is in another format: {_reason}";

    column_type_mismatch(path: Text, column: Text, expectedType: Text, actualType: Text)
        = Spark, "FAILED_READ_FILE.PARQUET_COLUMN_DATA_TYPE_MISMATCH", "KD001",
        "The column {column} of {path} is stored as {actualType}, which cannot be read as {expectedType}.";

    ambiguous_field(requiredFieldName: Text, matchedOrcFields: Text) = Runtime, "_LEGACY_ERROR_TEMP_2093", "",
        "When case is ignored, the name {requiredFieldName} matches several fields: {matchedOrcFields}.";

    illegal_parquet_type(parquetType: Text) = Analysis, "PARQUET_TYPE_ILLEGAL", "42846",
        "The Parquet type {parquetType} has no Spark type.";

    path_exists(outputPath: Text) = Analysis, "PATH_ALREADY_EXISTS", "42K04",
        "{outputPath} already exists. Use the mode overwrite or append to write there.";

    empty_schema(format: Text) = Analysis, "EMPTY_SCHEMA_NOT_SUPPORTED_FOR_DATASOURCE", "0A000",
        "{format} files cannot hold a row or a struct that has no fields.";

    unknown_partition_column(col: Text, schemaCatalog: Text) = Analysis, "_LEGACY_ERROR_TEMP_1155", "",
        "Cannot partition by `{col}`, which is not in {schemaCatalog}.";

    invalid_partition_type(r#type: Type) = Analysis, "INVALID_PARTITION_COLUMN_DATA_TYPE", "0A000",
        "A column of type {type} cannot be a partition column.";

    only_partition_columns() = Analysis, "ALL_PARTITION_COLUMNS_NOT_ALLOWED", "KD005",
        "At least one column must be left out of partitionBy, to go into the files.";

    unknown_codec(codecName: Text, availableCodecs: Text)
        = IllegalArgument, "CODEC_NOT_AVAILABLE.WITH_AVAILABLE_CODECS_SUGGESTION", "56038",
        "There is no codec named {codecName}. Choose from {availableCodecs}.";

    /// Why a file could not be encoded or stored. The task adds the folder's name.
    write_failed(reason: Text) = Spark, "FAVILLA_WRITE_FAILED", "58030", "{reason}";

    task_write_failed(path: Text, _reason: Text) = Spark, "TASK_WRITE_FAILED", "58030",
        "Cannot write rows to {path}: {_reason}";

    write_superseded(path: Text) = Spark, "FAVILLA_CONCURRENT_WRITE", "40001",
        "Another writer cancelled this write to {path}. None of its rows were stored.";

    commit_unfinished(path: Text, reason: Text) = Spark, "FAVILLA_COMMIT_UNFINISHED", "58030",
        "The write to {path} has committed, so do not repeat it. Its files are not all in place, \
         and the next write there will try to finish that. {reason}";

    unreadable_journal(path: Text, reason: Text) = Spark, "FAVILLA_UNREADABLE_JOURNAL", "KD001",
        "The journal entry {path} cannot be used: {reason}.";
}
