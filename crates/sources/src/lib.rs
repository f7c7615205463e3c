//! File formats, object stores and the commit protocol.
