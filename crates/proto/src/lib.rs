//! Spark Connect's protobuf types, generated from the descriptors that `scripts/export_protocol.py` exports.

pub mod codec;

#[allow(clippy::all, clippy::unwrap_used, deprecated)]
mod generated {
    tonic::include_proto!("spark.connect");
}

pub use generated::*;
