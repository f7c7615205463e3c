//! Carries out SQL statements.

use favilla_analyzer::Host;
use favilla_binary::calendar::MACHINE_ZONE;
use favilla_common::config::{Declaration, Scope, declarations};
use favilla_common::settings::TIME_ZONE;
use favilla_common::{Result, Value};
use favilla_plan::LocalData;
use favilla_plan::unresolved::Statement;
use itertools::Itertools;

use crate::table::{optional_text, text};
use crate::{Context, Table};

/// What a statement gave. Only a query's rows can be the result of a script.
pub(crate) enum Outcome {
    Query(Table),
    Command(Table),
}

impl Outcome {
    pub fn done() -> Result<Self> {
        Table::empty().map(Self::Command)
    }
}

impl Context {
    /// Runs a statement to its end and returns its rows.
    pub fn run_statement(&self, statement: Statement) -> Result<Table> {
        let (Outcome::Query(table) | Outcome::Command(table)) = self.outcome(statement)?;
        Ok(table)
    }

    pub(crate) fn outcome(&self, statement: Statement) -> Result<Outcome> {
        let table = match statement {
            Statement::Query(query) => {
                let query = self.analyze(&query)?;
                let data = LocalData(self.run(query.plan())?.into());
                return Ok(Outcome::Query(Table { schema: query.schema(), data }));
            }
            Statement::Routine(command) => return self.run_routine_command(*command),
            Statement::Catalog(command) => self.run_catalog_command(*command),
            Statement::Cache(command) => self.run_cache_command(command).and_then(|()| Table::empty()),
            Statement::Explain { query, mode } => {
                let rows = match self.analyze(&query).and_then(|query| self.explain(&query, None, mode)) {
                    Ok(plan) => vec![plan],
                    Err(error) => vec!["Error occurred during query planning: ".into(), error.to_string()],
                };
                Table::new([optional_text("plan")], rows.into_iter().map(|row| vec![row.into()]))
            }
            Statement::Set { key: Some(key), value: Some(value) } => self.set(&key, &value),
            Statement::Set { key: Some(key), value: None } => {
                settings([redacted((&key, self.config().text(&key).unwrap_or("<undefined>")))])
            }
            Statement::Set { key: None, .. } => settings(self.config().iter().map(redacted)),
            Statement::DescribeSettings => self.describe_settings(),
            Statement::SetLocalTimeZone => self.set(TIME_ZONE.key(), &MACHINE_ZONE),
            Statement::Reset { key } => self.session.reset(key.as_deref()).and_then(|()| Table::empty()),
        };
        table.map(Outcome::Command)
    }

    fn set(&self, key: &str, value: &str) -> Result<Table> {
        self.refuse_variable_as_setting(key)?;
        let key = match key {
            // Hadoop's names for it.
            "mapred.reduce.tasks" | "mapreduce.job.reduces" => "spark.sql.shuffle.partitions",
            other => other,
        };
        // So that `${name}` finds it.
        self.session.set(key.strip_prefix("hivevar:").unwrap_or(key), value)?;
        settings([(key, value)])
    }

    fn describe_settings(&self) -> Result<Table> {
        let row = |setting: &Declaration| {
            let (key, value) = redacted((setting.key, self.config().text(setting.key).unwrap_or("<undefined>")));
            let fixed = if setting.scope == Scope::DefaultOnly { " Only the default is supported." } else { "" };
            [key, value, format!("{}{fixed}", setting.doc).trim()].map(Value::from).into()
        };
        Table::new(["key", "value", "meaning"].map(text), declarations().sorted_by_key(|setting| setting.key).map(row))
    }
}

fn settings<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Table> {
    Table::new([text("key"), text("value")], pairs.into_iter().map(|(key, value)| vec![key.into(), value.into()]))
}

/// What `SET` reads back ends up in logs and notebooks, so it hides what looks like a credential.
fn redacted<'a>((key, value): (&'a str, &'a str)) -> (&'a str, &'a str) {
    let is_secret = key.to_lowercase().contains("token") || favilla_sources::store::is_credential(key);
    (key, if is_secret { "*********(redacted)" } else { value })
}
