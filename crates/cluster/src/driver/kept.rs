//! Cached rows on a cluster. They are the output of a stage that outlives its query, so what is lost is computed again.

use std::sync::Arc;

use favilla_common::errors::{cancelled, internal};
use favilla_common::{Config, Result};
use favilla_events::Cached;
use favilla_plan::{CachedRows, StorageLevel};
use favilla_planner::stages::Written;
use favilla_planner::{PhysicalPlan, QueryControl};
use favilla_shuffle::MapOutput;
use favilla_sources::cached::Summary;

use super::ClusterBackend;
use super::query::Query;
use super::stage::Stage;

pub(super) struct Kept {
    pub stage: Arc<Stage>,
    maps: Vec<MapOutput>,
    _reported: Cached,
}

impl Kept {
    pub fn new(stage: Arc<Stage>, written: Written, level: StorageLevel) -> Self {
        let _reported = stage.query.job.cache(Summary::report(&stage.summaries(), level));
        Self { stage, maps: written.maps, _reported }
    }

    pub fn of(rows: &CachedRows) -> Result<&Self> {
        rows.place.downcast_ref().ok_or_else(|| internal("Cached rows are not on the cluster"))
    }

    pub fn written(&self) -> Written {
        Written { maps: self.maps.clone(), samples: vec![] }
    }
}

impl ClusterBackend {
    /// Runs the plan, and leaves each partition with the executor that computed it.
    pub async fn keep(
        &self,
        plan: &PhysicalPlan,
        level: StorageLevel,
        config: &Config,
        control: QueryControl,
    ) -> Result<CachedRows> {
        // Later queries run its lost tasks, whatever has become of this request.
        let lasting = QueryControl { cancellation: Default::default(), ..control.clone() };
        let query = Query::new(&self.driver, control.request("cache"), plan, config, lasting);
        let work = async move { query.end(control.unless_cancelled(query.keep(level)).await) };
        let kept = self.threads.spawn(work).await.unwrap_or_else(|_| Err(cancelled()))?;
        let statistics = Summary::statistics(&kept.stage.summaries());
        Ok(CachedRows {
            partitions: kept.maps.len(),
            statistics,
            growth: kept.stage.growth().rows,
            place: Box::new(kept),
        })
    }

    /// False once a part was lost and could not be computed again as it was.
    pub fn still_has(rows: &CachedRows) -> bool {
        Kept::of(rows).is_ok_and(|kept| !kept.stage.has_failed())
    }
}
