//! Creating arrays, and writing values to them.

pub mod assign;
pub mod create;
pub mod delegate;
pub mod feed;
