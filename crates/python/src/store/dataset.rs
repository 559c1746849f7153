//! Saving what `nthdim._xarray.saving` has made of a dataset.

use std::collections::BTreeMap;
use std::path::PathBuf;

use nthdim::store::{
    self, Access, Contents, Dataset, DimRange, FileFormat, Member, Placement, Text, TextKind,
    Variable,
};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyDict, PySlice};

use super::settings::{attributes_from_python, settings};
use super::{hand_out, wait_with};
use crate::error::raise;
use crate::{ArrayLike, Result};

type Object<'py> = Bound<'py, PyAny>;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct GivenDataset<'py> {
    variables: BTreeMap<String, GivenVariable<'py>>,
    coordinates: Vec<String>,
    attrs: Object<'py>,
    children: BTreeMap<String, GivenDataset<'py>>,
}

#[derive(FromPyObject)]
enum GivenVariable<'py> {
    #[pyo3(from_item_all)]
    Numbers { values: Object<'py>, layout: Bound<'py, PyDict> },
    /// As `_Node.text` gives it.
    #[pyo3(from_item_all)]
    Text {
        strings: Vec<PyBackedBytes>,
        width: Option<usize>,
        shape: Vec<usize>,
        dims: Vec<Option<String>>,
        attrs: Object<'py>,
    },
}

impl GivenDataset<'_> {
    fn converted(self) -> Result<Dataset> {
        let mut dataset =
            Dataset { attrs: attributes_from_python(&self.attrs)?, ..Dataset::default() };
        for (name, given) in self.variables {
            let is_coordinate = self.coordinates.contains(&name);
            dataset.variables.push(Variable { name, is_coordinate, contents: given.converted()? });
        }
        for (name, child) in self.children {
            dataset.children.push((name, child.converted()?));
        }
        Ok(dataset)
    }
}

impl GivenVariable<'_> {
    fn converted(self) -> Result<Contents> {
        Ok(match self {
            Self::Numbers { values, layout } => {
                let array = values.extract::<ArrayLike<'_>>()?.array.into_owned();
                let settings = settings("w-", &array.lengths(), Some(&layout))?;
                Contents::Numbers(array, settings)
            }
            Self::Text { strings, width, shape, dims, attrs } => Contents::Text(Text {
                shape,
                values: strings.iter().map(|string| string.to_vec()).collect(),
                kind: width.map_or(TextKind::Unicode, |width| TextKind::Bytes { width }),
                dims,
                attrs: attributes_from_python(&attrs)?,
            }),
        })
    }
}

fn span(given: &Object<'_>) -> Result<DimRange> {
    if given.extract::<&str>().is_ok_and(|text| text == "auto") {
        return Ok(DimRange::ByLabels);
    }
    let field = |name| given.getattr(name)?.extract::<Option<isize>>();
    if !given.is_instance_of::<PySlice>() || field("step")?.is_some_and(|step| step != 1) {
        raise!(Value, "save: a region is \"auto\" or a slice without a step, not {given}");
    }
    Ok(DimRange::Slice { start: field("start")?, stop: field("stop")? })
}

fn placement(
    mode: Option<&str>,
    append_dim: Option<String>,
    region: Option<BTreeMap<String, Object<'_>>>,
) -> Result<Placement> {
    Ok(match (mode, append_dim, region) {
        (None | Some("w-"), None, None) => Placement::New,
        (Some("w"), None, None) => Placement::Replace,
        (Some("a"), None, None) => Placement::Add,
        (None | Some("a"), Some(dim), None) => Placement::Append(dim),
        (None | Some("a" | "r+"), None, Some(region)) => {
            let spans = region.into_iter().map(|(dim, given)| Ok((dim, span(&given)?)));
            Placement::Region(spans.collect::<Result<_>>()?)
        }
        (_, Some(_), Some(_)) => raise!(Value, "save: give append_dim or region, not both"),
        (Some(mode), None, None) => {
            raise!(Value, "save: the mode must be \"w-\", \"w\" or \"a\", not {mode:?}")
        }
        _ => raise!(Value, "save: with append_dim or region the mode must be \"a\" or left out"),
    })
}

/// Writes `dataset` as one commit, and returns its group.
#[pyfunction]
pub(super) fn _save_dataset<'py>(
    path: PathBuf,
    dataset: GivenDataset<'py>,
    mode: Option<&str>,
    append_dim: Option<String>,
    region: Option<BTreeMap<String, Object<'py>>>,
    single_file: Option<bool>,
    storage_options: Option<&Object<'py>>,
) -> Result<Object<'py>> {
    let py = dataset.attrs.py();
    let placement = placement(mode, append_dim, region)?;
    let dataset = dataset.converted()?;
    let save = || {
        let group = store::save_dataset(&path, &dataset, &placement, single_file)?;
        match FileFormat::of_target(&path) {
            Some(FileFormat::Tiff | FileFormat::Fits) => store::open(&path, Access::READ),
            Some(FileFormat::NetCdf) | None => Ok(Member::Group(group)),
        }
    };
    hand_out(py, wait_with(py, storage_options, save)?)
}
