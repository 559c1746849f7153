//! Making and copying groups.

use std::path::Path;

use nthdim_core::{ErrorKind, Result, bail};
use serde_json::json;

use super::{Contents, Mode, Settings, at_site, make_way, make_zarr};
use crate::backend::place::{Kind, Place};
use crate::zarr::consolidate;
use crate::zarr::meta::{self, Node, V3};
use crate::{Access, Group, Member, Stored, Streamer, Transaction, Values, json};

pub(super) fn group_document(is_root: bool) -> Vec<u8> {
    let mut document =
        json::object(json!({"zarr_format": 3, "node_type": "group", "attributes": {}}));
    if is_root {
        document.insert(consolidate::FIELD.into(), consolidate::empty());
    }
    json::document(&document)
}

/// Creates an empty group, or with [`Mode::Reuse`] opens the one that is there.
pub fn create_group(path: &Path, mode: Mode, single_file: Option<bool>) -> Result<Group> {
    make_group(path, mode, single_file, &|_| Ok(()))
}

/// Opens or creates a group, and runs `change` on it, as one commit.
pub fn update_group(
    path: &Path,
    single_file: Option<bool>,
    change: &dyn Fn(&Group) -> Result<()>,
) -> Result<Group> {
    make_group(path, Mode::Reuse, single_file, change)
}

impl Group {
    /// Stores `values` as the member `name`.
    pub fn save(&self, name: &str, values: Values<'_>, settings: &Settings) -> Result<Stored> {
        self.access.check_writable()?;
        let made = make_zarr(
            &self.place.member(name)?,
            values.dtype(),
            Contents::Values(values),
            settings,
        );
        made.map_err(|error| error.within(name))
    }

    /// Opens the member `name`, which is a group, after creating it if it is not there.
    pub fn require_group(&self, name: &str) -> Result<Self> {
        let transaction = self.transaction()?;
        let place = self.place.member(name)?;
        place.blame(|| put_group(&transaction, &place, Mode::Reuse))?;
        transaction.commit()?;
        Ok(Self { place, access: self.access })
    }
}

/// Copies a group and everything below it to a new one, as one commit.
pub fn save_group(
    path: &Path,
    source: &Group,
    settings: &Settings,
    streamer: Streamer,
) -> Result<Group> {
    if settings.describes_an_array() {
        bail!(
            Value,
            "chunks, blocks, a storage dtype, dims and attributes are for one array, not a group"
        );
    }
    make_group(path, Mode::New, settings.single_file, &|group| {
        copy_members(source, group, settings, streamer)
    })
}

fn copy_members(
    source: &Group,
    target: &Group,
    settings: &Settings,
    streamer: Streamer,
) -> Result<()> {
    let attributes = source.attrs()?;
    target.update_attrs(|target| *target = attributes)?;
    for name in source.names()? {
        // A variable whose packing makes no sense is copied as it is.
        let member = source.get(&name).or_else(|_| source.undecoded().get(&name));
        match member {
            Ok(Member::Array(array)) => {
                target.save(&name, Values::Stored(&array, streamer), settings)?;
            }
            Ok(Member::Group(group)) => {
                copy_members(&group, &target.require_group(&name)?, settings, streamer)?;
            }
            Err(error) if error.kind() == ErrorKind::Type => {
                target.save_text(&name, &source.text(&name)?, Mode::New)?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn put_group(transaction: &Transaction, place: &Place, mode: Mode) -> Result<()> {
    match Node::read(transaction.state(), &place.prefix)? {
        Some(node) if node.is_array => bail!(Exists, "it is an array, not a group"),
        Some(node) if mode == Mode::Reuse => meta::check_writable(node.version),
        Some(_) => bail!(Exists, "it exists already"),
        None => {
            make_way(transaction, place, None)?;
            transaction.put(&place.prefix, V3, group_document(place.prefix.is_empty()));
            Ok(())
        }
    }
}

fn make_group(
    path: &Path,
    mode: Mode,
    single_file: Option<bool>,
    populate: &dyn Fn(&Group) -> Result<()>,
) -> Result<Group> {
    if mode == Mode::Replace {
        bail!(Value, "the mode must be \"w-\" or \"a\": a group is never replaced");
    }
    at_site(path, mode, single_file, |site| {
        let group = Group { place: site.place.clone(), access: Access::WRITE };
        let place = &group.place;
        if place.kind == Kind::Npy {
            bail!(Value, "a .npy file cannot be a group");
        }
        let transaction = place.store.begin()?;
        put_group(&transaction, place, mode)?;
        populate(&group)?;
        transaction.commit()?;
        site.finish()?;
        Ok(group)
    })
}
