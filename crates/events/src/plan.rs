//! A query's plan and the metrics of its operators, as Spark's SQL events have them.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::Redaction;
use crate::metrics::{MILLIS, Work};

/// Describes a plan. It runs on the events' thread, so that no query waits for it.
pub type Describe = Box<dyn FnOnce(&Redaction) -> PlanInfo + Send>;

pub struct PlanInfo {
    pub name: String,
    pub text: String,
    pub details: Vec<(String, String)>,
    /// The number under which tasks count its work.
    pub operator: Option<u32>,
    pub files: Option<ScannedFiles>,
    pub children: Vec<PlanInfo>,
}

pub struct ScannedFiles {
    pub count: usize,
    pub bytes: u64,
    /// The folders with different partition values, if the table has any.
    pub partitions: Option<usize>,
}

#[derive(Clone, Copy)]
enum Counter {
    Rows,
    Time,
    Files,
    Bytes,
    Partitions,
}

impl Counter {
    /// The name, and the type that tells Spark how to show it.
    fn in_log(self) -> (&'static str, &'static str) {
        match self {
            Self::Rows => ("number of output rows", "sum"),
            Self::Time => ("operator time", "timing"),
            Self::Files => ("number of files read", "sum"),
            Self::Bytes => ("size of files read", "size"),
            Self::Partitions => ("number of partitions read", "sum"),
        }
    }

    /// Unique in the application.
    fn id(self, query: u64, operator: u32) -> u64 {
        query << 28 | u64::from(operator) << 3 | self as u64
    }
}

impl PlanInfo {
    /// Adds the values that are known before the query runs to `known`.
    pub(crate) fn to_json(&self, query: u64, known: &mut Vec<(u64, u64)>) -> Value {
        let mut metrics = Vec::new();
        if let Some(operator) = self.operator {
            let files = self.files.iter().flat_map(|files| {
                let partitions = files.partitions.map(|count| (Counter::Partitions, count as u64));
                [(Counter::Files, files.count as u64), (Counter::Bytes, files.bytes)].into_iter().chain(partitions)
            });
            known.extend(files.clone().map(|(counter, value)| (counter.id(query, operator), value)));
            for counter in [Counter::Rows, Counter::Time].into_iter().chain(files.map(|(counter, _)| counter)) {
                let (name, kind) = counter.in_log();
                metrics.push(json!({"name": name, "accumulatorId": counter.id(query, operator), "metricType": kind}));
            }
        }
        let details: Map<_, _> = self.details.iter().map(|(key, text)| (key.clone(), text.as_str().into())).collect();
        let mut node = json!({"nodeName": self.name, "simpleString": self.text});
        // The macro would copy the subtree at each level.
        node["children"] = self.children.iter().map(|child| child.to_json(query, known)).collect();
        (node["metadata"], node["metrics"]) = (details.into(), metrics.into());
        node
    }

    pub(crate) fn write_tree(&self, depth: usize, text: &mut String) {
        let branch = if depth == 0 { String::new() } else { "   ".repeat(depth - 1) + "+- " };
        text.extend([&branch, &self.text, "\n"]);
        self.children.iter().for_each(|child| child.write_tree(depth + 1, text));
    }
}

/// The id, the name and the value of each metric.
pub(crate) fn values(query: u64, work: &BTreeMap<u32, Work>) -> impl Iterator<Item = (u64, &'static str, u64)> {
    work.iter().flat_map(move |(&operator, work)| {
        [(Counter::Rows, work.rows), (Counter::Time, work.nanos / MILLIS)]
            .map(|(counter, value)| (counter.id(query, operator), counter.in_log().0, value))
    })
}
