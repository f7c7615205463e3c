//! An executor process: does what its driver says until the connection ends.

mod copies;
mod task;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use favilla_common::config::Memory;
use favilla_common::errors::internal;
use favilla_common::settings::{LOCAL_DIR, SHUFFLE_SERVICE};
use favilla_common::{Config, Result};
use favilla_deploy::ExecutorLaunch;
use favilla_deploy::settings::{EXECUTOR_MEMORY, EXECUTOR_OVERHEAD};
use favilla_deploy::worker::log_tail;
use favilla_events::meter;
use favilla_events::notice::Notices;
use favilla_link::{Credentials, Receiver, Sender};
use favilla_operators::stages::Attempt;
use favilla_planner::{Compute, Limits, QueryControl};
use favilla_shuffle::{Home, Portion, Reader, Service};
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use self::copies::Copies;
use self::task::Stage;
use crate::errors::input_missing;
use crate::protocol::{AttemptId, Blob, StageId, ToDriver, ToExecutor};

/// The driver and the worker decide when an executor is lost, by the application's own timeout, and end it.
const PATIENCE: Duration = Duration::from_secs(24 * 3600);

const LOG_TAIL_BYTES: i64 = 256 << 10;

struct Executor {
    driver: Sender<ToDriver>,
    config: Config,
    home: Home,
    compute: Compute,
    reader: Arc<Reader>,
    copies: Copies,
    log: Option<PathBuf>,
    running: Mutex<HashMap<AttemptId, CancellationToken>>,
    requests: AtomicU64,
    locating: Mutex<HashMap<u64, oneshot::Sender<Option<Vec<Portion>>>>>,
    fetching: Mutex<HashMap<u64, oneshot::Sender<Option<Blob>>>>,
}

/// Returns when the driver lets go of this executor, or on `stop`.
pub fn run_executor(launch: ExecutorLaunch, stop: impl Future<Output = ()> + Send + 'static) -> Result<()> {
    let runtime = crate::io_runtime()?;
    let work = runtime.spawn(async move {
        tokio::select! {
            outcome = serve(launch) => outcome,
            () = stop => Ok(()),
        }
    });
    let outcome = runtime.block_on(work).map_err(internal);
    runtime.shutdown_background();
    outcome?
}

async fn serve(launch: ExecutorLaunch) -> Result<()> {
    let credentials = Credentials::new(&launch.secret)?;
    let (driver, mut orders) = favilla_link::connect(&launch.driver, &credentials, PATIENCE).await?;
    driver.send(ToDriver::Hello { id: launch.id });
    let mut config = welcome(&mut orders).await?;
    favilla_telemetry::configure(&config);
    config.set(LOCAL_DIR.key(), &launch.local_folders.iter().map(|folder| folder.display()).join(","))?;
    let mut home = launch.shuffle;
    let mut _own_service = None;
    if !config.get(SHUFFLE_SERVICE) {
        let service = Service::start(home.root.clone(), launch.bind, 0, &credentials).await?;
        let host = home.server.rsplit_once(':').map_or("", |(host, _)| host);
        home.server = format!("{host}:{}", service.address().port());
        _own_service = Some(service);
    }
    let executor = Arc::new(Executor {
        compute: Compute::new(Limits::new(
            &config,
            EXECUTOR_MEMORY.key(),
            Some(Memory(launch.memory_bytes)),
            config.get(EXECUTOR_OVERHEAD),
            launch.cores,
        )?)?,
        reader: Reader::new(&credentials, home.host.clone(), Handle::current(), &config)?,
        copies: Copies::default(),
        log: launch.log,
        driver,
        config,
        home: home.clone(),
        running: Mutex::default(),
        requests: AtomicU64::new(0),
        locating: Mutex::default(),
        fetching: Mutex::default(),
    });
    let relay = executor.clone();
    favilla_python::depot::relay_from(move |name, offset| Box::pin(relay.clone().fetch(name, offset)));
    executor.driver.send(ToDriver::Ready { cores: launch.cores, home });
    let mut stages = HashMap::new();
    while let Ok(order) = orders.next().await {
        executor.obey(order, &mut stages)?;
    }
    Ok(())
}

async fn welcome(orders: &mut Receiver<ToExecutor>) -> Result<Config> {
    loop {
        match orders.next().await? {
            ToExecutor::File(file) => file.save()?,
            ToExecutor::Welcome(config) => return Ok(config),
            _ => return Err(internal("An executor got work before its settings")),
        }
    }
}

impl Executor {
    fn obey(self: &Arc<Self>, order: ToExecutor, stages: &mut HashMap<StageId, Arc<Stage>>) -> Result<()> {
        match order {
            ToExecutor::Stage { stage, work } => drop(stages.insert(stage, Arc::new(Stage::new(stage, work)))),
            ToExecutor::WarmPython => favilla_python::warm_up(&self.config),
            ToExecutor::Piece { request, piece } => {
                self.fetching.lock().remove(&request).map(|asker| asker.send(piece));
            }
            ToExecutor::Run { attempt, partition } => {
                let stage = stages
                    .get(&(attempt.stage as StageId))
                    .ok_or_else(|| internal("An executor got a task before its stage"))?;
                self.start(attempt, stage.clone(), partition);
            }
            ToExecutor::Kill { attempt } => {
                self.running.lock().get(&attempt).into_iter().for_each(|task| task.cancel())
            }
            ToExecutor::Located { request, portions } => {
                self.locating.lock().remove(&request).map(|asker| asker.send(portions));
            }
            // Freeing large tables and files takes a while.
            ToExecutor::Forget { stage } => {
                let forgotten = stages.remove(&stage);
                tokio::task::spawn_blocking(move || drop(forgotten));
            }
            ToExecutor::RemoveOutput { stage, with_files } => {
                let (home, copies) = (self.home.clone(), self.copies.remove(stage));
                tokio::task::spawn_blocking(move || {
                    drop(copies);
                    with_files.then(|| home.remove(stage))
                });
            }
            ToExecutor::SendLog => self.driver.send(ToDriver::Log(match &self.log {
                Some(log) => {
                    log_tail(log, LOG_TAIL_BYTES).unwrap_or_else(|error| format!("{}: {error}", log.display()))
                }
                None => "It writes to the standard error of the application.".into(),
            })),
            ToExecutor::File(_) | ToExecutor::Welcome(_) => return Err(internal("An executor was welcomed twice")),
        }
        Ok(())
    }

    fn start(self: &Arc<Self>, identity: Attempt, stage: Arc<Stage>, partition: usize) {
        let attempt = identity.id;
        let (executor, teller) = (self.clone(), self.clone());
        let notices = Notices::to(move |notice| teller.driver.send(ToDriver::Notice { attempt, notice }));
        let control = QueryControl { notices, ..QueryControl::default() };
        self.running.lock().insert(attempt, control.cancellation.clone());
        self.compute.threads().spawn(async move {
            let work = control.unless_cancelled(identity.run(stage.run(&executor, attempt, partition)));
            let (outcome, metrics) = meter::measure(work).await;
            stage.send_updates(&executor);
            if outcome.is_err() {
                stage.reset();
            }
            executor.running.lock().remove(&attempt);
            executor.driver.send(ToDriver::Done { attempt, outcome, metrics: Box::new(metrics) });
        });
    }

    async fn fetch(self: Arc<Self>, name: String, offset: u64) -> Option<Vec<u8>> {
        let (request, (asker, answer)) = (self.requests.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.fetching.lock().insert(request, asker);
        self.driver.send(ToDriver::Fetch { request, name, offset });
        Some(answer.await.ok()??.0.to_vec())
    }

    async fn locate(&self, stage: StageId, read: usize, part: usize) -> Result<Vec<Portion>> {
        let (request, (asker, answer)) = (self.requests.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.locating.lock().insert(request, asker);
        self.driver.send(ToDriver::Locate { request, stage, read, part });
        answer.await.ok().flatten().ok_or_else(input_missing)
    }
}
