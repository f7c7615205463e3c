//! The error conditions of analysis.

pub use favilla_common::errors::{invalid_typed_literal, within_group_key_count};

favilla_common::conditions! {
    // Names.
    unresolved_column(objectName: Name) = Analysis, "UNRESOLVED_COLUMN.WITHOUT_SUGGESTION", "42703",
        "There is no column named {objectName}.";

    misspelt_column(objectName: Name, proposal: Text) = Analysis, "UNRESOLVED_COLUMN.WITH_SUGGESTION", "42703",
        "There is no column named {objectName}. The closest names are [{proposal}].";

    misspelt_field(fieldName: Id, columnPath: Name, proposal: Text)
        = Analysis, "UNRESOLVED_FIELD.WITH_SUGGESTION", "42703",
        "{columnPath} has no field named {fieldName}. Its fields are [{proposal}].";

    column_not_among(colName: Text, fieldNames: Text) = Analysis, "UNRESOLVED_COLUMN_AMONG_FIELD_NAMES", "42703",
        "There is no column named \"{colName}\" among ({fieldNames}).";

    ambiguous_reference(name: Name, referenceNames: Text) = Analysis, "AMBIGUOUS_REFERENCE", "42704",
        "{name} is ambiguous: it matches {referenceNames}. Qualify it or rename one of them.";

    ambiguous_data_frame_column(name: Quoted) = Analysis, "AMBIGUOUS_COLUMN_REFERENCE", "42702",
        "Column {name} is ambiguous, because its DataFrame is on both sides of a join. Give the sides names with \
         `alias`, and use `col(\"name.column\")`.";

    foreign_column(name: Quoted) = Analysis, "CANNOT_RESOLVE_DATAFRAME_COLUMN", "42704",
        "Column {name} belongs to another DataFrame, or has since been dropped or replaced. Use `col(..)` to refer \
         to a column by name.";

    ambiguous_lateral_alias(name: Id, n: Text) = Analysis, "AMBIGUOUS_LATERAL_COLUMN_ALIAS", "42702",
        "{n} earlier items of the select list have the alias {name}.";

    lateral_alias_in_aggregate(lca: Id, aggFunc: Quoted)
        = Analysis, "UNSUPPORTED_FEATURE.LATERAL_COLUMN_ALIAS_IN_AGGREGATE_FUNC", "0A000",
        "An aggregate function cannot use the alias {lca} from its own select list.";

    lateral_alias_in_window(lca: Id, windowExpr: Quoted)
        = Analysis, "UNSUPPORTED_FEATURE.LATERAL_COLUMN_ALIAS_IN_WINDOW", "0A000",
        "A window function cannot use the alias {lca} from its own select list.";

    lateral_alias_in_group_by() = Analysis, "UNSUPPORTED_FEATURE.LATERAL_COLUMN_ALIAS_IN_GROUP_BY", "0A000",
        "GROUP BY cannot name an item that uses another item's alias.";

    several_aliases(names: Text, expr: Quoted) = Analysis, "MULTI_ALIAS_WITHOUT_GENERATOR", "42K0E",
        "Only a generator takes several names, but {expr} was given ({names}).";

    alias_count(numTarget: Text, numExpr: Text) = Analysis, "ASSIGNMENT_ARITY_MISMATCH", "42802",
        "There are {numTarget} names for {numExpr} columns.";

    misplaced_star(elem: Text, prettyName: Text) = Analysis, "INVALID_USAGE_OF_STAR_OR_REGEX", "42000",
        "{elem} cannot be used in {prettyName}.";

    count_of_table_star(tableName: Id) = Analysis, "INVALID_USAGE_OF_STAR_WITH_TABLE_IDENTIFIER_IN_COUNT", "42000",
        "count({tableName}.*) is not allowed. Use count(*), or list the columns.";

    cannot_expand_star(targetString: Name, columns: Ids) = Analysis, "CANNOT_RESOLVE_STAR_EXPAND", "42704",
        "{targetString}.* names neither a table nor a struct. The columns are {columns}.";

    star_of_non_struct(attributes: Name) = Analysis, "_LEGACY_ERROR_TEMP_1050", "",
        "{attributes} is not a struct, so it cannot be expanded with a star.";

    overlapping_except(columns: Text) = Analysis, "EXCEPT_OVERLAPPING_COLUMNS", "42702",
        "The EXCEPT list ({columns}) names something twice.";

    // Calls.
    unsupported_syntax(prettyName: Id, syntax: Text)
        = Analysis, "INVALID_SQL_SYNTAX.FUNCTION_WITH_UNSUPPORTED_SYNTAX", "42000",
        "The function {prettyName} does not take {syntax}.";

    positional_after_named(routineName: Id, parameterName: Id) = Analysis, "UNEXPECTED_POSITIONAL_ARGUMENT", "4274K",
        "In the call of {routineName}, a positional argument follows the named argument {parameterName}.";

    duplicate_parameters(args: Ids, caseSensitiveConfig: Quoted)
        = Analysis, "INVALID_LAMBDA_FUNCTION_CALL.DUPLICATE_ARG_NAMES", "42K0D",
        "The lambda's parameters {args} repeat a name. Names ignore case unless {caseSensitiveConfig} is true.";

    cannot_drop_all_fields(sqlExpr: Quoted) = Analysis, "DATATYPE_MISMATCH.CANNOT_DROP_ALL_FIELDS", "42K09",
        "{sqlExpr} would leave the struct without fields.";

    parameter_constraint(
        sqlExpr: Quoted, leftExprName: Text, leftExprValue: Text, constraint: Text, rightExprName: Text,
        rightExprValue: Text
    )
        = Analysis, "DATATYPE_MISMATCH.PARAMETER_CONSTRAINT_VIOLATION", "42K09",
        "In {sqlExpr}, {leftExprName} ({leftExprValue}) must be {constraint} {rightExprName} ({rightExprValue}).";

    requirement(message: Text) = IllegalArgument, "_LEGACY_ILLEGAL_ARGUMENT", "", "{message}";

    // Clauses.
    unsupported_for_operator(operator: Text, invalidExprSqls: Quoted)
        = Analysis, "UNSUPPORTED_EXPR_FOR_OPERATOR", "42K0E",
        "{invalidExprSqls} cannot be computed in this {operator}. Select it first, then refer to its column.";

    aggregate_in_where(condition: Quoted, expressionList: Text) = Analysis, "INVALID_WHERE_CONDITION", "42903",
        "WHERE cannot use the aggregate {expressionList}. Use HAVING.";

    filter_not_boolean(sqlExpr: Quoted, filter: Quoted, r#type: Type)
        = Analysis, "DATATYPE_MISMATCH.FILTER_NOT_BOOLEAN", "42K09",
        "The condition {filter} is not a boolean.";

    aggregate_in_qualify(aggregateExpr: Quoted) = Analysis, "QUALIFY_AGGREGATE_NOT_ALLOWED", "42903",
        "QUALIFY cannot use the aggregate {aggregateExpr}.";

    qualify_without_window() = Analysis, "QUALIFY_REQUIRES_WINDOW_FUNCTION", "42903",
        "QUALIFY needs a window function, in its condition or in the select list.";

    order_position_out_of_range(index: Text, size: Text) = Analysis, "ORDER_BY_POS_OUT_OF_RANGE", "42805",
        "ORDER BY {index} names no item: the select list has {size}.";

    row_count_not_constant(name: Text, expr: Quoted) = Analysis, "INVALID_LIMIT_LIKE_EXPRESSION.IS_UNFOLDABLE", "42K0E",
        "The {name} {expr} is not a constant.";

    row_count_type(name: Text, expr: Quoted, dataType: Type)
        = Analysis, "INVALID_LIMIT_LIKE_EXPRESSION.DATA_TYPE", "42K0E",
        "The {name} {expr} must be an INT, not {dataType}.";

    row_count_null(name: Text, expr: Quoted) = Analysis, "INVALID_LIMIT_LIKE_EXPRESSION.IS_NULL", "42K0E",
        "The {name} {expr} is NULL.";

    row_count_negative(name: Text, expr: Quoted, v: Text)
        = Analysis, "INVALID_LIMIT_LIKE_EXPRESSION.IS_NEGATIVE", "42K0E",
        "The {name} {expr} cannot be negative, but it is {v}.";

    // Grouping.
    group_position_with_star() = Analysis, "STAR_GROUP_BY_POS", "0A000",
        "GROUP BY cannot name items by position when the select list has a star.";

    missing_aggregation(expression: Quoted, expressionAnyValue: Quoted) = Analysis, "MISSING_AGGREGATION", "42803",
        "{expression} is neither grouped nor aggregated. Group by it, or use {expressionAnyValue} if any row's \
         value will do.";

    missing_group_by() = Analysis, "MISSING_GROUP_BY", "42803",
        "The select list mixes aggregates with plain columns. Add GROUP BY, or turn the aggregates into window \
         functions.";

    group_by_aggregate(sqlExpr: Text) = Analysis, "GROUP_BY_AGGREGATE", "42903",
        "GROUP BY cannot use the aggregate {sqlExpr}.";

    group_position_is_aggregate(index: Text, aggExpr: Text) = Analysis, "GROUP_BY_POS_AGGREGATE", "42903",
        "GROUP BY {index} names {aggExpr}, which has an aggregate.";

    group_position_out_of_range(index: Text, size: Text) = Analysis, "GROUP_BY_POS_OUT_OF_RANGE", "42805",
        "GROUP BY {index} names no item: the select list has {size}.";

    cannot_infer_group_by_all() = Analysis, "UNRESOLVED_ALL_IN_GROUP_BY", "42803",
        "GROUP BY ALL finds no key, since every item has an aggregate. List the keys.";

    set_key_not_listed(expression: Text, groupByExprs: Text) = Analysis, "_LEGACY_ERROR_TEMP_1005", "",
        "A grouping set has {expression}, which is not among the keys ({groupByExprs}).";

    too_many_grouping_keys(maxSize: Text) = Analysis, "GROUPING_SIZE_LIMIT_EXCEEDED", "54000",
        "Grouping sets can have at most {maxSize} keys.";

    grouping_without_sets() = Analysis, "UNSUPPORTED_GROUPING_EXPRESSION", "42K0E",
        "grouping() and grouping_id() apply only to the result of ROLLUP, CUBE or GROUPING SETS.";

    grouping_mismatch(grouping: Text, groupingColumns: Text) = Analysis, "GROUPING_COLUMN_MISMATCH", "42803",
        "The argument of grouping({grouping}) is not among the keys ({groupingColumns}).";

    grouping_id_mismatch(groupingIdColumn: Text, groupByColumns: Text)
        = Analysis, "GROUPING_ID_COLUMN_MISMATCH", "42803",
        "The arguments of grouping_id({groupingIdColumn}) must be the keys in order ({groupByColumns}), or none.";

    nested_aggregate() = Analysis, "NESTED_AGGREGATE_FUNCTION", "42607",
        "An aggregate function cannot take another as its argument. Compute the inner one in a subquery.";

    nondeterministic_aggregate(sqlExpr: Quoted)
        = Analysis, "AGGREGATE_FUNCTION_WITH_NONDETERMINISTIC_EXPRESSION", "42845",
        "The arguments of {sqlExpr} must be deterministic.";

    aggregate_filter_not_boolean(filterExpr: Quoted) = Analysis, "INVALID_AGGREGATE_FILTER.NOT_BOOLEAN", "42903",
        "The FILTER condition {filterExpr} is not a boolean.";

    aggregate_filter_nondeterministic(filterExpr: Quoted)
        = Analysis, "INVALID_AGGREGATE_FILTER.NON_DETERMINISTIC", "42903",
        "The FILTER condition {filterExpr} is not deterministic.";

    aggregate_in_filter(filterExpr: Quoted, aggExpr: Quoted)
        = Analysis, "INVALID_AGGREGATE_FILTER.CONTAINS_AGGREGATE", "42903",
        "The FILTER condition {filterExpr} cannot use the aggregate {aggExpr}.";

    within_group_distinct(funcName: Id) = Analysis, "INVALID_WITHIN_GROUP_EXPRESSION.DISTINCT_UNSUPPORTED", "42K0K",
        "{funcName} cannot take both DISTINCT and WITHIN GROUP.";

    within_group_not_distinct_input(funcName: Id, funcArg: Quoted, orderingExpr: Quoted)
        = Analysis, "INVALID_WITHIN_GROUP_EXPRESSION.MISMATCH_WITH_DISTINCT_INPUT", "42K0K",
        "With DISTINCT, {funcName} can be ordered only by its argument {funcArg}.";

    // Windows.
    aggregate_needs_whole_partition(aggFunc: Quoted) = Analysis, "INVALID_WINDOW_SPEC_FOR_AGGREGATION_FUNC", "42601",
        "The window of {aggFunc} can have neither an ORDER BY nor a frame.";

    window_without_over(funcName: Quoted) = Analysis, "WINDOW_FUNCTION_WITHOUT_OVER_CLAUSE", "42601",
        "The window function {funcName} needs an OVER clause.";

    not_a_window_function(sqlExpr: Quoted) = Analysis, "UNSUPPORTED_EXPR_FOR_WINDOW", "42P20",
        "{sqlExpr} is neither an aggregate nor a window function, so it cannot take OVER.";

    window_not_allowed(clauseName: Text) = Analysis, "WINDOW_FUNCTION_NOT_ALLOWED_IN_CLAUSE", "42601",
        "{clauseName} cannot use a window function. Select it first, or use QUALIFY.";

    window_in_aggregate() = Analysis, "_LEGACY_ERROR_TEMP_1031", "",
        "An aggregate function cannot take a window function as its argument. Compute that in a subquery.";

    distinct_window(windowExpr: Quoted) = Analysis, "DISTINCT_WINDOW_FUNCTION_UNSUPPORTED", "0A000",
        "{windowExpr} cannot take OVER, because it has DISTINCT.";

    window_not_ordered(wf_name: Text, wf_expr: Text) = Analysis, "WINDOW_FUNCTION_FRAME_NOT_ORDERED", "42601",
        "{wf_expr} needs an ORDER BY in its window.";

    not_orderable(expr: Quoted, exprType: Type) = Analysis, "EXPRESSION_TYPE_IS_NOT_ORDERABLE", "42822",
        "{expr} has the type {exprType}, whose values have no order.";

    frame_on_offset_function(prettyName: Text) = Analysis, "_LEGACY_ERROR_TEMP_1035", "",
        "The window of {prettyName} cannot have a frame.";

    frame_mismatch(wf: Text, required: Text) = Analysis, "_LEGACY_ERROR_TEMP_1036", "",
        "This function's frame is {required}, not {wf}.";

    frame_bounds_swapped(sqlExpr: Quoted, upper: Quoted, lower: Quoted)
        = Analysis, "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_INVALID_BOUND", "42K09",
        "A frame cannot run from {lower} to {upper}.";

    frame_starts_after_end(sqlExpr: Quoted, comparison: Text)
        = Analysis, "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_WRONG_COMPARISON", "42K09",
        "The frame {sqlExpr} starts after it ends.";

    frame_bound_not_constant(sqlExpr: Quoted, location: Text, expression: Quoted)
        = Analysis, "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_WITHOUT_FOLDABLE", "42K09",
        "The frame's {location} bound {expression} is not a constant.";

    frame_bound_type(sqlExpr: Quoted, location: Text, exprType: Type, expectedType: Text)
        = Analysis, "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_UNACCEPTED_TYPE", "42K09",
        "The {location} bound of {sqlExpr} must be {expectedType}, not {exprType}.";

    range_without_order(sqlExpr: Quoted) = Analysis, "DATATYPE_MISMATCH.RANGE_FRAME_WITHOUT_ORDER", "42K09",
        "The frame {sqlExpr} needs an ORDER BY.";

    range_with_several_orders(sqlExpr: Quoted, orderSpec: Text)
        = Analysis, "DATATYPE_MISMATCH.RANGE_FRAME_MULTI_ORDER", "42K09",
        "The frame {sqlExpr} needs one sort key, not {orderSpec}.";

    range_frame_type(sqlExpr: Quoted, orderSpecType: Type, valueBoundaryType: Type)
        = Analysis, "DATATYPE_MISMATCH.RANGE_FRAME_INVALID_TYPE", "42K09",
        "In {sqlExpr}, an offset of type {valueBoundaryType} does not fit a sort key of type {orderSpecType}.";

    several_time_windows() = Analysis, "_LEGACY_ERROR_TEMP_1039", "",
        "One select list can have only one time window.";

    time_window_span() = Analysis, "_LEGACY_ERROR_TEMP_1207", "",
        "The spans of a time window must be constant strings or integers.";

    time_window_in_months(interval: Text) = IllegalArgument, "_LEGACY_ERROR_TEMP_3231", "",
        "A time window cannot be measured in months or years, as {interval} is.";

    cannot_parse_interval(intervalString: Str) = Analysis, "CANNOT_PARSE_INTERVAL", "22006",
        "{intervalString} is not an interval.";

    not_a_time_window(windowTime: Text) = Analysis, "_LEGACY_ERROR_TEMP_3101", "",
        "{windowTime} is not a column made by window().";

    // Generators and table functions.
    range_argument(paramIndex: Text, functionName: Id, requiredType: Type, inputSql: Quoted, inputType: Type)
        = Analysis, "UNEXPECTED_INPUT_TYPE", "42K09",
        "The {paramIndex} argument of {functionName} must be {requiredType}, but {inputSql} is {inputType}.";

    range_without_step(funcName: Id) = Analysis, "FAILED_FUNCTION_CALL", "38000",
        "The step of {funcName} cannot be 0.";

    nested_generator(expression: Quoted) = Analysis, "UNSUPPORTED_GENERATOR.NESTED_IN_EXPRESSIONS", "42K0E",
        "A generator must be a whole item of a select list, but it is nested here: {expression}.";

    generator_outside_select(plan: Text) = Analysis, "UNSUPPORTED_GENERATOR.OUTSIDE_SELECT", "42K0E",
        "A generator belongs in a select list or in FROM, not in this {plan}.";

    not_a_generator(functionName: Text) = Analysis, "UNSUPPORTED_GENERATOR.NOT_GENERATOR", "42K0E",
        "{functionName} is not a generator.",
        classCanonicalName = "none";

    generator_alias_count(aliasesSize: Text, aliasesNames: Text) = Analysis, "UDTF_ALIAS_NUMBER_MISMATCH", "42802",
        "The generator has {aliasesSize} columns, but its names are ({aliasesNames}).";

    stack_types_differ(
        sqlExpr: Quoted, columnIndex: Text, leftType: Type, leftParamIndex: Text, rightType: Type,
        rightParamIndex: Text
    )
        = Analysis, "DATATYPE_MISMATCH.STACK_COLUMN_DIFF_TYPES", "42K09",
        "Column {columnIndex} of {sqlExpr} mixes {leftType} (argument {leftParamIndex}) with {rightType} (argument \
         {rightParamIndex}).";

    not_all_strings(sqlExpr: Quoted, funcName: Id) = Analysis, "DATATYPE_MISMATCH.NON_STRING_TYPE", "42K09",
        "All arguments of {funcName} must be strings, unlike in {sqlExpr}.";

    unknown_table_function(name: Name) = Analysis, "UNRESOLVABLE_TABLE_VALUED_FUNCTION", "42883",
        "There is no table function named {name}.";

    json_table_path(sqlExpr: Quoted, location: Text, path: Str)
        = Analysis, "DATATYPE_MISMATCH.INVALID_JSON_TABLE_PATH", "42K09",
        "The {location} of JSON_TABLE cannot have the path {path}. Only the row path takes a wildcard, a final [*].";

    not_a_table_function(functionName: Name) = Analysis, "NOT_A_TABLE_FUNCTION", "42887",
        "{functionName} gives one value, not a table, so it cannot be used in FROM.";

    table_function_alias_count(funcName: Name, aliasesNum: Text, outColsNum: Text)
        = Analysis, "NUM_TABLE_VALUE_ALIASES_MISMATCH", "42826",
        "{funcName} has {outColsNum} columns, but {aliasesNum} names.";

    // Inline tables.
    inline_table_width(expectedNumCols: Text, actualNumCols: Text, rowIndex: Text)
        = Analysis, "INVALID_INLINE_TABLE.NUM_COLUMNS_MISMATCH", "42000",
        "Row {rowIndex} of VALUES has {actualNumCols} columns, not {expectedNumCols}.";

    inline_table_types(colName: Id) = Analysis, "INVALID_INLINE_TABLE.INCOMPATIBLE_TYPES_IN_INLINE_TABLE", "42000",
        "The values of column {colName} have no common type.";

    inline_table_expression(expr: Quoted)
        = Analysis, "INVALID_INLINE_TABLE.CANNOT_EVALUATE_EXPRESSION_IN_INLINE_TABLE", "42000",
        "VALUES takes only constants, and {expr} is not one.";

    inline_table_evaluation(sqlExpr: Text) = Analysis, "INVALID_INLINE_TABLE.FAILED_SQL_EXPRESSION_EVALUATION", "42000",
        "An expression in VALUES failed: {sqlExpr}";

    // Subqueries.
    scalar_subquery_width(number: Text)
        = Analysis, "INVALID_SUBQUERY_EXPRESSION.SCALAR_SUBQUERY_RETURN_MORE_THAN_ONE_OUTPUT_COLUMN", "42823",
        "A scalar subquery must have one column, not {number}.";

    in_subquery_width(sqlExpr: Quoted, leftLength: Text, leftColumns: Text, rightLength: Text, rightColumns: Text)
        = Analysis, "DATATYPE_MISMATCH.IN_SUBQUERY_LENGTH_MISMATCH", "42K09",
        "IN compares {leftLength} values ({leftColumns}) with a subquery of {rightLength} columns ({rightColumns}).";

    in_subquery_types(sqlExpr: Quoted, mismatchedColumns: Text, leftType: Type, rightType: Type)
        = Analysis, "DATATYPE_MISMATCH.IN_SUBQUERY_DATA_TYPE_MISMATCH", "42K09",
        "IN cannot compare {mismatchedColumns}, of type {leftType}, with a subquery's column of type {rightType}.";

    subquery_in_lambda() = Analysis, "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.HIGHER_ORDER_FUNCTION", "0A000",
        "A lambda cannot hold a subquery.";

    subquery_in_values() = Analysis, "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.SCALAR_SUBQUERY_IN_VALUES", "0A000",
        "VALUES cannot hold a subquery.";

    aggregate_mixes_queries(function: Text)
        = Analysis, "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.AGGREGATE_FUNCTION_MIXED_OUTER_LOCAL_REFERENCES", "0A000",
        "{function} aggregates columns of both a subquery and the query around it.";

    outer_aggregate(sqlExprs: Quoted)
        = Analysis, "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.CORRELATED_REFERENCE", "0A000",
        "{sqlExprs} aggregates an enclosing query's columns, which only a subquery in that query's HAVING can do.";

    misplaced_outer_reference(sqlExprs: Quoted)
        = Analysis, "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.CORRELATED_REFERENCE", "0A000",
        "A subquery cannot use the outer {sqlExprs} in an aggregation, a window, a generator or a sort.";

    outer_reference_below(treeNode: Text)
        = Analysis, "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.ACCESSING_OUTER_QUERY_COLUMN_IS_NOT_ALLOWED", "0A000",
        "A subquery cannot use outer columns in this input of a {treeNode}.";

    ungrouped_outer_reference(missingAttributes: Quoted, input: Text, operator: Text)
        = Analysis, "MISSING_ATTRIBUTES.RESOLVED_ATTRIBUTE_MISSING_FROM_INPUT", "XX000",
        "A subquery uses {missingAttributes}, which is neither grouped nor aggregated. The {operator} sees {input}.";

    nondeterministic_lateral(treeNode: Text)
        = Analysis, "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.NON_DETERMINISTIC_LATERAL_SUBQUERIES", "0A000",
        "The subquery of a {treeNode} must be deterministic, unless the other side has only one row.";

    nondeterministic_lateral_condition(condition: Quoted)
        = Analysis, "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.LATERAL_JOIN_CONDITION_NON_DETERMINISTIC", "0A000",
        "The condition {condition} of a lateral join must be deterministic.";

    // Common table expressions.
    ambiguous_cte(name: Id, config: Quoted) = Analysis, "AMBIGUOUS_ALIAS_IN_NESTED_CTE", "42KD0",
        "Two nested CTEs are named {name}. Set {config} to CORRECTED for the inner one, or LEGACY for the outer.",
        docroot = favilla_common::error::parameter::DOC_ROOT;

    recursion_in_legacy_mode() = Analysis, "RECURSIVE_CTE_IN_LEGACY_MODE", "42836",
        "WITH RECURSIVE cannot be used while the precedence policy of CTEs is LEGACY.";

    invalid_recursion() = Analysis, "INVALID_RECURSIVE_CTE", "42836",
        "A recursive CTE is a UNION ALL, and only its last input may refer to the CTE.";

    recursive_union() = Analysis, "UNION_NOT_SUPPORTED_IN_RECURSIVE_CTE", "42836",
        "A recursive CTE needs UNION ALL, not UNION.";

    misplaced_recursion() = Analysis, "INVALID_RECURSIVE_REFERENCE.PLACE", "42836",
        "A CTE cannot refer to itself below an aggregation, a window or a sort, or on the optional side of a join.";

    recursion_types_differ(left: Type, right: Type) = Spark, "CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE", "42825",
        "A column of a recursive CTE starts as {left}, which cannot hold the {right} of later rows. Cast the first rows.";

    // Pipe operators.
    aggregate_in_pipe(expr: Text, clause: Text) = Analysis, "PIPE_OPERATOR_CONTAINS_AGGREGATE_FUNCTION", "0A000",
        "|> {clause} cannot use the aggregate {expr}. Use |> AGGREGATE.";

    pipe_item_without_aggregate(expr: Text)
        = Analysis, "PIPE_OPERATOR_AGGREGATE_EXPRESSION_CONTAINS_NO_AGGREGATE_FUNCTION", "0A000",
        "{expr} has no aggregate function, so it belongs in the GROUP BY of |> AGGREGATE.";

    unsupported_in_pipe_aggregate(case: Text)
        = Parse, "UNSUPPORTED_FEATURE.PIPE_OPERATOR_AGGREGATE_UNSUPPORTED_CASE", "0A000",
        "|> AGGREGATE cannot use {case}.";

    // Joins and set operations.
    match_operand(expr: Quoted) = Analysis, "ASOF_JOIN_MATCH_CONDITION_INVALID_EXPRESSION", "42903",
        "{expr} cannot be in MATCH_CONDITION, because it is not deterministic or has a subquery.";

    match_operand_sides(refs1: Quoted, refs2: Quoted) = Analysis, "ASOF_JOIN_MATCH_CONDITION_TABLE_REFERENCE", "42K0E",
        "MATCH_CONDITION compares one side of the join with the other, which {refs1} and {refs2} do not.";

    match_operand_types(type1: Type, type2: Type) = Analysis, "ASOF_JOIN_MATCH_CONDITION_INVALID_TYPE", "42K09",
        "MATCH_CONDITION cannot order {type1} against {type2}.";

    set_operation_on_variant(colName: Id, dataType: Type)
        = Analysis, "UNSUPPORTED_FEATURE.SET_OPERATION_ON_VARIANT_TYPE", "0A000",
        "Variants cannot be compared, so set operations and DISTINCT cannot take {colName}, of type {dataType}.";

    partition_by_variant(expr: Quoted, dataType: Type) = Analysis, "UNSUPPORTED_FEATURE.PARTITION_BY_VARIANT", "0A000",
        "Variants cannot be compared, so rows cannot be partitioned by {expr}, of type {dataType}.";

    group_key_not_comparable(sqlExpr: Quoted, dataType: Type)
        = Analysis, "GROUP_EXPRESSION_TYPE_IS_NOT_ORDERABLE", "42822",
        "Rows cannot be grouped by {sqlExpr}, because values of type {dataType} cannot be compared.";

    join_condition_not_boolean(joinCondition: Quoted, conditionType: Type)
        = Analysis, "JOIN_CONDITION_IS_NOT_BOOLEAN_TYPE", "42K0E",
        "The join condition {joinCondition} has the type {conditionType}, not BOOLEAN.";

    nondeterministic_expression(sqlExprs: Quoted) = Analysis, "INVALID_NON_DETERMINISTIC_EXPRESSIONS", "42K0E",
        "{sqlExprs} must be deterministic here. Select it first, then refer to its column.";

    unresolved_using_column(colName: Id, side: Text, suggestion: Text)
        = Analysis, "UNRESOLVED_USING_COLUMN_FOR_JOIN", "42703",
        "The {side} side of the join has no column named {colName}. It has [{suggestion}].";

    column_counts_differ(operator: Text, firstNumColumns: Text, invalidOrdinalNum: Text, invalidNumColumns: Text)
        = Analysis, "NUM_COLUMNS_MISMATCH", "42826",
        "The first input of {operator} has {firstNumColumns} columns, but the {invalidOrdinalNum} has \
         {invalidNumColumns}.";

    column_types_differ(
        operator: Text, columnOrdinalNumber: Text, tableOrdinalNumber: Text, dataType1: Type, dataType2: Type,
        hint: Text
    )
        = Analysis, "INCOMPATIBLE_COLUMN_TYPE", "42825",
        "The {columnOrdinalNumber} column of {operator} is {dataType2} in the first input and {dataType1} in the \
         {tableOrdinalNumber}, and no type holds both.";

    set_operation_on_map(colName: Id, dataType: Type)
        = Analysis, "UNSUPPORTED_FEATURE.SET_OPERATION_ON_MAP_TYPE", "0A000",
        "Maps cannot be compared, so set operations and DISTINCT cannot take {colName}, of type {dataType}.";

    join_hint_parameter(hintName: Text) = Analysis, "_LEGACY_ERROR_TEMP_1046", "",
        "The parameters of the {hintName} hint must be names of tables.";

    partitioning_hint_parameters(hintName: Text) = Analysis, "_LEGACY_ERROR_TEMP_1047", "",
        "The parameters of the {hintName} hint must be a number of partitions and then columns.";

    rebalance_size(hintName: Text, advisoryPartitionSize: Text)
        = Analysis, "INVALID_REBALANCE_BY_SIZE_HINT_PARAMETER", "22023",
        "The {hintName} hint starts with a positive size such as '64m', not {advisoryPartitionSize}.";

    coalesce_hint_parameters(hintName: Text) = Analysis, "_LEGACY_ERROR_TEMP_1048", "",
        "The {hintName} hint takes one number of partitions.";

    // Pivot and unpivot.
    pivot_not_comparable(columnName: Id) = Analysis, "INCOMPARABLE_PIVOT_COLUMN", "42818",
        "The values of the pivot column {columnName} cannot be compared.";

    pivot_without_aggregate(sql: Text) = Analysis, "_LEGACY_ERROR_TEMP_1006", "",
        "A pivot uses {sql} outside an aggregate function.";

    pivot_value_not_constant(expression: Quoted) = Analysis, "NON_LITERAL_PIVOT_VALUES", "42K08",
        "The pivot value {expression} is not a constant.";

    pivot_value_type(value: Text, valueType: Text, pivotType: Text)
        = Analysis, "PIVOT_VALUE_DATA_TYPE_MISMATCH", "42K09",
        "The pivot value {value} has the type {valueType}, but the pivot column has {pivotType}.";

    too_many_pivot_values(maxValues: Text, config: Text) = Analysis, "_LEGACY_ERROR_TEMP_1324", "",
        "The pivot column has more than {maxValues} distinct values. List those you want, or raise {config}.";

    unpivot_without_values() = Analysis, "UNPIVOT_REQUIRES_VALUE_COLUMNS", "42K0A",
        "There is no column to unpivot.";

    unpivot_group_size(names: Text) = Analysis, "UNPIVOT_VALUE_SIZE_MISMATCH", "428C4",
        "Each group of columns to unpivot must have {names}, one for each value column.";

    unpivot_types(types: Text) = Analysis, "UNPIVOT_VALUE_DATA_TYPE_MISMATCH", "42K09",
        "The columns to unpivot have no common type: [{types}].";

    unpivot_needs_columns(given: Text, empty: Text, expressions: Quoted)
        = Analysis, "UNPIVOT_REQUIRES_ATTRIBUTES", "42K0A",
        "When no {empty} columns are listed, each {given} must be a plain column, and {expressions} is not.";

    // Other DataFrame methods.
    ambiguous_member(name: Name, n: Text) = Analysis, "AMBIGUOUS_COLUMN_OR_FIELD", "42702",
        "{n} columns or fields are named {name}.";

    nullable_member(name: Name) = Analysis, "NULLABLE_COLUMN_OR_FIELD", "42000",
        "{name} can be NULL, but the schema forbids that.";

    member_type(name: Name, r#type: Type, expectedType: Type) = Analysis, "INVALID_COLUMN_OR_FIELD_DATA_TYPE", "42000",
        "{name} cannot be stored as {expectedType}. Cast it first.";

    replace_in_field(colName: Id) = UnsupportedOperation, "UNSUPPORTED_FEATURE.REPLACE_NESTED_COLUMN", "0A000",
        "replace works on whole columns, not on the field {colName}.";

    unknown_statistic(stats: Str) = IllegalArgument, "UNRECOGNIZED_STATISTIC", "42704",
        "{stats} is not a statistic that summary knows.";

    bad_percentile(stats: Text) = IllegalArgument, "_LEGACY_ERROR_TEMP_2113", "",
        "{stats} is not a percentage.";
}
