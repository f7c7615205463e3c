//! Plans that the client has stored, so that it need not resend a long chain with each call.
//!
//! This is our one extension of the protocol. The client asks for the schema of a relation that is an `Any` of type
//! `favilla/store`, whose value is a `SubqueryAlias`: `input` is the plan and `alias` an id that the client chose.
//! With `favilla/store-quietly` the plan is not analyzed and the schema comes back empty. Later plans name it with a
//! `CachedRemoteRelation`. `RemoveCachedRemoteRelationCommand` takes several ids, joined by commas.
//!
//! A stored plan keeps its plan ids, and its first analysis is final, as a classic DataFrame's is.

use std::collections::HashMap;

use favilla_common::Result;
use favilla_plan::unresolved::{PlanId, Relation, RelationKind};
use favilla_proto as proto;
use parking_lot::Mutex;

use crate::decode::frame_id;
use crate::errors::invalid_request;
use crate::observed::Observed;

pub const STORE: &str = "favilla/store";
pub const STORE_QUIETLY: &str = "favilla/store-quietly";

#[derive(Default)]
pub struct StoredPlans {
    by_name: Mutex<HashMap<String, StoredPlan>>,
    /// The cached DataFrames that the client resends whole. Analyzed again, `uuid()` or `now()` would make another plan.
    cached: Mutex<HashMap<PlanId, (proto::Relation, StoredPlan)>>,
}

#[derive(Clone)]
pub struct StoredPlan {
    pub relation: Relation,
    /// The calls of `observe` in it, which each later run must answer.
    pub observed: Vec<Observed>,
}

pub fn pinned(relation: Relation) -> Relation {
    RelationKind::Pinned(relation).into()
}

impl StoredPlans {
    pub fn insert(&self, id: String, plan: StoredPlan) {
        self.by_name.lock().insert(id, plan);
    }

    pub fn get(&self, id: &str) -> Result<StoredPlan> {
        self.by_name
            .lock()
            .get(id)
            .cloned()
            .ok_or_else(|| invalid_request(format_args!("this session holds no plan {id}")))
    }

    pub fn add_cached(&self, message: proto::Relation, plan: StoredPlan) {
        self.cached.lock().extend(frame_id(&message).map(|id| (id, (message, plan))));
    }

    /// Two clients of one session may use the same id, so the whole message has to match.
    pub fn cached(&self, message: &proto::Relation) -> Option<StoredPlan> {
        self.cached.lock().get(&frame_id(message)?).filter(|(own, _)| own == message).map(|(_, plan)| plan.clone())
    }

    /// Of one DataFrame, or of all.
    pub fn remove_cached(&self, frame: Option<PlanId>) {
        self.cached.lock().retain(|id, _| frame.is_some_and(|frame| frame != *id));
    }

    pub fn remove(&self, ids: &str) {
        let mut plans = self.by_name.lock();
        ids.split(',').for_each(|id| drop(plans.remove(id)));
    }
}
