//! Selections within one short axis, which are over before a general one has been planned.

use nthdim_core::index::{Pick, Slice};
use nthdim_core::{ByteOrder, DType, Dense, shape, with_word};

const MOST: usize = 32;

/// Positions along an array of rank 1. Every function here gives `None` for what it does not take,
/// errors included, and has then changed nothing.
pub struct Few {
    positions: [u8; MOST],
    count: usize,
}

/// The position in the buffer of each element of an array of rank 0 or 1.
#[inline(always)]
fn walker(x: &Dense) -> impl Fn(usize) -> usize + use<> {
    let (offset, stride) =
        (x.layout().offset(), x.layout().strides().first().copied().unwrap_or(0));
    move |index| offset.wrapping_add_signed(stride * index as isize)
}

#[inline(always)]
fn short(x: &Dense) -> Option<usize> {
    match *x.shape() {
        [len @ ..=MOST] if x.byte_order() == ByteOrder::NATIVE => Some(len),
        _ => None,
    }
}

impl Few {
    /// What int64 indices or a mask select from `x`.
    #[inline]
    pub fn by_array(x: &Dense, key: &Dense) -> Option<Self> {
        let (len, count, at) = (short(x)?, short(key)?, walker(key));
        let mut few = Self { positions: [0; MOST], count: 0 };
        for index in 0..count {
            let (position, taken) = match key.dtype() {
                DType::I64 => {
                    (shape::position(key.cells::<i64>()[at(index)].try_into().ok()?, len)?, true)
                }
                DType::Bool if count == len => (index, key.cells::<u8>()[at(index)] != 0),
                _ => return None,
            };
            few.positions[few.count] = position as u8;
            few.count += usize::from(taken);
        }
        (count > 0).then_some(few)
    }

    /// What a slice selects from `x`.
    #[inline]
    pub fn by_slice(x: &Dense, slice: Slice) -> Option<Self> {
        let Pick::Range { start, len, step } = slice.resolve(short(x)?).ok()? else { return None };
        let positions = std::array::from_fn(|index| {
            (start as u8).wrapping_add((step as u8).wrapping_mul(index as u8))
        });
        Some(Self { positions, count: len })
    }

    /// The selected elements of `x`.
    #[inline]
    pub fn read(&self, x: &Dense) -> Option<Dense> {
        let (mut taken, at) = (Dense::empty(x.dtype(), &[self.count]).ok()?, walker(x));
        with_word!(x.dtype(), Word => {
            let cells = x.cells::<Word>();
            for (cell, &position) in taken.cells_mut::<Word>().ok()?.iter_mut().zip(&self.positions) {
                *cell = cells[at(position.into())];
            }
        });
        Some(taken)
    }

    /// Writes one value, or one for each position, in the dtype of `x`.
    #[inline]
    pub fn write(&self, x: &mut Dense, values: &Dense) -> Option<()> {
        let fits = values.shape().is_empty() || values.shape() == [self.count];
        if !fits || values.dtype() != x.dtype() || values.byte_order() != ByteOrder::NATIVE {
            return None;
        }
        let (to, from) = (walker(x), walker(values));
        with_word!(x.dtype(), Word => {
            // All are read first, since they may overlap the target.
            let (mut held, cells) = ([Word::default(); MOST], values.cells::<Word>());
            held[..self.count].iter_mut().enumerate().for_each(|(index, word)| *word = cells[from(index)]);
            let cells = x.cells_mut::<Word>().ok()?;
            held[..self.count].iter().zip(&self.positions).for_each(|(&word, &position)| cells[to(position.into())] = word);
        });
        Some(())
    }
}
