//! A histogram as bars of text.

use nthdim::math::Bins;
use nthdim::{Array, DType, Kind, Result};

const BINS: usize = 16;
/// The cells in the longest bar, each of which can show eighths.
const WIDTH: usize = 48;
const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];

/// A line for each bin from the least value of `x` to the greatest; none unless those are real numbers.
pub fn draw(x: &Array, ends: [&Array; 2]) -> Result<String> {
    let is_whole = x.dtype().is_integer() || x.dtype() == DType::Bool;
    if !is_whole && x.dtype().kind() != Kind::Float {
        return Ok(String::new());
    }
    let [low, high] = ends.map(|end| end.astype(DType::F64)?.item::<f64>());
    let low = low?;
    let high = high?;
    // Whole numbers get bins of whole widths, or some would take in more of them than others.
    let step = if is_whole {
        ((high - low + 1.0) / BINS as f64).ceil()
    } else {
        (high - low) / BINS as f64
    };
    if !step.is_finite() || low + step == low || high + step == high {
        return Ok(String::new());
    }
    let bins = if is_whole { ((high - low + 1.0) / step).ceil() as usize } else { BINS };
    let mut edges: Vec<f64> = (0..=bins).map(|bin| low + bin as f64 * step).collect();
    edges[bins] = edges[bins].max(high);
    let counts = x.histogram(Bins::Edges(edges.clone().into()), None)?.0.to_vec::<i64>()?;

    let decimals = if is_whole { 0 } else { (1.0 - step.log10().floor()).max(0.0) as usize };
    let is_plain = decimals <= 8 && low.abs().max(high.abs()) < 1e12;
    let label =
        |edge: &f64| if is_plain { format!("{edge:.decimals$}") } else { format!("{edge:.4e}") };
    let labels: Vec<String> = edges[..bins].iter().map(label).collect();
    let width = labels.iter().map(String::len).max();
    let most = counts.iter().copied().max();
    let line = |(label, &count): (&String, &i64)| {
        let eighths =
            (count as f64 / most.unwrap_or(1) as f64 * (8 * WIDTH) as f64).ceil() as usize;
        let bar = "█".repeat(eighths / 8) + EIGHTHS[eighths % 8];
        let width = width.unwrap_or(0);
        format!("{label:>width$} {bar} {count}\n")
    };
    Ok("\n".to_owned() + &labels.iter().zip(&counts).map(line).collect::<String>())
}
