//! The variables that a result needs beside it: its coordinates, and what its attributes name.

use nthdim::store::{Attributes, Group, Member, Mode, Settings, Text, Times};
use nthdim::{Array, Civil, DType, ErrorKind, Kind, Result, compute_within_budget};

use crate::input::InputArray;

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

/// Each date with its day of the year, from 1. `None` is missing.
pub type Dates = Vec<Option<(Civil, u16)>>;

pub enum CompanionValues {
    Numbers(Array),
    Text(Text),
}

pub struct Companion {
    pub name: String,
    pub contents: CompanionValues,
    pub dims: Vec<Option<String>>,
    pub attrs: Attributes,
}

impl Companion {
    /// `None` for a member that is not there, or that cannot be read.
    pub fn open(group: &Group, name: &str) -> Result<Option<Self>> {
        if !group.contains(name)? {
            return Ok(None);
        }
        let is_odd =
            |error: &nthdim::Error| matches!(error.kind(), ErrorKind::Type | ErrorKind::Value);
        let (dims, attrs, contents) = match group.get(name) {
            Ok(Member::Array(stored)) if stored.dtype().kind() == Kind::Datetime => {
                // The stored numbers also stand for dates beyond the years of datetime64.
                let Member::Array(stored) = group.undecoded().get(name)? else { return Ok(None) };
                (stored.dims()?, stored.attrs()?, CompanionValues::Numbers(stored.into()))
            }
            Ok(Member::Array(stored)) => {
                (stored.dims()?, stored.attrs()?, CompanionValues::Numbers(stored.into()))
            }
            Ok(Member::Group(_)) => return Ok(None),
            Err(error) if is_odd(&error) => match group.text(name) {
                Ok(text) => (text.dims.clone(), text.attrs.clone(), CompanionValues::Text(text)),
                Err(error) if is_odd(&error) => return Ok(None),
                Err(error) => return Err(error),
            },
            Err(error) => return Err(error),
        };
        Ok(Some(Self { name: name.into(), contents, dims, attrs }))
    }

    /// Its dates with their days of the year, if it holds dates.
    pub fn dates(&self) -> Result<Option<Dates>> {
        match &self.contents {
            CompanionValues::Numbers(values) if Times::are_meant(values.dtype(), &self.attrs) => {
                let values = compute_within_budget(&self.name, &[values])?.swap_remove(0);
                let dense = values.in_memory().expect("it was computed");
                Ok(Times::from_values(dense, &self.attrs)?.dates())
            }
            _ => Ok(None),
        }
    }

    /// The part of it that goes with what `--sel` took of the input.
    pub fn selected(self, source: &InputArray) -> Result<Self> {
        let dims = Vec::from_iter(self.dims.iter().map(|dim| dim.clone().unwrap_or_default()));
        let contents = match self.contents {
            CompanionValues::Numbers(values) => {
                CompanionValues::Numbers(source.select_from(values, &dims)?)
            }
            CompanionValues::Text(text) => {
                let places = Array::arange(DType::I64, 0, text.values.len() as i128, 1)?;
                let shape = Vec::from_iter(text.shape.iter().map(|&len| len as isize));
                let places = source.select_from(places.reshape(&shape)?, &dims)?;
                let values = places
                    .to_vec::<i64>()?
                    .iter()
                    .map(|&place| text.values[place as usize].clone())
                    .collect();
                CompanionValues::Text(Text { shape: places.shape().into(), values, ..text })
            }
        };
        Ok(Self { contents, ..self })
    }

    /// Whether the member of `group` that has its name holds the same values.
    pub fn is_in(&self, group: &Group) -> Result<bool> {
        let Some(held) = Self::open(group, &self.name)? else { return Ok(false) };
        if let (Some(own), Some(other)) = (self.dates()?, held.dates()?) {
            return Ok(own == other);
        }
        match (&self.contents, held.contents) {
            (CompanionValues::Numbers(own), CompanionValues::Numbers(other)) => {
                own.array_equal(&other, true)
            }
            (CompanionValues::Text(own), CompanionValues::Text(other)) => {
                Ok(own.values == other.values)
            }
            _ => Ok(false),
        }
    }

    pub fn save_in(&self, group: &Group, mode: Mode) -> Result<()> {
        let attrs = self.attrs.clone();
        match &self.contents {
            CompanionValues::Numbers(values) => {
                let settings = Settings {
                    mode,
                    dims: self.dims.iter().any(Option::is_some).then(|| self.dims.clone()),
                    attrs: Some(attrs),
                    ..Settings::default()
                };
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
