//! `a[key] += x` on a stored array, without losing another writer's update.
//!
//! Python runs that statement as three calls: it gets `a[key]`, adds to what it got, and assigns the
//! result. If it got a live view, the addition is one commit and the assignment has nothing to do. An
//! element, or what arrays select, is a copy, and another writer could come between the calls.
//!
//! So such a copy remembers its [`Origin`], and an in-place operator adds what it did. When the result is
//! assigned to the same array with the same key, the elements are read again under the lock. If they
//! have changed, the operator is applied to the new ones.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nthdim::store::EditWatch;
use nthdim::{Array, ByteOrder, Key};
use nthdim_core::bail;
use pyo3::prelude::*;

use crate::PyArray;

/// Where a copy of some elements of a writable stored array was read.
pub(crate) struct Origin {
    array: Py<PyArray>,
    key: Py<PyAny>,
    /// A change that the reading thread makes itself is overwritten, as it would be in NumPy.
    own_edits: Arc<EditWatch>,
    progress: Mutex<Progress>,
}

enum Progress {
    Read,
    /// A scalar has refused an in-place operator, so Python calls the plain one next.
    Refused,
    Updated(Arc<Update>),
}

/// What an in-place operator did.
pub(crate) struct Update {
    /// The elements as they were read.
    before: Array,
    operator: Box<Operator>,
}

/// Makes the new elements from the old ones.
type Operator = dyn Fn(&Array) -> nthdim::Result<Array> + Send + Sync;

impl Origin {
    /// That of `value`, which is `array[key]`, if it is a copy from a writable stored array.
    #[inline]
    pub fn of(array: &Bound<'_, PyArray>, key: &Bound<'_, PyAny>, value: &PyArray) -> Option<Self> {
        let stored = array.get().held().as_stored()?;
        value.held().in_memory()?;
        Some(Self {
            own_edits: stored.watch_edits()?,
            array: array.clone().unbind(),
            key: key.clone().unbind(),
            progress: Mutex::new(Progress::Read),
        })
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records that `operator` is about to change `value` in place.
    pub fn record(
        &self,
        value: &Array,
        operator: impl Fn(&Array) -> nthdim::Result<Array> + Send + Sync + 'static,
    ) -> nthdim::Result<()> {
        let before =
            self.update().map_or_else(|| value.copy(), |first| Ok(first.before.clone()))?;
        let update = Arc::new(Update { before, operator: Box::new(operator) });
        // What it replaces may hold Python's objects, and so is dropped after the lock.
        let _replaced = std::mem::replace(&mut *self.progress(), Progress::Updated(update));
        Ok(())
    }

    /// Records that the value is a scalar, and has refused an in-place operator.
    pub fn refuse(&self) {
        let mut progress = self.progress();
        if matches!(*progress, Progress::Read) {
            *progress = Progress::Refused;
        }
    }

    /// The origin for the result of a plain operator, if that stands in for a refused in-place one.
    pub fn pass_on(&self, py: Python<'_>) -> Option<Self> {
        let mut progress = self.progress();
        matches!(*progress, Progress::Refused).then(|| {
            *progress = Progress::Read;
            Self {
                array: self.array.clone_ref(py),
                key: self.key.clone_ref(py),
                own_edits: self.own_edits.clone(),
                progress: Mutex::new(Progress::Read),
            }
        })
    }

    fn update(&self) -> Option<Arc<Update>> {
        match &*self.progress() {
            Progress::Updated(update) => Some(update.clone()),
            Progress::Read | Progress::Refused => None,
        }
    }
}

impl Update {
    /// The update that `array[key] = value` ends, if it ends one.
    #[inline]
    pub fn ended_by(
        array: &Bound<'_, PyArray>,
        key: &Bound<'_, PyAny>,
        value: &Bound<'_, PyAny>,
    ) -> Option<Arc<Self>> {
        let origin = value.cast_exact::<PyArray>().ok()?.get().origin()?;
        let is_same_place = origin.array.is(array) && origin.key.is(key);
        (is_same_place && !origin.own_edits.has_seen_edit()).then(|| origin.update())?
    }

    /// Assigns `after`, its result, unless another writer has changed the elements meanwhile.
    pub fn assign(&self, array: &mut Array, key: &[Key<'_>], after: &Array) -> nthdim::Result<()> {
        let transaction = array.transaction()?;
        let now = array.index(key)?.compute()?;
        if is_identical(&now, &self.before)? {
            array.assign(key, after)?;
        } else if is_identical(&(self.operator)(&self.before)?, after)? {
            array.assign(key, &(self.operator)(&now)?)?;
        } else {
            // More than one operator went into it, or its operand has changed too.
            bail!(
                Value,
                "another writer has changed these elements since they were read; read, change and \
                 assign them inside `with a.transaction():`"
            );
        }
        transaction.commit()
    }
}

/// Whether both have the same dtype, shape and bits.
fn is_identical(x: &Array, y: &Array) -> nthdim::Result<bool> {
    let bytes = |x: &Array| -> nthdim::Result<Vec<u8>> {
        let x = x.compute()?.to_byte_order(ByteOrder::NATIVE)?.copy()?;
        Ok(x.dense()?.cells()[..x.size() * x.itemsize()].to_vec())
    };
    Ok(x.dtype() == y.dtype() && x.shape() == y.shape() && bytes(x)? == bytes(y)?)
}
