//! Defines views, temporary and permanent. `reading` expands them.

use std::collections::HashSet;
use std::sync::Arc;

use favilla_analyzer::Analyzed;
use favilla_common::config::{Scope, declaration};
use favilla_common::{Config, Result};
use favilla_plan::unresolved::catalog::{Binding, CreateView, Properties, ViewScope};
use favilla_plan::unresolved::{Expr, ExprKind, Name, Relation, RelationKind};
use favilla_plan::{ReadRequest, SaveMode};
use itertools::Itertools;

use super::entry::{Body, Entry, Key, ViewText};
use super::errors;
use super::locks::Access;
use super::names::{Object, check_name};
use super::settings::{VIEW_BINDING, VIEW_COMPENSATION};
use crate::Context;
use crate::views::TempView;

/// What a temporary view reads.
#[derive(Clone)]
pub enum Source {
    /// A DataFrame, fixed when the view was made.
    Frame(Analyzed),
    /// Files, listed at each use.
    Files(Arc<ReadRequest>),
    /// SQL, analyzed at each use under the settings it was written with. It sees only the temporary views it saw then.
    Query { query: Relation, config: Config, temporaries: Arc<HashSet<Key>> },
}

/// Whether a setting can change what a query means, so that a permanent view keeps its value.
pub(super) fn is_captured(key: &str) -> bool {
    let of_execution =
        ["optimizer", "codegen", "execution", "shuffle", "adaptive", "hive", "view", "autoBroadcastJoinThreshold"];
    key.strip_prefix("spark.sql.").is_some_and(|rest| !of_execution.contains(&rest.split('.').next().unwrap_or(rest)))
        && declaration(key).is_some_and(|declared| declared.scope == Scope::Session)
}

pub fn captured_settings(config: &Config) -> Properties {
    config.iter().filter(|(key, _)| is_captured(key)).map(|(key, value)| (key.into(), value.into())).collect()
}

/// Whether the query's select list leaves the name of a computed column to the engine, which a later version may change.
fn computes_without_alias(mut query: &Relation) -> bool {
    use RelationKind as R;
    let is_computed = |item: &Expr| match &*item.kind {
        ExprKind::Cast { expr, .. } => !matches!(*expr.kind, ExprKind::Column { .. }),
        kind => matches!(kind, ExprKind::Call(_) | ExprKind::Window { .. } | ExprKind::ScalarSubquery(_)),
    };
    loop {
        query = match query.kind() {
            R::Project { items, .. } | R::Aggregate { items, .. } => return items.iter().any(is_computed),
            R::With { body: input, .. }
            | R::SetOperation { left: input, .. }
            | R::Having { input, .. }
            | R::Distinct { input, .. }
            | R::Sort { input, .. }
            | R::Limit { input, .. }
            | R::Hint { input, .. } => input,
            _ => return false,
        };
    }
}

impl Context {
    /// `createTempView` and its relatives.
    pub fn create_frame_view(&self, name: &Name, global: bool, replace: bool, frame: Analyzed) -> Result<()> {
        let (key, entry) = (self.new_temporary_key(name, global)?, self.plain_view(&frame));
        self.put_temporary(key, replace, entry, Source::Frame(frame))
    }

    pub(super) fn create_file_view(&self, name: &Name, global: bool, replace: bool, files: ReadRequest) -> Result<()> {
        let analyzed = self.analyze(&RelationKind::Read(files.clone()).into())?;
        let schema = (!self.means_delta(files.format.as_deref())).then(|| analyzed.schema());
        let source = Source::Files(ReadRequest { schema, ..files }.into());
        self.put_temporary(self.new_temporary_key(name, global)?, replace, self.plain_view(&analyzed), source)
    }

    pub(super) fn create_query_view(&self, view: CreateView) -> Result<()> {
        if view.scope != ViewScope::Permanent {
            let key = self.new_temporary_key(&view.name, view.scope == ViewScope::Global)?;
            let (entry, source) = self.define(&key, &view)?;
            return self.put_temporary(key, view.mode == SaveMode::Overwrite, entry, source);
        }
        let key = self.permanent_key(&view.name)?;
        let (entry, _) = self.define(&key, &view)?;
        let _guard = self.lock(&[&key], Access::Exclusive)?;
        self.database(&key.database)?;
        check_name(&key.name)?;
        match (self.find_permanent(key.clone())?, view.mode) {
            (Some(_), SaveMode::Ignore) => Ok(()),
            (Some(old), SaveMode::Overwrite) if old.entry.storage().is_some() => {
                Err(errors::not_a_view("CREATE OR REPLACE VIEW", key.parts()))
            }
            (None, _) | (_, SaveMode::Overwrite) => self.shared().put(&key, Some(entry)),
            _ => Err(errors::table_exists(key.parts())),
        }
    }

    /// `ALTER VIEW .. AS`.
    pub(super) fn redefine_view(&self, view: &Object, query: Relation, text: String) -> Result<()> {
        let Entry { comment, properties, default_collation, created_seconds, body, .. } = Entry::clone(&view.entry);
        let binding =
            if let Body::View(old) = body { old.binding.filter(|_| self.config().get(VIEW_BINDING)) } else { None };
        let scope = if view.temporary.is_some() { ViewScope::Session } else { ViewScope::Permanent };
        let (name, mode) = (view.name(), SaveMode::Overwrite);
        let definition = CreateView {
            name,
            scope,
            mode,
            columns: vec![],
            comment,
            properties,
            binding,
            default_collation,
            query,
            text,
        };
        let (entry, source) = self.define(&view.key, &definition)?;
        match view.temporary {
            Some(_) => self.put_temporary(view.key.clone(), true, entry, source),
            None => self.shared().put(&view.key, Some(Entry { created_seconds, ..entry })),
        }
    }

    fn define(&self, key: &Key, view: &CreateView) -> Result<(Entry, Source)> {
        let is_permanent = view.scope == ViewScope::Permanent;
        let binding = if is_permanent { self.view_binding(view.binding, !view.columns.is_empty())? } else { None };
        let mut context = self.defining((view.mode == SaveMode::Overwrite).then_some(key));
        context.set_default_collation(view.default_collation)?;
        let schema = context.analyze(&view.query)?.schema();
        favilla_common::collation::check_determinate(&schema)?;
        let mut columns = self.column_definitions(&schema);
        let used = context.temporary_read.take();
        let query_columns = columns.iter().map(|column| column.name.clone()).collect_vec();
        if !view.columns.is_empty() && view.columns.len() != columns.len() {
            let is_short = view.columns.len() < columns.len();
            let mismatch = if is_short { errors::too_few_view_columns } else { errors::too_many_view_columns };
            return Err(mismatch(&key.name, view.columns.iter().map(|(name, _)| name).collect_vec(), &query_columns));
        } else if let Some((kind, name)) = used.first().filter(|_| is_permanent) {
            return Err(errors::temporary_reference("VIEW", key.parts(), kind, name));
        } else if is_permanent
            && view.columns.is_empty()
            && computes_without_alias(&view.query)
            && let Some(derived) = query_columns.iter().find(|name| name.contains(['(', ' ']))
        {
            return Err(errors::unnamed_view_column(key.parts(), derived));
        }
        for (column, (name, comment)) in columns.iter_mut().zip(&view.columns) {
            (column.name, column.comment) = (name.clone(), comment.clone().or(column.comment.take()));
        }
        self.check_distinct(columns.iter().map(|column| &column.name))?;

        let text = ViewText {
            text: view.text.clone(),
            database: self.current_database().into(),
            settings: if is_permanent { captured_settings(self.config()) } else { Properties::new() },
            query_columns,
            renames: !view.columns.is_empty(),
            binding,
        };
        let (comment, properties) = (view.comment.clone(), view.properties.clone());
        let views = used.iter().filter(|(kind, _)| *kind == "VIEW").filter_map(|(_, name)| self.temporary_key(name));
        let temporaries = Arc::new(views.collect());
        let source = Source::Query { query: view.query.clone(), config: self.config().clone(), temporaries };
        Ok((
            Entry {
                comment,
                properties,
                default_collation: view.default_collation,
                ..Entry::new(columns, Body::View(text))
            },
            source,
        ))
    }

    /// The mode of a permanent view. One that names its columns cannot take new ones.
    pub(super) fn view_binding(&self, written: Option<Binding>, renames: bool) -> Result<Option<Binding>> {
        Ok(match (written, self.config().get(VIEW_BINDING)) {
            (None, false) => None,
            (Some(_), false) => {
                return Err(errors::binding_disabled("VIEW ... WITH SCHEMA ...", VIEW_BINDING.key(), true));
            }
            (Some(Binding::Evolution), _) if renames => Some(Binding::TypeEvolution),
            (None, _) if self.config().get(VIEW_COMPENSATION) => Some(Binding::Compensation),
            _ => written.or(Some(Binding::Binding)),
        })
    }

    pub(super) fn rename_temporary(&self, view: &Object, new_name: &[String]) -> Result<()> {
        let to = self.new_temporary_key(new_name, false)?.name;
        self.change_temporary_views(&view.key.database, |views| {
            if views.get(&to).is_some() {
                return Err(errors::table_exists([&to]));
            }
            let moved = views.remove(&view.key.name).ok_or_else(|| errors::table_not_found(view.name()))?;
            views.insert(to, moved);
            Ok(())
        })
    }

    fn plain_view(&self, analyzed: &Analyzed) -> Entry {
        let (text, database) = Default::default();
        let text = ViewText {
            text,
            database,
            settings: Properties::new(),
            query_columns: vec![],
            renames: false,
            binding: None,
        };
        Entry::new(self.column_definitions(&analyzed.schema()), Body::View(text))
    }

    fn new_temporary_key(&self, name: &[String], global: bool) -> Result<Key> {
        match (self.temporary_key(name), name.split_last()) {
            (Some(key), _) if key.database.is_empty() && global => Ok(Key::new(self.global_database(), key.name)),
            (Some(key), _) if key.database.is_empty() => Ok(key),
            (_, Some((last, qualifier))) => Err(errors::qualified_temp_view("VIEW", last, qualifier)),
            _ => Err(errors::invalid_name("")),
        }
    }

    fn put_temporary(&self, key: Key, replace: bool, entry: Entry, source: Source) -> Result<()> {
        self.change_temporary_views(&key.database, |views| {
            if !replace && views.get(&key.name).is_some() {
                return Err(errors::temp_view_exists(&key.name));
            }
            views.insert(key.name, TempView { entry: entry.into(), source });
            Ok(())
        })
    }
}
