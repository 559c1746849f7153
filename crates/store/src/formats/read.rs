//! Reading the chunks of variables into a result, with neighbours in one call or request.

use std::ops::Range;

use nthdim_core::{Dense, Error, Result, parallel};

use super::variable::{Coding, Variable};
use crate::scratch::Scratch;
use crate::zarr::chunks::{JoinedOutput, OutputPart, SMALLEST_TASK};
use crate::zarr::codec::damaged;
use crate::{Points, Subset};

/// A batch ends at this many bytes, stored or decoded. A local one stays in the L2 cache.
pub const LOCAL_BATCH: u64 = 256 << 10;
const REMOTE_BATCH: u64 = 4 << 20;
/// Skipping fewer bytes than these is not worth another call or request.
const LOCAL_GAP: u64 = 4 << 10;
const REMOTE_GAP: u64 = 128 << 10;
const MOST_CHUNKS_IN_BATCH: usize = 1024;

/// A chunk that a read touches.
struct Wanted<'a> {
    chunk: usize,
    /// The bytes to read, unless it was never written.
    range: Option<Range<u64>>,
    part: OutputPart<'a>,
}

/// Chunks that lie close together in one file.
struct Batch<'a> {
    variable: &'a Variable,
    range: Option<Range<u64>>,
    chunks: Vec<Wanted<'a>>,
}

impl Variable {
    /// The selected elements, contiguous in a buffer of their own.
    pub fn read(&self, view: &Subset, points: Option<&Points>, cache: usize) -> Result<Dense> {
        let shape = view.selected_shape(points);
        if shape.contains(&0) {
            return Dense::empty(self.meta.dtype, &shape);
        }
        fill(JoinedOutput::single(&self.meta, view, points)?, &[self], cache, &|_, error| error)
    }

    /// The bytes of a block from the first element of `part` to its last.
    fn span_of(&self, part: &OutputPart<'_>) -> Range<usize> {
        let span = part.part().span(&self.meta.chain.layout);
        span.start * self.meta.dtype.size()..span.end * self.meta.dtype.size()
    }

    fn locate<'a>(&self, chunk: usize, part: OutputPart<'a>) -> Result<Wanted<'a>> {
        let mut range = self.index.find(chunk)?;
        if let (Some(range), Coding::Plain(_)) = (&mut range, &self.coding) {
            let span = self.span_of(&part);
            if span.end as u64 > range.end - range.start {
                return Err(damaged("a chunk is shorter than its elements"));
            }
            *range = range.start + span.start as u64..range.start + span.end as u64;
        }
        Ok(Wanted { chunk, range, part })
    }

    /// Fills `part` from a plain chunk. `read` gives the bytes of its [span](Self::span_of).
    fn copy_plain(
        &self,
        mut part: OutputPart<'_>,
        read: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let Coding::Plain(words) = self.coding else { unreachable!("it is compressed") };
        let layout = &self.meta.chain.layout;
        if let Some(target) = part.as_whole_block(layout)? {
            return read(target).map(|()| words.to_native(self.meta.dtype, target));
        }
        let span = self.span_of(&part);
        let mut block = Scratch::new(span.end)?;
        read(&mut block[span.start..])?;
        words.to_native(self.meta.dtype, &mut block[span.start..]);
        part.copy(&block, layout)
    }
}

/// Fills `output`, whose views are of `variables`. `name` says in an error which of those failed.
pub fn fill(
    mut output: JoinedOutput<'_>,
    variables: &[&Variable],
    cache: usize,
    name: &(dyn Fn(&Variable, Error) -> Error + Sync),
) -> Result<Dense> {
    let threads = parallel::threads().min(output.work() / SMALLEST_TASK).max(1);
    parallel::for_each(variables, |variable| variable.index.load().map_err(|e| name(variable, e)))?;
    let views = variables.iter().copied().zip(output.chunks()?);
    if variables.iter().any(|variable| variable.input.is_remote()) {
        parallel::for_each(views.collect::<Vec<_>>(), |(variable, chunks)| {
            let batches = batches(variable, chunks).collect::<Result<_>>();
            batches
                .and_then(|batches| fetch(variable, batches, cache))
                .map_err(|e| name(variable, e))
        })?;
    } else {
        let all = views.flat_map(|(variable, chunks)| {
            batches(variable, chunks).map(move |batch| (variable, batch))
        });
        parallel::with_threads(threads, || {
            parallel::for_each(all, |(variable, batch)| {
                batch.and_then(|batch| batch.read(cache)).map_err(|error| name(variable, error))
            })
        })?;
    }
    Ok(output.finish())
}

fn batches<'a>(
    variable: &'a Variable,
    chunks: impl Iterator<Item = (usize, OutputPart<'a>)>,
) -> impl Iterator<Item = Result<Batch<'a>>> {
    let mut wanted = chunks.map(|(chunk, part)| variable.locate(chunk, part)).peekable();
    std::iter::from_fn(move || {
        let first = match wanted.next()? {
            Ok(first) => first,
            Err(error) => return Some(Err(error)),
        };
        let mut batch = Batch { variable, range: first.range.clone(), chunks: vec![first] };
        while let Some(Ok(next)) =
            wanted.next_if(|next| next.as_ref().is_ok_and(|next| batch.takes(next)))
        {
            if let (Some(range), Some(added)) = (&mut batch.range, &next.range) {
                *range = range.start.min(added.start)..range.end.max(added.end);
            }
            batch.chunks.push(next);
        }
        Some(Ok(batch))
    })
}

impl Batch<'_> {
    fn takes(&self, next: &Wanted<'_>) -> bool {
        let is_remote = self.variable.input.is_remote();
        let (most, gap) =
            if is_remote { (REMOTE_BATCH, REMOTE_GAP) } else { (LOCAL_BATCH, LOCAL_GAP) };
        let decoded = ((self.chunks.len() + 1) * self.variable.meta.chain.len) as u64;
        let is_near = match (&self.range, &next.range) {
            (Some(range), Some(next)) => {
                (range.start..=range.end + gap).contains(&next.start)
                    && next.end - range.start <= most
            }
            (None, None) => true,
            _ => false,
        };
        is_near && decoded <= most && self.chunks.len() < MOST_CHUNKS_IN_BATCH
    }

    fn read(mut self, cache: usize) -> Result<()> {
        let Self { variable, .. } = self;
        let Some(range) = self.range.clone() else { return self.decode(&[], cache) };
        if let (Coding::Plain(_), 1) = (&variable.coding, self.chunks.len()) {
            let read = |target: &mut [u8]| variable.input.read_into(range.start, target);
            return variable.copy_plain(self.chunks.swap_remove(0).part, read);
        }
        let mut bytes = Scratch::new((range.end - range.start) as usize)?;
        variable.input.read_into(range.start, &mut bytes)?;
        self.decode(&bytes, cache)
    }

    /// Fills the parts from the `bytes` of the batch's range.
    fn decode(self, bytes: &[u8], cache: usize) -> Result<()> {
        let variable = self.variable;
        let start = self.range.map_or(0, |range| range.start);
        for Wanted { chunk, range, part } in self.chunks {
            let Some(range) = range else {
                part.fill(variable.meta.fill)?;
                continue;
            };
            let bytes = &bytes[(range.start - start) as usize..(range.end - start) as usize];
            let filled = match variable.coding {
                Coding::Plain(_) => variable.copy_plain(part, |target| {
                    target.copy_from_slice(bytes);
                    Ok(())
                }),
                Coding::Compressed(_) => {
                    super::guarded(|| variable.index.decode(chunk, bytes, part, cache))
                }
            };
            filled.map_err(|error| error.within(format_args!("chunk {chunk}")))?;
        }
        Ok(())
    }
}

/// Reads batches of one file, many at once if it is far away.
fn fetch(variable: &Variable, batches: Vec<Batch<'_>>, cache: usize) -> Result<()> {
    let is_far = |batch: &Batch<'_>| {
        variable.input.is_remote() && batch.range.as_ref().is_some_and(|range| !range.is_empty())
    };
    let (far, near): (Vec<_>, Vec<_>) = batches.into_iter().partition(is_far);
    #[cfg(feature = "object-store")]
    if let Some(remote) = &variable.input.remote {
        use crate::backend::hold;
        let ranges = Vec::from_iter(far.iter().filter_map(|batch| batch.range.clone()));
        let far = Vec::from_iter(far.into_iter().map(|batch| std::sync::Mutex::new(Some(batch))));
        remote.fetch(&ranges, &|nth, bytes| {
            let batch = hold(&far[nth]).take().expect("each request is answered once");
            batch.decode(bytes.ok_or_else(super::input::changed)?, cache)
        })?;
    }
    #[cfg(not(feature = "object-store"))]
    drop(far);
    parallel::for_each(near, |batch| batch.read(cache))
}
