//! Reads files on all the driver's cores, to infer their schema.

use std::ops::Range;

use favilla_common::errors::invalid_option;
use favilla_common::settings::DEFAULT_PARALLELISM;
use favilla_common::{Config, Error, Options, Result};
use favilla_events::notice::Notices;
use favilla_functions::random::XorShift;
use favilla_plan::DataFile;
use itertools::Itertools;

use super::advice::Finding;
use crate::errors::failed_read;
use crate::settings::{IGNORE_CORRUPT_FILES, IGNORE_MISSING_FILES, option_or};
use crate::store::{InputFile, Opener};

/// The bytes that one thread takes at a time.
const STEP_BYTES: u64 = 4 << 20;

pub struct Survey<'a> {
    pub files: &'a [DataFile],
    pub options: &'a Options,
    pub config: &'a Config,
}

/// Chooses the records from which a schema is inferred.
pub struct Sampler {
    ratio: f64,
    random: XorShift,
}

impl Sampler {
    pub fn takes(&mut self) -> bool {
        self.ratio > 0.99 || self.random.next_f64() < self.ratio
    }
}

/// What looks wrong with the file of this URL.
pub type Found = Option<(String, Finding)>;

impl Survey<'_> {
    /// Each thread feeds its own copy of `state`. Gives these, and the first finding.
    pub fn run<S: Clone + Send>(
        &self,
        state: &S,
        can_split: impl Fn(&DataFile) -> bool,
        feed: impl Fn(&mut S, &InputFile, Range<u64>, &mut Sampler) -> Result<Option<Finding>> + Sync,
    ) -> Result<(Vec<S>, Found)> {
        let ratio = self.options.parsed("samplingRatio", "a number above 0")?.unwrap_or(1.0);
        if ratio <= 0.0 {
            return Err(invalid_option("samplingRatio", ratio, "a number above 0"));
        }
        let mut splits = Vec::new();
        for file in self.files {
            let step = if can_split(file) { STEP_BYTES } else { file.bytes.max(1) };
            for start in (0..file.bytes).step_by(step as usize) {
                splits.push((file, start..file.bytes.min(start + step), splits.len()));
            }
        }
        let read_share = |share: &[(&DataFile, Range<u64>, usize)], mut state: S| {
            let (mut opener, mut found) = (Opener::new(), None);
            for (at, (file, range, number)) in share.iter().enumerate() {
                opener.ahead(share[at..].iter().map(|(file, ..)| *file), self.config);
                // As Spark seeds the sample of each partition.
                let mut sampler = Sampler { ratio, random: XorShift::new(1 + *number as i64) };
                let opened = opener.open(file, self.config);
                let finding = self.visit(file, opened, |input| feed(&mut state, input, range.clone(), &mut sampler))?;
                found = found.or(finding.flatten().map(|finding| (file.url.clone(), finding)));
            }
            Ok::<_, Error>((state, found))
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = self.config.get(DEFAULT_PARALLELISM).map_or(cores, usize::from).min(cores);
        let mut shares = splits.chunks(splits.len().div_ceil(threads).max(1));
        let (own, notices) = (shares.next().unwrap_or_default(), &Notices::current());
        let outcomes: Vec<_> = std::thread::scope(|scope| {
            let read_share = &read_share;
            let start = |(share, state)| scope.spawn(move || notices.enter(|| read_share(share, state)));
            let workers = shares.map(|share| (share, state.clone())).map(start).collect_vec();
            let others = workers
                .into_iter()
                .map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            std::iter::once(read_share(own, state.clone())).chain(others).try_collect()
        })?;
        let (states, found): (Vec<_>, Vec<_>) = outcomes.into_iter().unzip();
        Ok((states, found.into_iter().flatten().next()))
    }

    /// What `read` makes of a file, or `None` if the options say to skip it for its fault.
    pub fn visit<T>(
        &self,
        file: &DataFile,
        opened: Result<InputFile>,
        read: impl FnOnce(&InputFile) -> Result<T>,
    ) -> Result<Option<T>> {
        let error = match opened.and_then(|input| read(&input).map_err(|error| input.failure().unwrap_or(error))) {
            Ok(value) => return Ok(Some(value)),
            Err(error) => error,
        };
        let is_damaged = error.is("FAVILLA_DAMAGED_FILE");
        let skips = match error.is("FAILED_READ_FILE.FILE_NOT_EXIST") {
            true => option_or(self.options, "ignoreMissingFiles", self.config, IGNORE_MISSING_FILES)?,
            false => is_damaged && option_or(self.options, "ignoreCorruptFiles", self.config, IGNORE_CORRUPT_FILES)?,
        };
        if skips {
            favilla_events::notice::say(format_args!("Skipping the rest of {}: {}", file.url, error.message));
            Ok(None)
        } else if is_damaged {
            Err(failed_read(&file.url, &error.message))
        } else {
            let mut details = favilla_common::error::Details::clone(&error);
            if !details.message.contains(&file.url) {
                details.message = format!("{} The file is {}.", details.message, file.url);
            }
            Err(details.into())
        }
    }
}
