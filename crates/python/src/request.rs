//! Describes an operator's calls to its workers.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use favilla_common::errors::internal;
use favilla_common::settings::TIME_ZONE;
use favilla_common::{Config, DataType, Field, Result, type_json};
use favilla_operators::stages::Attempt;
use favilla_plan::{Convention, Expr, PythonFunction};
use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::depot;
use crate::settings::{ARCHIVES, ARTIFACTS};

/// The settings that workers read start with one of these. Others may hold credentials.
const SHARED_SETTINGS: [&str; 4] = [
    "spark.sql.execution.",
    "spark.sql.legacy.execution.",
    "spark.sql.session.timeZone",
    "spark.favilla.localProperty.",
];

/// The calls as steps, each of which reads inputs and the results of earlier steps.
#[derive(Default)]
pub struct Request {
    /// What the engine computes and sends.
    pub inputs: Vec<Expr>,
    pub pickles: Vec<Arc<[u8]>>,
    /// Whether some function sees the Arrow arrays themselves.
    shows_arrow: bool,
    steps: Vec<Json>,
    results: Vec<Json>,
    sources: HashMap<Expr, Json>,
    description: Json,
}

impl Request {
    pub fn new(calls: &[Expr], batch_bytes: usize, config: &Config) -> Self {
        let mut request = Self::default();
        request.results = calls.iter().map(|call| request.source(call)).collect();
        let is_shared = |(key, _): &(&str, &str)| SHARED_SETTINGS.iter().any(|prefix| key.starts_with(prefix));
        request.description = json!({
            "inputs": type_json::to_json(&DataType::structure(request.fields())),
            "steps": request.steps,
            "results": request.results,
            "settings": config.iter().filter(is_shared).collect::<BTreeMap<_, _>>(),
            "files": files(config),
            "batch_bytes": batch_bytes,
        });
        request
    }

    pub fn fields(&self) -> Vec<Field> {
        let field = |(at, input): (usize, &Expr)| Field::new(format!("_{at}"), input.data_type().clone(), true);
        self.inputs.iter().enumerate().map(field).collect()
    }

    /// The zone that timestamps are labelled with.
    pub fn zone(&self, config: &Config) -> String {
        if self.shows_arrow { config.get(TIME_ZONE) } else { "UTC".into() }
    }

    pub fn for_task(&self, partition: usize) -> Result<Vec<u8>> {
        let Attempt { stage, number, id } = Attempt::current();
        let context = json!({"partitionId": partition, "stageId": stage, "attemptNumber": number, "taskAttemptId": id});
        serde_json::to_vec(&(&self.description, context)).map_err(internal)
    }

    /// Where the worker finds the value of `expr`: the number of an input, or the complement of that of a step.
    fn source(&mut self, expr: &Expr) -> Json {
        if let Some(known) = self.sources.get(expr) {
            return known.clone();
        }
        let source = if let Some(call) = expr.as_python() {
            let PythonFunction { name, pickle, version, convention, iterates, .. } = &*call.function;
            let args = expr.args().iter().map(|arg| self.source(arg)).collect_vec();
            self.pickles.extend(pickle.inline.clone());
            self.shows_arrow |= *convention == Convention::Arrow;
            // Within a struct, a type keeps its collations.
            let returns = type_json::to_json(&DataType::structure([Field::new("_0", expr.data_type().clone(), true)]));
            self.steps.push(json!({
                "name": name, "stored": pickle.inline.is_none().then_some(&pickle.name), "version": version,
                "convention": convention, "iterates": iterates, "role": call.role, "names": call.names,
                "args": args, "returns": returns,
            }));
            json!(-(self.steps.len() as i64))
        } else {
            self.inputs.push(expr.clone());
            json!(self.inputs.len() - 1)
        };
        // Only a call has an identity that says whether two uses are the same evaluation.
        if expr.is_deterministic() || expr.as_python().is_some() {
            self.sources.insert(expr.clone(), source.clone());
        }
        source
    }
}

/// The files that a query's functions see.
pub fn files(config: &Config) -> Json {
    json!({
        "files": config.explicit("spark.files"),
        "python_files": config.explicit("spark.submit.pyFiles"),
        "archives": config.get(ARCHIVES),
        "artifacts": config.explicit(ARTIFACTS),
        "on_executor": depot::is_on_executor(),
    })
}
