//! Commands.

use favilla_common::errors::unsupported;
use favilla_common::{Options, Result};
use favilla_engine::View;
use favilla_plan::{SaveMode, WriteRequest};
use favilla_proto as proto;
use favilla_proto::command::CommandType;
use favilla_proto::write_operation::{SaveMode as Mode, SaveType};

use super::{Decoder, required, variant_name};

impl Decoder<'_> {
    /// Carries out a command. For SQL, returns the relation that stands for its result.
    pub fn command(&mut self, command: proto::Command) -> Result<Option<proto::Relation>> {
        match required(command.command_type, "a command")? {
            CommandType::SqlCommand(sql) => return self.sql_command(required(sql.input, "a SQL statement")?).map(Some),
            CommandType::WriteOperation(write) => self.write(write)?,
            CommandType::CreateDataframeView(view) => {
                let name = favilla_sql::parse_name(&view.name, self.config())?;
                let query = self.analyze(required(view.input, "a view's query")?)?;
                self.context.create_view(&name, view.is_global, view.replace, View::Analyzed(query))?;
            }
            CommandType::RemoveCachedRemoteRelationCommand(remove) => {
                self.client.stored.remove(&required(remove.relation, "a plan's id")?.relation_id);
            }
            other => return Err(unsupported(feature_name(&other))),
        }
        Ok(None)
    }

    fn write(&mut self, write: proto::WriteOperation) -> Result<()> {
        if write.bucket_by.is_some() || !write.sort_column_names.is_empty() || !write.clustering_columns.is_empty() {
            return Err(unsupported("bucketBy, sortBy and clusterBy"));
        }
        let mode = match write.mode() {
            Mode::Unspecified | Mode::ErrorIfExists => SaveMode::ErrorIfExists,
            Mode::Append => SaveMode::Append,
            Mode::Overwrite => SaveMode::Overwrite,
            Mode::Ignore => SaveMode::Ignore,
        };
        let mut options: Options = write.options.into_iter().collect();
        let path_option = options.remove("path");
        let path = match write.save_type {
            Some(SaveType::Table(_)) => return Err(unsupported("saveAsTable and insertInto")),
            Some(SaveType::Path(path)) => path,
            None => path_option.unwrap_or_default(),
        };
        let request =
            WriteRequest { format: write.source, path, mode, partition_by: write.partitioning_columns, options };
        self.context.write(&self.analyze(required(write.input, "the data to write")?)?, &request)
    }
}

/// What users call a command that we lack.
fn feature_name(command: &CommandType) -> String {
    let name = match command {
        CommandType::RegisterFunction(_) | CommandType::RegisterTableFunction(_) => "user-defined functions",
        CommandType::RegisterDataSource(_) => "Python data sources",
        CommandType::WriteOperationV2(_) => "writeTo",
        CommandType::MergeIntoTableCommand(_) => "mergeInto",
        CommandType::CheckpointCommand(_) => "checkpoint and localCheckpoint",
        CommandType::MlCommand(_) => "MLlib",
        CommandType::WriteStreamOperationStart(_)
        | CommandType::StreamingQueryCommand(_)
        | CommandType::StreamingQueryManagerCommand(_)
        | CommandType::StreamingQueryListenerBusCommand(_) => "streaming",
        other => return format!("the command {}", variant_name(other)),
    };
    name.into()
}
