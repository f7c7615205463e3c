//! The pages of stages and their tasks.

use favilla_status::units::{bytes, count, duration, percent};
use favilla_status::{Metric, Metrics, Stage, Tally, Task};
use itertools::Itertools;
use maud::{Markup, html};

use super::table::Table;
use super::timeline::{Bar, MAX_BARS, timeline};
use super::{View, badge, facts, failure, moment};
use crate::routes::Refusal;

pub(super) fn progress(tally: &Tally, planned: i64) -> Markup {
    html! {
        span.tasks {
            progress value=(tally.succeeded) max=(planned.max(1)) {} " " (count(tally.succeeded)) "/" (count(planned))
            @if tally.failed > 0 { span.bad { " (" (count(tally.failed)) " failed)" } }
        }
    }
}

impl View<'_> {
    /// Favilla has no garbage collector, and Spark does not time its spills.
    pub(super) fn memory_time(&self) -> (&'static str, Metric) {
        if self.app.favilla_version.is_some() { ("Spill time", Metric::SpillTime) } else { ("GC time", Metric::GcTime) }
    }

    /// Adds the columns that stages, tasks and executors share.
    pub(super) fn with_metrics<'a, T: 'a>(&self, table: Table<'a, T>, of: fn(&T) -> &Metrics) -> Table<'a, T> {
        let (title, metric) = self.memory_time();
        table
            .time(title, move |row| of(row)[metric])
            .bytes("Input", move |row| of(row)[Metric::InputBytes])
            .bytes("Output", move |row| of(row)[Metric::OutputBytes])
            .bytes("Shuffle read", move |row| of(row).shuffle_read_bytes())
            .bytes("Shuffle write", move |row| of(row)[Metric::ShuffleWriteBytes])
            .bytes("Spill", move |row| of(row)[Metric::DiskSpill])
    }

    pub(super) fn stage_table(&self, stages: Vec<&Stage>) -> Result<Markup, Refusal> {
        let link = |stage: &Stage| html! { a href=(self.stage_path(stage.id, stage.attempt)) { (stage.label()) } };
        let table = Table::<Stage>::new("Stage")
            .sorted("Stage", |stage| stage.id as i64, link)
            .text("Work", |stage| {
                html! {
                    (self.app.work_of(stage)) div.quiet { (self.app.source_of(stage).unwrap_or_default()) }
                }
            })
            .text("State", |stage| badge(stage.state))
            .number("Duration", |stage| self.app.stage_time(stage), duration)
            .sorted("Tasks", |stage| stage.planned_tasks, |stage| progress(&stage.tally, stage.planned_tasks));
        self.with_metrics(table, |stage| &stage.tally.metrics).show(stages, self.request)
    }

    pub(super) fn stage(&self, stage: &Stage) -> Result<Markup, Refusal> {
        let app = self.app;
        let moved = |size: i64, rows: Metric| {
            let rows = stage.metric(rows);
            html! { @if size + rows > 0 { (count(rows)) " rows" @if size > 0 { ", " (bytes(size)) } } }
        };
        let executor = |task: &Task| {
            html! { @if let Some((id, own)) = app.executors.get_index(task.executor as usize) { (id) span.quiet { " " (own.host) } } }
        };
        let table = Table::<Task>::new("Duration")
            .number("Task", |task| task.id as i64, |id| id.to_string())
            .number("Partition", |task| task.index.into(), |index| index.to_string())
            .number("Attempt", |task| task.attempt.into(), |attempt| attempt.to_string())
            .text(
                "State",
                |task| html! { (badge(task.state)) div.bad { (task.failure.as_deref().unwrap_or_default()) } },
            )
            .text("Executor", executor)
            .number("Duration", |task| app.span(task.launched, task.finished), duration)
            .number("Rows read", |task| task.metrics.read_rows(), count);
        let table = self.with_metrics(table, |task| &task.metrics);
        let table = table.time("Fetch wait", |task| task.metrics[Metric::FetchWait]);
        let table = table.bytes("Peak memory", |task| task.metrics[Metric::PeakMemory]);
        let bar = |task: &Task| Bar {
            start: task.launched,
            length: app.span(task.launched, task.finished),
            state: task.state,
            label: format!("Partition {}", task.index),
            link: None,
        };
        let longest =
            stage.tasks.iter().k_largest_relaxed_by_key(MAX_BARS, |task| app.span(task.launched, task.finished));
        Ok(html! {
            h1 { "Stage " (stage.label()) ": " (app.work_of(stage)) }
            (facts([
                ("State", badge(stage.state)),
                ("Submitted", html! { (moment(stage.submitted.unwrap_or(0))) }),
                ("Duration", html! { (duration(app.stage_time(stage))) }),
                ("Tasks", progress(&stage.tally, stage.planned_tasks)),
                ("Job", html! { @if let Some(id) = stage.job { (self.job_link(id)) } }),
                ("Query", html! { @if let Some(query) = app.query_of(stage) { (self.query_link(query.id)) } }),
                ("Reads stages", html! { @for &id in &stage.parents { a href=(self.stage_path(id, 0)) { (id) } " " } }),
                ("Input", moved(stage.metric(Metric::InputBytes), Metric::InputRows)),
                ("Shuffle read", moved(stage.tally.metrics.shuffle_read_bytes(), Metric::ShuffleReadRows)),
                ("Shuffle write", moved(stage.metric(Metric::ShuffleWriteBytes), Metric::ShuffleWriteRows)),
                ("Output", moved(stage.metric(Metric::OutputBytes), Metric::OutputRows)),
                ("Hottest key", html! { @if let Some(key) = stage.hot_key { (percent(key.share)) @if key.is_null { ", NULL" } } }),
                ("Source", html! { (app.source_of(stage).unwrap_or_default()) }),
            ]))
            (failure(stage.failure.as_ref()))
            (self.quartiles(stage))
            h2 { "Tasks" }
            (timeline(longest.map(bar).collect(), stage.submitted.unwrap_or(app.started)))
            (table.show(stage.tasks.iter().collect(), self.request)?)
        })
    }

    fn quartiles(&self, stage: &Stage) -> Markup {
        let is_shown = |name: &str| !["GC time", "Spill time"].contains(&name) || name == self.memory_time().0;
        html! {
            @if !stage.quartiles().is_empty() { table #quartiles {
                tr { th { "Finished tasks" } @for title in ["Min", "25%", "Median", "75%", "Max"] { th.number { (title) } } }
                @for ((name, _, is_time), values) in Stage::MEASURES.iter().zip(stage.quartiles()) {
                    @if is_shown(name) { tr {
                        td { (name) }
                        @for &value in values { td.number { (if *is_time { duration(value) } else { bytes(value) }) } }
                    } }
                }
            } }
        }
    }
}
