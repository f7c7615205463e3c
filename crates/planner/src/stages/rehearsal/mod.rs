//! Runs stages on a sample, and says what each would do at full size.
//!
//! `sampling` picks the inputs to thin, `probe` watches the operators, and `forecast` carries the growth of the inputs
//! up through them. The driver plans later stages from the grown sizes, so it adapts as it would at full size.

mod forecast;
mod keys;
mod probe;
mod sampling;

pub use forecast::{Extent, Growth};
pub use probe::Observations;
pub(crate) use probe::Probes;
pub(crate) use sampling::sampled;
