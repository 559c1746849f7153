//! Reading any region of an array from the pieces that it was spilled in.

use std::collections::HashMap;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use nthdim_core::{DType, Dense, Error, Layout, Region, Result, Shape, Span, parallel, unravel};
use serde::{Deserialize, Serialize};

use super::shared::SharedFolder;
use super::{LEAST_READ, LONGEST_CALL, Piece, SpillFile, blame, frames};

/// Elements are moved to their places while so many bytes of them are still in the cache.
const MOST_READ: usize = 256 << 10;

/// Copies elements from one piece of a file to a run of a result.
struct PieceReader<'a> {
    dtype: DType,
    file: &'a File,
    piece: &'a Piece,
    slab: &'a mut [u8],
    scratch: &'a mut Vec<u8>,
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
        let bytes = region.size() * self.dtype.size();
        let row: usize = region.iter().skip(1).map(|span| span.len).product();
        let mut rest = result.cells_mut::<u8>()?;
        let mut slabs = Vec::new();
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

    /// The piece with these coordinates, and the region of the array that it holds.
    fn piece_at(&self, place: &[usize]) -> (&Piece, Region) {
        let axes = || self.edges.iter().zip(place);
        let index = axes().fold(0, |flat, (edges, at)| flat * (edges.len() - 1) + at);
        (
            &self.pieces[index],
            axes().map(|(edges, &at)| Span::between(edges[at], edges[at + 1])).collect(),
        )
    }

    /// Fills `slab` with `region`, in row-major order.
    fn read_slab(&self, region: &Region, slab: &mut [u8], scratch: &mut Vec<u8>) -> Result<()> {
        let reached: Vec<_> =
            region.iter().enumerate().map(|(axis, &span)| self.reached(axis, span)).collect();
        let counts: Shape = reached.iter().map(Range::len).collect();
        let whole = Layout::contiguous(&region.shape())?;
        let in_file_order =
            |region: &Region| self.order.iter().map(|&axis| region[axis]).collect::<Region>();
        for index in 0..counts.iter().product() {
            let mut place = unravel(index, &counts);
            place.iter_mut().zip(&reached).for_each(|(at, range)| *at += range.start);
            let (piece, cell) = self.piece_at(&place);
            let spans = region.iter().zip(cell.iter());
            let part: Region =
                spans.map(|(span, cell)| span.clipped(cell.start, cell.end())).collect();
            if part.size() == 0 {
                continue;
            }
            let stored = Layout::contiguous(&in_file_order(&cell).shape())?;
            let from = in_file_order(&part.within(&cell)).picks().apply(&stored)?;
            let to = part
                .within(region)
                .picks()
                .apply(&whole)?
                .select_axes(self.order.iter().copied())?;
            let file = &match &piece.file {
                SpillFile::Named(path) => File::open(path).map_err(blame(path))?.into(),
                SpillFile::Unnamed(file) => file.clone(),
            };
            PieceReader { dtype: self.dtype, file, piece, slab, scratch }.copy(&from, &to)?;
        }
        Ok(())
    }
}

impl PieceReader<'_> {
    /// Reads runs that are mostly wanted, and halves whatever is not such a run.
    fn copy(&mut self, from: &Layout, to: &Layout) -> Result<()> {
        let size = self.dtype.size();
        let span = from.span();
        let covered = span.len() * size;
        let Piece { offset, is_compressed, ref shape, .. } = *self.piece;
        let start = span.start * size;
        let read = |bytes: &mut [u8]| {
            let read = if is_compressed {
                let len = shape.iter().product::<usize>() * size;
                frames::read(self.file, offset, len, start, bytes)
            } else {
                self.file.read_exact_at(bytes, offset + start as u64).map_err(Error::from)
            };
            read.map_err(|error| error.within("reading a spill file"))
        };
        let least = if is_compressed { frames::FRAME } else { LEAST_READ };
        if from.is_contiguous() && to.is_contiguous() && covered <= LONGEST_CALL {
            return read(&mut self.slab[to.offset() * size..][..covered]);
        } else if covered <= least || (covered <= MOST_READ && span.len() <= 2 * from.size()) {
            self.scratch.resize(self.scratch.len().max(covered), 0);
            read(&mut self.scratch[..covered])?;
            let from = Layout::spanning(from.shape(), from.strides())?;
            return nthdim_cpu::copy_strided(
                self.dtype,
                (self.slab, to),
                (self.scratch, &from),
                false,
            );
        } else if covered > LONGEST_CALL {
            parallel::check_interrupt()?;
        }
        let axis =
            from.shape().iter().position(|&len| len > 1).expect("one element is read at once");
        let len = from.shape()[axis];
        [Span::between(0, len / 2), Span::between(len / 2, len)].into_iter().try_for_each(|half| {
            let picks = Region::whole(from.shape()).with(axis, half).picks();
            self.copy(&picks.apply(from)?, &picks.apply(to)?)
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
            if let SpillFile::Unnamed(file) = piece.file {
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
