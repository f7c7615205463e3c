//! Fills runtime filters for a scan that runs in an earlier stage than its join.

use std::sync::Arc;

use favilla_common::Result;
use favilla_common::layout::batch_schema;
use favilla_functions::TaskState;
use favilla_plan::{Column, Expr};
use futures::{StreamExt, TryFutureExt, TryStreamExt};

use super::table::{INDEX_BYTES_PER_ROW, index_of_some};
use super::{KeyRequest, NAME};
use crate::batches::{assemble, compact, concat, used_bytes};
use crate::memory::Reservation;
use crate::tasks::once;
use crate::{Bound, Pipeline, narrow};

/// `rows`, which start only once `requests` have been filled from the `keys` of all of `build`, if those fit.
pub fn after_indexing(
    rows: Pipeline,
    build: Pipeline,
    columns: &[Column],
    keys: &[Expr],
    requests: Vec<KeyRequest>,
) -> Result<Pipeline> {
    let (bound, schema) = (Bound::keys(keys, columns)?, batch_schema(keys.iter().map(Expr::data_type)));
    let indexed = once(async move {
        let (mut batches, mut parts) = (narrow::coalesce(build, 1).open(0), Vec::new());
        let (mut memory, mut kept_bytes) = (Reservation::new(NAME), 0);
        while let Some(batch) = batches.try_next().await? {
            let keys = assemble(&schema, Bound::evaluate_all(&bound, &batch, &TaskState::new(0))?, batch.num_rows())?;
            if !memory.try_grow(used_bytes(&keys) + INDEX_BYTES_PER_ROW * keys.num_rows()) {
                return Ok(None);
            }
            parts.push(compact(keys)?);
        }
        let all = concat(&schema, parts)?;
        for request in requests {
            let index = index_of_some(&request.keys, all.columns(), all.num_rows())?;
            kept_bytes += index.size();
            request.index.set(Arc::new(index)).ok();
        }
        memory.shrink_to(kept_bytes);
        Ok(Some(memory))
    });
    Ok(Pipeline::new(rows.schema.clone(), rows.partitions, move |partition| {
        let rows = rows.clone();
        indexed.clone().map_ok(move |_| rows.open(partition)).try_flatten_stream().boxed()
    }))
}
