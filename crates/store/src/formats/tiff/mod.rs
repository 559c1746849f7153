//! TIFF and BigTIFF.
//!
//! A file is a chain of *pages*, each an image in strips or tiles. Pages that belong together make a
//! *series*. As in tifffile, the file opens as its first series, and the others go by their numbers.

mod attributes;
mod page;
mod segments;
mod series;

use std::sync::Arc;

use nthdim_core::{ByteOrder, Error, Result, error};
use tiff_reader::header::TiffHeader;
use tiff_reader::source::TiffSource;
use tiff_reader::{Ifd, ParseBudgets, TiffError};

pub use self::attributes::{GDAL_METADATA, GDAL_NODATA, KEPT_TAGS, TagKind};
use self::series::Series;
use super::input::{Input, Pages, unwrapped};
use super::{Catalog, Entry};
use crate::zarr::codec::damaged;

const MOST_PAGES: usize = 1_000_000;

pub struct Tiff {
    input: Arc<Input>,
    order: ByteOrder,
    pages: Vec<Ifd>,
    series: Vec<Series>,
}

impl TiffSource for Pages {
    fn len(&self) -> u64 {
        self.len()
    }

    fn read_exact_at(&self, offset: u64, len: usize) -> Result<Vec<u8>, TiffError> {
        let bytes = self.read(offset, len).map(|bytes| bytes.to_vec());
        bytes.map_err(|error| TiffError::Io(std::io::Error::other(error), String::new()))
    }
}

fn translated(error: TiffError) -> Error {
    match error {
        TiffError::Io(cause, _) => unwrapped(cause),
        TiffError::Truncated { .. } | TiffError::OffsetOutOfBounds { .. } => {
            error!(Io, "it is truncated or damaged: {error}")
        }
        error => damaged(error),
    }
}

impl Tiff {
    pub fn open(input: &Arc<Input>, source: Pages) -> Result<Self> {
        let header =
            TiffHeader::parse(&source.read(0, input.len.min(16) as usize)?).map_err(translated)?;
        let budgets = ParseBudgets { max_ifds: MOST_PAGES, ..ParseBudgets::default() };
        let pages = tiff_reader::ifd::parse_ifd_chain_with_budgets(&source, &header, budgets)
            .map_err(translated)?;
        if pages.is_empty() {
            return Err(damaged("it has no image"));
        }
        let order = match header.byte_order {
            tiff_reader::ByteOrder::LittleEndian => ByteOrder::Little,
            tiff_reader::ByteOrder::BigEndian => ByteOrder::Big,
        };
        let series = series::find(&pages)?;
        Ok(Self { input: input.clone(), order, pages, series })
    }
}

impl Catalog for Tiff {
    fn entry(&self, path: &str) -> Result<Option<Entry>> {
        let number = if path.is_empty() { Some(0) } else { path.parse::<usize>().ok() };
        number
            .and_then(|number| self.series.get(number))
            .map(|series| self.array(series))
            .transpose()
    }
}
