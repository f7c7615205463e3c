//! The Spark Connect service: turns the stock client's calls into calls on the engine.
//!
//! Start reading at [`Server`], and then at the `service` module, which has one method for each call.

mod analyze;
mod arrow_data;
mod artifacts;
mod config;
mod decode;
mod errors;
mod execute;
mod filesystem;
mod mailbox;
mod observed;
mod operation;
mod server;
mod service;
mod sessions;
mod settings;
mod status;
mod stored;
mod types;

pub use server::{Server, ServerOptions, Tls, new_token};
