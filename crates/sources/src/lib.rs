//! Reads and writes files.
//!
//! Reading has three steps: [`load`] lists files and finds their schema during analysis, [`plan_scan`] prunes them and
//! cuts them into splits, and [`run_scan`] reads the splits. Writing starts at [`WriteJob::begin`].

mod avro;
mod binary_file;
mod blocks;
mod bucket;
pub mod cached;
pub mod declared;
pub mod errors;
mod evaluate;
mod extent;
pub mod format;
pub mod guard;
mod journal;
mod listing;
mod orc;
mod parquet;
mod partition;
mod scan;
pub mod settings;
pub mod store;
mod table;
mod text;
mod write;

pub use bucket::in_bucket_order;
pub use extent::Extent;
pub use partition::{NULL_NAME, folder_name, unescape};
pub use scan::{KeyFilter, Rows, RuntimeFilter, ScanContext, ScanSpec, Selector, load_rows, plan_scan, run_scan};
pub use table::load;
pub use write::{WriteJob, WriteTask, WrittenFile, clear, create_folders};

/// Runs work that waits for storage on a thread that may block.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> favilla_common::Result<T> + Send + 'static,
) -> favilla_common::Result<T> {
    let notices = favilla_events::notice::Notices::current();
    tokio::task::spawn_blocking(move || notices.enter(work)).await.map_err(favilla_common::errors::internal)?
}
