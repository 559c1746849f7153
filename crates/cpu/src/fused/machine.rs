//! Runs a program on one thread.
//!
//! The steps run on a few hundred elements at a time, whose values stay in the first cache. On large
//! arrays the inputs are prefetched between the steps, so that memory and arithmetic work at once.

use std::cell::Cell;

use bytemuck::{Pod, Zeroable, cast_slice_mut};
use nthdim_core::Result;
use nthdim_kernels::map::{Args, Level, Stream, prefetch};
use smallvec::{SmallVec, smallvec};

use super::BLOCK;
use super::program::{Place, Program, Step};
use super::source::{Slab, Source};

/// The bytes of the widest value that a step handles at once, unless it is alone and in cache.
const RUN_BYTES: usize = 2048;
/// Inputs of this many bytes in all are not in the core's own caches.
const FAR_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Line([u8; 64]);

/// The lines in a block of any dtype.
const BLOCK_LINES: usize = 16 * BLOCK / size_of::<Line>();

thread_local! {
    /// Kept between calls, since allocating would take longer than a small call does.
    static SPARE: Cell<Vec<Line>> = const { Cell::new(Vec::new()) };
}

/// Room for a block, and then for the registers.
struct Scratch(Vec<Line>);

impl Scratch {
    #[inline]
    fn new(register_bytes: usize) -> Self {
        let (mut lines, needed) = (SPARE.take(), BLOCK_LINES + register_bytes / size_of::<Line>());
        if lines.len() < needed {
            lines.resize(needed, Line::zeroed());
        }
        Self(lines)
    }

    #[inline]
    fn split(&mut self) -> (&mut [u8], &mut [u8]) {
        cast_slice_mut(&mut self.0).split_at_mut(BLOCK_LINES * size_of::<Line>())
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        SPARE.set(std::mem::take(&mut self.0));
    }
}

/// Lends room for one block.
#[inline]
pub(super) fn with_block<R>(work: impl FnOnce(&mut [u8]) -> R) -> R {
    work(Scratch::new(0).split().0)
}

/// Where the current run of an input is.
#[derive(Clone, Copy)]
enum Loaded<'a> {
    Lent(&'a [u8]),
    /// In the input's register, which holds this many elements.
    Gathered(usize),
}

/// A program and its inputs, ready to run.
pub(super) struct Machine<'a> {
    scratch: Scratch,
    core: Core<'a>,
    pub level: Level,
}

/// All but the registers: one for each input, then those of the steps.
struct Core<'a> {
    program: &'a Program,
    sources: &'a [Source<'a>],
    loaded: SmallVec<[Loaded<'a>; 3]>,
    /// The elements that the steps handle at once, and the bytes in a register.
    run: usize,
    register: usize,
    /// How many elements ahead the inputs are prefetched; 0 for not at all.
    ahead: usize,
    /// Made when first needed, one for each source.
    slabs: Vec<Slab>,
    /// The flat index up to which elements will be asked for in order, if that is known.
    end: usize,
}

impl<'a> Machine<'a> {
    #[inline]
    pub fn new(program: &'a Program, sources: &'a [Source<'a>]) -> Self {
        let is_far = sources.iter().map(Source::bytes).sum::<usize>() >= FAR_BYTES;
        let streams = sources.iter().filter(|source| is_far && !source.is_constant()).count();
        // One slow step leaves the processor's own prefetcher enough time.
        let waits = is_far && (program.steps.len() > 1 || program.cost < 8 * program.widest);
        // Short turns keep the reads of several inputs in flight together, but each step costs a call.
        let run_bytes = match (streams, program.steps.len()) {
            _ if is_far && !waits => 2 * RUN_BYTES,
            (2.., ..=1) if sources.iter().all(Source::is_contiguous) => RUN_BYTES / 4,
            (2.., _) => RUN_BYTES / 2,
            _ => RUN_BYTES,
        };
        let is_alone = !is_far && program.steps.len() <= 2;
        let run = if is_alone { BLOCK } else { BLOCK.min(run_bytes / program.widest) };
        let core = Core {
            program,
            sources,
            loaded: smallvec![Loaded::Gathered(0); sources.len()],
            run,
            register: run * program.widest,
            ahead: if waits { 2 * RUN_BYTES / program.widest } else { 0 },
            slabs: Vec::new(),
            end: 0,
        };
        let scratch =
            Scratch::new(core.register * (sources.len() + usize::from(program.registers)));
        Self { scratch, core, level: Level::new() }
    }

    /// Fills `out` with the results from flat index `start` on.
    #[inline]
    pub fn write(&mut self, start: usize, out: &mut [u8]) -> Result<()> {
        let Core { program, sources, .. } = self.core;
        let len = self.plan_for(start, out);
        let registers = self.scratch.split().1;
        if program.steps.len() <= 1 && sources.iter().all(Source::is_contiguous) {
            return self.core.run(self.level, registers, start, len, out);
        }
        self.core.write(self.level, registers, start, out)
    }

    /// As [`Machine::write`], past the cache.
    pub fn stream(&mut self, start: usize, out: &mut [u8]) -> Result<()> {
        let end = start + self.plan_for(start, out);
        let ((block, registers), mut stream) = (self.scratch.split(), Stream(out));
        for index in (start..end).step_by(self.core.run) {
            let len = self.core.run.min(end - index);
            let block = &mut block[..len * self.core.program.dtype().size()];
            self.core.run(self.level, registers, index, len, block)?;
            stream.push(block);
        }
        Ok(())
    }

    /// As [`Machine::write`], with what `out` holds now in place of the first input, a constant.
    pub fn overwrite(&mut self, start: usize, out: &mut [u8]) -> Result<()> {
        self.plan_for(start, out);
        let (registers, run, size) =
            (self.scratch.split().1, self.core.run, self.core.program.dtype().size());
        let (mut index, mut rest) = (start, out);
        while !rest.is_empty() {
            let out;
            (out, rest) = rest.split_at_mut(rest.len().min(run * size));
            if self.core.ahead > 0 {
                prefetch(rest.get(run * size..2 * run * size).unwrap_or_default());
            }
            registers[..out.len()].copy_from_slice(out);
            self.core.loaded[0] = Loaded::Gathered(run);
            self.core.run(self.level, registers, index, out.len() / size, out)?;
            index += run;
        }
        Ok(())
    }

    /// Notes that `out` will be filled in order from `start` on, and gives its length.
    #[inline]
    fn plan_for(&mut self, start: usize, out: &[u8]) -> usize {
        let len = out.len() >> self.core.program.dtype().size().trailing_zeros();
        self.core.end = start + len;
        len
    }

    /// All the results, if the program only passes on an input that is contiguous.
    #[inline]
    pub fn lend_all(&self) -> Option<&'a [u8]> {
        self.core.passed_on().and_then(Source::lend_all)
    }

    /// The `len` results from flat index `start` on; at most [`BLOCK`], unless it can lend them all.
    #[inline]
    pub fn block(&mut self, start: usize, len: usize) -> Result<&[u8]> {
        let ((block, registers), size) = (self.scratch.split(), self.core.program.dtype().size());
        if let Some(source) = self.core.passed_on() {
            if let Some(bytes) = source.lend(start, len) {
                return Ok(bytes);
            }
            source.gather(self.level, start, &mut block[..len * size]);
        } else {
            self.core.write(self.level, registers, start, &mut block[..len * size])?;
        }
        Ok(&block[..len * size])
    }
}

impl<'a> Core<'a> {
    /// The input that is the result, if there are no steps.
    #[inline]
    fn passed_on(&self) -> Option<&'a Source<'a>> {
        match self.program.result().place {
            Place::Input(input) => self.sources.get(usize::from(input)),
            Place::Step(_) => None,
        }
    }

    fn write(
        &mut self,
        level: Level,
        registers: &mut [u8],
        mut start: usize,
        mut rest: &mut [u8],
    ) -> Result<()> {
        let shift = self.program.dtype().size().trailing_zeros();
        while !rest.is_empty() {
            let (len, out);
            len = self.run.min(rest.len() >> shift);
            (out, rest) = rest.split_at_mut(len << shift);
            self.run(level, registers, start, len, out)?;
            start += len;
        }
        Ok(())
    }

    /// Writes the `len` results from `start` on to `out`.
    fn run(
        &mut self,
        level: Level,
        registers: &mut [u8],
        start: usize,
        len: usize,
        out: &mut [u8],
    ) -> Result<()> {
        for (position, (source, loaded)) in
            self.sources.iter().zip(&mut self.loaded[..]).enumerate()
        {
            if let Some(bytes) = source.lend(start, len) {
                *loaded = Loaded::Lent(bytes);
            } else if !source.is_constant() || !matches!(*loaded, Loaded::Gathered(n) if n >= len) {
                let register = &mut registers[position * self.register..][..len * source.size];
                if start < self.end && source.slab_rows() > 0 {
                    self.slabs.resize_with(self.sources.len(), Slab::default);
                    source.gather_through(&mut self.slabs[position], start, self.end, register)?;
                } else {
                    source.gather(level, start, register);
                }
                *loaded = Loaded::Gathered(len);
            }
        }
        let (steps, result) = (&self.program.steps[..], self.program.result().place);
        let (loaded, register) = (&self.loaded[..], self.register);
        let frame =
            Frame { steps, sources: self.sources, loaded, below: &[], above: &[], register, len };
        let (ahead, prefetched) = (
            start + self.ahead,
            if self.ahead > 0 && len <= self.run { self.sources } else { &[] },
        );
        let fetch = |source: &Source<'_>| prefetch(source.lend(ahead, len).unwrap_or_default());
        let mut upcoming = prefetched.iter().filter(|source| !source.is_constant());
        for (index, step) in steps.iter().enumerate() {
            if result == Place::Step(index as u16) {
                upcoming.for_each(fetch);
                return step.kernel.run(
                    level,
                    out,
                    &Frame { below: registers, ..frame }.args(step),
                );
            }
            if let Some(source) = upcoming.next() {
                fetch(source);
            }
            let (below, rest) =
                registers.split_at_mut((loaded.len() + usize::from(step.register)) * register);
            let (target, above) = rest.split_at_mut(register);
            let args = Frame { below, above, ..frame }.args(step);
            step.kernel.run(level, &mut target[..len * usize::from(step.size)], &args)?;
        }
        out.copy_from_slice(Frame { below: registers, ..frame }.read(result));
        Ok(())
    }
}

/// The values of one run, around the register that is being written.
#[derive(Clone, Copy)]
struct Frame<'a> {
    steps: &'a [Step],
    sources: &'a [Source<'a>],
    loaded: &'a [Loaded<'a>],
    below: &'a [u8],
    above: &'a [u8],
    register: usize,
    len: usize,
}

impl<'a> Frame<'a> {
    #[inline(always)]
    fn read(&self, place: Place) -> &'a [u8] {
        let (register, size) = match place {
            Place::Input(input) => match self.loaded[usize::from(input)] {
                Loaded::Lent(bytes) => return bytes,
                Loaded::Gathered(_) => (input.into(), self.sources[usize::from(input)].size),
            },
            Place::Step(step) => {
                let step = &self.steps[usize::from(step)];
                (self.loaded.len() + usize::from(step.register), step.size.into())
            }
        };
        let (offset, below) = (register * self.register, self.below.len());
        let from = if offset < below {
            &self.below[offset..]
        } else {
            &self.above[offset - below - self.register..]
        };
        &from[..self.len * size]
    }

    #[inline(always)]
    fn args(&self, step: &Step) -> Args<'a> {
        let mut args: Args<'a> = [&[]; 3];
        for (arg, place) in args.iter_mut().zip(step.args) {
            let Some(place) = place else { break };
            *arg = self.read(place);
        }
        args
    }
}
