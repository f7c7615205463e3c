//! Where plans run: in this process, or on a cluster.

use std::time::{SystemTime, UNIX_EPOCH};

use arrow::array::RecordBatch;
use favilla_cluster::ClusterBackend;
use favilla_common::settings::DEFAULT_PARALLELISM;
use favilla_common::{Config, Fields, Result, SPARK_VERSION};
use favilla_deploy::Master;
use favilla_events::{Events, Listener};
use favilla_plan::{CachedRows, StorageLevel, WriteRequest};
use favilla_planner::{ClusterSize, Compute, Limits, LocalBackend, PhysicalPlan, QueryControl};
use futures::stream::BoxStream;

use crate::master;
use crate::settings::{APP_ID, DRIVER_MEMORY, DRIVER_OVERHEAD, MASTER};

pub(crate) struct Backend {
    /// Beside a cluster it only hands over the rows that the driver holds, which needs no executor.
    local: LocalBackend,
    cluster: Option<ClusterBackend>,
    pub events: Events,
}

impl Backend {
    /// Adds the settings that follow from the master.
    pub fn start(config: &mut Config, listener: Option<Listener>) -> Result<Self> {
        let (url, memory) = (config.get(MASTER), config.get(DRIVER_MEMORY));
        let compute = |config: &Config, slots| {
            Compute::new(Limits::new(config, DRIVER_MEMORY.key(), memory, config.get(DRIVER_OVERHEAD), slots)?)
        };
        if let Some(master) = Master::parse(&url)? {
            let cluster = ClusterBackend::start(&master, config, listener)?;
            config.set(APP_ID.key(), cluster.application_id())?;
            let local = LocalBackend::new(compute(config, 1)?, 1, Events::default());
            return Ok(Self { local, events: cluster.events().clone(), cluster: Some(cluster) });
        }
        let master = master::parse(&url)?;
        let started = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        config.set_default(APP_ID.key(), &format!("local-{}", started.as_millis()))?;
        config.set_default(DEFAULT_PARALLELISM.key(), &master.slots.to_string())?;
        let events = Events::start(config, config.text(APP_ID.key()).unwrap_or_default(), SPARK_VERSION, listener)?;
        let local = LocalBackend::new(compute(config, master.slots)?, master.max_failures, events.clone());
        Ok(Self { local, cluster: None, events })
    }

    pub fn warm_python(&self, config: &Config) {
        self.cluster.as_ref().map_or_else(|| favilla_python::warm_up(config), ClusterBackend::warm_python);
    }

    pub async fn executor_log(&self, id: &str) -> String {
        match &self.cluster {
            Some(cluster) => cluster.executor_log(id).await.unwrap_or_else(|| "It does not answer.".into()),
            None => "It writes to the standard error of the application.".into(),
        }
    }

    pub fn cluster_size(&self) -> Option<ClusterSize> {
        self.cluster.as_ref().map(ClusterBackend::size)
    }

    /// `on_adapted` gets the plan as a cluster ran it.
    pub fn execute(
        &self,
        plan: &PhysicalPlan,
        config: &Config,
        control: QueryControl,
        on_adapted: impl FnOnce(PhysicalPlan) + Send + 'static,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        match &self.cluster {
            Some(cluster) if !plan.is_local_data() => cluster.execute(plan, config, control, on_adapted),
            _ => self.local.execute(plan, config, control),
        }
    }

    pub async fn write(
        &self,
        plan: &PhysicalPlan,
        schema: &Fields,
        request: &WriteRequest,
        config: &Config,
        control: QueryControl,
    ) -> Result<()> {
        match &self.cluster {
            Some(cluster) => cluster.write(plan, schema, request, config, control).await,
            None => self.local.write(plan, schema, request, config, control).await,
        }
    }

    pub async fn keep(
        &self,
        plan: &PhysicalPlan,
        level: StorageLevel,
        config: &Config,
        control: QueryControl,
    ) -> Result<CachedRows> {
        match &self.cluster {
            Some(cluster) => cluster.keep(plan, level, config, control).await,
            None => self.local.keep(plan, level, config, control).await,
        }
    }

    pub fn still_has(&self, rows: &CachedRows) -> bool {
        self.cluster.is_none() || ClusterBackend::still_has(rows)
    }

    pub async fn stop(&self) {
        if let Some(cluster) = &self.cluster {
            cluster.stop().await;
        }
        let events = self.events.clone();
        tokio::task::spawn_blocking(move || events.end()).await.ok();
    }
}
