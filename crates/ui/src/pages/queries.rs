//! The pages of queries.

use favilla_status::Query;
use favilla_status::plan::Plan;
use favilla_status::units::duration;
use itertools::Itertools;
use maud::{Markup, html};

use super::graph::graph;
use super::table::Table;
use super::{View, badge, facts, failure, moment};
use crate::routes::Refusal;

const MAX_LISTED_JOBS: usize = 20;

impl View<'_> {
    pub(super) fn queries(&self) -> Result<Markup, Refusal> {
        let table = Table::<Query>::new("Query")
            .sorted("Query", |query| query.id as i64, |query| self.query_link(query.id))
            .text("Description", |query| html! { (query.description) })
            .number("Submitted", |query| query.submitted, moment)
            .number("Duration", |query| self.app.span(query.submitted, query.completed), duration)
            .text("Jobs", |query| self.job_links(query))
            .text("State", |query| badge(query.state()));
        Ok(html! { h1 { "Queries" } (table.show(self.app.queries.values().collect(), self.request)?) })
    }

    pub(super) fn query(&self, query: &Query) -> Result<Markup, Refusal> {
        let changes = query.first_plan.as_ref().map(|first| changes(first, &query.plan)).unwrap_or_default();
        Ok(html! {
            h1 { "Query " (query.id) ": " (query.description) }
            (facts([
                ("State", badge(query.state())),
                ("Submitted", html! { (moment(query.submitted)) }),
                ("Duration", html! { (duration(self.app.span(query.submitted, query.completed))) }),
                ("Jobs", self.job_links(query)),
            ]))
            (failure(query.failure.as_ref()))
            @if !changes.is_empty() {
                h2 { "What adaptive execution changed" }
                ul #adaptive { @for change in changes { li { (change) } } }
            }
            (graph(self.app, query))
            details { summary { "The plan as text" } pre { (query.plan_text) } }
            h2 { "Stages" }
            (self.stage_table(self.app.stages_of_query(query).collect())?)
        })
    }

    fn job_links(&self, query: &Query) -> Markup {
        html! {
            @for &id in query.jobs.iter().take(MAX_LISTED_JOBS) { (self.job_link(id)) " " }
            @if query.jobs.len() > MAX_LISTED_JOBS { "…" }
        }
    }
}

fn changes(first: &Plan, last: &Plan) -> Vec<String> {
    let joins = |plan: &Plan| {
        let joins = plan.operators.iter().filter(|operator| operator.is_join());
        joins
            .map(|join| join.name.clone())
            .sorted()
            .dedup_with_count()
            .map(|(count, name)| format!("{count} {name}"))
            .join(", ")
    };
    let (before, after) = (joins(first), joins(last));
    let after = if after.is_empty() { "none".into() } else { after };
    let joins =
        (!before.is_empty() && before != after).then(|| format!("Joins were planned as {before}, and ran as {after}."));
    let reads = last.operators.iter().filter(|operator| operator.name == "AQEShuffleRead").map(|read| {
        let shuffle = last.children(read).next().map_or("", |shuffle| &shuffle.text);
        format!("{shuffle} was read as: {}.", read.text.trim_start_matches("AQEShuffleRead").trim())
    });
    joins.into_iter().chain(reads).collect()
}
