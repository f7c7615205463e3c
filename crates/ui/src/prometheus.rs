//! The executors' totals in Prometheus's text format, under the names that Spark gives them.

use favilla_status::{Application, Executor, Metric};

type Measure = fn(&Executor) -> f64;

const METRICS: [(&str, Measure); 11] = [
    ("totalCores", |own| own.cores as f64),
    ("maxMemory_bytes", |own| own.memory as f64),
    ("activeTasks", |own| own.tally.running as f64),
    ("failedTasks_total", |own| own.tally.failed as f64),
    ("completedTasks_total", |own| own.tally.succeeded as f64),
    ("totalDuration_seconds_total", |own| own.tally.time as f64 / 1e3),
    ("totalInputBytes_bytes_total", |own| own.tally.metrics[Metric::InputBytes] as f64),
    ("totalShuffleRead_bytes_total", |own| own.tally.metrics.shuffle_read_bytes() as f64),
    ("totalShuffleWrite_bytes_total", |own| own.tally.metrics[Metric::ShuffleWriteBytes] as f64),
    ("totalDiskSpill_bytes_total", |own| own.tally.metrics[Metric::DiskSpill] as f64),
    ("totalSpillTime_seconds_total", |own| own.tally.metrics[Metric::SpillTime] as f64 / 1e3),
];

pub(crate) fn metrics(app: &Application) -> String {
    let label = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    let application = format!("application_id=\"{}\",application_name=\"{}\"", label(&app.id), label(&app.name));
    let mut text = String::new();
    for (name, measure) in METRICS {
        text +=
            &format!("# TYPE metrics_executor_{name} {}\n", if name.ends_with("_total") { "counter" } else { "gauge" });
        for (id, executor) in app.executors.iter().filter(|(_, executor)| executor.removed.is_none()) {
            text += &format!(
                "metrics_executor_{name}{{{application},executor_id=\"{}\"}} {}\n",
                label(id),
                measure(executor)
            );
        }
    }
    text
}
