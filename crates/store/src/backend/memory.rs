//! A backend in memory.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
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
    fn stage(&self, _: &str, parts: &[&[u8]]) -> Result<EntryValue> {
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
