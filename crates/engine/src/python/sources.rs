//! Python data sources. The driver asks a source for its schema and parts, and tasks read or write those.

use std::sync::Arc;

use favilla_analyzer::Host;
use favilla_common::errors::{internal, unsupported};
use favilla_common::{DataType, ErrorClass, Field, Fields, Options, Result, Value, names, type_json};
use favilla_plan::unresolved::{PythonRelation, Relation, RelationKind};
use favilla_plan::{PythonFunction, ReadRequest, Role, SaveMode, WriteRequest};
use favilla_python::depot;
use futures::TryStreamExt;
use serde_json::{Value as Json, json};
use tokio::runtime::Handle;

use crate::{Context, QueryControl, Table};

favilla_common::conditions! {
    source_failed(action: Text, msg: Text) = Analysis, "PYTHON_DATA_SOURCE_ERROR", "38000",
        "A Python data source failed when it was asked for its {action}. {msg}";

    unsupported_mode(source: Text, createMode: Quoted) = Analysis, "UNSUPPORTED_DATA_SOURCE_SAVE_MODE", "0A000",
        "The data source {source} cannot be written in the mode {createMode}. Choose append or overwrite.";
}

/// A source, or what came of a question to it.
type Subject = Arc<PythonFunction>;

impl Context {
    pub fn python_source(&self, format: Option<&str>) -> Option<Subject> {
        self.state.python.sources.get(&*names::fold(format?)).cloned()
    }

    pub fn read_python_source(&self, source: &Subject, request: &ReadRequest) -> Result<RelationKind> {
        let options = options_with_paths(&request.options, &request.paths);
        let (mut question, mut source) = (json!({"ask": "reader", "options": options}), source.clone());
        let schema = match &request.schema {
            Some(schema) => DataType::Struct(schema.clone()),
            None => {
                let declared;
                (declared, source) = self.ask(&source, json!({"ask": "schema", "options": options}), no_columns())?;
                question = json!({"ask": "reader"});
                match declared.as_str().unwrap_or_default() {
                    json if json.starts_with('{') => type_json::from_json(json)?,
                    ddl => favilla_sql::parse_schema(ddl, self.config())?,
                }
            }
        };
        let schema = schema.without_char_lengths();
        question["schema"] = type_json::to_json(&schema).into();
        let (parts, reader) = self.ask(&source, question, no_columns())?;
        let parts = parts.as_i64().ok_or_else(|| internal("A Python data source has no partitions"))?;
        let numbers = RelationKind::Range { start: 0, end: parts, step: 1, partitions: Some(parts as usize) };
        Ok(mapped(numbers.into(), &reader, Role::Read, schema))
    }

    pub fn write_python_source(&self, source: &Subject, query: Relation, request: &WriteRequest) -> Result<()> {
        favilla_common::rehearsal::check_allowed("sinks", format_args!("a write to the Python sink {}", source.name))?;
        if !matches!(request.mode, SaveMode::Append | SaveMode::Overwrite) {
            return Err(unsupported_mode(&source.name, format_args!("{:?}", request.mode)));
        } else if !request.partition_by.is_empty() {
            return Err(unsupported("partitionBy for a Python data source"));
        }
        let paths = Some(request.path.clone()).filter(|path| !path.is_empty());
        let question = json!({
            "ask": "writer",
            "options": options_with_paths(&request.options, paths.as_slice()),
            "schema": type_json::to_json(&DataType::Struct(self.analyze(&query)?.schema())),
            "overwrite": request.mode == SaveMode::Overwrite,
        });
        let (_, writer) = self.ask(source, question, no_columns())?;
        let message: Fields = [Field::new("message", DataType::Binary, true)].into();
        let written = self.analyze(&mapped(query, &writer, Role::Write, DataType::Struct(message.clone())).into())?;
        let mut messages = vec![];
        let outcome = Handle::current().block_on(self.execute(written.plan())?.try_for_each(|batch| {
            messages.extend((0..batch.num_rows()).map(|row| vec![Value::from_array(batch.column(0), row)]));
            async { Ok(()) }
        }));
        // A task that failed has no message.
        messages.extend(outcome.is_err().then(|| vec![Value::Null]));
        let ending = json!({"ask": if outcome.is_ok() { "commit" } else { "abort" }});
        // A write that was cancelled is aborted too.
        let uncancelled = Self { control: QueryControl::default(), ..self.child() };
        let ended = uncancelled.ask(&writer, ending, Table::new(message, messages)?.into());
        outcome.and(ended.map(drop))
    }

    fn ask(&self, subject: &Subject, question: Json, rows: Relation) -> Result<(Json, Subject)> {
        let answer = [Field::new("reply", DataType::String, true), Field::new("subject", DataType::Binary, true)];
        let inquiry = mapped(rows, subject, Role::Inquiry(question.to_string().into()), DataType::structure(answer));
        let batches = self.run(self.analyze(&inquiry.into())?.plan()).map_err(|error| match error.class {
            ErrorClass::Python => source_failed(question["ask"].as_str().unwrap_or_default(), &error.message),
            _ => error,
        })?;
        let answer = batches.first().map(|batch| [0, 1].map(|at| Value::from_array(batch.column(at), 0)));
        let Some([Value::String(reply), Value::Binary(pickle)]) = answer else {
            return Err(internal("A Python data source gave no answer"));
        };
        let next = PythonFunction { pickle: depot::pickle(&pickle)?, ..PythonFunction::clone(subject) };
        Ok((serde_json::from_str(&reply).map_err(internal)?, Arc::new(next)))
    }
}

fn no_columns() -> Relation {
    RelationKind::OneRow.into()
}

fn mapped(input: Relation, subject: &Subject, role: Role, returns: DataType) -> RelationKind {
    let function = Arc::new(PythonFunction { returns: Some(returns), ..PythonFunction::clone(subject) });
    RelationKind::Python(PythonRelation::Map { input, function, role }.into())
}

fn options_with_paths(options: &Options, paths: &[String]) -> Options {
    let mut options = options.clone();
    match paths {
        [] => {}
        [only] => options.set("path", only),
        _ => options.set("paths", json!(paths).to_string()),
    }
    options
}
