//! Spark Connect's protobuf types.
