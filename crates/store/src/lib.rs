//! Arrays in Zarr stores and `.npy` files: compressed, editable anywhere, and changed only by
//! commits that are all-or-nothing.
//!
//! From the bottom up: [`kv`] holds bytes under keys, in memory, a folder, one file or a bucket,
//! and [`transaction`] gathers edits to them. [`meta`] and [`codec`] turn those bytes into blocks of
//! numbers, and [`cf`] turns numbers into values. [`chunks`] reads, writes and moves the blocks
//! that a [`selection`] touches. [`Stored`] is the handle that users hold, and a [`Reader`] is one
//! commit of it, whose tiles any number of threads can read.

#![deny(unsafe_code)]
#![allow(rustdoc::private_intra_doc_links)]

mod assign;
mod cf;
mod chunking;
mod chunks;
mod codec;
mod consolidate;
#[cfg(test)]
mod crash_tests;
mod create;
mod delegate;
mod feed;
mod ffi;
mod group;
mod handle;
mod info;
pub mod json;
mod kv;
mod meta;
mod place;
mod reader;
mod scratch;
mod selection;
mod stamp;
mod stored;
mod text;
mod ticket;
mod transaction;
mod url;
mod view;

pub use self::cf::{Times, attributes};
pub use self::chunking::Compression;
pub use self::chunks::with_budget;
pub use self::create::{
    Mode, Settings, create, create_group, remove, save, save_group, update_group,
};
pub use self::delegate::{Delegate, Delegation, StagedChunk};
pub use self::feed::{Funnel, Pending, Stream, Streamer, Values, Write};
pub use self::group::{Axis, Group, Member, open};
pub use self::handle::Access;
pub use self::info::Info;
pub use self::meta::dtype::parse_dtype;
pub use self::reader::{Grain, Reader, Source};
pub use self::stored::Stored;
pub use self::text::{Text, TextKind};
pub use self::ticket::Ticket;
pub use self::transaction::Transaction;
pub use self::url::{StorageOptions, label};
pub use self::view::{Points, View};

/// A number that no other call gives, in this process or in one that was forked from it.
fn random() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()))
}
