//! Byte buffers that are reused instead of allocated and zeroed for each block.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

use nthdim_core::{DType, Dense, Result};

/// The capacity of the buffers that each thread keeps. Larger ones are reused by [`Dense::empty`].
const SMALL: usize = 96 << 10;
const KEPT: usize = 8;

thread_local! {
    static SPARE: RefCell<Vec<Dense>> = const { RefCell::new(Vec::new()) };
}

/// Bytes that start out with unspecified values, aligned for any dtype.
pub struct Scratch {
    memory: Option<Dense>,
    len: usize,
}

impl Scratch {
    pub fn new(len: usize) -> Result<Self> {
        let spare = if len <= SMALL { SPARE.with_borrow_mut(Vec::pop) } else { None };
        let memory = spare.map_or_else(|| Dense::empty(DType::U8, &[len.max(SMALL)]), Ok)?;
        Ok(Self { memory: Some(memory), len })
    }

    pub fn with_capacity(capacity: usize) -> Result<Self> {
        let mut scratch = Self::new(capacity)?;
        scratch.len = 0;
        Ok(scratch)
    }

    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let mut scratch = Self::new(bytes.len())?;
        scratch.copy_from_slice(bytes);
        Ok(scratch)
    }

    pub fn capacity(&self) -> usize {
        self.memory.as_ref().map_or(0, Dense::size)
    }

    /// Adds `more` bytes, and lends them.
    pub fn grow(&mut self, more: usize) -> Result<&mut [u8]> {
        let old = self.len;
        if old + more > self.capacity() {
            let mut larger = Self::new((old + more).max(2 * old))?;
            larger[..old].copy_from_slice(self);
            *self = larger;
        }
        self.len = old + more;
        Ok(&mut self[old..])
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        self.grow(bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }
}

impl Deref for Scratch {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.memory.as_ref().map_or(&[], |memory| &memory.cells()[..self.len])
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [u8] {
        let bytes = self.memory.as_mut().and_then(|memory| memory.cells_mut().ok());
        &mut bytes.expect("nothing else holds the buffer")[..self.len]
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(memory) = self.memory.take().filter(|memory| memory.size() == SMALL) {
            // The thread may be ending, and its spare buffers gone.
            let _ = SPARE.try_with(|spare| {
                let mut spare = spare.borrow_mut();
                if spare.len() < KEPT {
                    spare.push(memory);
                }
            });
        }
    }
}
