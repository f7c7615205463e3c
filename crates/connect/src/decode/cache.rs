//! The calls that cache a DataFrame.

use favilla_common::Result;
use favilla_engine::Analyzed;
use favilla_plan::StorageLevel;
use favilla_proto as proto;
use favilla_proto::analyze_plan_request::{GetStorageLevel, Persist, Unpersist};
use favilla_proto::relation::RelType;

use super::{Decoder, frame_id, required};
use crate::stored::{StoredPlan, pinned};

pub fn level(given: Option<proto::StorageLevel>) -> StorageLevel {
    given.map_or(StorageLevel::MEMORY_AND_DISK, |level| StorageLevel {
        disk: level.use_disk,
        memory: level.use_memory,
        off_heap: level.use_off_heap,
        deserialized: level.deserialized,
        replication: level.replication,
    })
}

impl Decoder<'_> {
    pub fn persist(&mut self, call: Persist) -> Result<()> {
        let message = required(call.relation, "the DataFrame to cache")?;
        let relation = pinned(self.relation(message.clone())?);
        self.context.persist(&self.context.analyze(&relation)?, level(call.storage_level))?;
        if !matches!(message.rel_type, Some(RelType::CachedRemoteRelation(_))) {
            self.client.stored.add_cached(message, StoredPlan { relation, observed: self.observations.seen.clone() });
        }
        Ok(())
    }

    pub fn unpersist(&mut self, call: Unpersist) -> Result<()> {
        let frame = call.relation.as_ref().and_then(frame_id);
        self.context.unpersist(&self.cached_frame(call.relation)?, false)?;
        if frame.is_some() {
            self.client.stored.remove_cached(frame);
        }
        Ok(())
    }

    pub fn storage_level(&mut self, call: GetStorageLevel) -> Result<proto::StorageLevel> {
        let level = self.context.storage_level(&self.cached_frame(call.relation)?)?;
        let StorageLevel { disk, memory, off_heap, deserialized, replication } = level;
        Ok(proto::StorageLevel {
            use_disk: disk,
            use_memory: memory,
            use_off_heap: off_heap,
            deserialized,
            replication,
        })
    }

    /// The rows last until the client releases the plan that the result names.
    pub fn checkpoint(&mut self, call: proto::CheckpointCommand) -> Result<proto::CheckpointCommandResult> {
        let level =
            if call.local { level(call.storage_level) } else { StorageLevel { disk: true, ..StorageLevel::NONE } };
        let relation = self.context.checkpoint(&self.cached_frame(call.relation)?, level, call.eager)?;
        let relation_id = uuid::Uuid::new_v4().to_string();
        self.client.stored.insert(relation_id.clone(), StoredPlan { relation, observed: vec![] });
        Ok(proto::CheckpointCommandResult { relation: Some(proto::CachedRemoteRelation { relation_id }) })
    }

    fn cached_frame(&mut self, relation: Option<proto::Relation>) -> Result<Analyzed> {
        self.analyze(required(relation, "the DataFrame to cache")?)
    }
}
