//! What each command computes.

use clap::ValueEnum;
use nthdim::store::{self, Member};
use nthdim::{Along, Array, DType, Kind, Options, Quantiles, Result, graph};
use nthdim_core::bail;
use nthdim_core::shape::Tuple;

use crate::arguments::{Arguments, Command, OutputArgs, Summary};
use crate::input::InputArray;
use crate::output::{Labelled, Relation, table};
use crate::{histogram, info};

/// How many values `top` gives unless it is told.
const DEFAULT_K: usize = 10;

/// Does the work, and returns what is to be printed.
pub fn execute(arguments: Arguments) -> Result<String> {
    let options = Options::default().threads(arguments.threads)?.memory(arguments.memory)?;
    options.spill_dir(arguments.spill_dir.as_deref())?.scope(|| run(arguments.command))
}

fn run(command: Command) -> Result<String> {
    match command {
        Command::Info { input } => info::describe(&input.open()?),
        Command::Convert { input, target, output, layout } => {
            let output = OutputArgs { path: target.or(output), layout };
            if let (Member::Group(group), Some(path)) = (input.open()?, &output.path) {
                store::save_group(path, &group, &output.layout.settings())?;
                return Ok(String::new());
            }
            let source = InputArray::open(&input, &output)?;
            source.unchanged().deliver(&source, &output)
        }
        Command::Stats { input, stat, axes, output } => {
            let source = InputArray::open(&input, &output)?;
            stats(&source, stat, &source.axes(&axes.axis)?, &output)
        }
        Command::Quantile { input, q, method, axes, output } => {
            let source = InputArray::open(&input, &output)?;
            let axes = source.axes(&axes.axis)?;
            let fractions = if let [q] = q[..] { Array::from(q) } else { q.clone().into() };
            let quantiles = Quantiles::from(fractions.clone()).method(method);
            let mut result =
                source.reduced(source.array.nanquantile(quantiles, Some(&axes[..]))?, &axes);
            if q.len() > 1 {
                result.dims.insert(0, Some("quantile".into()));
                result.coordinate = Some(fractions);
            }
            result.deliver(&source, &output)
        }
        Command::Sort { input, axis, descending, output } => {
            let source = InputArray::open(&input, &output)?;
            let axis = source.axes(&[axis])?[0];
            let sorted = source.array.sorted(Along::from(axis).descending(descending))?;
            source.ranked(sorted, Some(axis)).deliver(&source, &output)
        }
        Command::Top { input, k, axis, smallest, indices, output } => {
            let source = InputArray::open(&input, &output)?;
            let axis = axis.map(|axis| source.axes(&[axis])).transpose()?.map(|axes| axes[0]);
            let len = axis.map_or(source.array.size(), |axis| source.array.shape()[axis as usize]);
            let k = k.unwrap_or(len.min(DEFAULT_K));
            let select = if smallest { Array::bottom_k } else { Array::top_k };
            let (values, positions) = select(&source.array, k, axis)?;
            if indices {
                Labelled { relation: Relation::OtherUnits, ..source.ranked(positions, axis) }
                    .deliver(&source, &output)
            } else if values.ndim() == 1 && output.path.is_none() {
                located(&values, &positions, source.array.shape())
            } else {
                source.ranked(values, axis).deliver(&source, &output)
            }
        }
    }
}

fn is_present(values: &Array) -> Result<Array> {
    values.equal(values)
}

/// A line for each value that is not missing, with its coordinates.
fn located(values: &Array, positions: &Array, shape: &[usize]) -> Result<String> {
    let both = graph::compute(&[values, positions])?;
    let values = &both[0];
    let positions = &both[1];
    let mut rows = Vec::new();
    let present = is_present(values)?.to_vec::<bool>()?;
    let places = positions.unravel_index(shape)?;
    for (rank, value) in values.unstack(0)?.iter().enumerate().filter(|(rank, _)| present[*rank]) {
        let place =
            places.iter().map(|axis| axis.get::<i64>(&[rank])).collect::<Result<Vec<_>>>()?;
        rows.push(vec![value.to_text()?, format!("at {}", Tuple(&place))]);
    }
    Ok(table(&rows))
}

fn stats(
    source: &InputArray,
    mut wanted: Vec<Summary>,
    axes: &[isize],
    output: &OutputArgs,
) -> Result<String> {
    let x = &source.array;
    let over = Some(axes);
    let is_summary = wanted.is_empty();
    let is_time = x.dtype().time_unit().is_some();
    if is_summary {
        wanted.extend(Summary::value_variants());
        wanted.retain(|&each| !is_time || !matches!(each, Summary::Mean | Summary::Std));
    }
    let compute = |statistic: &Summary| match statistic {
        Summary::Count => is_present(x)?.count_nonzero(over),
        Summary::Missing => x.not_equal(x)?.count_nonzero(over),
        Summary::Min => x.nanmin(over),
        Summary::Max => x.nanmax(over),
        Summary::Mean => x.nanmean(over),
        Summary::Std => x.nanstd(over, 0.0),
        Summary::Median => x.nanmedian(over),
    };
    let results = wanted.iter().map(compute).collect::<Result<Vec<_>>>()?;
    if output.path.is_some() {
        return save_stats(source, &wanted, results, axes, output);
    }
    let results = graph::persist(&Vec::from_iter(&results))?;
    let is_short = results[0].ndim() == 0;
    let entry = |(statistic, result): (&Summary, &Array)| match result.values_to_text()? {
        text if is_short => Ok(format!("{:9}{text}\n", statistic.name())),
        text => Ok(format!("{}\n{text}\n", statistic.name())),
    };
    let text = wanted.iter().zip(&results).map(entry).collect::<Result<String>>()?;
    let found =
        |statistic| wanted.iter().position(|&each| each == statistic).map(|at| &results[at]);
    match (found(Summary::Min), found(Summary::Max)) {
        (Some(least), Some(most)) if is_summary && is_short => {
            Ok(text + &histogram::draw(x, [least, most])?)
        }
        _ => Ok(text),
    }
}

/// Saves one statistic as it is, or several along a new first axis.
fn save_stats(
    source: &InputArray,
    wanted: &[Summary],
    mut results: Vec<Array>,
    axes: &[isize],
    output: &OutputArgs,
) -> Result<String> {
    let dtype = source.array.dtype();
    if let [statistic] = wanted[..] {
        let relation = match statistic {
            Summary::Count | Summary::Missing => Relation::OtherUnits,
            _ => Relation::SameUnits,
        };
        return Labelled { relation, ..source.reduced(results.remove(0), axes) }
            .deliver(source, output);
    }
    if dtype.time_unit().is_some() || dtype.kind() == Kind::Complex {
        bail!(Value, "the statistics of {dtype} do not fit in one array; choose one with --stat");
    }
    let floats =
        results.iter().map(|result| result.astype(DType::F64)).collect::<Result<Vec<_>>>()?;
    let mut result = source.reduced(Array::stack(&Vec::from_iter(&floats), 0)?, axes);
    result.dims.insert(0, Some("statistic".into()));
    let names: Vec<_> = wanted.iter().map(|statistic| statistic.name()).collect();
    result.attrs.insert("statistics".into(), names.into());
    Labelled { relation: Relation::OtherUnits, ..result }.deliver(source, output)
}
