//! How the pixels of one page are laid out.

use nthdim_core::{DType, Result};
use tiff_reader::Ifd;

use super::translated;
use crate::formats::unsupported;
use crate::zarr::codec::damaged;

const IMAGE_DEPTH: u16 = 32997;
const YCBCR: u16 = 6;
pub const UNCOMPRESSED: u16 = 1;

/// An axis of a series.
#[derive(Clone)]
pub struct Axis {
    /// As tifffile names it, such as `T`, `Y` or `S`. `Q` and `I` are axes without a meaning.
    pub letter: char,
    pub len: usize,
    /// The length of a strip or tile along it.
    pub side: usize,
}

impl Axis {
    /// An axis along which each position has strips or tiles of its own.
    pub fn outer(letter: char, len: usize) -> Self {
        Self { letter, len, side: 1 }
    }
}

/// It is equal for pages that can be in one series.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Page {
    pub height: usize,
    pub width: usize,
    /// The numbers in a pixel, such as its colours or bands.
    pub samples: usize,
    /// Whether each sample has a plane of its own.
    pub is_planar: bool,
    pub is_tiled: bool,
    /// The size of a strip or tile.
    pub rows: usize,
    pub columns: usize,
    bits: Vec<u16>,
    formats: Vec<u16>,
    pub compression: u16,
    pub predictor: u16,
    /// Whether the bits of each byte are stored from the lowest.
    pub is_bit_reversed: bool,
    is_subsampled: bool,
    is_volume: bool,
}

impl Page {
    pub fn of(ifd: &Ifd) -> Result<Self> {
        let (height, width) = (ifd.height() as usize, ifd.width() as usize);
        let tile = ifd.tile_height().zip(ifd.tile_width());
        let strip = ((ifd.rows_per_strip() as usize).min(height), width);
        let (rows, columns) =
            tile.map_or(strip, |(rows, columns)| (rows as usize, columns as usize));
        let samples = usize::from(ifd.samples_per_pixel());
        Ok(Self {
            height,
            width,
            samples,
            is_planar: ifd.planar_configuration() == 2 && samples > 1,
            is_tiled: tile.is_some(),
            // Some writers say 0 for one strip.
            rows: if rows == 0 { height } else { rows },
            columns,
            bits: ifd.bits_per_sample().map_err(translated)?,
            formats: ifd.sample_format().map_err(translated)?,
            compression: ifd.compression(),
            predictor: ifd.predictor(),
            is_bit_reversed: ifd.fill_order() == 2,
            is_subsampled: ifd.photometric_interpretation() == Some(YCBCR)
                && !matches!(ifd.ycbcr_subsampling(), Ok(Some([1, 1]))),
            is_volume: ifd
                .tag(IMAGE_DEPTH)
                .and_then(|depth| depth.value.as_u64())
                .is_some_and(|depth| depth > 1),
        })
    }

    /// The bits in a sample.
    pub fn bits(&self) -> usize {
        self.bits.first().map_or(1, |&bits| bits.into())
    }

    /// The dtype that tifffile gives. Fails unless we can read such pixels.
    pub fn dtype(&self) -> Result<DType> {
        if [self.height, self.width, self.samples, self.columns].contains(&0) {
            return Err(damaged("a page has no size"));
        }
        if self.is_subsampled || self.is_volume {
            return Err(unsupported(if self.is_volume {
                "a page with depth"
            } else {
                "subsampled YCbCr"
            }));
        }
        let is_uniform = |values: &[u16]| values.iter().all(|value| *value == values[0]);
        if !is_uniform(&self.bits) || !is_uniform(&self.formats) {
            return Err(unsupported("a pixel whose samples differ in type"));
        }
        Ok(match (self.formats.first().copied().unwrap_or(1), self.bits()) {
            (1 | 4, 1) => DType::Bool,
            (1 | 4, 2..=8) => DType::U8,
            (1 | 4, 9..=16) => DType::U16,
            (1 | 4, 17..=23 | 25..=32) => DType::U32,
            (1 | 4, 64) => DType::U64,
            (2, 8) => DType::I8,
            (2, 16) => DType::I16,
            (2, 32) => DType::I32,
            (2, 64) => DType::I64,
            (3, 16) => DType::F16,
            (3, 32) => DType::F32,
            (3, 64) => DType::F64,
            (6, 64) => DType::C64,
            (6, 128) => DType::C128,
            (format, bits) => {
                return Err(unsupported(format_args!(
                    "the sample format {format} with {bits} bits"
                )));
            }
        })
    }

    /// The samples that lie side by side in a row.
    pub fn interleaved(&self) -> usize {
        if self.is_planar { 1 } else { self.samples }
    }

    pub fn axes(&self) -> Vec<Axis> {
        let planes = self.is_planar.then(|| Axis::outer('S', self.samples));
        let y = Axis { letter: 'Y', len: self.height, side: self.rows };
        let x = Axis { letter: 'X', len: self.width, side: self.columns };
        let colours = (self.interleaved() > 1).then_some(Axis {
            letter: 'S',
            len: self.samples,
            side: self.samples,
        });
        planes.into_iter().chain([y, x]).chain(colours).collect()
    }

    /// How many samples it has in all.
    pub fn size(&self) -> usize {
        self.height.saturating_mul(self.width).saturating_mul(self.samples)
    }

    /// How many strips or tiles it has.
    pub fn segment_count(&self) -> usize {
        self.axes().iter().fold(1, |count, axis| count.saturating_mul(axis.len.div_ceil(axis.side)))
    }
}
