//! Makes each log message a record that says where it arose, and writes that as text or as JSON.

use std::fmt::{self, Write as _};
use std::io::Write as _;
use std::sync::OnceLock;

use favilla_common::Config;
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry, reload};

use crate::{levels, otlp};

pub const APPLICATION_ID: &str = "spark.app.id";

favilla_common::settings! {
    /// Whether each log message is a line of JSON.
    STRUCTURED: bool = "false", key = "spark.log.structuredLogging.enabled", Startup;
}

/// Gives the ids of the stage and the task that this thread is running.
pub type TaskIds = fn() -> Option<(u64, u64)>;

struct Process {
    executor: Option<String>,
    task: TaskIds,
    filter: reload::Handle<Targets, Registry>,
    application: RwLock<Application>,
}

#[derive(Default)]
struct Application {
    id: Option<String>,
    name: Option<String>,
    is_structured: bool,
}

static PROCESS: OnceLock<Process> = OnceLock::new();

/// `executor` is the id of the executor that this process is, or `driver`.
pub fn start(executor: Option<&str>, task: TaskIds) {
    PROCESS.get_or_init(|| {
        let (layer, filter) = reload::Layer::new(levels::targets(&Config::default()));
        tracing_subscriber::registry().with(layer).with(Writer).init();
        Process { executor: executor.map(String::from), task, filter, application: RwLock::default() }
    });
    otlp::start();
}

pub fn configure(config: &Config) {
    let Some(process) = PROCESS.get() else { return };
    process.filter.reload(levels::targets(config)).expect("the subscriber lives as long as the process");
    let [id, name] = [APPLICATION_ID, "spark.app.name"].map(|key| config.explicit(key).map(String::from));
    *process.application.write() = Application { id, name, is_structured: config.get(STRUCTURED) };
}

/// Where a message arises, under the keys of Spark's structured logs.
fn context() -> Vec<(&'static str, String)> {
    let Some(process) = PROCESS.get() else { return vec![] };
    let (application, (stage, task)) = (process.application.read(), (process.task)().unzip());
    let all = [
        ("app_id", application.id.clone()),
        ("app_name", application.name.clone()),
        ("executor_id", process.executor.clone()),
        ("stage_id", stage.map(|id| id.to_string())),
        ("task_id", task.map(|id| id.to_string())),
    ];
    all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// A message that the program has already written to its own standard error.
#[derive(Deserialize)]
pub struct Foreign {
    level: String,
    logger: String,
    msg: String,
}

impl Foreign {
    pub fn export(self) {
        otlp::log(&self.level, &self.logger, self.msg, context());
    }
}

struct Writer;

impl<S: Subscriber> Layer<S> for Writer {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(message, " {name}={value:?}"),
            }
            .ok();
        });
        let (level, logger) = (event.metadata().level().as_str(), event.metadata().target().replace("::", "."));
        let (time, context) = (format!("{:.3}", jiff::Timestamp::now()), context());
        let line = if PROCESS.get().is_some_and(|process| process.application.read().is_structured) {
            let context: Map<_, _> = context.iter().map(|(key, text)| ((*key).into(), Value::from(&**text))).collect();
            json!({"ts": time, "level": level, "msg": message, "context": context, "logger": logger}).to_string()
        } else {
            // Messages quote names that users chose, which must not steer a terminal.
            format!("{time} {level:>5} {}", message.replace(|c: char| c.is_control() && !"\n\t".contains(c), " "))
        };
        std::io::stderr().write_all((line + "\n").as_bytes()).ok();
        // What goes wrong with an export would be exported in turn.
        if logger.starts_with("favilla") && !logger.starts_with("favilla_telemetry") {
            otlp::log(level, &logger, message, context);
        }
    }
}
