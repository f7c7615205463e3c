//! One request's view of its session: analyzes, plans and runs queries.
//!
//! The methods block, so callers use them on a blocking thread of a Tokio runtime.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use favilla_analyzer::writing::Fitter;
use favilla_analyzer::{Analyzed, Host, View};
use favilla_common::collation::{Collation, DEFAULT_COLLATION};
use favilla_common::errors::cancelled;
use favilla_common::{Config, Options, Result};
use favilla_events::{CALL_SITE, meter};
use favilla_plan::unresolved::catalog::CURRENT_DATABASE;
use favilla_plan::unresolved::{Name, PlanId, Relation};
use favilla_plan::{CachedRows, FileTable, Plan, ReadRequest, StorageLevel, WriteRequest};
use favilla_planner::QueryControl;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use tokio::runtime::Handle;

use crate::Session;
use crate::cache::Purpose;
use crate::catalog::{Expansion, scans};
use crate::session::State;
use crate::views::Views;

/// Finding a table's files and schema counts as a job if it takes this long.
const NOTABLE_LOAD: Duration = Duration::from_millis(50);

pub struct Context {
    pub(crate) session: Arc<Session>,
    pub(crate) state: State,
    pub(crate) global_views: Views,
    pub(crate) expansion: Expansion,
    /// The kind and the name of each temporary object that analysis has found.
    pub(crate) temporary_read: RefCell<Vec<(&'static str, Name)>>,
    /// Whether analysis has found any table or view.
    pub(crate) tables_read: Cell<bool>,
    /// What `current_timestamp` gives in all the queries of a statement that runs several.
    pub(crate) clock: Cell<Option<i64>>,
    pub(crate) control: QueryControl,
}

impl Context {
    pub fn new(session: Arc<Session>, control: QueryControl) -> Self {
        let mut state = session.state.lock().clone();
        state.python.list_artifacts(&mut state.config);
        // The call site changes with each request, and a changed setting would discard the session's analyses.
        for (key, value) in control.properties.iter().filter(|(key, _)| key != CALL_SITE) {
            // Only a declared setting can refuse a value, and none has this prefix.
            state.config.set(&format!("spark.favilla.localProperty.{key}"), value).ok();
        }
        let global_views = session.engine.global_views.lock().clone();
        Self::with(session, state, global_views, Expansion::default(), control)
    }

    fn with(
        session: Arc<Session>,
        state: State,
        global_views: Views,
        expansion: Expansion,
        control: QueryControl,
    ) -> Self {
        let (temporary_read, tables_read, clock) = Default::default();
        Self { session, state, global_views, expansion, temporary_read, tables_read, clock, control }
    }

    /// A context that starts as this one is, and has read nothing.
    pub(crate) fn child(&self) -> Self {
        let Self { session, state, global_views, expansion, control, .. } = self;
        Self::with(session.clone(), state.clone(), global_views.clone(), expansion.clone(), control.clone())
    }

    pub fn config(&self) -> &Config {
        &self.state.config
    }

    pub fn analyze(&self, relation: &Relation) -> Result<Analyzed> {
        favilla_analyzer::analyze(relation, &self.analysis_config()?, self)
    }

    pub(crate) fn fit<T>(&self, work: impl FnOnce(&mut Fitter) -> Result<T>) -> Result<T> {
        let mut config = self.analysis_config()?;
        // Columns have their collations by now.
        config.unset(DEFAULT_COLLATION.key());
        work(&mut Fitter::new(&config, self))
    }

    /// For the analysis of one definition, whose `DEFAULT COLLATION` this is.
    pub(crate) fn set_default_collation(&mut self, collation: Option<Collation>) -> Result<()> {
        self.state.config.unset(DEFAULT_COLLATION.key());
        let Some(collation) = collation else { return Ok(()) };
        self.state.config_version = crate::views::next_version();
        self.state.config.set(DEFAULT_COLLATION.key(), &collation.to_string())
    }

    /// The settings, with the current database for `current_database()` to read.
    pub(crate) fn analysis_config(&self) -> Result<Config> {
        let mut config = self.config().clone();
        let database = self.expansion.session_database().unwrap_or(self.current_database());
        if config.get(CURRENT_DATABASE) != database {
            config.set(CURRENT_DATABASE.key(), database)?;
        }
        Ok(config)
    }

    /// Plans the query. It runs as the stream is read, and stops when the stream is dropped.
    pub fn execute(&self, plan: &Plan) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        self.execute_frame(plan, None)
    }

    /// Also remembers how the client's DataFrame `frame` ran, for `explain`.
    pub fn execute_frame(&self, plan: &Plan, frame: Option<PlanId>) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (backend, runs) = (&self.session.engine.backend, self.session.runs.clone());
        let plan = favilla_planner::plan(&self.optimize(plan)?, self.config(), backend.cluster_size())?;
        let initial = plan.clone();
        let remember = move |ran| runs.add(frame, initial, ran);
        Ok(backend.execute(&plan, self.config(), self.control.clone(), remember))
    }

    pub fn write(&self, query: &Analyzed, request: &WriteRequest) -> Result<()> {
        if request.format.as_ref().is_some_and(|format| format.eq_ignore_ascii_case("noop")) {
            return Handle::current().block_on(self.execute(query.plan())?.try_for_each(|_| async { Ok(()) }));
        } else if self.means_delta(request.format.as_deref()) {
            return self.save_delta(query, request);
        }
        self.refuse_plain_write(request)?;
        let schema = query.schema();
        self.write_as(&favilla_sources::in_bucket_order(query.plan(), &schema, request), &schema, request)
    }

    /// Writes rows under the names in `schema`.
    pub(crate) fn write_as(&self, rows: &Plan, schema: &favilla_common::Fields, request: &WriteRequest) -> Result<()> {
        let backend = &self.session.engine.backend;
        let plan = favilla_planner::plan_write(&self.optimize(rows)?, self.config(), backend.cluster_size())?;
        Handle::current().block_on(backend.write(&plan, schema, request, self.config(), self.control.clone()))?;
        self.refresh_cached_path(&request.path);
        Ok(())
    }

    pub fn input_files(plan: &Plan) -> BTreeSet<String> {
        scans(plan).into_iter().flat_map(|scan| &scan.table.files).map(|file| file.url.clone()).collect()
    }

    pub(crate) fn optimize(&self, plan: &Plan) -> Result<Plan> {
        self.optimize_as_it_is(&self.with_cached_rows(&self.with_current_files(plan)?, Purpose::Run)?)
    }

    /// Runs a plan in which cached rows have their places already, and leaves its rows with the backend.
    pub(crate) fn keep(&self, plan: &Plan, level: StorageLevel) -> Result<CachedRows> {
        let backend = &self.session.engine.backend;
        let plan = favilla_planner::plan_write(&self.optimize_as_it_is(plan)?, self.config(), backend.cluster_size())?;
        Handle::current().block_on(backend.keep(&plan, level, self.config(), self.control.clone()))
    }

    /// Stops the clock for the queries that `work` runs.
    pub(crate) fn at_one_instant<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = self.clock.replace(Some(favilla_functions::datetime::now()));
        let outcome = work();
        self.clock.set(outer);
        outcome
    }

    pub(crate) fn optimize_as_it_is(&self, plan: &Plan) -> Result<Plan> {
        let now = self.clock.get().map(|now| favilla_plan::Expr::literal(now, favilla_common::DataType::Timestamp));
        let plan = now.map_or_else(|| plan.clone(), |now| favilla_optimizer::set_clock(plan, &now));
        let plan = favilla_optimizer::run_recursions(&plan, &|step| self.run(step))?;
        favilla_optimizer::optimize(&plan, self.config())
    }
}

impl Host for Context {
    fn view(&self, name: &Name, options: &Options) -> Result<Option<View>> {
        self.named_relation(name, options)
    }

    fn logged_table(&self, request: &ReadRequest) -> Result<Option<Analyzed>> {
        self.delta_source(request)?.map(|table| self.read_delta(&table)).transpose()
    }

    fn read(&self, request: &ReadRequest) -> Result<Arc<FileTable>> {
        let loading = self.control.cancellation.run_until_cancelled(favilla_sources::load(request, self.config()));
        let (table, metrics) = Handle::current().block_on(meter::measure(loading));
        if Duration::from_nanos(metrics.run_time) >= NOTABLE_LOAD {
            let kind = if request.schema.is_some() { "listing" } else { "listing and schema inference" };
            let format = table.as_ref().and_then(|table| table.as_ref().ok()).map_or("", |table| &table.format);
            self.session.engine.events().worked(self.control.request(&format!("{kind} of {format} files")), &metrics);
        }
        table.ok_or_else(cancelled)?
    }

    fn run(&self, plan: &Plan) -> Result<Vec<RecordBatch>> {
        Handle::current().block_on(self.execute(plan)?.try_collect())
    }

    fn python_function(&self, name: &[String], as_table: bool) -> Option<Arc<favilla_plan::PythonFunction>> {
        let function = self.find_python_function(name, as_table)?;
        self.temporary_read.borrow_mut().push(("FUNCTION", name.to_vec()));
        Some(function)
    }

    fn version(&self) -> u64 {
        let State { config_version, views, routines, .. } = &self.state;
        let shared = (self.global_views.version, self.session.engine.catalog.version());
        BuildHasherDefault::<DefaultHasher>::new().hash_one((config_version, views.version, routines.version, shared))
    }
}
