//! Each element's place in the order.

use nthdim_core::op::RankMethod;
use nthdim_core::{Dense, Result, parallel};
use nthdim_order::{Key, Wanted};

use super::lanes::{TASK_ELEMENTS, map_rows};
use super::scratch::Scratch;
use super::{argsort, codec};

pub fn rank<K: Key>(x: &Dense, axis: usize, method: RankMethod, result: &mut Dense) -> Result<()> {
    let (codec, len) = (codec::<K>(x.dtype(), false), x.shape()[axis]);
    map_rows(
        x,
        axis,
        result,
        |[order, keys, scratch]: &mut [Scratch; 3], bits: &[K], ranks: &mut [i64]| {
            let (order, keys) = (order.get(bits.len())?, keys.get::<K>(len)?);
            argsort::arrange(&codec, bits, len, Wanted::All, order, scratch)?;
            let rows = bytemuck::cast_slice_mut::<_, f64>(ranks).chunks_mut(len);
            for ((bits, order), ranks) in bits.chunks(len).zip(order.chunks(len)).zip(rows) {
                parallel::for_each(
                    keys.chunks_mut(TASK_ELEMENTS).zip(order.chunks(TASK_ELEMENTS)),
                    |(keys, order)| {
                        keys.iter_mut().zip(order).for_each(|(key, &position)| {
                            *key = codec.tie_key(bits[position as usize])
                        });
                        Ok(())
                    },
                )?;
                let (mut start, mut distinct) = (0, 0.0);
                for tied in keys.chunk_by(|a, b| a == b) {
                    let (first, last) =
                        (start as i64 as f64 + 1.0, (start + tied.len()) as i64 as f64);
                    distinct += 1.0;
                    let (mut rank, step) = match method {
                        _ if tied[0] > codec.last_present() => (f64::NAN, 0.0),
                        RankMethod::Average => ((first + last) / 2.0, 0.0),
                        RankMethod::Min => (first, 0.0),
                        RankMethod::Max => (last, 0.0),
                        RankMethod::Dense => (distinct, 0.0),
                        RankMethod::Ordinal => (first, 1.0),
                    };
                    for (place, &position) in (start + 1..).zip(&order[start..start + tied.len()]) {
                        ranks[position as usize] = rank;
                        rank += step;
                        if place % (1 << 20) == 0 {
                            parallel::check_interrupt()?;
                        }
                    }
                    start += tied.len();
                }
            }
            Ok(())
        },
    )
}
