//! Sends an error as Spark does: a short status, and an id with which the client fetches the rest.

use std::collections::{HashMap, VecDeque};

use favilla_common::origin::Place;
use favilla_common::{Error, ErrorClass};
use favilla_proto::fetch_error_details_response::query_context::ContextType;
use favilla_proto::fetch_error_details_response::{self as details, QueryContext, SparkThrowable};
use parking_lot::Mutex;
use serde_json::json;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};
use uuid::Uuid;

/// A status travels in HTTP/2 trailers, which clients cap at 8 KiB, and holds its message twice.
const MAX_STATUS_TEXT_BYTES: usize = 800;
const ERRORS_KEPT: usize = 100;

#[derive(Default)]
pub struct RecentErrors(Mutex<VecDeque<(String, Error)>>);

impl RecentErrors {
    pub fn report(&self, error: Error) -> Status {
        let id = Uuid::new_v4().to_string();
        let status = status(&error, Some(&id));
        let mut errors = self.0.lock();
        errors.truncate(ERRORS_KEPT - 1);
        errors.push_front((id, error));
        status
    }

    pub fn details(&self, id: &str) -> Option<details::Error> {
        let (_, error) = self.0.lock().iter().find(|(known, _)| known == id)?.clone();
        Some(describe(&error))
    }
}

fn describe(error: &Error) -> details::Error {
    let throwable = SparkThrowable {
        error_class: Some(error.condition.clone()),
        message_parameters: error.parameters.iter().cloned().collect(),
        query_contexts: error.origin.place().map(query_context).into_iter().collect(),
        sql_state: Some(error.sqlstate.clone()).filter(|state| !state.is_empty()),
        breaking_change_info: None,
    };
    details::Error {
        error_type_hierarchy: vec![java_class(error).into()],
        message: error.to_string(),
        spark_throwable: Some(throwable),
        ..Default::default()
    }
}

/// For an error that has no session to keep its details.
pub fn sessionless(error: Error) -> Status {
    status(&error, None)
}

fn status(error: &Error, id: Option<&str>) -> Status {
    if error.is("INTERNAL_ERROR") {
        tracing::error!("{error}");
    }
    let class = java_class(error);
    let parameters = json!(error.parameters.iter().cloned().collect::<HashMap<_, _>>()).to_string();
    let metadata = [
        ("classes", json!([class]).to_string()),
        ("errorClass", error.condition.clone()),
        ("sqlState", error.sqlstate.clone()),
        ("messageParameters", parameters),
        ("errorId", id.unwrap_or_default().into()),
    ];
    let fitting = metadata.into_iter().filter(|(_, value)| (1..MAX_STATUS_TEXT_BYTES).contains(&value.len()));
    let metadata: HashMap<_, _> = fitting.map(|(key, value)| (key.to_owned(), value)).collect();
    let mut message = error.to_string();
    message.truncate(message.floor_char_boundary(MAX_STATUS_TEXT_BYTES));
    Status::with_error_details(
        Code::Internal,
        message,
        ErrorDetails::with_error_info(class, "org.apache.spark", metadata),
    )
}

/// The client picks its exception by this name.
fn java_class(error: &Error) -> &'static str {
    match error.class {
        _ if error.is("CONNECT_INVALID_PLAN") => "org.apache.spark.sql.connect.common.InvalidPlanInput",
        ErrorClass::Analysis => "org.apache.spark.sql.AnalysisException",
        ErrorClass::Parse => "org.apache.spark.sql.catalyst.parser.ParseException",
        ErrorClass::Arithmetic => "java.lang.ArithmeticException",
        ErrorClass::ArrayIndexOutOfBounds => "java.lang.ArrayIndexOutOfBoundsException",
        ErrorClass::DateTime => "java.time.DateTimeException",
        ErrorClass::IllegalArgument => "java.lang.IllegalArgumentException",
        ErrorClass::NoSuchElement => "org.apache.spark.SparkNoSuchElementException",
        ErrorClass::NumberFormat => "java.lang.NumberFormatException",
        ErrorClass::Python => "org.apache.spark.api.python.PythonException",
        ErrorClass::Runtime => "org.apache.spark.SparkRuntimeException",
        ErrorClass::Spark => "org.apache.spark.SparkException",
        ErrorClass::Sql => "org.apache.spark.SparkSQLException",
        ErrorClass::UnsupportedOperation => "java.lang.UnsupportedOperationException",
        ErrorClass::Upgrade => "org.apache.spark.SparkUpgradeException",
    }
}

fn query_context(place: &Place) -> QueryContext {
    let context = QueryContext { summary: place.summary(), ..Default::default() };
    match place {
        Place::Sql { text, start, end } => {
            let index = |at: usize| text.get(..at).map_or(0, |before| before.chars().count()) as i32;
            let fragment = text.get(*start..*end).unwrap_or_default().into();
            QueryContext {
                context_type: ContextType::Sql.into(),
                start_index: index(*start),
                stop_index: index(*end) - 1,
                fragment,
                ..context
            }
        }
        Place::DataFrame { fragment, call_site } => QueryContext {
            context_type: ContextType::Dataframe.into(),
            fragment: fragment.clone(),
            call_site: call_site.clone(),
            ..context
        },
    }
}
