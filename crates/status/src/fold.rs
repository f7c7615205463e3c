//! Applies events to an application's state. An event may name what is unknown: logs get compacted and cut.

use serde_json::Value;

use crate::event::{Event, JobChange, Rdd, StageInfo, TaskChange, TaskEnd};
use crate::{Application, Cache, Job, Millis, Query, Stage, State, Task};

/// What a running application keeps.
const RETAINED_JOBS: usize = 2000;
const RETAINED_QUERIES: usize = 1000;
const RETAINED_OPERATORS: usize = 20_000;
const RETAINED_TASKS: usize = 100_000;

/// From here a stage's quartiles take too long to leave to a page.
const MANY_TASKS: usize = 50_000;

const MAX_FAILURE_BYTES: usize = 500;

impl Application {
    /// Takes further lines of a running application's log, and forgets its oldest work if there is too much.
    pub fn follow(&mut self, lines: &str) {
        lines.lines().filter_map(|line| Event::parse(line, false).ok()).for_each(|event| self.apply(event));
        let mut has_forgotten = false;
        let mut operators: usize = self.queries.values().map(|query| query.plan.operators.len()).sum();
        while (self.queries.len() > RETAINED_QUERIES || operators > RETAINED_OPERATORS)
            && let Some(id) = self.queries.values().find(|query| query.completed.is_some()).map(|query| query.id)
        {
            operators -= self.queries.remove(&id).map_or(0, |query| query.plan.operators.len());
            has_forgotten = true;
        }
        while self.jobs.len() > RETAINED_JOBS
            && let Some(id) = self.jobs.values().find(|job| job.completed.is_some()).map(|job| job.id)
        {
            for stage in self.jobs.remove(&id).into_iter().flat_map(|job| job.stages) {
                let attempts = self.stages.extract_if((stage, 0)..=(stage, u32::MAX), |_, _| true);
                self.held_tasks -= attempts.map(|(_, stage)| stage.tasks.len()).sum::<usize>();
            }
            has_forgotten = true;
        }
        let mut ended = self.stages.values_mut().filter(|stage| stage.completed.is_some() && stage.running.is_empty());
        while self.held_tasks > RETAINED_TASKS
            && let Some(stage) = ended.next()
        {
            stage.quartiles();
            self.held_tasks -= std::mem::take(&mut stage.tasks).len();
            has_forgotten = true;
        }
        if self.caches.len() > RETAINED_QUERIES {
            self.caches.retain(|_, cache| !cache.is_released);
        }
        if has_forgotten && self.gaps.is_empty() {
            self.gaps.push("The oldest work has been forgotten. An event log keeps all of it.".into());
        }
    }

    pub(crate) fn apply(&mut self, event: Event) {
        match event {
            Event::Start(start) => {
                self.spark_version = start.spark_version.unwrap_or(std::mem::take(&mut self.spark_version));
                self.favilla_version = start.favilla_version.or(self.favilla_version.take());
                if let Some(name) = start.name {
                    (self.id, self.attempt) = (start.id.unwrap_or_default(), start.attempt);
                    (self.name, self.user, self.started) = (name, start.user, self.reach(start.time));
                }
            }
            Event::End(end) => self.ended = Some(self.reach(end.time)),
            Event::Environment(sections) => {
                let text = |(key, value): (String, Value)| {
                    let shown = favilla_events::unless_secret(&key, value.as_str().unwrap_or_default()).to_owned();
                    (key, shown)
                };
                let section = |(name, entries)| match entries {
                    Value::Object(entries) => Some((name, entries.into_iter().map(text).collect())),
                    _ => None,
                };
                self.environment = sections.into_iter().filter_map(section).collect();
            }
            Event::ExecutorAdded(change) => {
                let (added, executor) = (self.reach(change.time), self.executors.entry(change.id).or_default());
                (executor.host, executor.logs) = (change.info.host, change.info.logs);
                (executor.cores, executor.added) = (change.info.cores.into(), added);
            }
            Event::MemoryAdded(change) => {
                let (time, executor) = (self.reach(change.time), self.executors.entry(change.address.executor));
                let executor = executor.or_insert_with(|| crate::Executor { added: time, ..Default::default() });
                (executor.host, executor.port) = (change.address.host, change.address.port);
                executor.memory = change.memory.clamp(0, 1 << 48);
            }
            Event::ExecutorRemoved(change) => {
                let removal = (self.reach(change.time), change.reason.unwrap_or_default());
                self.executors.entry(change.id).or_default().removed = Some(removal);
            }
            Event::ExecutorExcluded(exclusion) => self.executors.entry(exclusion.id).or_default().is_excluded = true,
            Event::JobStart(change) => self.start_job(change),
            Event::JobEnd(change) => self.end_job(change),
            Event::StageSubmitted(change) => self.submit_stage(change.info),
            Event::StageCompleted(change) => self.complete_stage(change.info),
            Event::TaskStart(change) => self.change_task(change, false),
            Event::TaskEnd(change) => self.change_task(change, true),
            Event::QueryStart(change) => {
                let (id, submitted, plan_text, plan) =
                    (change.id, self.reach(change.time), change.plan_text, change.plan);
                let description = change.description.unwrap_or_default();
                self.queries.insert(id, Query { id, description, plan_text, plan, submitted, ..Query::default() });
            }
            Event::PlanRevised(change) => {
                if let Some(query) = self.queries.get_mut(&change.id) {
                    query.first_plan.get_or_insert(std::mem::replace(&mut query.plan, change.plan));
                    query.plan_text = change.plan_text;
                }
            }
            Event::QueryValues(change) => {
                self.queries
                    .get_mut(&change.id)
                    .into_iter()
                    .for_each(|query| query.values.extend(change.values.clone()));
            }
            Event::QueryEnd(change) => {
                let time = self.reach(change.time);
                if let Some(query) = self.queries.get_mut(&change.id) {
                    (query.completed, query.failure) = (Some(time), change.failure.filter(|text| !text.is_empty()));
                }
            }
            Event::Cached(rdd) => self.add_cache(rdd),
            Event::Uncached(rdd) => self.caches.get_mut(&rdd.id).into_iter().for_each(|cache| cache.is_released = true),
            Event::Other => {}
        }
    }

    /// Moves the clock on to `time`, and gives that.
    pub fn reach(&mut self, time: Millis) -> Millis {
        self.clock = self.clock.max(time);
        time
    }

    fn start_job(&mut self, JobChange { id, submitted, stages, properties, .. }: JobChange) {
        let properties = properties.unwrap_or_default();
        let job = Job {
            id,
            name: stages.iter().max_by_key(|stage| stage.id).map(|stage| stage.name.clone()).unwrap_or_default(),
            description: properties.description,
            call_site: properties.call_site,
            group: properties.group,
            query: properties.query.and_then(|query| query.parse().ok()),
            stages: stages.iter().map(|stage| stage.id).collect(),
            planned_tasks: stages.iter().filter(|stage| stage.completed == 0).map(|own| i64::from(own.tasks)).sum(),
            submitted: self.reach(submitted),
            state: State::Running,
            ..Job::default()
        };
        job.query.and_then(|query| self.queries.get_mut(&query)).into_iter().for_each(|query| query.jobs.push(id));
        self.jobs.insert(id, job);
        for info in stages {
            self.stages.entry((info.id, info.attempt)).or_insert_with(|| Stage::of(&info));
        }
    }

    fn end_job(&mut self, JobChange { id, completed, result, .. }: JobChange) {
        let completed = self.reach(completed);
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.state = if result.result == "JobSucceeded" { State::Succeeded } else { State::Failed };
        (job.completed, job.failure) = (Some(completed), result.exception.message);
        for &stage in &job.stages {
            let attempts = self.stages.range_mut((stage, 0)..=(stage, u32::MAX)).map(|(_, stage)| stage);
            attempts.filter(|stage| stage.state == State::Pending).for_each(|stage| stage.state = State::Skipped);
        }
    }

    fn submit_stage(&mut self, mut info: StageInfo) {
        // Spark submits a stage that has no task to run without a time.
        let submitted = Some(self.reach(info.submitted)).filter(|time| *time > 0);
        let mut running = self.jobs.values().rev().filter(|job| job.completed.is_none());
        let job = running.find(|job| job.stages.contains(&info.id)).map(|job| job.id);
        let mut stage = Stage { submitted, job, state: State::Running, ..Stage::of(&info) };
        for rdd in info.rdds.drain(..).filter(|rdd| rdd.level.in_memory || rdd.level.on_disk) {
            stage.caches.push(rdd.id);
            self.add_cache(rdd);
        }
        self.held_tasks -= self.stages.insert((info.id, info.attempt), stage).map_or(0, |old| old.tasks.len());
    }

    fn complete_stage(&mut self, info: StageInfo) {
        let completed = self.reach(info.completed).max(info.submitted);
        let stage = self.stages.entry((info.id, info.attempt)).or_insert_with(|| Stage::of(&info));
        stage.state = match (&info.failure, info.submitted) {
            (Some(_), _) => State::Failed,
            (None, 0) => State::Skipped,
            (None, _) => State::Succeeded,
        };
        (stage.submitted, stage.completed) = (Some(info.submitted).filter(|time| *time > 0), Some(completed));
        (stage.failure, stage.parents, stage.hot_key) = (info.failure, info.parents, info.hot_key);
        let counters = info.counters.iter().filter(|counter| counter.kind.as_deref() == Some("sql"));
        let values = counters.filter_map(|counter| Some((counter.id, counter.value.as_str()?.parse::<i64>().ok()?)));
        stage.counted = values.clone().map(|(id, _)| id).collect();
        stage.counted.sort_unstable();
        if stage.tasks.len() >= MANY_TASKS {
            stage.tasks.shrink_to_fit();
            stage.quartiles();
        }
        let query = stage.job.and_then(|job| self.queries.get_mut(&self.jobs.get(&job)?.query?));
        query.into_iter().for_each(|query| query.values.extend(values.clone()));
    }

    fn change_task(&mut self, TaskChange { stage, stage_attempt, info, end, metrics }: TaskChange, has_ended: bool) {
        self.reach(info.launched.max(info.finished));
        let Some(stage) = self.stages.get_mut(&(stage, stage_attempt)) else { return };
        let entry = self.executors.entry(info.executor);
        let (place, executor) = (entry.index() as u32, entry.or_default());
        if executor.host.is_empty() {
            executor.host = info.host;
        }
        let task = Task {
            id: info.id,
            index: info.index,
            attempt: info.attempt,
            executor: place,
            locality: info.locality.0,
            is_speculative: info.is_speculative,
            launched: info.launched,
            finished: has_ended.then_some(info.finished),
            result_wait: if info.result_asked > 0 { (info.finished - info.result_asked).max(0) } else { 0 },
            state: if has_ended { end.state() } else { State::Running },
            is_lost: ["ExecutorLostFailure", "FetchFailed", "Resubmitted"].contains(&&*end.reason),
            failure: (has_ended && end.state() != State::Succeeded).then(|| end.describe().into()),
            metrics: metrics.unwrap_or_default(),
        };
        let earlier = stage.running.remove(&task.id);
        for tally in [&mut stage.tally, &mut executor.tally] {
            if has_ended {
                tally.end(&task, earlier.is_some());
            } else if earlier.is_none() {
                tally.running += 1;
            }
        }
        stage.quartiles.take();
        stage.running.extend((!has_ended).then_some((task.id, earlier.unwrap_or(stage.tasks.len()))));
        match earlier {
            Some(place) => stage.tasks[place] = task,
            None => {
                stage.tasks.push(task);
                self.held_tasks += 1;
            }
        }
    }

    fn add_cache(&mut self, Rdd { id, name, level, partitions, rows, bytes }: Rdd) {
        let (in_memory, on_disk, partitions) = (level.in_memory, level.on_disk, partitions.into());
        self.caches.insert(id, Cache { name, in_memory, on_disk, partitions, rows, bytes, is_released: false });
    }
}

impl Stage {
    fn of(info: &StageInfo) -> Self {
        let (name, details, parents) = (info.name.clone(), info.details.clone(), info.parents.clone());
        let planned_tasks = info.tasks.into();
        Self { id: info.id, attempt: info.attempt, name, details, parents, planned_tasks, ..Self::default() }
    }
}

impl TaskEnd {
    fn state(&self) -> State {
        match &*self.reason {
            "Success" => State::Succeeded,
            "TaskKilled" | "TaskCommitDenied" => State::Killed,
            _ => State::Failed,
        }
    }

    fn describe(&self) -> String {
        let causes = [&self.description, &self.message, &self.kill_reason, &self.loss_reason];
        match causes.into_iter().flatten().next() {
            Some(cause) => format!("{}: {}", self.reason, &cause[..cause.floor_char_boundary(MAX_FAILURE_BYTES)]),
            None => self.reason.clone(),
        }
    }
}
