//! Prints a physical plan with the names that Spark gives its operators.

mod events;
mod operators;
mod words;

use std::collections::HashSet;
use std::fmt::Write;

use favilla_common::stack::grow;
use favilla_plan::{Expr, Side};
use itertools::Itertools;

use self::words::Words;
use crate::physical::{Exchange, NodeId, Operator, PhysicalPlan};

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
    /// `None` for a line that only Spark's plans would have.
    node: Option<NodeId>,
}

impl PhysicalPlan {
    /// The tree of operators. The formatted kind numbers them, and gives their details below it.
    pub fn explain(&self, formatted: bool) -> String {
        let mut printer = Printer { formatted, tree: String::new(), details: String::new(), count: 0 };
        for (position, line) in self.lines(Words::default()).into_iter().enumerate() {
            printer.tree.extend((position > 0).then_some('\n'));
            printer.print(line, "", "");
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
        shown.map(|node| Words::default().describe(node).name).dedup().take(MAX_OUTLINED).join(", ")
    }

    /// The tree of the query, and then that of each subquery.
    fn lines(&self, words: Words) -> Vec<Line> {
        let shown = &mut HashSet::new();
        let mut lines = vec![self.line(self.root, words, shown)];
        for subquery in &self.subqueries {
            let title = Line::new("Subquery", words.column(&subquery.column).to_string());
            lines.push(title.over(self.line(subquery.root, words, shown)));
        }
        lines
    }

    fn line(&self, id: NodeId, words: Words, shown: &mut HashSet<NodeId>) -> Line {
        let node = &self.nodes[id];
        if let Operator::Read { note: None } | Operator::Exchange(Exchange::Broadcast | Exchange::Sampled { .. }) =
            node.operator
        {
            return self.line(node.inputs[0], words, shown);
        }
        if !shown.insert(id) {
            return Line::new("ReusedExchange", words.columns(&node.output));
        }
        let mut line = Line { node: Some(id), ..words.describe(node) };
        line.children = grow(|| node.inputs.iter().map(|&input| self.line(input, words, shown)).collect());
        line.details.insert(0, (format!("Output [{}]", node.output.len()), words.columns(&node.output)));
        match &node.operator {
            Operator::Join { spec, broadcast: true, .. } => {
                let mode = match spec.keys.as_slice() {
                    [] => "IdentityBroadcastMode".into(),
                    keys => format!("HashedRelationBroadcastMode({})", words.exprs(keys.iter().map(|key| &key.build))),
                };
                let side = usize::from(spec.build == Side::Right);
                let build = line.children.remove(side);
                line.children.insert(side, Line::new("BroadcastExchange", mode).over(build));
                line
            }
            // The scan applies these itself, but Spark's readers look for them above it.
            Operator::Scan { spec, .. } if !spec.filters.is_empty() => {
                words.filter(&Expr::and(spec.filters.clone())).over(line)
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
        Self { simple, name, details, children: vec![], node: None }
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
        let Line { simple, name, details, children, .. } = line;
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
