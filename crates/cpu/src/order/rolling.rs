//! Quantiles of trailing windows.

use nthdim_core::{Dense, Result, parallel};
use nthdim_order::{Codec, Key, Pick, Wanted, Window};

use super::blend::Blend;
use super::lanes::{TASK_ELEMENTS, map_rows};
use super::scratch::Scratch;
use super::statistic::Statistic;
use super::{LONG_LANE, argsort, codec, with_key};

pub fn rolling(
    x: &Dense,
    axis: usize,
    window: usize,
    min_count: usize,
    statistic: &Statistic<'_>,
    result: &mut Dense,
) -> Result<()> {
    let blend = Blend { from: x.dtype(), to: result.dtype(), is_median: statistic.is_median() };
    with_key!(x.dtype(), K => {
        let roller = Roller::<K> { codec: codec(x.dtype(), false), window, min_count, statistic, blend };
        if blend.to.size() == blend.from.size() {
            roller.along::<K>(x, axis, result)
        } else {
            roller.along::<i64>(x, axis, result)
        }
    })
}

struct Roller<'a, K> {
    codec: Codec<K>,
    window: usize,
    min_count: usize,
    statistic: &'a Statistic<'a>,
    blend: Blend,
}

#[derive(Default)]
struct Room<K> {
    order: Scratch,
    scratch: Scratch,
    picks: Vec<Pick<K>>,
}

impl<K: Key> Roller<'_, K> {
    /// The results that one sorted stretch gives. Longer stretches overlap less but are sparser.
    fn hop(&self) -> usize {
        let stretch = if self.window <= 24 { 64 } else { (3 * self.window).next_power_of_two() };
        (stretch - (self.window - 1)).min(self.window.max(LONG_LANE))
    }

    fn along<O: Key>(&self, x: &Dense, axis: usize, result: &mut Dense) -> Result<()> {
        let (len, task) = (x.shape()[axis], (TASK_ELEMENTS / 4).next_multiple_of(self.hop()));
        map_rows(x, axis, result, |room, bits: &[K], rows: &mut [O]| {
            for (bits, row) in bits.chunks(len).zip(rows.chunks_mut(len)) {
                if len <= task {
                    self.roll(bits, 0, row, room)?;
                } else {
                    let tasks = (0..len).step_by(task).zip(row.chunks_mut(task));
                    parallel::for_each_with(
                        tasks,
                        || Ok(Room::default()),
                        |room, (first, results)| self.roll(bits, first, results, room),
                    )?;
                }
            }
            Ok(())
        })
    }

    /// Writes the results of the windows that end at `first` and after.
    fn roll<O: Key>(
        &self,
        bits: &[K],
        first: usize,
        results: &mut [O],
        room: &mut Room<K>,
    ) -> Result<()> {
        let position = |present| {
            self.statistic.position(0, present, present).filter(|_| present >= self.min_count)
        };
        for (first, results) in (first..).step_by(self.hop()).zip(results.chunks_mut(self.hop())) {
            let start = first.saturating_sub(self.window - 1);
            let bits = &bits[start..first + results.len()];
            let order = room.order.get(bits.len())?;
            argsort::arrange(&self.codec, bits, bits.len(), Wanted::All, order, &mut room.scratch)?;
            let words = room.scratch.get(Window::room_len(bits.len()))?;
            let mut window = Window { len: self.window, position: &position, room: words };
            room.picks.resize(results.len(), Pick::missing());
            K::slide(
                &mut window,
                &self.codec,
                bits,
                order,
                first - start..bits.len(),
                &mut room.picks,
            );
            self.blend.write(&room.picks, results);
        }
        Ok(())
    }
}
