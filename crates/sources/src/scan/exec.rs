//! Runs a scan. Each partition reads its splits in order, on the thread that polls it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use arrow::compute::BatchCoalescer;
use favilla_common::errors::cancelled;
use favilla_common::{Config, Error, ErrorClass, Result};
use favilla_events::{Metric, meter};
use favilla_operators::batches::{batch_bytes, used_bytes};
use favilla_operators::memory::Reservation;
use favilla_operators::weights::bounded;
use favilla_operators::{Pipeline, narrow};
use futures::{StreamExt, TryStreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::{Failure, Rows, RuntimeFilter, ScanSpec, Selector};
use crate::errors;
use crate::format::{self, BATCH_ROWS, Format, Split, SplitRead};
use crate::guard::guarded;
use crate::settings::{IGNORE_CORRUPT_FILES, IGNORE_MISSING_FILES, option_or};
use crate::store::{self, InputFile, Location, Opener};

/// Batches with fewer rows are joined before they leave the scan.
const SMALL_BATCH_ROWS: usize = BATCH_ROWS / 8;

/// What ties a scan to its running query.
#[derive(Clone, Default)]
pub struct ScanContext {
    pub runtime_filters: Vec<RuntimeFilter>,
    pub cancellation: CancellationToken,
    /// The scan adds the bytes that it reads.
    pub input_bytes: Arc<AtomicU64>,
}

pub fn run_scan(spec: &ScanSpec, context: ScanContext, config: &Config) -> Result<Pipeline> {
    let format = format::lookup(Some(&spec.format), config)?;
    let scan = Arc::new(RunningScan {
        format,
        selector: Selector::new(spec, format.nesting(), &context.runtime_filters)?,
        ignore_corrupt: option_or(&spec.options, "ignoreCorruptFiles", config, IGNORE_CORRUPT_FILES)?,
        ignore_missing: option_or(&spec.options, "ignoreMissingFiles", config, IGNORE_MISSING_FILES)?,
        spec: spec.clone(),
        config: store::configured(config, &spec.options),
        context,
    });
    let (schema, limit) = (scan.selector.layout.output_schema.clone(), spec.limit);
    let open = move |partition| {
        let batches = stream::try_unfold(Task::new(&scan, partition), |mut task| async {
            Ok::<_, Error>(task.next().await?.map(|batch| (batch, task)))
        });
        batches.map_ok(|batch| stream::iter(bounded(batch, usize::MAX).map(Ok))).try_flatten().boxed()
    };
    let rows = Pipeline::new(schema, spec.partition_count(), open);
    Ok(if limit.is_some() { narrow::limit(rows, 0, limit) } else { rows })
}

struct RunningScan {
    spec: ScanSpec,
    format: &'static dyn Format,
    selector: Selector,
    ignore_corrupt: bool,
    ignore_missing: bool,
    config: Config,
    context: ScanContext,
}

impl RunningScan {
    fn rows(&self, split: &Split, input: &InputFile, selector: Selector) -> Result<Rows> {
        let read = SplitRead {
            input: input.clone(),
            start: split.start,
            // The file may have been rewritten since it was listed.
            end: if split.end == split.file.bytes { split.end.max(input.entry.bytes) } else { split.end },
            schema: selector.layout.read_schema.clone(),
            columns: selector.layout.wanted.clone(),
            options: self.spec.options.clone(),
            config: self.config.clone(),
        };
        self.format.read(read, selector)
    }

    /// The error to raise for a split's failure, if it is not one to ignore.
    fn blame(&self, split: &Split, failure: Failure) -> Result<()> {
        let error = match failure {
            Failure::Read(error) if !matches!(error.class, ErrorClass::Upgrade | ErrorClass::UnsupportedOperation) => {
                error
            }
            Failure::Read(error) | Failure::Filter(error) => return Err(error),
        };
        let is_missing = error.is("FAILED_READ_FILE.FILE_NOT_EXIST");
        if (is_missing && self.ignore_missing) || (self.ignore_corrupt && error.is("FAVILLA_DAMAGED_FILE")) {
            favilla_events::notice::say(format_args!("Skipping the rest of {}: {}", split.file.url, error.message));
            return Ok(());
        }
        Err(naming_file(error, &split.file.url))
    }
}

fn naming_file(error: Error, url: &str) -> Error {
    let path = Location::parse(url).map_or_else(|_| url.into(), |location| location.escaped());
    match error.condition.starts_with("FAVILLA_") {
        _ if error.is("FAILED_READ_FILE") => error,
        true => errors::failed_read(path, &error.message),
        false => errors::failed_read(path, error),
    }
}

struct Task {
    scan: Arc<RunningScan>,
    partition: usize,
    split: usize,
    opener: Opener,
    input: Option<InputFile>,
    rows: Option<Rows>,
    small: BatchCoalescer,
    small_bytes: usize,
    /// Comes after the rows in `small`.
    large: Option<RecordBatch>,
    memory: Reservation,
}

impl Task {
    fn new(scan: &Arc<RunningScan>, partition: usize) -> Self {
        Self {
            scan: scan.clone(),
            partition,
            split: 0,
            opener: Opener::new(),
            input: None,
            rows: None,
            small: BatchCoalescer::new(scan.selector.layout.output_schema.clone(), BATCH_ROWS),
            small_bytes: 0,
            large: None,
            memory: Reservation::for_buffers("a scan"),
        }
    }

    async fn next(&mut self) -> Result<Option<RecordBatch>> {
        let scan = self.scan.clone();
        loop {
            if let Some(batch) = self.small.next_completed_batch().or_else(|| self.large.take()) {
                let fetched = self.input.as_ref().map_or(0, InputFile::buffered_bytes);
                self.memory.report(used_bytes(&batch) + fetched);
                self.small_bytes = 0;
                return Ok(Some(batch));
            }
            let Some(split) = scan.spec.partitions[self.partition].get(self.split) else {
                self.small.finish_buffered_batch()?;
                return Ok(self.small.next_completed_batch());
            };
            tokio::task::coop::consume_budget().await;
            if scan.context.cancellation.is_cancelled() {
                return Err(cancelled());
            }
            match guarded(|| self.read(split)) {
                Ok(Some(batch)) if batch.num_rows() == 0 => {}
                Ok(Some(batch)) if batch.num_rows() < SMALL_BATCH_ROWS && scan.spec.limit.is_none() => {
                    self.small_bytes += used_bytes(&batch);
                    self.small.push_batch(batch)?;
                    if self.small_bytes >= batch_bytes() / 2 {
                        self.small.finish_buffered_batch()?;
                    }
                }
                Ok(Some(batch)) => {
                    self.small.finish_buffered_batch()?;
                    self.large = Some(batch);
                }
                ended => {
                    (self.rows, self.split) = (None, self.split + 1);
                    // A decoder takes a failure of the storage for damage, which must not be skipped.
                    let cause = self.input.take().and_then(|input| input.failure()).map(Failure::Read);
                    ended.map(drop).or_else(|failure| scan.blame(split, cause.unwrap_or(failure)))?;
                }
            }
        }
    }

    fn read(&mut self, split: &Split) -> Result<Option<RecordBatch>, Failure> {
        let scan = &self.scan;
        if self.rows.is_none()
            && let Some(selector) = scan.selector.for_file(split, &scan.config).map_err(Failure::Filter)?
        {
            let upcoming = scan.spec.partitions[self.partition][self.split..].iter().map(|split| &split.file);
            self.opener.ahead(upcoming, &scan.config);
            let input = self.input.insert(self.opener.open(&split.file, &scan.config)?);
            self.rows = Some(scan.rows(split, input, selector)?);
        }
        let Some((input, rows)) = self.input.as_ref().zip(self.rows.as_mut()) else { return Ok(None) };
        let batch = rows.next().transpose();
        let bytes = input.take_bytes_read();
        self.scan.context.input_bytes.fetch_add(bytes, Ordering::Relaxed);
        meter::add(Metric::InputBytes, bytes);
        batch
    }
}
