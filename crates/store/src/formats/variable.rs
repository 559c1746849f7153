//! The numbers of one array in one file.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use nthdim_core::shape::{Tuple, checked_size};
use nthdim_core::{ByteOrder, DType, Kind, Result, Shape};

use super::input::Input;
use crate::ReadCost;
use crate::zarr::chunking::slab;
use crate::zarr::chunks::OutputPart;
use crate::zarr::codec::{OTHER_CODEC_COST, damaged};
use crate::zarr::meta::{self, Cell, Meta};
use crate::zarr::selection::{ravel, unravel};

/// Numbers that lie in one run are cut into chunks of this many bytes, which stay in the L2 cache.
const SLAB_BYTES: usize = 256 << 10;
/// Decoding a chunk holds it as it is stored, as it is decompressed, and as it is rearranged.
const DECODING_COPIES: usize = 3;
/// Enough for the variables and coordinates of months of four lengths.
const KEPT_GEOMETRIES: usize = 16;

thread_local! {
    /// The last results of [`geometry`], which thousands of similar files then share.
    static RECENT: RefCell<Vec<Arc<Meta>>> = const { RefCell::new(Vec::new()) };
}

/// Where the chunks of a variable are, and how they are decoded. They are numbered in row-major order.
pub trait ChunkIndex: Send + Sync {
    /// Reads the index from the file, if that has been put off.
    fn load(&self) -> Result<()> {
        Ok(())
    }

    /// The bytes of a chunk, unless it was never written. They are inside the file.
    fn find(&self, chunk: usize) -> Result<Option<Range<u64>>>;

    /// Fills `part` from the `bytes` of a chunk that is [compressed](Coding::Compressed). Decoded chunks
    /// may take up `cache` bytes in the cache.
    fn decode(&self, chunk: usize, bytes: &[u8], part: OutputPart<'_>, cache: usize) -> Result<()>;

    /// The bytes that all the chunks take up.
    fn stored_bytes(&self) -> Result<u64>;
}

/// How the elements of a chunk are stored.
#[derive(Clone)]
pub enum Coding {
    /// As they are, so that any part of a chunk can be read alone.
    Plain(Words),
    /// Through these codecs, in the order of encoding.
    Compressed(Vec<String>),
}

impl Coding {
    pub fn codecs(&self) -> &[String] {
        match self {
            Self::Plain(_) => &[],
            Self::Compressed(codecs) => codecs,
        }
    }
}

/// How plain elements differ from those in memory.
#[derive(Clone, Copy)]
pub struct Words {
    pub order: ByteOrder,
    /// Whether the top bit is inverted, which is how FITS keeps unsigned integers in signed ones.
    pub is_biased: bool,
}

impl Words {
    pub fn in_order(order: ByteOrder) -> Self {
        Self { order, is_biased: false }
    }

    /// Turns stored elements into those of memory. The other way is [`Words::to_stored`].
    pub fn to_native(self, dtype: DType, bytes: &mut [u8]) {
        self.swap(dtype, bytes);
        self.bias(dtype, bytes);
    }

    pub fn to_stored(self, dtype: DType, bytes: &mut [u8]) {
        self.bias(dtype, bytes);
        self.swap(dtype, bytes);
    }

    fn swap(self, dtype: DType, bytes: &mut [u8]) {
        match word_size(dtype) {
            _ if self.order == ByteOrder::NATIVE => {}
            2 => update(bytes, |word| u16::from_be_bytes(word).to_le_bytes()),
            4 => update(bytes, |word| u32::from_be_bytes(word).to_le_bytes()),
            8 => update(bytes, |word| u64::from_be_bytes(word).to_le_bytes()),
            _ => {}
        }
    }

    fn bias(self, dtype: DType, bytes: &mut [u8]) {
        match dtype.size() {
            _ if !self.is_biased => {}
            1 => update(bytes, |[byte]| [byte ^ 1 << 7]),
            2 => update(bytes, |word| (u16::from_ne_bytes(word) ^ 1 << 15).to_ne_bytes()),
            4 => update(bytes, |word| (u32::from_ne_bytes(word) ^ 1 << 31).to_ne_bytes()),
            _ => update(bytes, |word| (u64::from_ne_bytes(word) ^ 1 << 63).to_ne_bytes()),
        }
    }
}

/// The bytes that a byte order arranges: each half of a complex number has its own.
pub fn word_size(dtype: DType) -> usize {
    dtype.size() / if dtype.kind() == Kind::Complex { 2 } else { 1 }
}

fn update<const N: usize>(bytes: &mut [u8], change: impl Fn([u8; N]) -> [u8; N]) {
    bytes.as_chunks_mut().0.iter_mut().for_each(|word| *word = change(*word));
}

pub struct Variable {
    pub input: Arc<Input>,
    /// Such as `NetCDF-4`.
    pub format: &'static str,
    /// Its shape, chunks, dtype and fill value. The codecs in it mean nothing.
    pub meta: Arc<Meta>,
    pub index: Box<dyn ChunkIndex>,
    pub coding: Coding,
}

/// The [`Variable::meta`] of an array with these chunks, whose dtype is that of `fill`.
pub fn geometry(shape: &[usize], chunk: &[usize], fill: Cell) -> Result<Arc<Meta>> {
    if checked_size(shape).is_err() {
        return Err(damaged(format_args!("no array has the shape {}", Tuple(shape))));
    }
    RECENT.with_borrow_mut(|recent| {
        let is_same = |meta: &&Arc<Meta>| {
            (&meta.shape[..], &meta.chunk[..], meta.fill) == (shape, chunk, fill)
        };
        if let Some(meta) = recent.iter().find(is_same) {
            return Ok(meta.clone());
        }
        let codecs = meta::layout_codecs(ByteOrder::NATIVE, shape.len(), false);
        let meta = Arc::new(Meta::from_v3(meta::array_document(shape, chunk, fill, codecs))?);
        recent.truncate(KEPT_GEOMETRIES - 1);
        recent.insert(0, meta.clone());
        Ok(meta)
    })
}

/// Where the runs of a variable begin. A run is all the elements at one position of its outer axes.
pub enum Starts {
    /// Nothing was ever written.
    Absent,
    Strided {
        first: u64,
        stride: u64,
    },
    Listed(Vec<u64>),
}

/// A variable whose elements lie in runs, uncompressed and in row-major order.
pub struct Runs {
    pub starts: Starts,
    /// How many axes count the runs.
    pub outer_axes: usize,
    pub words: Words,
}

impl Runs {
    /// All the elements in one run.
    pub fn contiguous(first: u64, words: Words) -> Self {
        Self { starts: Starts::Strided { first, stride: 0 }, outer_axes: 0, words }
    }

    /// The variable of this shape. Fails unless the file holds all of it.
    pub fn variable(
        self,
        input: Arc<Input>,
        format: &'static str,
        shape: &[usize],
        fill: Cell,
    ) -> Result<Variable> {
        let size = fill.dtype.size();
        let (outer, inner) = shape.split_at(self.outer_axes);
        let sides = slab(inner, SLAB_BYTES / size)
            .into_iter()
            .zip(inner)
            .map(|(side, &len)| side.min(len).max(1));
        let chunk: Shape = outer.iter().map(|_| 1).chain(sides).collect();
        let meta = geometry(shape, &chunk, fill)?;
        let run_bytes =
            inner.iter().fold(size as u64, |bytes, &len| bytes.saturating_mul(len as u64));
        let count = outer.iter().fold(1u64, |count, &len| count.saturating_mul(len as u64));
        let last = match &self.starts {
            Starts::Absent => None,
            Starts::Strided { first, stride } => {
                Some(first.saturating_add(stride.saturating_mul(count.saturating_sub(1))))
            }
            Starts::Listed(starts) => starts.iter().max().copied(),
        };
        let mut stored_bytes = 0;
        if let Some(last) = last.filter(|_| !shape.contains(&0)) {
            input.range(last, run_bytes)?;
            stored_bytes = run_bytes.saturating_mul(count);
        }
        let coding = Coding::Plain(self.words);
        let index =
            Slabs { runs: self, grid: meta.grid(), meta: meta.clone(), run_bytes, stored_bytes };
        Ok(Variable { input, format, meta, index: Box::new(index), coding })
    }
}

/// Runs, cut into chunks.
struct Slabs {
    runs: Runs,
    meta: Arc<Meta>,
    grid: Shape,
    run_bytes: u64,
    stored_bytes: u64,
}

impl ChunkIndex for Slabs {
    fn find(&self, chunk: usize) -> Result<Option<Range<u64>>> {
        let Meta { shape, chunk: sides, dtype, chain, .. } = &*self.meta;
        let corner: Shape =
            unravel(chunk, &self.grid).iter().zip(sides).map(|(at, side)| at * side).collect();
        let outer = self.runs.outer_axes;
        let run = ravel(&corner[..outer], &shape[..outer]);
        let start = match &self.runs.starts {
            Starts::Absent => return Ok(None),
            Starts::Strided { first, stride } => first + stride * run as u64,
            Starts::Listed(starts) => starts[run],
        };
        let within = (ravel(&corner[outer..], &shape[outer..]) * dtype.size()) as u64;
        Ok(Some(start + within..start + self.run_bytes.min(within + chain.len as u64)))
    }

    fn decode(&self, _: usize, _: &[u8], _: OutputPart<'_>, _: usize) -> Result<()> {
        unreachable!("plain chunks are copied")
    }

    fn stored_bytes(&self) -> Result<u64> {
        Ok(self.stored_bytes)
    }
}

impl Variable {
    pub fn read_cost(&self) -> ReadCost {
        let (decode_time, copies) = match self.coding {
            Coding::Plain(_) => (1.0, 1),
            Coding::Compressed(_) => (1.0 + OTHER_CODEC_COST, DECODING_COPIES),
        };
        ReadCost {
            element_bytes: self.meta.dtype.size(),
            decode_time,
            scratch: copies * self.meta.chain.len + super::read::LOCAL_BATCH as usize,
            copies: 1,
            is_remote: self.input.is_remote(),
        }
    }
}
