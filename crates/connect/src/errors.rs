//! The error conditions of the protocol.

favilla_common::conditions! {
    invalid_request(problem: Text) = Spark, "FAVILLA_INVALID_REQUEST", "22023",
        "The client sent an invalid request: {problem}.";

    cannot_serve(problem: Text) = Spark, "FAVILLA_CANNOT_SERVE", "58000",
        "Cannot serve: {problem}.";

    result_too_large(size: Text, limit: Text) = Spark, "FAVILLA_RESULT_TOO_LARGE", "54000",
        "Total size of serialized results ({size}) is bigger than spark.driver.maxResultSize ({limit}). \
         Write the rows to files, read them with toLocalIterator, or raise that setting.";

    no_partitions(count: Text) = IllegalArgument, "_LEGACY_ERROR_PARTITIONS", "",
        "The number of partitions must be positive, not {count}.";

    mixed_partitioning() = IllegalArgument, "_LEGACY_ILLEGAL_ARGUMENT", "",
        "repartition got a mix of sort orders and plain columns.";

    no_keys() = Spark, "CONNECT_INVALID_PLAN.DEDUPLICATE_REQUIRES_COLUMNS_OR_ALL", "56K00",
        "dropDuplicates needs at least one column, or no list at all.";

    metrics_name_taken(metricName: Text) = Analysis, "DUPLICATED_METRICS_NAME", "42710",
        "Two calls of observe in one query have the name {metricName}.";

    input_not_text(dataType: Type) = Analysis, "DATAFRAME_INPUT_NOT_STRING_TYPE", "42K09",
        "Records are read from a column of strings, not of {dataType}.";

    input_not_one_column(numColumns: Text) = Analysis, "DATAFRAME_INPUT_NOT_SINGLE_COLUMN", "42K09",
        "Records are read from a DataFrame of one column, not of {numColumns}.";

    as_of_direction(direction: Text, supported: Text) = Analysis, "AS_OF_JOIN.UNSUPPORTED_DIRECTION", "42604",
        "The direction of an as-of join is one of {supported}, not {direction}.";

    invalid_handle(handle: Text) = Sql, "INVALID_HANDLE.FORMAT", "HY000",
        "The handle {handle} is not a UUID.";

    session_closed(handle: Text) = Sql, "INVALID_HANDLE.SESSION_CLOSED", "08003",
        "The session {handle} was closed, or expired while idle. Start a new one.";

    session_changed(handle: Text) = Sql, "INVALID_HANDLE.SESSION_CHANGED", "08003",
        "The session {handle} is gone, perhaps because the server restarted. Start a new one.";

    session_not_found(handle: Text) = Sql, "INVALID_HANDLE.SESSION_NOT_FOUND", "08003",
        "There is no session {handle}.";

    session_exists(targetSessionId: Text) = Sql, "INVALID_CLONE_SESSION_REQUEST.TARGET_SESSION_ID_ALREADY_EXISTS", "42K04",
        "There is already a session {targetSessionId}.";

    operation_not_found(handle: Text) = Sql, "INVALID_HANDLE.OPERATION_NOT_FOUND", "HY000",
        "There is no operation {handle}.";

    operation_exists(handle: Text) = Sql, "INVALID_HANDLE.OPERATION_ALREADY_EXISTS", "HY000",
        "There is already an operation {handle}.";

    operation_abandoned(handle: Text) = Sql, "INVALID_HANDLE.OPERATION_ABANDONED", "HY000",
        "The operation {handle} has ended and its results were released.";

    position_not_available(responseId: Text) = Sql, "INVALID_CURSOR.POSITION_NOT_AVAILABLE", "HY109",
        "The results after response {responseId} are no longer held.",
        index = "unknown";

    cursor_disconnected() = Sql, "INVALID_CURSOR.DISCONNECTED", "HY109",
        "Another call has taken over these results.";

    not_reattachable() = Sql, "INVALID_CURSOR.NOT_REATTACHABLE", "HY109",
        "The operation was not started as reattachable.";
}
