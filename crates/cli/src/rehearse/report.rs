//! Puts together what a rehearsal's engines have said.

use std::collections::BTreeMap;
use std::fmt;

use favilla_common::rehearsal::{Described, Forecast, Rehearsal, Remark};
use favilla_status::units;
use itertools::Itertools;
use serde::Serialize;

const SHOWN_STAGES: usize = 10;

/// A stage's largest partition is called skewed from this many times its mean.
const SKEW: u64 = 4;
const LARGE_PARTITION_BYTES: u64 = 16 << 20;

/// The forecast of a task's memory is good to about a third.
const TIGHT_SHARE: f64 = 0.7;
const LARGE_CLOSURE_BYTES: u64 = 1 << 20;

/// Of each executor, in bytes a second.
#[derive(Clone, Copy)]
pub struct Rates {
    pub network: f64,
    pub disk: f64,
}

#[derive(Serialize)]
struct Stage {
    #[serde(flatten)]
    forecast: Forecast,
    seconds: f64,
}

#[derive(Default, Serialize)]
pub struct Report {
    /// False if the script failed.
    complete: bool,
    cluster: Option<Described>,
    shuffle_bytes: u64,
    largest_partition_bytes: u64,
    spill_bytes: u64,
    largest_broadcast_bytes: u64,
    largest_closure_bytes: u64,
    seconds: f64,
    /// The slowest comes first.
    stages: Vec<Stage>,
    warnings: Vec<String>,
    assumptions: Vec<String>,
}

impl Report {
    pub fn new(
        rehearsal: &Rehearsal,
        remarks: impl Iterator<Item = Remark>,
        rates: Rates,
        complete: bool,
        is_confined: bool,
    ) -> Self {
        let (mut report, mut stages, mut engines) = (Self { complete, ..Self::default() }, BTreeMap::new(), 0);
        for remark in remarks {
            match remark {
                Remark::Cluster(cluster) => (report.cluster, engines) = (Some(cluster), engines + 1),
                Remark::Stage(forecast) => drop(stages.insert((engines, forecast.stage), forecast)),
                Remark::Shipped { is_broadcast, bytes } => report.ship(is_broadcast, bytes),
                Remark::Assumed(text) => report.assumptions.push(text),
            }
        }
        let Some(cluster) = report.cluster else { return report };
        for forecast in stages.into_values() {
            report.add(Stage { seconds: seconds(&forecast, &cluster, rates), forecast }, &cluster);
        }
        report.stages.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        if report.largest_closure_bytes > LARGE_CLOSURE_BYTES {
            let size = bytes(report.largest_closure_bytes);
            report
                .warnings
                .push(format!("A closure or a plan has {size}. Broadcast large values, or read them from files."));
        }
        let scaled = format!("The real input files are {} times as large, and their keys grow alike.", rehearsal.scale);
        let machines = format!(
            "Each core is as fast as one here. Each executor's network carries {}/s, and its disk {}/s.",
            bytes(rates.network as u64),
            bytes(rates.disk as u64),
        );
        let general = [
            (rehearsal.scale != 1.0).then_some(&*scaled),
            Some(
                "The script takes the same steps at full size, and a filter on a sum or a count keeps the same share.",
            ),
            Some(&machines),
            (!is_confined).then_some("The kernel did not confine the script, so a native library could change files."),
        ];
        report.assumptions.extend(general.into_iter().flatten().map(String::from));
        report.assumptions = report.assumptions.into_iter().unique().collect();
        report
    }

    fn ship(&mut self, is_broadcast: bool, bytes: u64) {
        let largest = if is_broadcast { &mut self.largest_broadcast_bytes } else { &mut self.largest_closure_bytes };
        *largest = bytes.max(*largest);
    }

    fn add(&mut self, stage: Stage, cluster: &Described) {
        let own = &stage.forecast;
        self.shuffle_bytes += own.shuffle_write_bytes;
        self.spill_bytes += own.spill_bytes;
        self.seconds += stage.seconds;
        self.largest_partition_bytes = self.largest_partition_bytes.max(own.largest_partition_bytes);
        self.ship(true, own.broadcast_bytes);
        self.ship(false, own.closure_bytes);
        if own.spill_bytes > 0 {
            self.warnings.push(format!(
                "{} spills about {}: a task wants {} and gets {}. Give executors more memory or fewer cores, or use more partitions.",
                place(own),
                bytes(own.spill_bytes),
                bytes(own.task_memory),
                bytes(own.task_allowance),
            ));
        } else if own.task_memory as f64 > TIGHT_SHARE * own.task_allowance as f64 {
            let [wanted, allowed] = [own.task_memory, own.task_allowance].map(bytes);
            self.warnings.push(format!("{} may spill: a task wants {wanted} and gets {allowed}.", place(own)));
        }
        let (largest, rest) =
            (own.largest_partition_bytes, own.shuffle_read_bytes.saturating_sub(own.largest_partition_bytes));
        let cores = cluster.executors * cluster.executor_cores;
        if largest > LARGE_PARTITION_BYTES
            && cores > 1
            && largest > SKEW * rest / (own.tasks.min(cores).max(2) - 1) as u64
        {
            let share = units::percent(largest as f64 / own.shuffle_read_bytes as f64);
            self.warnings.push(format!(
                "{} is skewed: one task reads {}, {share} of its rows.",
                place(own),
                bytes(largest)
            ));
        }
        self.stages.push(stage);
    }
}

/// The stage's computing, transfers and disk work, one after the other.
fn seconds(stage: &Forecast, cluster: &Described, rates: Rates) -> f64 {
    let executors = cluster.executors as f64;
    let computing = stage.longest_task_seconds.max(stage.work_seconds / (executors * cluster.executor_cores as f64));
    let on_busiest = (stage.shuffle_read_bytes as f64 / executors).max(stage.largest_partition_bytes as f64);
    let fetched = (on_busiest + stage.broadcast_bytes as f64) * (1.0 - 1.0 / executors);
    let stored = (stage.input_bytes + stage.shuffle_write_bytes + 2 * stage.spill_bytes) as f64 / executors;
    computing + fetched / rates.network + stored / rates.disk
}

fn bytes(count: u64) -> String {
    units::bytes(count.try_into().unwrap_or(i64::MAX))
}

fn time(seconds: f64) -> String {
    units::duration((seconds * 1e3) as i64)
}

fn place(stage: &Forecast) -> String {
    format!("Stage {} ({})", stage.stage, stage.source.as_ref().unwrap_or(&stage.name))
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Some(cluster), Some(slowest)) = (&self.cluster, self.stages.first()) else {
            return writeln!(f, "\nThe rehearsal ran no stage, so it has nothing to predict. It changed no data.");
        };
        let Described { executors, executor_cores, .. } = cluster;
        let memory = bytes(cluster.executor_memory as u64);
        writeln!(f, "\nAt full size (executors: {executors}, cores each: {executor_cores}, memory each: {memory})")?;
        if !self.complete {
            writeln!(f, "The script failed, so this covers only the stages before that.")?;
        }
        let fullest = &self.stages.iter().max_by_key(|stage| stage.forecast.task_memory).unwrap_or(slowest).forecast;
        let totals = [
            ("Time in stages", time(self.seconds)),
            ("Slowest stage", format!("{}, {}", place(&slowest.forecast), time(slowest.seconds))),
            ("Shuffle", bytes(self.shuffle_bytes)),
            ("Largest partition", bytes(self.largest_partition_bytes)),
            (
                "A task's memory",
                format!("wants up to {}, gets {}", bytes(fullest.task_memory), bytes(fullest.task_allowance)),
            ),
            ("Spill", if self.spill_bytes > 0 { bytes(self.spill_bytes) } else { "none".into() }),
            ("Largest broadcast", bytes(self.largest_broadcast_bytes)),
            ("Largest closure", bytes(self.largest_closure_bytes)),
        ];
        totals.iter().try_for_each(|(name, value)| writeln!(f, "  {name:<19}{value}"))?;
        writeln!(f, "\n  Stage     Time  Tasks    Shuffle  Partition      Spill  Work")?;
        for Stage { forecast: own, seconds } in self.stages.iter().take(SHOWN_STAGES) {
            let sizes = [own.shuffle_write_bytes, own.largest_partition_bytes, own.spill_bytes].map(bytes);
            let sizes = sizes.iter().format_with("", |size, write| write(&format_args!("{size:>11}")));
            writeln!(f, "  {:>5}{:>9}{:>7}{sizes}  {}", own.stage, time(*seconds), own.tasks, own.name)?;
        }
        for (heading, lines) in [("Warnings", &self.warnings), ("Assumed", &self.assumptions)] {
            if !lines.is_empty() {
                writeln!(f, "\n{heading}\n  - {}", lines.iter().format("\n  - "))?;
            }
        }
        Ok(())
    }
}
