//! Rules that decide what is computed once for several readers.

mod inline;
mod repeated;
mod shape;

pub use inline::inline_shared;
pub use repeated::share_repeated_aggregates;
