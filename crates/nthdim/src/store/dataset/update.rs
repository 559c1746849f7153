//! Adding a dataset to a group that has members already, with axes matched by name.

use std::collections::{BTreeMap, BTreeSet};

use nthdim_core::{Result, bail};
use nthdim_store::Axis;
use nthdim_store::attributes::{self, TIME};

use super::pair::{Aligned, Pair};
use super::{Dataset, DimRange, Placement, Variable};
use crate::store::{Attributes, Group, Mode};

/// A position or a length for each of some dimensions.
type ByDim = BTreeMap<String, usize>;

pub fn update(group: &Group, dataset: &Dataset, placement: &Placement) -> Result<()> {
    let placed = update_node(group, dataset, placement, &ByDim::new())?;
    let named = match placement {
        Placement::Append(dim) => vec![dim],
        Placement::Region(spans) => spans.keys().collect(),
        _ => Vec::new(),
    };
    match named.into_iter().find(|dim| !placed.contains(*dim)) {
        Some(dim) => bail!(Value, "the store and the dataset do not both have a dimension {dim:?}"),
        None => Ok(()),
    }
}

/// What a group holds.
struct Members {
    arrays: BTreeMap<String, Vec<Axis>>,
    groups: Vec<String>,
}

impl Members {
    fn of(group: &Group) -> Result<Self> {
        let mut members = Self { arrays: BTreeMap::new(), groups: Vec::new() };
        for name in group.names()? {
            match group.axes(&name)? {
                Some(axes) => drop(members.arrays.insert(name, axes)),
                None => members.groups.push(name),
            }
        }
        Ok(members)
    }

    /// The arrays that have this dimension, each with its length there.
    fn along<'a>(&'a self, dim: &'a str) -> impl Iterator<Item = (&'a str, usize)> {
        self.arrays.iter().filter_map(move |(name, axes)| {
            Some((&**name, axes.iter().find(|axis| axis.dim.as_deref() == Some(dim))?.len))
        })
    }

    /// The length of a dimension, if any array has it.
    fn length(&self, dim: &str) -> Result<Option<usize>> {
        let Some((first, len)) = self.along(dim).next() else { return Ok(None) };
        if let Some((other, other_len)) = self.along(dim).find(|&(_, other)| other != len) {
            bail!(
                Value,
                "along {dim} its {first} has length {len}, and its {other} has {other_len}"
            );
        }
        Ok(Some(len))
    }
}

/// Updates one group and those below it. `inherited` is where the parent's values start, which
/// holds here too for a dimension without labels. Returns the dimensions that placed any values.
fn update_node(
    group: &Group,
    dataset: &Dataset,
    placement: &Placement,
    inherited: &ByDim,
) -> Result<BTreeSet<String>> {
    let members = Members::of(group)?;
    let variables = dataset.sharing_passes()?;
    let mut pairs = Vec::new();
    let mut new = Vec::new();
    for variable in &variables {
        match members.arrays.get(&variable.name) {
            Some(axes) => {
                pairs.push(Pair::new(group, variable, description(dataset, variable), axes)?)
            }
            None => new.push(variable),
        }
    }
    let starts = starts(&members, &lengths(dataset)?, &pairs, placement, inherited)?;
    for variable in &new {
        let name = &variable.name;
        let is_placed = variable.dims()?.iter().any(|dim| starts.contains_key(*dim));
        if is_placed || matches!(placement, Placement::Region(_)) {
            bail!(Value, "the store has no variable {name}; add it whole, with the mode \"a\"");
        }
    }
    if let Placement::Append(dim) = placement {
        check_all_grow(group, &members, Some(dataset), dim)?;
    }
    write(group, pairs, placement, &starts)?;
    new.iter().try_for_each(|variable| variable.save(group, Mode::New))?;
    if !matches!(placement, Placement::Region(_)) {
        merge_attrs(group, &dataset.attrs)?;
    }

    let mut placed = BTreeSet::from_iter(starts.keys().cloned());
    let inherited = inherited.clone().into_iter().chain(starts).collect();
    for (name, child) in &dataset.children {
        let below = update_node(&group.require_group(name)?, child, placement, &inherited);
        placed.extend(below.map_err(|error| error.within(name))?);
    }
    Ok(placed)
}

/// The attributes of a variable. The bounds of times may leave their units to the coordinate.
fn description(dataset: &Dataset, variable: &Variable) -> Attributes {
    let is_owner = |attrs: &Attributes| attrs.get("bounds").is_some_and(|b| *b == *variable.name);
    let owner = dataset.variables.iter().map(Variable::attrs).find(is_owner).unwrap_or_default();
    attributes::only(&owner, &TIME).into_iter().chain(variable.attrs()).collect()
}

fn lengths(dataset: &Dataset) -> Result<ByDim> {
    let mut lengths = ByDim::new();
    for variable in &dataset.variables {
        for (dim, &len) in variable.dims()?.into_iter().zip(variable.shape()) {
            if let Some(other) = lengths.insert(dim.into(), len).filter(|&other| other != len) {
                bail!(Value, "the dataset has the lengths {other} and {len} along {dim}");
            }
        }
    }
    Ok(lengths)
}

/// Where the values start along the dimensions that the placement names. Along any other they must
/// be as long as the group's.
fn starts(
    members: &Members,
    lengths: &ByDim,
    pairs: &[Pair<'_>],
    placement: &Placement,
    inherited: &ByDim,
) -> Result<ByDim> {
    let mut starts = ByDim::new();
    for (dim, &len) in lengths {
        let Some(held) = members.length(dim)? else {
            if inherited.get(dim).is_some_and(|&start| start > 0) {
                bail!(Value, "it has no variable along {dim} to write to");
            }
            continue;
        };
        let start = match placement {
            Placement::Append(along) if along == dim => held,
            Placement::Region(spans) if spans.contains_key(dim) => {
                let labels = pairs.iter().find(|pair| pair.is_index() && pair.name() == dim);
                let start = match (spans[dim], labels) {
                    (DimRange::Slice { start, stop }, _) => {
                        slice_start(dim, start, stop, held, len)?
                    }
                    (DimRange::ByLabels, None) => inherited.get(dim).copied().unwrap_or(0),
                    (DimRange::ByLabels, Some(labels)) => match labels.find()? {
                        Some(start) => start,
                        None => {
                            bail!(Value, "the store does not have these labels of {dim} in a row")
                        }
                    },
                };
                if start + len > held {
                    bail!(
                        Value,
                        "{len} steps from {start} on are past the end of {dim}, at {held}"
                    );
                }
                start
            }
            _ if held == len => continue,
            _ => bail!(Value, "{dim} has length {held} in the store, and {len} here"),
        };
        starts.insert(dim.clone(), start);
    }
    Ok(starts)
}

/// Where a slice of a dimension of length `held` starts, if it has `len` positions.
fn slice_start(
    dim: &str,
    start: Option<isize>,
    stop: Option<isize>,
    held: usize,
    len: usize,
) -> Result<usize> {
    let position =
        |at: isize| if at < 0 { held.saturating_add_signed(at) } else { held.min(at as usize) };
    let start = start.map_or(0, position);
    let room = stop.map_or(held, position).saturating_sub(start);
    if room != len {
        bail!(Value, "the region has length {room} along {dim}, and the dataset has {len}");
    }
    Ok(start)
}

/// Refuses an append that would leave an array behind, here or in a group that takes its labels
/// along `dim` from here.
fn check_all_grow(
    group: &Group,
    members: &Members,
    dataset: Option<&Dataset>,
    dim: &str,
) -> Result<()> {
    let is_absent = |name: &&str| dataset.is_none_or(|dataset| dataset.variable(name).is_none());
    let absent = Vec::from_iter(members.along(dim).map(|(name, _)| name).filter(is_absent));
    if !absent.is_empty() {
        bail!(Value, "the dataset lacks {}, which must grow along {dim} too", absent.join(", "));
    }
    if dataset.is_some() && !members.arrays.contains_key(dim) {
        return Ok(());
    }
    for name in &members.groups {
        if dataset.is_some_and(|dataset| dataset.child(name).is_some()) {
            continue;
        }
        let child = group.require_group(name)?;
        let below = Members::of(&child)?;
        if !below.arrays.contains_key(dim) {
            check_all_grow(&child, &below, None, dim).map_err(|error| error.within(name))?;
        }
    }
    Ok(())
}

/// Checks the coordinates that stay as they are, and writes everything else.
fn write(group: &Group, pairs: Vec<Pair<'_>>, placement: &Placement, starts: &ByDim) -> Result<()> {
    let mut changed = Vec::new();
    for pair in pairs {
        let is_placed = pair.dims.iter().any(|dim| starts.contains_key(*dim));
        let is_fixed = match placement {
            Placement::Add => pair.is_index(),
            Placement::Region(_) if is_placed && pair.is_index() => continue,
            _ => !is_placed && (pair.variable.is_coordinate || pair.is_index()),
        };
        if !is_fixed {
            changed.push(pair);
        } else if pair.find()? != Some(0) {
            bail!(Value, "the coordinate {} differs from the store's", pair.name());
        }
    }
    let times = changed.iter().filter_map(|pair| match &pair.values {
        Aligned::Times(times) => Some((pair.name(), times)),
        _ => None,
    });
    group.refine_units(&Vec::from_iter(times))?;
    for pair in &changed {
        let start = Vec::from_iter(pair.dims.iter().map(|dim| *starts.get(*dim).unwrap_or(&0)));
        let growing = match placement {
            Placement::Append(along) => pair.dims.iter().position(|dim| dim == along),
            _ => None,
        };
        pair.write(&start, growing)?;
        if *placement == Placement::Add {
            pair.update_attrs()?;
        }
    }
    Ok(())
}

/// Adds `attrs` to the group's. The names in its `coordinates` stay.
fn merge_attrs(group: &Group, attrs: &Attributes) -> Result<()> {
    let held = group.attrs()?;
    let mut merged = held.clone();
    merged.extend(attrs.clone());
    let lists = [&held, attrs].map(|attrs| attrs.get("coordinates").and_then(|list| list.as_str()));
    if let [Some(old), Some(new)] = lists {
        let names = BTreeSet::from_iter(old.split_whitespace().chain(new.split_whitespace()));
        merged["coordinates"] = Vec::from_iter(names).join(" ").into();
    }
    if merged == held { Ok(()) } else { group.update_attrs(|all| *all = merged) }
}
