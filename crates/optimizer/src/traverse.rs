//! Takes rules to the places where they apply.
//!
//! A query is made of *parts*: its root, the plans of its subqueries, and the plans behind its [`Shared`] nodes.
//! [`rewrite_parts`] visits each part once, however many uses it has, so rules see a plain tree.

use favilla_common::stack::grow;
use favilla_plan::{Column, Expr, Kind, Node, Plan, Shared};
use hashbrown::{HashMap, HashSet};

use crate::schedule::Rewrite;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    ChildrenFirst,
    ParentsFirst,
}

/// Applies the rules until none does; `None` if none did.
pub fn exhaust<T>(start: &T, rules: &[Rewrite<T>]) -> Option<T> {
    let step = |item: &T| rules.iter().find_map(|rule| rule(item));
    std::iter::successors(step(start), step).last()
}

/// Applies the rules to each node of one part, and to the nodes that they make.
pub fn rewrite_nodes(plan: &Plan, order: Order, rules: &[Rewrite<Plan>]) -> Plan {
    fn visit(plan: &Plan, order: Order, rules: &[Rewrite<Plan>], settled: &mut HashSet<Plan>) -> Plan {
        let mut plan = plan.clone();
        while !settled.contains(&plan) {
            if order == Order::ParentsFirst {
                plan = exhaust(&plan, rules).unwrap_or(plan);
            }
            plan = plan.map_inputs(|input| visit(input, order, rules, settled));
            match exhaust(&plan, rules) {
                Some(rewritten) => plan = rewritten,
                None => drop(settled.insert(plan.clone())),
            }
        }
        plan
    }
    visit(plan, order, rules, &mut HashSet::new())
}

/// Rewrites each node of one part once, children first.
pub fn map_nodes(plan: &Plan, rewrite: &mut impl FnMut(Plan) -> Plan) -> Plan {
    let plan = plan.map_inputs(|input| map_nodes(input, rewrite));
    rewrite(plan)
}

/// The nodes of one part, parents first.
pub fn nodes(plan: &Plan) -> impl Iterator<Item = &Plan> {
    let mut pending = vec![plan];
    std::iter::from_fn(move || pending.pop().inspect(|plan| pending.extend(plan.node().inputs().into_iter().rev())))
}

/// The parts that one node refers to.
pub fn nested(plan: &Plan) -> impl Iterator<Item = &Plan> {
    let shared = if let Node::Shared(shared) = plan.node() { Some(&shared.plan) } else { None };
    plan.subqueries().chain(shared)
}

/// One node with the parts that it refers to rewritten. A shared plan may lose columns that the node does not read.
pub fn map_nested(plan: &Plan, rewrite: &mut impl FnMut(&Plan) -> Plan) -> Plan {
    let Node::Shared(shared) = plan.node() else {
        return plan.map_expressions(|expr| map_subqueries(expr, rewrite));
    };
    let body = grow(|| rewrite(&shared.plan));
    if body == shared.plan {
        return plan.clone();
    }
    let positions: HashMap<_, _> = body.output().iter().zip(0..).collect();
    let moved = |(position, column): &(usize, Column)| (positions[&shared.plan.output()[*position]], column.clone());
    Shared { columns: shared.columns.iter().map(moved).collect(), plan: body.clone() }.into()
}

fn map_subqueries(expr: &Expr, rewrite: &mut impl FnMut(&Plan) -> Plan) -> Expr {
    if !expr.has_subquery() {
        return expr.clone();
    }
    expr.transform(&mut |expr| {
        let Kind::Subquery(kind, plan) = expr.kind() else { return None };
        let rewritten = grow(|| rewrite(plan));
        (rewritten != *plan).then(|| expr.rebuilt(Kind::Subquery(*kind, rewritten), expr.args().to_vec()))
    })
}

/// The parts of a query, each after all the parts that use it.
pub fn parts(root: &Plan) -> Vec<Plan> {
    fn visit(part: &Plan, seen: &mut HashSet<Plan>, order: &mut Vec<Plan>) {
        if seen.insert(part.clone()) {
            nodes(part).flat_map(nested).for_each(|inner| grow(|| visit(inner, seen, order)));
            order.push(part.clone());
        }
    }
    let mut order = Vec::new();
    visit(root, &mut HashSet::new(), &mut order);
    order.reverse();
    order
}

/// What one reader wants of a part.
pub struct Use {
    /// As in [`Shared::columns`].
    pub columns: Vec<(usize, Column)>,
    /// The filter directly above the reader.
    pub condition: Option<Expr>,
}

impl Use {
    fn of_all(part: &Plan) -> Self {
        Self { columns: part.output().iter().cloned().enumerate().collect(), condition: None }
    }
}

/// Rewrites each part that is still in use, after its users and knowing what they now want of it.
pub fn rewrite_parts(root: &Plan, mut rewrite: impl FnMut(&Plan, &[Use]) -> Plan) -> Plan {
    let parts = parts(root);
    if parts.len() == 1 {
        return rewrite(root, &[Use::of_all(root)]);
    }
    let mut uses = HashMap::from([(root.clone(), vec![Use::of_all(root)])]);
    let mut rewritten = HashMap::new();
    for part in parts {
        if let Some(wanted) = uses.remove(&part) {
            let new = rewrite(&part, &wanted);
            record_uses(&new, None, &mut uses);
            rewritten.insert(part, new);
        }
    }
    relink(root, &rewritten, &mut HashMap::new())
}

fn record_uses(plan: &Plan, condition: Option<&Expr>, uses: &mut HashMap<Plan, Vec<Use>>) {
    for subquery in plan.subqueries() {
        uses.entry(subquery.clone()).or_default().push(Use::of_all(subquery));
    }
    match plan.node() {
        Node::Shared(Shared { plan, columns }) => {
            let wanted = Use { columns: columns.clone(), condition: condition.cloned() };
            uses.entry(plan.clone()).or_default().push(wanted);
        }
        Node::Filter(filter) => grow(|| record_uses(&filter.input, Some(&filter.condition), uses)),
        node => node.inputs().into_iter().for_each(|input| grow(|| record_uses(input, None, uses))),
    }
}

fn relink(part: &Plan, rewritten: &HashMap<Plan, Plan>, linked: &mut HashMap<Plan, Plan>) -> Plan {
    if let Some(done) = linked.get(part) {
        return done.clone();
    }
    let new = rewritten.get(part).unwrap_or(part);
    let done = map_nodes(new, &mut |node| map_nested(&node, &mut |inner| relink(inner, rewritten, linked)));
    linked.insert(part.clone(), done.clone());
    done
}
