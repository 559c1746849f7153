//! Writing to an array while reading another that lies in the same memory.
//!
//! A kernel borrows the whole buffer of its target mutably, and that of each input immutably. Rust
//! forbids those borrows to overlap even if the elements do not, as in `x[:2] = x[4:6]`.

use nthdim_core::{Dense, Layout, Result};

use super::copy;

/// Copying an input of up to a page costs no more than the allocations of [`cropped`].
const COPIED_BYTES: usize = 4096;

/// Whether the buffers of two arrays have a byte in common.
#[inline]
pub fn buffers_overlap(a: &Dense, b: &Dense) -> bool {
    let [a, b] = [a, b].map(|x| x.cells::<u8>().as_ptr_range());
    a.start.max(b.start) < a.end.min(b.end)
}

/// Calls `write` with the same arguments, or with equivalent ones whose buffers do not overlap.
///
/// `part` places the elements to be written in the buffer of `target`. A source that lies among them
/// is copied.
#[inline]
pub fn with_separate_buffers(
    target: &mut Dense,
    part: &Layout,
    source: &Dense,
    write: impl FnOnce(&mut Dense, &Layout, &Dense) -> Result<()>,
) -> Result<()> {
    if !buffers_overlap(target, source) {
        return write(target, part, source);
    }
    let is_small = source.size().saturating_mul(source.dtype().size()) <= COPIED_BYTES;
    if is_small || part.size() == 0 || target.with_layout(part.clone())?.may_overlap(source) {
        return write(target, part, &copy(source)?);
    }
    // This fails if the target is read-only, or shared without being aliased.
    target.cells_mut::<u8>()?;
    let written = target.with_layout(part.clone())?;
    // SAFETY: the target may be written and stays borrowed, and the two spans do not overlap.
    let (mut target, source) = unsafe { (cropped(&written)?, cropped(source)?.read_only()) };
    let part = target.layout().clone();
    write(&mut target, &part, &source)
}

/// The same elements, over a buffer that reaches only from the first of them to the last.
///
/// # Safety
/// The result counts as the sole holder of its buffer. The caller writes through it only if it may
/// write to `x`, and keeps other access from overlapping with that.
unsafe fn cropped(x: &Dense) -> Result<Dense> {
    let offset = x.layout().offset() - x.layout().span().start;
    let layout = Layout::new(x.shape(), x.layout().strides(), offset)?;
    let start = x.as_ptr().wrapping_sub(offset * x.dtype().size());
    // SAFETY: the span lies in the buffer of `x`, which the clone keeps alive.
    let cropped = unsafe {
        Dense::from_foreign(start, x.dtype(), layout, x.is_writable(), Box::new(x.clone()))
    };
    Ok(cropped?.with_byte_order(x.byte_order()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_and_a_source_in_one_buffer_are_never_borrowed_together() {
        const LEN: usize = 6000;
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut expected: Vec<u64> = (0..LEN as u64).collect();
            let mut x = Dense::from_slice(&expected, &[LEN]).unwrap();
            // SAFETY: nothing else uses the buffer during the copy.
            unsafe { x.alias() };
            let len = rng.choice([0, 2, 600, 1000]).unwrap();
            let mut window = || {
                let step = rng.choice([1, 1, -1, 2]).unwrap();
                Layout::new(&[len], &[step], rng.usize(len..LEN - 2 * len)).unwrap()
            };
            let to = window();
            let from = window();
            to.offsets().zip(from.offsets()).for_each(|(to, from)| expected[to] = from as u64);
            let source = x.with_layout(from).unwrap();
            with_separate_buffers(&mut x, &to, &source, |target, part, source| {
                assert!(!buffers_overlap(target, source));
                super::super::write(target, part, source, source.layout())
            })
            .unwrap();
            assert!(x.cells::<u64>() == expected);
        }
    }
}
