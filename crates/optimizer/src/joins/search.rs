//! Searches the bushy orders of a join graph for the one that handles fewest rows.
//!
//! Dynamic programming over subsets finds the best order of up to a dozen relations. A larger graph is first shrunk to
//! that size by making, again and again, the join with the smallest result.

use std::rc::Rc;

use favilla_plan::Plan;
use hashbrown::HashMap;
use itertools::Itertools;

use super::graph::{Graph, Link, Set};
use crate::construct::{filter, join};
use crate::{Estimate, Estimator};

const MAX_EXHAUSTIVE: usize = 12;

/// What a row costs in a hash table, where probing with one or producing one costs 1.
const BUILD_COST: f64 = 3.0;

/// One way to join a set of relations.
struct Tree {
    set: Set,
    cost: f64,
    estimate: Estimate,
    sides: Option<(Rc<Tree>, Rc<Tree>)>,
}

/// A join that might be made, with its cost but for its output.
struct Pairing<'a> {
    left: &'a Rc<Tree>,
    right: &'a Rc<Tree>,
    link: Link,
    cost: f64,
}

pub fn cheapest(graph: &Graph, estimator: &mut Estimator) -> Plan {
    let columns = graph.condition_columns();
    let leaves = graph.relations.iter().enumerate().map(|(index, relation)| {
        let estimate = estimator.estimate(&relation.plan).of_columns(&columns);
        Rc::new(Tree { set: 1 << index, cost: 0.0, estimate, sides: None })
    });
    let leaves = leaves.collect_vec();
    let search = Search { graph, rows: leaves.iter().map(|leaf| leaf.estimate.rows).collect() };
    let trees = search.shrink(leaves);
    let best = search.exhaust(&trees, Link::Condition).or_else(|| search.exhaust(&trees, Link::Product));
    search.build(&best.expect("the order as written is always possible"))
}

struct Search<'a> {
    graph: &'a Graph,
    rows: Vec<f64>,
}

impl Search<'_> {
    /// The relation that was written first stays on the left if it can.
    fn pair<'t>(&self, a: &'t Rc<Tree>, b: &'t Rc<Tree>) -> Option<Pairing<'t>> {
        let (a, b) = if a.set.trailing_zeros() < b.set.trailing_zeros() { (a, b) } else { (b, a) };
        [(a, b), (b, a)].into_iter().find_map(|(left, right)| {
            let link = self.graph.link(left.set, right.set)?;
            let (m, n) = (left.estimate.rows, right.estimate.rows);
            let work = m.max(n) + BUILD_COST * m.min(n) + if link == Link::Keys { 0.0 } else { m * n };
            Some(Pairing { left, right, link, cost: left.cost + right.cost + work })
        })
    }

    fn make(&self, Pairing { left, right, cost, .. }: &Pairing) -> Rc<Tree> {
        let step = self.graph.step(left.set, right.set, &self.rows);
        let mut estimate = left.estimate.joined(&right.estimate, &step.kind, &step.condition);
        let cost = cost + estimate.rows;
        if !step.after.is_empty() {
            estimate = estimate.filtered(&step.after);
        }
        Rc::new(Tree { set: left.set | right.set, cost, estimate, sides: Some((Rc::clone(left), Rc::clone(right))) })
    }

    fn shrink(&self, mut trees: Vec<Rc<Tree>>) -> Vec<Rc<Tree>> {
        let mut tried = HashMap::new();
        while trees.len() > MAX_EXHAUSTIVE {
            let pairings = trees.iter().array_combinations().filter_map(|[a, b]| self.pair(a, b));
            let candidates =
                pairings.min_set_by_key(|pairing| pairing.link == Link::Product).into_iter().map(|pairing| {
                    tried.entry(pairing.left.set | pairing.right.set).or_insert_with(|| self.make(&pairing)).clone()
                });
            let best = candidates.min_by(|a, b| a.estimate.rows.total_cmp(&b.estimate.rows));
            let best = best.expect("the order as written is always possible");
            trees.retain(|tree| tree.set & best.set == 0);
            trees.push(best);
        }
        trees
    }

    /// The best order that uses no link worse than `worst`. Bits of a subset stand for the trees, not for relations.
    fn exhaust(&self, trees: &[Rc<Tree>], worst: Link) -> Option<Rc<Tree>> {
        let mut best: Vec<Option<Rc<Tree>>> = vec![None];
        for subset in 1..1usize << trees.len() {
            if subset.is_power_of_two() {
                best.push(Some(trees[subset.trailing_zeros() as usize].clone()));
                continue;
            }
            let others = subset & (subset - 1);
            let mut cheapest: Option<Pairing> = None;
            let mut part = others;
            while part != 0 {
                if let (Some(a), Some(b)) = (&best[subset ^ part], &best[part])
                    && let Some(pairing) = self.pair(a, b).filter(|pairing| pairing.link <= worst)
                    && cheapest.as_ref().is_none_or(|cheapest| pairing.cost < cheapest.cost)
                {
                    cheapest = Some(pairing);
                }
                part = (part - 1) & others;
            }
            let tree = cheapest.map(|pairing| self.make(&pairing));
            best.push(tree);
        }
        best.pop().flatten()
    }

    fn build(&self, tree: &Tree) -> Plan {
        let Some((left, right)) = &tree.sides else {
            return self.graph.relations[tree.set.trailing_zeros() as usize].plan.clone();
        };
        let step = self.graph.step(left.set, right.set, &self.rows);
        filter(join(self.build(left), self.build(right), step.kind, step.condition), step.after)
    }
}
