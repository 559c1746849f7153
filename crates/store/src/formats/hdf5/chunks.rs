//! Where the numbers of a dataset lie.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use hdf5_reader::Dataset;
use hdf5_reader::btree_v1::{BTreeV1Key, collect_btree_v1_leaves_storage};
use hdf5_reader::chunk_index::{self, ChunkEntry};
use hdf5_reader::error::Result as Hdf5Result;
use hdf5_reader::extensible_array::collect_extensible_array_chunk_entries_storage;
use hdf5_reader::fixed_array::collect_fixed_array_chunk_entries_storage;
use hdf5_reader::io::Cursor;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::filter_pipeline::FilterDescription;
use hdf5_reader::messages::layout::{ChunkIndexing, DataLayout};
use hdf5_reader::superblock::Superblock;
use nthdim_core::{ByteOrder, Result, Shape};

use super::{Hdf5, filters, translated, types};
use crate::formats::input::Input;
use crate::formats::unsupported;
use crate::formats::variable::{
    ChunkIndex, Coding, Runs, Starts, Variable, Words, geometry, word_size,
};
use crate::zarr::chunks::OutputPart;
use crate::zarr::codec::{Chain, Step, damaged};
use crate::zarr::meta::{Cell, Meta};
use crate::zarr::selection::ravel;

impl Hdf5 {
    /// The numbers of `dataset`, whose header has these `messages`, filled up to `shape`.
    pub(super) fn numbers(
        &self,
        dataset: &Dataset,
        messages: &[HdfMessage],
        shape: &[usize],
    ) -> Result<Variable> {
        let (dtype, order) = types::dtype_of(dataset)?;
        let fill = dataset
            .fill_value()
            .and_then(|fill| fill.value.as_ref())
            .filter(|fill| fill.len() == dtype.size());
        let fill = fill.map_or(Cell::zero(dtype), |bytes| types::cell(dtype, order, bytes));
        let (mut layout, mut pipeline) = (None, Vec::new());
        for message in messages {
            match message {
                HdfMessage::DataLayout(message) => layout = Some(&message.layout),
                HdfMessage::FilterPipeline(message) => pipeline.clone_from(&message.filters),
                _ => {}
            }
        }
        let superblock = self.file.superblock();
        let is_netcdf = ["_Netcdf4Dimid", "_Netcdf4Coordinates", "DIMENSION_LIST"]
            .iter()
            .any(|name| dataset.attribute(name).is_ok());
        let format = if is_netcdf { "NetCDF-4" } else { "HDF5" };
        let (input, words) = (self.input.clone(), Words::in_order(order));
        let is_absent = |address| Cursor::is_undefined_offset(address, superblock.offset_size);
        match layout.ok_or_else(|| damaged("a dataset has no layout"))? {
            DataLayout::Compact { data } => Runs::contiguous(0, words).variable(
                input.excerpt(data.clone()),
                format,
                shape,
                fill,
            ),
            DataLayout::Contiguous { address, .. } if is_absent(*address) => {
                Runs { starts: Starts::Absent, outer_axes: 0, words }
                    .variable(input, format, shape, fill)
            }
            DataLayout::Contiguous { address, size } => {
                // The library misreads the layouts of before HDF5 1.6.3, which shows in their size.
                let count =
                    shape.iter().fold(1, |count: u64, &len| count.saturating_mul(len as u64));
                if ![count, count.saturating_mul(dtype.size() as u64)].contains(size) {
                    return Err(unsupported("a layout of HDF5 1.4, or a damaged one,"));
                }
                let start = superblock.base_address.saturating_add(*address);
                Runs::contiguous(start, words).variable(input, format, shape, fill)
            }
            DataLayout::Chunked { address, dims, chunk_indexing, .. } => {
                // Newer layouts list the size of an element as one more side.
                let sides = dims.get(..shape.len()).filter(|sides| !sides.contains(&0));
                let sides = sides.ok_or_else(|| damaged("its chunks do not fit its shape"))?;
                let chunk: Shape = sides.iter().map(|&side| side as usize).collect();
                let meta = geometry(shape, &chunk, fill)?;
                let coding = match pipeline.is_empty() {
                    true => Coding::Plain(words),
                    false => Coding::Compressed(pipeline.iter().map(filters::name).collect()),
                };
                let index = Index {
                    input: input.clone(),
                    superblock: superblock.clone(),
                    address: Some(*address).filter(|&address| !is_absent(address)),
                    indexing: chunk_indexing.clone(),
                    sides: sides.into(),
                    shape: dataset.shape().into(),
                    largest_shape: dataset.max_dims().unwrap_or(dataset.shape()).into(),
                    chain: chain(&meta, order, &pipeline, 0)?,
                    meta: meta.clone(),
                    order,
                    pipeline,
                    chunks: OnceLock::new(),
                };
                Ok(Variable { input, format, meta, index: Box::new(index), coding })
            }
        }
    }
}

/// The chain for chunks that have skipped the filters whose bits are set in `skipped`.
fn chain(
    meta: &Meta,
    order: ByteOrder,
    pipeline: &[FilterDescription],
    skipped: u32,
) -> Result<Chain> {
    let word = word_size(meta.dtype);
    let mut steps =
        Vec::from_iter((order != ByteOrder::NATIVE && word > 1).then_some(Step::Swap(word)));
    for (_, filter) in (0..u32::BITS).zip(pipeline).filter(|(bit, _)| skipped >> bit & 1 == 0) {
        steps.push(filters::step(filter, meta.dtype.size())?);
    }
    Ok(Chain::with_steps(&meta.chain, steps, &format!("{order:?} {pipeline:?} {skipped}")))
}

/// The index of a chunked dataset, which is read when the first chunk is wanted.
struct Index {
    input: Arc<Input>,
    superblock: Superblock,
    /// `None` if no chunk was ever written.
    address: Option<u64>,
    /// `None` for the oldest kind, a B-tree of version 1.
    indexing: Option<ChunkIndexing>,
    sides: Vec<u32>,
    shape: Vec<u64>,
    /// The shape that it may grow to, for which some kinds of index are laid out.
    largest_shape: Vec<u64>,
    meta: Arc<Meta>,
    order: ByteOrder,
    pipeline: Vec<FilterDescription>,
    chain: Chain,
    /// In the order of their numbers.
    chunks: OnceLock<Vec<Chunk>>,
}

struct Chunk {
    number: usize,
    start: u64,
    len: u32,
    /// A bit for each filter that it has skipped.
    skipped: u32,
}

impl Chunk {
    fn range(&self) -> Range<u64> {
        self.start..self.start + u64::from(self.len)
    }
}

impl Index {
    fn entries(&self, address: u64) -> Hdf5Result<Vec<ChunkEntry>> {
        let pages = self.input.pages(self.superblock.base_address);
        let storage = &*pages.storage;
        let Superblock { offset_size: offsets, length_size: lengths, .. } = self.superblock;
        let Self { sides, shape, largest_shape, .. } = self;
        let rank = sides.len();
        match self.indexing {
            None => {
                let leaves = collect_btree_v1_leaves_storage(
                    storage,
                    address,
                    offsets,
                    lengths,
                    Some(rank as u32),
                    sides,
                    None,
                )?;
                let entry = |(key, address)| match key {
                    BTreeV1Key::RawData { chunk_size, filter_mask, offsets } => {
                        Ok(ChunkEntry { address, size: chunk_size.into(), filter_mask, offsets })
                    }
                    BTreeV1Key::Group { .. } => {
                        Err(hdf5_reader::error::Error::InvalidBTreeSignature)
                    }
                };
                leaves.into_iter().map(entry).collect()
            }
            Some(ChunkIndexing::SingleChunk { filtered_size, filters }) => {
                Ok(vec![chunk_index::single_chunk_entry(address, filtered_size, filters, rank)])
            }
            Some(ChunkIndexing::Implicit) => chunk_index::collect_implicit_chunk_entries(
                address,
                largest_shape,
                sides,
                self.meta.dtype.size(),
                None,
                storage.len(),
            ),
            Some(ChunkIndexing::FixedArray { .. }) => collect_fixed_array_chunk_entries_storage(
                storage,
                address,
                offsets,
                lengths,
                largest_shape,
                sides,
                None,
            ),
            Some(ChunkIndexing::ExtensibleArray { .. }) => {
                collect_extensible_array_chunk_entries_storage(
                    storage,
                    address,
                    offsets,
                    lengths,
                    shape,
                    Some(largest_shape),
                    sides,
                    None,
                )
            }
            Some(ChunkIndexing::BTreeV2) => chunk_index::collect_v2_chunk_entries_storage(
                storage,
                address,
                offsets,
                lengths,
                rank as u32,
                sides,
                None,
            ),
        }
    }

    /// The chunk of `entry`, unless it lies past the end of an array that has shrunk. Fails unless it
    /// is on the grid and inside the file.
    fn checked(&self, entry: &ChunkEntry, grid: &[usize]) -> Result<Option<Chunk>> {
        let corner =
            entry.offsets.iter().zip(&self.sides).map(|(&at, &side)| (at, u64::from(side)));
        if entry.offsets.len() < grid.len() || corner.clone().any(|(at, side)| at % side != 0) {
            return Err(damaged("a chunk is off the grid"));
        }
        if entry.offsets.iter().zip(&self.shape).any(|(at, len)| at >= len) {
            return Ok(None);
        }
        let place: Shape = corner.map(|(at, side)| (at / side) as usize).collect();
        // An index of chunks without filters need not give their length.
        let len = if entry.size == 0 { self.chain.len as u64 } else { entry.size };
        let range =
            self.input.range(self.superblock.base_address.saturating_add(entry.address), len)?;
        if !self.pipeline.is_empty() {
            self.chain.check_encoded_len(len as usize)?;
        }
        let len = len.try_into().map_err(|_| damaged("a chunk is longer than 4 GiB"))?;
        Ok(Some(Chunk {
            number: ravel(&place, grid),
            start: range.start,
            len,
            skipped: entry.filter_mask,
        }))
    }

    fn chunks(&self) -> Result<&[Chunk]> {
        let Some(address) = self.address else { return Ok(&[]) };
        if let Some(chunks) = self.chunks.get() {
            return Ok(chunks);
        }
        let _open = self.input.hold()?;
        let entries = crate::formats::guarded(|| self.entries(address).map_err(translated))?;
        let grid = self.meta.grid();
        let checked = entries.iter().filter_map(|entry| self.checked(entry, &grid).transpose());
        let mut chunks = checked.collect::<Result<Vec<_>>>()?;
        chunks.sort_unstable_by_key(|chunk| chunk.start);
        let do_overlap = chunks.windows(2).any(|pair| pair[0].range().end > pair[1].start);
        chunks.sort_unstable_by_key(|chunk| chunk.number);
        if do_overlap || chunks.windows(2).any(|pair| pair[0].number == pair[1].number) {
            return Err(damaged("two chunks are in the same place"));
        }
        chunks.shrink_to_fit();
        Ok(self.chunks.get_or_init(|| chunks))
    }

    fn chunk(&self, number: usize) -> Result<Option<&Chunk>> {
        let chunks = self.chunks()?;
        Ok(chunks.binary_search_by_key(&number, |chunk| chunk.number).ok().map(|at| &chunks[at]))
    }
}

impl ChunkIndex for Index {
    fn load(&self) -> Result<()> {
        self.chunks().map(drop)
    }

    fn find(&self, chunk: usize) -> Result<Option<Range<u64>>> {
        Ok(self.chunk(chunk)?.map(Chunk::range))
    }

    fn decode(&self, chunk: usize, bytes: &[u8], part: OutputPart<'_>, cache: usize) -> Result<()> {
        match self.chunk(chunk)?.map_or(0, |chunk| chunk.skipped) {
            0 => part.decode(&self.chain, bytes, cache),
            skipped => {
                part.decode(&chain(&self.meta, self.order, &self.pipeline, skipped)?, bytes, cache)
            }
        }
    }

    fn stored_bytes(&self) -> Result<u64> {
        Ok(self.chunks()?.iter().map(|chunk| u64::from(chunk.len)).sum())
    }
}
