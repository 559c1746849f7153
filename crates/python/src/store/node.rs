//! What the Python mappings of groups and attributes call.

use nthdim::store::{Attributes, Group, Member, Text, TextKind, attributes};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::pickle::opening;
use super::settings::{attributes_from_python, attributes_to_python};
use super::transaction::Transaction;
use super::{hand_out, tuple, wait};
use crate::Result;
use crate::error::raise;

/// What the mappings of `nthdim._mappings` stand for.
#[pyclass(frozen, module = "nthdim._native", name = "_Node")]
pub(super) struct Node(pub Member);

impl Node {
    fn group(&self) -> Result<&Group> {
        let Member::Group(group) = &self.0 else { raise!(Type, "an array has no members") };
        Ok(group)
    }
}

#[pymethods]
impl Node {
    fn attrs<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let attributes = wait(py, || match &self.0 {
            Member::Array(array) => array.attrs(),
            Member::Group(group) => group.attrs(),
        })?;
        attributes_to_python(py, attributes)
    }

    /// Sets the attributes in `changed`, after dropping those in `removed`, or all for None.
    pub(super) fn update(
        &self,
        changed: &Bound<'_, PyAny>,
        removed: Option<Vec<String>>,
    ) -> Result<()> {
        let (py, changed) = (changed.py(), attributes_from_python(changed)?);
        let change = |all: &mut Attributes| {
            all.retain(|name, _| removed.as_ref().is_some_and(|removed| !removed.contains(name)));
            all.extend(changed);
        };
        wait(py, || match &self.0 {
            Member::Array(array) => array.update_attrs(change),
            Member::Group(group) => group.update_attrs(change),
        })
    }

    fn names(&self, py: Python<'_>) -> Result<Vec<String>> {
        let group = self.group()?;
        wait(py, || group.names())
    }

    fn contains(&self, py: Python<'_>, name: &str) -> Result<bool> {
        let group = self.group()?;
        wait(py, || group.contains(name))
    }

    fn get<'py>(&self, py: Python<'py>, name: &str) -> Result<Bound<'py, PyAny>> {
        let group = self.group()?;
        match wait(py, || group.contains(name)?.then(|| group.get(name)).transpose())? {
            Some(member) => hand_out(py, member),
            None => Err(PyKeyError::new_err(name.to_owned()).into()),
        }
    }

    /// The fields of a member that is text. Its strings are bytes, and `width` is None if they
    /// stand for Unicode.
    fn text<'py>(&self, py: Python<'py>, name: &str) -> Result<Bound<'py, PyDict>> {
        let group = self.group()?;
        let Text { shape, values, kind, dims, attrs } = wait(py, || group.text(name))?;
        let fields = PyDict::new(py);
        fields.set_item("strings", values)?;
        fields.set_item(
            "width",
            if let TextKind::Bytes { width } = kind { Some(width) } else { None },
        )?;
        fields.set_item("shape", tuple(py, &shape)?)?;
        fields.set_item("dims", dims)?;
        fields.set_item("attrs", attributes_to_python(py, attrs)?)?;
        Ok(fields)
    }

    /// The attributes of an array, with those that scale and mask as plain numbers.
    fn plain_attrs<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let Member::Array(array) = &self.0 else { return self.attrs(py) };
        let mut attrs = wait(py, || array.attrs())?;
        attributes::spell_plainly(&mut attrs, array.dtype());
        attributes_to_python(py, attrs)
    }

    /// The same group, whose members give values or else their stored numbers.
    fn with_decoding<'py>(&self, py: Python<'py>, decode: bool) -> Result<Bound<'py, PyAny>> {
        hand_out(py, Member::Group(self.group()?.with_decoding(decode)))
    }

    /// A `pathlib.Path`, or the text of a URL or of what names many files.
    fn path<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let group = self.group()?;
        Ok(match group.storage_options().is_some() || group.path().as_os_str().is_empty() {
            true => group.label().into_bound_py_any(py)?,
            false => group.path().into_bound_py_any(py)?,
        })
    }

    fn reopening<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyTuple>> {
        let group = self.group()?;
        if group.path().as_os_str().is_empty() {
            raise!(Type, "a group of many files cannot be pickled, but its arrays can");
        }
        opening(py, group.path(), group.access(), group.storage_options())
    }

    fn transaction(&self) -> Transaction {
        Transaction::on(self.0.clone())
    }
}
