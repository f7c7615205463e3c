//! The formats whose files are text: CSV, JSON and plain lines.

mod advice;
mod codec;
mod csv;
mod input;
mod json;
mod lines;
mod output;

use favilla_common::settings::DEFAULT_PARALLELISM;
use favilla_common::{Config, Options, Result};
use favilla_functions::random::XorShift;
use favilla_plan::DataFile;
use itertools::Itertools;

use self::input::TextInput;
use crate::errors::failed_read;
use crate::settings::{IGNORE_CORRUPT_FILES, option_or};

/// The bytes that one thread takes at a time when it infers a schema.
const INFERENCE_BYTES: u64 = 8 << 20;

/// Reads all the files on several threads, each of which feeds its own copy of `state`.
fn survey<'a, S: Clone + Send>(
    files: &'a [DataFile],
    options: &Options,
    config: &Config,
    state: &S,
    feed: impl Fn(&mut S, TextInput, &mut Sampler) -> Result<()> + Sync,
) -> Result<Vec<S>> {
    let ratio = options.parsed("samplingRatio", "a number above 0")?.unwrap_or(1.0);
    if ratio <= 0.0 {
        return Err(favilla_common::errors::invalid_option("samplingRatio", ratio, "a number above 0"));
    }
    let skips_damaged = option_or(options, "ignoreCorruptFiles", config, IGNORE_CORRUPT_FILES)?;
    let ranges = |file: &'a DataFile| {
        let DataFile { bytes, .. } = *file;
        let step = if input::can_split(&file.url, options) { INFERENCE_BYTES } else { bytes.max(1) };
        (0..bytes).step_by(step as usize).map(move |start| (file, start, bytes.min(start + step)))
    };
    let splits = files.iter().flat_map(ranges).collect_vec();
    let threads = config.get(DEFAULT_PARALLELISM).map_or(1, usize::from);
    let read_share = |share: &[(&DataFile, u64, u64)], mut state: S, number: usize| {
        let mut sampler = Sampler { ratio, random: XorShift::new(1 + number as i64) };
        for &(file, start, end) in share {
            match TextInput::open(file, start, end, options).and_then(|input| feed(&mut state, input, &mut sampler)) {
                Err(error) if error.is("FAVILLA_DAMAGED_FILE") && skips_damaged => {
                    tracing::warn!("Skipping {}: {error}", file.url)
                }
                Err(error) if error.is("FAVILLA_DAMAGED_FILE") => return Err(failed_read(&file.url, &error.message)),
                outcome => outcome?,
            }
        }
        Ok(state)
    };
    std::thread::scope(|scope| {
        let shares =
            splits.chunks(splits.len().div_ceil(threads).max(1)).zip(std::iter::repeat(state.clone())).enumerate();
        let workers =
            shares.map(|(number, (share, state))| scope.spawn(move || read_share(share, state, number))).collect_vec();
        workers
            .into_iter()
            .map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// Chooses the records from which a schema is inferred.
struct Sampler {
    ratio: f64,
    random: XorShift,
}

impl Sampler {
    fn takes(&mut self) -> bool {
        self.ratio > 0.99 || self.random.next_f64() < self.ratio
    }
}

/// Calls `next` until it gives no batch or fails.
fn batches(
    mut next: impl FnMut() -> Result<Option<arrow::array::RecordBatch>> + Send + 'static,
) -> crate::format::Batches {
    Box::new(std::iter::from_fn(move || next().transpose()).take_while_inclusive(Result::is_ok))
}
