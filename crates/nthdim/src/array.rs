//! The array type.

use std::borrow::Cow;

use nthdim_core::{ByteOrder, DType, Dense, Result};

/// An N-dimensional array whose dtype and rank are run-time values.
#[derive(Clone, Debug)]
pub struct Array {
    pub(crate) state: State,
}

/// Where the elements are.
#[derive(Clone, Debug)]
pub(crate) enum State {
    Memory(Dense),
}

impl From<Dense> for Array {
    #[inline]
    fn from(dense: Dense) -> Self {
        Self { state: State::Memory(dense) }
    }
}

impl Array {
    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        match &self.state {
            State::Memory(dense) => dense.dtype(),
        }
    }

    /// The order of the bytes within each number.
    #[inline]
    pub fn byte_order(&self) -> ByteOrder {
        match &self.state {
            State::Memory(dense) => dense.byte_order(),
        }
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        match &self.state {
            State::Memory(dense) => dense.shape(),
        }
    }

    /// The number of axes.
    #[inline]
    pub fn ndim(&self) -> usize {
        self.shape().len()
    }

    /// The number of elements.
    #[inline]
    pub fn size(&self) -> usize {
        self.shape().iter().product()
    }

    /// The elements, if they are in memory already.
    #[doc(hidden)]
    #[inline]
    pub fn in_memory(&self) -> Option<&Dense> {
        match &self.state {
            State::Memory(dense) => Some(dense),
        }
    }

    /// The elements in memory, in the array's own byte order.
    #[doc(hidden)]
    #[inline]
    pub fn dense(&self) -> Result<Cow<'_, Dense>> {
        match &self.state {
            State::Memory(dense) => Ok(Cow::Borrowed(dense)),
        }
    }

    /// The elements as kernels take them: in memory and in native byte order.
    #[inline]
    pub(crate) fn operand(&self) -> Result<Cow<'_, Dense>> {
        let dense = self.dense()?;
        if dense.byte_order() == ByteOrder::NATIVE {
            return Ok(dense);
        }
        Ok(Cow::Owned(nthdim_cpu::to_byte_order(&dense, ByteOrder::NATIVE)?.into_owned()))
    }
}
