//! Scans that read more rows or more files than they had to.

use std::sync::LazyLock;

use favilla_status::plan::Operator;
use favilla_status::units::{bytes, count, duration, percent, ratio};
use favilla_status::{Metric, Query, Stage};
use itertools::Itertools;
use regex::Regex;

use crate::case::Case;
use crate::{Finding, text};

/// A filter is selective if it keeps no more than this share of at least this many rows.
const KEPT_SHARE: f64 = 0.15;
const MANY_ROWS: i64 = 100_000;
const MANY_PARTITIONS: i64 = 4;

const MANY_FILES: i64 = 200;
const SMALL_FILE_BYTES: i64 = 1 << 20;

/// About how much of a scanning stage the faults here cost.
const SCAN_SHARE: f64 = 0.8;

const FILES: &str = "number of files read";

pub(crate) fn late_filters(case: &Case) -> Vec<Finding> {
    let scans = case.operators().filter(|(_, operator)| operator.is_file_scan());
    scans.filter_map(|(query, scan)| late_filter(case, query, scan)).collect()
}

fn late_filter<'a>(case: &Case<'a>, query: &'a Query, scan: &'a Operator) -> Option<Finding> {
    /// A function around a column, of a kind that a comparison with the bare column can replace.
    static WRAPPED: LazyLock<Regex> = LazyLock::new(|| {
        let functions = "cast|year|month|to_date|date_format|date_trunc|trunc|from_unixtime|unix_timestamp|substr|substring\
            |left|upper|lower|trim|concat|abs|floor|round|coalesce";
        text::pattern(&format!(r"\b({functions})\([^#]*#\d+|#\d+L? [-+*/] "))
    });
    let filter = query.plan.above(scan).next().filter(|parent| parent.name == "Filter")?;
    let stage = case.main_stage(query, scan)?;
    // Favilla's scans filter for themselves, so only their tasks know how many rows there were.
    let is_alone = || case.app.operators_of(stage).filter(|operator| operator.is_file_scan()).count() == 1;
    let read =
        if case.is_favilla() { is_alone().then(|| stage.metric(Metric::InputRows))? } else { query.rows(scan)? };
    let kept = query.rows(filter)?;
    if read < MANY_ROWS || ratio(kept, read) > KEPT_SHARE {
        return None;
    }
    let detail = |key: &str| scan.details.get(key).map_or("", String::as_str);
    let evidence = [
        format!(
            "The scan of {} read {} rows, and {} of them passed.",
            text::location(scan),
            count(read),
            percent(ratio(kept, read))
        ),
        text::quoted(&filter.text),
    ];
    let stake = SCAN_SHARE * case.cost(stage) as f64;
    let partitions = query.metric(scan, "number of partitions read").unwrap_or(0);
    if partitions >= MANY_PARTITIONS && !detail("PartitionFilters").contains('#') && implies_partition(scan, filter) {
        let finding = Finding::new("partition-pruning", "A scan reads every partition to keep a few rows", stake);
        return Some(
            finding
                .at(case, stage)
                .because(evidence)
                .because([format!("It read all {partitions} partitions.")])
                .fix("Add a condition on the partition column alone, against constants, beside the one that is there."),
        );
    }
    let has_statistics = ["parquet", "orc"].iter().any(|format| detail("Format").to_lowercase().contains(format));
    let pushed = text::list_after(detail("PushedFilters"), "[").into_iter().any(|own| !own.starts_with("IsNotNull"));
    let finding = Finding::new("filter-not-pushed", "A filter cannot skip any of the files' rows", stake);
    (has_statistics && !pushed && WRAPPED.is_match(&filter.text)).then(|| {
        finding.at(case, stage).because(evidence).fix(
            "Compare the bare column with constants of its own type, as in ts >= '2024-01-01' AND ts < '2025-01-01' \
             for year(ts) = 2024. A cast or a function around it hides it from the files' statistics.",
        )
    })
}

/// Whether a filter names a partition column, or a time, which is what most tables are partitioned by.
fn implies_partition(scan: &Operator, filter: &Operator) -> bool {
    let schema = scan.details.get("ReadSchema").map_or("", |schema| schema.trim_start_matches("struct"));
    let stored_type =
        |column: &str| ["<", ","].iter().find_map(|start| Some(schema.split_once(&format!("{start}{column}:"))?.1));
    let named = text::list_after(&scan.text, "[").into_iter().filter(|own| filter.text.contains(&format!("{own}#")));
    named
        .map(|column| stored_type(&column))
        .any(|own| own.is_none_or(|own| own.starts_with("date") || own.starts_with("timestamp")))
}

/// The number of files that a scan read, and their size, if they are many and small.
fn small(query: &Query, scan: &Operator) -> Option<(i64, i64)> {
    let (files, size) = (query.metric(scan, FILES)?, query.metric(scan, "size of files read")?);
    (files >= MANY_FILES && size / files < SMALL_FILE_BYTES).then_some((files, size))
}

pub(crate) fn reads_small_files<'a>(case: &Case<'a>, stage: &'a Stage) -> bool {
    let scans = |query| case.app.operators_of(stage).any(|scan| small(query, scan).is_some());
    is_listing(case, stage) || case.app.query_of(stage).is_some_and(scans)
}

fn is_listing(case: &Case, stage: &Stage) -> bool {
    let description = case.app.job_of(stage).and_then(|job| job.description.as_deref()).unwrap_or_default();
    description.starts_with("Listing leaf files") || (stage.name.starts_with("listing") && !is_inference(stage))
}

pub(crate) fn small_files(case: &Case) -> Vec<Finding> {
    let mut listing = Some(case.stages().filter(|stage| is_listing(case, stage)).map(|stage| case.cost(stage)).sum());
    let finding = |(query, scan)| {
        let ((files, size), stage) = (small(query, scan)?, case.main_stage(query, scan)?);
        let listed = listing.take().filter(|time| *time > 0);
        let evidence =
            format!("{} has {} files of {} on average.", text::location(scan), count(files), bytes(size / files));
        let stake = SCAN_SHARE * case.cost(stage) as f64 + listed.unwrap_or(0) as f64;
        let finding = Finding::new("small-files", "The input is in many small files", stake).at(case, stage);
        Some(finding.because([evidence]).because(listed.map(|time| format!("Listing files took {}.", duration(time)))).fix(
            "Rewrite the table into files of about 128 MB. In the job that writes it, call repartition() by the \
             partition columns before the write, and partition by something coarser.",
        ))
    };
    case.operators().filter(|(_, operator)| operator.is_file_scan()).filter_map(finding).collect()
}

/// Spark names the stage after the reader's method, as it does a write's after the writer's.
fn is_inference(stage: &Stage) -> bool {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| text::pattern("^((csv|json|xml|load) at |listing and schema inference of (csv|json|xml) )"));
    NAME.is_match(&stage.name) && stage.tally.metrics.written_rows() == 0 && stage.metric(Metric::ShuffleReadRows) == 0
}

pub(crate) fn inference(case: &Case) -> Vec<Finding> {
    let finding = |stage: &Stage| {
        let size = Some(stage.metric(Metric::InputBytes)).filter(|size| *size > 0);
        let evidence = [format!("{} took {}, before any query began.", stage.name, duration(case.cost(stage)))];
        let finding =
            Finding::new("schema-inference", "Files are read once more to infer their schema", case.cost(stage) as f64);
        let finding =
            finding.at(case, stage).because(evidence).because(size.map(|size| format!("It read {}.", bytes(size))));
        finding.fix("Give the reader its schema with .schema(...), or set the option samplingRatio.")
    };
    case.stages().filter(|stage| is_inference(stage)).map(finding).collect_vec()
}
