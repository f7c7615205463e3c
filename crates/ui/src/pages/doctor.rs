//! The first page: where the time went, and why.

use favilla_status::units::{count, duration, percent, ratio};
use favilla_status::{State, Tally};
use maud::{Markup, html};

use super::{View, badge, facts, moment};

impl View<'_> {
    pub(super) fn doctor(&self) -> Markup {
        let (app, report) = (self.app, favilla_doctor::diagnose(self.app, None));
        let stage_link = |id| html! { a href=(self.stage_path(id, 0)) { "Stage " (id) } };
        let failed = app.jobs.values().filter(|job| job.state == State::Failed).count();
        html! {
            h1 { "Why is this job slow?" }
            (facts([
                ("Application", html! { (app.id) " " @if app.ended.is_none() && self.live.is_some() { (badge(State::Running)) } }),
                ("Started", html! { (moment(app.started)) }),
                ("Duration", html! { (duration(report.millis)) }),
                ("In jobs", html! { (duration(report.job_millis)) }),
                ("Tasks", html! { (count(Tally::of(app.stages.values()).succeeded)) }),
                ("Failed jobs", html! { @if failed > 0 { (failed) } }),
            ]))
            @for finding in &report.findings {
                section.finding data-kind=(finding.kind) {
                    h2 { (finding.title) span.stake { (duration(finding.millis_at_stake)) " at stake" } }
                    p.place {
                        code { (finding.kind) }
                        @if let Some(id) = finding.stage { (stage_link(id)) }
                        @if let Some(id) = finding.query { span { "Query " (self.query_link(id)) } }
                        @if let Some(source) = &finding.source { span { (source) } }
                    }
                    ul { @for line in &finding.evidence { li { (line) } } }
                    p.fix { strong { "Fix. " } (finding.fix) }
                }
            }
            @if report.findings.is_empty() { p.healthy { "No findings: nothing on the checklist costs much time." } }
            h2 { "Which stages took the time" }
            table {
                tr { th { "Stage" } th.number { "Time" } th { "Share" } th { "Work" } th { "Source" } }
                @for slow in &report.slowest_stages {
                    @let share = ratio(slow.millis, report.job_millis).min(1.0);
                    tr {
                        td { (stage_link(slow.stage)) }
                        td.number { (duration(slow.millis)) }
                        td { meter value=(share) {} " " (percent(share)) }
                        td { (slow.work) }
                        td { (slow.source.as_deref().unwrap_or_default()) }
                    }
                }
            }
        }
    }
}
