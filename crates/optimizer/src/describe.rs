//! Writes plans and expressions as `EXPLAIN` shows them, in Spark's vocabulary.

use std::fmt::{self, Display, Formatter, Write};

use favilla_common::stack::grow;
use favilla_common::{DataType, Value};
use favilla_functions::literal_label;
use favilla_plan::{
    AggregateParts, Column, EvalMode, Expr, FrameBound, FrameUnit, Join, Kind, Named, Node, Partitioning, Plan,
    Repartition, SortKey, SortOrder, SubqueryKind, WindowCall,
};
use indexmap::IndexSet;
use itertools::Itertools;

/// The expression as Spark's plans show it, such as `(a#1 + 1)`.
pub fn describe_expr(expr: &Expr) -> String {
    Shown(expr).to_string()
}

/// The plan as an indented tree. Each subquery and each shared plan follows it, once.
pub fn describe_plan(plan: &Plan) -> String {
    let mut printer = Printer::default();
    printer.tree(plan, &mut String::new());
    let mut printed = 0;
    while let Some((is_shared, part)) = printer.parts.get_index(printed).cloned() {
        printed += 1;
        let title = if is_shared { format!("CTERelationDef {printed}") } else { "Subquery".into() };
        printer.text += &format!("{title} {}\n+- ", list(part.output()));
        printer.tree(&part, &mut "   ".into());
    }
    printer.text
}

#[derive(Default)]
struct Printer {
    text: String,
    /// Each with whether it is a shared plan.
    parts: IndexSet<(bool, Plan)>,
}

impl Printer {
    fn tree(&mut self, plan: &Plan, indent: &mut String) {
        let line = self.line(plan);
        self.text.extend([&line, "\n"]);
        self.parts.extend(plan.subqueries().map(|subquery| (false, subquery.clone())));
        let inputs = plan.node().inputs();
        for (at, input) in inputs.iter().enumerate() {
            let (branch, below) = if at + 1 == inputs.len() { ("+- ", "   ") } else { (":- ", ":  ") };
            self.text.extend([indent, branch]);
            indent.push_str(below);
            grow(|| self.tree(input, indent));
            indent.truncate(indent.len() - below.len());
        }
    }

    fn line(&mut self, plan: &Plan) -> String {
        let output = || list(plan.output());
        match plan.node() {
            Node::Scan(scan) => format!("Relation {} {}", output(), scan.table.format),
            Node::Local(local) if local.data.rows() == 0 => format!("LocalRelation <empty>, {}", output()),
            Node::Local(local) if local.data.rows() == 1 && local.columns.is_empty() => "OneRowRelation".into(),
            Node::Local(_) => format!("LocalRelation {}", output()),
            Node::Range(range) => format!("Range ({}, {}, step={}), {}", range.start, range.end, range.step, output()),
            Node::Cached(_) => format!("InMemoryRelation {}", output()),
            Node::Recursive(_) => format!("UnionLoop {}", output()),
            Node::Shared(shared) => {
                format!("CTERelationRef {}, {}", self.parts.insert_full((true, shared.plan.clone())).0 + 1, output())
            }
            Node::Project(project) => format!("Project {}", items(&project.items)),
            Node::Filter(filter) => format!("Filter {}", Shown(&filter.condition)),
            Node::Aggregate(aggregate) => {
                format!("Aggregate {}, {}", items(&aggregate.groups), items(&aggregate.aggregates))
            }
            Node::Expand(expand) => {
                let projections = expand.projections.iter().map(|projection| list(projection.iter().map(Shown)));
                format!("Expand {}, {}", list(projections), output())
            }
            Node::Window(window) => {
                let (calls, partitions) =
                    (window.functions.iter().map(window_call), window.partition_by.iter().map(Shown));
                format!("Window {}, {}, {}", list(calls), list(partitions), sort_keys(&window.order_by))
            }
            Node::Generate(generate) => {
                let name = if generate.position.is_some() { "posexplode" } else { "explode" };
                let columns = list(generate.position.iter().chain(&generate.columns));
                format!("Generate {name}({}), {}, {columns}", Shown(&generate.collection), generate.outer)
            }
            Node::Python(python) => {
                format!("Python {}, {}", list(python.calls.iter().map(Shown)), list(&python.columns))
            }
            Node::Join(join) => join_line(join),
            Node::Union(_) => format!("Union {}", output()),
            Node::Sort(sort) => {
                let fetch = sort.fetch.map(|fetch| format!(", limit={fetch}")).unwrap_or_default();
                format!("Sort {}, {}{fetch}", sort_keys(&sort.keys), sort.global)
            }
            Node::Limit(limit) => match (limit.fetch, limit.skip) {
                (Some(fetch), 0) => format!("GlobalLimit {fetch}"),
                (Some(fetch), skip) => format!("GlobalLimit {fetch}, offset={skip}"),
                (None, skip) => format!("Offset {skip}"),
            },
            Node::Sample(s) => format!("Sample {:?}, {:?}, {}, {}", s.lower, s.upper, s.with_replacement, s.seed),
            Node::Repartition(repartition) => repartition_line(repartition),
        }
    }
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", items.into_iter().format(", "))
}

fn items(items: &[Named]) -> String {
    list(items.iter().map(|item| match item.is_pass_through() {
        true => item.column.to_string(),
        false => format!("{} AS {}", Shown(&item.expr), item.column),
    }))
}

fn sort_key(expr: &Expr, order: SortOrder) -> String {
    let direction = if order.descending { "DESC" } else { "ASC" };
    format!("{} {direction} NULLS {}", Shown(expr), if order.nulls_first { "FIRST" } else { "LAST" })
}

fn sort_keys(keys: &[SortKey]) -> String {
    list(keys.iter().map(|key| sort_key(&key.expr, key.order)))
}

fn window_call(WindowCall { column, function, frame }: &WindowCall) -> String {
    let bound = |bound: &FrameBound| match bound {
        FrameBound::UnboundedPreceding => "UNBOUNDED PRECEDING".into(),
        FrameBound::Preceding(offset) => format!("{} PRECEDING", Shown(offset)),
        FrameBound::CurrentRow => "CURRENT ROW".into(),
        FrameBound::Following(offset) => format!("{} FOLLOWING", Shown(offset)),
        FrameBound::UnboundedFollowing => "UNBOUNDED FOLLOWING".into(),
    };
    let unit = if frame.unit == FrameUnit::Rows { "ROWS" } else { "RANGE" };
    format!("{} {unit} BETWEEN {} AND {} AS {column}", Shown(function), bound(&frame.start), bound(&frame.end))
}

fn join_line(join: &Join) -> String {
    let kind = &join.kind;
    let name = format!("{}Join {kind}", if join.lateral { "Lateral" } else { "" });
    let condition = (!crate::properties::is_true(&join.condition)).then(|| describe_expr(&join.condition));
    let hint = join.hint.map(|hint| format!("{:?}Hint=(strategy={:?})", hint.side, hint.strategy).to_lowercase());
    [name].into_iter().chain(condition).chain(hint).join(", ")
}

fn repartition_line(Repartition { partitions, method, .. }: &Repartition) -> String {
    let count = partitions.map(|count| format!(", {count}")).unwrap_or_default();
    match method {
        Partitioning::Coalesce => format!("Repartition coalesce{count}"),
        Partitioning::RoundRobin => format!("Repartition round robin{count}"),
        Partitioning::Hash(keys) => format!("RepartitionByExpression {}{count}", list(keys.iter().map(Shown))),
        Partitioning::Rebalance(keys) => format!("RebalancePartitions {}{count}", list(keys.iter().map(Shown))),
        Partitioning::Range(keys) => format!("RepartitionByExpression {}{count}", sort_keys(keys)),
    }
}

struct Shown<'a>(&'a Expr);

impl Display for Shown<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        grow(|| write_expr(f, self.0))
    }
}

fn joined<'a>(args: &'a [Expr], separator: &'a str) -> impl Display + 'a {
    args.iter().map(Shown).format(separator)
}

fn write_expr(f: &mut Formatter<'_>, expr: &Expr) -> fmt::Result {
    let args = expr.args();
    let all = joined(args, ", ");
    match expr.kind() {
        Kind::Column(column) => column.fmt(f),
        Kind::Outer(column) => write!(f, "outer({column})"),
        Kind::Literal(Value::Null) => f.write_str("null"),
        Kind::Literal(value) => f.write_str(&literal_label(value, expr.data_type())),
        Kind::Cast(semantics) if semantics.mode == EvalMode::Try => {
            write!(f, "try_cast({all} as {})", expr.data_type())
        }
        Kind::Cast(_) => write!(f, "cast({all} as {})", expr.data_type()),
        Kind::Compare(comparison) => write!(f, "({} {} {})", Shown(&args[0]), comparison.symbol(), Shown(&args[1])),
        Kind::And => write!(f, "({})", joined(args, " AND ")),
        Kind::Or => write!(f, "({})", joined(args, " OR ")),
        Kind::Not if *args[0].kind() == Kind::IsNull => write!(f, "isnotnull({})", joined(args[0].args(), ", ")),
        Kind::Not => write!(f, "NOT {all}"),
        Kind::IsNull => write!(f, "isnull({all})"),
        Kind::In => write!(f, "{} IN ({})", Shown(&args[0]), joined(&args[1..], ",")),
        Kind::Case => {
            f.write_str("CASE")?;
            args.iter()
                .tuples()
                .try_for_each(|(when, then)| write!(f, " WHEN {} THEN {}", Shown(when), Shown(then)))?;
            write!(f, " ELSE {} END", Shown(&args[args.len() - 1]))
        }
        Kind::Coalesce => write!(f, "coalesce({all})"),
        Kind::GetField(position) => match args[0].data_type() {
            DataType::Struct(fields) => write!(f, "{all}.{}", fields[*position].name),
            _ => write!(f, "{all}.{position}"),
        },
        Kind::Call(call) if args.len() == 2 && !call.name.starts_with(char::is_alphabetic) => {
            write!(f, "({} {} {})", Shown(&args[0]), call.name, Shown(&args[1]))
        }
        Kind::Call(call) => write!(f, "{}({all})", call.name),
        Kind::Python(call) => write!(f, "{}({all})", call.function.name),
        Kind::Lambda(parameters) => {
            write!(f, "lambdafunction({all}, {})", parameters.iter().map(Column::to_string).format(", "))
        }
        Kind::Aggregate(_) => expr.aggregate_parts().map_or(Ok(()), |parts| write_aggregate(f, &parts)),
        Kind::WindowFunction { name, ignore_nulls } => write!(f, "{name}({all}){}", nulls_clause(*ignore_nulls)),
        Kind::Subquery(SubqueryKind::Scalar, plan) => write!(f, "scalar-subquery {}", list(plan.output())),
        Kind::Subquery(SubqueryKind::Exists, plan) => write!(f, "exists {}", list(plan.output())),
        Kind::Subquery(SubqueryKind::In, plan) => write!(f, "({all}) IN (list {})", list(plan.output())),
    }
}

fn nulls_clause(ignore_nulls: bool) -> &'static str {
    if ignore_nulls { " IGNORE NULLS" } else { "" }
}

fn write_aggregate(
    f: &mut impl Write,
    AggregateParts { call, args, order_keys, filter }: &AggregateParts,
) -> fmt::Result {
    let distinct = if call.distinct { "distinct " } else { "" };
    write!(f, "{}({distinct}{}){}", call.name, joined(args, ", "), nulls_clause(call.ignore_nulls))?;
    if !order_keys.is_empty() {
        let keys = order_keys.iter().zip(&call.orders).map(|(key, order)| sort_key(key, *order));
        write!(f, " WITHIN GROUP (ORDER BY {})", keys.format(", "))?;
    }
    filter.map_or(Ok(()), |filter| write!(f, " FILTER (WHERE {})", Shown(filter)))
}
