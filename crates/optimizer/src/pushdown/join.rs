//! Divides a join's condition, and the filter above it, between the join and its two sides.

use favilla_plan::{Expr, Join, JoinKind, Plan};
use itertools::Itertools;

use super::Pusher;
use super::facts::Bound;
use crate::construct::{all_of, filter, is_not_null};
use crate::expressions::booleans::as_condition;
use crate::properties::{ColumnSet, equal_columns, is_never_true, output_set, reads_only};

/// One input of a join, and the terms on their way to it.
struct Side<'a> {
    plan: &'a Plan,
    columns: ColumnSet,
    /// Whether the join gives rows with NULL in place of this side, which a filter above would not see made.
    is_padded: bool,
    /// Whether its rows appear without a match too, so that the join's condition must not remove them.
    is_preserved: bool,
    terms: Vec<Expr>,
}

impl Pusher<'_> {
    pub(super) fn push_into_join(&mut self, join: &Join, mut above: Vec<Expr>) -> Plan {
        let columns = [&join.left, &join.right].map(output_set);
        let kind = self.narrow_outer_join(&join.kind, &columns, &above);
        let mut own = self.terms_of(&join.condition);
        if kind == JoinKind::Inner {
            own.append(&mut above);
        }
        let [left_columns, right_columns] = columns;
        let left = Side {
            plan: &join.left,
            columns: left_columns,
            is_padded: matches!(kind, JoinKind::Right | JoinKind::Full),
            is_preserved: !matches!(kind, JoinKind::Inner | JoinKind::Semi | JoinKind::Right),
            terms: vec![],
        };
        let right = Side {
            plan: &join.right,
            columns: right_columns,
            is_padded: kind != JoinKind::Inner && kind != JoinKind::Right,
            is_preserved: matches!(kind, JoinKind::Right | JoinKind::Full),
            terms: vec![],
        };
        let mut sides = [left, right];
        for side in &mut sides {
            if !side.is_preserved {
                self.hand_down(&mut own, side);
            }
            if !side.is_padded {
                self.hand_down(&mut above, side);
            }
        }
        for (from, to) in [(0, 1), (1, 0)] {
            if !sides[to].is_preserved {
                let inferred = self.infer_join_filters(&sides[from], &sides[to], &own);
                let keys = self.padded_keys(&sides[to], &own);
                sides[to].terms.extend(inferred.into_iter().chain(keys));
            }
        }
        let [left, right] = sides.map(|side| self.push(side.plan, side.terms));
        filter(Join { left, right, kind, condition: all_of(own), ..*join }.into(), above)
    }

    fn hand_down(&self, terms: &mut Vec<Expr>, side: &mut Side) {
        let fits = |term: &Expr| term.is_deterministic() && reads_only(term, &side.columns);
        let mut moved = terms.extract_if(.., |term| fits(term)).collect_vec();
        let derived = terms.iter().filter_map(|term| self.derive_from_disjunction(term, &fits));
        moved.extend(derived.flat_map(|derived| self.terms_of(&derived)));
        side.terms.append(&mut moved);
    }

    /// A join need not make the padded rows that the filter above it removes.
    fn narrow_outer_join(&self, kind: &JoinKind, [left, right]: &[ColumnSet; 2], above: &[Expr]) -> JoinKind {
        if !matches!(kind, JoinKind::Left | JoinKind::Right | JoinKind::Full)
            || !self.context.allows("narrow_outer_join")
        {
            return kind.clone();
        }
        let survives = |padded: &ColumnSet| !above.iter().any(|term| self.rejects_nulls(term, padded));
        match (*kind != JoinKind::Right && survives(right), *kind != JoinKind::Left && survives(left)) {
            (true, true) => JoinKind::Full,
            (true, false) => JoinKind::Left,
            (false, true) => JoinKind::Right,
            (false, false) => JoinKind::Inner,
        }
    }

    fn rejects_nulls(&self, term: &Expr, columns: &ColumnSet) -> bool {
        let padded = term
            .replace(&mut |expr| columns.contains(&expr.as_column()?.id).then(|| Expr::null(expr.data_type().clone())));
        !padded.ptr_eq(term) && is_never_true(&as_condition(&self.context.simplify(&padded)))
    }

    /// A row can match only if its key is within the bounds of the key that it must equal.
    fn infer_join_filters(&mut self, from: &Side, to: &Side, own: &[Expr]) -> Vec<Expr> {
        if !self.context.allows("infer_join_filters") {
            return vec![];
        }
        let (known, needless) = (self.facts.of(from.plan), self.facts.of(to.plan));
        let bounds = from.terms.iter().chain(own).filter_map(Bound::of).chain(known.bounds.iter().cloned());
        let carried = bounds.flat_map(|bound| bound.carried_across(own).collect_vec());
        let useful = carried.filter(|bound| to.columns.contains(&bound.column.id) && !needless.bounds.contains(bound));
        useful.map(|bound| bound.term).filter(|term| !to.terms.contains(term)).collect()
    }

    /// A NULL key matches nothing. Saying so lets an outer join below stop padding it.
    fn padded_keys(&mut self, side: &Side, own: &[Expr]) -> Vec<Expr> {
        if !self.context.allows("narrow_outer_join") {
            return vec![];
        }
        let facts = self.facts.of(side.plan);
        let keys = own.iter().filter_map(equal_columns).flat_map(<[_; 2]>::from);
        keys.filter(|key| facts.padded.contains(&key.id)).map(|key| is_not_null(Expr::column(key))).collect()
    }
}
