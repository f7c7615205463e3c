//! The metrics and traces of an application, which its driver takes from the state that the UI shows.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use favilla_status::{Application, EXECUTOR_MEASURES, Metric, Millis, Query};
use opentelemetry::metrics::{AsyncInstrument, MeterProvider};
use opentelemetry::trace::{Span, SpanBuilder, Status, TraceContextExt, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::SdkTracer;
use parking_lot::Mutex;

use crate::otlp::{self, SCOPE};

/// Shows the application, as it is now, to a visitor.
type View = Arc<dyn Fn(&mut dyn FnMut(&Application)) + Send + Sync>;

pub struct Monitor {
    view: View,
    tracer: Option<SdkTracer>,
    /// The queries that have a trace, of those that the application still has.
    traced: Mutex<BTreeSet<u64>>,
}

impl Monitor {
    /// `None` if neither signal is wanted.
    pub fn start(view: impl Fn(&mut dyn FnMut(&Application)) + Send + Sync + 'static) -> Option<Self> {
        let view: View = Arc::new(view);
        let (meter, tracer) =
            (otlp::metrics().map(|own| own.meter(SCOPE)), otlp::traces().map(|own| own.tracer(SCOPE)));
        for (meter, (name, measure)) in meter.iter().flat_map(|meter| EXECUTOR_MEASURES.map(|own| (meter, own))) {
            let view = view.clone();
            let observe = move |instrument: &dyn AsyncInstrument<f64>| {
                view(&mut |app| {
                    for (id, executor) in &app.executors {
                        let own = [KeyValue::new("executor_id", id.clone())];
                        instrument.observe(measure(executor), &[&identity(app)[..], &own].concat());
                    }
                });
            };
            let full_name = format!("spark.executor.{}", name.trim_end_matches("_total"));
            if name.ends_with("_total") {
                meter.f64_observable_counter(full_name).with_callback(observe).build();
            } else {
                meter.f64_observable_gauge(full_name).with_callback(observe).build();
            }
        }
        (meter.is_some() || tracer.is_some()).then(|| Self { view, tracer, traced: Mutex::default() })
    }

    /// Sends a trace of each query that has ended since the last call.
    pub fn catch_up(&self) {
        let (Some(tracer), mut traced) = (&self.tracer, self.traced.lock()) else { return };
        (self.view)(&mut |app| {
            traced.retain(|id| app.queries.contains_key(id));
            let is_new = |query: &&Query| query.completed.is_some() && traced.insert(query.id);
            app.queries.values().filter(is_new).for_each(|query| trace(tracer, app, query));
        });
    }
}

fn identity(app: &Application) -> [KeyValue; 2] {
    [KeyValue::new("app_id", app.id.clone()), KeyValue::new("app_name", app.name.clone())]
}

fn trace(tracer: &SdkTracer, app: &Application, query: &Query) {
    let time = |millis: Millis| SystemTime::UNIX_EPOCH + Duration::from_millis(millis.max(0) as u64);
    let span = |name: String, start, failure: &Option<String>, parent: &Context| {
        let builder = SpanBuilder::from_name(name).with_start_time(time(start)).with_attributes(identity(app));
        let mut span = builder.start_with_context(tracer, parent);
        span.set_status(failure.clone().map_or(Status::Unset, Status::error));
        span
    };
    let mut whole = span(query.description.clone(), query.submitted, &query.failure, &Context::new());
    whole.set_attribute(KeyValue::new("query_id", query.id as i64));
    let parent = Context::new().with_remote_span_context(whole.span_context().clone());
    for stage in app.stages_of_query(query) {
        let mut own = span(stage.name.clone(), stage.submitted.unwrap_or(query.submitted), &stage.failure, &parent);
        let counts = [
            ("stage_id", stage.id as i64),
            ("tasks", stage.tally.succeeded),
            ("input_bytes", stage.metric(Metric::InputBytes)),
            ("output_bytes", stage.metric(Metric::OutputBytes)),
            ("shuffle_read_bytes", stage.tally.metrics.shuffle_read_bytes()),
            ("shuffle_write_bytes", stage.metric(Metric::ShuffleWriteBytes)),
            ("spill_bytes", stage.metric(Metric::DiskSpill)),
        ];
        own.set_attributes(counts.map(|(key, count)| KeyValue::new(key, count)));
        own.end_with_timestamp(time(stage.completed.unwrap_or(app.clock)));
    }
    whole.end_with_timestamp(time(query.completed.unwrap_or(app.clock)));
}
