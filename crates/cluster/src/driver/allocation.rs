//! Dynamic allocation: asks for executors while tasks wait, and gives idle ones back.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use favilla_common::errors::invalid_setting;
use favilla_common::settings::SHUFFLE_SERVICE;
use favilla_common::{Config, Result};
use favilla_deploy::settings::{DYNAMIC_ALLOCATION, EXECUTOR_CORES, EXECUTOR_INSTANCES};

use super::Driver;
use crate::settings::{
    ALLOCATION_RATIO, BACKLOG_TIMEOUT, IDLE_TIMEOUT, INITIAL_EXECUTORS, MAX_EXECUTORS, MIN_EXECUTORS,
    SUSTAINED_BACKLOG_TIMEOUT,
};

const INTERVAL: Duration = Duration::from_millis(100);

/// The number of executors to ask for at first; `None` for all that can be had.
pub(super) fn initial_executors(config: &Config) -> Result<Option<usize>> {
    let instances = config.get(EXECUTOR_INSTANCES).filter(|instances| *instances > 0);
    if !config.get(DYNAMIC_ALLOCATION) {
        return Ok(instances);
    }
    let (least, most, ratio) = (config.get(MIN_EXECUTORS), most_executors(config), config.get(ALLOCATION_RATIO));
    if least > most {
        return Err(invalid_setting(MIN_EXECUTORS.key(), least, format_args!("int up to {}", MAX_EXECUTORS.key())));
    }
    if !(ratio > 0.0 && ratio <= 1.0) {
        return Err(invalid_setting(ALLOCATION_RATIO.key(), ratio, "double above 0 and up to 1"));
    }
    Ok(Some(least.max(config.get(INITIAL_EXECUTORS)).max(instances.unwrap_or(0)).min(most)))
}

fn most_executors(config: &Config) -> usize {
    config.get(MAX_EXECUTORS).map_or(usize::MAX, usize::from)
}

/// The number of executors that is asked for.
struct Target {
    executors: usize,
    /// How many the next request adds, and when it is due.
    growth: Option<(usize, Instant)>,
}

impl Target {
    fn follow(&mut self, needed: usize, now: Instant, config: &Config) {
        let first_wait = config.get(BACKLOG_TIMEOUT);
        if needed <= self.executors {
            (self.executors, self.growth) = (needed, None);
            return;
        }
        let (step, due) = self.growth.get_or_insert((1, now + first_wait.0));
        if now >= *due {
            self.executors = needed.min(self.executors + *step);
            (*step, *due) = (*step * 2, now + config.get(SUSTAINED_BACKLOG_TIMEOUT).unwrap_or(first_wait).0);
        }
    }
}

impl Driver {
    pub(super) async fn allocate(self: Arc<Self>, initial: usize) {
        let config = &self.config;
        let (started, idle_timeout) = (Instant::now(), config.get(IDLE_TIMEOUT).0);
        let (mut target, mut has_worked) = (Target { executors: initial, growth: None }, false);
        let mut slots = config.get(EXECUTOR_CORES).map_or(1, |cores| self.slots_of(cores.get()));
        while config.get(DYNAMIC_ALLOCATION) {
            tokio::time::sleep(INTERVAL).await;
            let (tasks, size) = (self.unfinished_tasks.load(Ordering::Relaxed), self.size());
            // The first executors are kept for the first job.
            has_worked |= tasks > 0 || started.elapsed() > idle_timeout;
            if !has_worked {
                continue;
            }
            slots = size.cores.checked_div(size.executors).unwrap_or(slots);
            let needed = (tasks as f64 * config.get(ALLOCATION_RATIO) / slots as f64).ceil() as usize;
            let needed = needed.clamp(config.get(MIN_EXECUTORS), most_executors(config));
            let before = target.executors;
            target.executors = target.executors.max(size.executors.min(needed));
            target.follow(needed, Instant::now(), config);
            if target.executors != before {
                self.manager.request(target.executors);
            }
            self.dismiss_idle(size.executors.saturating_sub(target.executors), idle_timeout);
        }
    }

    fn dismiss_idle(&self, most: usize, idle_timeout: Duration) {
        let serves_files = |server: &str| {
            !self.config.get(SHUFFLE_SERVICE) && self.live_stages().iter().any(|stage| stage.has_output_at(server))
        };
        let idle = self.live_executors().into_iter().filter(|executor| {
            executor.idle_since().is_some_and(|since| since.elapsed() > idle_timeout)
                && !serves_files(&executor.home.server)
        });
        idle.take(most).for_each(|executor| self.dismiss(&executor.id, "it was idle"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_double_each_second_and_fall_at_once() {
        let (mut target, start) = (Target { executors: 0, growth: None }, Instant::now());
        let mut at = |second, needed| {
            target.follow(needed, start + Duration::from_secs(second), &Config::default());
            target.executors
        };
        assert_eq!([at(0, 12), at(1, 12), at(2, 12), at(3, 12), at(4, 12)], [0, 1, 3, 7, 12]);
        assert_eq!([at(5, 2), at(6, 9), at(7, 9)], [2, 2, 3]);
    }
}
