//! Names of axes, and results that carry them to the screen or to a store.

use std::path::Path;

use nthdim::store::attributes::{self, IN_PACKED_UNITS, PACKING};
use nthdim::store::{self, Access, Attributes, Axis, Group, Member, Mode, Settings};
use nthdim::{Array, Result};
use nthdim_core::{bail, error, shape};

use crate::arguments::{Input, Output};
use crate::companions::{self, Companion, Contents};

/// Attributes that speak of the values or axes of an array, and are false of a result.
const OUTDATED: [&str; 4] = ["actual_range", "bounds", "climatology", "_nthdim"];
/// Attributes that say where cells are, and hold for a result in any units.
const LOCATING: [&str; 2] = ["coordinates", "grid_mapping"];

/// Rows in aligned columns.
pub fn table(rows: &[Vec<String>]) -> String {
    let widest =
        |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max();
    let widths: Vec<_> = (0..).map_while(widest).collect();
    let cell = |(text, width): (&String, &usize)| format!("{text:width$}  ");
    rows.iter().map(|row| row.iter().zip(&widths).map(cell).collect::<String>() + "\n").collect()
}

/// The array that a command computes on.
pub struct Source {
    pub array: Array,
    dims: Vec<Option<String>>,
    attrs: Attributes,
    /// The attributes by which it is unpacked.
    packing: Attributes,
    /// Where its coordinates are.
    group: Option<Group>,
}

impl Source {
    pub fn open(input: &Input, output: &Output) -> Result<Self> {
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
    fn attrs_for(&self, relation: Relation) -> Attributes {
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

/// What a result has to do with the values of its source.
#[derive(Clone, Copy, PartialEq)]
pub enum Relation {
    Copy,
    SameUnits,
    /// It holds counts or positions, for example.
    OtherUnits,
}

/// A result, with the names of its axes.
pub struct Labelled {
    pub values: Array,
    pub dims: Vec<Option<String>>,
    /// The labels of the first axis, if that is a new one.
    pub coordinate: Option<Array>,
    pub attrs: Attributes,
    pub relation: Relation,
}

impl Labelled {
    /// Writes it, or returns its text.
    pub fn deliver(mut self, source: &Source, output: &Output) -> Result<String> {
        let Some(path) = &output.path else { return self.text() };
        self.attrs.extend(source.attrs_for(self.relation));
        let settings = output.layout.settings();
        match path.parent().filter(|parent| parent.extension().is_some_and(|end| end == "zarr")) {
            Some(parent) if !is_npy(path) => self.save_in_group(source, parent, path, settings)?,
            _ => self.save(path, settings)?,
        }
        Ok(String::new())
    }

    fn text(&self) -> Result<String> {
        let values = nthdim::graph::persist(&[&self.values])?.swap_remove(0);
        let (Some(labels), 1) = (&self.coordinate, values.ndim()) else {
            return values.values_to_text();
        };
        let row = |(label, value): (Array, Array)| Ok(vec![label.to_text()?, value.to_text()?]);
        let rows = labels.unstack(0)?.into_iter().zip(values.compute()?.unstack(0)?).map(row);
        Ok(table(&rows.collect::<Result<Vec<_>>>()?))
    }

    fn save(mut self, path: &Path, mut settings: Settings) -> Result<()> {
        if self.relation != Relation::Copy {
            companions::unlink(&mut self.attrs);
        }
        if !is_npy(path) {
            let is_named = self.dims.is_empty() || self.dims.iter().any(Option::is_some);
            (settings.dims, settings.attrs) = (is_named.then_some(self.dims), Some(self.attrs));
        }
        self.values.save(path, &settings).map(drop)
    }

    /// Writes it with its coordinates, as one commit.
    fn save_in_group(
        mut self,
        source: &Source,
        parent: &Path,
        path: &Path,
        settings: Settings,
    ) -> Result<()> {
        for (axis, dim) in self.dims.iter_mut().enumerate() {
            dim.get_or_insert_with(|| format!("dim_{axis}"));
        }
        let kept = self.dims.iter().filter(|dim| source.dims.contains(dim));
        let kept = Vec::from_iter(kept.flatten().map(String::as_str));
        let mut companions = companions::gather(source.group.as_ref(), &kept, &mut self.attrs)?;
        if let (Some(labels), Some(Some(name))) = (&self.coordinate, self.dims.first()) {
            let named = Settings { dims: Some(vec![Some(name.clone())]), ..Settings::default() };
            let contents = Contents::Numbers(labels.save_in_memory(&named)?);
            companions.push(Companion { name: name.clone(), contents, attrs: Attributes::new() });
        }
        let own_name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let single_file = settings.single_file;
        let settings = Settings { single_file: None, ..settings };
        let add = |group: &Group| {
            let others = axes_in(group, own_name)?;
            let clash = |name: &str| {
                error!(
                    Exists,
                    "its {name} differs from that of this result; write to another group"
                )
            };
            for (dim, &len) in self.dims.iter().flatten().zip(self.values.shape()) {
                if others.iter().any(|other| other.dim.as_ref() == Some(dim) && other.len != len) {
                    return Err(clash(dim));
                }
            }
            for companion in companions.iter().filter(|each| each.name != own_name) {
                if group.contains(&companion.name)? {
                    if companion.is_in(group)? {
                        continue;
                    } else if others.iter().any(|other| other.dim.as_ref() == Some(&companion.name))
                    {
                        return Err(clash(&companion.name));
                    }
                }
                companion.save_in(group, settings.mode)?;
            }
            let (dims, attrs) = (Some(self.dims.clone()), Some(self.attrs.clone()));
            self.values
                .save_in(group, own_name, &Settings { dims, attrs, ..settings.clone() })
                .map(drop)
        };
        store::update_group(parent, single_file, &add).map(drop)
    }
}

fn is_npy(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("npy"))
}

/// The axes of the variables in `group`, other than `except` and the labels of those axes.
fn axes_in(group: &Group, except: &str) -> Result<Vec<Axis>> {
    let mut all = Vec::new();
    for name in group.names()?.into_iter().filter(|name| name != except) {
        let axes = group.axes(&name)?.into_iter().flatten();
        all.extend(axes.filter(|axis| axis.dim.as_ref() != Some(&name)));
    }
    Ok(all)
}
