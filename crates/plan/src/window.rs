//! Sort orders and window frames, over either kind of expression.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SortOrder {
    pub descending: bool,
    pub nulls_first: bool,
}

impl SortOrder {
    pub const ASCENDING: Self = Self { descending: false, nulls_first: true };
    pub const DESCENDING: Self = Self { descending: true, nulls_first: false };
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SortKey<E = crate::Expr> {
    pub expr: E,
    pub order: SortOrder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameUnit {
    Rows,
    Range,
}

/// The rows that a window function sees.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame<E = crate::Expr> {
    pub unit: FrameUnit,
    pub start: FrameBound<E>,
    pub end: FrameBound<E>,
}

/// Once resolved, an offset is a `bigint` literal in a row frame. In a range frame it is an expression over the current
/// row, of the sort key's type, that gives the key's value at the bound (`key - 3` for `3 PRECEDING` ascending).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FrameBound<E = crate::Expr> {
    UnboundedPreceding,
    Preceding(E),
    CurrentRow,
    Following(E),
    UnboundedFollowing,
}

impl<E> FrameBound<E> {
    pub fn offset(&self) -> Option<&E> {
        if let Self::Preceding(offset) | Self::Following(offset) = self { Some(offset) } else { None }
    }

    pub fn offset_mut(&mut self) -> Option<&mut E> {
        if let Self::Preceding(offset) | Self::Following(offset) = self { Some(offset) } else { None }
    }
}
