//! Tile-compressed images.
//!
//! Such an image is stored as a table with a row for each tile, which points into a heap of compressed
//! bytes. Floats are mostly *quantised* to integers first, with a scale and a zero for each tile, and
//! *dithered* with a fixed sequence of random numbers.

use std::io::Read;
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

use fitskit::tile_compress as codecs;
use nthdim_core::{ByteOrder, DType, Dense, Element, Kind, Layout, Result, Shape};
use nthdim_cpu::cast;

use super::{FORMAT, Header, Unit};
use crate::formats::input::Input;
use crate::formats::unsupported;
use crate::formats::variable::{ChunkIndex, Coding, Variable, Words, geometry};
use crate::scratch::Scratch;
use crate::zarr::chunks::OutputPart;
use crate::zarr::codec::{damaged, drain};
use crate::zarr::meta::{Cell, Meta};
use crate::zarr::selection::unravel;

/// With `SUBTRACTIVE_DITHER_2`, the integer that stands for exactly zero.
const EXACT_ZERO: i32 = -2_147_483_646;
const MOST_COLUMNS: usize = 999;

/// The random numbers of the standard: 10,000 steps of the generator of Park and Miller.
static DITHER: LazyLock<Vec<f32>> = LazyLock::new(|| {
    const MODULUS: u64 = (1 << 31) - 1;
    let seeds = std::iter::successors(Some(1), |seed| Some(seed * 16807 % MODULUS));
    seeds.skip(1).take(10_000).map(|seed| (seed as f64 / MODULUS as f64) as f32).collect()
});

#[derive(Clone, Copy, PartialEq)]
enum Codec {
    Rice { block: usize, width: i64 },
    Gzip { is_shuffled: bool },
    Hcompress { smooth: i32 },
    Plio,
    None,
}

impl Codec {
    fn of(header: &Header) -> Result<Self> {
        let setting = |name: &str| {
            let number = (1..10).find(|number| {
                header
                    .text(&format!("ZNAME{number}"))
                    .is_some_and(|each| each.eq_ignore_ascii_case(name))
            })?;
            header.integer(&format!("ZVAL{number}"))
        };
        Ok(match header.text("ZCMPTYPE").unwrap_or_default() {
            "RICE_1" | "RICE_ONE" => Self::Rice {
                block: setting("BLOCKSIZE").unwrap_or(32).max(1) as usize,
                width: setting("BYTEPIX").unwrap_or(4),
            },
            "GZIP_1" => Self::Gzip { is_shuffled: false },
            "GZIP_2" => Self::Gzip { is_shuffled: true },
            "HCOMPRESS_1" => Self::Hcompress { smooth: setting("SMOOTH").unwrap_or(0) as i32 },
            "PLIO_1" => Self::Plio,
            "NOCOMPRESS" => Self::None,
            other => return Err(unsupported(format_args!("the FITS compression {other:?}"))),
        })
    }
}

/// A column of the table.
#[derive(Clone)]
struct Column {
    /// Its bytes in a row.
    range: Range<usize>,
    /// The letter of its type. For a pointer into the heap, that of what it points to.
    letter: u8,
}

fn width_of(letter: u8) -> usize {
    match letter {
        b'I' => 2,
        b'J' | b'E' => 4,
        b'K' | b'D' | b'C' | b'P' => 8,
        b'M' | b'Q' => 16,
        _ => 1,
    }
}

impl Column {
    /// The column of this name, if there is one.
    fn find(header: &Header, name: &str) -> Option<Self> {
        let mut start = 0usize;
        for number in 1..=header.count("TFIELDS").ok()?.min(MOST_COLUMNS) {
            let form = header.text(&format!("TFORM{number}"))?.trim();
            let (count, letters) = form.split_at(form.find(|c: char| !c.is_ascii_digit())?);
            let (count, letters) = (count.parse::<u32>().unwrap_or(1) as usize, letters.as_bytes());
            let len =
                if letters[0] == b'X' { count.div_ceil(8) } else { count * width_of(letters[0]) };
            if header.text(&format!("TTYPE{number}")) == Some(name) {
                let letter =
                    if matches!(letters[0], b'P' | b'Q') { *letters.get(1)? } else { letters[0] };
                return Some(Self { range: start..start + len, letter });
            }
            start += len;
        }
        None
    }

    fn number(&self, row: &[u8]) -> Option<f64> {
        let bytes = row.get(self.range.clone())?;
        Some(match self.letter {
            b'D' => f64::from_be_bytes(bytes.try_into().ok()?),
            b'E' => f32::from_be_bytes(bytes.try_into().ok()?).into(),
            b'J' => i32::from_be_bytes(bytes.try_into().ok()?).into(),
            b'I' => i16::from_be_bytes(bytes.try_into().ok()?).into(),
            _ => return None,
        })
    }

    /// The start in the heap and the length of what it points to, unless that is empty.
    fn pointer(&self, row: &[u8]) -> Option<(u64, u64)> {
        let (count, start) = row.get(self.range.clone())?.split_at(self.range.len() / 2);
        let number =
            |bytes: &[u8]| bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
        let len = number(count).saturating_mul(width_of(self.letter) as u64);
        (len > 0).then_some((number(start), len))
    }
}

/// A number that each tile may have in a column, or all tiles in a keyword.
struct Parameter {
    column: Option<Column>,
    keyword: Option<f64>,
}

impl Parameter {
    fn find(header: &Header, name: &str) -> Self {
        Self { column: Column::find(header, name), keyword: header.float(name) }
    }

    fn of(&self, row: &[u8]) -> Option<f64> {
        self.column.as_ref().and_then(|column| column.number(row)).or(self.keyword)
    }
}

struct Tiles {
    input: Arc<Input>,
    meta: Arc<Meta>,
    grid: Shape,
    /// The dtype that `BITPIX` names.
    stored: DType,
    /// The column of the compressed tiles, and then those of the tiles that could not be quantised.
    data: Vec<(Column, Codec)>,
    scale: Parameter,
    zero: Parameter,
    blank: Parameter,
    /// Where the first tile starts among the random numbers, if floats are dithered.
    dither: Option<usize>,
    keeps_zeros: bool,
    table: Range<u64>,
    row_len: usize,
    heap: u64,
    /// The bytes of the table, which are read when the first tile is wanted.
    rows: OnceLock<Vec<u8>>,
}

/// The image in `unit`, whose numbers are `stored` and stand for `dtype`.
pub(super) fn variable(
    input: &Arc<Input>,
    unit: &Unit,
    shape: &[usize],
    stored: DType,
    dtype: DType,
) -> Result<Variable> {
    let header = &unit.header;
    let side = |(axis, &len): (usize, &usize)| {
        let number = shape.len() - axis;
        header
            .count(&format!("ZTILE{number}"))
            .unwrap_or(if number == 1 { len } else { 1 })
            .min(len)
            .max(1)
    };
    let chunk: Shape = shape.iter().enumerate().map(side).collect();
    let meta = geometry(shape, &chunk, Cell::zero(dtype))?;
    let grid = meta.grid();
    let (row_len, row_count) = (header.count("NAXIS1")?, header.count("NAXIS2")?);
    if row_count != grid.iter().product::<usize>() {
        return Err(damaged("its table has not a row for each tile"));
    }
    let table = input.range(unit.start, (row_len as u64).saturating_mul(row_count as u64))?;
    let compressed =
        Column::find(header, "COMPRESSED_DATA").ok_or_else(|| damaged("its table has no tiles"))?;
    let mut data = vec![(compressed, Codec::of(header)?)];
    for (name, codec) in [
        ("GZIP_COMPRESSED_DATA", Codec::Gzip { is_shuffled: false }),
        ("UNCOMPRESSED_DATA", Codec::None),
    ] {
        data.extend(Column::find(header, name).map(|column| (column, codec)));
    }
    let scale = Parameter::find(header, "ZSCALE");
    if stored.is_integer() && scale.column.is_some() {
        return Err(unsupported("an image of integers with a scale for each tile"));
    }
    let method = header.text("ZQUANTIZ").unwrap_or_default();
    let first = (header.integer("ZDITHER0").unwrap_or(1).saturating_sub(1))
        .rem_euclid(DITHER.len() as i64) as usize;
    let tiles = Tiles {
        input: input.clone(),
        meta: meta.clone(),
        grid,
        stored,
        data,
        scale,
        zero: Parameter::find(header, "ZZERO"),
        blank: Parameter::find(header, "ZBLANK"),
        dither: method.starts_with("SUBTRACTIVE_DITHER").then_some(first),
        keeps_zeros: method == "SUBTRACTIVE_DITHER_2",
        heap: header
            .count("THEAP")
            .map_or(table.end, |offset| unit.start.saturating_add(offset as u64)),
        table,
        row_len,
        rows: OnceLock::new(),
    };
    let coding = Coding::Compressed(vec![header.text("ZCMPTYPE").unwrap_or_default().into()]);
    Ok(Variable { input: input.clone(), format: FORMAT, meta, index: Box::new(tiles), coding })
}

fn dense<T: Element>(values: fitskit::Result<Vec<T>>) -> Result<Dense> {
    let values = values.map_err(damaged)?;
    let layout = Layout::contiguous(&[values.len()])?;
    Dense::from_vec(values, layout)
}

/// `count` big-endian numbers. Writers choose their width, so it follows from the length.
fn words(bytes: &[u8], count: usize, are_floats: bool, is_shuffled: bool) -> Result<Dense> {
    let dtype = match (bytes.len() / count, are_floats) {
        _ if !bytes.len().is_multiple_of(count) => None,
        (1, false) => Some(DType::U8),
        (2, false) => Some(DType::I16),
        (4, false) => Some(DType::I32),
        (8, false) => Some(DType::I64),
        (4, true) => Some(DType::F32),
        (8, true) => Some(DType::F64),
        _ => None,
    };
    let dtype = dtype
        .ok_or_else(|| damaged(format_args!("{} bytes are not {count} numbers", bytes.len())))?;
    let mut numbers = Dense::empty(dtype, &[count])?;
    let target = numbers.cells_mut::<u8>()?;
    match is_shuffled {
        true => nthdim_kernels::shuffle::join(&Vec::from_iter(bytes.chunks(count)), 0, target),
        false => target.copy_from_slice(bytes),
    }
    Words::in_order(ByteOrder::Big).to_native(dtype, target);
    Ok(numbers)
}

impl Tiles {
    fn row(&self, tile: usize) -> Result<&[u8]> {
        self.load()?;
        Ok(&self.rows.get().expect("it is loaded")[tile * self.row_len..][..self.row_len])
    }

    /// Which of the columns of data holds the tile of `row`, and its bytes in the file.
    fn place(&self, row: &[u8]) -> Result<(usize, Range<u64>)> {
        let found = self
            .data
            .iter()
            .enumerate()
            .find_map(|(nth, (column, _))| Some((nth, column.pointer(row)?)));
        let (nth, (start, len)) = found.ok_or_else(|| damaged("a tile is empty"))?;
        Ok((nth, self.input.range(self.heap.saturating_add(start), len)?))
    }

    /// The `count` numbers that `codec` has compressed.
    fn decompress(
        &self,
        codec: Codec,
        bytes: &[u8],
        count: usize,
        are_floats: bool,
    ) -> Result<Dense> {
        match codec {
            Codec::Gzip { is_shuffled } => {
                let inflated: &mut dyn Read = &mut flate2::bufread::GzDecoder::new(bytes);
                words(&drain(inflated, 8 * count)?, count, are_floats, is_shuffled)
            }
            Codec::None => words(bytes, count, are_floats, false),
            _ if are_floats => Err(damaged("its floats have no scale")),
            Codec::Rice { block, width: 1 } => {
                dense(codecs::rice_decompress_i8(bytes, count, block))
            }
            Codec::Rice { block, width: 2 } => {
                dense(codecs::rice_decompress_i16(bytes, count, block))
            }
            Codec::Rice { block, width: 4 } => {
                dense(codecs::rice_decompress_i32(bytes, count, block))
            }
            Codec::Rice { width, .. } => {
                Err(unsupported(format_args!("Rice coding of {width} bytes")))
            }
            Codec::Plio => {
                let words = Vec::from_iter(
                    bytes.as_chunks().0.iter().map(|&word| i16::from_be_bytes(word)),
                );
                dense(codecs::plio_decompress(&words, count))
            }
            Codec::Hcompress { smooth } => {
                // The decoder allocates for the two sides that follow the magic number.
                let side =
                    |at: usize| Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?) as usize);
                if side(2).zip(side(6)).map(|(rows, columns)| rows * columns) != Some(count) {
                    return Err(damaged("a tile has another size than its place"));
                }
                dense(
                    codecs::hcompress_decompress(bytes, self.stored.size() > 2, smooth)
                        .map(|(numbers, ..)| numbers),
                )
            }
        }
    }

    /// The floats that the `integers` of a tile stand for.
    fn unquantise(&self, tile: usize, row: &[u8], scale: f64, integers: &Dense) -> Result<Dense> {
        let zero = self.zero.of(row).unwrap_or(0.0);
        let blank = self.blank.of(row);
        // Each pass over the random numbers starts where the next of them says.
        let mut dither = self
            .dither
            .into_iter()
            .flat_map(|first| first + tile..)
            .flat_map(|pass| &DITHER[(DITHER[pass % DITHER.len()] * 500.0) as usize..]);
        let mut floats = cast(integers, DType::F64)?;
        for number in floats.cells_mut::<f64>()? {
            let undithered =
                dither.next().map_or(*number, |&noise| *number - f64::from(noise) + 0.5);
            *number = match *number {
                number if Some(number) == blank => f64::NAN,
                number if self.keeps_zeros && number == f64::from(EXACT_ZERO) => 0.0,
                _ => undithered * scale + zero,
            };
        }
        Ok(floats)
    }
}

impl ChunkIndex for Tiles {
    fn load(&self) -> Result<()> {
        if self.rows.get().is_none() {
            let mut rows = vec![0; (self.table.end - self.table.start) as usize];
            self.input.read_into(self.table.start, &mut rows)?;
            self.rows.get_or_init(|| rows);
        }
        Ok(())
    }

    fn find(&self, chunk: usize) -> Result<Option<Range<u64>>> {
        Ok(Some(self.place(self.row(chunk)?)?.1))
    }

    fn decode(&self, chunk: usize, bytes: &[u8], mut part: OutputPart<'_>, _: usize) -> Result<()> {
        let Meta { shape, chunk: sides, chain, dtype, .. } = &*self.meta;
        // A tile at the edge holds only the pixels that the image has.
        let place = unravel(chunk, &self.grid);
        let own: Shape = (0..shape.len())
            .map(|axis| sides[axis].min(shape[axis] - place[axis] * sides[axis]))
            .collect();
        let count: usize = own.iter().product();
        let row = self.row(chunk)?;
        let column = self.place(row)?.0;
        let is_float = self.stored.kind() == Kind::Float;
        let scale = self.scale.of(row).filter(|_| is_float && column == 0);
        let mut numbers =
            self.decompress(self.data[column].1, bytes, count, is_float && scale.is_none())?;
        if let Some(scale) = scale {
            numbers = self.unquantise(chunk, row, scale, &numbers)?;
        }
        if numbers.dtype() != self.stored {
            numbers = cast(&numbers, self.stored)?;
        }
        let pixels = numbers.cells_mut::<u8>()?;
        Words { order: ByteOrder::NATIVE, is_biased: self.stored != *dtype }
            .to_native(*dtype, pixels);
        if own == *sides {
            return part.copy(pixels, &chain.layout);
        }
        let mut block = Scratch::new(chain.len)?;
        let corner = chain.layout.window(&vec![0; own.len()], &own)?;
        nthdim_cpu::copy_strided(
            *dtype,
            (&mut block, &corner),
            (pixels, &Layout::contiguous(&own)?),
            false,
        )?;
        part.copy(&block, &chain.layout)
    }

    fn stored_bytes(&self) -> Result<u64> {
        let len = |tile| Ok(self.find(tile)?.map_or(0, |range| range.end - range.start));
        (0..self.grid.iter().product()).map(len).sum()
    }
}
