//! Runs Python functions in worker processes, so that every core runs Python and a crash fails one task.
//!
//! One warm [`parent`] forks the workers, which the [`pool`] keeps between tasks. The other side of all this is
//! `python/favilla/_worker`. Start reading at [`operator`].

pub mod depot;
mod errors;
mod frames;
mod operator;
mod parent;
mod pool;
mod request;
pub mod settings;
mod waiting;

pub use operator::{Calls, python};
pub use parent::{installed_interpreter, warm_up};
