//! What every stage shares: Spark's types and values, error conditions and settings.

pub mod collation;
pub mod config;
pub mod error;
pub mod errors;
pub mod interrupt;
pub mod interval;
pub mod layout;
pub mod names;
pub mod options;
pub mod origin;
pub mod raw_text;
pub mod rehearsal;
pub mod settings;
pub mod spatial;
pub mod stack;
pub mod type_json;
pub mod types;
pub mod value;

pub use config::Config;
pub use error::{Error, ErrorClass, Result};
#[doc(hidden)]
pub use inventory;
pub use options::Options;
pub use origin::Origin;
pub use types::{DataType, Field, Fields};
pub use value::Value;

/// The version of Spark whose answers we give.
pub const SPARK_VERSION: &str = "4.3.0";
