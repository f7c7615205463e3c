//! One task that got far more rows than the others of its stage.

use favilla_status::plan::Operator;
use favilla_status::units::{bytes, count, duration, percent};
use favilla_status::{Application, Metric, Millis, Query, Stage, State, Task};
use itertools::Itertools;

use crate::case::Case;
use crate::{Finding, joins, text};

/// How many times the usual task's time and rows the slowest must have.
const TIME_FACTOR: i64 = 2;
const ROW_FACTOR: i64 = 3;

/// A key with less of the rows is not the cause.
const HOT_SHARE: f64 = 0.05;

/// A stage's slowest task, against the median of the others.
pub(crate) struct Imbalance<'a> {
    task: &'a Task,
    time: Millis,
    usual_time: Millis,
    usual_rows: i64,
    pub excess: Millis,
    /// Its files are uneven, and no key is to blame.
    pub reads_files: bool,
}

fn rows(task: &Task) -> i64 {
    task.metrics.read_rows().max(task.metrics.written_rows())
}

impl<'a> Imbalance<'a> {
    pub fn of(app: &Application, stage: &'a Stage) -> Option<Self> {
        let time = |task: &Task| app.span(task.launched, task.finished);
        let counts = |task: &&Task| matches!(task.state, State::Succeeded | State::Running);
        let task = stage.tasks.iter().filter(counts).max_by_key(|task| time(task))?;
        let median = |measure: &dyn Fn(&Task) -> i64| {
            let mut others = stage.succeeded().filter(|other| other.id != task.id).map(measure).collect_vec();
            let middle = others.len().checked_sub(1)? / 2;
            Some(*others.select_nth_unstable(middle).1)
        };
        let (time, usual_time) = (time(task), median(&Task::duration)?);
        if time < TIME_FACTOR * usual_time {
            return None;
        }
        // A task that is still running has reported no rows. One that reads the same as the others is slow for
        // another reason, such as a JVM that is warming up.
        let usual_rows = median(&rows)?;
        let is_last_one = task.state == State::Running && stage.tally.succeeded + 1 >= stage.planned_tasks;
        let has_more = rows(task) > ROW_FACTOR * usual_rows
            || task.metrics.read_bytes() > ROW_FACTOR * median(&|task| task.metrics.read_bytes())?;
        let reads_files = stage.metric(Metric::ShuffleReadRows) == 0;
        (has_more || is_last_one).then_some(Self {
            task,
            time,
            usual_time,
            usual_rows,
            excess: time - usual_time,
            reads_files,
        })
    }
}

pub(crate) fn skew(case: &Case) -> Vec<Finding> {
    case.stages().filter_map(|stage| Some(finding(case, stage, case.imbalance(stage)?))).collect()
}

fn finding<'a>(case: &Case<'a>, stage: &'a Stage, imbalance: &Imbalance) -> Finding {
    let &Imbalance { task, time, usual_time, usual_rows, excess, reads_files } = imbalance;
    // Even files leave the same work for the same cores. Splitting a hot key also makes its sort or its table cheaper.
    let excess = if reads_files { excess.min(time - stage.tally.time / case.slots(stage)).max(0) } else { excess };
    let (time, usual_time, read) = (duration(time), duration(usual_time), bytes(task.metrics.read_bytes()));
    let mut evidence = vec![format!("Task {} took {time}, and the median of the others {usual_time}.", task.index)];
    if task.state == State::Succeeded {
        evidence.push(format!("It had {} rows ({read} read), against {}.", count(rows(task)), count(usual_rows)));
    }
    let (query, operators) = (case.app.query_of(stage), case.app.operators_of(stage).collect_vec());
    evidence.extend(query.filter(|_| !reads_files).into_iter().flat_map(|query| keys(case, query, stage, &operators)));
    // A broadcast would do away with the shuffle as well.
    let broadcast =
        query.and_then(|query| operators.iter().find_map(|join| joins::missed_broadcast(case, query, join)));
    let has = |name: &str| operators.iter().any(|operator| operator.name.contains(name));
    let fix = match &broadcast {
        Some(missed) => &missed.fix,
        None if reads_files => {
            "Make the input even: split the largest file, store it in a format that can be split (gzip cannot), \
             or call repartition() right after reading."
        }
        None if has("Join") => {
            "Filter out the hot key if it is NULL or a placeholder. Otherwise turn on \
             spark.sql.adaptive.skewJoin.enabled, or salt it: add a random number to the key on the large side, \
             and repeat the other side's rows for each number."
        }
        None if has("Window") => {
            "Partition the window by a finer key, or compute it for the hot key as an aggregate and join that back."
        }
        None => {
            "Group or repartition by a finer key: add a random salt, aggregate, and then aggregate again without it."
        }
    };
    let saved = broadcast.as_ref().map_or(0, |missed| missed.millis_at_stake);
    let finding = Finding::new("skew", "One task has far more data than the others", (excess + saved) as f64);
    finding.at(case, stage).because(evidence).fix(fix)
}

/// What is known of the keys of the largest shuffle that the stage read.
fn keys<'a>(case: &Case<'a>, query: &'a Query, stage: &Stage, operators: &[&'a Operator]) -> Vec<String> {
    let shuffles = operators.iter().flat_map(|operator| case.shuffles_below(query, operator));
    let written = shuffles.filter_map(|shuffle| Some((shuffle, case.writer_of(query, shuffle)?)));
    let earlier = written.filter(|(_, writer)| writer.id != stage.id);
    let Some((shuffle, writer)) = earlier.max_by_key(|(_, writer)| writer.metric(Metric::ShuffleWriteRows)) else {
        return vec![];
    };
    let keys = text::shuffle_keys(shuffle);
    if keys.is_empty() {
        return vec![];
    }
    let hottest = writer.hot_key.filter(|key| key.share >= HOT_SHARE).map(|key| {
        format!(
            " The hottest has {} of them, and is {}NULL.",
            percent(key.share),
            if key.is_null { "" } else { "not " }
        )
    });
    let column = |key: &String| match key.chars().all(|own| own.is_alphanumeric() || own == '_') || key.contains('(') {
        true => key.clone(),
        false => format!("`{}`", key.replace('`', "``")),
    };
    let columns = keys.iter().map(column).join(", ");
    vec![
        format!("The rows are shuffled by the key {columns}.{}", hottest.unwrap_or_default()),
        format!("To list the hot keys: SELECT {columns}, count(*) n FROM input GROUP BY ALL ORDER BY n DESC LIMIT 10"),
    ]
}
