//! The master's record of the applications: what each wants, what it holds, and how its executors have fared.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use favilla_common::Config;
use tracing::{info, warn};

use super::allocation::{self, Allowance};
use super::workers::Workers;
use super::{ApplicationUse, LinkId, Peer};
use crate::protocol::{ApplicationReport, Demand, ExecutorKey, Exit, Grant, Holdings, ToApplication, ToWorker};
use crate::settings::{DEFAULT_CORES, EXECUTOR_CORES, EXECUTOR_MEMORY, MAX_EXECUTOR_RETRIES, SPREAD_OUT};
use crate::{ManagerEvent, Resources, errors};

/// A driver whose link has ended is most likely dead. One that is not calls again within this time.
const RECONNECT_GRACE: Duration = Duration::from_secs(2);

/// An executor that lived this long was sound, so its end starts a new count of failures.
const SOUND_AFTER: Duration = Duration::from_secs(60);
const SOUND_AFTER_IF_KILLED: Duration = Duration::from_secs(1);

/// How long an application at its limit of failures, but with executors left, goes without new ones.
const REST: Duration = Duration::from_secs(60);

struct Application {
    peer: Peer,
    name: String,
    driver: String,
    demand: Demand,
    wanted: Option<usize>,
    holdings: Holdings,
    /// Until when it waits for workers that it names and that this master has not heard from.
    hopes_until: Instant,
    announced: bool,
    failures: usize,
    last_failure: Option<(Instant, String)>,
    starved: Option<String>,
}

pub struct Applications {
    /// By id, which is by age.
    running: BTreeMap<String, Application>,
    /// When to remove the executors and files of each application that has no driver here.
    absent: BTreeMap<String, Instant>,
    /// The drivers that wait, on an open link, for their executors to have exited.
    stopping: Vec<(String, Peer)>,
    count: usize,
    timeout: Duration,
    default_cores: Option<usize>,
    spread_out: bool,
    max_failures: usize,
}

impl Applications {
    pub fn new(config: &Config, timeout: Duration) -> Self {
        Self {
            running: BTreeMap::new(),
            absent: BTreeMap::new(),
            stopping: Vec::new(),
            count: 0,
            timeout,
            default_cores: config.get(DEFAULT_CORES).map(NonZeroUsize::get),
            spread_out: config.get(SPREAD_OUT),
            max_failures: usize::try_from(config.get(MAX_EXECUTOR_RETRIES)).unwrap_or(usize::MAX).max(1),
        }
    }

    pub fn register(&mut self, report: ApplicationReport, peer: Peer) {
        let ApplicationReport { id, application, mut demand, holdings } = report;
        let id = id.unwrap_or_else(|| {
            self.count += 1;
            crate::new_id("app", format_args!("{:04}", self.count - 1))
        });
        info!("Registered {id} ({:?}) with {} executors.", application.name, holdings.executors.len());
        demand.max_cores = demand.max_cores.or(self.default_cores.map(|cores| cores.max(demand.least().cores)));
        self.absent.remove(&id);
        let application = Application {
            peer,
            name: application.name,
            driver: application.driver,
            demand,
            wanted: application.executors,
            holdings,
            hopes_until: Instant::now() + self.timeout,
            announced: false,
            failures: 0,
            last_failure: None,
            starved: None,
        };
        self.running.insert(id, application);
    }

    pub fn overview(&self) -> Vec<ApplicationUse> {
        let of = |(id, application): (&String, &Application)| {
            let grants = application.holdings.executors.values().map(|grant| grant.resources);
            let held = Resources {
                cores: grants.clone().map(|own| own.cores).sum(),
                memory_bytes: grants.clone().map(|own| own.memory_bytes).sum(),
            };
            let (name, shortage) = (application.name.clone(), application.starved.clone());
            ApplicationUse { id: id.clone(), name, executors: grants.count(), held, shortage }
        };
        self.running.iter().map(of).collect()
    }

    pub fn request(&mut self, link: LinkId, executors: usize) {
        if let Some(application) = self.on_link(link) {
            application.wanted = Some(executors);
        }
    }

    pub fn kill_executor(&mut self, link: LinkId, executor: &str) {
        if let Some(application) = self.on_link(link) {
            application.holdings.remove(executor);
        }
    }

    pub fn stop(&mut self, link: LinkId) {
        if let Some((id, application)) = self.remove(link, Duration::ZERO) {
            info!("{id} has ended.");
            self.stopping.push((id, application.peer));
        }
    }

    pub fn disconnect(&mut self, link: LinkId) {
        if let Some((id, _)) = self.remove(link, RECONNECT_GRACE) {
            warn!("Lost the driver of {id}.");
        }
    }

    fn on_link(&mut self, link: LinkId) -> Option<&mut Application> {
        self.running.values_mut().find(|application| application.peer.id == link)
    }

    fn remove(&mut self, link: LinkId, grace: Duration) -> Option<(String, Application)> {
        let removed = self.running.extract_if(.., |_, application| application.peer.id == link).next()?;
        self.absent.insert(removed.0.clone(), Instant::now() + grace);
        Some(removed)
    }

    pub fn executor_exited(&mut self, worker: &str, key: &ExecutorKey, exit: &Exit) {
        let Some(application) = self.running.get_mut(&key.application).filter(|known| known.holds(worker, key)) else {
            return;
        };
        info!("Executor {} of {} has gone: {}.", key.number, key.application, exit.reason);
        application.tell(ManagerEvent::Exited { executor: key.number.to_string(), reason: exit.reason.clone() });
        if exit.lived >= if exit.killed { SOUND_AFTER_IF_KILLED } else { SOUND_AFTER } {
            application.failures = 0;
        } else {
            application.failures += 1;
            application.last_failure = Some((Instant::now(), exit.reason.clone()));
        }
        if application.failures >= self.max_failures && application.holdings.executors.is_empty() {
            let error = errors::executors_keep_failing(application.failures, &exit.reason);
            warn!("Gave up on {}. {}", key.application, error.message);
            application.tell(ManagerEvent::Failed(error));
            let link = application.peer.id;
            self.remove(link, Duration::ZERO);
        }
    }

    pub fn lose_worker(&mut self, worker: &str) {
        for application in self.running.values_mut() {
            application.give_up(|id, _| id == worker, |id| id == worker, "was lost");
        }
    }

    /// Tells drivers of what they hold that no longer exists, and has workers end what no driver holds.
    pub fn reconcile(&mut self, Workers(workers): &mut Workers) {
        let now = Instant::now();
        for (id, application) in &mut self.running {
            let hopeless = now >= application.hopes_until;
            let key = |number| ExecutorKey { application: id.clone(), number };
            application.give_up(
                |worker, number| workers.get(worker).map_or(hopeless, |it| !it.executors.contains_key(&key(number))),
                |worker| workers.get(worker).map_or(hopeless, |it| !it.applications.contains(id)),
                "no longer runs it",
            );
        }
        for (worker_id, worker) in workers.iter_mut() {
            // A restarted master hears of applications from their workers, and their drivers may be yet to call.
            let ended = worker.applications.extract_if(.., |id| {
                !self.running.contains_key(id) && *self.absent.entry(id.clone()).or_insert(now + self.timeout) <= now
            });
            for id in ended.collect::<Vec<_>>() {
                worker.peer.tell_worker(ToWorker::EndApplication(id));
            }
            for key in worker.executors.keys() {
                let wanted = match self.running.get(&key.application) {
                    Some(application) => application.holds(worker_id, key),
                    None => worker.applications.contains(&key.application),
                };
                if !wanted && worker.dying.insert(key.clone()) {
                    worker.peer.tell_worker(ToWorker::KillExecutor(key.clone()));
                }
            }
        }
        self.absent.retain(|_, deadline| *deadline > now);
        self.stopping.retain(|(id, _)| workers.values().flat_map(|it| &it.dying).any(|key| key.application == *id));
    }

    pub fn schedule(&mut self, workers: &mut Workers) {
        for (id, application) in &mut self.running {
            let resting = application.failures >= self.max_failures
                && application.last_failure.as_ref().is_some_and(|(time, _)| time.elapsed() < REST);
            if !resting {
                application.grow(id, workers, self.spread_out);
            }
            application.explain_hunger(workers, resting);
            if !std::mem::replace(&mut application.announced, true) {
                application.peer.tell_application(ToApplication::Registered(id.clone()));
            }
        }
    }
}

impl Application {
    fn holds(&self, worker: &str, key: &ExecutorKey) -> bool {
        self.holdings.executors.get(&key.number).is_some_and(|grant| grant.worker == worker)
    }

    fn tell(&mut self, event: ManagerEvent) {
        self.holdings.apply(&event);
        self.peer.tell_application(ToApplication::Event(event));
    }

    /// Reports the executors and the shuffle services that have gone, judged by their workers' ids.
    fn give_up(&mut self, executor_gone: impl Fn(&str, usize) -> bool, files_gone: impl Fn(&str) -> bool, why: &str) {
        let executors = self.holdings.executors.iter().filter(|(number, grant)| executor_gone(&grant.worker, **number));
        let exits = executors.map(|(number, grant)| ManagerEvent::Exited {
            executor: number.to_string(),
            reason: format!("its worker at {} {why}", grant.service),
        });
        let services = self.holdings.services.iter().filter(|(worker, _)| files_gone(worker));
        let losses = services.map(|(_, server)| ManagerEvent::ServiceLost { server: server.clone() });
        for event in exits.chain(losses).collect::<Vec<_>>() {
            self.tell(event);
        }
    }

    fn grow(&mut self, id: &str, Workers(workers): &mut Workers, spread_out: bool) {
        let cores_held = self.holdings.executors.values().map(|grant| grant.resources.cores).sum();
        let allowed = Allowance {
            cores: self.demand.max_cores.unwrap_or(usize::MAX).saturating_sub(cores_held),
            executors: self.wanted.unwrap_or(usize::MAX).saturating_sub(self.holdings.executors.len()),
        };
        let free: Vec<_> = workers.values().map(|worker| worker.free()).collect();
        let mut workers: Vec<_> = workers.iter_mut().collect();
        for (index, resources) in allocation::place(self.demand, allowed, &free, spread_out) {
            let (worker_id, worker) = &mut workers[index];
            let number = self.holdings.next_number;
            info!("Starting executor {number} of {id} on {worker_id} with {resources}.");
            let grant = Grant { worker: worker_id.to_string(), service: worker.service.clone(), resources };
            self.holdings.add(number, grant.clone());
            self.peer.tell_application(ToApplication::Granted(number, grant));
            let key = ExecutorKey { application: id.into(), number };
            worker.executors.insert(key.clone(), resources);
            worker.applications.insert(id.into());
            worker.peer.tell_worker(ToWorker::LaunchExecutor { key, driver: self.driver.clone(), resources });
        }
    }

    /// Says why the application has no executor at all, once for each reason.
    fn explain_hunger(&mut self, workers: &Workers, resting: bool) {
        if !self.holdings.executors.is_empty() || self.wanted == Some(0) {
            self.starved = None;
        } else if !workers.any_dying() {
            let keys = [EXECUTOR_CORES.key(), EXECUTOR_MEMORY.key()];
            let reason = match self.last_failure.as_ref().filter(|_| resting) {
                Some((_, last)) => format!("executors keep failing ({}); the last: {last}", MAX_EXECUTOR_RETRIES.key()),
                None => allocation::shortage(self.demand.least(), &workers.offers(), keys),
            };
            if self.starved.as_ref() != Some(&reason) {
                self.starved = Some(reason.clone());
                self.tell(ManagerEvent::Starved { reason });
            }
        }
    }
}
