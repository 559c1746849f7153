//! A `.npy` file, shown as an uncompressed Zarr array. A commit writes the whole file again.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use nthdim_core::shape::{Tuple, checked_size};
use nthdim_core::{ByteOrder, DType, Dense, Layout, Result, Shape, bail, error};

use super::disk::{file_version, parent_of};
use super::draft::{self, Draft};
use super::fault::step;
use super::lock::Lock;
use super::{Backend, Blob, Changes, Edited, EntryValue, Snapshot, Writer, hold};
use crate::cf::{SEEN_AS, seen_as};

use crate::zarr::chunking::slab;
use crate::zarr::chunks::Chunks;
use crate::zarr::meta::dtype::{from_numpy, to_numpy};
use crate::zarr::meta::{self, Cell, EPOCH, Meta, Node, V3};
use crate::zarr::selection::unravel;
use crate::{Subset, ffi, json};

pub const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER: usize = 1 << 20;
/// The size of the chunks that the file is shown to have. Each is one run of its bytes.
const CHUNK_BYTES: usize = 256 << 10;
/// A commit copies the array to its new file in slabs of this many bytes.
const WRITTEN_AT_ONCE: usize = 4 << 20;

#[derive(Clone)]
pub struct Npy {
    path: PathBuf,
    /// What a Zarr array keeps in [`EPOCH`]. The file has no room for it.
    epoch: Arc<Mutex<Option<Vec<u8>>>>,
    /// What the last header meant. Working that out takes longer than a small read does.
    known: Arc<Mutex<Option<Arc<Description>>>>,
}

impl Npy {
    pub fn new(path: PathBuf) -> Self {
        Self { path, epoch: Arc::default(), known: Arc::default() }
    }

    fn contents(&self, file: Arc<File>) -> Result<Contents> {
        let file_len = file.metadata()?.len();
        let (header, start) = read_header(&file, file_len)?;
        let known = hold(&self.known)
            .clone()
            .filter(|known| known.header == header && known.start == start);
        let array = known.map_or_else(|| Description::new(header, start).map(Arc::new), Ok)?;
        let Description { meta: Meta { dtype, shape, .. }, end, .. } = &*array;
        if *end > file_len {
            bail!(Io, "it is truncated: {dtype} of shape {} needs {end} bytes", Tuple(shape));
        }
        *hold(&self.known) = Some(array.clone());
        Ok(Contents { file, epoch: hold(&self.epoch).clone(), array })
    }
}

struct Contents {
    file: Arc<File>,
    epoch: Option<Vec<u8>>,
    array: Arc<Description>,
}

/// A header, and the Zarr array that it is shown as.
struct Description {
    header: Vec<u8>,
    meta: Meta,
    document: Arc<Vec<u8>>,
    /// Where the elements lie among the bytes from `start` to `end`.
    layout: Layout,
    start: u64,
    end: u64,
}

/// The text after `'name':` in the header, which is a Python dictionary.
fn entry<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    let rest = header.split_once(name)?.1.strip_prefix(['\'', '"'])?;
    Some(rest.trim_start().strip_prefix(':')?.trim_start())
}

/// What the header says of the array.
struct Header {
    dtype: DType,
    order: ByteOrder,
    is_fortran: bool,
    shape: Shape,
}

fn parse(header: &str) -> Result<Header> {
    let fields = || {
        let lengths = entry(header, "shape")?.strip_prefix('(')?.split_once(')')?.0.split(',');
        let lengths =
            lengths.map(|len| len.trim().trim_end_matches('L')).filter(|len| !len.is_empty());
        let shape = lengths.map(|len| len.parse().ok()).collect::<Option<Shape>>()?;
        Some((entry(header, "descr")?, entry(header, "fortran_order")?.starts_with("True"), shape))
    };
    let (descr, is_fortran, shape) =
        fields().ok_or_else(|| error!(Value, "its header is malformed"))?;
    let code = descr.strip_prefix(['\'', '"']).and_then(|code| code.split(['\'', '"']).next());
    match code.and_then(from_numpy) {
        Some((dtype, order)) => Ok(Header { dtype, order, is_fortran, shape }),
        None => bail!(Type, "the data type {:.40} is not supported", code.unwrap_or("of records")),
    }
}

/// The text of the header, and where the elements begin.
fn read_header(file: &File, file_len: u64) -> Result<(Vec<u8>, u64)> {
    let read = |at: usize, len: usize| {
        if len > MAX_HEADER || (at + len) as u64 > file_len {
            bail!(Io, "its header is truncated, or longer than the limit of 1 MiB");
        }
        let mut bytes = vec![0; len];
        file.read_exact_at(&mut bytes, at as u64)?;
        Ok(bytes)
    };
    // The magic string, two bytes of version, and the length of the header: 2 bytes in version 1.
    let prefix = read(0, 12)?;
    let width = if prefix[MAGIC.len()] == 1 { 2 } else { 4 };
    let at = 8 + width;
    let len = super::zip::number(&prefix, 8, width) as usize;
    Ok((read(at, len)?, (at + len) as u64))
}

impl Description {
    fn new(header: Vec<u8>, start: u64) -> Result<Self> {
        let Header { dtype, order, is_fortran, shape } = parse(&String::from_utf8_lossy(&header))?;
        let end = start.saturating_add(checked_size(&shape)?.saturating_mul(dtype.size()) as u64);
        let flipped = |sides: &[usize]| -> Shape {
            if is_fortran { sides.iter().rev().copied().collect() } else { sides.into() }
        };
        let chunk = flipped(&slab(&flipped(&shape), CHUNK_BYTES / dtype.size()));
        let axes: Shape = (0..shape.len()).collect();
        let layout = Layout::contiguous(&flipped(&shape))?.select_axes(flipped(&axes))?;
        let codecs = meta::layout_codecs(order, shape.len(), is_fortran);
        let mut document = meta::array_document(&shape, &chunk, Cell::zero(dtype), codecs);
        if order != ByteOrder::NATIVE {
            document["attributes"][SEEN_AS] = seen_as(dtype, order, dtype);
        }
        let meta = Meta::from_v3(document)?;
        Ok(Self {
            header,
            document: json::document(&meta.document).into(),
            meta,
            layout,
            start,
            end,
        })
    }
}

impl Snapshot for Contents {
    fn version(&self, _: &str) -> Result<Option<u64>> {
        self.generation("").map(Some)
    }

    fn generation(&self, _: &str) -> Result<u64> {
        file_version(&self.file)
    }

    fn get(&self, key: &str) -> Result<Option<Blob>> {
        if key == V3 {
            return Ok(Some(Blob::shared(self.array.document.clone())));
        }
        if key == EPOCH {
            return Ok(self.epoch.clone().map(Blob::from));
        }
        let Some(place) = self.array.meta.keys.place(key) else { return Ok(None) };
        let corner: Shape =
            place.iter().zip(&self.array.meta.chunk).map(|(at, side)| at * side).collect();
        let Ok(position) = self.array.layout.position(&corner) else { return Ok(None) };
        let (start, len) = (
            self.array.start + (position * self.array.meta.dtype.size()) as u64,
            self.array.meta.chain.len,
        );
        if start + len as u64 <= self.array.end {
            return Ok(Some(Blob::File { file: self.file.clone(), start, len, crc32: None }));
        }
        let mut padded = vec![0; len];
        self.file.read_exact_at(&mut padded[..(self.array.end - start) as usize], start)?;
        Ok(Some(padded.into()))
    }

    fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        let grid = self.array.meta.grid();
        let chunks =
            (0..grid.iter().product()).map(|n| self.array.meta.keys.name("", &unravel(n, &grid)));
        Ok(chunks.chain([V3.into()]).filter(|key| key.starts_with(prefix)).collect())
    }
}

impl Backend for Npy {
    fn read(&self) -> Result<Box<dyn Snapshot>> {
        Ok(Box::new(self.contents(File::open(&self.path)?.into())?))
    }

    fn write(&self) -> Result<Box<dyn Writer>> {
        let lock = Lock::current(&self.path)?.ok_or_else(|| error!(NotFound, "it was removed"))?;
        draft::clear_abandoned(&self.path);
        Ok(Box::new(NpyWriter {
            backend: self.clone(),
            old: self.contents(lock.file.clone())?,
            staged: tempfile::tempfile_in(parent_of(&self.path))?.into(),
            staged_len: AtomicU64::new(0),
            _lock: lock,
        }))
    }
}

struct NpyWriter {
    backend: Npy,
    old: Contents,
    staged: Arc<File>,
    staged_len: AtomicU64,
    _lock: Lock,
}

impl Snapshot for NpyWriter {
    fn version(&self, key: &str) -> Result<Option<u64>> {
        self.old.version(key)
    }

    fn generation(&self, prefix: &str) -> Result<u64> {
        self.old.generation(prefix)
    }

    fn get(&self, key: &str) -> Result<Option<Blob>> {
        self.old.get(key)
    }

    fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        self.old.keys(prefix)
    }
}

impl Writer for NpyWriter {
    fn stage(&self, key: &str, parts: &[&[u8]]) -> Result<EntryValue> {
        let bytes = parts.concat();
        let start = self.staged_len.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        step()?;
        self.staged.write_all_at(&bytes, start)?;
        let blob = Blob::File { file: self.staged.clone(), start, len: bytes.len(), crc32: None };
        Ok(EntryValue::Held(key.into(), blob))
    }

    fn commit(&self, changes: Changes) -> Result<()> {
        let snapshot = &Edited { committed: self, layers: &[changes.edits] };
        let meta =
            Meta::new(Node::read(snapshot, "")?.ok_or_else(|| error!(Value, "it was removed"))?)?;
        if meta.attributes != self.old.array.meta.attributes {
            bail!(Value, "a .npy file cannot hold attributes");
        }
        let seen =
            meta.attributes.get(SEEN_AS).and_then(|seen| from_numpy(seen["dtype"].as_str()?));
        let (dtype, order) = seen.unwrap_or((meta.dtype, ByteOrder::NATIVE));
        let epoch = meta::read_bytes(snapshot, EPOCH)?;
        let chunks = Chunks { snapshot, prefix: "", meta: &meta, cache: 0 };
        let whole = Subset::whole(&meta.shape);
        let file = NewNpy::create(&self.backend.path, dtype, order, &meta.shape)?;
        let tiles = whole.tiles(&slab(&meta.shape, WRITTEN_AT_ONCE / dtype.size()));
        for (start, shape) in tiles.filter(|(_, shape)| !shape.contains(&0)) {
            nthdim_core::parallel::check_interrupt()?;
            file.write(&start, &chunks.read(&whole.window(&start, &shape)?, None)?)?;
        }
        file.publish(true)?;
        if epoch != self.old.epoch {
            *hold(&self.backend.epoch) = epoch;
        }
        Ok(())
    }
}

/// A file that is written block by block under a hidden name.
pub struct NewNpy {
    file: Draft,
    dtype: DType,
    order: ByteOrder,
    layout: Layout,
    header_len: usize,
}

impl NewNpy {
    /// Writes the header of a file that is to be at `path`.
    pub fn create(path: &Path, dtype: DType, order: ByteOrder, shape: &[usize]) -> Result<Self> {
        /// The bytes of the magic string, the version and the length of the text.
        const PREAMBLE: usize = 10;
        /// NumPy begins the elements at a multiple of this.
        const ALIGNMENT: usize = 64;
        if dtype == DType::BF16 {
            bail!(Type, "a .npy file cannot hold {dtype}");
        }
        let descr = to_numpy(dtype, order);
        let text =
            format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {}, }}", Tuple(shape));
        let header_len = (PREAMBLE + text.len() + 1).next_multiple_of(ALIGNMENT);
        let len = header_len - PREAMBLE;
        let text = format!("{text:<0$}\n", len - 1);
        let file = Draft::new(path)?;
        file.as_file()
            .write_all(&[MAGIC, &[1, 0], &(len as u16).to_le_bytes(), text.as_bytes()].concat())?;
        Ok(Self { file, dtype, order, layout: Layout::contiguous(shape)?, header_len })
    }

    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The shape of the blocks that are worth a write.
    pub fn slab(&self) -> Shape {
        slab(self.shape(), CHUNK_BYTES / self.dtype.size())
    }

    /// Writes the block that begins at `start`.
    pub fn write(&self, start: &[usize], values: &Dense) -> Result<()> {
        let size = self.dtype.size();
        let places = self.layout.window(start, values.shape())?.coalesced();
        let outer_axes = places.rank() - usize::from(places.strides().last() == Some(&1));
        let rows = places.select_axes(0..outer_axes)?;
        let values = nthdim_cpu::to_byte_order(values, self.order)?;
        let values = nthdim_cpu::contiguous(&values)?;
        let bytes =
            &values.cells::<u8>()[values.layout().offset() * size..][..values.size() * size];
        step()?;
        for (row, place) in bytes.chunks(bytes.len() / rows.size()).zip(rows.offsets()) {
            self.file.as_file().write_all_at(row, (self.header_len + place * size) as u64)?;
        }
        ffi::start_writeback(self.file.as_file(), 0, 0);
        Ok(())
    }

    /// Gives the file its name.
    pub fn publish(self, replace: bool) -> Result<()> {
        self.file.publish(replace)
    }
}
