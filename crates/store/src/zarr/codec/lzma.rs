//! LZMA, in the three containers of Python's `lzma` module.

use std::io::Read;

use lzma_rust2::filter::delta::DeltaReader;
use lzma_rust2::{DICT_SIZE_MAX, DICT_SIZE_MIN, Lzma2Reader, LzmaReader, XzReader};
use nthdim_core::{Result, bail};
use serde_json::Value;

use super::step::Decoder;
use super::{damaged, drain, integer_setting};
use crate::json::{self, Object};
use crate::scratch::Scratch;

// The values of `lzma.FORMAT_*` and `lzma.FILTER_*` in Python.
const FORMAT_XZ: u8 = 1;
const FORMAT_ALONE: u8 = 2;
const FORMAT_RAW: u8 = 3;
const FILTER_LZMA1: u64 = 0x4000_0000_0000_0001;
const FILTER_LZMA2: u64 = 0x21;
const FILTER_DELTA: u64 = 3;

pub enum Lzma {
    Xz,
    /// The older `.lzma` container.
    Alone,
    /// No container, so the metadata lists the filters, in the order of encoding.
    Raw(Vec<Filter>),
}

#[derive(Clone, Copy)]
pub enum Filter {
    /// With the numbers of literal context bits, literal position bits and position bits.
    Lzma1 {
        lc: u32,
        lp: u32,
        pb: u32,
    },
    Lzma2,
    Delta {
        distance: usize,
    },
}

impl Lzma {
    pub fn parse(settings: &Object) -> Result<Self> {
        /// The limit of liblzma.
        const MAX_FILTERS: usize = 4;
        match integer_setting(settings, "format")?.unwrap_or(FORMAT_XZ) {
            FORMAT_XZ => Ok(Self::Xz),
            FORMAT_ALONE => Ok(Self::Alone),
            FORMAT_RAW => {
                let filters: Vec<&Object> = json::field(settings, "filters", |list| {
                    let list =
                        list.as_array().filter(|list| (1..=MAX_FILTERS).contains(&list.len()))?;
                    list.iter().map(Value::as_object).collect()
                })?;
                filters.into_iter().map(Filter::parse).collect::<Result<_>>().map(Self::Raw)
            }
            format => bail!(Value, "format cannot be {format}"),
        }
    }
}

impl Filter {
    fn parse(settings: &Object) -> Result<Self> {
        let setting = |name, default| integer_setting(settings, name).map(|n| n.unwrap_or(default));
        Ok(match json::field(settings, "id", Value::as_u64)? {
            FILTER_LZMA1 => {
                Self::Lzma1 { lc: setting("lc", 3)?, lp: setting("lp", 0)?, pb: setting("pb", 2)? }
            }
            FILTER_LZMA2 => Self::Lzma2,
            FILTER_DELTA => match setting("dist", 1)? {
                distance @ 1..=256 => Self::Delta { distance: distance as usize },
                distance => bail!(Value, "dist cannot be {distance}"),
            },
            id => bail!(Value, "its filter {id} is not supported in the raw format"),
        })
    }

    /// What undoes it on the bytes of `input`, to give at most `limit` bytes.
    fn reader<'a>(self, input: Box<dyn Read + 'a>, limit: usize) -> Result<Box<dyn Read + 'a>> {
        /// Tells the reader to look for a mark at the end.
        const UNKNOWN_LEN: u64 = u64::MAX;
        // No match reaches before the start, so the encoder's own size of dictionary does not matter.
        let dictionary = limit.clamp(DICT_SIZE_MIN as usize, DICT_SIZE_MAX as usize) as u32;
        Ok(match self {
            Self::Lzma1 { lc, lp, pb } => Box::new(
                LzmaReader::new(input, UNKNOWN_LEN, lc, lp, pb, dictionary, None)
                    .map_err(damaged)?,
            ),
            Self::Lzma2 => Box::new(Lzma2Reader::new(input, dictionary, None)),
            Self::Delta { distance } => Box::new(DeltaReader::new(input, distance)),
        })
    }
}

impl Decoder for Lzma {
    /// The library's dictionary grows with the output, so `limit` bounds its memory too.
    fn decode(&self, bytes: &[u8], limit: usize) -> Result<Scratch> {
        match self {
            Self::Xz => drain(XzReader::new(bytes, true), limit),
            Self::Alone => {
                drain(LzmaReader::new_mem_limit(bytes, u32::MAX, None).map_err(damaged)?, limit)
            }
            Self::Raw(filters) => {
                let mut reader: Box<dyn Read> = Box::new(bytes);
                for filter in filters.iter().rev() {
                    reader = filter.reader(reader, limit)?;
                }
                drain(reader, limit)
            }
        }
    }
}
