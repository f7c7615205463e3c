//! The pages of jobs.

use favilla_status::units::duration;
use favilla_status::{Job, State, Tally};
use maud::{Markup, html};

use super::stages::progress;
use super::table::Table;
use super::timeline::{Bar, timeline};
use super::{View, badge, facts, failure, moment};
use crate::routes::Refusal;

fn title(job: &Job) -> &str {
    job.description.as_ref().unwrap_or(&job.name)
}

impl View<'_> {
    pub(super) fn jobs(&self) -> Result<Markup, Refusal> {
        let app = self.app;
        let bar = |job: &Job| Bar {
            start: job.submitted,
            length: app.span(job.submitted, job.completed),
            state: job.state,
            label: format!("Job {}: {}", job.id, title(job)),
            link: Some(format!("{}/jobs/job/?id={}", self.root, job.id)),
        };
        let tasks = |job: &Job| {
            let planned = app.stages_of_job(job).filter(|own| own.state != State::Skipped).map(|own| own.planned_tasks);
            progress(&Tally::of(app.stages_of_job(job)), planned.sum())
        };
        let table = Table::<Job>::new("Job")
            .sorted("Job", |job| job.id as i64, |job| self.job_link(job.id))
            .text("Description", |job| html! { (title(job)) })
            .text("Source", |job| html! { (self.source(job).filter(|own| *own != title(job)).unwrap_or_default()) })
            .text("Query", |job| html! { @if let Some(id) = job.query { (self.query_link(id)) } })
            .number("Submitted", |job| job.submitted, moment)
            .number("Duration", |job| app.span(job.submitted, job.completed), duration)
            .text("Tasks", tasks)
            .text("State", |job| html! { (badge(job.state)) (self.kill_button(job)) });
        Ok(html! {
            h1 { "Jobs" }
            (timeline(app.jobs.values().map(bar).collect(), app.started))
            (table.show(app.jobs.values().collect(), self.request)?)
        })
    }

    pub(super) fn job(&self, job: &Job) -> Result<Markup, Refusal> {
        Ok(html! {
            h1 { "Job " (job.id) ": " (title(job)) }
            (facts([
                ("State", html! { (badge(job.state)) (self.kill_button(job)) }),
                ("Duration", html! { (duration(self.app.span(job.submitted, job.completed))) }),
                ("Query", html! { @if let Some(id) = job.query { (self.query_link(id)) } }),
                ("Group", html! { (job.group.as_deref().unwrap_or_default()) }),
                ("Source", html! { (self.source(job).unwrap_or_default()) }),
            ]))
            (failure(job.failure.as_ref()))
            (self.stage_table(self.app.stages_of_job(job).collect())?)
        })
    }

    fn source<'a>(&'a self, job: &'a Job) -> Option<&'a str> {
        self.app.stages_of_job(job).find_map(|stage| self.app.source_of(stage))
    }

    fn kill_button(&self, job: &Job) -> Markup {
        let can_kill =
            job.state == State::Running && job.query.is_some() && self.live.is_some_and(|live| live.can_kill());
        html! { @if can_kill { form.inline method="post" action={ "/jobs/job/kill/?id=" (job.id) } { button { "Kill" } } } }
    }
}
