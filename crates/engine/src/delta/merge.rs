//! `MERGE`. One join finds which clause takes each matched row; then each clause is a query of its own.

use std::sync::Arc;

use favilla_analyzer::Analyzed;
use favilla_common::{DataType, Field, Result};
use favilla_delta::schema::{self, Mismatch};
use favilla_delta::{Definition, LogFile, Operation, Reads, Snapshot};
use favilla_plan::unresolved::delta::{Clause, Effect, Merge, RowChange};
use favilla_plan::unresolved::{Expr, Name, Relation};
use favilla_plan::{JoinKind, Local, LocalData, Node, Plan, StorageLevel};
use futures::TryStreamExt;
use itertools::Itertools;
use serde_json::json;
use tokio::runtime::Handle;

use super::build::{Build, SOURCE, all, call, column_of, fails};
use super::change::{Rewrite, Selection, counts, file_counts};
use super::output::total_rows;
use super::read::reads_table;
use super::{Target, errors, json_list};
use crate::{Context, Table};

/// A source up to this size is computed once and held by the driver.
const HELD_SOURCE_BYTES: u64 = 32 << 20;

/// The source, fixed so that each query over it sees the same rows.
struct Source {
    rows: Relation,
    fields: Vec<Field>,
    /// Its bytes and rows, if it is held.
    size: Option<(u64, u64)>,
}

fn conditions(clauses: &[Clause]) -> Vec<Option<Expr>> {
    clauses.iter().map(|clause| Some(clause.condition.as_ref()?.parsed.clone())).collect()
}

fn described(clauses: &[Clause], assigning: &str) -> String {
    json_list(clauses.iter().map(|Clause { condition, effect }| {
        let action = if matches!(effect, Effect::Delete) { "delete" } else { assigning };
        match condition {
            Some(condition) => json!({"predicate": condition.text, "actionType": action}),
            None => json!({"actionType": action}),
        }
    }))
}

/// The part of the fields that a name leads to, with the structs around it.
fn narrowed(fields: &[Field], name: &[String]) -> Option<Field> {
    let field = &fields[schema::position(fields, name.first()?)?];
    match (&field.data_type, &name[1..]) {
        (_, []) => Some(field.clone()),
        (DataType::Struct(inner), rest) => {
            Some(Field { data_type: DataType::structure([narrowed(inner, rest)?]), ..field.clone() })
        }
        _ => None,
    }
}

/// The table with the source's columns and fields that the clauses assign.
fn evolved(rewrite: &Rewrite, old: &Definition, merge: &Merge, source: &[Field]) -> Result<Definition> {
    let mut fields = old.schema.clone();
    for clause in merge.matched.iter().chain(&merge.not_matched) {
        let assigned = match &clause.effect {
            Effect::Delete => vec![],
            Effect::AssignAll => source.to_vec(),
            Effect::Assign(all) => {
                all.iter().filter_map(|(name, _)| narrowed(source, rewrite.unqualified(name))).collect()
            }
        };
        for field in assigned {
            fields = schema::merge(&fields, &[field], Mismatch::Cast)?;
        }
    }
    if fields == old.schema { Ok(old.clone()) } else { Definition { schema: fields, ..old.clone() }.settled(Some(old)) }
}

/// Whether each run gives the same rows. Limits, ties and `dropDuplicates` may choose others, and plain files may change.
fn is_stable(plan: &Plan) -> bool {
    let is_plain = |part: &Plan| match part.node() {
        Node::Scan(scan) => Snapshot::is_followed_by(&scan.table),
        node => matches!(node, Node::Project(_) | Node::Filter(_) | Node::Local(_)),
    };
    plan.is_deterministic() && plan.descendants().all(is_plain)
}

impl Context {
    fn fixed_source(&self, query: &Analyzed) -> Result<Source> {
        let plan = self.with_fixed_delta_files(query.plan())?;
        let (mut stream, mut batches, mut bytes) = (self.execute(&plan)?, vec![], 0);
        let fields = query.schema().to_vec();
        while let Some(batch) = Handle::current().block_on(stream.try_next())? {
            bytes += batch.get_array_memory_size() as u64;
            batches.push(batch);
            if bytes > HELD_SOURCE_BYTES {
                drop((stream, batches));
                let fixed = query.with_plan(plan);
                let rows = match is_stable(query.plan()) {
                    true => fixed.relation(),
                    false => self.checkpoint(&fixed, StorageLevel::MEMORY_AND_DISK, true)?,
                };
                return Ok(Source { rows: rows.identified(SOURCE), fields, size: None });
            }
        }
        let data = LocalData(batches.into());
        let size = Some((bytes, data.rows() as u64));
        let held = query.with_plan(Local { data, columns: plan.output().to_vec() }.into());
        Ok(Source { rows: held.relation().identified(SOURCE), fields, size })
    }

    pub(super) fn merge(&self, target: &Target, change: &RowChange, merge: &Merge) -> Result<Table> {
        let outcome = |updated: u64, deleted: u64, inserted: u64| {
            let all = updated + deleted + inserted;
            counts([
                ("num_affected_rows", all),
                ("num_updated_rows", updated),
                ("num_deleted_rows", deleted),
                ("num_inserted_rows", inserted),
            ])
        };
        let (base, mut transaction) = self.begin_change(target)?;
        if transaction.is_repeated() {
            return outcome(0, 0, 0);
        }
        let mut rewrite = Rewrite::new(self, target, &base, Some(change));
        let query = self.analyze(&rewrite.scoped(merge.source.clone()))?;
        let (source, on) = (self.fixed_source(&query)?, &merge.condition.parsed);
        let evolves = merge.evolves_schema || self.merges_schema(target)?;
        if evolves {
            transaction.definition = evolved(&rewrite, &base.definition, merge, &source.fields)?;
        }
        let definition = transaction.definition.clone();
        let assignments = |effect: &Effect, clause: &str| match effect {
            Effect::Assign(assignments) => Ok(assignments.clone()),
            _ => all_columns(&definition, &source.fields, evolves, clause),
        };
        let joined = |rows: &Relation| rows.join(&source.rows, JoinKind::Inner, on);
        let nothing = rewrite.rows_of(&[])?;
        let is_repeatable = |query: Relation| {
            Ok::<_, favilla_common::Error>(self.analyze(&rewrite.scoped(query))?.plan().is_deterministic())
        };
        let inserting = conditions(&merge.not_matched);
        if !is_repeatable(joined(&nothing))?
            || !is_repeatable(source.rows.filter(all(inserting.iter().flatten().cloned())))?
        {
            return Err(errors::random_condition("MERGE"));
        }

        let (everything, only_inserts) =
            (rewrite.rows_of(&rewrite.files)?, merge.matched.is_empty() && merge.not_matched_by_source.is_empty());
        let (mut matched, mut by_source, mut partners) = (vec![], vec![], everything.clone());
        if !only_inserts {
            let is_repeated;
            (matched, is_repeated) = rewrite.find(&joined(&everything), &conditions(&merge.matched))?;
            if is_repeated && !matches!(merge.matched[..], [] | [Clause { condition: None, effect: Effect::Delete }]) {
                return Err(errors::several_matches());
            }
            let mut all_matched = Selection::default();
            matched.iter().for_each(|selection| all_matched.add(selection));
            partners = rewrite.only(&all_matched)?;
            if !merge.not_matched_by_source.is_empty() {
                let (rest, tests) =
                    (rewrite.except(0..rewrite.files.len(), &all_matched)?, conditions(&merge.not_matched_by_source));
                let any = tests.iter().cloned().reduce(|a, b| Some(call("or", [a?, b?]))).flatten();
                by_source = rewrite.find(&any.map_or(rest.clone(), |any| rest.filter(any)), &tests)?.0;
            }
        }

        let (mut branches, mut operation) =
            (vec![], Operation::new("MERGE", [("predicate", json_list([&merge.condition.text]))]));
        let sides = [
            (&merge.matched, &matched, true, ["numTargetRowsMatchedUpdated", "numTargetRowsMatchedDeleted"]),
            (
                &merge.not_matched_by_source,
                &by_source,
                false,
                ["numTargetRowsNotMatchedBySourceUpdated", "numTargetRowsNotMatchedBySourceDeleted"],
            ),
        ];
        for (clauses, selections, has_source, metrics) in sides {
            operation.metrics.extend(metrics.map(|name| (name, 0)));
            for (Clause { effect, .. }, selection) in clauses.iter().zip(selections) {
                let deletes = matches!(effect, Effect::Delete);
                *operation.metrics.entry(metrics[usize::from(deletes)]).or_default() += selection.len();
                if deletes {
                    rewrite.deleted.add(selection);
                    continue;
                }
                rewrite.updated.add(selection);
                let rows = rewrite.only(selection).map(|rows| if has_source { joined(&rows) } else { rows })?;
                let branch = rewrite.assigned(&rows, &definition, &assignments(effect, "UPDATE")?, true)?;
                branches.extend((!selection.is_empty()).then_some(branch));
            }
        }
        let unmatched = source.rows.join(&partners, JoinKind::Anti, on);
        for (at, Clause { effect, .. }) in
            merge.not_matched.iter().enumerate().take_while(|(at, _)| inserting[..*at].iter().all(Option::is_some))
        {
            let is_its_turn = all(inserting[..at].iter().flatten().cloned().map(fails).chain(inserting[at].clone()));
            branches.push(rewrite.assigned(
                &unmatched.filter(is_its_turn),
                &definition,
                &assignments(effect, "INSERT")?,
                false,
            )?);
        }
        rewrite.apply(&mut transaction, branches, source.size.map(|(bytes, _)| bytes))?;

        let (updated, deleted) = (rewrite.updated.len(), rewrite.deleted.len());
        let new_files = transaction.added.iter().filter(|file| file.deletion_vector.is_none()).cloned().collect_vec();
        let inserted = total_rows(&new_files).saturating_sub(updated + rewrite.copied);
        operation.parameters.extend([
            ("matchedPredicates", described(&merge.matched, "update")),
            ("notMatchedPredicates", described(&merge.not_matched, "insert")),
            ("notMatchedBySourcePredicates", described(&merge.not_matched_by_source, "update")),
        ]);
        let names = [
            "numTargetFilesAdded",
            "numTargetFilesRemoved",
            "numTargetBytesAdded",
            "numTargetBytesRemoved",
            "numTargetDeletionVectorsAdded",
            "numTargetChangeFilesAdded",
        ];
        operation.metrics.extend(names.into_iter().zip(file_counts(&transaction)).chain([
            ("numTargetRowsUpdated", updated),
            ("numTargetRowsDeleted", deleted),
            ("numTargetRowsInserted", inserted),
            ("numTargetRowsCopied", rewrite.copied),
            ("numOutputRows", total_rows(&new_files)),
        ]));
        operation.metrics.extend(source.size.map(|(_, rows)| ("numSourceRows", rows)));
        let may_match = |files: &[Arc<LogFile>]| rewrite.may_read(&joined(&rewrite.rows_of(files)?));
        let reads_all = !merge.not_matched_by_source.is_empty() || reads_table(query.plan(), &target.log);
        self.commit_written(
            &transaction,
            &operation,
            if reads_all { Reads::All } else { Reads::Matching(&may_match) },
        )?;
        outcome(updated, deleted, inserted)
    }
}

/// What `SET *` and `INSERT *` stand for.
fn all_columns(definition: &Definition, source: &[Field], evolves: bool, clause: &str) -> Result<Vec<(Name, Expr)>> {
    let assignment = |column: &Field| match schema::position(source, &column.name) {
        Some(at) => Some(Ok((vec![column.name.to_string()], column_of(SOURCE, &source[at].name)))),
        None if evolves || schema::note(column, schema::GENERATION).is_some() => None,
        None => Some(Err(errors::unresolved_in_merge([&column.name], clause, source.iter().map(|field| &field.name)))),
    };
    definition.schema.iter().filter_map(assignment).collect()
}
