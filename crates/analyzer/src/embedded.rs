//! Lets a command build further queries on rows that it has analyzed.

use favilla_plan::Plan;
use favilla_plan::unresolved::{Relation, RelationKind};

use crate::Analyzed;
use crate::scope::Scope;

impl Analyzed {
    /// The same names over another plan with the same output columns.
    pub fn with_plan(&self, plan: Plan) -> Self {
        let scope = Scope::new(self.resolved.attributes().clone(), vec![]);
        Self { resolved: self.resolved.above(plan.clone(), scope, None).into(), plan }
    }

    /// A relation that always means these rows.
    pub fn relation(&self) -> Relation {
        let relation = RelationKind::Pinned(RelationKind::OneRow.into()).into();
        crate::analyzer::remember(&relation, 0, self.resolved.clone());
        relation
    }
}
