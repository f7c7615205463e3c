//! `mergeInto`, and the changes that Python's `DeltaTable` sends.
//!
//! The latter are an extension: a JSON array with the parts of a [`Header`] on one line, then a `MergeIntoTableCommand`. One without a
//! source is an `UPDATE` or a `DELETE`, and its only clause says which.

use bytes::Bytes;
use favilla_common::Result;
use favilla_engine::Table;
use favilla_plan::unresolved::delta::{ChangeKind, Clause, DeltaAction, DeltaCommand, Effect, Merge, RowChange};
use favilla_plan::unresolved::routine::Written;
use favilla_plan::unresolved::{Expr, ExprKind, PlanId};
use favilla_proto as proto;
use favilla_proto::expression::ExprType;
use favilla_proto::merge_action::ActionType;

use super::{Decoder, decode_message, required};
use crate::errors::invalid_request;

pub const CHANGE: &str = "favilla/delta.Change";

#[derive(Default)]
pub struct Header {
    alias: Option<String>,
    frames: Vec<PlanId>,
    /// How the history shows each condition, in the order of the message.
    texts: Vec<String>,
}

impl Decoder<'_> {
    pub(super) fn delta_change(&mut self, content: Bytes) -> Result<Table> {
        let end = required(content.iter().position(|&byte| byte == b'\n'), "a target")?;
        let (alias, frames, texts) = serde_json::from_slice(&content[..end]).map_err(invalid_request)?;
        let header = Header { alias, frames, texts };
        self.change_rows(decode_message(content.slice(end + 1..))?, header)
    }

    pub(super) fn change_rows(&mut self, merge: proto::MergeIntoTableCommand, header: Header) -> Result<Table> {
        let name = favilla_sql::parse_name(&merge.target_table_name, self.config())?;
        let mut texts = header.texts.into_iter();
        let condition = merge.merge_condition.map(|condition| self.condition(condition, texts.next())).transpose()?;
        let mut clauses = |all: Vec<proto::Expression>| -> Result<Vec<_>> {
            all.into_iter().map(|clause| self.clause(clause, &mut texts)).collect()
        };
        let matched = clauses(merge.match_actions)?;
        let (not_matched, not_matched_by_source) =
            (clauses(merge.not_matched_actions)?, clauses(merge.not_matched_by_source_actions)?);
        let kind = match merge.source_table_plan {
            None => ChangeKind::Single(required(matched.into_iter().next(), "a change")?),
            Some(source) => {
                let (source, condition) = (self.relation(source)?, required(condition, "a condition")?);
                let evolves_schema = merge.with_schema_evolution;
                let merge = Merge { source, condition, matched, not_matched, not_matched_by_source, evolves_schema };
                favilla_sql::check_merge(&merge)?;
                ChangeKind::Merge(merge)
            }
        };
        let action = DeltaAction::Change(RowChange { frames: header.frames, ..RowChange::new(header.alias, kind) });
        self.context.run_catalog_command(DeltaCommand::instead_of("MERGE INTO TABLE", name, action).into())
    }

    pub(super) fn condition(&mut self, condition: proto::Expression, text: Option<String>) -> Result<Written<Expr>> {
        let own = match &condition.expr_type {
            Some(ExprType::ExpressionString(sql)) => Some(sql.expression.clone()),
            _ => None,
        };
        Ok(Written { parsed: self.expression(condition)?, text: own.or(text).unwrap_or_else(|| "a Column".into()) })
    }

    fn clause(&mut self, clause: proto::Expression, texts: &mut impl Iterator<Item = String>) -> Result<Clause> {
        let Some(ExprType::MergeAction(action)) = clause.expr_type else {
            return Err(invalid_request("a clause of MERGE is not an action"));
        };
        let kind = action.action_type();
        let condition = action.condition.map(|condition| self.condition(*condition, texts.next())).transpose()?;
        let assignment = |assignment: proto::merge_action::Assignment| {
            let key = self.expression(required(assignment.key, "a column to assign")?)?;
            let ExprKind::Column { name, .. } = &*key.kind else {
                return Err(invalid_request("only a column or a field can be assigned"));
            };
            Ok((name.clone(), self.expression(required(assignment.value, "a value to assign")?)?))
        };
        let effect = match kind {
            ActionType::Delete => Effect::Delete,
            ActionType::InsertStar | ActionType::UpdateStar => Effect::AssignAll,
            ActionType::Insert | ActionType::Update => {
                Effect::Assign(action.assignments.into_iter().map(assignment).collect::<Result<_>>()?)
            }
            ActionType::Invalid => return Err(invalid_request("a clause of MERGE has no kind")),
        };
        Ok(Clause { condition, effect })
    }
}
