//! The web pages and Spark's REST API, over a running application or a folder of event logs.
//!
//! Pages are made on the server and hold no script. Start reading at [`Server::serve`], then [`routes`].

mod api;
mod history;
mod live;
mod pages;
mod prometheus;
mod routes;
mod server;
pub mod settings;

pub use history::History;
pub use live::{Controls, Live};
pub use pages::Listing;
pub use routes::{REPORT_PATH, Site};
pub use server::Server;
