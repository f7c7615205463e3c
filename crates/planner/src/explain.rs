//! Prints a physical plan with the names that Spark gives its operators.

use std::collections::HashSet;
use std::fmt::Write;

use favilla_aggregates::Phase;
use favilla_common::stack::grow;
use favilla_operators::join::{JoinKey, JoinSpec};
use favilla_optimizer::describe_expr;
use favilla_plan::{Column, Expr, FrameBound, FrameUnit, Side, SortKey, WindowCall};
use itertools::Itertools;

use crate::physical::{Aggregation, Exchange, NodeId, Operator, PhysicalNode, PhysicalPlan};

/// Deeper operators are not indented further, or the text would grow with the square of the depth.
const MAX_INDENT: usize = 600;

const MAX_OUTLINED: usize = 12;

/// One operator as it is shown.
struct Line {
    /// The whole line in the simple format.
    simple: String,
    /// What the formatted kind shows in its tree, and what it lists below.
    name: String,
    details: Vec<(String, String)>,
    children: Vec<Line>,
}

impl PhysicalPlan {
    /// The tree of operators. The formatted kind numbers them, and gives their details below it.
    pub fn explain(&self, formatted: bool) -> String {
        let mut printer = Printer { formatted, tree: String::new(), details: String::new(), count: 0 };
        let mut shown = HashSet::new();
        printer.print(self.line(self.root, &mut shown), "", "");
        for subquery in &self.subqueries {
            printer.tree.push('\n');
            printer.print(
                Line::new("Subquery", subquery.column.to_string()).over(self.line(subquery.root, &mut shown)),
                "",
                "",
            );
        }
        printer.tree + &printer.details
    }

    /// The plan for a cluster as Spark shows it, with what `ran` in its place if the query has finished.
    pub fn explain_adaptive(&self, ran: Option<&Self>, formatted: bool) -> String {
        let section = |title: &str, plan: &Self, branch: &str, indent: &str| {
            let text = title.to_owned() + &plan.explain(formatted);
            format!("{branch}{}\n", text.trim_end().replace('\n', &format!("\n{indent}")))
        };
        let head = format!("AdaptiveSparkPlan isFinalPlan={}\n", ran.is_some());
        match ran {
            None => head + &section("", self, "+- ", "   "),
            Some(ran) => {
                head + &section("== Final Plan ==\n", ran, "+- ", "   ")
                    + &section("== Initial Plan ==\n", self, "+- ", "   ")
            }
        }
    }

    /// The operators of a stage from the first to the last, as its name.
    pub(crate) fn outline(&self) -> String {
        let shown =
            self.nodes.iter().filter(|node| !matches!(node.operator, Operator::Project(_) | Operator::Read { .. }));
        shown.map(|node| describe(node).name).dedup().take(MAX_OUTLINED).join(", ")
    }

    fn line(&self, id: NodeId, shown: &mut HashSet<NodeId>) -> Line {
        let node = &self.nodes[id];
        if let Operator::Read { note: None } | Operator::Exchange(Exchange::Broadcast | Exchange::Sampled { .. }) =
            node.operator
        {
            return self.line(node.inputs[0], shown);
        }
        if !shown.insert(id) {
            return Line::new("ReusedExchange", list(&node.output));
        }
        let mut line = describe(node);
        line.children = grow(|| node.inputs.iter().map(|&input| self.line(input, shown)).collect());
        line.details.insert(0, (format!("Output [{}]", node.output.len()), list(&node.output)));
        match &node.operator {
            Operator::Join { spec, broadcast: true, .. } => {
                let mode = match spec.keys.as_slice() {
                    [] => "IdentityBroadcastMode".into(),
                    keys => format!("HashedRelationBroadcastMode({})", exprs(keys.iter().map(|key| &key.build))),
                };
                let side = usize::from(spec.build == Side::Right);
                let build = line.children.remove(side);
                line.children.insert(side, Line::new("BroadcastExchange", mode).over(build));
                line
            }
            // The scan applies these itself, but Spark's readers look for them above it.
            Operator::Scan { spec, .. } if !spec.filters.is_empty() => {
                filter(&Expr::and(spec.filters.clone())).over(line)
            }
            _ => line,
        }
    }
}

impl Line {
    fn new(name: impl Into<String>, arguments: impl Into<String>) -> Self {
        let (name, arguments) = (name.into(), arguments.into());
        let simple = format!("{name} {arguments}").trim_end().into();
        let details = if arguments.is_empty() { vec![] } else { vec![("Arguments".into(), arguments)] };
        Self { simple, name, details, children: vec![] }
    }

    /// Spark shows some operators with their arguments in brackets.
    fn call(name: &str, arguments: String) -> Self {
        Self { simple: format!("{name}({arguments})"), ..Self::new(name, arguments) }
    }

    fn over(self, child: Self) -> Self {
        Self { children: vec![child], ..self }
    }

    fn with_details<const N: usize>(self, details: [(&str, String); N]) -> Self {
        Self { details: details.into_iter().map(|(key, value)| (key.into(), value)).collect(), ..self }
    }
}

struct Printer {
    formatted: bool,
    tree: String,
    details: String,
    count: usize,
}

impl Printer {
    /// Numbers operators from the leaves up, as Spark does.
    fn print(&mut self, line: Line, branch: &str, indent: &str) {
        let Line { simple, name, details, children } = line;
        self.tree.extend([branch, if self.formatted { &name } else { &simple }]);
        let end_of_name = self.tree.len();
        self.tree.push('\n');
        let last = children.len().saturating_sub(1);
        for (position, child) in children.into_iter().enumerate() {
            let (mark, rail) = if position == last { ("+- ", "   ") } else { (":- ", ":  ") };
            let rail = if indent.len() < MAX_INDENT { rail } else { "" };
            grow(|| self.print(child, &format!("{indent}{mark}"), &format!("{indent}{rail}")));
        }
        if self.formatted {
            self.count += 1;
            self.tree.insert_str(end_of_name, &format!(" ({})", self.count));
            write!(self.details, "\n({}) {name}\n", self.count).ok();
            self.details.extend(details.iter().flat_map(|(key, value)| [key, ": ", value, "\n"]));
        }
    }
}

fn describe(node: &PhysicalNode) -> Line {
    let (output, partitions) = (&node.output, node.partitions);
    match &node.operator {
        Operator::Scan { spec, runtime_filters } => {
            let mut line = Line::new(spec.title(), "");
            line.simple = spec.describe(&describe_expr);
            line.details = spec.details(&describe_expr).into_iter().map(|(key, value)| (key.into(), value)).collect();
            if !runtime_filters.is_empty() {
                let filtered =
                    list(runtime_filters.iter().map(|filter| format!("({})", filter.columns.iter().join(", "))));
                line.simple += &format!(", RuntimeFilters: {filtered}");
                line.details.push(("RuntimeFilters".into(), filtered));
            }
            line
        }
        Operator::Local(data) if data.rows() == 0 => Line::new("LocalTableScan", format!("<empty>, {}", list(output))),
        Operator::Local(_) => Line::new("LocalTableScan", list(output)),
        Operator::Range { start, end, step } => {
            Line::new("Range", format!("({start}, {end}, step={step}, splits={partitions})"))
        }
        Operator::Project(items) => {
            Line::new("Project", list(items.iter().zip(output).map(|(expr, column)| named(expr, column))))
        }
        Operator::Filter(condition) => filter(condition),
        Operator::Aggregate(aggregation) => aggregate(aggregation),
        Operator::Expand { projections, .. } => {
            Line::new("Expand", format!("{}, {}", list(projections.iter().map(exprs)), list(output)))
        }
        Operator::Window { partition_by, order_by, functions } => {
            let functions = list(functions.iter().map(window_call));
            Line::new("Window", format!("{functions}, {}, [{}]", exprs(partition_by), sort_keys(order_by)))
        }
        Operator::GroupLimit { partition_by, order_by, limit } => {
            Line::new("WindowGroupLimit", format!("{}, [{}], {limit}", exprs(partition_by), sort_keys(order_by)))
        }
        Operator::Generate(generator) => {
            let name = if generator.position.is_some() { "posexplode" } else { "explode" };
            let (collection, kept) = (describe_expr(&generator.collection), generator.kept.len());
            let (kept, made) = (list(&output[..kept]), list(&output[kept..]));
            Line::new("Generate", format!("{name}({collection}), {kept}, {}, {made}", generator.outer))
        }
        Operator::Python(python) => Line::new("EvalPython", format!("{}, {}", exprs(&python.calls), list(output))),
        Operator::Join { spec, broadcast, .. } => join(spec, *broadcast),
        Operator::Union => Line::new("Union", ""),
        Operator::Sort { keys, fetch: Some(limit), global, .. } => {
            let name = if *global { "TakeOrderedAndProject" } else { "LocalTakeOrdered" };
            Line::call(name, format!("limit={limit}, orderBy=[{}], output={}", sort_keys(keys), list(output)))
        }
        Operator::Sort { keys, global, .. } => Line::new("Sort", format!("[{}], {global}", sort_keys(keys))),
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
            let filters = selection.filters.iter().map(describe_expr).join(", ");
            let filters = if filters.is_empty() { filters } else { format!(", [{filters}]") };
            Line::new("InMemoryTableScan", format!("{}{filters}", list(&node.output)))
        }
        Operator::Exchange(exchange) => Line::new("Exchange", partitioning(exchange, partitions)),
        Operator::Read { note } => Line::new("AQEShuffleRead", note.clone().unwrap_or_default()),
    }
}

fn partitioning(exchange: &Exchange, partitions: usize) -> String {
    match exchange {
        Exchange::Single | Exchange::Broadcast => "SinglePartition".into(),
        Exchange::Hash { keys, buckets } => {
            let merged = if *buckets == partitions { String::new() } else { format!(", coalesced to {partitions}") };
            format!("hashpartitioning({}, {buckets}){merged}", keys.iter().map(describe_expr).join(", "))
        }
        Exchange::RoundRobin => format!("RoundRobinPartitioning({partitions})"),
        Exchange::Range(keys) => format!("rangepartitioning({}, {partitions})", sort_keys(keys)),
        Exchange::Reused | Exchange::Cached { .. } | Exchange::Sampled { .. } => {
            format!("computed once for reuse, in {partitions} partitions")
        }
    }
}

fn filter(condition: &Expr) -> Line {
    Line::new("Filter", describe_expr(condition)).with_details([("Condition", describe_expr(condition))])
}

fn aggregate(Aggregation { phase, groups, aggregates, .. }: &Aggregation) -> Line {
    let prefix = if *phase == Phase::Partial { "partial_" } else { "" };
    let keys = match phase {
        Phase::Final => list(groups.iter().map(|group| &group.column)),
        _ => exprs(groups.iter().map(|group| &group.expr)),
    };
    let functions = list(aggregates.iter().map(|item| format!("{prefix}{}", describe_expr(&item.expr))));
    Line::call("HashAggregate", format!("keys={keys}, functions={functions}"))
        .with_details([("Keys", keys), ("Functions", functions)])
}

fn join(spec: &JoinSpec, broadcast: bool) -> Line {
    let kind = spec.kind.to_string();
    let keys =
        |side| exprs(spec.keys.iter().map(|key: &JoinKey| if spec.build == side { &key.build } else { &key.probe }));
    let (left, right, build) = (keys(Side::Left), keys(Side::Right), format!("Build{:?}", spec.build));
    let condition = spec.residual.as_ref().map(describe_expr);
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

fn window_call(WindowCall { column, function, frame }: &WindowCall) -> String {
    let bound = |bound: &FrameBound| match bound {
        FrameBound::UnboundedPreceding => "UNBOUNDED PRECEDING".into(),
        FrameBound::CurrentRow => "CURRENT ROW".into(),
        FrameBound::UnboundedFollowing => "UNBOUNDED FOLLOWING".into(),
        FrameBound::Preceding(offset) if frame.unit == FrameUnit::Rows => {
            format!("{} PRECEDING", describe_expr(offset))
        }
        FrameBound::Following(offset) if frame.unit == FrameUnit::Rows => {
            format!("{} FOLLOWING", describe_expr(offset))
        }
        FrameBound::Preceding(value) | FrameBound::Following(value) => describe_expr(value),
    };
    let unit = if frame.unit == FrameUnit::Rows { "ROWS" } else { "RANGE" };
    format!("{} {unit} BETWEEN {} AND {} AS {column}", describe_expr(function), bound(&frame.start), bound(&frame.end))
}

fn named(expr: &Expr, column: &Column) -> String {
    if expr.as_column() == Some(column) { column.to_string() } else { format!("{} AS {column}", describe_expr(expr)) }
}

fn sort_keys(keys: &[SortKey]) -> String {
    let key = |SortKey { expr, order }: &SortKey| {
        let direction = if order.descending { "DESC" } else { "ASC" };
        format!("{} {direction} NULLS {}", describe_expr(expr), if order.nulls_first { "FIRST" } else { "LAST" })
    };
    keys.iter().map(key).join(", ")
}

fn list(items: impl IntoIterator<Item: std::fmt::Display>) -> String {
    format!("[{}]", items.into_iter().join(", "))
}

fn exprs<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> String {
    list(exprs.into_iter().map(describe_expr))
}
