//! Arrays on disk between sweeps.
//!
//! Each tile is written as it is, in one piece, so that any run of its elements can be read back alone.
//! The files have no name, so the system reclaims them however the process ends, unless they have to
//! be shared with the workers of a cluster.

use std::collections::HashMap;
use std::fs::{File, Permissions};
use std::ops::Range;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use nthdim_core::{DType, Dense, Error, Layout, Result, Shape, bail, error, parallel};
use nthdim_plan::{Region, Span, unravel};

use serde::{Deserialize, Serialize};

use super::hold;
use super::shared::SharedFolder;

/// Reading this many bytes takes hardly longer than reading one.
const LEAST_READ: usize = 8 << 10;
/// Elements are moved to their places while so many bytes of them are still in the cache.
const MOST_READ: usize = 256 << 10;
const WRITTEN_AT_ONCE: usize = 16 << 20;

/// The first of the usual folders that is on a disk. Files in tmpfs would take up memory.
pub fn default_folder() -> Result<PathBuf> {
    const TMPFS: u64 = 0x0102_1994;
    let is_usable = |folder: &PathBuf| {
        rustix::fs::statfs(folder).is_ok_and(|system| u64::try_from(system.f_type) != Ok(TMPFS))
            && rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok()
    };
    let folders = [Some(std::env::temp_dir()), Some("/var/tmp".into()), std::env::home_dir()];
    let missing =
        || error!(Io, "there is no folder on a disk to spill to; set the option `spill_dir`");
    folders.into_iter().flatten().find(is_usable).ok_or_else(missing)
}

/// A file that has only a name, or no name.
#[derive(Clone, Serialize, Deserialize)]
enum Home {
    Named(Arc<Path>),
    #[serde(skip)]
    Unnamed(Arc<File>),
}

/// Where a tile is.
#[derive(Clone, Serialize, Deserialize)]
pub struct Piece {
    home: Home,
    offset: u64,
    shape: Shape,
}

/// Appends tiles to files in a folder. Threads that write at once each get a file of their own, since
/// file systems let one write to a file at a time.
pub struct Writer {
    pub folder: PathBuf,
    is_named: bool,
    /// What removes the folder in the end, unless another process does.
    pub owner: Option<Arc<SharedFolder>>,
    idle: Mutex<Vec<(Arc<File>, Home, u64)>>,
}

fn blame(folder: &Path) -> impl Fn(std::io::Error) -> Error {
    move |cause| Error::from(cause).within(format_args!("spilling to {}", folder.display()))
}

impl Writer {
    pub fn unnamed(folder: PathBuf) -> Self {
        Self { folder, is_named: false, owner: None, idle: Mutex::default() }
    }

    /// For a folder of its own in `parent`, which other processes can write to as well.
    pub fn shared(parent: &Path) -> Result<Self> {
        let owner = Arc::new(SharedFolder::new(parent).map_err(blame(parent))?);
        Ok(Self {
            folder: owner.path.clone(),
            is_named: true,
            owner: Some(owner),
            idle: Mutex::default(),
        })
    }

    /// For the folder of another process's [`Writer::shared`].
    pub fn joining(folder: &Path) -> Result<Self> {
        if !folder.is_dir() {
            let folder = folder.display();
            bail!(
                NotFound,
                "a worker cannot see {folder}; set `spill_dir` to a folder that they all share"
            );
        }
        Ok(Self { is_named: true, ..Self::unnamed(folder.into()) })
    }

    fn create(&self) -> std::io::Result<(Arc<File>, Home, u64)> {
        if self.is_named {
            let (file, path) = tempfile::NamedTempFile::new_in(&self.folder)?.keep()?;
            return Ok((file.into(), Home::Named(path.into()), 0));
        }
        let file = Arc::new(tempfile::tempfile_in(&self.folder)?);
        file.set_permissions(Permissions::from_mode(0o600))?;
        Ok((file.clone(), Home::Unnamed(file), 0))
    }

    /// Writes `tile` with its axes in this order.
    pub fn write(&self, tile: &Dense, order: &[usize]) -> Result<Piece> {
        let ordered = tile.with_layout(tile.layout().select_axes(order.iter().copied())?)?;
        let (ordered, size) = (nthdim_cpu::contiguous(&ordered)?, tile.dtype().size());
        let bytes =
            &ordered.cells::<u8>()[ordered.layout().offset() * size..][..tile.size() * size];
        let idle = hold(&self.idle).pop();
        let (file, home, offset) =
            idle.map_or_else(|| self.create(), Ok).map_err(blame(&self.folder))?;
        for (bytes, at) in bytes.chunks(WRITTEN_AT_ONCE).zip((offset..).step_by(WRITTEN_AT_ONCE)) {
            parallel::check_interrupt()?;
            file.write_all_at(bytes, at).map_err(blame(&self.folder))?;
        }
        hold(&self.idle).push((file, home.clone(), offset + bytes.len() as u64));
        Ok(Piece { home, offset, shape: tile.shape().into() })
    }
}

/// An array in pieces.
#[derive(Serialize, Deserialize)]
pub struct Spill {
    dtype: DType,
    order: Shape,
    /// For each axis, where each piece along it begins, and where the last one ends.
    edges: Vec<Vec<usize>>,
    pieces: Vec<Piece>,
    #[serde(skip)]
    pub owner: Option<Arc<SharedFolder>>,
}

impl Spill {
    /// `pieces` make up a grid with these `counts`, in row-major order. They are not none.
    pub fn new(dtype: DType, order: Shape, counts: &[usize], pieces: Vec<Piece>) -> Self {
        let edges = |axis: usize| {
            let along =
                pieces.iter().step_by(counts[axis + 1..].iter().product()).take(counts[axis]);
            let ends = along.scan(0, |end, piece| {
                *end += piece.shape[axis];
                Some(*end)
            });
            [0].into_iter().chain(ends).collect()
        };
        Self { dtype, order, edges: (0..counts.len()).map(edges).collect(), pieces, owner: None }
    }

    /// Whether other processes can read it.
    pub fn is_shared(&self) -> bool {
        self.owner.is_some()
    }

    pub fn shape(&self) -> Shape {
        self.edges.iter().map(|edges| edges[edges.len() - 1]).collect()
    }

    /// The pieces along `axis` that `span` reaches over.
    fn reached(&self, axis: usize, span: Span) -> Range<usize> {
        let edges = &self.edges[axis];
        edges.partition_point(|&edge| edge <= span.start) - 1
            ..edges.partition_point(|&edge| edge < span.end())
    }

    pub fn read(&self, region: &Region) -> Result<Dense> {
        let mut result = Dense::empty(self.dtype, &region.shape())?;
        let (bytes, row) = (
            region.size() * self.dtype.size(),
            region.iter().skip(1).map(|span| span.len).product::<usize>(),
        );
        let (mut rest, mut slabs) = (result.cells_mut::<u8>()?, Vec::new());
        match region.first() {
            _ if bytes == 0 => {}
            None => slabs.push((region.clone(), rest)),
            // What one layer of pieces fills is a run of the result, which a thread can have to itself.
            Some(&span) => self.reached(0, span).for_each(|layer| {
                let span = span.clipped(self.edges[0][layer], self.edges[0][layer + 1]);
                let slab = rest.split_off_mut(..span.len * row * self.dtype.size());
                slabs.extend(
                    slab.filter(|slab| !slab.is_empty()).map(|slab| (region.with(0, span), slab)),
                );
            }),
        }
        parallel::with_threads(parallel::threads().min(bytes / MOST_READ), || {
            parallel::for_each_with(
                slabs,
                || Ok(Vec::new()),
                |scratch, (region, slab)| self.read_slab(&region, slab, scratch),
            )
        })?;
        Ok(result)
    }

    fn read_slab(&self, region: &Region, slab: &mut [u8], scratch: &mut Vec<u8>) -> Result<()> {
        let reached: Vec<_> =
            region.iter().enumerate().map(|(axis, &span)| self.reached(axis, span)).collect();
        let (counts, whole) = (
            reached.iter().map(Range::len).collect::<Shape>(),
            Layout::contiguous(&region.shape())?,
        );
        let ordered =
            |region: Region| self.order.iter().map(|&axis| region[axis]).collect::<Region>();
        for index in 0..counts.iter().product() {
            let place: Shape = unravel(index, &counts)
                .iter()
                .zip(&reached)
                .map(|(at, range)| range.start + at)
                .collect();
            let cell = self
                .edges
                .iter()
                .zip(&place)
                .map(|(edges, &at)| Span::between(edges[at], edges[at + 1]));
            let cell: Region = cell.collect();
            let part: Region = region
                .iter()
                .zip(cell.iter())
                .map(|(span, cell)| span.clipped(cell.start, cell.end()))
                .collect();
            if part.size() > 0 {
                let piece = &self.pieces[self
                    .edges
                    .iter()
                    .zip(&place)
                    .fold(0, |flat, (edges, at)| flat * (edges.len() - 1) + at)];
                let from = ordered(part.within(&cell))
                    .picks()
                    .apply(&Layout::contiguous(&ordered(cell).shape())?)?;
                let to = part
                    .within(region)
                    .picks()
                    .apply(&whole)?
                    .select_axes(self.order.iter().copied())?;
                let file = match &piece.home {
                    Home::Named(path) => File::open(path).map_err(blame(path))?.into(),
                    Home::Unnamed(file) => file.clone(),
                };
                self.read_piece((&file, piece.offset), &from, (slab, &to), scratch)?;
            }
        }
        Ok(())
    }

    /// Reads runs that are mostly wanted, and halves whatever is not such a run.
    fn read_piece(
        &self,
        piece: (&File, u64),
        from: &Layout,
        (slab, to): (&mut [u8], &Layout),
        scratch: &mut Vec<u8>,
    ) -> Result<()> {
        let (size, span) = (self.dtype.size(), from.span());
        let (covered, at) = (span.len() * size, piece.1 + (span.start * size) as u64);
        let read = |bytes: &mut [u8]| {
            piece
                .0
                .read_exact_at(bytes, at)
                .map_err(|cause| Error::from(cause).within("reading a spill file"))
        };
        if from.is_contiguous() && to.is_contiguous() && covered <= WRITTEN_AT_ONCE {
            return read(&mut slab[to.offset() * size..][..covered]);
        } else if covered <= LEAST_READ || (covered <= MOST_READ && span.len() <= 2 * from.size()) {
            scratch.resize(scratch.len().max(covered), 0);
            read(&mut scratch[..covered])?;
            let from = Layout::spanning(from.shape(), from.strides())?;
            return nthdim_cpu::copy_strided(self.dtype, (slab, to), (scratch, &from), false);
        } else if covered > WRITTEN_AT_ONCE {
            parallel::check_interrupt()?;
        }
        let axis =
            from.shape().iter().position(|&len| len > 1).expect("one element is read at once");
        let (whole, len) = (Region::whole(from.shape()), from.shape()[axis]);
        [Span::between(0, len / 2), Span::between(len / 2, len)].into_iter().try_for_each(|half| {
            let picks = whole.with(axis, half).picks();
            self.read_piece(piece, &picks.apply(from)?, (slab, &picks.apply(to)?), scratch)
        })
    }
}

impl Drop for Spill {
    /// Closing a file frees its pages, which takes as long as reading them. So threads share that.
    fn drop(&mut self) {
        const WORTH_A_THREAD: usize = 16 << 20;
        let bytes = self.shape().iter().product::<usize>() * self.dtype.size();
        let mut files = HashMap::new();
        for piece in self.pieces.drain(..) {
            if let Home::Unnamed(file) = piece.home {
                files.insert(Arc::as_ptr(&file).addr(), file);
            }
        }
        std::thread::scope(|scope| {
            for file in files.into_values().filter(|_| bytes >= WORTH_A_THREAD) {
                // If no thread can start, the file is closed here.
                let _ = std::thread::Builder::new().spawn_scoped(scope, move || drop(file));
            }
        });
    }
}
