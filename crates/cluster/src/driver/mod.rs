//! The driver of an application on a cluster. Start reading at [`query`], then [`stage`] and [`task_set`].

mod allocation;
mod executors;
mod forecast;
mod kept;
mod query;
mod remote;
mod scheduler;
mod stage;
mod task_set;

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};

use favilla_common::errors::{cancelled, invalid_setting};
use favilla_common::settings::APP_NAME;
use favilla_common::{Config, Error, Fields, Result, SPARK_VERSION};
use favilla_deploy::{Application, ClusterManager, Master};
use favilla_events::Events;
use favilla_link::{Credentials, Listener};
use favilla_operators::Batches;
use favilla_operators::tasks::{RESULT_BATCHES, catch_panic, received};
use favilla_plan::WriteRequest;
use favilla_planner::{ClusterSize, PhysicalPlan, QueryControl};
use favilla_shuffle::Reader;
use parking_lot::Mutex;
use tokio::runtime::{Handle, Runtime};
use tokio::sync::{SetOnce, mpsc};
use tokio_util::task::AbortOnDropHandle;

use self::executors::Executors;
use self::query::Query;
use self::scheduler::Scheduler;
use self::stage::Stage;
use crate::job_files::{self, JobFile};
use crate::protocol::StageId;
use crate::settings::{DRIVER_BIND_ADDRESS, DRIVER_HOST, DRIVER_PORT};

pub struct ClusterBackend {
    /// Taken only when dropped.
    runtime: Option<Runtime>,
    threads: Handle,
    driver: Arc<Driver>,
    application_id: String,
}

struct Driver {
    /// The settings that the application started with.
    config: Config,
    files: Vec<JobFile>,
    events: Events,
    manager: Arc<dyn ClusterManager>,
    scheduler: Scheduler,
    reader: Arc<Reader>,
    executors: Mutex<Executors>,
    stages: Mutex<HashMap<StageId, Weak<Stage>>>,
    /// The tasks of running stages that have yet to succeed.
    unfinished_tasks: AtomicUsize,
    /// Why no job can run any more.
    failure: SetOnce<Error>,
}

impl ClusterBackend {
    /// Registers the application. Its executors start meanwhile, and a query waits for them.
    pub fn start(master: &Master, config: &Config, listener: Option<favilla_events::Listener>) -> Result<Self> {
        let runtime = crate::io_runtime()?;
        let (driver, application_id) = runtime.block_on(Driver::start(master, config, listener))?;
        Ok(Self { threads: runtime.handle().clone(), runtime: Some(runtime), driver, application_id })
    }

    pub fn application_id(&self) -> &str {
        &self.application_id
    }

    pub fn events(&self) -> &Events {
        &self.driver.events
    }

    /// The end of an executor's log, if it answers.
    pub async fn executor_log(&self, id: &str) -> Option<String> {
        self.driver.executor_log(id).await
    }

    /// Starts Python on every executor, and on those that come later.
    pub fn warm_python(&self) {
        self.driver.warm_python();
    }

    /// The executors that the application has or is about to get.
    pub fn size(&self) -> ClusterSize {
        self.driver.size()
    }

    /// The rows of all partitions, in order. The work stops when the stream is dropped or the query is cancelled.
    ///
    /// `on_success` gets the plan as it was run.
    pub fn execute(
        &self,
        plan: &PhysicalPlan,
        config: &Config,
        control: QueryControl,
        on_success: impl FnOnce(PhysicalPlan) + Send + 'static,
    ) -> Batches {
        let query = Query::new(&self.driver, control.request("query"), plan, config, control.clone());
        let (sender, batches) = mpsc::channel(RESULT_BATCHES);
        let work = self.threads.spawn(async move {
            let outcome = query.control.unless_cancelled(query.send_rows(&sender)).await;
            if let Err(error) = query.end(outcome).map(on_success) {
                sender.send(Err(error)).await.ok();
            }
        });
        received(batches, AbortOnDropHandle::new(work))
    }

    /// Writes each partition in a task of its own and commits, or else leaves the target as it was.
    pub async fn write(
        &self,
        plan: &PhysicalPlan,
        schema: &Fields,
        request: &WriteRequest,
        config: &Config,
        control: QueryControl,
    ) -> Result<()> {
        let (control, _cancels) = control.cancelled_on_drop();
        let query = Query::new(&self.driver, control.request("write"), plan, config, control.clone());
        let (schema, request) = (schema.clone(), request.clone());
        let work = async move { query.end(catch_panic(query.write(&schema, &request)).await) };
        self.threads.spawn(work).await.unwrap_or_else(|_| Err(cancelled()))
    }

    /// Ends the executors and removes the application's files.
    pub async fn stop(&self) {
        self.driver.failure.set(cancelled()).ok();
        let manager = self.driver.manager.clone();
        self.threads.spawn(async move { manager.stop().await }).await.ok();
    }
}

impl Drop for ClusterBackend {
    /// A runtime that is dropped waits for its threads, which panics inside another runtime.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Driver {
    async fn start(
        master: &Master,
        config: &Config,
        events: Option<favilla_events::Listener>,
    ) -> Result<(Arc<Self>, String)> {
        let (files, executors) = (job_files::read_all(config)?, allocation::initial_executors(config)?);
        let manager = favilla_deploy::connect(master, config).await?;
        let credentials = Credentials::new(manager.secret())?;
        let (listener, address) = listen(manager.local_address(), config, credentials.clone()).await?;
        let (news, mut heard) = mpsc::unbounded_channel();
        let id = manager.start(Application { name: config.get(APP_NAME), driver: address, executors }, news).await?;
        let events = match Events::start(config, &id, SPARK_VERSION, events) {
            Ok(events) => events,
            Err(error) => {
                manager.stop().await;
                return Err(error);
            }
        };
        let mut for_executors = config.clone();
        for_executors.set(favilla_telemetry::APPLICATION_ID, &id)?;
        let driver = Arc::new(Self {
            config: for_executors,
            files,
            events,
            scheduler: Scheduler::start().await?,
            reader: Reader::new(&credentials, manager.local_address().to_string(), Handle::current(), config)?,
            manager,
            executors: Mutex::default(),
            stages: Mutex::default(),
            unfinished_tasks: AtomicUsize::new(0),
            failure: SetOnce::new(),
        });
        // The first query is planned for the executors that were granted at once.
        while let Ok(event) = heard.try_recv() {
            driver.hear(event);
        }
        tokio::spawn(driver.clone().follow_executors(listener, heard));
        tokio::spawn(driver.clone().allocate(executors.unwrap_or(0)));
        Ok((driver, id))
    }

    fn live_stages(&self) -> Vec<Arc<Stage>> {
        self.stages.lock().values().filter_map(Weak::upgrade).collect()
    }

    fn stage(&self, id: StageId) -> Option<Arc<Stage>> {
        self.stages.lock().get(&id)?.upgrade()
    }
}

/// Opens the port for executors, and gives the address under which they reach it.
async fn listen(facing: IpAddr, config: &Config, credentials: Arc<Credentials>) -> Result<(Listener, String)> {
    let (port, host) = (config.get(DRIVER_PORT), config.get(DRIVER_HOST));
    let port = u16::try_from(port).map_err(|_| invalid_setting(DRIVER_PORT.key(), port, "port"))?;
    let named = [DRIVER_BIND_ADDRESS, DRIVER_HOST].into_iter().find_map(|key| Some((key.key(), config.get(key)?)));
    let bind = match named {
        None => facing,
        Some((key, name)) => {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await.into_iter().flatten().next();
            found.ok_or_else(|| invalid_setting(key, &name, "name or address of this machine"))?.ip()
        }
    };
    let listener = Listener::bind(bind, port, credentials).await?;
    let port = listener.address().port();
    let address = match host {
        Some(host) if !host.contains(':') => format!("{host}:{port}"),
        Some(host) => format!("[{host}]:{port}"),
        None => SocketAddr::new(if bind.is_unspecified() { facing } else { bind }, port).to_string(),
    };
    Ok((listener, address))
}
