//! Telling a thread's own edits of an array from those of other writers.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use super::place::Place;
use crate::array::stamp::digest;

thread_local! {
    /// At most one for each array, and none that has seen an edit.
    static WATCHES: RefCell<Vec<Weak<EditWatch>>> = const { RefCell::new(Vec::new()) };
}

/// Notices when the thread that made it begins to edit an array, through any handle.
pub struct EditWatch {
    /// The digest of the array's place.
    array: u64,
    has_seen_edit: AtomicBool,
}

impl EditWatch {
    /// Whether that has happened since it was made.
    pub fn has_seen_edit(&self) -> bool {
        self.has_seen_edit.load(Ordering::Relaxed)
    }
}

impl Place {
    fn digest(&self) -> u64 {
        digest((&self.store.identity, &self.prefix))
    }

    pub fn watch_edits(&self) -> Arc<EditWatch> {
        let array = self.digest();
        WATCHES.with_borrow_mut(|watches| {
            watches.retain(|watch| watch.strong_count() > 0);
            let known = watches.iter().filter_map(Weak::upgrade).find(|watch| watch.array == array);
            known.unwrap_or_else(|| {
                let watch = Arc::new(EditWatch { array, has_seen_edit: false.into() });
                watches.push(Arc::downgrade(&watch));
                watch
            })
        })
    }

    /// Tells this thread's watch on the array that an edit begins.
    pub fn note_edit(&self) {
        WATCHES.with_borrow_mut(|watches| {
            watches.retain(|watch| {
                let Some(watch) = watch.upgrade() else { return false };
                let is_edited = watch.array == self.digest();
                watch.has_seen_edit.store(is_edited, Ordering::Relaxed);
                !is_edited
            });
        });
    }
}
