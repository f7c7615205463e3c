//! Finds the column that `df["c"]` means.
//!
//! The client sends the name and the id of the DataFrame. The name is resolved in that DataFrame, and the column is
//! followed up to the relation that uses it. Start reading at [`trace`].

use std::collections::HashMap;
use std::sync::Arc;

use favilla_common::Result;
use favilla_common::stack::grow;
use favilla_plan::ColumnId;
use favilla_plan::unresolved::PlanId;

use crate::resolved::{Parts, Resolved};

/// The id that a relation gives to each column of an input, where the two differ.
pub type Renumbering = Option<Arc<HashMap<ColumnId, ColumnId>>>;

#[derive(Clone, Default)]
pub struct Lineage {
    pub plan_id: Option<PlanId>,
    pub inputs: Vec<(Resolved, Renumbering)>,
    /// The lowest and highest id here and below, which spare most searches most of the tree.
    bounds: Option<(PlanId, PlanId)>,
}

impl Lineage {
    pub fn over(inputs: impl IntoIterator<Item = (Resolved, Renumbering)>) -> Self {
        let inputs: Vec<_> = inputs.into_iter().collect();
        let bounds = inputs.iter().filter_map(|(input, _)| input.lineage.bounds).reduce(span);
        Self { plan_id: None, inputs, bounds }
    }

    pub fn identify(&mut self, plan_id: PlanId) {
        self.plan_id = Some(plan_id);
        self.bounds = self.bounds.into_iter().chain([(plan_id, plan_id)]).reduce(span);
    }
}

fn span(a: (PlanId, PlanId), b: (PlanId, PlanId)) -> (PlanId, PlanId) {
    (a.0.min(b.0), a.1.max(b.1))
}

#[derive(Clone)]
pub enum Trace {
    /// The DataFrame is not part of the relation.
    Absent,
    /// It is, but its columns do not reach the top.
    Lost,
    /// Both sides of a join hold it, equally near.
    Ambiguous,
    /// The ids at the top, which a projection may since have dropped.
    Columns(Vec<ColumnId>),
}

/// Follows the columns that `pick` chooses from the DataFrame `target` up to `relation`.
pub fn trace(
    relation: &Resolved,
    target: PlanId,
    pick: &mut dyn FnMut(&Resolved) -> Result<Vec<ColumnId>>,
) -> Result<Trace> {
    Search { target, pick, joins: HashMap::new() }.visit(relation)
}

struct Search<'a> {
    target: PlanId,
    pick: &'a mut dyn FnMut(&Resolved) -> Result<Vec<ColumnId>>,
    /// Self-joins make the tree a graph, whose paths can be exponentially many.
    joins: HashMap<*const Parts, Trace>,
}

impl Search<'_> {
    fn visit(&mut self, relation: &Resolved) -> Result<Trace> {
        let lineage = &relation.lineage;
        if lineage.plan_id == Some(self.target) {
            return (self.pick)(relation).map(Trace::Columns);
        }
        if !lineage.bounds.is_some_and(|(low, high)| (low..=high).contains(&self.target)) {
            return Ok(Trace::Absent);
        }
        if let [input] = &lineage.inputs[..] {
            return self.follow(relation, input);
        }
        if let Some(known) = self.joins.get(&relation.address()) {
            return Ok(known.clone());
        }
        let trace = self.choose_side(relation)?;
        self.joins.insert(relation.address(), trace.clone());
        Ok(trace)
    }

    /// A column without a new id is lost, unless the relation lets dropped columns be brought back.
    fn follow(&mut self, relation: &Resolved, (input, renumbering): &(Resolved, Renumbering)) -> Result<Trace> {
        Ok(match (grow(|| self.visit(input))?, renumbering) {
            (Trace::Columns(ids), Some(renumbering)) => {
                let new_id = |id| renumbering.get(id).or(relation.below.is_some().then_some(id)).copied();
                ids.iter().map(new_id).collect::<Option<_>>().map_or(Trace::Lost, Trace::Columns)
            }
            (trace, _) => trace,
        })
    }

    /// A side that is the DataFrame itself wins over one derived from it, and then a visible column over a hidden one.
    fn choose_side(&mut self, join: &Resolved) -> Result<Trace> {
        let mut best = (0, Trace::Absent);
        for input in &join.lineage.inputs {
            let direct = 4 * u8::from(input.0.lineage.plan_id == Some(self.target));
            let (rank, trace) = match self.follow(join, input)? {
                Trace::Absent => continue,
                Trace::Columns(ids) if ids.iter().all(|id| join.scope.by_id(*id).is_some()) => {
                    let hidden = join.scope.hidden.iter().any(|attribute| ids.contains(&attribute.column.id));
                    (direct + if hidden { 2 } else { 3 }, Trace::Columns(ids))
                }
                Trace::Ambiguous => (2, Trace::Ambiguous),
                Trace::Columns(_) | Trace::Lost => (1, Trace::Lost),
            };
            if rank > best.0 {
                best = (rank, trace);
            } else if rank == best.0 && rank > 1 {
                best.1 = Trace::Ambiguous;
            }
        }
        Ok(best.1)
    }
}
