//! What can be wrong with a call of a Python function.

favilla_common::conditions! {
    call_in_lambda(funcName: Quoted) = Analysis, "UNSUPPORTED_FEATURE.LAMBDA_FUNCTION_WITH_PYTHON_UDF", "0A000",
        "The Python function {funcName} cannot be called within a lambda. Explode the collection, or pass all of it.";

    aggregate_in_pivot() = Analysis, "UNSUPPORTED_FEATURE.PANDAS_UDAF_IN_PIVOT", "0A000",
        "A pivot cannot use a Python aggregate. Group by the pivot column too, and pivot that result with `first`.";

    too_many_tables(num: Text) = Analysis, "TABLE_VALUED_FUNCTION_TOO_MANY_TABLE_ARGUMENTS", "54023",
        "A table function takes one TABLE argument, not {num}.";

    misplaced_table(treeNode: Text)
        = Analysis, "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.UNSUPPORTED_TABLE_ARGUMENT", "0A000",
        "Only a Python table function takes a TABLE argument, which {treeNode} is given here.";

    lateral_arrow_function() = Analysis, "LATERAL_JOIN_WITH_ARROW_UDTF_UNSUPPORTED", "0A000",
        "An Arrow table function cannot read the columns of a lateral join. Pass the table as a TABLE argument.";

    analyze_failed(msg: Text) = Analysis, "TABLE_VALUED_FUNCTION_FAILED_TO_ANALYZE_IN_PYTHON", "38000",
        "The analyze method of a Python table function failed: {msg}";

    arranged_twice(functionName: Text, requestedMetadata: Text, invalidFunctionCallProperty: Text)
        = Analysis, "TABLE_VALUED_FUNCTION_REQUIRED_METADATA_INCOMPATIBLE_WITH_CALL", "22023",
        "{functionName} asks for {requestedMetadata}, so its call cannot have {invalidFunctionCallProperty}.";

    invalid_analysis(functionName: Text, reason: Text)
        = Analysis, "TABLE_VALUED_FUNCTION_REQUIRED_METADATA_INVALID", "22023",
        "The analyze method of {functionName} gave a result that cannot be used: {reason}.";

    unnamed_selection(expression: Text)
        = Analysis, "UDTF_INVALID_REQUESTED_SELECTED_EXPRESSION_FROM_ANALYZE_METHOD_REQUIRES_ALIAS", "42802",
        "The analyze method selects {expression}, which is no plain column and so needs an alias.";

    unequal_keys(left: Text, right: Text) = IllegalArgument, "FAVILLA_COGROUP_KEYS", "42605",
        "The two sides of a cogroup need the same number of keys, but have {left} and {right}.";
}
