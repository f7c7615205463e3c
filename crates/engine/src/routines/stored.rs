//! A permanent SQL function as the catalog keeps it: the text of its parts, and what analysis found.

use favilla_analyzer::routines::{Returns, SqlFunction};
use favilla_common::collation::{Collation, DEFAULT_COLLATION};
use favilla_common::errors::internal;
use favilla_common::{DataType, Result};
use favilla_plan::unresolved::catalog::Properties;
use favilla_plan::unresolved::routine::{
    FunctionBody, FunctionDeclaration, FunctionParameter, RoutineCommand, Written,
};
use favilla_plan::unresolved::{Name, Statement};
use favilla_sql::{Parameters, parse_expression, parse_statement};
use serde::{Deserialize, Serialize};

use crate::Context;
use crate::catalog::{captured_settings, spelling};

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredFunction {
    parameters: Vec<StoredParameter>,
    body: String,
    is_table: bool,
    /// For a table, a struct of its columns.
    #[serde(with = "spelling::data_type")]
    returns: DataType,
    /// Whether `RETURNS` named the type, which the body is then cast to.
    declares_result: bool,
    #[serde(with = "spelling::collation")]
    default_collation: Option<Collation>,
    comment: Option<String>,
    settings: Properties,
    /// The database in which the body's names are looked up.
    database: String,
    deterministic: bool,
    reads_data: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct StoredParameter {
    name: String,
    #[serde(with = "spelling::data_type")]
    data_type: DataType,
    default: Option<String>,
    comment: Option<String>,
}

impl From<&SqlFunction> for StoredFunction {
    fn from(function: &SqlFunction) -> Self {
        let declaration = &function.declaration;
        let parameter = |parameter: &FunctionParameter| StoredParameter {
            name: parameter.name.clone(),
            data_type: parameter.data_type.clone(),
            default: parameter.default.as_ref().map(|default| default.text.clone()),
            comment: parameter.comment.clone(),
        };
        Self {
            parameters: declaration.parameters.iter().map(parameter).collect(),
            body: declaration.body.text.clone(),
            is_table: matches!(function.returns, Returns::Table(_)),
            returns: match &function.returns {
                Returns::Scalar(data_type) => data_type.clone(),
                Returns::Table(fields) => DataType::structure(fields.clone()),
            },
            declares_result: matches!(
                declaration.body.parsed,
                FunctionBody::Scalar { returns: Some(_), .. } | FunctionBody::Table { returns: Some(_), .. }
            ),
            default_collation: declaration.default_collation,
            comment: declaration.comment.clone(),
            settings: captured_settings(&function.config),
            database: function.database.clone(),
            deterministic: function.deterministic,
            reads_data: function.reads_data,
        }
    }
}

impl Context {
    pub(super) fn restore_function(&self, name: Name, stored: StoredFunction) -> Result<SqlFunction> {
        let StoredFunction { default_collation, comment, database, deterministic, reads_data, .. } = stored;
        let mut config = self.captured_config(&stored.settings)?;
        config.unset(DEFAULT_COLLATION.key());
        default_collation.map(|collation| config.set(DEFAULT_COLLATION.key(), &collation.to_string())).transpose()?;

        let kind = if stored.is_table { "RETURNS TABLE " } else { "" };
        let text = format!("CREATE FUNCTION f() {kind}RETURN {}", stored.body);
        let mut body = match parse_statement(&text, &config, &Parameters::default())? {
            Statement::Routine(command) => match *command {
                RoutineCommand::CreateFunction { function, .. } => Some(function.body),
                _ => None,
            },
            _ => None,
        }
        .ok_or_else(|| internal("A function's text is not a function"))?;
        let returns = match (&mut body.parsed, stored.returns) {
            (FunctionBody::Table { returns, .. }, DataType::Struct(fields)) => {
                *returns = stored.declares_result.then(|| fields.to_vec());
                Returns::Table(fields.to_vec())
            }
            (FunctionBody::Scalar { returns, .. }, data_type) => {
                *returns = stored.declares_result.then(|| data_type.clone());
                Returns::Scalar(data_type)
            }
            _ => return Err(internal("A table function has no columns")),
        };
        let parameter = |StoredParameter { name, data_type, default, comment }| {
            let default = default.map(|text| parse_expression(&text, &config).map(|parsed| Written { parsed, text }));
            Ok(FunctionParameter { name, data_type, default: default.transpose()?, comment })
        };
        let declaration = FunctionDeclaration {
            name: name.clone(),
            temporary: false,
            parameters: stored.parameters.into_iter().map(parameter).collect::<Result<_>>()?,
            body,
            default_collation,
            comment,
            deterministic: Some(deterministic),
            reads_data: Some(reads_data),
        };
        Ok(SqlFunction { name, declaration, returns, config, database, deterministic, reads_data })
    }
}
