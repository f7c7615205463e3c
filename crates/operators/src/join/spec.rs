//! A join as the plan states it.

use favilla_plan::{Expr, JoinKind, Side};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JoinSpec {
    pub kind: JoinKind,
    pub build: Side,
    pub keys: Vec<JoinKey>,
    /// The rest of the condition.
    pub residual: Option<Expr>,
    pub keeps: Keeps,
}

/// What the plan knows about the probe side's rows, and so about the join's. Keeping it costs only a join that spills.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Keeps {
    Nothing,
    Partitions,
    /// The partitions too.
    Order,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JoinKey {
    pub probe: Expr,
    pub build: Expr,
    pub null_safe: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Existence {
    Semi,
    Anti,
    Mark,
}

/// What a join outputs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    Pairs { all_probe: bool, all_build: bool },
    ProbeRows(Existence),
    BuildRows(Existence),
}

impl JoinSpec {
    pub(super) fn wanted(&self) -> Wanted {
        let builds_left = self.build == Side::Left;
        let left_rows = if builds_left { Wanted::BuildRows } else { Wanted::ProbeRows };
        match self.kind {
            JoinKind::Inner => Wanted::Pairs { all_probe: false, all_build: false },
            JoinKind::Left => Wanted::Pairs { all_probe: !builds_left, all_build: builds_left },
            JoinKind::Right => Wanted::Pairs { all_probe: builds_left, all_build: !builds_left },
            JoinKind::Full => Wanted::Pairs { all_probe: true, all_build: true },
            JoinKind::Semi => left_rows(Existence::Semi),
            JoinKind::Anti => left_rows(Existence::Anti),
            JoinKind::Mark(_) => left_rows(Existence::Mark),
        }
    }

    /// Whether a probe row without a partner has no effect on the result.
    pub fn ignores_unmatched_probe_rows(&self) -> bool {
        matches!(
            self.wanted(),
            Wanted::Pairs { all_probe: false, .. } | Wanted::ProbeRows(Existence::Semi) | Wanted::BuildRows(_)
        )
    }

    /// Whether some of the output is known only after every probe row has been seen.
    pub fn outputs_after_probing(&self) -> bool {
        matches!(self.wanted(), Wanted::Pairs { all_build: true, .. } | Wanted::BuildRows(_))
    }

    /// The same join, with its table built from the other side.
    pub fn flipped(&self) -> Self {
        let key = |key: &JoinKey| JoinKey { probe: key.build.clone(), build: key.probe.clone(), ..*key };
        let build = if self.build == Side::Left { Side::Right } else { Side::Left };
        Self { build, keys: self.keys.iter().map(key).collect(), keeps: Keeps::Nothing, ..self.clone() }
    }

    /// The number of partitions that [`super::Join::broadcast`] gives.
    pub fn broadcast_partitions(&self, probe_partitions: usize) -> usize {
        let has_tail = probe_partitions > 1 && matches!(self.wanted(), Wanted::Pairs { all_build: true, .. });
        probe_partitions + usize::from(has_tail)
    }
}
