//! The pages of caches, executors and settings.

use favilla_status::units::{count, duration};
use favilla_status::{Cache, Executor};
use itertools::Itertools;
use maud::{Markup, html};

use super::View;
use super::table::Table;
use crate::routes::{Refusal, encoded, not_found};

impl View<'_> {
    pub(super) fn storage(&self) -> Result<Markup, Refusal> {
        let table = Table::<Cache>::new("Size")
            .text("Name", |cache| html! { (cache.name) })
            .text("Level", |cache| html! { (cache.level()) })
            .number("Partitions", |cache| cache.partitions, count)
            .sorted(
                "Rows",
                |cache| cache.rows.unwrap_or(0),
                |cache| html! { (cache.rows.map(count).unwrap_or_default()) },
            )
            .bytes("Size", |cache| cache.bytes.unwrap_or(0))
            .text("State", |cache| html! { (if cache.is_released { "released" } else { "cached" }) });
        Ok(html! { h1 { "Storage" } (table.show(self.app.caches.values().collect(), self.request)?) })
    }

    pub(super) fn executors(&self) -> Result<Markup, Refusal> {
        let state = |executor: &Executor| match &executor.removed {
            Some((_, reason)) => html! { span.bad { "removed: " (reason) } },
            None => html! { (if executor.is_excluded { "excluded" } else { "active" }) },
        };
        let logs = |(id, executor): &(&String, &Executor)| {
            // Any other scheme could run a script.
            let links =
                executor.logs.iter().filter(|(_, url)| url.starts_with("http://") || url.starts_with("https://"));
            html! {
                @for (name, url) in links { a href=(url) { (name) } " " }
                @if self.live.is_some() && executor.removed.is_none() { a href={ "/executors/log/?id=" (encoded(id)) } { "log" } }
            }
        };
        let table = Table::<(&String, &Executor)>::new("")
            .text("Executor", |(id, _)| html! { (id) })
            .text("Host", |(_, own)| html! { (own.host) })
            .text("State", |(_, own)| state(own))
            .number("Cores", |(_, own)| own.cores, count)
            .bytes("Memory", |(_, own)| own.memory)
            .number("Running", |(_, own)| own.tally.running, count)
            .number("Finished", |(_, own)| own.tally.succeeded, count)
            .number("Failed", |(_, own)| own.tally.failed, count)
            .number("Task time", |(_, own)| own.tally.time, duration);
        let table = self.with_metrics(table, |(_, own)| &own.tally.metrics).text("Logs", logs);
        let rows = self.app.executors.iter().collect_vec();
        Ok(html! { h1 { "Executors" } (table.show(rows.iter().collect(), self.request)?) })
    }

    pub(super) fn executor_log(&self) -> Result<Markup, Refusal> {
        let id = self.request.parameter("id").filter(|id| self.app.executors.contains_key(*id));
        let (id, controls) = id.zip(self.live.and_then(|live| live.controls.get())).ok_or_else(|| not_found("log"))?;
        Ok(html! { h1 { "The log of executor " (id) } pre { ((controls.executor_log)(id)) } })
    }

    pub(super) fn environment(&self) -> Markup {
        let sections = self.app.environment.iter().filter(|(_, entries)| !entries.is_empty());
        html! {
            h1 { "Environment" }
            @for (name, entries) in sections.sorted_by_key(|(name, _)| *name != "Spark Properties") {
                details open[name == "Spark Properties"] {
                    summary { (name) }
                    table { @for (key, value) in entries { tr { td { (key) } td { (value) } } } }
                }
            }
        }
    }
}
