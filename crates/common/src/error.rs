//! The one error type, and the macro that declares a condition.
//!
//! Clients branch on the condition, SQLSTATE, parameters and exception class, so all four match Spark.
//! The message text is ours. Shared conditions are in [`crate::errors`]; a crate keeps its own in its `errors` module.

use std::fmt;

use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

use crate::Origin;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The exception that the client raises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorClass {
    Analysis,
    Parse,
    Arithmetic,
    ArrayIndexOutOfBounds,
    DateTime,
    IllegalArgument,
    NoSuchElement,
    NumberFormat,
    /// Raised by the user's Python code.
    Python,
    Runtime,
    /// A plain `SparkException`.
    Spark,
    Sql,
    UnsupportedOperation,
    Upgrade,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Details {
    pub class: ErrorClass,
    pub condition: String,
    /// Empty for the conditions that Spark gives none.
    pub sqlstate: String,
    pub parameters: Vec<(String, String)>,
    pub message: String,
    pub origin: Origin,
}

impl Error {
    /// Says where the error arose, unless a narrower place is already known.
    pub fn at(mut self, origin: &Origin) -> Self {
        if self.0.origin.place().is_none() {
            self.0.origin = origin.clone();
        }
        self
    }

    /// Spark raises some conditions as different exceptions in different stages.
    pub fn with_class(mut self, class: ErrorClass) -> Self {
        self.0.class = class;
        self
    }

    /// Whether this is `condition` or one of its sub-conditions.
    pub fn is(&self, condition: &str) -> bool {
        self.condition.strip_prefix(condition).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// Whether another attempt might succeed. The other classes come from the data or the query.
    pub fn may_pass(&self) -> bool {
        matches!(self.class, ErrorClass::Spark | ErrorClass::Python)
    }

    /// Finds one of our errors inside a library's error.
    pub fn find_in(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        std::iter::successors(Some(error), |e| e.source()).find_map(|e| e.downcast_ref::<Self>()).cloned()
    }
}

impl std::ops::Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl From<Details> for Error {
    fn from(details: Details) -> Self {
        Self(Box::new(details))
    }
}

/// An Arrow kernel fails only when we call it wrongly; callers map the failures that users can cause.
impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::find_in(&error).unwrap_or_else(|| crate::errors::internal(error))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.condition.starts_with("_LEGACY") {
            write!(f, "[{}] ", self.condition)?;
        }
        f.write_str(&self.message)?;
        if !self.sqlstate.is_empty() {
            write!(f, " SQLSTATE: {}", self.sqlstate)?;
        }
        self.origin.place().map_or(Ok(()), |place| write!(f, "\n{}", place.summary()))
    }
}

impl std::error::Error for Error {}

/// The kinds of parameter. Each quotes its value as Spark does.
pub mod parameter {
    use std::fmt::Display;

    use itertools::Itertools;

    use crate::{DataType, names};

    /// The value of `docroot`, which Spark gives the conditions whose message links to its manual.
    pub const DOC_ROOT: &str = "https://spark.apache.org/docs/latest";

    #[doc(hidden)]
    pub fn reported(parameters: Vec<(&str, String)>) -> Vec<(String, String)> {
        let reported = parameters.into_iter().filter(|(name, _)| !name.starts_with('_'));
        reported.map(|(name, value)| (name.trim_start_matches("r#").into(), value)).collect()
    }

    /// Shown as it is.
    pub trait Text {
        fn render(self) -> String;
    }

    impl<T: Display> Text for T {
        fn render(self) -> String {
            self.to_string()
        }
    }

    /// An expression or a setting, in double quotes.
    pub trait Quoted {
        fn render(self) -> String;
    }

    impl<T: Display> Quoted for T {
        fn render(self) -> String {
            format!("\"{self}\"")
        }
    }

    /// A string value, as a SQL literal.
    pub trait Str {
        fn render(self) -> String;
    }

    impl<T: Display> Str for T {
        fn render(self) -> String {
            format!("'{}'", self.to_string().replace('\\', "\\\\").replace('\'', "\\'"))
        }
    }

    /// A one-part identifier, in backticks.
    pub trait Id {
        fn render(self) -> String;
    }

    impl<T: AsRef<str>> Id for T {
        fn render(self) -> String {
            names::quote(self.as_ref())
        }
    }

    /// A multi-part name, each part in backticks.
    pub trait Name {
        fn render(self) -> String;
    }

    impl<I: IntoIterator<Item: AsRef<str>>> Name for I {
        fn render(self) -> String {
            names::quote_parts(&self.into_iter().collect_vec())
        }
    }

    /// A list of one-part identifiers.
    pub trait Ids {
        fn render(self) -> String;
    }

    impl<I: IntoIterator<Item: AsRef<str>>> Ids for I {
        fn render(self) -> String {
            self.into_iter().map(Id::render).join(", ")
        }
    }

    /// A data type, as `"INT"`.
    pub trait Type {
        fn render(self) -> String;
    }

    impl Type for &DataType {
        fn render(self) -> String {
            Quoted::render(self.sql())
        }
    }
}

/// Declares error conditions, each as a function that builds the [`Error`].
///
/// Parameters carry Spark's names and one of the kinds in [`parameter`]. See [`crate::errors`] for examples.
/// One whose name starts with `_` is for the message alone. Those that no caller gives follow it, as `, name = value`.
#[macro_export]
macro_rules! conditions {
    ($($(#[$doc:meta])* $function:ident($($parameter:ident: $kind:ident),* $(,)?)
        = $class:ident, $condition:literal, $sqlstate:literal, $message:literal $(, $fixed:ident = $value:expr)*;)*) => {$(
        $(#[$doc])*
        #[cold]
        #[allow(non_snake_case, clippy::too_many_arguments, clippy::useless_format)]
        pub fn $function($($parameter: impl $crate::error::parameter::$kind),*) -> $crate::Error {
            $(let $parameter = $crate::error::parameter::$kind::render($parameter);)*
            $(let $fixed = $value.to_string();)*
            $crate::error::Details {
                class: $crate::ErrorClass::$class,
                condition: $condition.into(),
                sqlstate: $sqlstate.into(),
                message: format!($message),
                parameters: $crate::error::parameter::reported(vec![
                    $((stringify!($parameter), $parameter),)* $((stringify!($fixed), $fixed),)*
                ]),
                origin: $crate::Origin::default(),
            }
            .into()
        }
    )*};
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_condition_survives_a_library_error() {
        let wrapped = ArrowError::ExternalError(Box::new(crate::errors::table_not_found(["a", "b`c"])));
        let error = Error::from(wrapped);
        assert!(error.is("TABLE_OR_VIEW_NOT_FOUND") && !error.is("TABLE_OR_VIEW"));
        assert_eq!(error.parameters[0], ("relationName".into(), "`a`.`b``c`".into()));
    }
}
