//! Keeping readers out while a commit is published, without stalling them while it waits.
//!
//! Readers share a lock on the root folder, and a writer needs it alone. That is all that safety takes,
//! but readers that overlap could then keep a writer waiting for ever. So a waiting writer now and then
//! closes a gate, by locking a file that new readers must share too, and lets the old ones drain.
//!
//! The gate closes only for a moment, since a long read will not drain anyway. It closes for longer
//! only when a moment was too short for the readers that came after the last closing as well, which
//! shows in the locks that they still hold on the last gate.

use std::fs::{File, TryLockError};
use std::io::ErrorKind::NotFound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cap_std::fs::Dir;
use nthdim_core::Result;

use super::files::get;
use crate::backend::Blob;
use crate::backend::disk::tolerate;
use crate::backend::lock::{Lock, wait};

const GATE: &str = ".nthdim/gate";
/// How long the gate closes at first: too short for a person to notice.
const FIRST_CLOSING: Duration = Duration::from_millis(20);
/// The longest that the gate closes. It must open again, because the thread of a new reader may also
/// hold the old read that the writer waits for.
const LONGEST_CLOSING: Duration = Duration::from_secs(2);
/// The gate stays open this many times as long as it was closed, unless readers keep a writer out.
const OPEN_PER_CLOSED: u32 = 10;

/// Keeps commits from being published.
pub struct Admission {
    _root: Lock,
    _gate: Option<Lock>,
}

fn lockable(root: &Dir) -> Result<Arc<File>> {
    Ok(root.try_clone()?.into_std_file().into())
}

pub fn admit_reader(root: &Dir) -> Result<Admission> {
    let mut passed = None;
    if let Ok(Some(Blob::File { file: gate, .. })) = get(root, GATE) {
        poll_for(LONGEST_CLOSING, || {
            passed = Lock::try_shared(&gate);
            Ok(passed.is_some())
        })?;
    }
    Ok(Admission { _root: Lock::shared(lockable(root)?)?, _gate: passed })
}

/// Waits until nobody reads, and keeps it so.
pub fn exclude_readers(root: &Dir) -> Result<Lock> {
    let folder = lockable(root)?;
    let mut alone = Lock::try_exclusive(&folder)?;
    let mut closing = FIRST_CLOSING;
    let mut last_gate = None;
    loop {
        if let Some(alone) = alone {
            return Ok(alone);
        }
        let mut is_alone = || {
            if alone.is_none() {
                alone = Lock::try_exclusive(&folder)?;
            }
            Ok(alone.is_some())
        };
        // A new file each time, because readers keep their locks on the last.
        tolerate(root.remove_file(GATE), &[NotFound])?;
        let gate = Arc::new(root.create(GATE)?.into_std());
        let closed = Lock::try_exclusive(&gate)?;
        poll_for(closing, &mut is_alone)?;
        drop(closed);
        match last_gate.replace(gate).filter(|last| has_readers(last)) {
            Some(last) => {
                wait(|| Ok(is_alone()? || !has_readers(&last)))?;
                closing = LONGEST_CLOSING.min(closing * 2);
            }
            None => poll_for(closing * OPEN_PER_CLOSED, &mut is_alone)?,
        }
    }
}

fn has_readers(gate: &File) -> bool {
    matches!(gate.try_lock(), Err(TryLockError::WouldBlock))
}

/// Polls until `is_done`, but no longer than `patience`.
fn poll_for(patience: Duration, mut is_done: impl FnMut() -> Result<bool>) -> Result<()> {
    let since = Instant::now();
    wait(|| Ok(is_done()? || since.elapsed() > patience))
}
