//! Work that several queries each do for themselves.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use favilla_status::plan::Operator;
use favilla_status::units::duration;
use favilla_status::{Query, Stage};
use itertools::Itertools;

use crate::case::Case;
use crate::{Finding, text};

/// Reading the cache costs something too.
const SAVED_SHARE: f64 = 0.85;

/// One run of a part of a plan.
struct Run<'a> {
    query: &'a Query,
    top: &'a Operator,
}

pub(crate) fn repeated_subplans(case: &Case) -> Vec<Finding> {
    let (hasher, mut parts) = (RandomState::new(), HashMap::<u64, Vec<Run>>::new());
    for query in case.app.queries.values() {
        let mut shapes = vec![0; query.plan.operators.len()];
        for top in query.plan.operators.iter().rev() {
            let below = top.children.iter().map(|&child| shapes[child]).sorted().collect_vec();
            shapes[top.position] = match (identity(top), &below[..]) {
                (None, &[only]) => only,
                (identity, _) => hasher.hash_one((identity, below)),
            };
            if is_costly(top) && !query.plan.above(top).any(|above| above.name == "InMemoryTableScan") {
                parts.entry(shapes[top.position]).or_default().push(Run { query, top });
            }
        }
    }
    let repeated = parts.values().filter(|runs| runs.len() > 1).filter_map(|runs| finding(case, runs));
    // A repeated part's own parts are repeated too.
    let worst_first = repeated.sorted_by_key(|finding| (-finding.millis_at_stake, finding.evidence.clone()));
    worst_first.unique_by(|finding| finding.query).collect()
}

/// What makes an operator the same as another, whichever columns a query takes from it. `None` if it keeps the rows.
fn identity(operator: &Operator) -> Option<String> {
    let Operator { name, text, details, .. } = operator;
    Some(match &**name {
        "Project" | "Sort" | "Exchange" | "AQEShuffleRead" | "BroadcastExchange" | "ReusedExchange" => return None,
        _ if operator.is_file_scan() => {
            format!("{:?}", ["Location", "PartitionFilters"].map(|key| details.get(key).map(|own| text::plain(own))))
        }
        _ if operator.is_join() => format!("join {:?}", text::list_after(text, "[")),
        _ if name.ends_with("Aggregate") => format!("aggregate {:?}", text::list_after(text, "keys=[")),
        _ => text::plain(text),
    })
}

/// Reading a columnar file again costs about as much as reading a cache.
fn is_costly(operator: &Operator) -> bool {
    let format = operator.details.get("Format").map(|format| format.to_lowercase());
    let is_text = format.is_some_and(|format| ["csv", "json", "xml"].contains(&&*format));
    let is_grouping = operator.name.ends_with("Aggregate")
        && !operator.text.contains("partial_")
        && !operator.text.contains("keys=[]");
    is_text
        || is_grouping
        || operator.is_join()
        || ["Window", "Python", "InPandas"].iter().any(|own| operator.name.contains(own))
}

fn finding<'a>(case: &Case<'a>, runs: &[Run<'a>]) -> Option<Finding> {
    let stages = |Run { query, top }: &Run<'a>| -> Vec<&'a Stage> {
        let ran = |stage: &&Stage| query.plan.subtree(top).iter().any(|operator| operator.ran_in(stage));
        case.app.stages_of_query(query).filter(ran).collect()
    };
    let all = runs.iter().map(stages).filter(|stages| !stages.is_empty());
    let all = all.unique_by(|stages| stages.iter().map(|stage| stage.id).collect_vec()).collect_vec();
    let times = all.iter().map(|stages| stages.iter().map(|stage| case.cost(stage)).sum::<i64>()).collect_vec();
    let (total, longest) = (times.iter().sum::<i64>(), times.iter().max()?);
    let last = all.get(1)?.iter().max_by_key(|stage| stage.id)?;
    let queries = runs.iter().map(|run| run.query.id).dedup().take(10).join(", ");
    let evidence = [
        format!("It ran {} times, for {} in all, in the queries {queries}.", all.len(), duration(total)),
        text::quoted(&runs[0].top.text),
    ];
    let finding = Finding::new(
        "repeated-subplan",
        "The same rows are computed again and again",
        SAVED_SHARE * (total - longest) as f64,
    );
    Some(
        finding
            .at(case, last)
            .because(evidence)
            .fix("Call cache() on that DataFrame before the first action that uses it."),
    )
}
