//! Collects strided elements into a dense block.

use bytemuck::Pod;
use nthdim_core::{DType, with_word};

use super::{Level, typed, typed_mut};

/// Equally spaced rows of equally spaced elements. Everything counts elements.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    /// The position of the first element of the first row.
    pub start: usize,
    /// The elements in a row.
    pub len: usize,
    /// The distance between neighbours in a row.
    pub step: isize,
    /// The distance between rows.
    pub stride: isize,
}

/// Fills `out` with whole rows taken from `cells`.
#[inline]
pub fn gather(level: Level, dtype: DType, out: &mut [u8], cells: &[u8], rows: &Rows) {
    with_word!(dtype, Word => multiversion!(|out: &mut [u8], cells: &[u8], rows: &Rows| {
        gather_words::<Word>(typed_mut(out), typed(cells), rows);
    })(level, out, cells, rows));
}

#[inline(always)]
fn gather_words<T: Pod>(out: &mut [T], cells: &[T], rows: &Rows) {
    let Rows { mut start, len, step, stride } = *rows;
    if len <= 4 {
        // Rows this short are gathered column by column, in a few long loops instead of many short ones.
        for column in 0..len {
            let mut position = start.wrapping_add_signed(column as isize * step);
            for out in out[column..].iter_mut().step_by(len) {
                *out = cells[position];
                position = position.wrapping_add_signed(stride);
            }
        }
        return;
    }
    for row in out.chunks_exact_mut(len) {
        match step {
            0 => row.fill(cells[start]),
            1 => row.copy_from_slice(&cells[start..][..len]),
            -1 => {
                let source = cells[start + 1 - len..=start].iter().rev();
                row.iter_mut().zip(source).for_each(|(out, cell)| *out = *cell);
            }
            2 => {
                let (pairs, last) = cells[start..][..2 * len - 1].as_chunks::<2>();
                row.iter_mut().zip(pairs).for_each(|(out, pair)| *out = pair[0]);
                row[len - 1] = last[0];
            }
            _ => {
                for (i, out) in row.iter_mut().enumerate() {
                    *out = cells[start.wrapping_add_signed(i as isize * step)];
                }
            }
        }
        start = start.wrapping_add_signed(stride);
    }
}
