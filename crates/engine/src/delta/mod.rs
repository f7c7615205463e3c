//! Commands on Delta tables, planned as ordinary queries. `favilla_delta` keeps the log.
//!
//! Each command takes a snapshot, has tasks write new files (`output`), and commits. Until then nothing refers to those
//! files, so a command that fails or is killed changes nothing. Start reading at [`Context::run_delta_action`].

mod alter;
mod build;
mod change;
mod checks;
pub(crate) mod errors;
mod maintain;
mod merge;
mod optimize;
mod output;
mod read;
mod settings;
mod write;

use std::sync::Arc;

use favilla_common::{Options, Result};
use favilla_delta::{Definition, Log, Operation, Reads, Snapshot, Transaction};
use favilla_plan::unresolved::Name;
use favilla_plan::unresolved::delta::{ChangeKind, DeltaAction};

pub(crate) use self::settings::check_extensions;
use self::settings::*;
use crate::catalog::check_rehearsable;
use crate::{Context, Table};

pub(crate) struct Target {
    pub log: Log,
    /// As errors give it, and as it qualifies the columns.
    pub name: Name,
    /// Those of the statement, over those of the table.
    pub options: Options,
}

impl Context {
    /// For every action but those that make a table.
    pub(crate) fn run_delta_action(&self, target: &Target, action: &DeltaAction) -> Result<Table> {
        match action {
            DeltaAction::Change(_) => check_rehearsable("MERGE, UPDATE or DELETE", &target.log.root)?,
            DeltaAction::Vacuum { dry_run: false, .. } => check_rehearsable("VACUUM", &target.log.root)?,
            _ => {}
        }
        match action {
            DeltaAction::Insert { insert, query, scope } => self.insert_delta(target, insert, query, scope)?,
            DeltaAction::Alter(alteration) => self.alter_delta_columns(target, alteration)?,
            DeltaAction::Change(change) => {
                return self.at_one_instant(|| match &change.kind {
                    ChangeKind::Single(clause) => self.update_or_delete(target, change, clause),
                    ChangeKind::Merge(merge) => self.merge(target, change, merge),
                });
            }
            DeltaAction::Optimize { condition, z_order } => return self.compact(target, condition, z_order, false),
            DeltaAction::Purge { condition } => return self.compact(target, condition, &[], true),
            DeltaAction::Vacuum { hours, dry_run } => return self.vacuum(target, *hours, *dry_run),
            DeltaAction::Restore(version) => return self.restore(target, version),
            DeltaAction::History { limit } => return self.history(target, *limit),
            DeltaAction::Detail => return self.detail(target),
            DeltaAction::Create { .. } | DeltaAction::Convert { .. } => {}
        }
        Table::empty()
    }

    pub(crate) fn delta_at(&self, path: &str, name: Option<Name>, options: Options) -> Result<Target> {
        let log = Log::open(path, self.config(), &options)?;
        Ok(Target { log, name: name.unwrap_or_else(|| vec!["delta".into(), path.into()]), options })
    }

    fn begin(&self, target: &Target, base: Option<Arc<Snapshot>>, definition: Definition) -> Result<Transaction> {
        let given = |option, setting| target.options.get(option).map(String::from).or(self.config().get(setting));
        let mut transaction = Transaction::new(&target.log, base, definition)?;
        transaction.user_metadata = given("userMetadata", USER_METADATA);
        let version = given("txnVersion", APPLICATION_VERSION).map(|text| text.parse::<i64>());
        transaction.application = match (given("txnAppId", APPLICATION_ID), version) {
            (None, None) => None,
            (Some(id), Some(Ok(version @ 0..))) => Some((id, version)),
            _ => return Err(errors::half_of_transaction()),
        };
        Ok(transaction)
    }

    /// For a table that exists, and keeps its definition unless the caller changes it.
    fn begin_change(&self, target: &Target) -> Result<(Arc<Snapshot>, Transaction)> {
        let base = target.log.current()?;
        Ok((base.clone(), self.begin(target, Some(base.clone()), base.definition.clone())?))
    }

    /// Makes no commit that would say nothing.
    fn commit(&self, transaction: &Transaction, operation: &Operation, reads: Reads) -> Result<()> {
        let Transaction { base, definition, added, removed, application, .. } = transaction;
        let is_redefined = base.as_ref().is_none_or(|base| base.definition != *definition);
        if is_redefined || !added.is_empty() || !removed.is_empty() || application.is_some() {
            transaction.commit(operation, reads)?;
            self.delta_changed();
        }
        if application.is_some() && self.config().get(RESET_VERSION) {
            self.session.reset(Some(APPLICATION_VERSION.key()))?;
        }
        Ok(())
    }

    /// Commits files that were written for the purpose, and deletes them if another writer rules that out.
    fn commit_written(&self, transaction: &Transaction, operation: &Operation, reads: Reads) -> Result<()> {
        self.commit(transaction, operation, reads).inspect_err(|error| {
            if errors::is_conflict(error) {
                transaction.discard().unwrap_or_else(|error| tracing::warn!("{}", error.message));
            }
        })
    }
}

/// A list as the history shows it.
fn json_list<T: serde::Serialize>(items: impl IntoIterator<Item = T>) -> String {
    serde_json::json!(Vec::from_iter(items)).to_string()
}
