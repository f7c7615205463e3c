//! What the doctor gives, as data and as text.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};

use favilla_status::units::{duration, percent, ratio};
use favilla_status::{Millis, Stage};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::case::Case;

const BRIEF_FINDINGS: usize = 3;

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    /// The most time at stake first.
    pub findings: Vec<Finding>,
    pub application: String,
    pub millis: Millis,
    /// The time in which some job was running.
    pub job_millis: Millis,
    pub slowest_stages: Vec<SlowStage>,
    /// What the events lack.
    pub notes: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Finding {
    pub kind: String,
    pub title: String,
    /// About how much sooner the application could end.
    pub millis_at_stake: Millis,
    pub evidence: Vec<String>,
    pub fix: String,
    pub source: Option<String>,
    pub stage: Option<u64>,
    pub query: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SlowStage {
    pub stage: u64,
    pub millis: Millis,
    pub work: String,
    pub source: Option<String>,
}

impl SlowStage {
    pub(crate) fn new(case: &Case, stage: &Stage) -> Self {
        let source = case.app.source_of(stage).map(String::from);
        Self { stage: stage.id, millis: case.cost(stage), work: case.app.work_of(stage), source }
    }
}

impl Finding {
    pub(crate) fn new(kind: &str, title: impl Display, millis_at_stake: f64) -> Self {
        debug_assert!(crate::kinds().any(|listed| listed == kind), "{kind} is not listed with its check");
        Self {
            kind: kind.into(),
            title: title.to_string(),
            millis_at_stake: millis_at_stake as Millis,
            ..Self::default()
        }
    }

    pub(crate) fn at(self, case: &Case, stage: &Stage) -> Self {
        let (source, query) = (case.app.source_of(stage).map(String::from), case.app.query_of(stage));
        Self { source, stage: Some(stage.id), query: query.map(|query| query.id), ..self }
    }

    pub(crate) fn because(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    pub(crate) fn fix(self, fix: impl Display) -> Self {
        Self { fix: fix.to_string(), ..self }
    }

    /// The stage and the line of the program, as far as they are known.
    pub fn place(&self) -> String {
        self.stage.map(|stage| format!("stage {stage}")).into_iter().chain(self.source.clone()).join(", ")
    }
}

/// A program that loops meets one fault many times. That is one finding, with the evidence of the worst time.
pub(crate) fn merged(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let (mut groups, mut places) = (Vec::<Vec<Finding>>::new(), HashMap::new());
    for finding in findings {
        let place = *places.entry((finding.title.clone(), finding.source.clone())).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(finding);
    }
    let merge = |mut group: Vec<Finding>| {
        group.sort_by_key(|finding| -finding.millis_at_stake);
        let mut own = group.into_iter().unique_by(|finding| finding.stage);
        let mut worst = own.next()?;
        let (others, time) = own.fold((0, 0), |(others, time), other| (others + 1, time + other.millis_at_stake));
        worst.millis_at_stake += time;
        Some(worst.because((others > 0).then(|| format!("Other stages like it: {others}, with {}.", duration(time)))))
    };
    groups.into_iter().filter_map(merge).collect()
}

impl Report {
    /// A few lines, or none if there is no finding.
    pub fn brief(&self) -> Vec<String> {
        let line = |finding: &Finding| {
            let Finding { title, millis_at_stake, fix, .. } = finding;
            let (time, all) = (duration(*millis_at_stake), duration(self.job_millis));
            printable(&format!("{title} ({time} of {all}; {}). {fix}", finding.place()))
        };
        self.findings.iter().take(BRIEF_FINDINGS).map(line).collect()
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (all, in_jobs) = (duration(self.millis), duration(self.job_millis));
        let mut lines = vec![format!("{} ran for {all}, and its jobs for {in_jobs}.", self.application)];
        lines.extend(self.notes.iter().cloned());
        for SlowStage { stage, millis, work, source } in &self.slowest_stages {
            let (time, share) = (duration(*millis), percent(ratio(*millis, self.job_millis).min(1.0)));
            let source = source.as_ref().filter(|source| *source != work).map(|own| format!(" ({own})"));
            lines.push(format!("  Stage {stage}: {time}, {share}: {work}{}", source.unwrap_or_default()));
        }
        for (finding, number) in self.findings.iter().zip(1..) {
            let Finding { kind, title, millis_at_stake, evidence, fix, .. } = finding;
            lines.extend([
                String::new(),
                format!("{number}. {title} [{kind}]: {} at stake", duration(*millis_at_stake)),
            ]);
            lines.extend(Some(finding.place()).filter(|place| !place.is_empty()).map(|own| format!("   In {own}.")));
            lines.extend(evidence.iter().map(|line| format!("   {line}")));
            lines.push(format!("   Fix: {fix}"));
        }
        if self.findings.is_empty() {
            lines.extend([String::new(), "No findings.".into()]);
        }
        lines.iter().try_for_each(|line| writeln!(f, "{}", printable(line)))
    }
}

/// Names come from a log, and must not drive the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
