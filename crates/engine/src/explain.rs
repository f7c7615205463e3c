//! The text of `explain`.

use favilla_common::Result;
use favilla_optimizer::{Estimator, describe_plan};
use favilla_plan::unresolved::ExplainMode;
use itertools::Itertools;

use crate::{Analyzed, Context};

impl Context {
    pub fn explain(&self, query: &Analyzed, mode: ExplainMode) -> Result<String> {
        let optimized = self.optimize(query.plan())?;
        let mut sections = vec![];
        if mode == ExplainMode::Extended {
            let schema = query.schema().iter().map(|field| format!("{}: {}", field.name, field.data_type)).join(", ");
            sections.push(("Analyzed Logical Plan", format!("{schema}\n{}", describe_plan(query.plan()))));
        }
        if matches!(mode, ExplainMode::Extended | ExplainMode::Cost) {
            sections.push(("Optimized Logical Plan", describe_plan(&optimized)));
        }
        if mode == ExplainMode::Cost {
            let estimate = Estimator::default().estimate(&optimized);
            sections.push(("Statistics", format!("sizeInBytes={:.0}, rowCount={:.0}", estimate.bytes, estimate.rows)));
        }
        let physical = favilla_planner::plan(&optimized, self.config())?;
        sections.push(("Physical Plan", physical.explain(mode == ExplainMode::Formatted)));
        Ok(sections.iter().map(|(title, body)| format!("== {title} ==\n{}\n\n", body.trim_end())).join(""))
    }
}
