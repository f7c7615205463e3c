//! The standalone master: shares the workers' cores and memory among applications, first come, first served.
//!
//! Workers are the authority on what runs, and drivers on what they want and believe they hold. Each message updates
//! those facts, and [`State::settle`] then removes every difference between them. Failure, restart and a healed
//! partition therefore all take the same path.

pub(crate) mod allocation;
mod applications;
mod drivers;
mod overview;
mod workers;

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use favilla_common::settings::NETWORK_TIMEOUT;
use favilla_common::{Config, Result};
use favilla_link::{Credentials, Listener, Receiver, Secret, Sender};
use serde::Serialize;
use tokio::sync::{mpsc, oneshot, watch};
use tracing::{info, warn};

use self::applications::Applications;
use self::drivers::Drivers;
pub use self::overview::{ApplicationUse, Overview, WorkerUse};
use self::workers::Workers;
use crate::protocol::{ToApplication, ToMaster, ToSubmitter, ToWorker};
use crate::settings::WORKER_TIMEOUT;

/// How often deadlines are looked at.
const TICK: Duration = Duration::from_millis(250);

pub struct MasterServer {
    listener: Listener,
    timeout: Duration,
    state: State,
    overview: watch::Sender<Overview>,
}

impl MasterServer {
    pub async fn bind(host: IpAddr, port: u16, secret: &Secret, config: &Config) -> Result<Self> {
        let timeout = config.get(WORKER_TIMEOUT).unwrap_or(config.get(NETWORK_TIMEOUT)).0;
        let state = State {
            workers: Workers::default(),
            applications: Applications::new(config, timeout),
            drivers: Drivers::default(),
        };
        let listener = Listener::bind(host, port, Credentials::new(secret)?).await?;
        Ok(Self { listener, timeout, state, overview: watch::Sender::default() })
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    pub fn overview(&self) -> watch::Receiver<Overview> {
        self.overview.subscribe()
    }

    /// Serves until the future is dropped. That ends no application.
    pub async fn run(mut self) {
        let (inbox, mut messages) = mpsc::unbounded_channel();
        let (mut links, mut count) = (tokio::task::JoinSet::new(), 0);
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                (sender, receiver) = self.listener.accept(self.timeout) => {
                    count += 1;
                    links.spawn(relay(count, sender, receiver, inbox.clone()));
                }
                Some((link, event)) = messages.recv() => self.state.receive(link, event),
                Some(_) = links.join_next() => {}
                _ = ticks.tick() => drop(self.overview.send_replace(self.state.overview())),
            }
            self.state.settle();
        }
    }
}

/// Tells links apart, so that the end of an old one does not harm the peer's new one.
type LinkId = u64;

enum Event {
    /// The first message of a link says what kind of peer it leads to, and so comes with the means to answer.
    Message(ToMaster, Option<Peer>),
    Closed(String),
}

/// The master's end of a link. Dropping it closes the link.
struct Peer {
    id: LinkId,
    sender: Sender<()>,
    _open: oneshot::Sender<()>,
}

impl Peer {
    fn send<Message: Serialize>(&self, message: Message) {
        self.sender.retyped().send(message);
    }

    fn tell_worker(&self, message: ToWorker) {
        self.send(message);
    }

    fn tell_application(&self, message: ToApplication) {
        self.send(message);
    }

    fn tell_submitter(&self, message: ToSubmitter) {
        self.send(message);
    }
}

async fn relay(
    id: LinkId,
    sender: Sender<()>,
    mut receiver: Receiver<ToMaster>,
    inbox: mpsc::UnboundedSender<(LinkId, Event)>,
) {
    let (_open, mut closed) = oneshot::channel();
    let mut peer = Some(Peer { id, sender, _open });
    loop {
        let _ = tokio::select! {
            _ = &mut closed => return,
            message = receiver.next() => match message {
                Ok(message) => inbox.send((id, Event::Message(message, peer.take()))),
                Err(error) => return drop(inbox.send((id, Event::Closed(error.message.clone())))),
            },
        };
    }
}

struct State {
    workers: Workers,
    applications: Applications,
    drivers: Drivers,
}

impl State {
    fn receive(&mut self, link: LinkId, event: Event) {
        let Self { workers, applications, drivers } = self;
        let (message, peer) = match event {
            Event::Message(message, peer) => (message, peer),
            Event::Closed(reason) => {
                if let Some(worker) = workers.on_link(link) {
                    warn!("Lost {worker}. {reason}");
                    self.remove_worker(&worker);
                }
                self.applications.disconnect(link);
                return self.drivers.unfollow(link);
            }
        };
        match (message, peer) {
            (ToMaster::Worker(mut report), Some(peer)) => {
                if let Some(earlier) = workers.predecessor(&report) {
                    warn!("Lost {earlier}. Another worker has taken its address.");
                    self.remove_worker(&earlier);
                }
                let (id, reported) = (report.id.clone(), std::mem::take(&mut report.drivers));
                self.workers.register(report, peer);
                self.drivers.adopt(&id, reported, &mut self.workers);
            }
            (ToMaster::ExecutorExited(key, exit), None) => {
                if let Some(id) = workers.on_link(link) {
                    workers.remove_executor(&id, &key);
                    applications.executor_exited(&id, &key, &exit);
                }
            }
            (ToMaster::DriverChanged(driver, status), None) => {
                if let Some(id) = workers.on_link(link) {
                    drivers.update(&id, &driver, status, workers);
                }
            }
            (ToMaster::Leaving, None) => {
                if let Some(id) = workers.on_link(link) {
                    info!("{id} has left.");
                    self.remove_worker(&id);
                }
            }
            (ToMaster::Application(report), Some(peer)) => applications.register(report, peer),
            (ToMaster::Request(executors), None) => applications.request(link, executors),
            (ToMaster::KillExecutor(executor), None) => applications.kill_executor(link, &executor),
            (ToMaster::Stop, None) => applications.stop(link),
            (ToMaster::Submit(submission), Some(peer)) => drivers.submit(submission, peer, workers),
            (ToMaster::Follow(driver), Some(peer)) => drivers.follow(driver, peer),
            (ToMaster::KillDriver(driver), Some(peer)) => {
                drivers.kill(&driver, workers);
                drivers.follow(driver, peer);
            }
            _ => warn!("Ignored a message that came out of turn."),
        }
    }

    fn remove_worker(&mut self, id: &str) {
        self.workers.0.remove(id);
        self.applications.lose_worker(id);
        self.drivers.lose_worker(id);
    }

    /// Drivers go before executors, as in Spark.
    fn settle(&mut self) {
        self.applications.reconcile(&mut self.workers);
        self.drivers.schedule(&mut self.workers);
        self.applications.schedule(&mut self.workers);
    }
}
