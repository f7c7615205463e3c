//! Follows the application of this process, for its pages, for monitoring and for the doctor's last words.

use std::io;
use std::sync::Arc;

use favilla_common::Config;
use favilla_engine::{Engine, Listener};
use favilla_telemetry::Monitor;
use favilla_ui::settings::{DOCTOR_AT_END, ENABLED, HOST, KILL_ENABLED, PORT};
use favilla_ui::{Controls, Live, Server, Site};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use crate::process::web_address;

pub struct Watch {
    live: Arc<Live>,
    diagnoses: bool,
    serving: Option<JoinHandle<io::Result<()>>>,
    /// Where the pages are.
    pub url: Option<String>,
}

impl Watch {
    /// Also gives what the engine is to send its events to, if anything wants them.
    pub fn new(config: &Config) -> (Self, Option<Listener>) {
        let (live, diagnoses) = (Arc::new(Live::default()), config.get(DOCTOR_AT_END));
        let (follower, viewed) = (live.clone(), live.clone());
        let monitor = Monitor::start(move |visit| visit(&viewed.state()));
        let is_wanted = diagnoses || config.get(ENABLED) || monitor.is_some();
        let listener: Listener = Arc::new(move |lines| {
            follower.follow(lines);
            monitor.iter().for_each(Monitor::catch_up);
        });
        (Self { live, diagnoses, serving: None, url: None }, is_wanted.then_some(listener))
    }

    /// The application goes on without its pages if they cannot be served.
    pub fn serve(&mut self, engine: &Arc<Engine>, runtime: &Runtime) {
        let (config, events) = (engine.config(), engine.events().clone());
        if !config.get(ENABLED) {
            return;
        }
        let server = match Server::bind(&config.get(HOST), config.get(PORT).0, true, favilla_connect::new_token()) {
            Ok(server) => server,
            Err(error) => return eprintln!("favilla: there is no UI: {error}"),
        };
        let (engine, threads) = (Arc::downgrade(engine), runtime.handle().clone());
        self.live.controls.get_or_init(|| Controls {
            kill: config.get(KILL_ENABLED).then(|| Box::new(move |query| events.kill(query)) as _),
            executor_log: Box::new(move |id| {
                engine.upgrade().map(|own| threads.block_on(own.executor_log(id))).unwrap_or_default()
            }),
        });
        let url = self.url.insert(web_address(&config.get(HOST), server.port()));
        eprintln!("favilla: the UI is at {}", server.invitation(url, &io::stderr()));
        self.serving = Some(runtime.spawn(server.serve(Site::Live(self.live.clone()))));
    }

    /// Call it once the engine has stopped.
    pub async fn end(self) {
        if let Some(serving) = self.serving {
            serving.abort();
            serving.await.ok();
        }
        if self.diagnoses {
            let report = favilla_doctor::diagnose(&self.live.state(), None);
            report.brief().iter().for_each(|line| eprintln!("favilla doctor: {line}"));
        }
    }
}
