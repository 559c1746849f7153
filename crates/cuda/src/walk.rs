//! Flat indices into positions in several strided arrays at once.

use nthdim_core::Strides;

/// Axes in row-major order, each with a length and a stride in every array.
#[derive(Clone, Debug)]
pub(crate) struct Walk {
    axes: Vec<(usize, Strides)>,
}

impl Walk {
    /// The walk over these axes of `shape`, merged where the strides of every array allow. It has at
    /// least one axis.
    pub fn new(
        shape: &[usize],
        axes: impl IntoIterator<Item = usize>,
        strides: &[&[isize]],
    ) -> Self {
        let mut merged: Vec<(usize, Strides)> = Vec::new();
        for axis in axes.into_iter().filter(|&axis| shape[axis] != 1) {
            let len = shape[axis];
            let steps: Strides = strides.iter().map(|strides| strides[axis]).collect();
            let continues = |outer: &Strides| {
                outer.iter().zip(&steps).all(|(&a, b)| b.checked_mul(len as isize) == Some(a))
            };
            match merged.last_mut() {
                Some(outer) if continues(&outer.1) => *outer = (outer.0 * len, steps),
                _ => merged.push((len, steps)),
            }
        }
        if merged.is_empty() {
            merged.push((1, Strides::from_elem(0, strides.len())));
        }
        Self { axes: merged }
    }

    /// With axes of length 1 in front, up to `rank`, so that one kernel serves more layouts.
    pub fn padded(mut self, rank: usize) -> Self {
        while self.rank() < rank {
            self.axes.insert(0, (1, Strides::from_elem(0, self.arrays())));
        }
        self
    }

    /// The walk that takes `group` elements of the last axis as one.
    pub fn grouped(mut self, group: usize) -> Self {
        let last = self.rank() - 1;
        let (len, steps) = &mut self.axes[last];
        *len = len.div_ceil(group);
        steps.iter_mut().for_each(|step| *step = step.wrapping_mul(group as isize));
        self
    }

    pub fn axes(&self) -> &[(usize, Strides)] {
        &self.axes
    }

    pub fn last(&self) -> &(usize, Strides) {
        &self.axes[self.rank() - 1]
    }

    pub fn rank(&self) -> usize {
        self.axes.len()
    }

    pub fn arrays(&self) -> usize {
        self.last().1.len()
    }

    pub fn size(&self) -> usize {
        self.axes.iter().map(|axis| axis.0).product()
    }

    /// The bytes of the kernels' `Walk`.
    pub fn words(&self) -> impl Iterator<Item = u64> {
        self.axes.iter().flat_map(|(len, steps)| {
            let len = *len as u64;
            [len, u64::MAX / len.max(1)].into_iter().chain(steps.iter().map(|&step| step as u64))
        })
    }
}
