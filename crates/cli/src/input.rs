//! The array that a command computes on, and what its results take over from it.

use nthdim::store::attributes::{self, IN_PACKED_UNITS, PACKING};
use nthdim::store::{self, Access, Attributes, Group, Member, Mode};
use nthdim::{Array, Result};
use nthdim_core::{bail, error, shape};

use crate::arguments::{InputArgs, OutputArgs};
use crate::output::{Labelled, Relation};

/// Attributes that speak of the values or axes of an array, and are false of a result.
const OUTDATED: [&str; 4] = ["actual_range", "bounds", "climatology", "_nthdim"];
/// Attributes that say where cells are, and hold for a result in any units.
const LOCATING: [&str; 2] = ["coordinates", "grid_mapping"];

/// The array that a command computes on.
pub struct InputArray {
    pub array: Array,
    pub dims: Vec<Option<String>>,
    attrs: Attributes,
    /// The attributes by which it is unpacked.
    packing: Attributes,
    /// Where its coordinates are.
    pub group: Option<Group>,
}

impl InputArray {
    pub fn open(input: &InputArgs, output: &OutputArgs) -> Result<Self> {
        let array = Array::try_from(input.open()?)?;
        let stored = array.as_stored().ok_or_else(|| error!(Value, "the input is not stored"))?;
        if let Some(path) =
            output.path.as_ref().filter(|_| output.layout.settings().mode == Mode::New)
            && store::open(path, Access::READ).is_ok()
        {
            bail!(
                Exists,
                "{}: it exists already; --overwrite replaces an array",
                store::label(path)
            );
        }
        let options = stored.storage_options().cloned().unwrap_or_default();
        let parent = options.scope(|| store::open(stored.path()?.parent()?, Access::READ).ok());
        let group = if let Some(Member::Group(group)) = parent { Some(group) } else { None };
        Ok(Self {
            dims: stored.dims()?,
            attrs: stored.attrs()?,
            packing: stored.packing()?,
            group,
            array,
        })
    }

    /// The positions of the axes with these names or numbers, or of all if there are none.
    pub fn axes(&self, given: &[String]) -> Result<Vec<isize>> {
        let find = |text: &String| match self.dims.iter().position(|dim| dim.as_ref() == Some(text))
        {
            Some(axis) => Ok(axis),
            None => match (text.parse(), Vec::from_iter(self.dims.iter().flatten().cloned())) {
                (Ok(number), _) => shape::axis(number, self.dims.len()),
                (_, names) if names.is_empty() => {
                    bail!(Axis, "the axes have no names; give {text:?} as a number")
                }
                (_, names) => {
                    bail!(Axis, "there is no axis {text:?}; the axes are {}", names.join(", "))
                }
            },
        };
        if given.is_empty() {
            return Ok((0..self.dims.len() as isize).collect());
        }
        given.iter().map(|text| find(text).map(|axis| axis as isize)).collect()
    }

    fn labelled(values: Array, dims: Vec<Option<String>>) -> Labelled {
        Labelled {
            values,
            dims,
            coordinate: None,
            attrs: Attributes::new(),
            relation: Relation::SameUnits,
        }
    }

    /// The array itself, with all its attributes.
    pub fn unchanged(&self) -> Labelled {
        let copy = Self::labelled(self.array.clone(), self.dims.clone());
        Labelled { relation: Relation::Copy, ..copy }
    }

    /// A result that lacks these axes.
    pub fn reduced(&self, values: Array, axes: &[isize]) -> Labelled {
        let kept = (0..).zip(&self.dims).filter(|(axis, _)| !axes.contains(axis));
        Self::labelled(values, kept.map(|(_, dim)| dim.clone()).collect())
    }

    /// A result in which `axis`, or the flattened array, is in order of value.
    pub fn ranked(&self, values: Array, axis: Option<isize>) -> Labelled {
        let mut dims = if axis.is_some() { self.dims.clone() } else { vec![None] };
        if axis.is_none() || self.dims.iter().any(Option::is_some) {
            dims[axis.unwrap_or(0) as usize] = Some("rank".into());
        }
        Self::labelled(values, dims)
    }

    /// The attributes that are true of a result.
    pub fn attrs_for(&self, relation: Relation) -> Attributes {
        let mut attrs = self.attrs.clone();
        let mut outdated = [&OUTDATED[..], &PACKING].concat();
        if attributes::rescales(&self.packing) || self.packing.contains_key("units") {
            outdated.extend(IN_PACKED_UNITS);
        }
        if attributes::rescales(&self.attrs) {
            // The result is of the stored numbers, and these are the units of what they stand for.
            outdated.push("units");
        }
        attrs.retain(|name, _| match relation {
            Relation::Copy => true,
            Relation::SameUnits => !outdated.contains(&name.as_str()),
            Relation::OtherUnits => LOCATING.contains(&name.as_str()),
        });
        attrs
    }
}
