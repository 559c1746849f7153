//! Making and removing arrays and groups.

mod array;
mod definition;
mod group;
mod location;
mod meaning;
mod remove;

use std::str::FromStr;

use nthdim_core::{DType, Dense, Error, Result, bail};

pub use self::array::{DefinedArray, Destination, Incoming, NewArray, create};
pub use self::group::{create_group, create_group_with, update_group};
pub(crate) use self::remove::make_way;
pub use self::remove::remove;
use crate::Compression;
use crate::json::Object;

/// What to do if an array is there already. Nothing else is ever replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Fail (`"w-"`).
    #[default]
    New,
    /// Replace it (`"w"`).
    Replace,
    /// Open it, if it has the same dtype and rank (`"a"`).
    Reuse,
}

impl FromStr for Mode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "w-" => Ok(Self::New),
            "w" => Ok(Self::Replace),
            "a" => Ok(Self::Reuse),
            _ => bail!(Value, "the mode must be \"w-\", \"w\" or \"a\", not {text:?}"),
        }
    }
}

/// How a new array is stored. What is left out has a good default.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// What to do if an array is there already.
    pub mode: Mode,
    /// The unit of storage.
    pub chunks: Option<Vec<usize>>,
    /// The unit of compression. It is adjusted to divide the chunk.
    pub blocks: Option<Vec<usize>>,
    /// How blocks are compressed.
    pub compression: Option<Compression>,
    /// The type that values are kept in.
    pub storage_dtype: Option<DType>,
    /// One zip file instead of a folder. A path that ends in `.zip` implies it.
    pub single_file: Option<bool>,
    /// The name of each axis.
    pub dims: Option<Vec<Option<String>>>,
    /// Its attributes. Those that scale or mask say that the values are packed already, unless a
    /// `storage_dtype` is given without a `packing`: then they are the packing.
    pub attrs: Option<Object>,
    /// The attributes by which the values are to be packed, such as `scale_factor`.
    pub packing: Option<Object>,
    /// What a cell reads as if it was never written. For saving, the default is NaN or NaT where
    /// the dtype has one.
    pub fill_value: Option<Dense>,
}

impl Settings {
    /// Whether any of them is about the shape or the meaning of one array.
    pub fn describes_an_array(&self) -> bool {
        self.chunks.is_some()
            || self.blocks.is_some()
            || self.storage_dtype.is_some()
            || self.dims.is_some()
            || self.attrs.is_some()
            || self.packing.is_some()
            || self.fill_value.is_some()
    }
}
