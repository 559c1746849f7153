//! Adding cells at the ends of axes.

use nthdim_core::index::{Pick, Picks};
use nthdim_core::op::PadMode;
use nthdim_core::{DType, Dense, Result, bail};
use smallvec::smallvec;

use super::take::take;
use super::{along, range};
use crate::copy_into_part;

/// Pads one axis after another, so that the corners come from the padding of the earlier ones.
pub(super) fn pad(
    x: &Dense,
    widths: &[[usize; 2]],
    mode: Option<PadMode>,
    constants: Option<&Dense>,
    shape: &[usize],
) -> Result<Dense> {
    let mut target = Dense::empty(x.dtype(), shape)?;
    let whole = target.layout().clone();
    let mut start: nthdim_core::Shape = widths.iter().map(|width| width[0]).collect();
    let mut filled = nthdim_core::Shape::from_slice(x.shape());
    copy_into_part(&mut target, &whole.window(&start, &filled)?, x)?;
    for (axis, &[before, after]) in widths.iter().enumerate() {
        let len = x.shape()[axis];
        let inside = whole.window(&start, &filled)?;
        start[axis] = 0;
        filled[axis] = shape[axis];
        let slab = whole.window(&start, &filled)?;
        for (side, first, width) in [(0, 0, before), (1, before + len, after)] {
            if width == 0 || slab.size() == 0 {
                continue;
            }
            let values = match (mode, constants) {
                (Some(mode), _) => {
                    let from = (first..first + width)
                        .map(|i| mirrored(mode, i as i64 - before as i64, len as i64));
                    let mut positions = Dense::empty(DType::I64, &[width])?;
                    positions
                        .cells_mut()?
                        .iter_mut()
                        .zip(from)
                        .for_each(|(cell, from)| *cell = from);
                    take(&target.with_layout(inside.clone())?, axis, &[&positions])?
                }
                (None, Some(constants)) => {
                    let pick = Picks(smallvec![Pick::At(axis), Pick::At(side)]);
                    constants.with_layout(pick.apply(constants.layout())?)?
                }
                (None, None) => bail!(Value, "there is nothing to pad with"),
            };
            copy_into_part(&mut target, &along(&slab, axis, range(first, width, 1))?, &values)?;
        }
    }
    Ok(target)
}

/// The position within `0..len` whose value goes to `position` outside it.
pub(crate) fn mirrored(mode: PadMode, position: i64, len: i64) -> i64 {
    let folded = |period: i64, turn: i64| {
        let position = position.rem_euclid(period.max(1));
        if position < len { position } else { turn - position }
    };
    match mode {
        PadMode::Edge => position.clamp(0, len - 1),
        PadMode::Wrap => position.rem_euclid(len),
        PadMode::Reflect => folded(2 * len - 2, 2 * len - 2),
        PadMode::Symmetric => folded(2 * len, 2 * len - 1),
    }
}
