//! A variable beside the member of a group that has its name.

use nthdim_core::{Dense, Result, bail};
use nthdim_store::attributes::{PACKING, TIME};
use nthdim_store::{Axis, Times};

use super::{Contents, Variable};
use crate::Array;
use crate::store::{Attributes, Group, Mode, Stored, Text, write};

/// The values of a variable, with their axes in the order of the member's.
pub enum Aligned {
    Numbers(Array),
    Times(Times),
    Text(Text),
}

pub struct Pair<'a> {
    group: &'a Group,
    pub variable: &'a Variable,
    /// The attributes that say what the variable's values mean.
    description: Attributes,
    /// The variable's dims and shape, in the member's order.
    pub dims: Vec<&'a str>,
    shape: Vec<usize>,
    pub values: Aligned,
}

/// Times and labels are compared and converted whole, so they must fit the memory budget.
fn loaded(array: &Array) -> Result<Dense> {
    Ok(array.compute_within_budget("comparing times or labels")?.dense()?.into_owned())
}

impl<'a> Pair<'a> {
    /// `axes` are those of the member.
    pub fn new(
        group: &'a Group,
        variable: &'a Variable,
        description: Attributes,
        axes: &[Axis],
    ) -> Result<Self> {
        let given = variable.dims()?;
        let mut held = Vec::from_iter(axes.iter().map(|axis| axis.dim.as_deref().unwrap_or("?")));
        if matches!(variable.contents, Contents::Text(_)) && held.len() == given.len() + 1 {
            // The member may spell its words letter by letter.
            held.pop();
        }
        let mut order = Vec::new();
        for dim in &held {
            order.extend((0..given.len()).find(|i| given[*i] == *dim && !order.contains(i)));
        }
        if order.len() != held.len() || order.len() != given.len() {
            let (name, held, given) = (&variable.name, held.join(", "), given.join(", "));
            bail!(Value, "{name} has the dims ({held}) in the store, and ({given}) here");
        }
        let values = match &variable.contents {
            Contents::Text(text) => Aligned::Text(text.permuted(&order)),
            Contents::Numbers(array, _) => {
                let axes = Vec::from_iter(order.iter().map(|&axis| axis as isize));
                let array = array.permute_dims(&axes)?;
                match Times::are_meant(array.dtype(), &description) {
                    true => Aligned::Times(Times::from_values(&loaded(&array)?, &description)?),
                    false => Aligned::Numbers(array),
                }
            }
        };
        Ok(Self {
            group,
            variable,
            description,
            dims: order.iter().map(|&axis| given[axis]).collect(),
            shape: order.iter().map(|&axis| variable.shape()[axis]).collect(),
            values,
        })
    }

    pub fn name(&self) -> &'a str {
        &self.variable.name
    }

    /// Whether it holds the labels of the dimension that it is named after.
    pub fn is_index(&self) -> bool {
        self.dims == [self.name()]
    }

    fn member(&self) -> Result<Stored> {
        let Contents::Numbers(array, _) = &self.variable.contents else {
            bail!(Type, "{} is text", self.name());
        };
        self.group.open_for(self.name(), array.dtype(), &self.description)
    }

    /// The first row-major position of the member from which it holds all the values in a row.
    pub fn find(&self) -> Result<Option<usize>> {
        let len: usize = self.shape.iter().product();
        let search = |held: usize, is_equal: &dyn Fn(usize, usize) -> bool| {
            (0..=held.checked_sub(len)?).find(|start| (0..len).all(|i| is_equal(i, start + i)))
        };
        Ok(match &self.values {
            Aligned::Text(given) => {
                let held = self.group.text(self.name())?;
                let held = if held.shape.len() > self.shape.len() { held.joined() } else { held };
                search(held.values.len(), &|i, j| given.values[i] == held.values[j])
            }
            Aligned::Times(given) => {
                let member = self.member()?;
                let held = member.times()?;
                given.check_alike(&held).map_err(|error| error.within(self.name()))?;
                search(member.shape().iter().product(), &|i, j| given.matches(i, &held, j))
            }
            Aligned::Numbers(given) => {
                let member = self.member()?;
                let given = Array::from(member.round_trip(&loaded(given)?)?).ravel()?;
                let held = Array::from(loaded(&member.into())?).ravel()?;
                let start = if len == 0 || len == held.size() {
                    Some(0)
                } else {
                    let is_first = held.equal(&given.index(crate::s![0])?)?.to_vec::<bool>()?;
                    is_first.iter().position(|&is_first| is_first)
                };
                let Some(start) = start else { return Ok(None) };
                let run = held.index(crate::s![start as isize..(start + len) as isize])?;
                run.array_equal(&given, true)?.then_some(start)
            }
        })
    }

    /// Writes the values from `start` on. The member grows along the axis `growing`, if any.
    pub fn write(&self, start: &[usize], growing: Option<usize>) -> Result<()> {
        let (member, values) = match &self.values {
            Aligned::Text(text) => return self.write_text(start, text),
            Aligned::Numbers(array) => (self.member()?, array.clone()),
            Aligned::Times(times) => {
                let member = self.member()?;
                let values = member.values_of(times)?.into();
                (member, values)
            }
        };
        match growing {
            Some(axis) => write::insert(&member, None, &values, axis as isize).map(drop),
            None => write::assign(&member.select(|view| view.window(start, &self.shape))?, &values),
        }
    }

    fn write_text(&self, start: &[usize], text: &Text) -> Result<()> {
        let mut held = self.group.text(self.name())?;
        if held.shape.len() > self.shape.len() {
            held = held.joined();
        }
        if held.shape.len() != self.shape.len() {
            bail!(Value, "{} has more dims in the store than here", self.name());
        }
        held.write(start, text).map_err(|error| error.within(self.name()))?;
        self.group.save_text(self.name(), &held, Mode::Replace)
    }

    /// Gives the member those attributes of the variable that do not change what its numbers mean.
    pub fn update_attrs(&self) -> Result<()> {
        if matches!(self.values, Aligned::Text(_)) {
            return Ok(());
        }
        let mut attrs = self.variable.attrs();
        attrs.retain(|name, _| !PACKING.contains(&name.as_str()) && !TIME.contains(&name.as_str()));
        self.member()?.update_attrs(|all| all.extend(attrs))
    }
}
