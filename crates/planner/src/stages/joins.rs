//! Revises joins from the real sizes of their sides.
//!
//! The build side runs first. If it turns out small the probe side is never shuffled, and otherwise its keys may still
//! filter the probe side's scans.

use std::collections::HashSet;

use favilla_common::settings::SHUFFLE_PARTITIONS;
use favilla_operators::join::JoinSpec;
use favilla_shuffle::Size;
use itertools::Itertools;

use super::{Links, StagedPlan};
use crate::physical::{Exchange, FilterSource, NodeId, Operator, Sizing};
use crate::planning::{Broadcasting, arrange, weight};
use crate::settings::{ADAPTIVE_ENABLED, COALESCE_PARTITIONS};

/// The sides of a shuffled join change places if the build side's largest partition is this many times the other's.
const FLIP_RATIO: f64 = 2.0;

impl StagedPlan {
    /// The build sides that must be known before the stage of `exchange`, with the operators `inside`, can start.
    pub(super) fn awaited_builds(&self, exchange: NodeId, inside: &[NodeId], links: &Links) -> Vec<NodeId> {
        let is_own_join = |&join: &NodeId| {
            self.sides(join).is_some_and(|(probe, _)| probe == exchange) && self.may_skip_shuffle(join, links)
        };
        let own = links.readers.get(&exchange).copied().filter(is_own_join);
        let filtering = self.outside_filters(inside, links).into_iter().map(|(join, _)| join);
        own.into_iter().chain(filtering).filter_map(|join| Some(self.sides(join)?.1)).collect()
    }

    /// The selective filters that the scans `inside` a stage take from joins in later stages.
    pub(super) fn outside_filters(&self, inside: &[NodeId], links: &Links) -> Vec<(NodeId, Vec<FilterSource>)> {
        let mut wanted = HashSet::new();
        for &id in inside {
            if let Operator::Scan { runtime_filters, .. } = &self.nodes[id].operator {
                wanted.extend(runtime_filters.iter().map(|filter| filter.id));
            }
        }
        let joins = wanted.iter().filter_map(|id| links.filter_joins.get(id).copied()).sorted().dedup();
        let filters_of = |join: NodeId| {
            let Operator::Join { runtime_filters, .. } = &self.nodes[join].operator else { return None };
            let useful = |filter: &&FilterSource| filter.selective && wanted.contains(&filter.id);
            let filters = runtime_filters.iter().filter(useful).cloned().collect_vec();
            (!filters.is_empty()).then_some((join, filters))
        };
        joins.filter(|join| !inside.contains(join)).filter_map(filters_of).collect()
    }

    /// Whether each executor may read all of a join's build side for its keys.
    pub(super) fn is_worth_filtering(&self, join: NodeId) -> bool {
        let Operator::Join { probe_weight, .. } = self.nodes[join].operator else { return false };
        // A side that is no exchange is tiny.
        let size = self.sides(join).and_then(|(_, build)| self.size_of(build));
        size.is_none_or(|size| self.broadcasting().beats_shuffling(weight_of(size), probe_weight))
    }

    /// Called when either side of `join` has been written.
    pub(super) fn revise_join(&mut self, join: NodeId, links: &Links) {
        let Some((probe, build)) = self.sides(join).filter(|_| self.config.get(ADAPTIVE_ENABLED)) else { return };
        let Operator::Join { ref spec, broadcast, hinted, probe_weight, .. } = self.nodes[join].operator else {
            return;
        };
        let (Some(build_size), spec) = (self.size_of(build), spec.clone()) else { return };
        let (rules, is_free) = (self.broadcasting(), self.is_free(join, links));
        let (rows, bytes) = (build_size.rows as f64, build_size.memory_bytes as f64);
        if broadcast {
            let can_shuffle = is_free && !spec.keys.is_empty() && self.nodes[probe].partitions > 1;
            if can_shuffle && self.exchange(build).is_some_and(is_broadcast) && rules.is_far_too_large(rows, bytes) {
                self.shuffle_both(join, &spec, probe, build);
            }
            return;
        } else if hinted {
            return;
        }
        let Some(probe_size) = self.size_of(probe) else {
            if self.may_skip_shuffle(join, links) && rules.suits(rows, bytes, probe_weight) {
                self.set_join(join, spec, true, self.nodes[probe].inputs[0], build);
            }
            return;
        };
        // Both sides are shuffled already, so only a small table gains anything.
        let can_broadcast = |spec: &JoinSpec, size: Size| {
            is_free && !spec.outputs_after_probing() && rules.suits(size.rows as f64, size.memory_bytes as f64, 0.0)
        };
        let flipped = spec.flipped();
        if can_broadcast(&spec, build_size) {
            self.set_join(join, spec, true, probe, build);
        } else if can_broadcast(&flipped, probe_size) {
            self.set_join(join, flipped, true, build, probe);
        } else if self.largest_partition(build) > FLIP_RATIO * self.largest_partition(probe) {
            self.set_join(join, flipped, false, build, probe);
        }
    }

    /// Whether nothing in its stage relies on how the rows of `id` are spread.
    pub(super) fn is_free(&self, id: NodeId, links: &Links) -> bool {
        let upwards = std::iter::successors(Some(id), |id| links.readers.get(id).copied());
        upwards.take_while(|&id| self.exchange(id).is_none()).all(|id| !self.nodes[id].pinned)
    }

    /// Whether a small build side would spare the probe side its shuffle.
    fn may_skip_shuffle(&self, join: NodeId, links: &Links) -> bool {
        let Operator::Join { spec, broadcast: false, hinted: false, .. } = &self.nodes[join].operator else {
            return false;
        };
        let is_shuffled = |id| matches!(self.exchange(id), Some(Exchange::Hash { .. }));
        self.sides(join).is_some_and(|(probe, build)| {
            is_shuffled(probe) && is_shuffled(build) && !self.nodes[probe].pinned && !self.started.contains(&probe)
        }) && !spec.outputs_after_probing()
            && self.config.get(ADAPTIVE_ENABLED)
            && self.broadcasting().suits(0.0, 0.0, 0.0)
            && self.is_free(join, links)
    }

    fn shuffle_both(&mut self, join: NodeId, spec: &JoinSpec, probe: NodeId, build: NodeId) {
        // It was written just as that is, and one task can now read what each one wrote.
        self.nodes[build].operator = Operator::Exchange(Exchange::Reused);
        let buckets = self.config.get(SHUFFLE_PARTITIONS).get();
        let (probe_keys, build_keys) = spec.keys.iter().map(|key| (key.probe.clone(), key.build.clone())).unzip();
        let [probe, build] = [(probe, probe_keys), (build, build_keys)].map(|(side, keys)| {
            let exchange = self.above(side, Operator::Exchange(Exchange::Hash { keys, buckets }), buckets);
            if self.config.get(COALESCE_PARTITIONS) {
                self.nodes[exchange].sizing = Sizing::Visible;
            }
            exchange
        });
        self.set_join(join, spec.clone(), false, probe, build);
    }

    fn set_join(&mut self, join: NodeId, new: JoinSpec, is_broadcast: bool, probe: NodeId, build: NodeId) {
        self.nodes[join].inputs = <[_; 2]>::from(arrange(new.build, probe, build)).into();
        if let Operator::Join { spec, broadcast, runtime_filters, .. } = &mut self.nodes[join].operator {
            if new.build != spec.build {
                runtime_filters.clear();
            }
            (*spec, *broadcast) = (new, is_broadcast);
        }
    }

    fn size_of(&self, exchange: NodeId) -> Option<Size> {
        Some(self.written.get(&exchange)?.total())
    }

    fn largest_partition(&self, exchange: NodeId) -> f64 {
        self.partition_sizes(exchange).into_iter().map(weight_of).fold(0.0, f64::max)
    }

    fn broadcasting(&self) -> Broadcasting {
        Broadcasting::adaptive(&self.config, self.cluster)
    }
}

fn is_broadcast(exchange: &Exchange) -> bool {
    matches!(exchange, Exchange::Broadcast)
}

fn weight_of(size: Size) -> f64 {
    weight(size.rows as f64, size.memory_bytes as f64)
}
