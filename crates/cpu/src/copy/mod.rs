//! Copies of arrays, and assignment between them.

mod overlap;

use std::borrow::Cow;

use nthdim_core::{ByteOrder, Dense, Layout, Result, bail, parallel};
use nthdim_kernels::copy::strided;
use nthdim_kernels::map::Stream;

pub(crate) use self::overlap::{buffers_overlap, with_separate_buffers};
use crate::fused::UNCACHED_BYTES;

/// Below this many bytes, planning a copy costs more than threads could save.
const PLAIN_COPY_BYTES: usize = 256 << 10;

/// A contiguous copy in a buffer of its own, in the same byte order.
#[inline]
pub fn copy(source: &Dense) -> Result<Dense> {
    copy_as(source, source.byte_order())
}

/// The array itself if it is contiguous, and otherwise a [`copy`].
#[inline]
pub fn contiguous(source: &Dense) -> Result<Cow<'_, Dense>> {
    if source.layout().is_contiguous() {
        return Ok(Cow::Borrowed(source));
    }
    copy(source).map(Cow::Owned)
}

/// The array itself if it has this byte order, and otherwise a contiguous copy that has.
#[inline]
pub fn to_byte_order(source: &Dense, order: ByteOrder) -> Result<Cow<'_, Dense>> {
    if source.byte_order() == order || source.dtype().size() == 1 {
        return Ok(Cow::Borrowed(source));
    }
    copy_as(source, order).map(Cow::Owned)
}

#[inline]
fn copy_as(source: &Dense, order: ByteOrder) -> Result<Dense> {
    let layout = source.layout();
    let size = source.dtype().size();
    if order == source.byte_order()
        && layout.is_contiguous()
        && layout.size() * size <= PLAIN_COPY_BYTES
    {
        let copy = source.like(source.dtype(), |bytes| {
            bytes.copy_from_slice(&source.cells()[layout.offset() * size..][..bytes.len()]);
            Ok(())
        });
        return copy.map(|copy| copy.with_byte_order(order));
    }
    let mut target = Dense::empty(source.dtype(), source.shape())?.with_byte_order(order);
    let layout = target.layout().clone();
    write(&mut target, &layout, source, source.layout())?;
    Ok(target)
}

/// Assigns `source`, which has the same dtype and broadcasts, to all of `target`.
///
/// The byte orders may differ, and a source that overlaps the target acts as if copied first.
pub fn copy_into(target: &mut Dense, source: &Dense) -> Result<()> {
    let layout = target.layout().clone();
    copy_into_part(target, &layout, source)
}

/// As [`copy_into`], to the elements that `part` places in the buffer of `target`.
pub fn copy_into_part(target: &mut Dense, part: &Layout, source: &Dense) -> Result<()> {
    if target.dtype() != source.dtype() {
        bail!(Type, "cannot copy {} to {}", source.dtype(), target.dtype());
    }
    with_separate_buffers(target, part, source, |target, part, source| {
        write(target, part, source, &source.layout().broadcast_to(part.shape())?)
    })
}

/// Copies a slice to another as long, on all threads if that pays.
#[inline]
pub fn copy_bytes(target: &mut [u8], source: &[u8]) -> Result<()> {
    if source.len() <= PLAIN_COPY_BYTES {
        target.copy_from_slice(source);
        return Ok(());
    }
    let tasks = target.chunks_mut(PLAIN_COPY_BYTES).zip(source.chunks(PLAIN_COPY_BYTES));
    parallel::for_each_in_runs(
        tasks,
        || Ok(()),
        |(), (to, from)| {
            if source.len() < UNCACHED_BYTES {
                to.copy_from_slice(from)
            } else {
                Stream(to).push(from)
            }
            Ok(())
        },
    )
}

#[inline]
fn write(target: &mut Dense, to: &Layout, source: &Dense, from: &Layout) -> Result<()> {
    let dtype = source.dtype();
    let swap = target.byte_order() != source.byte_order();
    let target = target.cells_mut::<u8>()?;
    let source = source.cells::<u8>();
    let bytes = to.size().saturating_mul(dtype.size());
    if !swap && to.is_contiguous() && from.is_contiguous() {
        to.check_fits(target.len() / dtype.size())?;
        let source = &source[from.offset() * dtype.size()..][..bytes];
        return copy_bytes(&mut target[to.offset() * dtype.size()..][..bytes], source);
    }
    strided(dtype, (target, to), (source, from), swap)
}

#[cfg(test)]
mod tests {
    use nthdim_core::{DType, Kind};

    use super::*;

    /// A layout of `shape` with its axes shuffled, and some of them reversed or spaced out.
    fn scrambled(rng: &mut fastrand::Rng, shape: &[usize]) -> Layout {
        let mut order: Vec<usize> = (0..shape.len()).collect();
        rng.shuffle(&mut order);
        let mut strides = vec![0; shape.len()];
        let mut stride = 1;
        for axis in order {
            stride *= if rng.u8(..6) == 0 { 2 } else { 1 };
            strides[axis] = if rng.u8(..6) == 0 { -stride } else { stride };
            stride *= shape[axis].max(1) as isize;
        }
        Layout::spanning(shape, &strides).unwrap()
    }

    fn noise(rng: &mut fastrand::Rng, dtype: DType, len: usize) -> Dense {
        let mut dense = Dense::empty(dtype, &[len]).unwrap();
        rng.fill(dense.cells_mut().unwrap());
        dense
    }

    #[test]
    fn any_layout_copies_to_any_other() {
        let mut rng = fastrand::Rng::with_seed(1);
        let large: [&[usize]; 4] = [&[300, 333], &[3, 40_000], &[33, 70, 35], &[100_000]];
        for round in 0..600 {
            let dtype = DType::NUMERIC[rng.usize(..DType::NUMERIC.len())];
            let small: Vec<usize> = (0..rng.usize(..4))
                .map(|_| rng.choice([0, 1, 2, 3, 4, 7, 16, 19, 33]).unwrap())
                .collect();
            let shape = if round < 24 { large[round % 4] } else { &small };
            let repeated: Vec<usize> =
                shape.iter().map(|&len| if rng.u8(..8) == 0 { 1 } else { len }).collect();
            let to = scrambled(&mut rng, shape);
            let from = scrambled(&mut rng, &repeated);
            let order = if rng.u8(..4) == 0 { ByteOrder::Big } else { ByteOrder::Little };
            let source = noise(&mut rng, dtype, from.span().end).with_byte_order(order);
            let source = source.with_layout(from.clone()).unwrap();
            let mut target = noise(&mut rng, dtype, to.span().end);

            let size = dtype.size();
            let mut expected = target.cells::<u8>().to_vec();
            for (to, from) in to.offsets().zip(from.broadcast_to(shape).unwrap().offsets()) {
                let cell = &mut expected[to * size..][..size];
                cell.copy_from_slice(&source.cells()[from * size..][..size]);
                if order != ByteOrder::NATIVE {
                    let parts = if dtype.kind() == Kind::Complex { 2 } else { 1 };
                    cell.chunks_mut(size / parts).for_each(<[u8]>::reverse);
                }
            }
            copy_into_part(&mut target, &to, &source).unwrap();
            assert!(target.cells::<u8>() == expected, "{dtype} from {from:?} to {to:?}");
        }
    }
}
