//! The text of `explain`.

use std::collections::VecDeque;

use favilla_common::{DataType, Field, Result, Value};
use favilla_optimizer::{Estimator, describe_plan};
use favilla_plan::unresolved::{ExplainMode, PlanId};
use favilla_planner::PhysicalPlan;
use favilla_planner::settings::ADAPTIVE_ENABLED;
use itertools::Itertools;
use parking_lot::Mutex;

use crate::cache::Purpose;
use crate::{Analyzed, Context, Table};

/// Plans hold their local data, so only a few are kept.
const KEPT_RUNS: usize = 16;

/// The plans of the DataFrames that a cluster ran last: as they started, and as they ended.
#[derive(Default)]
pub(crate) struct Runs(Mutex<VecDeque<(PlanId, PhysicalPlan, PhysicalPlan)>>);

impl Runs {
    pub fn add(&self, frame: Option<PlanId>, initial: PhysicalPlan, ran: PhysicalPlan) {
        let mut runs = self.0.lock();
        runs.extend(frame.map(|frame| (frame, initial.without_cached_rows(), ran.without_cached_rows())));
        if runs.len() > KEPT_RUNS {
            runs.pop_front();
        }
    }

    fn explain(&self, frame: Option<PlanId>, formatted: bool) -> Option<String> {
        let runs = self.0.lock();
        let (_, initial, ran) = runs.iter().rfind(|(id, ..)| Some(*id) == frame)?;
        Some(initial.explain_adaptive(Some(ran), formatted))
    }
}

impl Context {
    /// One row: the number of partitions that a program would see, or NULL if only a run can tell.
    pub fn partition_count(&self, query: &Analyzed) -> Result<Table> {
        let cluster = self.session.engine.backend.cluster_size();
        let plan = favilla_planner::plan_write(&self.optimize(query.plan())?, self.config(), cluster)?;
        let is_final = cluster.is_none() || !plan.partitions_may_change();
        let count = if is_final { Value::from(plan.partition_count() as i64) } else { Value::Null };
        Table::new([Field::new("partitions", DataType::Long, true)], [vec![count]])
    }

    /// `frame` is the client's id of the DataFrame.
    pub fn explain(&self, query: &Analyzed, frame: Option<PlanId>, mode: ExplainMode) -> Result<String> {
        let plan = self.with_cached_rows(&self.with_current_files(query.plan())?, Purpose::Explain)?;
        let optimized = self.optimize_as_it_is(&favilla_optimizer::sketch_recursions(&plan))?;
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
        let (cluster, formatted) = (self.session.engine.backend.cluster_size(), mode == ExplainMode::Formatted);
        let physical = favilla_planner::plan(&optimized, self.config(), cluster)?;
        let text = if cluster.is_some() && self.config().get(ADAPTIVE_ENABLED) {
            self.session.runs.explain(frame, formatted).unwrap_or_else(|| physical.explain_adaptive(None, formatted))
        } else {
            physical.explain(formatted)
        };
        sections.push(("Physical Plan", text));
        Ok(sections.iter().map(|(title, body)| format!("== {title} ==\n{}\n\n", body.trim_end())).join(""))
    }
}
