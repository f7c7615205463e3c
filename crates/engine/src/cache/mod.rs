//! `cache`, `persist` and `checkpoint`. The sessions of an application share one cache.
//!
//! An entry is filled, all partitions at once, by the first query that contains its plan. The backend keeps the rows.
//! Start reading at [`Context::with_cached_rows`].

mod matching;
mod sources;
mod tables;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use favilla_analyzer::Analyzed;
use favilla_common::Result;
use favilla_common::errors::cancelled;
use favilla_optimizer::Estimator;
use favilla_plan::unresolved::Relation;
use favilla_plan::{Cached, CachedRows, Column, Plan, StorageLevel, TableStatistics};
use parking_lot::Mutex;

use self::matching::{Found, Pattern, substitute};
use crate::Context;

const CANCELLATION_CHECK: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Cache {
    entries: Mutex<Vec<Entry>>,
    /// Whether any plan may hold a checkpoint that has yet to be filled.
    has_lazy_checkpoints: AtomicBool,
}

#[derive(Clone)]
struct Entry {
    /// The plan as it was cached, and then as it is if its files have been listed again.
    patterns: Vec<Arc<Pattern>>,
    /// The version of the catalog for which its listings are current.
    catalog_version: u64,
    slot: Arc<Slot>,
}

struct Slot {
    level: StorageLevel,
    source: Plan,
    /// Entries of this outline may be the same rows, so they do not take part in computing these.
    outline: Option<u64>,
    /// Locked while they are computed.
    rows: Mutex<Option<Arc<CachedRows>>>,
}

/// Whether a query is about to run, or only to be shown.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Run,
    Explain,
}

impl Entry {
    fn new(pattern: Pattern, level: StorageLevel, catalog_version: u64) -> Self {
        let slot = Slot { level, source: pattern.rows(), outline: Some(pattern.outline), rows: None.into() };
        Self { patterns: vec![pattern.into()], catalog_version, slot: slot.into() }
    }

    fn is(&self, pattern: &Pattern) -> bool {
        self.patterns.iter().any(|own| own.is_same(pattern))
    }
}

impl Context {
    /// Does nothing if the query is cached already, at whatever level.
    pub fn persist(&self, query: &Analyzed, level: StorageLevel) -> Result<()> {
        let version = self.session.engine.catalog.version();
        let pattern = self.current_pattern(query)?;
        let mut entries = self.cache().entries.lock();
        if level != StorageLevel::NONE && !entries.iter().any(|entry| entry.is(&pattern)) {
            entries.push(Entry::new(pattern, level, version));
        }
        Ok(())
    }

    /// With `cascade`, the cached queries that contain this one go too.
    pub fn unpersist(&self, query: &Analyzed, cascade: bool) -> Result<()> {
        // Another program may have changed a Delta table since it was cached.
        let (pattern, as_analyzed) = (self.current_pattern(query)?, Pattern::of(query));
        let depends = |entry: &Entry| cascade && pattern.is_part_of(&entry.slot.source);
        self.cache().entries.lock().retain(|entry| !entry.is(&pattern) && !entry.is(&as_analyzed) && !depends(entry));
        Ok(())
    }

    pub fn storage_level(&self, query: &Analyzed) -> Result<StorageLevel> {
        let pattern = self.current_pattern(query)?;
        let entries = self.cache().entries.lock();
        Ok(entries.iter().find(|entry| entry.is(&pattern)).map_or(StorageLevel::NONE, |entry| entry.slot.level))
    }

    /// The query's rows as a leaf, which has none of its plan. They last as long as anything refers to them.
    pub fn checkpoint(&self, query: &Analyzed, level: StorageLevel, eager: bool) -> Result<Relation> {
        // Its sources may go, so it is never dropped to be computed again.
        let level = StorageLevel { disk: true, ..level };
        let slot = Slot { level, source: query.plan().clone(), outline: None, rows: None.into() };
        let rows = if eager {
            self.filled_rows(&slot)?
        } else {
            self.cache().has_lazy_checkpoints.store(true, Ordering::SeqCst);
            self.unfilled(slot.into())
        };
        Ok(query.with_plan(Cached { rows, columns: query.plan().output().to_vec() }.into()).relation())
    }

    /// The plan with leaves in place of its cached parts. Its listings must be current.
    pub(crate) fn with_cached_rows(&self, plan: &Plan, purpose: Purpose) -> Result<Plan> {
        self.substitute(plan, purpose, None)
    }

    fn substitute(&self, plan: &Plan, purpose: Purpose, skipped_outline: Option<u64>) -> Result<Plan> {
        let entries = self.current_entries();
        if entries.is_empty() && !self.cache().has_lazy_checkpoints.load(Ordering::SeqCst) {
            return Ok(plan.clone());
        }
        let patterns = entries.iter().flat_map(|entry| entry.patterns.iter().map(|own| (&**own, entry.slot.clone())));
        let patterns: Vec<_> = patterns.filter(|(pattern, _)| Some(pattern.outline) != skipped_outline).collect();
        substitute(plan, &patterns, &|found, columns: Vec<Column>| {
            let rows_of = |slot: &Arc<Slot>| match purpose {
                Purpose::Run => self.filled_rows(slot),
                Purpose::Explain => {
                    let filled = slot.rows.try_lock().and_then(|rows| rows.clone());
                    Ok(filled.unwrap_or_else(|| self.unfilled(slot.clone())))
                }
            };
            let rows = match found {
                Found::Match(slot) => rows_of(slot)?,
                Found::Leaf(leaf) => leaf.rows.place.downcast_ref().map_or_else(|| Ok(leaf.rows.clone()), rows_of)?,
            };
            Ok(Cached { rows, columns }.into())
        })
    }

    fn filled_rows(&self, slot: &Slot) -> Result<Arc<CachedRows>> {
        let mut rows = loop {
            match slot.rows.try_lock_for(CANCELLATION_CHECK) {
                Some(rows) => break rows,
                None if self.control.cancellation.is_cancelled() => return Err(cancelled()),
                None => {}
            }
        };
        if let Some(rows) = rows.as_ref().filter(|rows| self.session.engine.backend.still_has(rows)) {
            return Ok(rows.clone());
        }
        // An entry holds the rows of the files that its pattern names, whatever another program has committed since.
        let source = if slot.outline.is_some() { slot.source.clone() } else { self.with_current_files(&slot.source)? };
        let source = favilla_common::stack::grow(|| self.substitute(&source, Purpose::Run, slot.outline))?;
        Ok(rows.insert(self.keep(&source, slot.level)?.into()).clone())
    }

    /// Stands for rows that have yet to be computed.
    fn unfilled(&self, slot: Arc<Slot>) -> Arc<CachedRows> {
        let statistics = TableStatistics { rows: Estimator::default().estimate(&slot.source).rows, columns: vec![] };
        let partitions = favilla_planner::parallelism(self.config(), self.session.engine.backend.cluster_size());
        Arc::new(CachedRows { partitions, statistics, growth: 1.0, place: Box::new(slot) })
    }

    fn current_pattern(&self, query: &Analyzed) -> Result<Pattern> {
        self.current_entries();
        let pattern = Pattern::of(query);
        let current = self.with_current_files(&pattern.plan)?;
        Ok(if current == pattern.plan { pattern } else { Pattern::new(current, pattern.visible) })
    }

    fn cache(&self) -> &Cache {
        &self.session.engine.cache
    }
}
