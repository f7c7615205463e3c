//! Turns an unresolved relation into a typed plan, in one bottom-up pass.
//!
//! `relation` has a rule for each kind of relation, and `expr` for each kind of expression. `select` lowers select
//! lists, with their aggregates, windows and generators, to plain operators. There is no I/O here: see [`Host`].

mod analyzer;
mod correlation;
mod embedded;
mod errors;
mod expr;
mod host;
mod lineage;
mod python;
mod relation;
mod resolved;
pub mod routines;
mod scope;
mod select;
mod settings;
pub mod writing;

use favilla_common::{Config, Fields, Result};
use favilla_plan::Plan;
use favilla_plan::unresolved::Relation;

use crate::analyzer::Analyzer;
pub use crate::host::*;
use crate::resolved::Resolved;

/// A relation whose names and types are known.
#[derive(Clone)]
pub struct Analyzed {
    plan: Plan,
    resolved: Resolved,
}

impl Analyzed {
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// One field for each output column of the plan, with its metadata.
    pub fn schema(&self) -> Fields {
        self.resolved.attributes().iter().map(|attribute| attribute.field()).collect()
    }
}

pub fn analyze(relation: &Relation, config: &Config, host: &dyn Host) -> Result<Analyzed> {
    let resolved = Analyzer::new(config, host).relation(relation)?;
    Ok(Analyzed { plan: resolved.exact_plan(), resolved })
}
