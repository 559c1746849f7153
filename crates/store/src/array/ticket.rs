//! A reader as plain data, for another process to open.

use std::path::PathBuf;

use nthdim_core::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::array::reader::Opened;
use crate::{Access, Member, Reader, StorageOptions, View};

/// What opens the same elements in another process. It may hold credentials.
#[derive(Serialize, Deserialize)]
pub struct Ticket {
    path: PathBuf,
    options: StorageOptions,
    /// Whether the array was opened decoded, and whether the reader gives values.
    decodes: [bool; 2],
    view: View,
    stamp: Option<u64>,
}

impl Reader {
    /// `None` if only this process can read it: it is wrapped, in memory, or not yet committed.
    pub fn ticket(&self) -> Result<Option<Ticket>> {
        let Opened::Zarr { handle, .. } = &*self.opened else { return Ok(None) };
        let Some(path) = handle.place.path() else { return Ok(None) };
        let options = handle.place.store.home.storage_options().cloned().unwrap_or_default();
        let (decodes, view) = ([handle.access().decode, self.decodes], self.view.clone());
        let ticket = Ticket { path, options, decodes, view, stamp: self.stamp()? };
        let is_committed = !handle.place.store.in_transaction() || ticket.open().is_ok();
        Ok(is_committed.then_some(ticket))
    }
}

impl Ticket {
    /// The reader, unless the array has changed.
    pub fn open(&self) -> Result<Reader> {
        let access = Access { writable: false, decode: self.decodes[0] };
        let reader = match self.options.scope(|| crate::open(&self.path, access))? {
            Member::Array(stored) => Some(stored.reader()?),
            Member::Group(_) => None,
        };
        let reader = reader.filter(|reader| reader.view.origin.len() == self.view.origin.len());
        match reader.map(|reader| Reader {
            view: self.view.clone(),
            decodes: self.decodes[1],
            ..reader
        }) {
            Some(reader) if reader.stamp()? == self.stamp => Ok(reader),
            _ => bail!(
                Value,
                "{}: a worker finds another array there than the client did",
                crate::label(&self.path)
            ),
        }
    }
}
