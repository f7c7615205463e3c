//! Reads a Delta table: as it is now, as it was, or its changes.

use std::collections::HashMap;
use std::sync::Arc;

use favilla_analyzer::{Analyzed, Host};
use favilla_common::settings::DEFAULT_FORMAT;
use favilla_common::{DataType, Field, Options, Result, Value};
use favilla_delta::{Beyond, Log, Snapshot, changes, is_delta, schema};
use favilla_plan::unresolved::delta::{
    CHANGES_OPTION, TIME_EXPRESSION_OPTION, TIMESTAMP_OPTION, VERSION_OPTION, version_suffix,
};
use favilla_plan::unresolved::{Expr, ExprKind, Relation, RelationKind};
use favilla_plan::{EvalMode, FileTable, Plan, ReadRequest};
use itertools::Itertools;

use super::build::{Build, call, string};
use super::{Target, errors};
use crate::Context;
use crate::catalog::{replace_listings, scans};

impl Context {
    pub fn means_delta(&self, format: Option<&str>) -> bool {
        format.map_or_else(|| is_delta(&self.config().get(DEFAULT_FORMAT)), is_delta)
    }

    /// `None` for another format.
    pub(crate) fn delta_source(&self, request: &ReadRequest) -> Result<Option<Target>> {
        if !self.means_delta(request.format.as_deref()) {
            return Ok(None);
        } else if request.schema.as_ref().is_some_and(|schema| !schema.is_empty()) {
            return Err(errors::schema_in_read());
        }
        let mut options = request.options.clone();
        let paths = request.paths.iter().cloned().chain(options.remove("path"));
        let path = paths.exactly_one().map_err(|_| errors::one_path())?;
        let target = self.delta_at(&path, None, options.clone())?;
        let earlier = path.rsplit_once('@').and_then(|(table, suffix)| Some((table, version_suffix(suffix)?)));
        let Some((table, (key, value))) = earlier else { return Ok(Some(target)) };
        if target.log.exists()? {
            return Ok(Some(target));
        } else if options.get(key).is_some() {
            return Err(errors::version_and_time());
        }
        options.set(key, value);
        self.delta_at(table, None, options).map(Some)
    }

    pub(crate) fn read_delta(&self, Target { log, options, .. }: &Target) -> Result<Analyzed> {
        let earlier = self.earlier_snapshot(log, options, Beyond::Error)?;
        if options.flag(CHANGES_OPTION)?.or(options.flag("readChangeData")?) == Some(true) {
            return if earlier.is_some() { Err(errors::version_and_time()) } else { self.read_changes(log, options) };
        }
        let (snapshot, table) = match earlier {
            Some(snapshot) => (snapshot.clone(), snapshot.table(log).map(|table| Snapshot::fixed(&table))?.into()),
            None => log.current().and_then(|snapshot| Ok((snapshot.clone(), snapshot.table(log)?)))?,
        };
        self.scan_delta(&snapshot.definition.schema, [table])
    }

    /// The rows of the files under the names in `fields`.
    pub(super) fn scan_delta<const N: usize>(&self, fields: &[Field], tables: [Arc<FileTable>; N]) -> Result<Analyzed> {
        let readable = |field: &Field| Field { data_type: field.data_type.as_nullable(), ..field.clone() };
        let fields = schema::visible(fields).iter().map(readable).collect_vec();
        let parts = tables.into_iter().map(|table| (vec![], table)).collect();
        self.fit(|fitter| fitter.scan(parts, &self.column_definitions(&fields), &fields))
    }

    /// The snapshot that the options choose, if they do.
    pub(super) fn earlier_snapshot(
        &self,
        log: &Log,
        options: &Options,
        beyond: Beyond,
    ) -> Result<Option<Arc<Snapshot>>> {
        let version = options.parsed::<i64>(VERSION_OPTION, "a whole number")?;
        let time = match options.get(TIME_EXPRESSION_OPTION) {
            Some(text) => Some(self.milliseconds(favilla_sql::parse_expression(text, self.config())?, text)?),
            None => self.time_option(options, TIMESTAMP_OPTION)?,
        };
        match (version, time) {
            (Some(_), Some(_)) => Err(errors::version_and_time()),
            (Some(version), None) => log.at(version).map(Some),
            (None, Some(time)) => log.at(log.version_at(time, beyond)?).map(Some),
            (None, None) => Ok(None),
        }
    }

    fn time_option(&self, options: &Options, key: &str) -> Result<Option<i64>> {
        options.get(key).map(|text| self.milliseconds(string(text), text)).transpose()
    }

    fn milliseconds(&self, expr: Expr, text: &str) -> Result<i64> {
        let time = ExprKind::Cast { expr, to: DataType::Timestamp, mode: Some(EvalMode::Try) }.into();
        let values = self.values(&Relation::from(RelationKind::OneRow).select([call("unix_millis", [time])]))?;
        values.first().and_then(|row| row[0].as_int()).ok_or_else(|| errors::invalid_time(text))
    }

    /// The rows of a small query.
    pub(super) fn values(&self, query: &Relation) -> Result<Vec<Vec<Value>>> {
        let batches = self.run(self.analyze(query)?.plan())?;
        let rows = batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |row| (batch, row)));
        Ok(rows.map(|(batch, row)| batch.columns().iter().map(|c| Value::from_array(c, row)).collect()).collect())
    }

    pub(super) fn count(&self, rows: &Relation) -> Result<u64> {
        let counted = self.values(&rows.select([call("count", [Expr::star()])]))?;
        Ok(counted.first().and_then(|row| row[0].as_int()).unwrap_or(0) as u64)
    }

    fn read_changes(&self, log: &Log, options: &Options) -> Result<Analyzed> {
        let end_of = |side: &str, of_time: &dyn Fn(i64) -> Result<i64>| {
            let version = options.parsed::<i64>(&format!("{side}Version"), "a whole number")?;
            match (version, self.time_option(options, &format!("{side}Timestamp"))?) {
                (Some(_), Some(_)) => Err(errors::version_and_time()),
                (None, Some(time)) => of_time(time).map(Some),
                (version, None) => Ok(version),
            }
        };
        let start = end_of("starting", &|time| log.version_from(time))?.ok_or_else(errors::no_change_start)?;
        let end = end_of("ending", &|time| log.version_at(time, Beyond::Latest))?;
        let (definition, tables) = changes::read(log, start, end)?;
        self.scan_delta(&definition.schema, tables.map(Arc::new))
    }

    /// The current files for each scan whose table has had a commit. As in Delta Lake, each action reads the latest.
    pub(crate) fn current_delta_files(&self, plan: &Plan) -> Result<HashMap<*const FileTable, Arc<FileTable>>> {
        let (mut current, mut snapshots) = (HashMap::new(), HashMap::new());
        let tables = scans(plan).into_iter().map(|scan| &scan.table).filter(|table| Snapshot::is_followed_by(table));
        for table in tables.unique_by(|table| Arc::as_ptr(table)) {
            let log = Log::open(&table.roots[0], self.config(), &table.options)?;
            if !snapshots.contains_key(&log.root) {
                snapshots.insert(log.root.clone(), log.current()?);
            }
            let new =
                snapshots[&log.root].in_place_of(&log, table)?.ok_or_else(|| errors::schema_changed(&log.root))?;
            if !Arc::ptr_eq(&new, table) {
                current.insert(Arc::as_ptr(table), new);
            }
        }
        Ok(current)
    }

    /// The plan with the versions that its Delta tables have now, whatever is committed later.
    pub(super) fn with_fixed_delta_files(&self, plan: &Plan) -> Result<Plan> {
        let plan = self.with_current_files(plan)?;
        let followed = scans(&plan).into_iter().map(|scan| &scan.table).filter(|table| Snapshot::is_followed_by(table));
        let fixed = followed.map(|table| (Arc::as_ptr(table), Snapshot::fixed(table).into())).collect();
        Ok(replace_listings(&plan, &fixed, &mut HashMap::new()))
    }
}

/// Whether a query reads the table.
pub(super) fn reads_table(plan: &Plan, log: &Log) -> bool {
    let root = log.root.to_string();
    scans(plan).iter().any(|scan| scan.table.roots.contains(&root))
}
