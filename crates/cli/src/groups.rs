//! What `--by` makes of the axes that are reduced.

use std::path::Path;

use nthdim::math::select;
use nthdim::store::{self, Access};
use nthdim::{Array, Civil, Over, Result, Side, compute_within_budget};
use nthdim_core::{bail, error};

use crate::arguments::AxisArgs;
use crate::coordinate::Coordinate;
use crate::input::InputArray;
use crate::output::Labelled;

const SEASONS: [&str; 4] = ["DJF", "MAM", "JJA", "SON"];

/// The groups of a statistic.
struct Groups {
    /// The name of their axis.
    dim: String,
    /// What each stands for.
    coordinate: Coordinate,
    count: usize,
    /// The group of each position of the reduced axes.
    labels: Array,
}

/// The lanes of the input that a statistic is taken over.
pub struct Lanes {
    axes: Vec<isize>,
    groups: Option<Groups>,
    window: Option<usize>,
}

impl Lanes {
    pub fn new(source: &InputArray, arguments: &AxisArgs) -> Result<Self> {
        let mut axes = source.axes(&arguments.axis)?;
        let Some(by) = &arguments.by else { return Ok(Self { axes, groups: None, window: None }) };
        let (values, along) = match calendar_field(by) {
            Some(field) if !source.has_variable(by)? => of_dates(source, &axes, by, field)?,
            _ => of_variable(source, by)?,
        };
        if arguments.axis.is_empty() {
            axes.clone_from(&along);
        } else if let Some(&kept) = along.iter().find(|axis| !axes.contains(axis)) {
            bail!(
                Value,
                "--by {by} lies along {}, which --axis leaves out",
                source.axis_name(kept as usize)
            );
        }
        // The labels have the axes of the groups first, and repeat along the others.
        axes.retain(|axis| !along.contains(axis));
        let new_axes =
            Vec::from_iter((along.len()..along.len() + axes.len()).map(|axis| axis as isize));
        axes.splice(0..0, along);
        let shape = Vec::from_iter(axes.iter().map(|&axis| source.array.shape()[axis as usize]));

        let distinct = compute_within_budget("--by", &[&values.unique()?])?.swap_remove(0);
        let count = distinct.equal(&distinct)?.count_nonzero(..)?.item::<i64>()? as usize;
        let distinct = distinct.window(&[0], &[count])?;
        let labels =
            select(values.equal(&values)?, distinct.searchsorted(&values, Side::Left)?, -1i64)?;
        let coordinate = match by.as_str() {
            "season" if !source.has_variable(by)? => Coordinate::Words(
                distinct
                    .to_vec::<i64>()?
                    .iter()
                    .map(|&season| SEASONS[season as usize].into())
                    .collect(),
            ),
            _ => Coordinate::Numbers(distinct),
        };
        let dim = Path::new(by).file_stem().unwrap_or_default().to_string_lossy().into();
        let labels = labels.expand_dims(&new_axes)?.broadcast_to(&shape)?;
        Ok(Self {
            axes,
            groups: Some(Groups { dim, coordinate, count, labels }),
            window: arguments.window,
        })
    }

    /// These lanes of `x`, which has the shape of the input. Missing values are skipped.
    pub fn of<'a>(&'a self, x: &'a Array) -> Over<'a> {
        let groups = self.groups.as_ref();
        let over = x.over(Some(&self.axes[..])).skip_nan(true).window(self.window);
        over.by(groups.map(|groups| &groups.labels)).groups(groups.map(|groups| groups.count))
    }

    /// `values`, which end with the axes of a statistic of each lane, with the names of those axes.
    pub fn labelled(&self, source: &InputArray, values: Array) -> Labelled {
        let mut result = source.reduced(values, &self.axes);
        if let Some(groups) = &self.groups {
            result.prepend(&groups.dim, Some(groups.coordinate.clone()));
        }
        result
    }
}

/// A number of a date and its day of the year.
type Field = fn(Civil, u16) -> i64;

fn calendar_field(name: &str) -> Option<Field> {
    Some(match name {
        "year" => |date, _| date.year as i64,
        "season" => |date, _| (date.month % 12 / 3).into(),
        "month" => |date, _| date.month.into(),
        "dayofyear" => |_, day| day.into(),
        _ => return None,
    })
}

/// A field of the dates along the first of `axes` that has dates, and that axis.
fn of_dates(
    source: &InputArray,
    axes: &[isize],
    by: &str,
    field: Field,
) -> Result<(Array, Vec<isize>)> {
    for &axis in axes {
        if let Some(Coordinate::Dates(dates)) = source.coordinate(axis as usize)? {
            let fields: Option<Vec<i64>> =
                dates.iter().map(|date| date.map(|(date, day)| field(date, day))).collect();
            let fields = fields.ok_or_else(|| {
                error!(Value, "--by {by}: a date of {} is missing", source.axis_name(axis as usize))
            })?;
            return Ok((fields.into(), vec![axis]));
        }
    }
    bail!(Value, "--by {by} needs a reduced axis whose coordinate has dates")
}

/// The values of the variable beside the input that is named `by`, or else of the array at that path, and
/// the axes of the input that it lies along.
fn of_variable(source: &InputArray, by: &str) -> Result<(Array, Vec<isize>)> {
    let member = match &source.group {
        Some(group) if source.has_variable(by)? => group.get(by)?,
        _ => store::open(Path::new(by), Access::READ).map_err(|cause| {
            error!(
                Value,
                "--by must be month, season, year, dayofyear, a variable or a path: {cause}"
            )
        })?,
    };
    let values = Array::try_from(member)?;
    let dims = values.as_stored().map(|stored| stored.dims()).transpose()?.unwrap_or_default();
    let rank = source.dims.len();
    // Axes without names match the last ones of the input.
    let find = |(own, dim): (usize, &Option<String>)| match dim
        .as_ref()
        .filter(|_| source.dims.iter().any(Option::is_some))
    {
        Some(_) => source.dims.iter().position(|other| other == dim),
        None => (own + rank).checked_sub(dims.len()),
    };
    let along: Option<Vec<usize>> = dims.iter().enumerate().map(find).collect();
    let fits = |along: &Vec<usize>| {
        !along.is_empty()
            && along.iter().zip(values.shape()).all(|(&axis, &len)| source.whole_shape[axis] == len)
    };
    let along = along
        .filter(fits)
        .ok_or_else(|| error!(Value, "--by {by} does not lie along axes of the input"))?;
    let names = Vec::from_iter(along.iter().map(|&axis| source.axis_name(axis)));
    Ok((source.select_from(values, &names)?, along.iter().map(|&axis| axis as isize).collect()))
}
