//! The cached rows of the local backend.

use std::collections::HashMap;
use std::sync::Arc;

use favilla_common::{Config, Result};
use favilla_events::Cached;
use favilla_operators::Pipeline;
use favilla_operators::batches::schema_of;
use favilla_operators::tasks::Query;
use favilla_plan::{CachedRows, StorageLevel};
use favilla_sources::ScanContext;
use favilla_sources::cached::{Filling, Partition, Selection, Shelf, Summary};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use tokio::sync::OnceCell;

use crate::PhysicalPlan;
use crate::lowering::lower;
use crate::physical::{Exchange, NodeId, Operator, PhysicalNode};

struct Kept {
    partitions: Vec<Arc<Partition>>,
    /// What computes a dropped partition again. Without it they go to disk, whatever their level.
    source: Option<(PhysicalPlan, Config)>,
    _reported: Option<Cached>,
}

/// Computes all the partitions of `rows`, which are those of `plan`.
pub(crate) async fn keep(
    rows: Pipeline,
    plan: &PhysicalPlan,
    level: StorageLevel,
    config: &Config,
    query: &Arc<Query>,
) -> Result<CachedRows> {
    let source = (!level.disk && plan.is_repeatable()).then(|| (plan.clone(), config.clone()));
    let shelf = Shelf::new(level.memory, source.is_none().then(|| query.disk.clone()));
    let (count, rows) = (rows.partitions, rows.rebatched());
    let fill = move |partition| {
        let push = |mut filling: Filling, batch| async { filling.push(batch).map(|()| filling) };
        rows.open(partition).try_fold(shelf.fill(), push).map_ok(|filling| filling.finish())
    };
    let (partitions, summaries): (_, Vec<_>) = query.run_stage("cache", count, fill).await?.into_iter().unzip();
    let _reported = query.report.as_ref().map(|report| report.job().cache(Summary::report(&summaries, level)));
    let place = Box::new(Arc::new(Kept { partitions, source, _reported }));
    Ok(CachedRows { partitions: count, statistics: Summary::statistics(&summaries), growth: 1.0, place })
}

/// The rows of each node of `plan` that reads the cache.
pub(crate) fn readers(plan: &PhysicalPlan, scans: &ScanContext, query: &Arc<Query>) -> HashMap<NodeId, Pipeline> {
    let reader = |(id, node): (NodeId, &PhysicalNode)| {
        let Operator::Exchange(Exchange::Cached { rows, selection }) = &node.operator else { return None };
        let kept: &Arc<Kept> = rows.as_ref()?.place.downcast_ref()?;
        Some((id, kept.clone().read(selection.clone().into(), scans.clone(), query.clone())))
    };
    plan.nodes.iter().enumerate().filter_map(reader).collect()
}

impl Kept {
    fn read(self: Arc<Self>, selection: Arc<Selection>, scans: ScanContext, query: Arc<Query>) -> Pipeline {
        let (schema, lowered) = (schema_of(&selection.output()), Arc::new(OnceCell::new()));
        Pipeline::new(schema.clone(), self.partitions.len(), move |partition| {
            let (kept, lowered, scans, query) = (self.clone(), lowered.clone(), scans.clone(), query.clone());
            let again = async move {
                let (plan, config) = kept.source.as_ref().expect("only a partition with a source is dropped");
                let rows =
                    lowered.get_or_try_init(|| lower(plan, config, scans, &query, HashMap::new(), false)).await?;
                Ok(rows.clone().rebatched().open(partition))
            };
            self.partitions[partition].read(&selection, &schema, || again.try_flatten_stream().boxed())
        })
    }
}
