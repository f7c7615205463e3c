//! The exporters of the signals that OpenTelemetry's standard variables ask for.

use std::error::Error;
use std::sync::{LazyLock, Once, OnceLock};
use std::time::{Duration, SystemTime};
use std::{env, thread};

use bytes::Bytes;
use opentelemetry::logs::{LogRecord, Logger, LoggerProvider, Severity};
use opentelemetry_http::{HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{LogExporter, MetricExporter, SpanExporter, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::logs::SdkLoggerProvider;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tokio::runtime::Runtime;
use tonic::transport::ClientTlsConfig;

pub(crate) const SCOPE: &str = "favilla";

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a receiver that does not answer may delay the end of the process.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

static LOGS: OnceLock<Option<SdkLoggerProvider>> = OnceLock::new();
static METRICS: OnceLock<Option<SdkMeterProvider>> = OnceLock::new();
static TRACES: OnceLock<Option<SdkTracerProvider>> = OnceLock::new();

/// The SDK's own threads have no runtime, which both transports need.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(1).thread_name("favilla-otlp").enable_all().build().expect("a thread can be started")
});

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The signal's own option, or else that of all signals.
fn option(signal: &str, name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

fn is_wanted(signal: &str) -> bool {
    let is_off = variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let exporters = variable(&format!("OTEL_{signal}_EXPORTER"));
    !is_off && exporters.map_or_else(|| option(signal, "ENDPOINT").is_some(), |names| names.contains("otlp"))
}

fn resource() -> Resource {
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|pairs| pairs.contains("service.name="));
    if is_named { Resource::builder() } else { Resource::builder().with_service_name(SCOPE) }.build()
}

/// The exporter of a signal, if it is wanted. A wrong option costs the signal, and not the job.
macro_rules! exporter {
    ($signal:literal, $exporter:ty) => {{
        let build = || -> Result<$exporter, Box<dyn Error>> {
            let (_runtime, builder) = (RUNTIME.enter(), <$exporter>::builder());
            Ok(match option($signal, "PROTOCOL").as_deref() {
                None | Some("http/protobuf") => {
                    let client = reqwest::Client::builder().timeout(REQUEST_TIMEOUT).build()?;
                    builder.with_http().with_http_client(Http(client)).build()?
                }
                Some("grpc") if option($signal, "ENDPOINT").is_some_and(|url| url.starts_with("https:")) => {
                    builder.with_tonic().with_tls_config(ClientTlsConfig::new().with_native_roots()).build()?
                }
                Some("grpc") => builder.with_tonic().build()?,
                Some(other) => return Err(format!("the protocol {other} is neither http/protobuf nor grpc").into()),
            })
        };
        let warn = |error: &Box<dyn Error>| tracing::warn!("{} will not go out over OTLP: {error}", $signal);
        is_wanted($signal).then(build).and_then(|built| built.inspect_err(warn).ok())
    }};
}

pub(crate) fn start() {
    let provider = |exporter| SdkLoggerProvider::builder().with_resource(resource()).with_batch_exporter(exporter);
    LOGS.get_or_init(|| exporter!("LOGS", LogExporter).map(|exporter| provider(exporter).build()));
}

pub(crate) fn metrics() -> Option<&'static SdkMeterProvider> {
    let provider = |exporter| SdkMeterProvider::builder().with_resource(resource()).with_periodic_exporter(exporter);
    METRICS.get_or_init(|| exporter!("METRICS", MetricExporter).map(|exporter| provider(exporter).build())).as_ref()
}

pub(crate) fn traces() -> Option<&'static SdkTracerProvider> {
    let provider = |exporter| SdkTracerProvider::builder().with_resource(resource()).with_batch_exporter(exporter);
    TRACES.get_or_init(|| exporter!("TRACES", SpanExporter).map(|exporter| provider(exporter).build())).as_ref()
}

pub fn exports_logs() -> bool {
    matches!(LOGS.get(), Some(Some(_)))
}

pub(crate) fn log(level: &str, name: &str, message: String, context: Vec<(&'static str, String)>) {
    let Some(Some(provider)) = LOGS.get() else { return };
    let levels = [Severity::Trace, Severity::Debug, Severity::Info, Severity::Warn, Severity::Error, Severity::Fatal];
    let severity = levels.into_iter().find(|severity| severity.name() == level).unwrap_or(Severity::Info);
    let logger = provider.logger(SCOPE);
    let mut record = logger.create_log_record();
    record.set_timestamp(SystemTime::now());
    record.set_severity_number(severity);
    record.set_severity_text(severity.name());
    record.set_target(name.to_owned());
    record.set_body(message.into());
    record.add_attributes(context.into_iter().chain([("logger", name.to_owned())]));
    logger.emit(record);
}

/// Sends what is still waiting. Call it as the process ends.
pub fn flush() {
    fn aside<E: Error>(done: &std::sync::mpsc::Sender<()>, send: impl FnOnce() -> Result<(), E> + Send + 'static) {
        let done = done.clone();
        thread::spawn(move || {
            send().unwrap_or_else(|error| complain(&error));
            drop(done);
        });
    }
    let (done, all_done) = std::sync::mpsc::channel();
    LOGS.get().into_iter().flatten().for_each(|provider| aside(&done, || provider.force_flush()));
    METRICS.get().into_iter().flatten().for_each(|provider| aside(&done, || provider.force_flush()));
    TRACES.get().into_iter().flatten().for_each(|provider| aside(&done, || provider.force_flush()));
    drop(done);
    if all_done.recv_timeout(EXIT_PATIENCE) == Err(std::sync::mpsc::RecvTimeoutError::Timeout) {
        complain(&"the receiver does not answer");
    }
}

fn complain(reason: &dyn std::fmt::Display) {
    static FIRST: Once = Once::new();
    FIRST.call_once(|| tracing::warn!("An export over OTLP has failed: {reason}."));
}

#[derive(Debug)]
struct Http(reqwest::Client);

#[async_trait::async_trait]
impl HttpClient for Http {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (client, request) = (self.0.clone(), reqwest::Request::try_from(request)?);
        let answer = RUNTIME.spawn(async move { client.execute(request).await }).await?;
        // The address may hold a password.
        let answer = answer.map_err(reqwest::Error::without_url).inspect_err(|error| complain(error))?;
        if !answer.status().is_success() {
            complain(&answer.status());
        }
        let mut response = Response::new(Bytes::new());
        (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
        Ok(response)
    }
}
