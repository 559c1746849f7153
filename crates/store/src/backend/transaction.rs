//! Edits that are gathered and then committed together.
//!
//! A transaction belongs to the thread that began it. Whatever that thread does to the same store
//! meanwhile, through any writable handle, is nested in it; everyone else sees the last commit.
//! Where tasks take turns on a thread, [`Transaction::confine`] narrows that to one of them.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockWriteGuard, Weak};

use nthdim_core::{Result, bail};

use crate::backend::{Backend, Blob, Edited, Edits, EntryValue, Snapshot, Writer, hold};
use crate::zarr::consolidate;

thread_local! {
    static OPEN: RefCell<Vec<Weak<OpenTransaction>>> = const { RefCell::new(Vec::new()) };
}

/// A backend, and a name that is the same for every handle to it.
pub struct Store {
    pub backend: Box<dyn Backend>,
    pub identity: std::path::PathBuf,
}

impl Store {
    /// This thread's transaction on the store.
    fn open(&self) -> Option<Arc<OpenTransaction>> {
        let is_ours = |open: &Arc<OpenTransaction>| {
            open.identity == self.identity && open.process == std::process::id() && open.depth() > 0
        };
        OPEN.with_borrow(|all| all.iter().filter_map(Weak::upgrade).find(is_ours))
    }

    pub fn in_transaction(&self) -> bool {
        self.open().is_some()
    }

    /// The present state, with this thread's edits so far if `joins`.
    pub fn snapshot(&self, joins: bool) -> Result<Box<dyn Snapshot>> {
        match self.open().filter(|_| joins) {
            Some(open) => {
                let depth = open.depth().min(open.shown.load(Ordering::Relaxed));
                let depth = open.first_foreign_layer().map_or(depth, |first| depth.min(first));
                Ok(Box::new(Layers { depth, open }))
            }
            None => self.backend.read(),
        }
    }

    /// As [`Store::snapshot`] without ever waiting, for reading a single key.
    pub fn glance(&self, joins: bool) -> Result<Box<dyn Snapshot>> {
        if joins && self.in_transaction() { self.snapshot(true) } else { self.backend.glance() }
    }

    pub fn begin(&self) -> Result<Transaction> {
        let open = match self.open() {
            // Waiting would never end, since the other task needs this thread to go on.
            Some(open) if open.first_foreign_layer().is_some() => bail!(
                Value,
                "another task of this thread has a transaction open on the store; end it before \
                 awaiting, or write from another thread"
            ),
            Some(open) => open,
            None => {
                let open = Arc::new(OpenTransaction {
                    layers: RwLock::default(),
                    shown: usize::MAX.into(),
                    touched: Mutex::default(),
                    held: Mutex::default(),
                    owner: Mutex::default(),
                    writer: self.backend.write()?,
                    identity: self.identity.clone(),
                    process: std::process::id(),
                });
                OPEN.with_borrow_mut(|all| {
                    all.retain(|open| open.strong_count() > 0);
                    all.push(Arc::downgrade(&open));
                });
                open
            }
        };
        open.layers_mut().push(Edits::new());
        Ok(Transaction { layers: Layers { depth: open.depth(), open }, is_finished: false })
    }
}

/// A writer and its edits: one layer for each level of nesting.
struct OpenTransaction {
    layers: RwLock<Vec<Edits>>,
    /// The most layers that a new snapshot shows.
    shown: AtomicUsize,
    /// The prefixes of the arrays and groups that may have been edited.
    touched: Mutex<BTreeSet<String>>,
    /// The chunks that are held in memory, some of which have since been replaced.
    held: Mutex<Vec<Weak<Vec<u8>>>>,
    owner: Mutex<Option<Arc<Owner>>>,
    writer: Box<dyn Writer>,
    identity: std::path::PathBuf,
    process: u32,
}

/// The task that the layers from `first_layer` on belong to.
struct Owner {
    first_layer: usize,
    is_running: Box<dyn Fn() -> bool + Send + Sync>,
}

impl OpenTransaction {
    /// The first layer that belongs to another task than the one that is running.
    fn first_foreign_layer(&self) -> Option<usize> {
        let owner = hold(&self.owner).clone()?;
        (!(owner.is_running)()).then_some(owner.first_layer)
    }

    fn depth(&self) -> usize {
        self.layers.read().unwrap_or_else(PoisonError::into_inner).len()
    }

    fn layers_mut(&self) -> RwLockWriteGuard<'_, Vec<Edits>> {
        self.layers.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The state after the first `depth` layers. Deeper ones do not show, so that an assignment can
/// read its own target as it was.
struct Layers {
    open: Arc<OpenTransaction>,
    depth: usize,
}

impl Layers {
    fn with<R>(&self, look: impl FnOnce(Edited<'_>) -> R) -> R {
        let layers = self.open.layers.read().unwrap_or_else(PoisonError::into_inner);
        let layers = &layers[..self.depth.min(layers.len())];
        look(Edited { committed: &*self.open.writer, layers })
    }
}

impl Snapshot for Layers {
    fn version(&self, key: &str) -> Result<Option<u64>> {
        self.with(|edited| edited.version(key))
    }

    fn generation(&self, prefix: &str) -> Result<u64> {
        self.with(|edited| edited.generation(prefix))
    }

    fn get(&self, key: &str) -> Result<Option<Blob>> {
        self.with(|edited| edited.get(key))
    }

    fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        self.with(|edited| edited.keys(prefix))
    }

    fn folders(&self, prefix: &str) -> Result<BTreeSet<String>> {
        self.with(|edited| edited.folders(prefix))
    }
}

/// Makes the edits of this thread to one store a single commit. Dropping it undoes them.
#[must_use = "the edits are undone unless `commit` is called"]
pub struct Transaction {
    layers: Layers,
    is_finished: bool,
}

impl Transaction {
    /// Keeps the edits. They are durable when this returns, unless it is nested in another.
    pub fn commit(mut self) -> Result<()> {
        let open = self.layers.open.clone();
        let mut layers = open.layers_mut();
        if open.process != std::process::id() {
            bail!(Value, "a transaction cannot be committed by a forked process");
        }
        let is_innermost = layers.len() == self.layers.depth;
        let Some(edits) = layers.pop_if(|_| is_innermost) else {
            bail!(Value, "transactions must end in the reverse of the order in which they began");
        };
        self.is_finished = true;
        if let Some(outer) = layers.last_mut() {
            outer.extend(edits);
            return Ok(());
        }
        drop(layers);
        if edits.is_empty() {
            return Ok(());
        }
        open.writer.commit(consolidate::complete(&*open.writer, edits, &hold(&open.touched))?)
    }

    /// Keeps it from the other tasks that take turns on this thread, as those of an event loop do.
    ///
    /// Whenever `is_running` says that its own task is not the caller, reads do not see its edits,
    /// and writes to the store are refused, so that undoing it cannot undo theirs.
    pub fn confine(&self, is_running: impl Fn() -> bool + Send + Sync + 'static) {
        let owner = Owner { first_layer: self.layers.depth - 1, is_running: Box::new(is_running) };
        hold(&self.layers.open.owner).get_or_insert(owner.into());
    }

    /// The state with every edit so far.
    pub(crate) fn state(&self) -> &dyn Snapshot {
        &self.layers
    }

    /// Hides these edits from every handle that begins to read while the result lives.
    pub(crate) fn hide_edits(&self) -> HiddenEdits<'_> {
        let shown = &self.layers.open.shown;
        HiddenEdits { shown, before: shown.swap(self.layers.depth - 1, Ordering::Relaxed) }
    }

    pub(crate) fn stage(&self, key: &str, parts: &[&[u8]]) -> Result<EntryValue> {
        self.layers.open.writer.stage(key, parts)
    }

    /// As [`Transaction::stage`], for a chunk that the next write is likely to replace. If one can follow
    /// before the commit, the chunk stays in memory, as long as all such chunks fit in `room` bytes.
    pub(crate) fn stage_for_now(
        &self,
        key: &str,
        parts: &[&[u8]],
        room: usize,
    ) -> Result<EntryValue> {
        /// The layers of one write by itself.
        const OWN_DEPTH: usize = 2;
        let mut held = hold(&self.layers.open.held);
        held.retain(|chunk| chunk.strong_count() > 0);
        let taken: usize = held.iter().filter_map(Weak::upgrade).map(|chunk| chunk.len()).sum();
        let len: usize = parts.iter().map(|part| part.len()).sum();
        if self.layers.depth <= OWN_DEPTH || taken + len > room {
            drop(held);
            return self.stage(key, parts);
        }
        let chunk = Arc::new(parts.concat());
        held.push(Arc::downgrade(&chunk));
        Ok(EntryValue::Held(String::new(), Blob::shared(chunk)))
    }

    pub(crate) fn adopt(&self, name: String) -> Result<EntryValue> {
        self.layers.open.writer.adopt(name)
    }

    /// What `key`, which exists, holds now.
    pub(crate) fn value(&self, key: &str) -> Option<EntryValue> {
        let edit = self.layers.with(|edited| edited.edit(key).cloned());
        edit.unwrap_or_else(|| Some(EntryValue::Committed(key.to_owned())))
    }

    /// Records edits to the array or group at `prefix`.
    pub(crate) fn apply(
        &self,
        prefix: &str,
        edits: impl IntoIterator<Item = (String, Option<EntryValue>)>,
    ) {
        hold(&self.layers.open.touched).insert(prefix.to_owned());
        if let Some(layer) = self.layers.open.layers_mut().get_mut(self.layers.depth - 1) {
            layer.extend(edits);
        }
    }

    /// Writes the small file `name` of the array or group at `prefix`.
    pub(crate) fn put(&self, prefix: &str, name: &str, bytes: Vec<u8>) {
        self.apply(prefix, [(format!("{prefix}{name}"), Some(EntryValue::in_memory(bytes)))]);
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let Layers { open, depth } = &self.layers;
        if !self.is_finished {
            open.layers_mut().truncate(depth - 1);
        }
        let _ended = hold(&open.owner).take_if(|owner| owner.first_layer >= depth - 1);
    }
}

/// See [`Transaction::hide_edits`].
pub struct HiddenEdits<'a> {
    shown: &'a AtomicUsize,
    before: usize,
}

impl Drop for HiddenEdits<'_> {
    fn drop(&mut self) {
        self.shown.store(self.before, Ordering::Relaxed);
    }
}
