//! The cluster that a rehearsal's settings describe, and the one on this machine that stands in for it.

use favilla_common::rehearsal::{self, Described, Remark};
use favilla_deploy::Master;
use favilla_deploy::settings::{
    CORES_MAX, DEFAULT_MEMORY, DYNAMIC_ALLOCATION, EXECUTOR_CORES, EXECUTOR_INSTANCES, EXECUTOR_MEMORY,
};
use favilla_operators::memory::MACHINE_BYTES;

use crate::Result;
use crate::settings::{self, Settings};

const DEFAULT_EXECUTORS: usize = 2;

/// Outside a rehearsal, the same settings. The script's own count too, so only the engine can work this out.
pub fn settings_to_run_with(given: &Settings) -> Result<Settings> {
    let mut settings = given.clone();
    let Some(rehearsal) = rehearsal::current() else { return Ok(settings) };
    let config = given.to_config()?;
    let workers = match Master::parse(given.get(settings::MASTER).unwrap_or_default()) {
        Ok(Some(Master::LocalCluster { workers, each })) => Some((workers, each)),
        _ => None,
    };
    let executor_cores =
        config.get(EXECUTOR_CORES).map(usize::from).or(workers.map(|(_, each)| each.cores)).unwrap_or(1);
    let memory = config.get(EXECUTOR_MEMORY).map(|memory| memory.0).or(workers.map(|(_, each)| each.memory_bytes));
    let cores = config.get(CORES_MAX).map(usize::from).or(workers.map(|(count, each)| count * each.cores));
    let executors = config.get(EXECUTOR_INSTANCES).or(cores.map(|cores| cores / executor_cores));
    let (executors, executor_memory) =
        (executors.unwrap_or(DEFAULT_EXECUTORS).max(1), memory.unwrap_or(DEFAULT_MEMORY));
    let described = Described { executors, executor_cores, executor_memory };
    rehearsal.remark(&Remark::Cluster(*rehearsal::CLUSTER.get_or_init(|| described)));

    let sizes = [EXECUTOR_CORES.key(), EXECUTOR_MEMORY.key(), EXECUTOR_INSTANCES.key(), CORES_MAX.key()];
    let others = [DYNAMIC_ALLOCATION.key(), "spark.task.cpus", "spark.local.dir", "spark.eventLog.enabled"];
    let addresses = ["spark.driver.host", "spark.driver.bindAddress", "spark.driver.port", settings::DEPLOY_MODE];
    for key in [sizes, others, addresses].concat() {
        settings.remove(key);
    }
    let here = format!("local-cluster[1,{},{}]", std::thread::available_parallelism()?, (*MACHINE_BYTES / 2) >> 20);
    settings.set_given([(settings::MASTER, Some(here))]);
    Ok(settings)
}
