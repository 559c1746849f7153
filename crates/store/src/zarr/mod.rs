//! The Zarr format: its metadata, its codecs, and the reading and writing of chunks.

pub mod chunking;
pub mod chunks;
pub mod codec;
pub mod consolidate;
pub mod copies;
pub mod meta;
pub mod selection;
pub mod text;
