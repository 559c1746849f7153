//! Runs a program on one thread.

use std::cell::Cell;

use bytemuck::{Pod, Zeroable};
use nthdim_core::Result;
use nthdim_kernels::map::{Args, Level, Stream};
use smallvec::{SmallVec, smallvec};

use super::BLOCK;
use super::program::{Place, Program, Step};
use super::source::{Slab, Source};

/// Room for a block of any dtype.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct Register([u8; 16 * BLOCK]);

thread_local! {
    /// Kept between calls, since allocating would take longer than a small call does.
    static SPARE: Cell<Vec<Register>> = const { Cell::new(Vec::new()) };
}

/// Lends room for one block.
#[inline]
pub(super) fn with_register<R>(work: impl FnOnce(&mut [u8]) -> R) -> R {
    SPARE.with(|spare| {
        let mut registers = spare.take();
        if registers.is_empty() {
            registers.push(Register::zeroed());
        }
        let result = work(&mut registers[0].0);
        spare.set(registers);
        result
    })
}

/// Where the current block of an input is.
#[derive(Clone, Copy)]
enum Loaded<'a> {
    Lent(&'a [u8]),
    /// In the input's register, which holds this many elements.
    Gathered(usize),
}

/// A program, its inputs, and the registers that it needs: one for each input, then the steps'.
pub(super) struct Machine<'a> {
    program: &'a Program,
    sources: &'a [Source<'a>],
    loaded: SmallVec<[Loaded<'a>; 3]>,
    registers: Vec<Register>,
    /// Made when first needed, one for each source.
    slabs: Vec<Slab>,
    /// The flat index up to which blocks will be asked for in order, if that is known.
    end: usize,
    pub level: Level,
}

impl<'a> Machine<'a> {
    #[inline]
    pub fn new(program: &'a Program, sources: &'a [Source<'a>]) -> Self {
        let (mut registers, needed) = (SPARE.take(), sources.len() + program.registers as usize);
        if registers.len() < needed {
            registers.resize(needed, Register::zeroed());
        }
        let loaded = smallvec![Loaded::Gathered(0); sources.len()];
        Self { program, sources, loaded, registers, slabs: Vec::new(), end: 0, level: Level::new() }
    }

    /// Fills `out` with the results from flat index `start` on.
    #[inline]
    pub fn write(&mut self, start: usize, out: &mut [u8]) -> Result<()> {
        let (steps, result) = (&self.program.steps[..], self.program.result());
        let shift = result.dtype.size().trailing_zeros();
        let last =
            steps.split_last().filter(|(_, rest)| result.place == Place::Step(rest.len() as u16));
        let needs_registers = steps.len() > 1 || !self.sources.iter().all(Source::is_contiguous);
        let block = if needs_registers { BLOCK << shift } else { out.len() };
        self.end = self.end.max(start + (out.len() >> shift));
        let (mut index, mut rest) = (start, out);
        while !rest.is_empty() {
            let out;
            (out, rest) = rest.split_at_mut(block.min(rest.len()));
            let len = out.len() >> shift;
            if let Some((last, steps)) = last {
                self.run(steps, index, len)?;
                let args = self.frame(len).args(last);
                last.kernel.run(self.level, out, &args)?;
            } else {
                out.copy_from_slice(self.block(index, len)?);
            }
            index += len;
        }
        Ok(())
    }

    /// As [`Machine::write`], past the cache.
    pub fn stream(&mut self, start: usize, out: &mut [u8]) -> Result<()> {
        self.end = start + out.len() / self.program.dtype().size();
        let mut stream = Stream(out);
        for index in (start..self.end).step_by(BLOCK) {
            stream.push(self.block(index, BLOCK.min(self.end - index))?);
        }
        Ok(())
    }

    /// As [`Machine::write`], with what `out` holds now in place of the first input, a constant.
    pub fn overwrite(&mut self, start: usize, out: &mut [u8]) -> Result<()> {
        let size = self.program.dtype().size();
        self.end = start + out.len() / size;
        for (block, out) in out.chunks_mut(BLOCK * size).enumerate() {
            self.registers[0].0[..out.len()].copy_from_slice(out);
            self.loaded[0] = Loaded::Gathered(BLOCK);
            self.write(start + block * BLOCK, out)?;
        }
        Ok(())
    }

    /// Whether [`Machine::block`] takes any length, since it only lends the input.
    pub fn lends(&self) -> bool {
        self.program.steps.is_empty() && self.sources.iter().all(Source::is_contiguous)
    }

    /// The `len` results from flat index `start` on; at most [`BLOCK`] of them.
    #[inline]
    pub fn block(&mut self, start: usize, len: usize) -> Result<&[u8]> {
        self.run(&self.program.steps, start, len)?;
        Ok(self.frame(len).read(self.program.result().place))
    }

    fn run(&mut self, steps: &[Step], start: usize, len: usize) -> Result<()> {
        let inputs = self.sources.iter().zip(&mut self.loaded).zip(&mut self.registers);
        for (position, ((source, loaded), register)) in inputs.enumerate() {
            if let Some(bytes) = source.lend(start, len) {
                *loaded = Loaded::Lent(bytes);
            } else if !source.is_constant() || !matches!(*loaded, Loaded::Gathered(n) if n >= len) {
                let out = &mut register.0[..len * source.dtype.size()];
                if start < self.end && source.slab_rows() > 0 {
                    self.slabs.resize_with(self.sources.len(), Slab::default);
                    source.gather_through(&mut self.slabs[position], start, self.end, out)?;
                } else {
                    source.gather(self.level, start, out);
                }
                *loaded = Loaded::Gathered(len);
            }
        }
        for step in steps {
            let target = self.sources.len() + usize::from(step.register);
            let (below, rest) = self.registers.split_at_mut(target);
            let (out, above) = rest.split_at_mut(1);
            let (program, sources, loaded) = (self.program, self.sources, &self.loaded[..]);
            let args = Frame { program, sources, loaded, below, above, len }.args(step);
            step.kernel.run(self.level, &mut out[0].0[..len * usize::from(step.size)], &args)?;
        }
        Ok(())
    }

    #[inline]
    fn frame(&self, len: usize) -> Frame<'_> {
        let Self { program, sources, loaded, registers, .. } = self;
        Frame { program, sources, loaded, below: registers, above: &[], len }
    }
}

impl Drop for Machine<'_> {
    #[inline]
    fn drop(&mut self) {
        SPARE.set(std::mem::take(&mut self.registers));
    }
}

/// The values of one block, around the register that is being written.
#[derive(Clone, Copy)]
struct Frame<'a> {
    program: &'a Program,
    sources: &'a [Source<'a>],
    loaded: &'a [Loaded<'a>],
    below: &'a [Register],
    above: &'a [Register],
    len: usize,
}

impl<'a> Frame<'a> {
    #[inline(always)]
    fn read(&self, place: Place) -> &'a [u8] {
        let (register, size) = match place {
            Place::Input(input) => match self.loaded[usize::from(input)] {
                Loaded::Lent(bytes) => return bytes,
                Loaded::Gathered(_) => {
                    (input.into(), self.sources[usize::from(input)].dtype.size())
                }
            },
            Place::Step(step) => {
                let step = &self.program.steps[usize::from(step)];
                (self.sources.len() + usize::from(step.register), step.size.into())
            }
        };
        let above = || &self.above[register - self.below.len() - 1];
        &self.below.get(register).unwrap_or_else(above).0[..self.len * size]
    }

    #[inline(always)]
    fn args(&self, step: &Step) -> Args<'a> {
        let [a, b, c] = step.args;
        let read = |arg: Option<Place>| arg.map_or(&[][..], |place| self.read(place));
        [read(a), read(b), read(c)]
    }
}
