//! Where arrays are computed on.

use std::fmt;
use std::str::FromStr;

use nthdim_core::{Error, Result, bail};

/// A processor with its memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Device {
    /// The host.
    #[default]
    Cpu,
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cpu")
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "cpu" => Ok(Self::Cpu),
            _ => bail!(Value, "there is no device {name:?}; the only one is \"cpu\""),
        }
    }
}
