//! A backend in memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use nthdim_core::{Result, error};

use super::{Backend, Blob, Changes, EntryValue, Snapshot, Writer, hold, lock, under};

type Entries = Arc<BTreeMap<String, Blob>>;

#[derive(Default)]
pub struct Memory(Arc<Shared>);

#[derive(Default)]
struct Shared {
    entries: Mutex<Entries>,
    has_writer: AtomicBool,
    /// A file that takes the chunks instead of memory.
    spill: Option<Arc<File>>,
    spilled_len: AtomicU64,
}

impl Memory {
    /// A backend that keeps only its metadata in memory, and appends its chunks to `file`.
    pub fn spilling_to(file: File) -> Self {
        Self(Arc::new(Shared { spill: Some(file.into()), ..Shared::default() }))
    }
}

impl Backend for Memory {
    fn read(&self) -> Result<Box<dyn Snapshot>> {
        Ok(Box::new(hold(&self.0.entries).clone()))
    }

    fn write(&self) -> Result<Box<dyn Writer>> {
        lock::wait(|| Ok(!self.0.has_writer.swap(true, Ordering::Acquire)))?;
        Ok(Box::new(MemoryWriter(self.0.clone())))
    }
}

impl Snapshot for Entries {
    fn get(&self, key: &str) -> Result<Option<Blob>> {
        Ok(BTreeMap::get(self, key).cloned())
    }

    fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        Ok(under(self, prefix).map(|(key, _)| key.clone()).collect())
    }
}

struct MemoryWriter(Arc<Shared>);

impl Snapshot for MemoryWriter {
    fn get(&self, key: &str) -> Result<Option<Blob>> {
        Snapshot::get(&*hold(&self.0.entries), key)
    }

    fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        Snapshot::keys(&*hold(&self.0.entries), prefix)
    }
}

impl Writer for MemoryWriter {
    fn stage(&self, key: &str, parts: &[&[u8]]) -> Result<EntryValue> {
        if let Some(file) = &self.0.spill {
            let len = parts.iter().map(|part| part.len()).sum();
            let start = self.0.spilled_len.fetch_add(len as u64, Ordering::Relaxed);
            parts.iter().try_fold(start, |at, part| {
                file.write_all_at(part, at).map(|()| at + part.len() as u64)
            })?;
            return Ok(EntryValue::Held(
                key.into(),
                Blob::File { file: file.clone(), start, len, crc32: None },
            ));
        }
        let (mut bytes, len) = (Vec::new(), parts.iter().map(|part| part.len()).sum());
        bytes.try_reserve_exact(len).map_err(|_| error!(Memory, "cannot allocate {len} bytes"))?;
        parts.iter().for_each(|part| bytes.extend_from_slice(part));
        Ok(EntryValue::in_memory(bytes))
    }

    fn commit(&self, changes: Changes) -> Result<()> {
        let opened = |(key, value): (String, Option<EntryValue>)| {
            Ok((key, value.map(|value| value.open(self)).transpose()?))
        };
        let blobs = changes.edits.into_iter().map(opened).collect::<Result<Vec<_>>>()?;
        let mut entries = hold(&self.0.entries);
        let entries = Arc::make_mut(&mut entries);
        for (key, blob) in blobs {
            match blob {
                Some(blob) => entries.insert(key, blob),
                None => entries.remove(&key),
            };
        }
        Ok(())
    }
}

impl Drop for MemoryWriter {
    fn drop(&mut self) {
        self.0.has_writer.store(false, Ordering::Release);
    }
}
