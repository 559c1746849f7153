//! Saving the variables of a dataset as one group.

use std::path::PathBuf;

use nthdim::store::{self, Group, Member, Mode, Settings, Text};
use nthdim::{Array, Result as Outcome};
use nthdim_core::bail;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::settings::{attributes_from_python, settings};
use super::{hand_out, wait_with};
use crate::{ArrayLike, Result};

type Object<'py> = Bound<'py, PyAny>;
/// Its name, its strings in row-major order, and its shape, dims and attributes.
type Labels<'py> = (String, Vec<String>, Vec<usize>, Vec<Option<String>>, Object<'py>);

/// Writes `arrays` (each a name, an array and its layout) and `labels` as one commit.
///
/// Mode "w" replaces members of these names, and refuses a group that has any other.
#[pyfunction]
pub(super) fn _save_group<'py>(
    path: PathBuf,
    mode: &str,
    arrays: Vec<(String, Object<'py>, Bound<'py, PyDict>)>,
    labels: Vec<Labels<'py>>,
    attrs: Object<'py>,
    single_file: Option<bool>,
    storage_options: Option<&Object<'py>>,
) -> Result<Object<'py>> {
    let py = attrs.py();
    let arrays = arrays.into_iter().map(|(name, x, layout)| {
        let x = x.extract::<ArrayLike<'_>>()?.array.into_owned();
        let settings = settings(mode, x.shape(), Some(&layout))?;
        Ok((name, x, settings))
    });
    let labels = labels.into_iter().map(|(name, values, shape, dims, attrs)| {
        Ok((name, Text { shape, values, dims, attrs: attributes_from_python(&attrs)? }))
    });
    let arrays: Vec<(String, Array, Settings)> = arrays.collect::<Result<_>>()?;
    let labels: Vec<(String, Text)> = labels.collect::<Result<_>>()?;
    let (mode, attrs): (Mode, _) = (mode.parse()?, attributes_from_python(&attrs)?);

    let fill = |group: &Group| -> Outcome<()> {
        let mut others = group.names()?;
        if mode == Mode::New && !(others.is_empty() && group.attrs()?.is_empty()) {
            bail!(Exists, "it exists already");
        }
        let ours = || arrays.iter().map(|each| &each.0).chain(labels.iter().map(|each| &each.0));
        others.retain(|other| ours().all(|name| name != other));
        if !others.is_empty() {
            bail!(Exists, "it also holds {}, which saving never deletes", others.join(", "));
        }
        let shared =
            nthdim::graph::share_passes(&Vec::from_iter(arrays.iter().map(|each| &each.1)))?;
        for ((name, _, settings), x) in arrays.iter().zip(shared) {
            x.save_in(group, name, settings)?;
        }
        labels.iter().try_for_each(|(name, text)| group.save_text(name, text, mode))?;
        group.update_attrs(|all| all.clone_from(&attrs))
    };
    let group = wait_with(py, storage_options, || store::update_group(&path, single_file, &fill))?;
    hand_out(py, Member::Group(group))
}
