//! A query's tree of operators.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::Error;
use serde_json::value::RawValue;

use crate::Stage;

const MAX_DEPTH: usize = 1000;

/// The root comes first, and each operator is followed by all that are below it.
#[derive(Default)]
pub struct Plan {
    pub operators: Vec<Operator>,
}

pub struct Operator {
    pub position: usize,
    pub name: String,
    pub text: String,
    pub details: BTreeMap<String, String>,
    pub metrics: Vec<OperatorMetric>,
    pub parent: Option<usize>,
    pub children: Vec<usize>,
}

#[derive(Deserialize)]
pub struct OperatorMetric {
    pub name: String,
    #[serde(rename = "accumulatorId")]
    pub id: u64,
    /// `sum`, `size`, `timing`, `nsTiming` or `average`.
    #[serde(rename = "metricType")]
    pub kind: String,
}

/// Its children stay text, because a plan can be nested deeper than the JSON parser goes.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node<'a> {
    node_name: String,
    simple_string: String,
    #[serde(borrow)]
    children: Vec<&'a RawValue>,
    #[serde(default)]
    metadata: BTreeMap<String, String>,
    #[serde(default)]
    metrics: Vec<OperatorMetric>,
}

impl Plan {
    pub(crate) fn parse(root: &RawValue) -> serde_json::Result<Self> {
        let (mut operators, mut pending) = (Vec::<Operator>::new(), vec![(root, None::<usize>, 0)]);
        while let Some((text, mut parent, depth)) = pending.pop() {
            if depth > MAX_DEPTH {
                return Err(Error::custom(format_args!("its plan is more than {MAX_DEPTH} operators deep")));
            }
            let Node { node_name, simple_string: text, children, metadata: details, metrics } =
                serde_json::from_str(text.get())?;
            let name = node_name.trim().to_owned();
            let only_wraps = name.starts_with("WholeStageCodegen")
                || name.ends_with("QueryStage")
                || ["InputAdapter", "ColumnarToRow", "AdaptiveSparkPlan"].contains(&&*name);
            if !only_wraps || (children.len() != 1 && parent.is_none()) {
                let position = operators.len();
                parent.iter().for_each(|&parent| operators[parent].children.push(position));
                operators.push(Operator { position, name, text, details, metrics, parent, children: vec![] });
                parent = Some(position);
            }
            pending.extend(children.into_iter().rev().map(|child| (child, parent, depth + 1)));
        }
        Ok(Self { operators })
    }

    pub fn children<'a>(&'a self, operator: &'a Operator) -> impl Iterator<Item = &'a Operator> {
        operator.children.iter().map(|&child| &self.operators[child])
    }

    /// From the parent to the root.
    pub fn above<'a>(&'a self, operator: &'a Operator) -> impl Iterator<Item = &'a Operator> {
        std::iter::successors(Some(operator), |below| Some(&self.operators[below.parent?])).skip(1)
    }

    /// The operator and all below it.
    pub fn subtree(&self, operator: &Operator) -> &[Operator] {
        let lasts = std::iter::successors(Some(operator.position), |&own| self.operators[own].children.last().copied());
        &self.operators[operator.position..=lasts.last().unwrap_or(operator.position)]
    }
}

impl Operator {
    pub fn ran_in(&self, stage: &Stage) -> bool {
        self.metrics.iter().any(|metric| stage.counted.binary_search(&metric.id).is_ok())
    }

    pub fn is_join(&self) -> bool {
        self.name.contains("Join") || self.name == "CartesianProduct"
    }

    pub fn is_shuffle(&self) -> bool {
        self.name == "Exchange"
    }

    pub fn is_file_scan(&self) -> bool {
        self.details.contains_key("Location")
    }
}
