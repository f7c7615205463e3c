//! Batches as compressed bytes, for spill files and map output.

mod codec;
mod message;
mod narrow;

pub use codec::{Codec, Compression, Compressor};
pub use message::{Decoder, Encoder};
