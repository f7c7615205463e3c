//! Commands.

use favilla_common::errors::unsupported;
use favilla_common::{Result, Value};
use favilla_plan::unresolved::catalog::{
    Buckets, CatalogCommand, Content, CreateTable, Insert, InsertTarget, Properties, TableInsert, take_path,
};
use favilla_plan::unresolved::delta::{DeltaAction, DeltaCommand, Overwritten, Replacement};
use favilla_plan::unresolved::{Expr, ExprKind};
use favilla_plan::{SaveMode, WriteRequest};
use favilla_proto as proto;
use favilla_proto::command::CommandType;
use favilla_proto::write_operation::save_table::TableSaveMethod;
use favilla_proto::write_operation::{SaveMode as Mode, SaveType};
use favilla_proto::write_operation_v2::Mode as ModeV2;

use super::{Decoder, required, variant_name};

impl Decoder<'_> {
    /// Carries out a command. For SQL, returns the relation that stands for its result.
    pub fn command(&mut self, command: proto::Command) -> Result<Option<proto::Relation>> {
        match required(command.command_type, "a command")? {
            CommandType::SqlCommand(sql) => return self.sql_command(required(sql.input, "a SQL statement")?).map(Some),
            CommandType::RegisterFunction(udf) => self.client.session.register_python(self.python_function(udf)?),
            CommandType::RegisterTableFunction(udtf) => self.client.session.register_python(self.table_function(udtf)?),
            CommandType::RegisterDataSource(source) => self.client.session.register_python(self.data_source(source)?),
            CommandType::WriteOperation(write) => self.write(write)?,
            CommandType::WriteOperationV2(write) => self.write_to(write)?,
            CommandType::MergeIntoTableCommand(merge) => drop(self.change_rows(merge, Default::default())?),
            CommandType::Extension(any) if any.type_url == super::delta::CHANGE => {
                return super::sql::as_relation(&self.delta_change(any.value.into())?).map(Some);
            }
            CommandType::CreateDataframeView(view) => {
                let name = favilla_sql::parse_name(&view.name, self.config())?;
                let query = self.analyze(required(view.input, "a view's query")?)?;
                self.context.create_frame_view(&name, view.is_global, view.replace, query)?;
            }
            CommandType::RemoveCachedRemoteRelationCommand(remove) => {
                self.client.stored.remove(&required(remove.relation, "a plan's id")?.relation_id);
            }
            other => return Err(unsupported(feature_name(&other))),
        }
        Ok(None)
    }

    fn write(&mut self, write: proto::WriteOperation) -> Result<()> {
        let mode = match write.mode() {
            Mode::Unspecified | Mode::ErrorIfExists => SaveMode::ErrorIfExists,
            Mode::Append => SaveMode::Append,
            Mode::Overwrite => SaveMode::Overwrite,
            Mode::Ignore => SaveMode::Ignore,
        };
        let buckets = buckets(&write)?;
        if write.with_schema_evolution {
            return Err(unsupported("schema evolution in a write"));
        }
        let query = self.relation(required(write.input, "the data to write")?)?;
        let mut options: Properties = write.options.into_iter().collect();
        let (location, format, partition_by) = (take_path(&mut options), write.source, write.partitioning_columns);
        let table = match write.save_type {
            Some(SaveType::Table(table)) => table,
            _ if buckets.is_some() => return Err(buckets_without_table("save")),
            _ if !write.clustering_columns.is_empty() && self.context.means_delta(format.as_deref()) => {
                return Err(unsupported("the Delta table feature clustering (clusterBy)"));
            }
            save_type => {
                let path = if let Some(SaveType::Path(path)) = save_type { path } else { location.unwrap_or_default() };
                let options = options.into_iter().collect();
                let request = WriteRequest { format, path, mode, partition_by, options, ..Default::default() };
                if let Some(source) = self.context.python_source(request.format.as_deref()) {
                    return self.context.write_python_source(&source, query, &request);
                }
                return self.context.write(&self.context.analyze(&query)?, &request);
            }
        };
        let name = favilla_sql::parse_name(&table.table_name, self.config())?;
        let command = match table.save_method() {
            TableSaveMethod::InsertInto if buckets.is_some() => return Err(buckets_without_table("insertInto")),
            TableSaveMethod::InsertInto if !partition_by.is_empty() => return Err(partitioned_insert(name)),
            TableSaveMethod::InsertInto => {
                let (overwrite, options) = (mode == SaveMode::Overwrite, options.into_iter().collect());
                let target = InsertTarget::Table(TableInsert { name, overwrite, options, ..Default::default() });
                CatalogCommand::Insert(vec![Insert { target, query }])
            }
            _ => {
                let (content, cluster_by) = (Content::Query(query), write.clustering_columns);
                let table = CreateTable { name, mode, content, format, options, location, ..Default::default() };
                CatalogCommand::CreateTable(CreateTable { partition_by, cluster_by, buckets, ..table })
            }
        };
        self.context.run_catalog_command(command).map(drop)
    }

    /// `writeTo`. Tables of plain files can only be created this way.
    fn write_to(&mut self, write: proto::WriteOperationV2) -> Result<()> {
        let (name, mode) = (favilla_sql::parse_name(&write.table_name, self.config())?, write.mode());
        let query = self.relation(required(write.input, "the data to write")?)?;
        let mut options: Properties = write.options.into_iter().collect();
        if matches!(mode, ModeV2::Create | ModeV2::Replace | ModeV2::CreateOrReplace) {
            let (partition_by, buckets) = partitioning(&self.expressions(write.partitioning_columns)?)?;
            let mut properties: Properties = write.table_properties.into_iter().collect();
            let location = take_path(&mut options).or(properties.remove("location"));
            let (format, cluster_by) = (write.provider.or(properties.remove("provider")), write.clustering_columns);
            let table = CreateTable {
                content: Content::Query(query),
                format,
                options,
                location,
                properties,
                ..Default::default()
            };
            let table = CreateTable { name: name.clone(), partition_by, cluster_by, buckets, ..table };
            let replacement = if mode == ModeV2::Replace { Replacement::Required } else { Replacement::IfExists };
            let command = match mode {
                ModeV2::Create => CatalogCommand::CreateTable(table),
                _ => DeltaCommand::instead_of(
                    "REPLACE TABLE AS SELECT",
                    name,
                    DeltaAction::Create { table, replacement },
                )
                .into(),
            };
            return self.context.run_catalog_command(command).map(drop);
        }
        let scope = match mode {
            ModeV2::Overwrite => {
                Overwritten::Where(self.condition(required(write.overwrite_condition, "a condition")?, None)?)
            }
            ModeV2::OverwritePartitions => Overwritten::Partitions,
            _ => Overwritten::Nothing,
        };
        let insert = TableInsert { by_name: true, options: options.into_iter().collect(), ..Default::default() };
        let command =
            DeltaCommand { name: name.clone(), action: DeltaAction::Insert { insert, query, scope }, otherwise: None };
        match self.context.run_catalog_command(command.into()) {
            Err(error) if error.is("DELTA_MISSING_DELTA_TABLE") && !name[0].eq_ignore_ascii_case("delta") => {
                Err(write_to_files(name))
            }
            outcome => outcome.map(drop),
        }
    }
}

/// `bucketBy` and `sortBy`. As in Spark, no buckets means none, and `clusterBy` excludes all other layouts.
fn buckets(write: &proto::WriteOperation) -> Result<Option<Buckets>> {
    let buckets = write.bucket_by.as_ref().filter(|by| by.num_buckets != 0).map(|by| Buckets {
        count: usize::try_from(by.num_buckets).unwrap_or(0),
        columns: by.bucket_column_names.clone(),
        sort_columns: write.sort_column_names.clone(),
    });
    match (&buckets, write.clustering_columns.is_empty()) {
        (None, _) if !write.sort_column_names.is_empty() => Err(sort_without_buckets()),
        (_, false) if !write.partitioning_columns.is_empty() => Err(favilla_sql::clustered_and_partitioned()),
        (Some(_), false) => Err(favilla_sql::clustered_and_bucketed()),
        _ => Ok(buckets),
    }
}

/// The columns and the buckets that `partitionedBy` names.
fn partitioning(transforms: &[Expr]) -> Result<(Vec<String>, Option<Buckets>)> {
    let refusal = || unsupported("partition transforms other than one bucket");
    let column = |expr: &Expr| match &*expr.kind {
        ExprKind::Column { name, .. } => Ok(name.join(".")),
        _ => Err(refusal()),
    };
    let (mut columns, mut buckets) = (Vec::new(), None);
    for transform in transforms {
        match &*transform.kind {
            ExprKind::Call(call) if call.name == ["bucket"] && call.args.len() > 1 && buckets.is_none() => {
                let ExprKind::Literal(Value::Int(count), _) = &*call.args[0].kind else { return Err(refusal()) };
                let columns = call.args[1..].iter().map(column).collect::<Result<_>>()?;
                buckets = Some(Buckets { count: usize::try_from(*count).unwrap_or(0), columns, sort_columns: vec![] });
            }
            _ => columns.push(column(transform)?),
        }
    }
    Ok((columns, buckets))
}

favilla_common::conditions! {
    sort_without_buckets() = Analysis, "SORT_BY_WITHOUT_BUCKETING", "42601",
        "sortBy orders the rows of buckets, so it needs bucketBy.";

    buckets_without_table(operation: Text) = Analysis, "_LEGACY_ERROR_TEMP_1312", "",
        "Only saveAsTable takes bucketBy; {operation} does not.";

    partitioned_insert(tableName: Name) = Analysis, "PARTITION_BY_NOT_ALLOWED_WITH_INSERT_INTO", "42601",
        "{tableName} has its partitioning already, so insertInto takes no partitionBy.";

    write_to_files(identifier: Name) = Analysis, "_LEGACY_ERROR_TEMP_1012", "",
        "writeTo cannot add to {identifier}, which is kept in plain files. Use insertInto or saveAsTable.";
}

/// What users call a command that we lack.
fn feature_name(command: &CommandType) -> String {
    let name = match command {
        CommandType::MlCommand(_) => "MLlib",
        CommandType::WriteStreamOperationStart(_)
        | CommandType::StreamingQueryCommand(_)
        | CommandType::StreamingQueryManagerCommand(_)
        | CommandType::StreamingQueryListenerBusCommand(_) => "streaming",
        other => return format!("the command {}", variant_name(other)),
    };
    name.into()
}
