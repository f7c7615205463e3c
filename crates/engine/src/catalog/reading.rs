//! Turns the name of a table or a view into a plan, and keeps the listings in older plans current.
//!
//! A view's query is analyzed in a child [`Context`], with the settings, database and temporary views of its definition.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use favilla_analyzer::writing::{MAX_VIEW_DEPTH, ViewShape};
use favilla_analyzer::{Analyzed, View};
use favilla_common::stack::grow;
use favilla_common::{Config, Options, Result};
use favilla_plan::unresolved::catalog::{Binding, Properties};
use favilla_plan::unresolved::{Name, Relation, RelationKind, Statement};
use favilla_plan::{FileTable, Kind, Node, Plan, ReadRequest, Scan, Shared};
use favilla_sources::declared::Declared;
use itertools::Itertools;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::entry::{Body, Entry, Key, Storage, ViewText};
use super::names::Object;
use super::settings::{VIEW_BINDING, VIEW_COMPENSATION};
use super::views::is_captured;
use super::{Source, columns, errors};
use crate::Context;
use crate::views::next_version;

/// Where a context stands among the views that a query reads.
#[derive(Clone, Default)]
pub struct Expansion {
    /// The views being expanded or replaced, outermost first.
    enclosing: Vec<Key>,
    /// The temporary views that names can mean, if not all.
    temporaries: Option<Arc<HashSet<Key>>>,
    /// The session's current database, which `current_database()` gives even within a view.
    session_database: Option<String>,
    /// Each object that the request has read, so that it is listed or expanded once.
    done: Arc<Mutex<HashMap<Use, Analyzed>>>,
}

/// An object, the options that it is read with, and the version of the catalog.
type Use = (Key, Options, u64);

impl Expansion {
    pub(super) fn sees(&self, temporary: &Key) -> bool {
        self.temporaries.as_ref().is_none_or(|visible| visible.contains(temporary))
    }

    pub fn session_database(&self) -> Option<&str> {
        self.session_database.as_deref()
    }
}

/// The option under which a listing remembers where it came from.
const LISTED_OPTION: &str = "__listed";

#[derive(Serialize, Deserialize)]
struct Listed {
    table: Key,
    version: u64,
    /// The columns that these files lack.
    absent: Vec<usize>,
}

impl Context {
    pub(crate) fn named_relation(&self, name: &Name, options: &Options) -> Result<Option<View>> {
        let version = self.shared().version();
        // A name such as parquet.`/data` is a path, which the analyzer reads next.
        let is_path = name.len() == 2 && name[1].contains('/');
        let object = if is_path { self.find_temporary(name) } else { self.find(name)? };
        self.check_history(name, object.as_ref(), options)?;
        let Some(object) = object else { return Ok(None) };
        self.tables_read.set(true);
        if object.temporary.is_some() {
            self.temporary_read.borrow_mut().push(("VIEW", object.name()));
        }
        let key = (object.key.clone(), options.clone(), version);
        let known = self.expansion.done.lock().get(&key).cloned();
        let analyzed = known.map_or_else(|| grow(|| self.expand(&object, options, version)), Ok)?;
        self.expansion.done.lock().insert(key, analyzed.clone());
        Ok(Some(View { analyzed, qualifier: object.name() }))
    }

    /// A context in which nothing is remembered, so that analysis looks up all that a new view's query reaches.
    pub(super) fn defining(&self, replaced: Option<&Key>) -> Self {
        let mut context = self.child();
        context.state.config_version = next_version();
        context.expansion = Expansion { enclosing: replaced.cloned().into_iter().collect(), ..Default::default() };
        context
    }

    fn expand(&self, object: &Object, options: &Options, version: u64) -> Result<Analyzed> {
        if let Some(table) = self.delta_table(object, options)? {
            return self.read_delta(&table);
        }
        match (&object.temporary, &object.entry.body) {
            (Some(Source::Frame(frame)), _) => Ok(frame.clone()),
            (Some(Source::Files(files)), _) => self.analyze(&RelationKind::Read(ReadRequest::clone(files)).into()),
            (_, Body::View(view)) => self.expand_view(object, view),
            (_, Body::Table(storage)) => {
                let (entry, mut declared) = (&object.entry, self.declared(&object.entry, storage)?);
                options.iter().for_each(|(key, value)| declared.options.set(key, value));
                let parts = self.listings(&object.key, entry, declared, version)?;
                self.fit(|fitter| fitter.scan(parts, &entry.columns, &columns::fields(&entry.columns)))
            }
        }
    }

    pub(super) fn declared(&self, entry: &Entry, storage: &Storage) -> Result<Declared> {
        let (data, partition) = entry.split_columns();
        let folder = |values: &Vec<String>| Ok((values.clone(), storage.partition_folder(values)?));
        Ok(Declared {
            format: storage.format.clone(),
            options: storage.options.iter().collect(),
            root: storage.root()?,
            data_schema: columns::fields(data),
            partition_schema: columns::fields(partition),
            partitions: match partition {
                [] => vec![folder(&vec![])?],
                _ => storage.partitions.keys().map(folder).collect::<Result<_>>()?,
            },
        })
    }

    /// The table's files, grouped by which of its columns with defaults they lack.
    fn listings(
        &self,
        key: &Key,
        entry: &Entry,
        declared: Declared,
        version: u64,
    ) -> Result<Vec<(Vec<usize>, Arc<FileTable>)>> {
        let defaulted =
            entry.columns[..declared.data_schema.len()].iter().positions(|column| column.when_absent.is_some());
        let groups =
            declared.by_absent_columns(declared.files(self.config())?, &defaulted.collect_vec(), self.config())?;
        let listing = |(absent, files): (Vec<usize>, _)| {
            let mut table = declared.table(files, self.config())?;
            table.buckets = entry.storage().and_then(|storage| storage.buckets.clone());
            let listed = Listed { table: key.clone(), version, absent };
            table.options.set(LISTED_OPTION, serde_json::to_string(&listed).unwrap_or_default());
            Ok((listed.absent, table.into()))
        };
        groups.into_iter().map(listing).collect()
    }

    fn expand_view(&self, object: &Object, view: &ViewText) -> Result<Analyzed> {
        let (name, enclosing) = (object.name(), &self.expansion.enclosing);
        if enclosing.contains(&object.key) {
            return Err(errors::recursive_view(
                name,
                enclosing.iter().chain([&object.key]).map(|key| &key.name).join(" -> "),
            ));
        } else if enclosing.len() >= self.config().get(MAX_VIEW_DEPTH) {
            return Err(errors::view_too_deep(name, self.config().get(MAX_VIEW_DEPTH)));
        }
        let mut context = self.child();
        context.expansion.enclosing.push(object.key.clone());
        context.expansion.session_database.get_or_insert_with(|| self.current_database().into());
        context.state.database = view.database.clone();
        let query = if let Some(Source::Query { query, config, temporaries }) = &object.temporary {
            (context.state.config, context.expansion.temporaries) = (config.clone(), Some(temporaries.clone()));
            query.clone()
        } else {
            (context.state.config, context.expansion.temporaries) =
                (self.captured_config(&view.settings)?, Some(Arc::default()));
            context.state.routines = Default::default();
            context.parse_view(view)?
        };
        context.set_default_collation(object.entry.default_collation)?;
        let query = context.analyze(&query)?;
        self.temporary_read.borrow_mut().extend(context.temporary_read.take());

        let binding = match self.config().get(VIEW_BINDING) {
            true => view.binding.unwrap_or(Binding::Binding),
            false if self.config().get(VIEW_COMPENSATION) => Binding::Compensation,
            false => Binding::Binding,
        };
        let fields = columns::fields(&object.entry.columns);
        let shape = ViewShape { name: &name, fields: &fields, query_columns: &view.query_columns, binding };
        let analyzed =
            if binding == Binding::Evolution { query } else { context.fit(|fitter| fitter.view(&query, &shape))? };
        if matches!(binding, Binding::Evolution | Binding::TypeEvolution) {
            self.evolve(object, view, &analyzed)?;
        }
        Ok(analyzed)
    }

    /// The session's settings, with those that a view or a function was defined under.
    pub(crate) fn captured_config(&self, settings: &Properties) -> Result<Config> {
        let mut config = self.config().clone();
        self.config().iter().filter(|(key, _)| is_captured(key)).for_each(|(key, _)| config.unset(key));
        settings.iter().try_for_each(|(key, value)| config.set(key, value))?;
        Ok(config)
    }

    fn parse_view(&self, view: &ViewText) -> Result<Relation> {
        match self.parse(&view.text, Default::default())? {
            Statement::Query(query) => Ok(query),
            _ => Err(favilla_common::errors::internal("A view's text is not a query")),
        }
    }

    /// Records the columns that a view has now.
    fn evolve(&self, object: &Object, view: &ViewText, analyzed: &Analyzed) -> Result<()> {
        let columns = self.column_definitions(&analyzed.schema());
        if columns == object.entry.columns {
            return Ok(());
        }
        self.check_distinct(columns.iter().map(|column| &column.name))?;
        self.shared().update(&object.key, |entry| match &mut entry.body {
            Body::View(now) if now.text == view.text && now.binding == view.binding => {
                if now.binding == Some(Binding::Evolution) {
                    now.query_columns = columns.iter().map(|column| column.name.clone()).collect();
                }
                entry.columns = columns.clone();
            }
            _ => {}
        })
    }

    /// A DataFrame that was analyzed before an insert reads the new rows too, as in Spark.
    pub(crate) fn with_current_files(&self, plan: &Plan) -> Result<Plan> {
        let (version, mut current) = (self.shared().version(), self.current_delta_files(plan)?);
        for scan in if version == 0 { vec![] } else { scans(plan) } {
            let listed =
                scan.table.options.get(LISTED_OPTION).and_then(|text| serde_json::from_str::<Listed>(text).ok());
            if let Some(listed) = listed.filter(|listed| listed.version != version)
                && !current.contains_key(&Arc::as_ptr(&scan.table))
                && let Some(table) = self.list_again(&scan.table, &listed, version)?
            {
                current.insert(Arc::as_ptr(&scan.table), table);
            }
        }
        Ok(if current.is_empty() { plan.clone() } else { replace_listings(plan, &current, &mut HashMap::new()) })
    }

    /// `None` if the table has gone, or no longer has the columns that were read.
    fn list_again(&self, old: &FileTable, listed: &Listed, version: u64) -> Result<Option<Arc<FileTable>>> {
        let Some(entry) = self.shared().store.entry(&listed.table)? else { return Ok(None) };
        let Some(storage) = entry.storage() else { return Ok(None) };
        let declared = self.declared(&entry, storage)?;
        let shape = |fields: &[favilla_common::Field]| {
            fields.iter().map(|f| (f.name.clone(), f.data_type.clone())).collect_vec()
        };
        if !shape(&declared.data_schema).starts_with(&shape(&old.data_schema))
            || shape(&declared.partition_schema) != shape(&old.partition_schema)
        {
            return Ok(None);
        }
        let declared = Declared { data_schema: old.data_schema.clone(), options: old.options.clone(), ..declared };
        let mut listings = self.listings(&listed.table, &entry, declared, version)?;
        let found = listings.iter().position(|(absent, _)| *absent == listed.absent);
        Ok(Some(match found {
            Some(at) => listings.swap_remove(at).1,
            None => FileTable { files: vec![], ..FileTable::clone(old) }.into(),
        }))
    }
}

/// All the scans of a plan, in its subqueries and shared plans too.
pub fn scans(plan: &Plan) -> Vec<&Scan> {
    let (mut scans, mut seen, mut pending) = (vec![], HashSet::new(), vec![plan]);
    while let Some(plan) = pending.pop() {
        for node in plan.descendants().map(Plan::node) {
            match node {
                Node::Scan(scan) => scans.push(scan),
                Node::Shared(shared) if seen.insert(&shared.plan) => pending.push(&shared.plan),
                _ => {}
            }
        }
    }
    scans
}

pub fn replace_listings(
    plan: &Plan,
    new: &HashMap<*const FileTable, Arc<FileTable>>,
    done: &mut HashMap<Plan, Plan>,
) -> Plan {
    match plan.node() {
        Node::Scan(scan) => match new.get(&Arc::as_ptr(&scan.table)) {
            Some(table) => Scan { table: table.clone(), ..scan.clone() }.into(),
            None => plan.clone(),
        },
        Node::Shared(shared) => {
            let replaced =
                done.get(&shared.plan).cloned().unwrap_or_else(|| grow(|| replace_listings(&shared.plan, new, done)));
            done.insert(shared.plan.clone(), replaced.clone());
            Shared { plan: replaced, ..shared.clone() }.into()
        }
        _ => plan.map_inputs(|input| replace_listings(input, new, done)).map_expressions(|expr| {
            match expr.has_subquery() {
                false => expr.clone(),
                true => expr.transform(&mut |expr| {
                    let Kind::Subquery(kind, query) = expr.kind() else { return None };
                    Some(expr.rebuilt(Kind::Subquery(*kind, replace_listings(query, new, done)), expr.args().to_vec()))
                }),
            }
        }),
    }
}
