//! Sessions and commands: the place where analysis, planning and execution meet.
//!
//! An [`Engine`] is one application. Each of its [`Session`]s has its own settings and views, and serves each request
//! through a [`Context`]. Start reading at [`Context::execute`].

mod backend;
mod cache;
mod catalog;
mod context;
mod delta;
mod engine;
mod errors;
mod explain;
mod fixed_settings;
mod master;
mod python;
mod routines;
mod session;
mod settings;
mod show;
mod statements;
mod support;
mod table;
mod views;

pub use catalog::CatalogRequest;
pub use context::Context;
pub use engine::Engine;
pub use favilla_analyzer::Analyzed;
pub use favilla_events::Listener;
pub use favilla_planner::{Progress, QueryControl};
pub use session::Session;
pub use show::{ShowStyle, schema_tree};
pub use support::{check_format, check_settings};
pub use table::Table;
