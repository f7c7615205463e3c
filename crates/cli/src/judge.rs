//! Tells `favilla check` what the engine makes of SQL, functions, formats, paths and settings, and runs none of them.
//!
//! Standard input holds a JSON list of questions. The answer is a list with the remarks on each.

use std::io::{self, Write};

use favilla_common::errors::unsupported;
use favilla_common::origin::Place;
use favilla_common::{Config, DataType, Error, Value, names};
use favilla_functions::Typed;
use favilla_plan::Expr;
use favilla_plan::unresolved::Statement;
use favilla_plan::unresolved::catalog::CatalogCommand;
use favilla_sources::store::Location;
use favilla_sql::{Mention, Parameters, mentions, parse_expression, parse_statement};
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::settings::Settings;

const UNSUPPORTED: &str = "FAVILLA_UNSUPPORTED";

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Question {
    Statement(String),
    Expression(String),
    Function(String),
    Format(String),
    Path(String),
    Setting(String, String),
}

#[derive(Serialize)]
struct Remark {
    /// Counted from 0, within the question's text.
    line: usize,
    /// False if we cannot tell whether Favilla lacks something.
    lacks: bool,
    message: String,
}

pub fn answer() -> Result<()> {
    let questions: Vec<Question> = serde_json::from_reader(io::stdin().lock())?;
    let remarks: Vec<_> = questions.iter().map(remarks).collect();
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string(&remarks)?)?)
}

fn remarks(question: &Question) -> Vec<Remark> {
    let config = Config::default();
    let lacking = |message| Remark { line: 0, lacks: true, message };
    let remark = match question {
        Question::Statement(text) => {
            return of_sql(text, parse_statement(text, &config, &Parameters::default()).map(|s| statement_refusal(&s)));
        }
        Question::Expression(text) => return of_sql(text, parse_expression(text, &config).map(|_| None)),
        Question::Function(name) => lack(Mention::Function, name).map(lacking),
        Question::Path(path) => lack(Mention::Path, path).map(lacking),
        Question::Setting(key, value) => setting_refusal(key, value).map(lacking),
        Question::Format(name) => favilla_engine::check_format(name).err().map(|error| match error.is(UNSUPPORTED) {
            true => lacking(error.message.clone()),
            false => {
                let message =
                    format!("The format {name} is not built in. It works only if it is a Python data source.");
                Remark { line: 0, lacks: false, message }
            }
        }),
    };
    remark.into_iter().collect()
}

fn of_sql(text: &str, parsed: favilla_common::Result<Option<String>>) -> Vec<Remark> {
    let remark = |start: usize, lacks, message| Remark {
        line: text.bytes().take(start).filter(|byte| *byte == b'\n').count(),
        lacks,
        message,
    };
    let whole = match parsed {
        Ok(refusal) => refusal.map(|message| remark(0, true, message)),
        Err(error) => {
            let start = if let Some(Place::Sql { start, .. }) = error.origin.place() { *start } else { 0 };
            let prefix = if error.is(UNSUPPORTED) { "" } else { "The SQL could not be read to its end. " };
            Some(remark(start, error.is(UNSUPPORTED), format!("{prefix}{}", error.message)))
        }
    };
    let parts =
        mentions(text).into_iter().filter_map(|(kind, name, start)| Some(remark(start, true, lack(kind, name)?)));
    whole.into_iter().chain(parts).collect()
}

fn statement_refusal(statement: &Statement) -> Option<String> {
    match statement {
        Statement::Set { key: Some(key), value: Some(value) } => setting_refusal(key, value),
        Statement::Catalog(command) => match &**command {
            CatalogCommand::NeedsHive(what) => Some(format!(
                "{} With Hive support, a table can be STORED AS PARQUET, ORC or AVRO.",
                unsupported(what).message
            )),
            _ => None,
        },
        _ => None,
    }
}

/// Why Favilla refuses this, if Spark has it. A name that neither has may be the program's own.
fn lack(kind: Mention, name: &str) -> Option<String> {
    let error: Error = match kind {
        Mention::Format => favilla_engine::check_format(name).err()?,
        Mention::Path => Location::parse(name).err()?,
        Mention::Function if favilla_functions::lookup(&names::fold(name)).is_none() => {
            favilla_functions::unknown_function(&[name])
        }
        // A function that is defined only to be refused says so whatever its arguments are.
        Mention::Function => {
            let nulls = [(); 2].map(|()| Typed::new(Expr::literal(Value::Null, DataType::Null), "NULL"));
            favilla_functions::resolve(&names::fold(name), nulls.into(), &Config::default()).err()?
        }
    };
    error.is(UNSUPPORTED).then(|| error.message.clone())
}

fn setting_refusal(key: &str, value: &str) -> Option<String> {
    match Settings([(key.into(), value.into())].into()).to_config() {
        Ok(config) => favilla_engine::check_settings(&config).err().map(|error| error.message.clone()),
        Err(error) => Some(error.downcast_ref::<Error>().map_or_else(|| error.to_string(), |own| own.message.clone())),
    }
}
