//! `AND`, `OR`, `CASE` and `COALESCE`, whose later arguments count only for the rows that are still undecided.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use favilla_common::Result;
use favilla_common::stack::grow;
use favilla_plan::Kind;

use super::Frame;
use crate::Datum;
use crate::arrays::{self, Piece};

/// A cheap node runs on the whole batch unless fewer than one row in this many needs it.
const SPARSE: usize = 16;

impl Frame<'_> {
    /// The values of a node for some rows, with no error from the others.
    pub(super) fn evaluate_where(&self, id: usize, rows: &BooleanBuffer) -> Result<Piece> {
        let (node, count) = (&self.nodes[id], rows.count_set_bits());
        let piece = |values, dense| Piece { rows: rows.clone(), values, dense };
        if count == self.rows {
            return Ok(piece(self.evaluate(id)?, false));
        }
        if (node.args.is_empty() || count * SPARSE >= self.rows)
            && node.cheap
            && let Ok(values) = self.evaluate(id)
        {
            return Ok(piece(values, false));
        }
        Ok(piece(self.child(&arrays::positions(rows)).evaluate(id)?, true))
    }

    /// Those of `rows` for which a predicate is true. NULL counts as false, which decides more rows early.
    pub(super) fn select(&self, id: usize, rows: &BooleanBuffer) -> Result<BooleanBuffer> {
        let node = &self.nodes[id];
        match node.expr.kind() {
            _ if is_empty(rows) => Ok(rows.clone()),
            Kind::And => grow(|| node.args.iter().try_fold(rows.clone(), |live, term| self.select(*term, &live))),
            Kind::Or => {
                let reject = |live: BooleanBuffer, term: &usize| self.select(*term, &live).map(|hits| &live ^ &hits);
                Ok(rows ^ &grow(|| node.args.iter().try_fold(rows.clone(), reject))?)
            }
            _ => Ok(rows_with(&self.evaluate_where(id, rows)?, true)),
        }
    }

    /// `OR` if `decisive` is true, else `AND`.
    pub(super) fn connect(&self, terms: &[usize], decisive: bool) -> Result<Datum> {
        self.decide(terms, BooleanBuffer::new_set(self.rows), decisive, &|term, live| self.evaluate_where(term, live))
    }

    /// Tests the terms in turn, each on the `live` rows for which none has yet been `decisive`.
    pub(super) fn decide(
        &self,
        terms: &[usize],
        mut live: BooleanBuffer,
        decisive: bool,
        test: &dyn Fn(usize, &BooleanBuffer) -> Result<Piece>,
    ) -> Result<Datum> {
        let mut unknown = None::<BooleanBuffer>;
        for term in terms {
            if is_empty(&live) {
                break;
            }
            let piece = test(*term, &live)?;
            live = &live ^ &rows_with(&piece, decisive);
            if let Some(nulls) = piece.nulls() {
                unknown = Some(unknown.map_or_else(|| nulls.clone(), |unknown| &unknown | &nulls));
            }
        }
        let nulls = unknown.map(|unknown| NullBuffer::new(!&(&unknown & &live)));
        Ok(Datum::Array(Arc::new(BooleanArray::new(if decisive { !&live } else { live }, nulls))))
    }

    pub(super) fn case(&self, args: &[usize]) -> Result<Datum> {
        let (mut live, mut pieces) = (BooleanBuffer::new_set(self.rows), vec![]);
        for branch in args.chunks(2) {
            let (taken, result) = match *branch {
                [condition, result] => (self.select(condition, &live)?, result),
                _ => (live.clone(), branch[0]),
            };
            if !is_empty(&taken) {
                pieces.push(self.evaluate_where(result, &taken)?);
                live = &live ^ &taken;
            }
        }
        self.assemble(pieces)
    }

    pub(super) fn coalesce(&self, args: &[usize]) -> Result<Datum> {
        let (mut live, mut pieces) = (BooleanBuffer::new_set(self.rows), vec![]);
        for arg in args {
            let piece = self.evaluate_where(*arg, &live)?;
            let missing = piece.nulls().filter(|nulls| !is_empty(nulls));
            pieces.push(piece);
            let Some(missing) = missing else { break };
            live = missing;
        }
        self.assemble(pieces)
    }

    fn assemble(&self, pieces: Vec<Piece>) -> Result<Datum> {
        match pieces.last() {
            Some(last) if last.rows.count_set_bits() == self.rows => Ok(last.values.clone()),
            _ => arrays::merge(&pieces, self.rows).map(Datum::Array),
        }
    }
}

fn is_empty(rows: &BooleanBuffer) -> bool {
    rows.set_indices().next().is_none()
}

/// The rows of a boolean piece that have this value, and so are not NULL.
fn rows_with(piece: &Piece, value: bool) -> BooleanBuffer {
    let (bits, nulls) = piece.values.inner().as_boolean().clone().into_parts();
    let bits = if value { bits } else { !&bits };
    piece.spread(&nulls.map_or_else(|| bits.clone(), |nulls| &bits & nulls.inner()))
}
