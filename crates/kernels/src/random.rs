//! Random numbers whose values do not depend on the number of threads.
//!
//! A result is cut into blocks of a fixed length. Each has its own xoshiro256++ generator, whose
//! state is a hash of the seed, the number of the draw and the number of the block.

use std::fmt::Display;

use bytemuck::Pod;
use nthdim_core::op::{Distribution, RandomOp};
use nthdim_core::{DType, Dense, Kind, Result, bail, error, parallel};
use rand::rngs::{SysRng, Xoshiro256PlusPlus as Bits};
use rand::{Rng, RngExt, SeedableRng, TryRng};
use rand_distr::{Beta, Binomial, Exp1, Gamma, Poisson, StandardNormal};

const BLOCK: usize = RandomOp::BLOCK;

/// A seed from the operating system.
pub fn entropy() -> Result<u128> {
    let mut bytes = [0; 16];
    SysRng.try_fill_bytes(&mut bytes).map_err(|cause| error!(Io, "cannot get a seed: {cause}"))?;
    Ok(u128::from_le_bytes(bytes))
}

/// SplitMix64's step: a bijection that scatters nearby words.
fn mix(word: u64) -> u64 {
    let word = word.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}

/// A seed that stands for `seed` followed by `word`.
pub fn absorb(seed: u128, word: u64) -> u128 {
    let low = mix(seed as u64 ^ mix((seed >> 64) as u64 ^ mix(word)));
    u128::from(mix((seed >> 64) as u64 ^ low)) << 64 | u128::from(low)
}

fn generator(op: &RandomOp, block: usize) -> Bits {
    let first = absorb(absorb(op.seed, op.draw), (op.first_block + block) as u64);
    Bits::from_seed(bytemuck::cast([first.to_le_bytes(), absorb(first, 0).to_le_bytes()]))
}

/// Fills `target`. Each parameter is contiguous, with one element or one for each of the target's.
///
/// They are float64, except that the bounds of integers are int64 or uint64.
pub fn fill(op: &RandomOp, parameters: &[&Dense], target: &mut Dense) -> Result<()> {
    let draw = Draw { op, parameters };
    let single = op.dtype == DType::F32;
    match op.distribution {
        Distribution::Uniform => {
            let range = |low: f64, high: f64| {
                let usable = (high - low).is_finite() && low <= high;
                usable
                    .then_some((low, high - low))
                    .ok_or_else(|| error!(Value, "cannot draw between {low} and {high}"))
            };
            // Rounding a float64 could give a float32 of 1.
            let unit = move |bits: &mut Bits| {
                if single { bits.random::<f32>().into() } else { bits.random::<f64>() }
            };
            draw.floats(target, range, move |(low, width), bits| low + width * unit(bits))
        }
        Distribution::Normal | Distribution::LogNormal => {
            let check =
                |mean, deviation| Ok((mean, at_least_zero("the standard deviation", deviation)?));
            let normal = |&(mean, deviation): &(f64, f64), bits: &mut Bits| {
                mean + deviation * bits.sample::<f64, _>(StandardNormal)
            };
            match op.distribution {
                Distribution::Normal => draw.floats(target, check, normal),
                _ => draw.floats(target, check, |shape, bits| normal(shape, bits).exp()),
            }
        }
        Distribution::Exponential => draw.floats(
            target,
            |scale, _| at_least_zero("the scale", scale),
            |scale, bits| scale * bits.sample::<f64, _>(Exp1),
        ),
        Distribution::Gamma => {
            let gamma = |shape, scale| {
                Ok((
                    Gamma::new(at_least_zero("the shape", shape)?, 1.0).ok(),
                    at_least_zero("the scale", scale)?,
                ))
            };
            draw.floats(target, gamma, |(gamma, scale), bits| {
                gamma.map_or(0.0, |gamma| scale * bits.sample(gamma))
            })
        }
        Distribution::Beta => {
            draw.floats(target, |a, b| usable(Beta::new(a, b)), |beta, bits| bits.sample(beta))
        }
        Distribution::Binomial => {
            let binomial = |trials: f64, chance| match trials.fract() == 0.0
                && (0.0..9e15).contains(&trials)
            {
                true => usable(Binomial::new(trials as u64, chance)),
                false => bail!(Value, "{trials} is not a number of trials"),
            };
            draw.blocks(target.cells_mut()?, draw.pair(binomial), |binomial, bits| {
                bits.sample::<u64, _>(binomial)
            })
        }
        Distribution::Poisson => {
            let poisson = |mean: f64, _| match at_least_zero("the mean", mean)? {
                9e18.. => bail!(Value, "the mean {mean} is too large"),
                _ => Ok(Poisson::new(mean).ok()),
            };
            draw.blocks(target.cells_mut()?, draw.pair(poisson), |poisson, bits| {
                poisson.as_ref().map_or(0, |poisson| bits.sample(poisson) as i64)
            })
        }
        Distribution::Integers { endpoint } => {
            let range = |index| draw.integer_range(index, endpoint);
            let sample =
                |&(low, count): &(u64, u64), bits: &mut Bits| low.wrapping_add(below(count, bits));
            match op.dtype.size() {
                1 => {
                    draw.blocks(target.cells_mut()?, range, |range, bits| sample(range, bits) as u8)
                }
                2 => draw
                    .blocks(target.cells_mut()?, range, |range, bits| sample(range, bits) as u16),
                4 => draw
                    .blocks(target.cells_mut()?, range, |range, bits| sample(range, bits) as u32),
                _ => draw.blocks(target.cells_mut()?, range, sample),
            }
        }
        Distribution::Permutation => {
            let (cells, mut bits) = (target.cells_mut::<u64>()?, generator(op, 0));
            for index in 0..cells.len() {
                if index % (64 * BLOCK) == 64 * BLOCK - 1 {
                    parallel::check_interrupt()?;
                }
                let other = below(index as u64 + 1, &mut bits) as usize;
                cells[index] = cells[other];
                cells[other] = index as u64;
            }
            Ok(())
        }
    }
}

/// Lemire's unbiased draw from `0..count`. A count of 0 stands for 2^64.
#[inline]
fn below(count: u64, bits: &mut Bits) -> u64 {
    if count == 0 {
        return bits.next_u64();
    }
    loop {
        let wide = u128::from(bits.next_u64()) * u128::from(count);
        if wide as u64 >= count || wide as u64 >= count.wrapping_neg() % count {
            return (wide >> 64) as u64;
        }
    }
}

fn at_least_zero(name: &str, value: f64) -> Result<f64> {
    if value < 0.0 || value.is_nan() {
        bail!(Value, "{name} must be at least 0, not {value}");
    }
    Ok(value)
}

fn usable<D>(distribution: Result<D, impl Display>) -> Result<D> {
    distribution.map_err(|cause| error!(Value, "{cause}"))
}

struct Draw<'a> {
    op: &'a RandomOp,
    parameters: &'a [&'a Dense],
}

impl Draw<'_> {
    fn parameter<T: Pod>(&self, which: usize, index: usize) -> T {
        let dense = self.parameters[which.min(self.parameters.len() - 1)];
        dense.cells()[dense.layout().offset() + if dense.size() == 1 { 0 } else { index }]
    }

    /// The distribution of each element, from its two parameters.
    fn pair<D>(
        &self,
        make: impl Fn(f64, f64) -> Result<D> + Sync,
    ) -> impl Fn(usize) -> Result<D> + Sync {
        move |index| make(self.parameter(0, index), self.parameter(1, index))
    }

    /// The lowest value and the number of values, both modulo 2^64.
    fn integer_range(&self, index: usize, endpoint: bool) -> Result<(u64, u64)> {
        let bound = |which: usize| match self.parameters[which].dtype() {
            DType::U64 => i128::from(self.parameter::<u64>(which, index)),
            _ => i128::from(self.parameter::<i64>(which, index)),
        };
        let (low, end, dtype) = (bound(0), bound(1) + i128::from(endpoint), self.op.dtype);
        let values: i128 = if dtype == DType::Bool { 2 } else { 1 << (8 * dtype.size()) };
        let lowest = if dtype.kind() == Kind::Signed { -values / 2 } else { 0 };
        if low >= end || low < lowest || end > lowest + values {
            bail!(Value, "cannot draw {dtype} from {low} up to {}", end - 1);
        }
        Ok((low as u64, (end - low) as u64))
    }

    fn floats<D>(
        &self,
        target: &mut Dense,
        make: impl Fn(f64, f64) -> Result<D> + Sync,
        sample: impl Fn(&D, &mut Bits) -> f64 + Sync,
    ) -> Result<()> {
        match self.op.dtype {
            DType::F32 => self.blocks(target.cells_mut()?, self.pair(make), |shape, bits| {
                sample(shape, bits) as f32
            }),
            _ => self.blocks(target.cells_mut()?, self.pair(make), sample),
        }
    }

    fn blocks<T: Send, D>(
        &self,
        cells: &mut [T],
        make: impl Fn(usize) -> Result<D> + Sync,
        sample: impl Fn(&D, &mut Bits) -> T + Sync,
    ) -> Result<()> {
        let constant = self.parameters.iter().all(|parameter| parameter.size() == 1);
        parallel::for_each(cells.chunks_mut(BLOCK).enumerate(), |(block, cells)| {
            let mut bits = generator(self.op, block);
            for (index, cells) in cells.chunks_mut(if constant { BLOCK } else { 1 }).enumerate() {
                let distribution = make(block * BLOCK + index)?;
                cells.fill_with(|| sample(&distribution, &mut bits));
            }
            Ok(())
        })
    }
}
