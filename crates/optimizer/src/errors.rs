//! The error conditions that the optimizer, or a plan that it wrote, raises.

favilla_common::conditions! {
    incomparable_outer_column(expr: Text, dataType: Text) = Analysis,
        "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.UNSUPPORTED_CORRELATED_REFERENCE_DATA_TYPE", "0A000",
        "This subquery cannot read the outer column {expr}, because values of type {dataType} cannot be compared.";

    subquery_over_both_sides(subqueryExpression: Text) = Analysis,
        "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.UNSUPPORTED_CORRELATED_EXPRESSION_IN_JOIN_CONDITION", "0A000",
        "A subquery in a join condition may read only one side of the join, but {subqueryExpression} reads both.";
}
