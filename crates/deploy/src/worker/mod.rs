//! The standalone worker: starts the processes that its master asks for, and serves their map output.
//!
//! It decides nothing itself. While the master is away everything goes on running, and the next master that it reaches
//! is told what that is.

mod driver;
mod executor;
mod folders;
mod process;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use favilla_common::settings::local_folders;
use favilla_common::{Config, Result};
use favilla_link::{Receiver, Secret, Sender};
use favilla_shuffle::{Home, Service};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinSet, spawn_blocking};
use tracing::{info, warn};

use self::driver::Driver;
pub use self::driver::exit_code;
use self::executor::Executor;
use self::folders::Claim;
pub use self::process::log_tail;
use self::process::{Binary, Leash};
use crate::dial::{Dialer, Link};
use crate::protocol::{ExecutorKey, Exit, ToMaster, ToWorker, WorkerReport};
use crate::settings::{CLEANUP_AGE, CLEANUP_ENABLED};
use crate::submission::{DriverLaunch, DriverState, DriverStatus, RETAINED_DRIVERS, Submission, inside};
use crate::{ExecutorLaunch, Resources, errors};

const FAREWELL_PATIENCE: Duration = Duration::from_secs(1);
const CLEANUP_INTERVAL: Duration = Duration::from_secs(1800);

pub struct WorkerOptions {
    /// The master's `host:port`.
    pub master: String,
    /// The address to listen on. The default is the one that faces the master.
    pub host: Option<IpAddr>,
    /// The port of the shuffle service; 0 picks a free one.
    pub port: u16,
    pub offer: Resources,
    /// Where working folders and logs are kept. Without it they are not kept, and executors log to standard error.
    pub work_folder: Option<PathBuf>,
}

pub struct Worker {
    node: Node,
    messages: Receiver<ToWorker>,
    events: mpsc::UnboundedReceiver<Event>,
}

enum Event {
    ExecutorExited(ExecutorKey, Exit),
    DriverChanged(String, DriverStatus),
}

struct Node {
    id: String,
    options: WorkerOptions,
    dialer: Arc<Dialer>,
    master: Sender<ToMaster>,
    binary: Binary,
    secret_file: PathBuf,
    /// Where others reach this worker's shuffle service.
    address: SocketAddr,
    scratch: Claim,
    /// In the other folders of `spark.local.dir`.
    more_scratch: Vec<Claim>,
    work_folder: PathBuf,
    cleanup_age: Option<Duration>,
    /// The applications with files here, each with its folder of working folders.
    applications: BTreeMap<String, Claim>,
    /// Those whose files go as soon as their executors have.
    ending: BTreeSet<String>,
    executors: BTreeMap<ExecutorKey, (Resources, Option<Leash>)>,
    drivers: BTreeMap<String, (Arc<Submission>, DriverStatus, Option<Leash>)>,
    events: mpsc::UnboundedSender<Event>,
    tasks: JoinSet<()>,
    _service: Service,
}

impl Worker {
    /// Waits for the master, however long that takes, and registers with it.
    pub async fn start(options: WorkerOptions, secret: Secret, config: &Config) -> Result<Self> {
        let absolute =
            |path: PathBuf| std::path::absolute(&path).map_err(|error| errors::unusable_path(path.display(), error));
        let binary = Binary::current().map_err(|error| errors::unusable_path("the favilla program", error))?;
        let (secret_file, kept) =
            (absolute(Secret::path(config))?, options.work_folder.clone().map(absolute).transpose()?);
        kept.as_deref().map(folders::create).transpose()?;
        let dialer = Dialer::new(&options.master, secret, config)?;
        let (master, mut messages) = dialer.dial(Duration::MAX).await?;

        let local = local_folders(config);
        let mut more_scratch = local.iter().map(|folder| Claim::scratch(folder)).collect::<Result<Vec<_>>>()?;
        let scratch = more_scratch.remove(0);
        let mut tasks = JoinSet::new();
        tasks.spawn_blocking(move || local.iter().for_each(|folder| folders::sweep_scratch(folder)));
        let (facing, root) = (messages.local_address().ip(), scratch.path.join("shuffle"));
        let bind = options.host.unwrap_or(facing);
        let service = Service::start(root, bind, options.port, &dialer.credentials).await;
        let service = service.inspect_err(|_| folders::remove(&scratch.path))?;
        let address = SocketAddr::new(if bind.is_unspecified() { facing } else { bind }, service.address().port());

        let (sender, events) = mpsc::unbounded_channel();
        let node = Node {
            id: crate::new_id("worker", address.port()),
            options,
            dialer: Arc::new(dialer),
            master,
            binary,
            secret_file,
            address,
            cleanup_age: (kept.is_some() && config.get(CLEANUP_ENABLED)).then(|| config.get(CLEANUP_AGE).0),
            work_folder: kept.unwrap_or_else(|| scratch.path.join("work")),
            scratch,
            more_scratch,
            applications: BTreeMap::new(),
            ending: BTreeSet::new(),
            executors: BTreeMap::new(),
            drivers: BTreeMap::new(),
            events: sender,
            tasks,
            _service: service,
        };
        node.report();
        // The answer, or the end of the link, which `run` then meets too.
        let _ = messages.next().await;
        Ok(Self { node, messages, events })
    }

    /// The address of the shuffle service.
    pub fn address(&self) -> SocketAddr {
        self.node.address
    }

    /// Serves until `stop`, then ends its processes and removes its temporary files.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let Self { mut node, messages, mut events } = self;
        let (mut stop, mut cleanups) = (pin!(stop), tokio::time::interval(CLEANUP_INTERVAL));
        let mut contact = Contact::Open(messages);
        loop {
            tokio::select! {
                () = &mut stop => break,
                message = contact.next(&node.dialer) => match message {
                    Ok(message) => node.obey(message),
                    Err(master) => {
                        node.master = master;
                        node.report();
                    }
                },
                Some(event) = events.recv() => node.note(event),
                Some(_) = node.tasks.join_next() => {}
                _ = cleanups.tick() => node.clean_up(),
            }
        }
        // The master hears first, so that it sends no more work here.
        node.master.send(ToMaster::Leaving);
        if let Contact::Open(messages) = contact {
            let _ = tokio::time::timeout(FAREWELL_PATIENCE, messages.close()).await;
        }
        node.executors.clear();
        node.drivers.clear();
        std::mem::take(&mut node.tasks).join_all().await;
        let _ = spawn_blocking(move || node.all_scratch().for_each(folders::remove)).await;
    }
}

enum Contact {
    Open(Receiver<ToWorker>),
    Dialing(Pin<Box<dyn Future<Output = Link<ToWorker>> + Send>>),
}

impl Contact {
    /// The master's next message, or else the sending end of a new link to it. Cancel-safe.
    async fn next(&mut self, dialer: &Arc<Dialer>) -> Result<ToWorker, Sender<ToMaster>> {
        loop {
            match self {
                Self::Open(messages) => match messages.next().await {
                    Ok(message) => return Ok(message),
                    Err(error) => {
                        warn!("Lost the master; executors go on running. {}", error.message);
                        let dialer = dialer.clone();
                        *self = Self::Dialing(Box::pin(async move { dialer.redial().await }));
                    }
                },
                Self::Dialing(dialing) => {
                    let (master, messages) = dialing.await;
                    *self = Self::Open(messages);
                    return Err(master);
                }
            }
        }
    }
}

impl Node {
    fn report(&self) {
        let drivers =
            self.drivers.iter().map(|(id, (submission, status, _))| (id.clone(), submission.clone(), status.clone()));
        self.master.send(ToMaster::Worker(WorkerReport {
            id: self.id.clone(),
            offer: self.options.offer,
            service: self.address.to_string(),
            executors: self.executors.iter().map(|(key, (resources, _))| (key.clone(), *resources)).collect(),
            applications: self.applications.keys().filter(|id| !self.ending.contains(*id)).cloned().collect(),
            drivers: drivers.collect(),
        }));
    }

    fn obey(&mut self, message: ToWorker) {
        match message {
            ToWorker::Registered => info!("Registered again with the master."),
            ToWorker::LaunchExecutor { key, driver, resources } => {
                if let Err(error) = self.launch_executor(key.clone(), driver, resources) {
                    let reason = format!("it could not be started on {} ({})", self.address.ip(), error.message);
                    self.note(Event::ExecutorExited(key, Exit { reason, lived: Duration::ZERO, killed: false }));
                }
            }
            ToWorker::KillExecutor(key) => drop(self.executors.get_mut(&key).map(|(_, leash)| leash.take())),
            ToWorker::EndApplication(id) => {
                let executors = self.executors.iter_mut().filter(|(key, _)| key.application == id);
                executors.for_each(|(_, (_, leash))| *leash = None);
                self.ending.insert(id);
                self.remove_ended();
            }
            ToWorker::LaunchDriver(id, submission) => self.launch_driver(id, submission),
            ToWorker::KillDriver(id) => drop(self.drivers.get_mut(&id).map(|(.., leash)| leash.take())),
        }
    }

    fn note(&mut self, event: Event) {
        match event {
            Event::ExecutorExited(key, exit) => {
                info!("Executor {} of {} has gone: {}.", key.number, key.application, exit.reason);
                self.executors.remove(&key);
                self.master.send(ToMaster::ExecutorExited(key, exit));
                self.remove_ended();
            }
            Event::DriverChanged(id, status) => {
                info!("{id} is {status}.");
                if let Some((submission, known, _)) = self.drivers.get_mut(&id) {
                    known.clone_from(&status);
                    // The files are kept only for a master that may have to start the driver elsewhere.
                    if status.state.is_final() || !submission.supervise {
                        *submission = submission.without_files();
                    }
                }
                self.master.send(ToMaster::DriverChanged(id, status));
                let ended = self.drivers.iter().filter(|(_, (_, status, _))| status.state.is_final());
                if let Some(oldest) = ended.rev().nth(RETAINED_DRIVERS).map(|(id, _)| id.clone()) {
                    self.drivers.remove(&oldest);
                }
            }
        }
    }

    fn home(&self, application: &str) -> Home {
        Home {
            root: self.scratch.path.join("shuffle"),
            application: application.into(),
            host: self.address.ip().to_string(),
            server: self.address.to_string(),
        }
    }

    fn all_scratch(&self) -> impl Iterator<Item = &std::path::Path> {
        [&self.scratch].into_iter().chain(&self.more_scratch).map(|claim| claim.path.as_path())
    }

    fn launch_executor(&mut self, key: ExecutorKey, driver: String, resources: Resources) -> Result<()> {
        let (application, id) = (&key.application, key.number.to_string());
        let claim = Claim::new(inside(&self.work_folder, application)?)?;
        let folder = claim.path.join(&id);
        info!("Starting executor {id} of {application} with {resources} in {}.", folder.display());
        self.applications.insert(application.clone(), claim);
        self.ending.remove(application);
        let executor = Executor {
            binary: self.binary.clone(),
            host: self.address.ip(),
            folder: folder.clone(),
            launch: ExecutorLaunch {
                log: self.options.work_folder.is_some().then(|| folder.join("stderr")),
                local_folders: self.all_scratch().map(|folder| folder.join(format!("{application}-{id}"))).collect(),
                id,
                driver,
                secret: self.dialer.secret.clone(),
                cores: resources.cores,
                memory_bytes: resources.memory_bytes,
                bind: self.address.ip(),
                shuffle: self.home(application),
            },
        };
        let ((leash, held), events) = (watch::channel(()), self.events.clone());
        self.executors.insert(key.clone(), (resources, Some(leash)));
        self.tasks.spawn(async move { drop(events.send(Event::ExecutorExited(key, executor.run(held).await))) });
        Ok(())
    }

    fn launch_driver(&mut self, id: String, submission: Arc<Submission>) {
        let driver = Driver {
            binary: self.binary.clone(),
            launch: DriverLaunch {
                id: id.clone(),
                program: submission.program.clone(),
                master: self.options.master.clone(),
                secret_file: self.secret_file.clone(),
            },
            submission: submission.clone(),
            host: self.address.ip(),
            work_folder: self.work_folder.clone(),
        };
        let ((leash, held), events) = (watch::channel(()), self.events.clone());
        let status = DriverStatus::new(DriverState::Launching, format!("on the worker at {}", self.address));
        self.drivers.insert(id.clone(), (submission, status, Some(leash)));
        self.tasks.spawn(async move {
            let report = |status| drop(events.send(Event::DriverChanged(id.clone(), status)));
            report(driver.run(held, &report).await);
        });
    }

    fn remove_ended(&mut self) {
        let idle = self.ending.extract_if(.., |id| self.executors.keys().all(|key| key.application != *id));
        for id in idle.collect::<Vec<_>>() {
            if self.applications.remove(&id).is_some() {
                // Moved aside first: its driver may only have been cut off, and be back before this is done.
                let aside = self.scratch.path.join(format!("ended-{:x}", rand::random::<u64>()));
                let folder = self.home(&id).folder();
                let doomed = if std::fs::rename(&folder, &aside).is_ok() { aside } else { folder };
                self.tasks.spawn_blocking(move || folders::remove(&doomed));
            }
        }
    }

    fn clean_up(&mut self) {
        if let Some(age) = self.cleanup_age {
            let folder = self.work_folder.clone();
            self.tasks.spawn_blocking(move || folders::sweep_work(&folder, age));
        }
    }
}
