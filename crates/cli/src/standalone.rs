//! The processes of a standalone cluster: `master`, `worker` and the `executor`s that workers start.

use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, thread};

use clap::Args;
use favilla_common::Config;
use favilla_common::config::{Memory, SettingValue};
use favilla_common::settings::LOCAL_DIR;
use favilla_deploy::master::{ApplicationUse, MasterServer, Overview, WorkerUse};
use favilla_deploy::worker::{Worker, WorkerOptions};
use favilla_deploy::{DEFAULT_PORT, ExecutorLaunch, Master, Resources};
use favilla_link::{SECRET_FILE_VARIABLE, Secret};
use favilla_operators::memory::MACHINE_BYTES;
use favilla_ui::{Listing, Server, Site};
use tokio::runtime::Runtime;

use crate::Result;
use crate::flags::ConfFlags;
use crate::process::{self, LOOPBACK, announce};
use crate::settings::Settings;

/// What a worker leaves to the system, unless it is told how much to offer.
const RESERVED_BYTES: usize = 1 << 30;
const MAX_CORES: i64 = 4096;

/// How long a worker waits for a master that was started with it to write the secret.
const SECRET_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct MasterFlags {
    /// The address to listen on; other hosts cannot reach the default
    #[arg(long, env = "SPARK_MASTER_HOST", default_value = LOOPBACK)]
    host: String,
    /// The port to listen on; 0 picks a free one
    #[arg(long, env = "SPARK_MASTER_PORT", default_value_t = DEFAULT_PORT)]
    port: u16,
    /// The first port that its page tries; 0 picks a free one
    #[arg(long, env = "SPARK_MASTER_WEBUI_PORT", default_value_t = 8080)]
    webui_port: u16,
    #[command(flatten)]
    conf: ConfFlags,
}

#[derive(Args)]
pub struct WorkerFlags {
    /// The master, as spark://HOST:PORT
    #[arg(value_name = "URL")]
    master: String,
    /// The address to listen on [default: the one that faces the master]
    #[arg(long, env = "SPARK_LOCAL_IP")]
    host: Option<String>,
    /// The port of the shuffle service; 0 picks a free one
    #[arg(long, env = "SPARK_WORKER_PORT", default_value_t = 0)]
    port: u16,
    /// The cores to offer [default: all]
    #[arg(long, env = "SPARK_WORKER_CORES", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_CORES))]
    cores: Option<u16>,
    /// The memory to offer, such as 512m or 8g [default: all but 1g]
    #[arg(long, env = "SPARK_WORKER_MEMORY", value_name = "SIZE", value_parser = memory)]
    memory: Option<usize>,
    /// Where applications get working folders and logs [default: ~/.local/state/favilla/work]
    #[arg(long, env = "SPARK_WORKER_DIR", value_name = "FOLDER")]
    work_dir: Option<PathBuf>,
    #[command(flatten)]
    conf: ConfFlags,
}

pub fn master(flags: MasterFlags) -> Result<()> {
    let config = configure(flags.conf)?;
    let (host, path) = (resolve(&flags.host)?, Secret::path(&config));
    let is_new = Secret::create(&path)?;
    let secret = Secret::load(&path)?;
    Runtime::new()?.block_on(async {
        let stop = process::stop_signal()?;
        let server = MasterServer::bind(host, flags.port, &secret, &config).await?;
        let name = if host == Ipv4Addr::LOCALHOST { LOOPBACK.into() } else { process::public_name(&flags.host) };
        let url = format!("spark://{name}:{}", server.address().port());
        let pages = Server::bind(&flags.host, flags.webui_port, true, favilla_connect::new_token())?;
        let invitation = pages.invitation(&process::web_address(&flags.host, pages.port()), &std::io::stderr());
        announce(&url)?;
        eprintln!("favilla: the master's page is at {invitation}");
        let overview = server.overview();
        let site = Site::Plain(format!("Master {url}"), Box::new(move || listings(&overview.borrow())));
        if is_new {
            explain_secret(&path);
        }
        if host.is_loopback() {
            eprintln!("favilla: only this machine can reach the master; --host names an address for others");
        }
        tokio::select! {
            () = server.run() => {}
            served = pages.serve(site) => served?,
            () = stop => {}
        }
        Ok(())
    })
}

fn listings(Overview { workers, applications }: &Overview) -> Vec<Listing> {
    let size = |resources: &Resources| favilla_status::units::bytes(resources.memory_bytes as i64);
    let worker = |WorkerUse { id, address, offer, free, executors }: &WorkerUse| {
        let (cores, memory) =
            (format!("{} of {}", free.cores, offer.cores), format!("{} of {}", size(free), size(offer)));
        vec![id.clone(), address.clone(), cores, memory, executors.to_string()]
    };
    let application = |ApplicationUse { id, name, executors, held, shortage }: &ApplicationUse| {
        let state = shortage.clone().unwrap_or_else(|| "running".into());
        vec![id.clone(), name.clone(), executors.to_string(), held.cores.to_string(), size(held), state]
    };
    let (workers, applications) =
        (workers.iter().map(worker).collect(), applications.iter().map(application).collect());
    vec![
        Listing {
            title: "Workers",
            headings: &["Worker", "Address", "Free cores", "Free memory", "Executors"],
            rows: workers,
        },
        Listing {
            title: "Applications",
            headings: &["Id", "Name", "Executors", "Cores", "Memory", "State"],
            rows: applications,
        },
    ]
}

fn explain_secret(path: &Path) {
    let path = path.display();
    eprintln!(
        "favilla: made the cluster's secret, {path}. Whoever has it can run code on the cluster.\n\
         Copy it to each host that runs a worker or submits a job:\n    \
         ssh HOST 'umask 077; mkdir -p .config/favilla; cat > .config/favilla/cluster-secret' < {path}\n\
         or keep it elsewhere and name the file in ${SECRET_FILE_VARIABLE}."
    );
}

pub fn worker(flags: WorkerFlags) -> Result<()> {
    let Some(Master::Standalone { address }) = Master::parse(&flags.master)? else {
        return Err(format!("a worker's master is written spark://HOST:PORT, not {}", flags.master).into());
    };
    let config = configure(flags.conf)?;
    let all_cores = || thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let spare_memory = || MACHINE_BYTES.saturating_sub(RESERVED_BYTES).max(RESERVED_BYTES);
    let options = WorkerOptions {
        master: address,
        host: flags.host.as_deref().map(resolve).transpose()?,
        port: flags.port,
        offer: Resources {
            cores: flags.cores.map_or_else(all_cores, usize::from),
            memory_bytes: flags.memory.unwrap_or_else(spare_memory),
        },
        work_folder: Some(
            flags.work_dir.or_else(default_work_folder).ok_or("there is no home folder; give --work-dir")?,
        ),
    };
    let (path, started) = (Secret::path(&config), Instant::now());
    while !path.exists() && started.elapsed() < SECRET_PATIENCE {
        thread::sleep(SECRET_PATIENCE / 40);
    }
    let secret = Secret::load(&path)?;
    Runtime::new()?.block_on(async {
        let mut stop = std::pin::pin!(process::stop_signal()?);
        let worker = tokio::select! {
            worker = Worker::start(options, secret, &config) => worker?,
            () = &mut stop => return Ok(()),
        };
        announce(&worker.address().to_string())?;
        worker.run(stop).await;
        Ok(())
    })
}

pub fn executor() -> Result<()> {
    let launch: ExecutorLaunch = process::read_orders()?;
    process::start_log(Some(&launch.id));
    crate::allocator::keep_within(launch.memory_bytes);
    Ok(favilla_cluster::run_executor(launch, process::input_closed())?)
}

/// Reads a master's or a worker's settings, and starts its log.
fn configure(flags: ConfFlags) -> Result<Config> {
    let mut settings = Settings::default();
    flags.apply(&mut settings)?;
    settings.set_given([(LOCAL_DIR.key(), env::var("SPARK_LOCAL_DIRS").ok())]);
    settings.set_default("spark.log.level", "INFO");
    let config = settings.to_config()?;
    process::start_log(None);
    favilla_telemetry::configure(&config);
    Ok(config)
}

fn default_work_folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_STATE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    Some(named.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("favilla/work"))
}

/// Prefers IPv4, as a JVM does.
fn resolve(host: &str) -> Result<IpAddr> {
    let found = (host.trim_matches(['[', ']']), 0).to_socket_addrs();
    let addresses = found.map_err(|error| format!("cannot find the address of {host}: {error}"))?;
    Ok(addresses.map(|address| address.ip()).min().ok_or_else(|| format!("{host} has no address"))?)
}

fn memory(text: &str) -> std::result::Result<usize, String> {
    Memory::parse(text).map(|memory| memory.0).ok_or_else(|| format!("expected a {}", Memory::TYPE_NAME))
}
