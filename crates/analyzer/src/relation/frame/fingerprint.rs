//! A hash of what a plan computes. Names, column ids, hints and the order of commuting operands do not count.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::discriminant;

use favilla_common::Value;
use favilla_common::stack::grow;
use favilla_plan::{Column, ColumnId, Comparison, DataFile, Expr, Kind, Node, Partitioning, Plan, SortKey};
use itertools::Itertools;

use crate::Analyzed;
use crate::analyzer::Analyzer;
use crate::correlation::free_columns;

impl Analyzed {
    /// Equal for two queries that are known to give the same rows.
    pub fn fingerprint(&self) -> u64 {
        fingerprint(self.plan())
    }

    /// As [`Self::fingerprint`], for any part of a query.
    pub fn fingerprint_of(plan: &Plan) -> u64 {
        fingerprint(plan)
    }

    /// The plan that queries over this one contain, and which of its columns this one shows.
    pub fn with_hidden_columns(&self) -> (&Plan, HashSet<ColumnId>) {
        (&self.resolved.plan, self.resolved.attributes().iter().map(|attribute| attribute.column.id).collect())
    }
}

impl Analyzer<'_> {
    /// Whether one subquery was written out twice, as in a select list and again in `GROUP BY`.
    pub fn is_same_query(a: &Plan, b: &Plan) -> bool {
        fingerprint(a) == fingerprint(b) && free_columns(a) == free_columns(b)
    }
}

pub fn fingerprint(plan: &Plan) -> u64 {
    Hashes::default().plan(plan)
}

#[derive(Default)]
struct Hashes {
    /// Columns are numbered in the order in which they are first met.
    columns: HashMap<ColumnId, usize>,
    shared: HashMap<Plan, u64>,
}

fn hash(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

impl Hashes {
    fn column(&mut self, column: &Column) -> usize {
        let next = self.columns.len();
        *self.columns.entry(column.id).or_insert(next)
    }

    fn plan(&mut self, plan: &Plan) -> u64 {
        let node = plan.node();
        if let Node::Project(project) = node
            && project.items.iter().map(|item| item.expr.as_column()).eq(project.input.output().iter().map(Some))
            && project.items.iter().all(|item| item.is_pass_through())
        {
            return grow(|| self.plan(&project.input));
        }
        let inputs = node.inputs().into_iter().map(|input| grow(|| self.plan(input))).collect_vec();
        let expressions = node.expressions().into_iter().map(|expr| self.expr(expr)).collect_vec();
        let output = plan.output().iter().map(|column| (self.column(column), &column.data_type)).collect_vec();
        hash((discriminant(node), inputs, expressions, output, self.details(node)))
    }

    /// What a node holds besides inputs, expressions and columns.
    fn details(&mut self, node: &Node) -> u64 {
        let orders = |keys: &[SortKey]| keys.iter().map(|key| key.order).collect_vec();
        let positions = |columns: &[(usize, Column)]| columns.iter().map(|(at, _)| *at).collect_vec();
        match node {
            Node::Scan(scan) => {
                let table = &scan.table;
                let file = |file: &DataFile| {
                    let rows = (&file.deleted_rows, &file.only_rows);
                    hash((&file.url, file.bytes, file.modified_micros, &file.partition_values, rows))
                };
                // The others are the engine's notes on a listing.
                let options = table.options.iter().filter(|(key, _)| !key.starts_with("__")).collect_vec();
                let files = table.files.iter().map(file).collect_vec();
                let schemas = (&table.data_schema, &table.stored_schema);
                hash((&table.format, options, &table.roots, schemas, files, positions(&scan.columns)))
            }
            Node::Local(local) => {
                let mut hasher = DefaultHasher::new();
                for batch in local.data.0.iter() {
                    for (row, column) in (0..batch.num_rows()).cartesian_product(batch.columns()) {
                        Value::from_array(column, row).hash(&mut hasher);
                    }
                }
                hash((hasher.finish(), local.data.rows()))
            }
            Node::Range(range) => hash((range.start, range.end, range.step, range.partitions)),
            Node::Shared(shared) => {
                if !self.shared.contains_key(&shared.plan) {
                    let outside = std::mem::take(&mut self.columns);
                    let own = grow(|| self.plan(&shared.plan));
                    self.columns = outside;
                    self.shared.insert(shared.plan.clone(), own);
                }
                hash((self.shared[&shared.plan], positions(&shared.columns)))
            }
            Node::Cached(cached) => hash(std::sync::Arc::as_ptr(&cached.rows)),
            Node::Recursive(used) => hash(std::sync::Arc::as_ptr(&used.recursion)),
            Node::Project(_) | Node::Filter(_) | Node::Union(_) | Node::Expand(_) | Node::Python(_) => 0,
            Node::Aggregate(aggregate) => hash(aggregate.groups.len()),
            Node::Window(window) => {
                let frames = window.functions.iter().map(|call| &call.frame);
                let frames = frames.map(|frame| (frame.unit, discriminant(&frame.start), discriminant(&frame.end)));
                hash((window.partition_by.len(), orders(&window.order_by), frames.collect_vec()))
            }
            Node::Generate(generate) => hash((generate.outer, generate.position.is_some())),
            Node::Join(join) => hash((discriminant(&join.kind), join.lateral)),
            Node::Sort(sort) => hash((orders(&sort.keys), sort.global, sort.fetch)),
            Node::Limit(limit) => hash((limit.skip, limit.fetch)),
            Node::Sample(sample) => {
                hash((sample.lower.to_bits(), sample.upper.to_bits(), sample.with_replacement, sample.seed))
            }
            Node::Repartition(repartition) => {
                let keys = if let Partitioning::Range(keys) = &repartition.method { orders(keys) } else { vec![] };
                hash((repartition.partitions, discriminant(&repartition.method), keys))
            }
        }
    }

    fn expr(&mut self, expr: &Expr) -> u64 {
        let kind = match expr.kind() {
            Kind::Column(column) => hash(("column", self.column(column))),
            Kind::Outer(column) => hash(("outer", self.column(column))),
            Kind::Lambda(parameters) => hash(parameters.iter().map(|column| self.column(column)).collect_vec()),
            Kind::Python(call) => hash((&call.function, &call.role, &call.names)),
            Kind::Subquery(kind, plan) => hash((kind, self.plan(plan))),
            other => hash(other),
        };
        let mut args = expr.args().iter().map(|arg| grow(|| self.expr(arg))).collect_vec();
        match expr.kind() {
            Kind::Compare(comparison) if args[0] > args[1] => {
                args.reverse();
                return hash((hash(Kind::Compare(Comparison::flipped(*comparison))), args, expr.data_type()));
            }
            Kind::And | Kind::Or => args.sort_unstable(),
            Kind::In => args[1..].sort_unstable(),
            Kind::Call(call) if matches!(&*call.name, "+" | "*" | "&" | "|" | "^" | "greatest" | "least") => {
                args.sort_unstable()
            }
            _ => {}
        }
        hash((kind, args, expr.data_type()))
    }
}
