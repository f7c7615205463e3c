//! `favilla doctor` and `favilla history`, which need only an application's events.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use clap::builder::PossibleValuesParser;
use favilla_doctor::Report;
use favilla_ui::{History, REPORT_PATH, Server, Site};
use tokio::runtime::Runtime;

use crate::Result;
use crate::process::{self, LOOPBACK, announce, web_address};

const ANY: &str = "any";
const PATIENCE: Duration = Duration::from_secs(30);

/// Distinct from the 1 of a log that cannot be read, and the 2 of a wrong flag.
const FOUND_EXIT_CODE: i32 = 3;

#[derive(Args)]
pub struct DoctorFlags {
    /// An event log of Favilla or Spark, the folder of a rolling one, or the link to a running application's pages
    log: String,
    /// The log of an earlier run, to say what has changed
    #[arg(long, value_name = "OLD_LOG")]
    baseline: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Exit with 3 if there is a finding of one of these kinds [default: any]
    #[arg(long, value_name = "KIND", value_delimiter = ',', num_args = 0..=1, default_missing_value = ANY)]
    #[arg(value_parser = PossibleValuesParser::new(favilla_doctor::kinds().chain([ANY])))]
    fail_on: Vec<String>,
    /// The token of a running application, if its link has none
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

#[derive(Args)]
pub struct HistoryFlags {
    /// The folder of event logs
    #[arg(value_name = "DIR")]
    folder: String,
    /// The address to listen on
    #[arg(long, default_value = LOOPBACK)]
    host: String,
    /// The port to listen on; 0 picks a free one
    #[arg(long, default_value_t = 18080)]
    port: u16,
    /// A file with the token that requests must carry [default: a new token]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

pub fn doctor(flags: DoctorFlags) -> Result<()> {
    let report = match (flags.log.starts_with("http://") || flags.log.starts_with("https://"), &flags.baseline) {
        (true, Some(_)) => return Err("--baseline compares two logs; give the running application's log".into()),
        (true, None) => Runtime::new()?.block_on(ask(&flags.log, flags.token_file.as_deref()))?,
        (false, baseline) => {
            let baseline = baseline.as_deref().map(favilla_status::read).transpose()?;
            favilla_doctor::diagnose(&favilla_status::read(local(&flags.log))?, baseline.as_ref())
        }
    };
    let text = if flags.json { serde_json::to_string_pretty(&report)? + "\n" } else { report.to_string() };
    io::stdout().write_all(text.as_bytes())?;
    if report.findings.iter().any(|finding| flags.fail_on.iter().any(|kind| *kind == finding.kind || kind == ANY)) {
        std::process::exit(FOUND_EXIT_CODE);
    }
    Ok(())
}

async fn ask(link: &str, token_file: Option<&Path>) -> Result<Report> {
    let mut url = reqwest::Url::parse(link)?;
    let in_link = url.query_pairs().find(|(name, _)| name == "token").map(|(_, token)| token.into_owned());
    let token = token_file.map(process::read_token).transpose()?.or(in_link).unwrap_or_default();
    url.set_query(None);
    url.set_path(REPORT_PATH);
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).timeout(PATIENCE);
    let place = url.origin().ascii_serialization();
    let response =
        client.build()?.get(url).bearer_auth(token).send().await.map_err(|_| format!("{place} does not answer"))?;
    if response.status() == reqwest::StatusCode::UNAUTHORIZED {
        return Err(format!("{place} needs its token: give the link that it printed, or --token-file").into());
    }
    let report = serde_json::from_slice(&response.bytes().await?);
    Ok(report.map_err(|_| format!("{place} is not a running Favilla application; give its event log"))?)
}

pub fn history(flags: HistoryFlags) -> Result<()> {
    let history = History::new(local(&flags.folder).into())?;
    let token = flags.token_file.as_deref().map_or_else(|| Ok(favilla_connect::new_token()), process::read_token)?;
    let server = Server::bind(&flags.host, flags.port, false, token)?;
    Runtime::new()?.block_on(async {
        let stop = process::stop_signal()?;
        announce(&server.invitation(&web_address(&flags.host, server.port()), &io::stdout()))?;
        tokio::select! {
            served = server.serve(Site::History(history)) => Ok(served?),
            () = stop => Ok(()),
        }
    })
}

/// Takes a path as `spark.eventLog.dir` has it.
fn local(location: &str) -> &Path {
    Path::new(location.strip_prefix("file://").or_else(|| location.strip_prefix("file:")).unwrap_or(location))
}
