//! The result of analyzing one relation: a plan, the names of its columns, and what later rules need to look back at.
//!
//! The plan outputs every column of the scope, in any order, and maybe others. [`Resolved::exact_plan`] trims it.

use std::collections::{HashMap, HashSet};
use std::ops::Deref;
use std::sync::Arc;

use favilla_common::stack::grow;
use favilla_plan::unresolved::PlanId;
use favilla_plan::{Column, ColumnId, JoinStrategy, Named, Plan, Shared};

use crate::lineage::{Lineage, Renumbering};
use crate::scope::{Attribute, Attributes, Scope};
use crate::select::Select;

#[derive(Clone)]
pub struct Resolved(Arc<Parts>);

#[derive(Clone)]
pub struct Parts {
    pub plan: Plan,
    pub scope: Arc<Scope>,
    pub lineage: Lineage,
    /// The input, if a filter or a sort above may use the columns of it that this relation dropped.
    pub below: Option<Resolved>,
    /// The select list that made this, which `HAVING`, `QUALIFY` and `ORDER BY` add to.
    pub select: Option<Arc<Select>>,
    /// How the nearest join above should treat this side.
    pub hint: Option<JoinStrategy>,
}

/// The number of operators from which a plan that is used again is shared instead of copied.
const LARGE_PLAN: usize = 64;

impl Parts {
    pub fn new(plan: Plan, scope: Scope, lineage: Lineage) -> Self {
        Self { plan, scope: Arc::new(scope), lineage, below: None, select: None, hint: None }
    }
}

impl From<Parts> for Resolved {
    fn from(parts: Parts) -> Self {
        Self(Arc::new(parts))
    }
}

impl Deref for Resolved {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Drop for Resolved {
    fn drop(&mut self) {
        if let Some(parts) = Arc::get_mut(&mut self.0) {
            grow(|| (parts.lineage, parts.below, parts.select) = Default::default());
        }
    }
}

impl Resolved {
    pub fn leaf(plan: Plan, attributes: Attributes) -> Self {
        Parts::new(plan, Scope::new(attributes, vec![]), Lineage::default()).into()
    }

    /// A leaf whose names are those of the plan's columns.
    pub fn of(plan: Plan) -> Self {
        let attributes = plan.output().iter().map(Attribute::of).collect();
        Self::leaf(plan, attributes)
    }

    pub fn one_row() -> Self {
        Self::of(Plan::one_row())
    }

    pub fn attributes(&self) -> &Attributes {
        &self.scope.visible
    }

    pub fn address(&self) -> *const Parts {
        Arc::as_ptr(&self.0)
    }

    pub fn parts(&self) -> Parts {
        Parts::clone(self)
    }

    /// A relation over this one that hides what this one dropped.
    pub fn above(&self, plan: Plan, scope: Scope, renumbering: Renumbering) -> Parts {
        Parts { hint: self.hint, ..Parts::new(plan, scope, Lineage::over([(self.clone(), renumbering)])) }
    }

    /// A relation over this one with the same columns.
    pub fn with_plan(&self, plan: Plan) -> Parts {
        let lineage = Lineage::over([(self.clone(), None)]);
        Parts { plan, scope: self.scope.clone(), lineage, below: Some(self.clone()), select: None, hint: self.hint }
    }

    /// A projection of this relation. Each attribute is passed through, unless it is one of `computed`.
    pub fn projected(&self, attributes: Attributes, computed: Vec<Named>) -> Parts {
        let computed = computed.into_iter().map(|item| (item.column.id, item)).collect();
        let plan = project(self.plan.clone(), attributes.iter().chain(&self.scope.hidden), &computed);
        Parts { scope: Arc::new(Scope::new(attributes, self.scope.hidden.clone())), ..self.with_plan(plan) }
    }

    /// The plan with one output column for each visible attribute, in order.
    pub fn exact_plan(&self) -> Plan {
        if self.plan.output().iter().eq(self.attributes().iter().map(|attribute| &attribute.column)) {
            return self.plan.clone();
        }
        let mut seen = HashSet::new();
        let item = |attribute: &Arc<Attribute>| match seen.insert(attribute.column.id) {
            true => attribute.pass_through(),
            false => Named::new(attribute.name.clone(), attribute.expr.clone()),
        };
        self.plan.clone().project(self.attributes().iter().map(item).collect())
    }

    /// This relation as the DataFrame with the given id.
    pub fn identified(mut self, plan_id: Option<PlanId>) -> Self {
        let Some(plan_id) = plan_id else { return self };
        if self.lineage.plan_id.is_some_and(|own| own != plan_id) {
            self = Parts { lineage: Lineage::over([(self.clone(), None)]), ..self.parts() }.into();
        }
        Arc::make_mut(&mut self.0).lineage.identify(plan_id);
        self
    }

    pub fn is_large(&self) -> bool {
        self.plan.descendants().nth(LARGE_PLAN).is_some()
    }

    /// The same rows under column ids that nothing else uses. The plan must have no outer references.
    pub fn detached(&self) -> Self {
        let (plan, ids) = if self.is_large() { shared_use(&self.plan) } else { self.plan.renumbered() };
        self.renumbered(plan, ids)
    }

    /// This relation over a copy of its plan that has other column ids.
    pub fn renumbered(&self, plan: Plan, ids: HashMap<ColumnId, ColumnId>) -> Self {
        let scope = self.scope.map(|attribute| {
            attribute.with_column(Column { id: ids[&attribute.column.id], ..attribute.column.clone() })
        });
        Self::from(self.above(plan, scope, Some(Arc::new(ids)))).identified(self.lineage.plan_id)
    }
}

/// One more use of `plan`, and the id in it of each output column.
pub fn shared_use(plan: &Plan) -> (Plan, HashMap<ColumnId, ColumnId>) {
    let columns = plan.output().iter().map(Column::with_fresh_id).enumerate().collect();
    let shared = Plan::from(Shared { plan: plan.clone(), columns });
    let ids = plan.output().iter().zip(shared.output()).map(|(old, new)| (old.id, new.id)).collect();
    (shared, ids)
}

/// Projects `input` to each of the attributes once.
pub fn project<'a>(
    input: Plan,
    attributes: impl Iterator<Item = &'a Arc<Attribute>>,
    computed: &foldhash::HashMap<ColumnId, Named>,
) -> Plan {
    let mut seen = foldhash::HashSet::with_capacity_and_hasher(attributes.size_hint().0, Default::default());
    let mut items = Vec::with_capacity(attributes.size_hint().0);
    for attribute in attributes.filter(|attribute| seen.insert(attribute.column.id)) {
        items.push(computed.get(&attribute.column.id).cloned().unwrap_or_else(|| attribute.pass_through()));
    }
    input.project(items)
}
