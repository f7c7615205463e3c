//! Time in Python functions.

use favilla_status::plan::Operator;
use favilla_status::units::{duration, percent, ratio};
use favilla_status::{Metric, Stage};

use crate::case::Case;
use crate::{Finding, text};

const PYTHON_SHARE: f64 = 0.4;

/// An RDD is Python by choice, so Favilla's operator for one does not count.
fn is_udf(operator: &&Operator) -> bool {
    let names_python = ["Python", "InPandas", "InArrow"].iter().any(|part| operator.name.contains(part));
    names_python && !operator.text.starts_with("EvalPython [rdd_")
}

pub(crate) fn udfs<'a>(case: &Case<'a>) -> Vec<Finding> {
    let finding = |stage: &'a Stage| {
        let operator = case.app.operators_of(stage).find(is_udf)?;
        // Python runs in another process, so it is the time that a task's own thread cannot account for.
        let own =
            stage.metric(Metric::CpuTime) / 1_000_000 + stage.metric(Metric::GcTime) + stage.metric(Metric::FetchWait);
        let (all, python) = (stage.metric(Metric::RunTime), stage.metric(Metric::RunTime) - own);
        let share = Some(ratio(python, all)).filter(|share| *share >= PYTHON_SHARE)?;
        let evidence = [
            format!(
                "Tasks waited for Python for about {} of their {}, or {}.",
                duration(python),
                duration(all),
                percent(share)
            ),
            text::quoted(&operator.text),
        ];
        let finding =
            Finding::new("python-udf", "Python functions take most of the time", share * case.even_cost(stage));
        Some(finding.at(case, stage).because(evidence).fix(
            "Use the built-in functions of pyspark.sql.functions where they can do the work. Otherwise make it a \
             pandas or Arrow UDF that works on whole columns, and filter the rows before it.",
        ))
    };
    case.stages().filter_map(finding).collect()
}
