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
    version: u64,
    memo_hits: usize,
}

struct Memoized {
    version: u64,
    resolved: Resolved,
}

pub fn remember(relation: &Relation, version: u64, resolved: Resolved) {
    if let Ok(mut memo) = relation.memo().lock() {
        *memo = Some(Arc::new(Memoized { version, resolved }));
    }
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
                let resolved = grow(|| self.analyze_anew(relation)).map_err(|e| e.at(relation.origin()))?;
                let resolved = resolved.identified(relation.plan_id());
                if !self.is_standalone() && !matches!(relation.kind(), RelationKind::Read(_)) {
                    return Ok(resolved);
                }
                remember(relation, self.version, resolved.clone());
                resolved
            }
        };
        // Once a plan has outer references, its ids can no longer be told from the enclosing query's.
        Ok(if self.is_standalone() { resolved } else { resolved.detached() })
    }

    fn analyze_anew(&mut self, relation: &Relation) -> Result<Resolved> {
        if let RelationKind::TableFunction { name, args } = relation.kind()
            && let Some(function) = self.sql_function(name)?
        {
            return self.table_call(&function, args);
        }
        if let RelationKind::TableFunction { name, args } = relation.kind()
            && let Some(function) = self.python_function(name, true)
        {
            return self.python_table(&function, args);
        }
        self.apply_rule(relation)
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

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use favilla_common::{DataType, Field};
    use favilla_plan::unresolved::SetOperator;
    use favilla_plan::{FileTable, Node, ReadRequest};
    use itertools::Itertools;

    use super::*;
    use crate::{View, analyze};

    #[derive(Default)]
    struct Counting {
        listings: Cell<usize>,
        version: Cell<u64>,
    }

    impl crate::routines::Routines for Counting {}

    impl Host for Counting {
        fn view(&self, _: &Name, _: &favilla_common::Options) -> Result<Option<View>> {
            Ok(None)
        }

        fn read(&self, request: &ReadRequest) -> Result<Arc<FileTable>> {
            self.listings.update(|count| count + 1);
            Ok(Arc::new(FileTable {
                format: "parquet".into(),
                options: request.options.clone(),
                data_schema: [Field::new("a", DataType::Int, true)].into(),
                ..Default::default()
            }))
        }

        fn run(&self, _: &Plan) -> Result<Vec<RecordBatch>> {
            Err(unsupported("runs"))
        }

        fn version(&self) -> u64 {
            self.version.get()
        }
    }

    fn files() -> Relation {
        RelationKind::Read(ReadRequest::default()).into()
    }

    fn union(left: &Relation, right: &Relation) -> Relation {
        let (left, right) = (left.clone(), right.clone());
        RelationKind::SetOperation { left, right, operator: SetOperator::Union, all: true }.into()
    }

    fn plan(relation: &Relation, host: &Counting) -> Plan {
        analyze(relation, &Config::default(), host).unwrap().plan().clone()
    }

    #[test]
    fn a_new_version_is_analyzed_again_but_keeps_listings_and_pinned_plans() {
        let (host, files) = (Counting::default(), files());
        let (loose, pinned) = (union(&files, &files), RelationKind::Pinned(union(&files, &files)).into());
        let before = [plan(&loose, &host), plan(&pinned, &host)];
        assert_eq!(plan(&loose, &host), before[0]);
        host.version.set(1);
        assert_ne!(plan(&loose, &host), before[0]);
        assert_eq!(plan(&pinned, &host), before[1]);
        assert_eq!(host.listings.get(), 1);
    }

    #[test]
    fn doubling_a_plan_keeps_it_small_and_its_ids_unique() {
        let doubled = (0..100).fold(files(), |relation, _| union(&relation, &relation));
        let plan = plan(&doubled, &Counting::default());
        assert!(plan.descendants().count() < 400);
        assert!(plan.descendants().any(|plan| matches!(plan.node(), Node::Shared(_))));
        let defined = |plan: &Plan| {
            let passed_on = plan.node().inputs().into_iter().flat_map(Plan::output).collect_vec();
            plan.output().iter().filter(|column| !passed_on.contains(column)).map(|column| column.id).collect_vec()
        };
        assert!(plan.descendants().flat_map(defined).all_unique());
    }

    #[test]
    fn a_very_long_chain_is_analyzed_and_dropped() {
        let piece = files();
        let chain = (0..10_000).fold(piece.clone(), |chain, _| union(&chain, &piece));
        // Each of the 10,001 scans lies below a projection that drops `_metadata`.
        assert_eq!(plan(&chain, &Counting::default()).descendants().count(), 10_000 + 2 * 10_001);
    }
}
