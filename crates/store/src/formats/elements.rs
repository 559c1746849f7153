//! The stored numbers of an array that lies in one file or in many.

use std::sync::Arc;

use nthdim_core::{Dense, Region, Result};

use super::input::check_version;
use super::many::{Joined, JoinedDescriptor};
use super::variable::Variable;
use crate::zarr::meta::Meta;
use crate::{Points, ReadCost, Subset};

#[derive(Clone)]
pub enum Elements {
    File(Arc<Variable>),
    Joined(Arc<Joined>),
}

impl Elements {
    /// The shape, the chunks, the dtype and the fill value.
    pub(super) fn meta(&self) -> &Meta {
        match self {
            Self::File(variable) => &variable.meta,
            Self::Joined(joined) => &joined.meta,
        }
    }

    /// The selected elements, contiguous in a buffer of their own.
    pub fn read(&self, view: &Subset, points: Option<&Points>, cache: usize) -> Result<Dense> {
        match self {
            Self::File(variable) => variable.read(view, points, cache),
            Self::Joined(joined) => joined.read(view, points, cache),
        }
    }

    /// A number that tells these files from others. Fails if one that `region` reaches has changed.
    pub fn version(&self, region: &Region) -> Result<u64> {
        match self {
            Self::File(variable) => {
                let input = &variable.input;
                check_version(&input.path, input.version).map(|()| input.version)
            }
            Self::Joined(joined) => joined.version(region),
        }
    }

    /// Whether any part of a chunk can be read alone.
    pub fn is_plain(&self) -> bool {
        self.codecs().is_empty()
    }

    pub fn read_cost(&self) -> ReadCost {
        match self {
            Self::File(variable) => variable.read_cost(),
            Self::Joined(joined) => joined.read_cost(),
        }
    }

    /// Such as `NetCDF-4, 24 files`.
    pub fn format(&self) -> String {
        match self {
            Self::File(variable) => variable.format.into(),
            Self::Joined(joined) => joined.format(),
        }
    }

    pub fn codecs(&self) -> &[String] {
        match self {
            Self::File(variable) => variable.coding.codecs(),
            Self::Joined(joined) => joined.codecs(),
        }
    }

    pub fn stored_bytes(&self) -> Result<u64> {
        match self {
            Self::File(variable) => variable.index.stored_bytes(),
            Self::Joined(joined) => joined.stored_bytes(),
        }
    }

    /// What opens them in another process, if no path does. `shown` is the array that they make.
    pub fn descriptor(&self, shown: &Meta) -> Option<JoinedDescriptor> {
        match self {
            Self::File(_) => None,
            Self::Joined(joined) => Some(joined.descriptor(shown)),
        }
    }
}
