//! Finds the parts of a query that compute the same rows as a cached plan.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::mem::discriminant;
use std::sync::OnceLock;

use favilla_analyzer::Analyzed;
use favilla_common::stack::grow;
use favilla_common::{Result, Value};
use favilla_optimizer::map_nested;
use favilla_plan::{Column, ColumnId, Expr, Kind, Named, Node, Plan};
use itertools::Itertools;

/// A cached plan as later queries contain it, which is with its hidden columns, such as `_metadata`.
pub struct Pattern {
    pub plan: Plan,
    /// The positions of the columns that are cached.
    pub visible: Vec<usize>,
    pub outline: u64,
    fingerprint: OnceLock<u64>,
}

impl Pattern {
    pub fn of(query: &Analyzed) -> Self {
        let (plan, shown) = query.with_hidden_columns();
        Self::new(plan.clone(), plan.output().iter().positions(|column| shown.contains(&column.id)).collect())
    }

    pub fn new(plan: Plan, visible: Vec<usize>) -> Self {
        Self { outline: Outlines::default().of(&plan), plan, visible, fingerprint: OnceLock::new() }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (self.outline, &self.visible) == (other.outline, &other.visible)
            && (self.plan == other.plan || self.fingerprint() == other.fingerprint())
    }

    /// Whether `plan` reads these rows anywhere.
    pub fn is_part_of(&self, plan: &Plan) -> bool {
        let mut outlines = Outlines::default();
        plan.reachable().any(|part| outlines.of(part) == self.outline && self.matches(part, &OnceLock::new()))
    }

    /// The query whose rows are cached.
    pub fn rows(&self) -> Plan {
        self.plan.clone().project(self.columns_of(&self.plan).iter().map(Named::pass_through).collect())
    }

    fn columns_of(&self, plan: &Plan) -> Vec<Column> {
        self.visible.iter().map(|&position| plan.output()[position].clone()).collect()
    }

    fn fingerprint(&self) -> u64 {
        *self.fingerprint.get_or_init(|| Analyzed::fingerprint_of(&self.plan))
    }

    fn matches(&self, plan: &Plan, its_fingerprint: &OnceLock<u64>) -> bool {
        self.plan == *plan || self.fingerprint() == *its_fingerprint.get_or_init(|| Analyzed::fingerprint_of(plan))
    }
}

/// Hashes of the kinds of nodes and their types. Unlike fingerprints, those of all subtrees take one pass together.
#[derive(Default)]
struct Outlines(HashMap<Plan, u64>);

impl Outlines {
    fn of(&mut self, plan: &Plan) -> u64 {
        if let Some(known) = self.0.get(plan) {
            return *known;
        }
        let inputs = plan.node().inputs().into_iter().map(|input| grow(|| self.of(input))).collect_vec();
        let outline = match plan.node() {
            Node::Project(project) if project.input.output() == plan.output() => inputs[0],
            node => {
                let types = plan.output().iter().map(|column| &column.data_type).collect_vec();
                BuildHasherDefault::<DefaultHasher>::new().hash_one((discriminant(node), inputs, types))
            }
        };
        *self.0.entry(plan.clone()).or_insert(outline)
    }
}

/// The columns whose values a node reads. To pass a column on is not to read it.
fn columns_read(plan: &Plan) -> Vec<ColumnId> {
    let (expressions, read_whole) = match plan.node() {
        Node::Project(project) => {
            (project.items.iter().filter(|item| !item.is_pass_through()).map(|item| &item.expr).collect(), vec![])
        }
        Node::Aggregate(aggregate) => {
            let computed = aggregate.aggregates.iter().filter(|item| first_of(item).is_none());
            (aggregate.groups.iter().chain(computed).map(|item| &item.expr).collect(), vec![])
        }
        node @ (Node::Filter(_)
        | Node::Expand(_)
        | Node::Window(_)
        | Node::Generate(_)
        | Node::Join(_)
        | Node::Sort(_)
        | Node::Limit(_)
        | Node::Sample(_)
        | Node::Repartition(_)) => (node.expressions(), vec![]),
        node => (node.expressions(), node.inputs()),
    };
    let named = expressions.into_iter().flat_map(Expr::descendants).filter_map(|expr| match expr.kind() {
        Kind::Column(column) | Kind::Outer(column) => Some(column),
        _ => None,
    });
    named
        .chain(read_whole.into_iter().chain(plan.subqueries()).flat_map(Plan::output))
        .map(|column| column.id)
        .collect()
}

/// The column that an aggregate only passes on from one row of each group, as `distinct` does with `_metadata`.
fn first_of(item: &Named) -> Option<&Column> {
    match (item.expr.kind(), item.expr.args()) {
        (Kind::Aggregate(call), [only]) if &*call.name == "first" => only.as_column(),
        _ => None,
    }
}

/// How often each column is read in a query, its result included.
fn count_reads(query: &Plan) -> HashMap<ColumnId, usize> {
    let mut origins = HashMap::new();
    for plan in query.reachable() {
        if let Node::Shared(shared) = plan.node() {
            origins.extend(shared.columns.iter().map(|(at, column)| (column.id, shared.plan.output()[*at].id)));
        } else if let Node::Aggregate(aggregate) = plan.node() {
            origins.extend(aggregate.aggregates.iter().filter_map(|item| Some((item.column.id, first_of(item)?.id))));
        }
    }
    let read = query.reachable().flat_map(columns_read).chain(query.output().iter().map(|column| column.id));
    read.flat_map(|id| std::iter::successors(Some(id), |id| origins.get(id).copied())).counts()
}

/// Replaces the largest parts of `query` that match.
pub fn substitute<T>(query: &Plan, patterns: &[(&Pattern, T)], read: &Read<T>) -> Result<Plan> {
    let (outlines, reads, done) = Default::default();
    let mut search = Search { query, patterns, read, outlines, reads, done, outcome: Ok(()) };
    let substituted = search.visit(query);
    search.outcome.map(|()| substituted)
}

/// Makes a leaf with the given columns, for a pattern's item or for a leaf that is cached already.
type Read<'a, T> = dyn Fn(Found<T>, Vec<Column>) -> Result<Plan> + 'a;

pub enum Found<'a, T> {
    Match(&'a T),
    Leaf(&'a favilla_plan::Cached),
}

struct Search<'a, T> {
    query: &'a Plan,
    patterns: &'a [(&'a Pattern, T)],
    read: &'a Read<'a, T>,
    outlines: Outlines,
    reads: OnceLock<HashMap<ColumnId, usize>>,
    done: HashMap<Plan, Plan>,
    outcome: Result<()>,
}

impl<T> Search<'_, T> {
    fn visit(&mut self, plan: &Plan) -> Plan {
        if let Some(done) = self.done.get(plan).or(self.outcome.is_err().then_some(plan)) {
            return done.clone();
        }
        let new = match self.replacement(plan) {
            Some(replaced) => replaced.map_err(|error| self.outcome = Err(error)).unwrap_or_else(|()| plan.clone()),
            None => {
                let below = plan.map_inputs(|input| self.visit(input));
                grow(|| map_nested(&below, &mut |inner| self.visit(inner)))
            }
        };
        self.done.entry(plan.clone()).or_insert(new).clone()
    }

    fn replacement(&mut self, plan: &Plan) -> Option<Result<Plan>> {
        let (outline, fingerprint) = (self.outlines.of(plan), OnceLock::new());
        let found = self.patterns.iter().find(|(pattern, _)| {
            pattern.outline == outline && pattern.matches(plan, &fingerprint) && self.is_enough(pattern, plan)
        });
        let Some((pattern, item)) = found else {
            let Node::Cached(leaf) = plan.node() else { return None };
            return Some((self.read)(Found::Leaf(leaf), leaf.columns.clone()));
        };
        let output = |(position, column): (usize, &Column)| match pattern.visible.binary_search(&position) {
            Ok(_) => Named::pass_through(column),
            Err(_) => Named { column: column.clone(), expr: Expr::literal(Value::Null, column.data_type.clone()) },
        };
        let leaf = (self.read)(Found::Match(item), pattern.columns_of(plan));
        Some(leaf.map(|leaf| leaf.project(plan.output().iter().enumerate().map(output).collect())))
    }

    /// Whether nothing above `plan` reads a column that is not cached.
    fn is_enough(&self, pattern: &Pattern, plan: &Plan) -> bool {
        let cached: HashSet<_> = pattern.columns_of(plan).iter().map(|column| column.id).collect();
        let mut hidden = plan.output().iter().filter(|column| !cached.contains(&column.id)).peekable();
        hidden.peek().is_none() || {
            let (all, own) = (self.reads.get_or_init(|| count_reads(self.query)), plan.descendants());
            let own = own.flat_map(columns_read).counts();
            hidden.all(|column| all.get(&column.id) == own.get(&column.id))
        }
    }
}
