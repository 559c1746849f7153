//! The distinct elements of an array, and membership of a set.

mod isin;
mod labels;
mod unique;

pub use self::isin::isin;
pub use self::unique::unique;
