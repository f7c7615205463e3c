//! What the checks share: an application, and the measures of where its time went.

use std::collections::HashMap;

use favilla_status::plan::Operator;
use favilla_status::{Application, Millis, Query, Stage, State};
use itertools::Itertools;

use crate::Finding;
use crate::skew::Imbalance;

/// Less time than this is noise. A JVM that warms up makes more of it.
const FAVILLA_NOISE: Millis = 200;
const SPARK_NOISE: Millis = 1000;

/// A finding must have this share of the jobs' time at stake, or the lower one if that is still a minute.
const NOTABLE_SHARE: f64 = 0.15;
const NOTABLE_SHARE_OF_LONG_RUN: f64 = 0.03;
const MINUTE: f64 = 60_000.0;

pub(crate) struct Case<'a> {
    pub app: &'a Application,
    /// The time in which some job was running.
    pub busy: Millis,
    imbalances: HashMap<(u64, u32), Imbalance<'a>>,
}

impl<'a> Case<'a> {
    pub fn new(app: &'a Application) -> Self {
        let (mut busy, mut covered) = (0, 0);
        for (start, end) in app.jobs.values().map(|job| (job.submitted, job.completed.unwrap_or(app.clock))).sorted() {
            busy += (end - start.max(covered)).max(0);
            covered = covered.max(end);
        }
        let imbalances = app.stages.iter().filter_map(|(key, stage)| Some((*key, Imbalance::of(app, stage)?)));
        Self { app, busy, imbalances: imbalances.collect() }
    }

    pub fn is_favilla(&self) -> bool {
        self.app.favilla_version.is_some()
    }

    pub fn is_notable(&self, finding: &Finding) -> bool {
        let noise = if self.is_favilla() { FAVILLA_NOISE } else { SPARK_NOISE };
        let busy = self.busy as f64;
        let least = (NOTABLE_SHARE * busy).min(MINUTE.max(NOTABLE_SHARE_OF_LONG_RUN * busy));
        // However quickly a job recovered, one that lost work is not healthy.
        finding.kind == "lost-executor" || finding.millis_at_stake >= noise.max(least as Millis)
    }

    /// Those that have started.
    pub fn stages(&self) -> impl Iterator<Item = &'a Stage> + use<'a> {
        self.app.stages.values().filter(|stage| stage.submitted.is_some())
    }

    pub fn operators(&self) -> impl Iterator<Item = (&'a Query, &'a Operator)> + use<'a> {
        self.app.queries.values().flat_map(|query| query.plan.operators.iter().map(move |operator| (query, operator)))
    }

    /// How many tasks could run at once.
    pub fn slots(&self, stage: &Stage) -> i64 {
        let cores: i64 = self.app.executors_during(stage).map(|executor| executor.cores).sum();
        let each = self.app.settings().find(|(key, _)| *key == "spark.task.cpus").and_then(|(_, own)| own.parse().ok());
        (cores / each.unwrap_or(1_i64).max(1)).max(1)
    }

    /// A stage's time, less what it spent queued behind others.
    pub fn cost(&self, stage: &Stage) -> Millis {
        let wall = self.app.stage_time(stage);
        let longest = || stage.quartiles().first().map_or(wall, |durations| durations[4]);
        if stage.state == State::Succeeded {
            wall.min((stage.tally.time / self.slots(stage)).max(longest()))
        } else {
            wall
        }
    }

    pub fn imbalance(&self, stage: &Stage) -> Option<&Imbalance<'a>> {
        self.imbalances.get(&(stage.id, stage.attempt))
    }

    /// Without what a hot key's task took beyond the others, which is skew's.
    pub fn even_cost(&self, stage: &Stage) -> f64 {
        (self.cost(stage)
            - self.imbalance(stage).filter(|own| !own.reads_files).map_or(0, |imbalance| imbalance.excess))
        .max(0) as f64
    }

    /// The stages in which an operator ran. Metrics come at a stage's end, so one that is running may be among them.
    pub fn stages_of(&self, query: &'a Query, operator: &'a Operator) -> Vec<&'a Stage> {
        let ran = self.app.stages_of_query(query).filter(|stage| operator.ran_in(stage)).collect_vec();
        let is_open = |stage: &&Stage| stage.state != State::Succeeded && stage.counted.is_empty();
        if ran.is_empty() { self.app.stages_of_query(query).filter(is_open).collect() } else { ran }
    }

    pub fn main_stage(&self, query: &'a Query, operator: &'a Operator) -> Option<&'a Stage> {
        self.stages_of(query, operator).into_iter().max_by_key(|stage| self.cost(stage))
    }

    /// The stage that wrote a shuffle.
    pub fn writer_of(&self, query: &'a Query, shuffle: &'a Operator) -> Option<&'a Stage> {
        let mut below = query.plan.subtree(shuffle)[1..].iter().take_while(|operator| !operator.is_shuffle());
        below.find_map(|operator| self.app.stages_of_query(query).filter(|own| operator.ran_in(own)).last())
    }

    /// The shuffles whose rows reach an operator with no other shuffle between.
    pub fn shuffles_below(&self, query: &'a Query, operator: &'a Operator) -> Vec<&'a Operator> {
        let (mut found, mut pending) = (Vec::new(), vec![operator]);
        while let Some(next) = pending.pop() {
            match next {
                _ if next.is_shuffle() => found.push(next),
                _ if next.name == "BroadcastExchange" => {}
                _ => pending.extend(query.plan.children(next)),
            }
        }
        found
    }
}
