//! The endpoints of queries.

use favilla_status::plan::Operator;
use favilla_status::{Application, Query, State};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{present, time};
use crate::routes::{Refusal, Request, not_found};

pub(super) fn get(app: &Application, path: &[&str], request: &Request) -> Result<Value, Refusal> {
    let (has_nodes, has_text) = (request.parsed("details")?, request.parsed("planDescription")?);
    let described = |own| query(app, own, has_nodes.unwrap_or(true), has_text.unwrap_or(true));
    match path {
        [] => {
            let (offset, length) = (request.parsed("offset")?.unwrap_or(0), request.parsed("length")?.unwrap_or(20));
            Ok(app.queries.values().skip(offset).take(length).map(described).collect())
        }
        [id] => id.parse().ok().and_then(|id| app.queries.get(&id)).map(described).ok_or_else(|| not_found("query")),
        _ => Err(not_found("endpoint")),
    }
}

fn query(app: &Application, query: &Query, has_nodes: bool, has_text: bool) -> Value {
    let jobs =
        |state| query.jobs.iter().filter(|id| app.jobs.get(id).is_some_and(|job| job.state == state)).collect_vec();
    let status = match query.state() {
        State::Running => "RUNNING",
        State::Succeeded => "COMPLETED",
        _ => "FAILED",
    };
    let operators = if has_nodes { &query.plan.operators[..] } else { &[] };
    let node = |operator: &Operator| {
        let metrics = query.shown_metrics(operator).map(|(name, value)| json!({"name": name, "value": value}));
        json!({"nodeId": operator.position, "nodeName": operator.name, "metrics": metrics.collect_vec()})
    };
    let edges = operators.iter().filter_map(|own| Some(json!({"fromId": own.position, "toId": own.parent?})));
    present(json!({
        "id": query.id, "status": status, "description": query.description,
        "planDescription": if has_text { &query.plan_text } else { "" }, "submissionTime": time(query.submitted),
        "duration": app.span(query.submitted, query.completed), "runningJobIds": jobs(State::Running),
        "successJobIds": jobs(State::Succeeded), "failedJobIds": jobs(State::Failed), "errorMessage": query.failure,
        "nodes": operators.iter().rev().map(node).collect_vec(), "edges": edges.collect_vec(),
    }))
}
