//! Places values among the edges of bins.

use crate::map::Level;

/// Writes the bin of each value among nearly equally spaced `edges`, or `u64::MAX` if it has none.
/// The last bin includes its upper edge.
pub fn equal_bins(edges: &[f64], values: &[f64], bins: &mut [u64]) {
    let guess = multiversion!(|edges: &[f64], values: &[f64], bins: &mut [u64]| {
        const ROUNDER: f64 = (1u64 << 52) as f64;
        let (low, high, count) = (edges[0], edges[edges.len() - 1], (edges.len() - 1) as f64);
        let scale = count / (high - low);
        for (bin, &x) in bins.iter_mut().zip(values) {
            let place = ((x - low) * scale).floor();
            let place = if place < count - 1.0 { place } else { count - 1.0 };
            let whole = (place + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits());
            *bin = if (x >= low) & (x <= high) { whole } else { u64::MAX };
        }
    });
    guess(Level::new(), edges, values, bins);
    // Rounding may have put a value beside an edge into the wrong bin.
    let last = edges.len() as u64 - 2;
    for (bin, &x) in bins.iter_mut().zip(values) {
        while let Some(&[below, above]) = edges.get(*bin as usize..).and_then(<[_]>::first_chunk) {
            match () {
                () if x < below => *bin = bin.wrapping_sub(1),
                () if x >= above && *bin < last => *bin += 1,
                () => break,
            }
        }
    }
}

/// Writes the broken line through (`xp`, `fp`) at each of `xs`, whose `places` say how many of `xp`
/// are not above it. `beyond` holds the values to the left and right of the line.
pub fn interpolate(
    xp: &[f64],
    fp: &[f64],
    beyond: [f64; 2],
    xs: &[f64],
    places: &[i64],
    out: &mut [f64],
) {
    for ((out, &x), &place) in out.iter_mut().zip(xs).zip(places) {
        let left = (place as usize).wrapping_sub(1);
        *out = match (xp.get(left..), fp.get(left..)) {
            (Some(&[x0, x1, ..]), Some(&[y0, y1, ..])) => {
                let slope = (y1 - y0) / (x1 - x0);
                let y = slope * (x - x0) + y0;
                match () {
                    () if x == x0 || (y.is_nan() && y0 == y1) => y0,
                    // An infinite value at one end need not spoil the line from the other.
                    () if y.is_nan() => slope * (x - x1) + y1,
                    () => y,
                }
            }
            (Some(&[last]), Some(&[y])) if x == last => y,
            _ if x.is_nan() => x,
            _ => beyond[usize::from(place > 0)],
        };
    }
}

/// Writes the slope between each two points that differ in `x`, which ascends.
pub fn slopes_from(x: &[f64], y: &[f64], slopes: &mut [f64]) {
    let divide = multiversion!(|x: &[f64], y: &[f64], slopes: &mut [f64]| {
        let mut filled = 0;
        let mut later = 0;
        for (&x0, &y0) in x.iter().zip(y) {
            later += x[later..].iter().take_while(|&&x| x <= x0).count();
            let count = x.len() - later;
            for (slope, (x, y)) in
                slopes[filled..][..count].iter_mut().zip(x[later..].iter().zip(&y[later..]))
            {
                *slope = (y - y0) / (x - x0);
            }
            filled += count;
        }
    });
    divide(Level::new(), x, y, slopes);
}
