//! The error conditions of fitting rows to a table or a view.

pub use favilla_common::errors::{misplaced_default, too_long};

favilla_common::conditions! {
    too_many_columns(tableName: Name, tableColumns: Ids, dataColumns: Ids)
        = Analysis, "INSERT_COLUMN_ARITY_MISMATCH.TOO_MANY_DATA_COLUMNS", "21S01",
        "{tableName} takes only {tableColumns}, but the query gives {dataColumns}.";

    too_few_columns(tableName: Name, tableColumns: Ids, dataColumns: Ids)
        = Analysis, "INSERT_COLUMN_ARITY_MISMATCH.NOT_ENOUGH_DATA_COLUMNS", "21S01",
        "{tableName} takes {tableColumns}, but the query gives only {dataColumns}.";

    ambiguous_data(tableName: Name, colName: Name) = Analysis, "INCOMPATIBLE_DATA_FOR_TABLE.AMBIGUOUS_COLUMN_NAME", "KD000",
        "The query gives {colName} of {tableName} more than once.";

    missing_data(tableName: Name, colName: Name) = Analysis, "INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_FIND_DATA", "KD000",
        "The query gives nothing for {colName} of {tableName}.";

    unsafe_cast(tableName: Name, colName: Name, srcType: Type, targetType: Type)
        = Analysis, "INCOMPATIBLE_DATA_FOR_TABLE.CANNOT_SAFELY_CAST", "KD000",
        "{colName} of {tableName} holds {targetType}, so {srcType} needs an explicit cast.";

    extra_columns(tableName: Name, extraColumns: Ids) = Analysis, "INCOMPATIBLE_DATA_FOR_TABLE.EXTRA_COLUMNS", "KD000",
        "{tableName} has no place for {extraColumns}.";

    extra_fields(tableName: Name, colName: Name, extraFields: Ids)
        = Analysis, "INCOMPATIBLE_DATA_FOR_TABLE.EXTRA_STRUCT_FIELDS", "KD000",
        "The struct {colName} of {tableName} has no place for {extraFields}.";

    missing_fields(tableName: Name, colName: Name, missingFields: Ids)
        = Analysis, "INCOMPATIBLE_DATA_FOR_TABLE.STRUCT_MISSING_FIELDS", "KD000",
        "The query gives nothing for {missingFields} in the struct {colName} of {tableName}.";

    unknown_column(objectName: Id, proposal: Ids) = Analysis, "UNRESOLVED_COLUMN.WITH_SUGGESTION", "42703",
        "The table has no column {objectName}. The closest are {proposal}.";

    default_type(statement: Text, colName: Id, defaultValue: Text, expectedType: Type, actualType: Type)
        = Analysis, "INVALID_DEFAULT_VALUE.DATA_TYPE", "42623",
        "{statement} gives {colName} the default {defaultValue}, which is {actualType} and not {expectedType}.";

    default_not_constant(statement: Text, colName: Id, defaultValue: Text)
        = Analysis, "INVALID_DEFAULT_VALUE.NOT_CONSTANT", "42623",
        "{statement} gives {colName} the default {defaultValue}, which is not a constant.";

    default_random(statement: Text, colName: Id, defaultValue: Text)
        = Analysis, "INVALID_DEFAULT_VALUE.NON_DETERMINISTIC", "42623",
        "{statement} gives {colName} the default {defaultValue}, which depends on chance.";

    default_subquery(statement: Text, colName: Id, defaultValue: Text)
        = Analysis, "INVALID_DEFAULT_VALUE.SUBQUERY_EXPRESSION", "42623",
        "{statement} gives {colName} the default {defaultValue}, which holds a subquery.";

    default_unresolved(statement: Text, colName: Id, defaultValue: Text)
        = Analysis, "INVALID_DEFAULT_VALUE.UNRESOLVED_EXPRESSION", "42623",
        "{statement} gives {colName} the default {defaultValue}, which is not a valid expression on its own.";

    view_changed(viewName: Name, colName: Text, expectedNum: Text, actualCols: Text, suggestion: Text)
        = Analysis, "INCOMPATIBLE_VIEW_SCHEMA_CHANGE", "51024",
        "The query of {viewName} had {expectedNum} column(s) named {colName}, and now has {actualCols}. Run: {suggestion}";

    lossy_view_cast(expression: Text, sourceType: Type, targetType: Type, details: Text)
        = Analysis, "CANNOT_UP_CAST_DATATYPE", "42846",
        "{expression} is now {sourceType}, which does not fit the view's {targetType}. {details}";
}
