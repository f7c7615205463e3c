//! Says what each path shows.

use std::collections::{BTreeMap, HashMap};
use std::str::FromStr;
use std::sync::Arc;

use axum::Json;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use favilla_status::Application;
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::json;

use crate::pages::{self, Listing, View};
use crate::{History, Live, api, prometheus};

/// Where a running application gives the doctor's report.
pub const REPORT_PATH: &str = "/api/favilla/doctor";

pub enum Site {
    Live(Arc<Live>),
    History(History),
    /// One page with a title and some tables.
    Plain(String, Box<dyn Fn() -> Vec<Listing> + Send + Sync>),
}

pub(crate) struct Request {
    pub path: Vec<String>,
    parameters: HashMap<String, String>,
}

/// A status with a message for the person.
pub(crate) type Refusal = (StatusCode, String);

pub(crate) fn not_found(what: &str) -> Refusal {
    (StatusCode::NOT_FOUND, format!("There is no such {what}."))
}

pub(crate) fn encoded(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(text, RESERVED).to_string()
}

impl Request {
    pub fn new(uri: &Uri, parameters: HashMap<String, String>) -> Self {
        let parts = uri.path().split('/').filter(|part| !part.is_empty());
        Self { path: parts.map(|part| percent_decode_str(part).decode_utf8_lossy().into()).collect(), parameters }
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    pub fn parsed<T: FromStr>(&self, name: &str) -> Result<Option<T>, Refusal> {
        let parse =
            |text: &str| text.parse().map_err(|_| (StatusCode::BAD_REQUEST, format!("{name} cannot be {text:?}.")));
        self.parameter(name).map(parse).transpose()
    }

    /// This page with some parameters changed, and without the token.
    pub fn link(&self, changes: &[(&str, &str)]) -> String {
        let own = self.parameters.iter().map(|(name, value)| (&**name, &**value)).filter(|(name, _)| *name != "token");
        let all = BTreeMap::from_iter(own.chain(changes.iter().copied()));
        let query = all.iter().map(|(name, value)| format!("{}={}", encoded(name), encoded(value))).join("&");
        let path = self.path.iter().map(|part| encoded(part)).join("/");
        format!("/{path}{}{query}", if query.is_empty() { "" } else { "?" })
    }
}

impl Site {
    pub(crate) fn get(&self, request: &Request) -> Response {
        let path = request.path.iter().map(String::as_str).collect_vec();
        self.route(&path, request).unwrap_or_else(IntoResponse::into_response)
    }

    fn route(&self, path: &[&str], request: &Request) -> Result<Response, Refusal> {
        Ok(match (self, path) {
            (Self::Plain(title, listings), []) => pages::plain(title, &listings()),
            (Self::Plain(..), _) => return Err(not_found("page")),
            (_, ["api", "v1", "version"]) => Json(json!({"spark": favilla_common::SPARK_VERSION})).into_response(),
            (Self::Live(live), path) => {
                let app = &*live.state();
                match path {
                    ["api", "v1", "applications"] => Json([api::application(&[app])]).into_response(),
                    ["api", "v1", "applications", id, rest @ ..] if *id == app.id => api::get(app, rest, request)?,
                    ["api", "v1", ..] => return Err(not_found("application")),
                    ["api", "favilla", "doctor"] => Json(favilla_doctor::diagnose(app, None)).into_response(),
                    ["metrics"] | ["metrics", "prometheus"] | ["metrics", "executors", "prometheus"] => {
                        prometheus::metrics(app).into_response()
                    }
                    path => View { app, root: String::new(), request, live: Some(live) }.page(path)?,
                }
            }
            (Self::History(history), []) => pages::applications(history, request)?,
            (Self::History(history), ["api", "v1", "applications"]) => {
                let all = history.list()?.logs.into_iter().map(|log| log.outline).collect_vec();
                api::applications(all.iter().map(|app| &**app), request)
            }
            (Self::History(history), ["api", "v1", "applications", id, rest @ ..]) => {
                let (app, rest) = history.open(id, rest)?;
                api::get(&app, rest, request)?
            }
            (Self::History(history), ["history", id, rest @ ..]) => {
                let (app, rest) = history.open(id, rest)?;
                View { app: &app, root: history_root(&app), request, live: None }.page(rest)?
            }
            (Self::History(_), _) => return Err(not_found("page")),
        })
    }

    pub(crate) fn post(&self, request: &Request) -> Response {
        let kill = || {
            let (Self::Live(live), true) = (self, request.path == ["jobs", "job", "kill"]) else {
                return Err(not_found("action"));
            };
            live.kill(request.parsed("id")?.ok_or_else(|| not_found("job"))?)?;
            Ok(Redirect::to("/jobs/"))
        };
        kill().into_response()
    }
}

pub(crate) fn history_root(app: &Application) -> String {
    [&app.id].into_iter().chain(&app.attempt).fold("/history".into(), |root, part| root + "/" + &encoded(part))
}
