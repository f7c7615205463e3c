//! The optimizer's settings.

favilla_common::settings! {
    /// The optimizer rules, or whole batches of them, to turn off, separated by commas. Other names are ignored.
    EXCLUDED_RULES: Option<String> = "", key = "spark.sql.optimizer.excludedRules";
}
