//! The state of one analysis, and the memo that lets a plan built step by step be analyzed once.
//!
//! A memoized result may be handed out again, so two parts of one query can hold the same column ids.
//! Whoever combines two plans keeps them apart: see [`Analyzer::pair`].

use std::sync::Arc;

use arrow::array::RecordBatch;
use favilla_common::errors::unsupported;
use favilla_common::settings::CASE_SENSITIVE;
use favilla_common::stack::grow;
use favilla_common::{Config, Result, Value};
use favilla_plan::unresolved::{Name, Relation, RelationKind};
use favilla_plan::{JoinStrategy, Plan};

use crate::Host;
use crate::correlation::free_columns;
use crate::expr::Clause;
use crate::relation::NamedQuery;
use crate::resolved::Resolved;
use crate::scope::same_name;

pub struct Analyzer<'a> {
    pub host: &'a dyn Host,
    pub config: &'a Config,
    pub case_sensitive: bool,
    /// The clauses being resolved, from the outermost query's to the innermost's.
    pub clauses: Vec<Clause>,
    /// The CTEs in scope, innermost last.
    pub ctes: Vec<NamedQuery>,
    /// The tables that enclosing join hints name.
    pub hinted_tables: Vec<(Name, JoinStrategy)>,
    /// The views being expanded, outermost first.
    pub views: Vec<Name>,
    version: u64,
    memo_hits: usize,
}

struct Memoized {
    version: u64,
    resolved: Resolved,
}

impl<'a> Analyzer<'a> {
    pub fn new(config: &'a Config, host: &'a dyn Host) -> Self {
        Self {
            host,
            config,
            case_sensitive: config.get(CASE_SENSITIVE),
            clauses: vec![],
            ctes: vec![],
            hinted_tables: vec![],
            views: vec![],
            version: host.version(),
            memo_hits: 0,
        }
    }

    pub fn same_name(&self, a: &str, b: &str) -> bool {
        same_name(a, b, self.case_sensitive)
    }

    pub fn relation(&mut self, relation: &Relation) -> Result<Resolved> {
        let resolved = match self.recall(relation) {
            Some(resolved) => {
                self.memo_hits += 1;
                resolved
            }
            None => {
                let resolved = grow(|| self.apply_rule(relation)).map_err(|e| e.at(relation.origin()))?;
                let resolved = resolved.identified(relation.plan_id());
                if !self.is_standalone() && !matches!(relation.kind(), RelationKind::Read(_)) {
                    return Ok(resolved);
                }
                if let Ok(mut memo) = relation.memo().lock() {
                    *memo = Some(Arc::new(Memoized { version: self.version, resolved: resolved.clone() }));
                }
                resolved
            }
        };
        // Once a plan has outer references, its ids can no longer be told from the enclosing query's.
        Ok(if self.is_standalone() { resolved } else { resolved.detached() })
    }

    /// Analyzes the two inputs of an operator, so that they have no column id in common.
    pub fn pair(&mut self, left: &Relation, right: &Relation) -> Result<(Resolved, Resolved)> {
        let left = self.relation(left)?;
        let hits = self.memo_hits;
        let right = self.relation(right)?;
        Ok(if hits == self.memo_hits || !self.is_standalone() {
            (left, right)
        } else if right.is_large() && !left.is_large() {
            (left.detached(), right)
        } else {
            (left, right.detached())
        })
    }

    /// The values in the first column of a plan's rows.
    pub fn run(&self, plan: &Plan) -> Result<Vec<Value>> {
        if !self.clauses.is_empty() && !free_columns(plan).is_empty() {
            return Err(unsupported("outer references below an operation whose schema or rows need a run"));
        }
        let batches = self.host.run(plan)?;
        let column = |batch: &RecordBatch| {
            (0..batch.num_rows()).map(|row| Value::from_array(batch.column(0), row)).collect::<Vec<_>>()
        };
        Ok(batches.iter().flat_map(column).collect())
    }

    /// Whether a relation means the same here as anywhere else.
    fn is_standalone(&self) -> bool {
        self.clauses.is_empty() && self.ctes.is_empty() && self.hinted_tables.is_empty()
    }

    fn recall(&self, relation: &Relation) -> Option<Resolved> {
        let memo = relation.memo().lock().ok()?;
        let memoized = memo.as_ref()?.downcast_ref::<Memoized>()?;
        let fixed = matches!(relation.kind(), RelationKind::Read(_) | RelationKind::Pinned(_));
        let current = memoized.version == self.version && self.ctes.is_empty() && self.hinted_tables.is_empty();
        (fixed || current).then(|| memoized.resolved.clone())
    }
}
