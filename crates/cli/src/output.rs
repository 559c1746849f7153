//! Printing and saving results, with the names of their axes.

use std::path::Path;

use nthdim::store::{self, Attributes, Axis, Group, Settings};
use nthdim::{Array, Result};
use nthdim_core::error;

use crate::arguments::OutputArgs;
use crate::companions::{self, Companion, CompanionValues};
use crate::input::InputArray;

/// Rows in aligned columns.
pub fn table(rows: &[Vec<String>]) -> String {
    let widest =
        |column: usize| rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max();
    let widths: Vec<_> = (0..).map_while(widest).collect();
    let cell = |(text, width): (&String, &usize)| format!("{text:width$}  ");
    rows.iter().map(|row| row.iter().zip(&widths).map(cell).collect::<String>() + "\n").collect()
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
    pub fn deliver(mut self, source: &InputArray, output: &OutputArgs) -> Result<String> {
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
            settings.dims = is_named.then_some(self.dims);
            settings.attrs = Some(self.attrs);
        }
        self.values.save(path, &settings).map(drop)
    }

    /// Writes it with its coordinates, as one commit.
    fn save_in_group(
        mut self,
        source: &InputArray,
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
            let contents = CompanionValues::Numbers(labels.save_in_memory(&named)?);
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
            let dims = Some(self.dims.clone());
            let attrs = Some(self.attrs.clone());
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
