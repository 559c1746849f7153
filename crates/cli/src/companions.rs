//! The variables that a result needs beside it: its coordinates, and what its attributes name.

use nthdim::store::{Attributes, Group, Member, Mode, Settings, Text};
use nthdim::{Array, ErrorKind, Result};

/// Attributes of the CF conventions that list variables, each of which makes sense alone.
const LISTS: [&str; 2] = ["coordinates", "ancillary_variables"];
/// Those that make sense only with all the variables that they name.
const LINKS: [&str; 10] = [
    "bounds",
    "climatology",
    "grid_mapping",
    "cell_measures",
    "formula_terms",
    "geometry",
    "node_coordinates",
    "node_count",
    "part_node_count",
    "interior_ring",
];

pub enum CompanionValues {
    Numbers(Array),
    Text(Text),
}

pub struct Companion {
    pub name: String,
    pub contents: CompanionValues,
    pub attrs: Attributes,
}

impl Companion {
    /// `None` for a member that is not there, or that cannot be read.
    fn open(group: &Group, name: &str) -> Result<Option<Self>> {
        if !group.contains(name)? {
            return Ok(None);
        }
        let is_odd =
            |error: &nthdim::Error| matches!(error.kind(), ErrorKind::Type | ErrorKind::Value);
        let (attrs, contents) = match group.get(name) {
            Ok(Member::Array(stored)) => (stored.attrs()?, CompanionValues::Numbers(stored.into())),
            Ok(Member::Group(_)) => return Ok(None),
            Err(error) if is_odd(&error) => match group.text(name) {
                Ok(text) => (text.attrs.clone(), CompanionValues::Text(text)),
                Err(error) if is_odd(&error) => return Ok(None),
                Err(error) => return Err(error),
            },
            Err(error) => return Err(error),
        };
        Ok(Some(Self { name: name.into(), contents, attrs }))
    }

    /// Whether the member of `group` that has its name holds the same values.
    pub fn is_in(&self, group: &Group) -> Result<bool> {
        match (&self.contents, Self::open(group, &self.name)?.map(|other| other.contents)) {
            (CompanionValues::Numbers(own), Some(CompanionValues::Numbers(other))) => {
                own.array_equal(&other, true)
            }
            (CompanionValues::Text(own), Some(CompanionValues::Text(other))) => {
                Ok(own.values == other.values)
            }
            _ => Ok(false),
        }
    }

    pub fn save_in(&self, group: &Group, mode: Mode) -> Result<()> {
        let attrs = self.attrs.clone();
        match &self.contents {
            CompanionValues::Numbers(values) => {
                let settings = Settings { mode, attrs: Some(attrs), ..Settings::default() };
                values.save_in(group, &self.name, &settings).map(drop)
            }
            CompanionValues::Text(text) => {
                group.save_text(&self.name, &Text { attrs, ..text.clone() }, mode)
            }
        }
    }
}

/// Drops the attributes that name other variables, for a result that is saved alone.
pub fn unlink(attrs: &mut Attributes) {
    attrs.retain(|name, _| !LISTS.contains(&name.as_str()) && !LINKS.contains(&name.as_str()));
}

/// The members of the source's `group` that go with a result which keeps these `dims`.
///
/// A member that lies along another dimension stays behind, and its name is taken out of `attrs`.
pub fn gather(
    group: Option<&Group>,
    dims: &[&str],
    attrs: &mut Attributes,
) -> Result<Vec<Companion>> {
    let Some(group) = group else {
        unlink(attrs);
        return Ok(Vec::new());
    };
    let mut search = Search { group, dims, found: Vec::new() };
    for dim in dims {
        search.add(dim, false)?;
    }
    search.follow(attrs)?;
    let mut next = 0;
    while let Some(companion) = search.found.get(next) {
        let mut attrs = companion.attrs.clone();
        search.follow(&mut attrs)?;
        search.found[next].attrs = attrs;
        next += 1;
    }
    Ok(search.found)
}

struct Search<'a> {
    group: &'a Group,
    dims: &'a [&'a str],
    found: Vec<Companion>,
}

impl Search<'_> {
    /// Takes the member `name` along if it can be, and says whether it is.
    fn add(&mut self, name: &str, is_bounds: bool) -> Result<bool> {
        if self.found.iter().any(|companion| companion.name == name) {
            return Ok(true);
        }
        let Some(companion) = Companion::open(self.group, name)? else { return Ok(false) };
        let mut axes = self.group.axes(name)?.unwrap_or_default();
        // The last axis of bounds counts corners, and that of spelled words counts letters.
        let is_spelled =
            matches!(&companion.contents, CompanionValues::Text(text) if text.is_spelled());
        if is_bounds || (is_spelled && axes.len() > 1) {
            axes.pop();
        }
        let remains = |dim: &str| self.dims.contains(&dim);
        let fits = axes.iter().all(|axis| axis.dim.as_deref().is_some_and(remains));
        self.found.extend(fits.then_some(companion));
        Ok(fits)
    }

    /// Takes along what `attrs` name, and rewrites them to name nothing else.
    fn follow(&mut self, attrs: &mut Attributes) -> Result<()> {
        for key in LISTS.into_iter().chain(LINKS) {
            let Some(text) = attrs.get(key).and_then(|text| text.as_str()) else { continue };
            let names = names_in(key, text);
            let before = self.found.len();
            let mut taken = Vec::new();
            for &name in &names {
                if self.add(name, matches!(key, "bounds" | "climatology"))? {
                    taken.push(name);
                }
            }
            if taken.len() == names.len() {
                continue;
            }
            if LISTS.contains(&key) && !taken.is_empty() {
                attrs[key] = taken.join(" ").into();
            } else {
                self.found.truncate(before);
                attrs.shift_remove(key);
            }
        }
        Ok(())
    }
}

/// In "area: cell_area" the first word is a role, but in a `grid_mapping` of "crs: x y" it is a name.
fn names_in<'a>(key: &str, text: &'a str) -> Vec<&'a str> {
    let words =
        text.split_whitespace().filter(|word| key == "grid_mapping" || !word.ends_with(':'));
    words.map(|word| word.trim_end_matches(':')).collect()
}
