//! One line for each kind of operator.

use favilla_aggregates::Phase;
use favilla_operators::join::{JoinKey, JoinSpec};
use favilla_optimizer::describe_expr;
use favilla_plan::{Column, Expr, FrameBound, FrameUnit, Side, SortKey, WindowCall};
use itertools::Itertools;

use super::Line;
use super::words::{Words, list};
use crate::physical::{Aggregation, Exchange, Operator, PhysicalNode};

impl Words<'_> {
    pub fn describe(self, node: &PhysicalNode) -> Line {
        let (output, partitions) = (&node.output, node.partitions);
        match &node.operator {
            Operator::Scan { spec, runtime_filters } => {
                let mut line = Line::new(spec.title(), "");
                line.simple = spec.describe(&|expr| self.expr(expr));
                line.details =
                    spec.details(&|expr| self.expr(expr)).into_iter().map(|(key, value)| (key.into(), value)).collect();
                if !runtime_filters.is_empty() {
                    let filtered =
                        list(runtime_filters.iter().map(|filter| format!("({})", filter.columns.iter().join(", "))));
                    line.simple += &format!(", RuntimeFilters: {filtered}");
                    line.details.push(("RuntimeFilters".into(), filtered));
                }
                line
            }
            Operator::Local(data) if data.rows() == 0 => {
                Line::new("LocalTableScan", format!("<empty>, {}", self.columns(output)))
            }
            Operator::Local(_) => Line::new("LocalTableScan", self.columns(output)),
            Operator::Range { start, end, step } => {
                Line::new("Range", format!("({start}, {end}, step={step}, splits={partitions})"))
            }
            Operator::Project(items) => {
                Line::new("Project", list(items.iter().zip(output).map(|(expr, column)| self.named(expr, column))))
            }
            Operator::Filter(condition) => self.filter(condition),
            Operator::Aggregate(aggregation) => self.aggregate(aggregation),
            Operator::Expand { projections, .. } => Line::new(
                "Expand",
                format!(
                    "{}, {}",
                    list(projections.iter().map(|projection| self.exprs(projection))),
                    self.columns(output)
                ),
            ),
            Operator::Window { partition_by, order_by, functions } => {
                let functions = list(functions.iter().map(|call| self.window_call(call)));
                Line::new(
                    "Window",
                    format!("{functions}, {}, [{}]", self.exprs(partition_by), self.sort_keys(order_by)),
                )
            }
            Operator::GroupLimit { partition_by, order_by, limit } => Line::new(
                "WindowGroupLimit",
                format!("{}, [{}], {limit}", self.exprs(partition_by), self.sort_keys(order_by)),
            ),
            Operator::Generate(generator) => {
                let name = if generator.position.is_some() { "posexplode" } else { "explode" };
                let (collection, kept) = (self.expr(&generator.collection), generator.kept.len());
                let (kept, made) = (self.columns(&output[..kept]), self.columns(&output[kept..]));
                Line::new("Generate", format!("{name}({collection}), {kept}, {}, {made}", generator.outer))
            }
            Operator::Python(python) => {
                Line::new("EvalPython", format!("{}, {}", self.exprs(&python.calls), self.columns(output)))
            }
            Operator::Join { spec, broadcast, .. } => self.join(spec, *broadcast),
            Operator::Union => Line::new("Union", ""),
            Operator::Sort { keys, fetch: Some(limit), global, .. } => {
                let name = if *global { "TakeOrderedAndProject" } else { "LocalTakeOrdered" };
                Line::call(
                    name,
                    format!("limit={limit}, orderBy=[{}], output={}", self.sort_keys(keys), self.columns(output)),
                )
            }
            Operator::Sort { keys, global, .. } => Line::new("Sort", format!("[{}], {global}", self.sort_keys(keys))),
            Operator::Limit { skip, fetch } => {
                let fetch = fetch.map_or("-1".into(), |fetch| fetch.saturating_add(*skip).to_string());
                if partitions > 1 {
                    Line::new("LocalLimit", fetch)
                } else {
                    Line::new("GlobalLimit", format!("{fetch}, {skip}"))
                }
            }
            Operator::Sample { lower, upper, with_replacement, seed } => {
                Line::new("Sample", format!("{lower:?}, {upper:?}, {with_replacement}, {seed}"))
            }
            Operator::Coalesce => Line::new("Coalesce", partitions.to_string()),
            Operator::Exchange(Exchange::Cached { selection, .. }) => {
                let filters = selection.filters.iter().map(|expr| self.expr(expr)).join(", ");
                let filters = if filters.is_empty() { filters } else { format!(", [{filters}]") };
                Line::new("InMemoryTableScan", format!("{}{filters}", self.columns(output)))
            }
            Operator::Exchange(exchange) => Line::new("Exchange", self.partitioning(exchange, partitions)),
            Operator::Read { note } => Line::new("AQEShuffleRead", note.clone().unwrap_or_default()),
        }
    }

    fn partitioning(self, exchange: &Exchange, partitions: usize) -> String {
        match exchange {
            Exchange::Single | Exchange::Broadcast => "SinglePartition".into(),
            Exchange::Hash { keys, buckets } => {
                let merged =
                    if *buckets == partitions { String::new() } else { format!(", coalesced to {partitions}") };
                format!("hashpartitioning({}, {buckets}){merged}", keys.iter().map(|expr| self.expr(expr)).join(", "))
            }
            Exchange::RoundRobin => format!("RoundRobinPartitioning({partitions})"),
            Exchange::Range(keys) => format!("rangepartitioning({}, {partitions})", self.sort_keys(keys)),
            Exchange::Reused | Exchange::Cached { .. } | Exchange::Sampled { .. } => {
                format!("computed once for reuse, in {partitions} partitions")
            }
        }
    }

    pub fn filter(self, condition: &Expr) -> Line {
        Line::new("Filter", self.expr(condition)).with_details([("Condition", self.expr(condition))])
    }

    fn aggregate(self, Aggregation { phase, groups, aggregates, .. }: &Aggregation) -> Line {
        let prefix = if *phase == Phase::Partial { "partial_" } else { "" };
        let keys = match phase {
            Phase::Final => self.columns(groups.iter().map(|group| &group.column)),
            _ => self.exprs(groups.iter().map(|group| &group.expr)),
        };
        let functions = list(aggregates.iter().map(|item| format!("{prefix}{}", self.expr(&item.expr))));
        Line::call("HashAggregate", format!("keys={keys}, functions={functions}"))
            .with_details([("Keys", keys), ("Functions", functions)])
    }

    fn join(self, spec: &JoinSpec, broadcast: bool) -> Line {
        let kind = spec.kind.to_string();
        let keys = |side| {
            self.exprs(spec.keys.iter().map(|key: &JoinKey| if spec.build == side { &key.build } else { &key.probe }))
        };
        let (left, right, build) = (keys(Side::Left), keys(Side::Right), format!("Build{:?}", spec.build));
        let condition = spec.residual.as_ref().map(|expr| self.expr(expr));
        let rest = condition.as_ref().map(|condition| format!(", {condition}")).unwrap_or_default();
        let line = match (spec.keys.is_empty(), broadcast) {
            (true, _) => Line::new("BroadcastNestedLoopJoin", format!("{build}, {kind}{rest}")),
            (_, true) => Line::new("BroadcastHashJoin", format!("{left}, {right}, {kind}, {build}{rest}")),
            (_, false) => Line::new("ShuffledHashJoin", format!("{left}, {right}, {kind}, {build}{rest}")),
        };
        let condition = condition.unwrap_or("None".into());
        Line { name: format!("{} {kind} {build}", line.name), ..line }.with_details([
            ("Left keys", left),
            ("Right keys", right),
            ("Join type", kind),
            ("Join condition", condition),
        ])
    }

    fn window_call(self, WindowCall { column, function, frame }: &WindowCall) -> String {
        let bound = |bound: &FrameBound| match bound {
            FrameBound::UnboundedPreceding => "UNBOUNDED PRECEDING".into(),
            FrameBound::CurrentRow => "CURRENT ROW".into(),
            FrameBound::UnboundedFollowing => "UNBOUNDED FOLLOWING".into(),
            FrameBound::Preceding(offset) if frame.unit == FrameUnit::Rows => {
                format!("{} PRECEDING", self.expr(offset))
            }
            FrameBound::Following(offset) if frame.unit == FrameUnit::Rows => {
                format!("{} FOLLOWING", self.expr(offset))
            }
            FrameBound::Preceding(value) | FrameBound::Following(value) => self.expr(value),
        };
        let unit = if frame.unit == FrameUnit::Rows { "ROWS" } else { "RANGE" };
        let column = self.column(column);
        format!("{} {unit} BETWEEN {} AND {} AS {column}", self.expr(function), bound(&frame.start), bound(&frame.end))
    }

    fn named(self, expr: &Expr, column: &Column) -> String {
        let name = match expr.as_literal() {
            // A literal without an alias is its own name.
            Some(_) if *column.name == describe_expr(expr) => Column { name: self.expr(expr).into(), ..column.clone() },
            _ => self.column(column),
        };
        if expr.as_column() == Some(column) { name.to_string() } else { format!("{} AS {name}", self.expr(expr)) }
    }

    fn sort_keys(self, keys: &[SortKey]) -> String {
        let key = |SortKey { expr, order }: &SortKey| {
            let direction = if order.descending { "DESC" } else { "ASC" };
            format!("{} {direction} NULLS {}", self.expr(expr), if order.nulls_first { "FIRST" } else { "LAST" })
        };
        keys.iter().map(key).join(", ")
    }
}
