//! `DESCRIBE FUNCTION` and `SHOW FUNCTIONS`.

use favilla_analyzer::routines::{Returns, SqlFunction};
use favilla_common::error::parameter::Str;
use favilla_common::settings::{ANSI_ENABLED, TIME_ZONE};
use favilla_common::{DataType, Field, Result};
use favilla_functions::unknown_function;
use favilla_plan::unresolved::Name;
use itertools::Itertools;

use super::functions::builtin;
use crate::{Context, Table, catalog};

impl Context {
    pub(super) fn describe_function(&self, name: &Name, extended: bool) -> Result<Table> {
        let builtin = builtin(name);
        let python = self.find_python_function(name, false).or_else(|| self.find_python_function(name, true));
        let lines = if let Some(function) = python.filter(|_| builtin.is_none()) {
            vec![format!("Function: {}", function.name), "Class: python".into(), "Usage: N/A.".into()]
        } else if builtin.is_none()
            && let Some(function) = self.find_sql_function(name)?
        {
            describe(&function, extended)
        } else {
            let own = builtin.unwrap_or_else(|| name.join(".").to_lowercase());
            let (usage, examples) = catalog::manual(&own).map_err(|_| unknown_function(name))?;
            let examples = extended.then(|| format!("Extended Usage:\n{examples}"));
            [format!("Function: {own}"), format!("Usage: {usage}")].into_iter().chain(examples).collect()
        };
        Table::strings("function_desc", lines)
    }

    pub(super) fn show_functions(
        &self,
        builtin: bool,
        user: bool,
        database: &Name,
        pattern: &Option<String>,
    ) -> Result<Table> {
        let defined = self.sql_function_names(&self.existing_database(database)?)?;
        let matches = |name: &&Name| user && !catalog::matching(name.last().map(String::as_str), pattern).is_empty();
        let builtins = if builtin { catalog::function_names(pattern) } else { vec![] };
        let all =
            builtins.into_iter().map(String::from).chain(defined.iter().filter(matches).map(|name| name.join(".")));
        Table::strings("function", all.sorted().dedup())
    }
}

fn describe(function: &SqlFunction, extended: bool) -> Vec<String> {
    let declaration = &function.declaration;
    let comment = |text: Option<&str>| text.filter(|_| extended).map(|text| format!(" {}", Str::render(text)));
    let inputs = aligned(declaration.parameters.iter().map(|parameter| {
        let default =
            parameter.default.as_ref().filter(|_| extended).map(|default| format!(" DEFAULT {}", default.text));
        (
            &*parameter.name,
            &parameter.data_type,
            default.into_iter().chain(comment(parameter.comment.as_deref())).collect(),
        )
    }));
    let (kind, returns) = match &function.returns {
        Returns::Scalar(data_type) => ("SCALAR", vec![data_type.sql()]),
        Returns::Table(columns) => {
            let details = |column| comment(column_comment(column).as_deref()).unwrap_or_default();
            ("TABLE", aligned(columns.iter().map(|column| (&*column.name, &column.data_type, details(column)))))
        }
    };
    let mut entries = vec![
        ("Function:", vec![function.name.join(".")]),
        ("Type:", vec![kind.into()]),
        ("Input:", if inputs.is_empty() { vec!["()".into()] } else { inputs }),
        ("Returns:", returns),
    ];
    if extended {
        let setting = |key| format!("{key}={}", function.config.text(key).unwrap_or_default());
        entries.extend([
            ("Comment:", declaration.comment.iter().cloned().collect()),
            ("Deterministic:", vec![function.deterministic.to_string()]),
            ("Data Access:", vec![if function.reads_data { "READS SQL DATA" } else { "CONTAINS SQL" }.into()]),
            ("Configs:", [ANSI_ENABLED.key(), TIME_ZONE.key()].map(setting).into()),
            ("Body:", vec![declaration.body.text.clone()]),
        ]);
    }
    let width = entries.iter().map(|(title, _)| title.len()).max().unwrap_or_default();
    let lines = entries.into_iter().flat_map(|(title, values)| {
        values
            .into_iter()
            .enumerate()
            .map(move |(at, value)| format!("{:width$} {value}", if at == 0 { title } else { "" }))
    });
    lines.collect()
}

fn column_comment(column: &Field) -> Option<String> {
    let metadata: serde_json::Value = serde_json::from_str(column.metadata.as_ref()?).ok()?;
    metadata["comment"].as_str().map(String::from)
}

/// A line for each name, type and details, with the first two in columns.
fn aligned<'a>(items: impl Iterator<Item = (&'a str, &'a DataType, String)>) -> Vec<String> {
    let items = items.map(|(name, data_type, details)| (name, data_type.sql(), details)).collect_vec();
    let names = items.iter().map(|(name, ..)| name.chars().count()).max().unwrap_or_default();
    let types = items.iter().map(|(_, sql, _)| sql.chars().count()).max().unwrap_or_default();
    items.iter().map(|(name, sql, details)| format!("{name:names$} {sql:types$}{details}")).collect()
}
