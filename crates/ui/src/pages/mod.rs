//! The pages. `maud` escapes all that they show.

mod doctor;
mod graph;
mod jobs;
mod queries;
mod resources;
mod stages;
mod table;
mod timeline;

use axum::http::header;
use axum::response::{Html, IntoResponse, Response};
use favilla_status::units::duration;
use favilla_status::{Application, Millis, State};
use maud::{DOCTYPE, Markup, html};

use self::table::Table;
use crate::history::Log;
use crate::routes::{Refusal, Request, history_root, not_found};
use crate::{History, Live};

const TABS: [(&str, &str); 7] = [
    ("Doctor", ""),
    ("Jobs", "jobs"),
    ("Stages", "stages"),
    ("SQL", "SQL"),
    ("Storage", "storage"),
    ("Executors", "executors"),
    ("Environment", "environment"),
];

/// A table of plain text.
pub struct Listing {
    pub title: &'static str,
    pub headings: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
}

/// One request for a page of one application.
pub(crate) struct View<'a> {
    pub app: &'a Application,
    /// What the paths of its pages start with.
    pub root: String,
    pub request: &'a Request,
    pub live: Option<&'a Live>,
}

impl View<'_> {
    pub fn page(&self, path: &[&str]) -> Result<Response, Refusal> {
        let id = || self.request.parsed::<u64>("id").map(|id| id.unwrap_or(u64::MAX));
        let body = match path {
            [] => self.doctor(),
            ["jobs"] => self.jobs()?,
            ["jobs", "job"] => self.job(self.app.jobs.get(&id()?).ok_or_else(|| not_found("job"))?)?,
            ["stages"] => html! { h1 { "Stages" } (self.stage_table(self.app.stages.values().collect())?) },
            ["stages", "stage"] => {
                let key = (id()?, self.request.parsed("attempt")?.unwrap_or(0));
                self.stage(self.app.stages.get(&key).ok_or_else(|| not_found("stage"))?)?
            }
            ["SQL"] => self.queries()?,
            ["SQL", "execution"] => self.query(self.app.queries.get(&id()?).ok_or_else(|| not_found("query"))?)?,
            ["storage"] => self.storage()?,
            ["executors"] => self.executors()?,
            ["executors", "log"] => self.executor_log()?,
            ["environment"] => self.environment(),
            _ => return Err(not_found("page")),
        };
        let (app, tab) = (self.app, path.first().copied().unwrap_or_default());
        let header = html! {
            nav { @for (title, own) in TABS { a.current[own == tab] href={ (self.root) "/" (own) } { (title) } } }
            span.application { (app.name) " · " (engine(app)) }
        };
        Ok(frame(&app.name, header, html! { @for gap in &app.gaps { p.note { (gap) } } (body) }))
    }

    fn job_link(&self, id: u64) -> Markup {
        html! { a href={ (self.root) "/jobs/job/?id=" (id) } { (id) } }
    }

    fn stage_path(&self, id: u64, attempt: u32) -> String {
        format!("{}/stages/stage/?id={id}&attempt={attempt}", self.root)
    }

    fn query_link(&self, id: u64) -> Markup {
        html! { a href={ (self.root) "/SQL/execution/?id=" (id) } { (id) } }
    }
}

fn frame(title: &str, header: Markup, body: Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Favilla" }
                link rel="stylesheet" href="/style.css";
            }
            body { header { a.brand href="/" { "Favilla" } (header) } main { (body) } }
        }
    };
    Html(page.into_string()).into_response()
}

pub(crate) fn style() -> Response {
    ([(header::CONTENT_TYPE, "text/css")], include_str!("style.css")).into_response()
}

pub(crate) fn sign_in(token_path: &str) -> Response {
    let body = html! {
        h1 { "These pages need their token" }
        p { "Open the link that was printed on the terminal, or paste the token from " code { (token_path) } "." }
        form action="/" { input type="password" name="token" aria-label="Token" autofocus; " " button { "Open" } }
    };
    frame("Token", html! {}, body)
}

pub(crate) fn plain(title: &str, listings: &[Listing]) -> Response {
    let body = html! {
        h1 { (title) }
        @for Listing { title, headings, rows } in listings {
            h2 { (title) " (" (rows.len()) ")" }
            table {
                tr { @for heading in *headings { th { (heading) } } }
                @for row in rows { tr { @for cell in row { td { (cell) } } } }
            }
        }
    };
    frame(title, html! {}, body)
}

pub(crate) fn applications(history: &History, request: &Request) -> Result<Response, Refusal> {
    let contents = history.list()?;
    let table = Table::<Log>::new("Started")
        .text("Application", |log| html! { a href={ (history_root(&log.outline)) "/" } { (log.outline.id) } })
        .text("Name", |log| html! { (log.outline.name) })
        .text("Engine", |log| html! { (engine(&log.outline)) })
        .text("User", |log| html! { (log.outline.user) })
        .number("Started", |log| log.outline.started, moment)
        .number(
            "Duration",
            |log| log.outline.ended.map_or(-1, |_| log.outline.duration()),
            |time| {
                if time < 0 { "unfinished".into() } else { duration(time) }
            },
        );
    let body = html! {
        h1 { "Applications" }
        p { "The event logs in " code { (history.folder.display()) } "." }
        (table.show(contents.logs.iter().collect(), request)?)
        @for problem in &contents.problems { p.note { (problem) } }
    };
    Ok(frame("History", html! {}, body))
}

fn engine(app: &Application) -> String {
    app.favilla_version.as_ref().map_or_else(|| format!("Spark {}", app.spark_version), |own| format!("Favilla {own}"))
}

fn moment(millis: Millis) -> String {
    let time = jiff::Timestamp::from_millisecond(millis).ok().filter(|_| millis > 0);
    time.map(|time| time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%F %T").to_string())
        .unwrap_or_default()
}

fn state_class(state: State) -> String {
    format!("{state:?}").to_lowercase()
}

fn badge(state: State) -> Markup {
    html! { span class={ "badge " (state_class(state)) } { (state_class(state)) } }
}

/// Labelled values in a row. Empty ones are left out.
fn facts<const N: usize>(all: [(&str, Markup); N]) -> Markup {
    html! { dl.facts { @for (label, value) in all { @if !value.0.is_empty() { div { dt { (label) } dd { (value) } } } } } }
}

fn failure(text: Option<&String>) -> Markup {
    html! { @if let Some(text) = text { pre.failure { (text) } } }
}
