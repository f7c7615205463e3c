//! `UPDATE`, `DELETE` and `MERGE`.

use favilla_common::Result;
use favilla_plan::unresolved::catalog::CatalogCommand;
use favilla_plan::unresolved::delta::{ChangeKind, Clause, DeltaAction, DeltaCommand, Effect, Merge, RowChange};

use crate::parser::Parser;

favilla_common::conditions! {
    merge_without_when() = Parse, "MERGE_WITHOUT_WHEN", "42601", "MERGE needs a WHEN clause.";

    early_matched() = Parse, "NON_LAST_MATCHED_CLAUSE_OMIT_CONDITION", "42613",
        "Each WHEN MATCHED but the last needs a condition.";

    early_unmatched() = Parse, "NON_LAST_NOT_MATCHED_BY_TARGET_CLAUSE_OMIT_CONDITION", "42613",
        "Each WHEN NOT MATCHED but the last needs a condition.";

    early_unmatched_by_source() = Parse, "NON_LAST_NOT_MATCHED_BY_SOURCE_CLAUSE_OMIT_CONDITION", "42613",
        "Each WHEN NOT MATCHED BY SOURCE but the last needs a condition.";

    merge_value_count() = Parse, "_LEGACY_ERROR_TEMP_0006", "", "INSERT needs one value for each column that it lists.";
}

/// Makes sure that there is a clause, and that each can be reached.
pub fn check_merge(merge: &Merge) -> Result<()> {
    let is_blocked = |clauses: &[Clause]| clauses.iter().rev().skip(1).any(|clause| clause.condition.is_none());
    match [&merge.matched, &merge.not_matched, &merge.not_matched_by_source] {
        [matched, ..] if is_blocked(matched) => Err(early_matched()),
        [_, unmatched, _] if is_blocked(unmatched) => Err(early_unmatched()),
        [.., by_source] if is_blocked(by_source) => Err(early_unmatched_by_source()),
        all if all.iter().all(|clauses| clauses.is_empty()) => Err(merge_without_when()),
        _ => Ok(()),
    }
}

impl Parser<'_> {
    pub(super) fn change_in_place(&mut self) -> Result<CatalogCommand> {
        let verbs = ["UPDATE", "DELETE FROM", "MERGE INTO", "MERGE WITH SCHEMA EVOLUTION INTO"];
        let verb = self.eat_any(&verbs).ok_or_else(|| self.unexpected())?;
        let (name, start) = (self.object_name()?, self.position);
        let (operation, alias, kind) = match verb {
            "UPDATE" => {
                let (alias, effect) = (self.alias_before("SET")?, self.column_assignments()?);
                ("UPDATE TABLE", alias, ChangeKind::Single(Clause { effect, condition: self.where_clause()? }))
            }
            "DELETE FROM" => {
                let alias = self.alias_before("WHERE")?;
                (
                    "DELETE",
                    alias,
                    ChangeKind::Single(Clause { effect: Effect::Delete, condition: self.where_clause()? }),
                )
            }
            _ => {
                let alias = self.alias_before("USING")?;
                ("MERGE INTO TABLE", alias, ChangeKind::Merge(self.merge(start, verb != "MERGE INTO")?))
            }
        };
        Ok(DeltaCommand::instead_of(operation, name, DeltaAction::Change(RowChange::new(alias, kind))).into())
    }

    /// A table's alias, where `next` is the keyword that follows it. Options may stand on either side.
    fn alias_before(&mut self, next: &str) -> Result<Option<String>> {
        let options = |parser: &mut Self| parser.after("WITH", Self::options);
        options(self)?;
        let has_alias = self.eat("AS") || self.is_name(0) && (!self.at(next) || self.is_terminator(1));
        let alias = has_alias.then(|| self.identifier()).transpose()?;
        options(self).map(|_| alias)
    }

    fn column_assignments(&mut self) -> Result<Effect> {
        self.expect("SET")?;
        let assignment = |parser: &mut Self| {
            let name = parser.object_name()?;
            parser.expect("=")?;
            Ok((name, parser.expression()?))
        };
        self.list(assignment).map(Effect::Assign)
    }

    fn merge(&mut self, start: usize, evolves_schema: bool) -> Result<Merge> {
        self.expect("USING")?;
        let source = self.table()?;
        self.expect("ON")?;
        let merge = Merge {
            source,
            condition: self.written(Self::expression)?,
            matched: self.merge_clauses(&["WHEN MATCHED"], Self::merge_change)?,
            not_matched: self.merge_clauses(&["WHEN NOT MATCHED BY TARGET", "WHEN NOT MATCHED"], Self::merge_insert)?,
            not_matched_by_source: self.merge_clauses(&["WHEN NOT MATCHED BY SOURCE"], Self::change_without_source)?,
            evolves_schema,
        };
        match check_merge(&merge) {
            Err(_) if !self.is_terminator(0) => Err(self.unexpected()),
            outcome => outcome.map(|()| merge).map_err(|error| self.since(start, error)),
        }
    }

    /// The clauses of one kind.
    fn merge_clauses(
        &mut self,
        heads: &[&'static str],
        effect: fn(&mut Self) -> Result<Effect>,
    ) -> Result<Vec<Clause>> {
        let mut clauses = vec![];
        loop {
            let start = self.position;
            if self.eat_any(heads).is_none() || self.at("BY SOURCE") {
                self.position = start;
                return Ok(clauses);
            }
            let condition = self.after("AND", |parser| parser.written(Self::expression))?;
            self.expect("THEN")?;
            clauses.push(Clause { condition, effect: effect(self)? });
        }
    }

    fn merge_change(&mut self) -> Result<Effect> {
        if self.eat("UPDATE SET *") { Ok(Effect::AssignAll) } else { self.change_without_source() }
    }

    fn change_without_source(&mut self) -> Result<Effect> {
        if self.eat("DELETE") {
            return Ok(Effect::Delete);
        }
        self.expect("UPDATE")?;
        self.column_assignments()
    }

    fn merge_insert(&mut self) -> Result<Effect> {
        let start = self.position;
        self.expect("INSERT")?;
        if self.eat("*") {
            return Ok(Effect::AssignAll);
        }
        let names = self.tuple(Self::object_name)?;
        self.expect("VALUES")?;
        let values = self.tuple(Self::expression)?;
        match names.len() == values.len() {
            true => Ok(Effect::Assign(names.into_iter().zip(values).collect())),
            false => Err(self.since(start, merge_value_count())),
        }
    }
}
