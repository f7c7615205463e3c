//! Whether this process is part of a rehearsal, which runs a job on a sample and changes no data.
//!
//! The launcher puts the [`Rehearsal`] in a variable, which the script, the engine, executors and workers inherit.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock, RwLock};

use serde::{Deserialize, Serialize};

use crate::Result;

pub const VARIABLE: &str = "FAVILLA_REHEARSAL";

crate::conditions! {
    refused(what: Text, kind: Text) = UnsupportedOperation, "FAVILLA_REFUSED_IN_REHEARSAL", "0A000",
        "A rehearsal refuses {what}. To let it run, pass --allow {kind}.";
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Rehearsal {
    /// The only folder in which it changes files.
    pub scratch: PathBuf,
    /// The share of the rows that a sampled input keeps.
    pub fraction: f64,
    /// How many times larger the real input files are.
    pub scale: f64,
    /// The URLs of inputs that are neither sampled nor scaled.
    pub whole: Vec<String>,
    /// The kinds of effect that are not refused.
    pub allowed: Vec<String>,
}

/// The cluster that a rehearsal plans and predicts for.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Described {
    pub executors: usize,
    pub executor_cores: usize,
    pub executor_memory: usize,
}

/// One stage at full size. Sizes are bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Forecast {
    pub stage: u32,
    pub name: String,
    pub source: Option<String>,
    pub tasks: usize,
    /// How many times more rows it gives than it did.
    pub growth: f64,
    pub input_bytes: u64,
    pub shuffle_read_bytes: u64,
    pub shuffle_write_bytes: u64,
    /// The most that one task reads from shuffles, as stored and in memory.
    pub largest_partition_bytes: u64,
    pub largest_partition_memory: u64,
    /// The most that the operators of one task want to hold.
    pub task_memory: u64,
    /// What they get while all cores are busy.
    pub task_allowance: u64,
    pub spill_bytes: u64,
    pub broadcast_bytes: u64,
    /// Its plan with the rows and the Python functions in it.
    pub closure_bytes: u64,
    pub work_seconds: f64,
    pub longest_task_seconds: f64,
}

/// What an engine tells the launcher.
#[derive(Serialize, Deserialize)]
pub enum Remark {
    Cluster(Described),
    /// Replaces an earlier one of the same stage.
    Stage(Forecast),
    /// A Python closure, broadcast variable or artifact that every executor fetches.
    Shipped {
        is_broadcast: bool,
        bytes: u64,
    },
    Assumed(String),
}

/// How an input relates to the real one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    pub factor: f64,
    /// False if it is a sample already, or is to stay whole.
    pub may_sample: bool,
}

pub static CLUSTER: OnceLock<Described> = OnceLock::new();

/// By name, which is unique and survives a move.
static WRITTEN_FILES: RwLock<BTreeMap<String, f64>> = RwLock::new(BTreeMap::new());

pub fn current() -> Option<&'static Rehearsal> {
    static CURRENT: LazyLock<Option<Rehearsal>> = LazyLock::new(|| {
        // Going on without it would change real data.
        std::env::var(VARIABLE).ok().map(|text| serde_json::from_str(&text).expect("the launcher wrote it"))
    });
    CURRENT.as_ref()
}

/// Fails in a rehearsal that does not allow this `kind` of effect.
pub fn check_allowed(kind: &str, what: impl std::fmt::Display) -> Result<()> {
    match current() {
        Some(rehearsal) if !rehearsal.allowed.iter().any(|own| own == kind) => Err(refused(what, kind)),
        _ => Ok(()),
    }
}

impl Rehearsal {
    pub fn remarks_file(&self) -> PathBuf {
        self.scratch.join("remarks")
    }

    pub fn remark(&self, remark: &Remark) {
        let line = serde_json::to_string(remark).expect("it is plain data") + "\n";
        let file = std::fs::File::options().append(true).create(true).open(self.remarks_file());
        if let Err(error) = file.and_then(|mut file| file.write_all(line.as_bytes())) {
            eprintln!("favilla: the rehearsal's report will be incomplete: {error}");
        }
    }

    pub fn wrote<'a>(&self, files: impl Iterator<Item = &'a str>, growth: f64) {
        let mut written = WRITTEN_FILES.write().expect("no holder panics");
        written.extend(files.map(|file| (file_name(file).to_owned(), growth)));
    }

    /// Takes the URL and the size of each file.
    pub fn growth_of<'a>(&self, files: impl Iterator<Item = (&'a str, u64)>) -> Growth {
        let written = WRITTEN_FILES.read().expect("no holder panics");
        let (mut now, mut later, mut may_sample) = (0.0, 0.0, true);
        for (url, bytes) in files {
            let is_whole = || self.whole.iter().any(|whole| Path::new(url).starts_with(whole));
            let known = written.get(file_name(url)).copied().or_else(|| is_whole().then_some(1.0));
            may_sample &= known.is_none();
            (now, later) = (now + bytes as f64, later + bytes as f64 * known.unwrap_or(self.scale));
        }
        Growth { factor: if now > 0.0 { later / now } else { 1.0 }, may_sample }
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
