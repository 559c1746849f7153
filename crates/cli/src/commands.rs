//! What each command computes.

use clap::ValueEnum;
use nthdim::store::{self, Member};
use nthdim::{Along, Array, DType, Kind, Options, Quantiles, Result, graph};
use nthdim_core::bail;
use nthdim_core::shape::Tuple;

use crate::arguments::{Arguments, Command, Output, Statistic};
use crate::output::{Labelled, Relation, Source, table};
use crate::{histogram, info};

/// Does the work, and returns what is to be printed.
pub fn execute(arguments: Arguments) -> Result<String> {
    let options = Options::default().threads(arguments.threads)?.memory(arguments.memory)?;
    options.spill_dir(arguments.spill_dir.as_deref())?.scope(|| run(arguments.command))
}

fn run(command: Command) -> Result<String> {
    match command {
        Command::Info { input } => info::describe(&input.open()?),
        Command::Convert { input, target, output, layout } => {
            let output = Output { path: target.or(output), layout };
            if let (Member::Group(group), Some(path)) = (input.open()?, &output.path) {
                store::save_group(path, &group, &output.layout.settings())?;
                return Ok(String::new());
            }
            let source = Source::open(&input, &output)?;
            source.unchanged().deliver(&source, &output)
        }
        Command::Stats { input, stat, axes, output } => {
            let source = Source::open(&input, &output)?;
            stats(&source, stat, &source.axes(&axes.axis)?, &output)
        }
        Command::Quantile { input, q, method, axes, output } => {
            let source = Source::open(&input, &output)?;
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
            let source = Source::open(&input, &output)?;
            let axis = source.axes(&[axis])?[0];
            let sorted = source.array.sorted(Along::from(axis).descending(descending))?;
            source.ranked(sorted, Some(axis)).deliver(&source, &output)
        }
        Command::Top { input, k, axis, smallest, indices, output } => {
            let source = Source::open(&input, &output)?;
            let axis = axis.map(|axis| source.axes(&[axis])).transpose()?.map(|axes| axes[0]);
            let len = axis.map_or(source.array.size(), |axis| source.array.shape()[axis as usize]);
            let k = k.unwrap_or(len.min(10));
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
    let (values, positions) = (&both[0], &both[1]);
    let (mut rows, present) = (Vec::new(), is_present(values)?.to_vec::<bool>()?);
    let places = positions.unravel_index(shape)?;
    for (rank, value) in values.unstack(0)?.iter().enumerate().filter(|(rank, _)| present[*rank]) {
        let place =
            places.iter().map(|axis| axis.get::<i64>(&[rank])).collect::<Result<Vec<_>>>()?;
        rows.push(vec![value.to_text()?, format!("at {}", Tuple(&place))]);
    }
    Ok(table(&rows))
}

fn stats(
    source: &Source,
    mut wanted: Vec<Statistic>,
    axes: &[isize],
    output: &Output,
) -> Result<String> {
    let (x, over, is_summary) = (&source.array, Some(axes), wanted.is_empty());
    let is_time = x.dtype().time_unit().is_some();
    if is_summary {
        wanted.extend(Statistic::value_variants());
        wanted.retain(|&each| !is_time || !matches!(each, Statistic::Mean | Statistic::Std));
    }
    let compute = |statistic: &Statistic| match statistic {
        Statistic::Count => is_present(x)?.count_nonzero(over),
        Statistic::Missing => x.not_equal(x)?.count_nonzero(over),
        Statistic::Min => x.nanmin(over),
        Statistic::Max => x.nanmax(over),
        Statistic::Mean => x.nanmean(over),
        Statistic::Std => x.nanstd(over, 0.0),
        Statistic::Median => x.nanmedian(over),
    };
    let results = wanted.iter().map(compute).collect::<Result<Vec<_>>>()?;
    let mut results =
        if output.path.is_some() { results } else { graph::persist(&Vec::from_iter(&results))? };
    let names: Vec<_> = wanted.iter().map(|statistic| statistic.name()).collect();
    if output.path.is_none() {
        let is_short = results[0].ndim() == 0;
        let entry = |(name, result): (&String, &Array)| match result.values_to_text()? {
            text if is_short => Ok(format!("{name:9}{text}\n")),
            text => Ok(format!("{name}\n{text}\n")),
        };
        let text = names.iter().zip(&results).map(entry).collect::<Result<String>>()?;
        let found =
            |statistic| wanted.iter().position(|&each| each == statistic).map(|at| &results[at]);
        return match (found(Statistic::Min), found(Statistic::Max)) {
            (Some(least), Some(most)) if is_summary && is_short => {
                Ok(text + &histogram::draw(x, [least, most])?)
            }
            _ => Ok(text),
        };
    }
    if let [statistic] = wanted[..] {
        let relation = match statistic {
            Statistic::Count | Statistic::Missing => Relation::OtherUnits,
            _ => Relation::SameUnits,
        };
        return Labelled { relation, ..source.reduced(results.remove(0), axes) }
            .deliver(source, output);
    }
    if is_time || x.dtype().kind() == Kind::Complex {
        bail!(
            Value,
            "the statistics of {} do not fit in one array; choose one with --stat",
            x.dtype()
        );
    }
    let floats =
        results.iter().map(|result| result.astype(DType::F64)).collect::<Result<Vec<_>>>()?;
    let mut result = source.reduced(Array::stack(&Vec::from_iter(&floats), 0)?, axes);
    result.dims.insert(0, Some("statistic".into()));
    result.attrs.insert("statistics".into(), names.into());
    Labelled { relation: Relation::OtherUnits, ..result }.deliver(source, output)
}
