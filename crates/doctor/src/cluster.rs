//! Hosts that are slow, and work that was lost.

use std::collections::{BTreeMap, HashSet};

use favilla_status::units::{count, duration};
use favilla_status::{Stage, State, Task};
use itertools::Itertools;

use crate::Finding;
use crate::case::Case;

/// A host is slow if its median task takes this many times as long for each row as the other hosts' does.
const SLOWER: f64 = 2.0;
const LEAST_TASKS: usize = 3;

pub(crate) fn slow_hosts(case: &Case) -> Vec<Finding> {
    let executors = &case.app.executors;
    // Executors that share one host can still differ, as a throttled container does.
    let has_hosts = !executors.values().filter(|own| own.cores > 0).map(|own| &own.host).all_equal();
    let name = |(id, executor): (_, &favilla_status::Executor)| match has_hosts {
        true => format!("The host {}", executor.host),
        false => format!("Executor {id}"),
    };
    let names = executors.iter().map(name).collect_vec();
    let stages = case.stages().filter(|stage| case.app.executors_during(stage).count() > 1);
    stages.filter_map(|stage| slow_host(case, stage, &names)).collect()
}

fn slow_host(case: &Case, stage: &Stage, names: &[String]) -> Option<Finding> {
    let mut hosts = BTreeMap::<_, Vec<&Task>>::new();
    // A task that got none of the rows has no pace.
    let has_pace = |task: &&Task| task.metrics.read_rows() > 0 || stage.tally.metrics.read_rows() == 0;
    for (executor, tasks) in stage.succeeded().filter(has_pace).into_group_map_by(|task| task.executor) {
        hosts.entry(&names[executor as usize]).or_default().extend(tasks);
    }
    let median = |mut values: Vec<f64>| {
        let middle = values.len().checked_sub(1)? / 2;
        Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
    };
    let pace = |task: &&Task| task.duration() as f64 / task.metrics.read_rows().max(1) as f64;
    let paces = hosts.iter().filter(|(_, tasks)| tasks.len() >= LEAST_TASKS);
    let paces = paces.filter_map(|(name, tasks)| Some((median(tasks.iter().map(pace).collect())?, name, tasks)));
    let mut paces = paces.sorted_by(|a, b| b.0.total_cmp(&a.0));
    let (slowest, name, tasks) = paces.next()?;
    let factor = Some(slowest / median(paces.map(|(pace, ..)| pace).collect())?)
        .filter(|own| (SLOWER..f64::MAX).contains(own))?;
    let time: i64 = tasks.iter().map(|task| task.duration()).sum();
    let longest = tasks.iter().map(|task| task.duration()).max()?;
    let stake = (1.0 - 1.0 / factor) * (time / case.slots(stage)).max(longest) as f64;
    let evidence = format!("Its {} tasks took {factor:.1} times as long for each row as the others' did.", tasks.len());
    Some(
        Finding::new("slow-host", format_args!("{name} is slower than the others"), stake)
            .at(case, stage)
            .because([evidence])
            .fix(
                "Check its CPU, disks and network, and what else runs there. Until then, spark.speculation=true runs \
         copies of its slow tasks elsewhere.",
            ),
    )
}

pub(crate) fn failures(case: &Case) -> Vec<Finding> {
    let troubled = case.stages().filter(|stage| stage.tally.failed > 0 || stage.attempt > 0).collect_vec();
    let failed = |is_lost: bool| {
        let tasks = troubled.iter().flat_map(|&stage| stage.tasks.iter().map(move |task| (stage, task)));
        tasks.filter(|(_, task)| task.state == State::Failed && task.is_lost == is_lost).collect_vec()
    };
    [lost(case, &troubled, &failed(true)), retried(case, &failed(false))].into_iter().flatten().collect()
}

fn wasted(case: &Case, tasks: &[(&Stage, &Task)]) -> f64 {
    let stages = tasks.iter().chunk_by(|(stage, _)| (stage.id, stage.attempt));
    let of_stage = |tasks: Vec<&(&Stage, &Task)>| {
        let time: i64 = tasks.iter().map(|(_, task)| task.duration()).sum();
        (time / case.slots(tasks[0].0).min(tasks.len() as i64)) as f64
    };
    stages.into_iter().map(|(_, tasks)| of_stage(tasks.collect())).sum()
}

fn lost(case: &Case, troubled: &[&Stage], tasks: &[(&Stage, &Task)]) -> Option<Finding> {
    let (first, _) = tasks.first()?;
    let removed = case.app.executors.iter().filter_map(|(id, own)| Some((id, own, own.removed.as_ref()?)));
    // Those that were given back when idle cost nothing.
    let busy: HashSet<_> = tasks.iter().map(|(_, task)| task.executor as usize).collect();
    let was_lost = |id: &String, reason: &String| {
        case.app.executors.get_index_of(id).is_some_and(|place| busy.contains(&place))
            || !reason.contains("idle") && !reason.contains("by driver")
    };
    let removed = removed.filter(|(id, _, (_, reason))| was_lost(id, reason)).take(5);
    let removed =
        removed.map(|(id, own, (_, reason))| format!("Executor {id} on {}: {}", own.host, crate::text::quoted(reason)));
    let again: i64 = troubled.iter().filter(|stage| stage.attempt > 0).map(|stage| case.cost(stage)).sum();
    let evidence =
        format!("Lost tasks: {}. Stages that ran again took {}.", count(tasks.len() as i64), duration(again));
    let finding = Finding::new(
        "lost-executor",
        "Executors were lost, and their work done again",
        wasted(case, tasks) + again as f64,
    );
    Some(finding.at(case, first).because(removed).because([evidence]).fix(
        "Read the executor's log. Exit code 137 or signal 9 usually means memory: raise spark.executor.memory or \
         spark.executor.memoryOverhead. On preemptible hosts, a shuffle service keeps their output.",
    ))
}

fn retried(case: &Case, tasks: &[(&Stage, &Task)]) -> Option<Finding> {
    let (stage, task) = tasks.iter().max_by_key(|(_, task)| task.duration())?;
    let evidence =
        [format!("Failed attempts: {}.", count(tasks.len() as i64)), crate::text::quoted(task.failure.as_ref()?)];
    let finding =
        Finding::new("task-failures", "Tasks failed, and their time was lost", wasted(case, tasks)).at(case, stage);
    Some(
        finding
            .because(evidence)
            .fix("Remove the cause of that error. Each attempt starts its partition from the beginning."),
    )
}
