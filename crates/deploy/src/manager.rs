//! What a driver needs from a cluster manager, and what an executor is told when it starts.

use std::net::IpAddr;

use favilla_common::Result;
use favilla_link::Secret;
use favilla_shuffle::Home;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

/// Starts and ends the executor processes of one application, and replaces those that die.
#[async_trait::async_trait]
pub trait ClusterManager: Send + Sync {
    /// The secret that the executors will have.
    fn secret(&self) -> &Secret;

    /// The address of this machine that faces the cluster.
    fn local_address(&self) -> IpAddr;

    /// Registers the application and gives its id. Executors that are granted at once are announced before it returns.
    async fn start(&self, application: Application, events: mpsc::UnboundedSender<ManagerEvent>) -> Result<String>;

    /// Asks for this many executors in all. A lower number than before ends none.
    fn request(&self, executors: usize);

    /// Ends an executor. Another takes its place if there are then fewer than were asked for.
    fn kill(&self, executor: &str);

    /// Ends the executors and removes the application's files.
    async fn stop(&self);
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Application {
    pub name: String,
    /// Where executors find the driver, as `host:port`.
    pub driver: String,
    /// Without a number, as many as the settings and the cluster allow.
    pub executors: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ManagerEvent {
    /// An executor is starting, and will call the driver.
    Granted {
        executor: String,
        cores: usize,
        memory_bytes: usize,
    },
    Exited {
        executor: String,
        reason: String,
    },
    /// The shuffle service at this address has gone, and its files with it.
    ServiceLost {
        server: String,
    },
    /// Why no more executors can be had for now, with the setting that decides it.
    Starved {
        reason: String,
    },
    /// The manager has given up on the application.
    Failed(favilla_common::Error),
}

/// One line of JSON on the standard input of `favilla executor`, which starts in its working folder and exits when
/// that input closes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExecutorLaunch {
    pub id: String,
    pub driver: String,
    pub secret: Secret,
    pub cores: usize,
    pub memory_bytes: usize,
    /// The address to listen on.
    pub bind: IpAddr,
    /// Where map output goes, and the worker's service that serves it.
    pub shuffle: Home,
    /// Where it spills: at least one. They are removed however it ends.
    pub local_folders: Vec<std::path::PathBuf>,
    /// Without one, it writes to its worker's standard error.
    pub log: Option<std::path::PathBuf>,
}
