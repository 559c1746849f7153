//! An open array, which follows the commits of every writer.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use nthdim_core::{ByteOrder, DType, Result, bail, error};
use serde_json::json;

use crate::Transaction;
use crate::backend::place::Place;
use crate::backend::{Snapshot, hold};
use crate::cf::{self, Conversion, Encoding};
use crate::json::{self, Object};

use crate::zarr::meta::{self, Documents, EPOCH, Meta, Node, V3};

/// How an array or a group is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// Whether it can be changed.
    pub writable: bool,
    /// Whether packed numbers, missing values and times are read as the values that they stand for.
    pub decode: bool,
}

impl Access {
    /// Reading values.
    pub const READ: Self = Self { writable: false, decode: true };
    /// Reading and writing values.
    pub const WRITE: Self = Self { writable: true, decode: true };

    /// The same, with the numbers as they are stored.
    #[must_use]
    pub fn raw(self) -> Self {
        Self { decode: false, ..self }
    }

    pub(crate) fn check_writable(self) -> Result<()> {
        if !self.writable {
            bail!(Value, "it is read-only; open it for writing (mode \"r+\")");
        }
        Ok(())
    }
}

/// The metadata of an array as of one commit.
pub struct ArrayState {
    documents: Documents,
    /// A random token that changes whenever cells move, so that a view can tell that it is outdated.
    pub epoch: Option<Vec<u8>>,
    pub meta: Meta,
    pub encoding: Encoding,
}

impl ArrayState {
    fn new(
        snapshot: &dyn Snapshot,
        prefix: &str,
        (documents, epoch): (Documents, Option<Vec<u8>>),
        decode: bool,
        conversion: Conversion,
    ) -> Result<Self> {
        let node = documents.parse()?;
        if !node.is_array {
            bail!(Value, "it is a group, not an array");
        }
        let mut meta = Meta::new(node)?;
        let clock = clock_of_bounds(snapshot, prefix, &meta).unwrap_or_default();
        let mut encoding = if decode {
            meta.attributes.extend(clock);
            Encoding::new(meta.dtype, meta.byte_order, &meta.attributes)?
        } else {
            let attributes = meta.attributes.clone().into_iter().chain(clock).collect();
            Encoding::undecoded(meta.dtype, meta.byte_order, &attributes)
        };
        encoding.conversion = conversion;
        Ok(Self { documents, epoch, meta, encoding })
    }

    /// The attributes that describe the encoding, and the others.
    pub fn attributes(&self) -> (Object, Object) {
        let is_hidden = |(name, _): &(String, _)| self.encoding.attributes.contains(&name.as_str());
        self.meta.attributes.clone().into_iter().partition(is_hidden)
    }
}

/// The bounds of a time coordinate have no units of their own: they take the coordinate's.
fn clock_of_bounds(snapshot: &dyn Snapshot, prefix: &str, meta: &Meta) -> Option<Object> {
    let ([Some(dim), _], [_, 2]) = (&meta.dims[..], &meta.shape[..]) else { return None };
    let group = crate::zarr::consolidate::ancestors(prefix)
        .last()
        .filter(|_| crate::backend::is_plain(dim))?;
    let mut attributes = Node::read(snapshot, &format!("{group}{dim}/")).ok()??.attributes;
    let is_time = attributes.get("units")?.as_str()?.contains(" since ");
    let is_bounds = attributes.get("bounds")? == prefix[group.len()..].trim_end_matches('/');
    attributes.retain(|name, _| {
        matches!(&**name, "units" | "calendar") && !meta.attributes.contains_key(name)
    });
    (is_time && is_bounds).then_some(attributes)
}

fn describe(snapshot: &dyn Snapshot, prefix: &str) -> Result<(Documents, Option<Vec<u8>>)> {
    let documents = Documents::read(snapshot, prefix)?;
    let documents = documents.ok_or_else(|| error!(NotFound, "there is no array or group here"))?;
    Ok((documents, meta::read_bytes(snapshot, &format!("{prefix}{EPOCH}"))?))
}

/// What all the clones and views of one open array share.
pub struct Handle {
    pub place: Place,
    writable: bool,
    decode: AtomicBool,
    pub dtype: DType,
    pub byte_order: ByteOrder,
    /// The state that was last seen.
    known: Mutex<Arc<ArrayState>>,
}

impl Handle {
    pub fn open(place: Place, snapshot: &dyn Snapshot, access: Access) -> Result<Arc<Self>> {
        Self::converting(place, snapshot, access, Conversion::Cast)
    }

    /// As [`Handle::open`], with another rule for the values that are written.
    pub fn converting(
        place: Place,
        snapshot: &dyn Snapshot,
        access: Access,
        conversion: Conversion,
    ) -> Result<Arc<Self>> {
        let described = describe(snapshot, &place.prefix)?;
        let state = ArrayState::new(snapshot, &place.prefix, described, access.decode, conversion)?;
        Ok(Arc::new(Self {
            place,
            writable: access.writable,
            decode: access.decode.into(),
            dtype: state.encoding.dtype,
            byte_order: state.encoding.byte_order,

            known: Mutex::new(Arc::new(state)),
        }))
    }

    pub fn access(&self) -> Access {
        Access { writable: self.writable, decode: self.decode.load(Ordering::Relaxed) }
    }

    pub fn snapshot(&self) -> Result<Box<dyn Snapshot>> {
        self.place.store.snapshot(self.writable)
    }

    pub fn last_seen(&self) -> Arc<ArrayState> {
        hold(&self.known).clone()
    }

    /// The array as it is now. This never waits for a writer.
    pub fn glance(&self) -> Result<Arc<ArrayState>> {
        self.place.with_label(|| self.state(&*self.place.store.glance(self.writable)?))
    }

    /// The array as it is in `snapshot`.
    pub fn state(&self, snapshot: &dyn Snapshot) -> Result<Arc<ArrayState>> {
        let (last, described) = (self.last_seen(), describe(snapshot, &self.place.prefix)?);
        if (&last.documents, &last.epoch) == (&described.0, &described.1) {
            return Ok(last);
        }
        let decode = self.access().decode;
        let conversion = last.encoding.conversion;
        let state = ArrayState::new(snapshot, &self.place.prefix, described, decode, conversion)?;
        let (Encoding { dtype, byte_order, .. }, shape) = (&state.encoding, &state.meta.shape);
        if (*dtype, *byte_order, shape.len())
            != (self.dtype, self.byte_order, last.meta.shape.len())
        {
            bail!(
                Value,
                "it has become {dtype} of rank {} since it was opened; open it again",
                shape.len()
            );
        }
        let state = Arc::new(state);
        *hold(&self.known) = state.clone();
        Ok(state)
    }

    pub fn begin(&self) -> Result<Transaction> {
        self.access().check_writable()?;
        self.place.note_edit();
        self.place.store.begin()
    }

    /// Begins a transaction, and returns it with the state that it starts from.
    pub fn begin_edit(&self) -> Result<(Transaction, Arc<ArrayState>)> {
        let transaction = self.begin()?;
        let state = self.state(transaction.state())?;
        meta::check_writable(state.meta.version)?;
        Ok((transaction, state))
    }

    /// Runs `change` on the present state, as one commit.
    pub fn edit<R>(
        &self,
        change: impl FnOnce(&Transaction, Arc<ArrayState>) -> Result<R>,
    ) -> Result<R> {
        self.place.with_label(|| {
            let (transaction, state) = self.begin_edit()?;
            let result = change(&transaction, state)?;
            transaction.commit()?;
            Ok(result)
        })
    }

    /// Changes the attributes that users see.
    pub fn update_attributes(&self, change: impl FnOnce(&mut Object)) -> Result<()> {
        self.edit(|transaction, state| {
            let (hidden, mut attributes) = state.attributes();
            change(&mut attributes);
            if let Some(name) = attributes.keys().find(|name| hidden.contains_key(*name)) {
                bail!(Value, "{name} is part of its encoding; open it undecoded to change that");
            }
            attributes.extend(hidden);
            cf::attributes::spell_fill_as_xarray(&mut attributes, state.meta.dtype);
            let decoded = || Encoding::new(state.meta.dtype, ByteOrder::NATIVE, &attributes);
            let encoding = self.access().decode.then(decoded).transpose()?;
            if let Some(encoding) = encoding.filter(|encoding| encoding.dtype != self.dtype) {
                if !state.encoding.is_identity() {
                    bail!(
                        Value,
                        "these attributes would make it {}; open it undecoded",
                        encoding.dtype
                    );
                }
                // Whoever labels numbers as times or as packed goes on working with the numbers.
                self.decode.store(false, Ordering::Relaxed);
            }
            let meta = state.meta.with("attributes", attributes.into())?;
            transaction.put(&self.place.prefix, V3, json::checked_document(&meta.document)?);
            Ok(())
        })
    }
}

/// Gives the array at `prefix` a new epoch, after which its views are an error to use.
pub fn advance_epoch(transaction: &Transaction, prefix: &str) {
    let epoch = json!({"epoch": format!("{:016x}", crate::random())});
    transaction.put(prefix, EPOCH, epoch.to_string().into_bytes());
}
