//! Runs the engine behind a Spark Connect port: shared (`server`) or private (`engine`).

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Args, Parser};
use favilla_common::stack::THREAD_STACK_BYTES;
use favilla_connect::{Server, ServerOptions, Tls};
use favilla_engine::Engine;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::json;
use tokio::runtime::Runtime;

use crate::Result;
use crate::flags::SparkFlags;
use crate::process::{self, LOOPBACK, announce, checked_token, public_name, read, read_token};
use crate::settings::{self, Settings};
use crate::watch::Watch;

const DEFAULT_PORT: u16 = 15002;
const TOKEN_VARIABLE: &str = "SPARK_CONNECT_AUTHENTICATE_TOKEN";
const TOKEN_SETTING: &str = "spark.connect.authenticate.token";
const PORT_SETTING: &str = "spark.connect.grpc.binding.port";

#[derive(Args)]
pub struct ServerFlags {
    /// The address to listen on; any but loopback needs the TLS options
    #[arg(long, default_value = LOOPBACK)]
    host: String,
    /// The port to listen on; 0 picks a free one [default: 15002]
    #[arg(long)]
    port: Option<u16>,
    /// A file with the token that clients must send [default: $SPARK_CONNECT_AUTHENTICATE_TOKEN,
    /// or else a new token, printed with the address]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The server's certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    spark: SparkFlags,
}

/// Serves every client that has the token, until SIGINT or SIGTERM.
pub fn server(flags: ServerFlags) -> Result<()> {
    let mut settings = flags.spark.resolve()?;
    if settings.remove(settings::REMOTE).is_some() {
        return Err("--remote (spark.remote) is for clients; a server takes --master".into());
    }
    let given_token = given_token(flags.token_file.as_deref(), &mut settings)?;
    let token = given_token.clone().unwrap_or_else(favilla_connect::new_token);
    let port = match (flags.port, settings.remove(PORT_SETTING)) {
        (Some(port), _) => port,
        (None, Some(text)) => text.parse().map_err(|_| format!("{PORT_SETTING} is not a port: {text}"))?,
        (None, None) => DEFAULT_PORT,
    };
    let tls = match flags.tls_cert.zip(flags.tls_key) {
        Some((certificate, key)) => Some(Tls { certificate_pem: read(&certificate)?, key_pem: read(&key)? }),
        None => None,
    };

    // Without TLS, the stock client sends a token only to the literal host `localhost`.
    let host = if tls.is_some() { public_name(&flags.host) } else { "localhost".to_owned() };
    let mut parameters = String::from(if tls.is_some() { ";use_ssl=true" } else { "" });
    if given_token.is_none() {
        parameters += &format!(";token={}", utf8_percent_encode(&token, NON_ALPHANUMERIC));
    }

    let running = Running::start(&settings, ServerOptions { host: flags.host, port, token, tls })?;
    let port = running.server.port();
    running.serve(&format!("sc://{host}:{port}/{parameters}"), std::future::pending())
}

/// What Python writes on the first line of a private engine's standard input.
#[derive(Deserialize)]
struct EngineRequest {
    /// The words of `PYSPARK_SUBMIT_ARGS`, for a program that no launcher has configured.
    flags: Vec<String>,
    /// What the program's code set, which wins over everything else.
    settings: Vec<(String, String)>,
}

#[derive(Parser)]
#[command(name = "PYSPARK_SUBMIT_ARGS", no_binary_name = true, args_override_self = true)]
struct SubmitArguments {
    #[command(flatten)]
    flags: SparkFlags,
    #[arg(value_parser = ["pyspark-shell"])]
    _program: Option<String>,
}

/// Serves one Python process. It answers the request with one line of JSON, and exits when its
/// standard input closes, which happens however that process ends.
pub fn engine() -> Result<()> {
    let token = favilla_connect::new_token();
    let (running, settings) = match start_private(token.clone()) {
        Ok(started) => started,
        Err(error) => return announce(&json!({ "error": error.to_string() }).to_string()),
    };
    let reply = json!({ "port": running.server.port(), "token": token, "settings": settings, "ui": running.watch.url, "application": running.engine.config().text(favilla_telemetry::APPLICATION_ID), "exports_logs": favilla_telemetry::exports_logs() });
    running.serve(&reply.to_string(), process::input_closed())
}

fn start_private(token: String) -> Result<(Running, Settings)> {
    let request: EngineRequest = process::read_orders()?;
    let mut settings: Settings = match env::var(settings::VARIABLE) {
        Ok(launched_with) => serde_json::from_str(&launched_with)?,
        Err(_) => SubmitArguments::try_parse_from(request.flags)?.flags.resolve()?,
    };
    settings.extend(request.settings);
    settings.remove(TOKEN_SETTING);
    settings.set_default(settings::MASTER, "local[*]");
    settings.set_default(settings::APP_NAME, "pyspark-shell");
    // A notebook may sit idle for days, and its session ends with its process anyway.
    settings.set_default("spark.connect.session.manager.defaultSessionTimeout", "-1");
    let options = ServerOptions { host: LOOPBACK.to_owned(), port: 0, token, tls: None };
    let effective = crate::rehearse::settings_to_run_with(&settings)?;
    Ok((Running::start(&effective, options)?, settings))
}

/// An engine whose port is bound.
struct Running {
    server: Server,
    engine: Arc<Engine>,
    watch: Watch,
    runtime: Runtime,
}

impl Running {
    fn start(settings: &Settings, options: ServerOptions) -> Result<Self> {
        settings.refuse_cluster_mode()?;
        process::start_log(Some("driver"));
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .thread_name("connect")
            .thread_stack_size(THREAD_STACK_BYTES)
            .enable_all()
            .build()?;
        let config = settings.to_config()?;
        let (mut watch, listener) = Watch::new(&config);
        let engine = Engine::start(config, listener)?;
        crate::allocator::keep_within(favilla_operators::memory::limits().total);
        let server = runtime.block_on(Server::bind(options, engine.clone()));
        let server = server.inspect_err(|_| runtime.block_on(engine.stop()))?;
        watch.serve(&engine, &runtime);
        Ok(Self { server, engine, watch, runtime })
    }

    /// Prints `announcement`, then serves until `stop`, SIGINT or SIGTERM.
    fn serve(self, announcement: &str, stop: impl Future<Output = ()>) -> Result<()> {
        let Self { server, engine, watch, runtime } = self;
        let outcome = runtime.block_on(async {
            let signalled = process::stop_signal()?;
            announce(announcement)?;
            let shutdown = async {
                tokio::select! {
                    () = stop => {}
                    () = signalled => {}
                }
            };
            Ok(server.serve(shutdown).await?)
        });
        runtime.block_on(engine.stop());
        runtime.block_on(watch.end());
        // The server has waited for its queries, and what still runs must not delay the exit.
        runtime.shutdown_background();
        outcome
    }
}

/// The token that the user chose, if any. It leaves the settings, which every session can read.
fn given_token(file: Option<&Path>, settings: &mut Settings) -> Result<Option<String>> {
    let setting = settings.remove(TOKEN_SETTING);
    let given = setting.or_else(|| env::var(TOKEN_VARIABLE).ok());
    file.map(read_token).or_else(|| given.as_deref().map(checked_token)).transpose()
}
