//! Saving variables whose axes have names as one group, in one commit.

mod pair;
mod update;

use std::collections::BTreeMap;
use std::path::Path;

use nthdim_core::{Result, bail};

use super::write::within_budget;
use super::{
    Attributes, FileFormat, Group, Mode, Settings, Text, create_group_with, label, update_group,
};
use crate::{Array, graph};

/// The contents of a group.
#[derive(Clone, Debug, Default)]
pub struct Dataset {
    /// Its arrays.
    pub variables: Vec<Variable>,
    /// Its attributes.
    pub attrs: Attributes,
    /// The groups in it, by name.
    pub children: Vec<(String, Dataset)>,
}

/// An array of a [`Dataset`].
#[derive(Clone, Debug)]
pub struct Variable {
    /// Its name in the group.
    pub name: String,
    /// Whether it labels the cells of other variables.
    pub is_coordinate: bool,
    /// What it holds.
    pub contents: Contents,
}

/// What a [`Variable`] holds.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant)]
pub enum Contents {
    /// Values, with their dims and attributes. The rest of the settings apply if it is new.
    Numbers(Array, Settings),
    /// Strings.
    Text(Text),
}

/// Where a [`Dataset`] goes in its group. Members that are there keep their packing and calendar,
/// except with [`Placement::Replace`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    /// The group must be new or empty.
    New,
    /// It replaces the members, and the group may have no others.
    Replace,
    /// It adds variables, and overwrites the values of those that are there.
    Add,
    /// It goes after the end of this dimension.
    Append(String),
    /// It overwrites these parts of these dimensions.
    Region(BTreeMap<String, DimRange>),
}

/// A part of a dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DimRange {
    /// Where the group has the dataset's labels.
    ByLabels,
    /// These positions, which count from the end if they are negative.
    #[allow(missing_docs)]
    Slice { start: Option<isize>, stop: Option<isize> },
}

/// Writes `dataset` to the group at `path` as one commit, and returns the group.
pub fn save_dataset(
    path: &Path,
    dataset: &Dataset,
    placement: &Placement,
    single_file: Option<bool>,
) -> Result<Group> {
    if FileFormat::of_target(path).is_some() {
        let mode = match placement {
            Placement::New => Mode::New,
            Placement::Replace => Mode::Replace,
            _ => bail!(
                Value,
                "{}: a NetCDF, TIFF or FITS file is only ever written whole",
                label(path)
            ),
        };
        return within_budget(|| {
            create_group_with(path, mode, None, &|group| dataset.write(group, Mode::New))
        });
    }
    update_group(path, single_file, &|group| match placement {
        Placement::New => dataset.write(group, Mode::New),
        Placement::Replace => dataset.write(group, Mode::Replace),
        _ => update::update(group, dataset, placement),
    })
}

impl Dataset {
    fn write(&self, group: &Group, mode: Mode) -> Result<()> {
        let mut others = group.names()?;
        if mode == Mode::New && !(others.is_empty() && group.attrs()?.is_empty()) {
            bail!(Exists, "it exists already");
        }
        others.retain(|name| self.variable(name).is_none() && self.child(name).is_none());
        if !others.is_empty() {
            bail!(Exists, "it also holds {}, which saving never deletes", others.join(", "));
        }
        for variable in self.sharing_passes()? {
            variable.save(group, mode)?;
        }
        for (name, child) in &self.children {
            child.write(&group.require_group(name)?, mode).map_err(|error| error.within(name))?;
        }
        group.update_attrs(|all| all.clone_from(&self.attrs))
    }

    fn variable(&self, name: &str) -> Option<&Variable> {
        self.variables.iter().find(|variable| variable.name == name)
    }

    fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|(own, _)| own == name).map(|(_, child)| child)
    }

    /// The variables, with the small deferred ones computed together.
    fn sharing_passes(&self) -> Result<Vec<Variable>> {
        let mut variables = self.variables.clone();
        let arrays = variables.iter_mut().filter_map(|variable| match &mut variable.contents {
            Contents::Numbers(array, _) => Some(array),
            Contents::Text(_) => None,
        });
        let arrays = Vec::from_iter(arrays);
        let shared = graph::share_passes(&Vec::from_iter(arrays.iter().map(|array| &**array)))?;
        for (array, shared) in arrays.into_iter().zip(shared) {
            *array = shared;
        }
        Ok(variables)
    }
}

impl Variable {
    fn save(&self, group: &Group, mode: Mode) -> Result<()> {
        match &self.contents {
            Contents::Numbers(array, settings) => {
                array.save_in(group, &self.name, &Settings { mode, ..settings.clone() }).map(drop)
            }
            Contents::Text(text) => group.save_text(&self.name, text, mode),
        }
    }

    fn shape(&self) -> &[usize] {
        match &self.contents {
            Contents::Numbers(array, _) => array.shape(),
            Contents::Text(text) => &text.shape,
        }
    }

    fn dims(&self) -> Result<Vec<&str>> {
        let dims = match &self.contents {
            Contents::Numbers(_, settings) => settings.dims.as_deref().unwrap_or_default(),
            Contents::Text(text) => &text.dims,
        };
        let dims = Vec::from_iter(dims.iter().flatten().map(String::as_str));
        if dims.len() != self.shape().len() {
            bail!(Value, "each axis of {} needs a name", self.name);
        }
        Ok(dims)
    }

    fn attrs(&self) -> Attributes {
        match &self.contents {
            Contents::Numbers(_, settings) => settings.attrs.clone().unwrap_or_default(),
            Contents::Text(text) => text.attrs.clone(),
        }
    }
}
