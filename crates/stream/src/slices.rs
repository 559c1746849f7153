//! The slices of one stored array that a plan reads.
//!
//! Each slice is a stored array of its own, so `x[1:] - x[:-1]` has two leaves. Where slices share blocks,
//! they become views of one leaf that holds them all. A tile then sees that they overlap, and reads once.

use nthdim_core::{Rearrange, Region, Result, Shape, Span};
use nthdim_store::{Reader, Stored, Subset};

use crate::Value;
use crate::leaf::{self, Elements};

pub struct Slices {
    /// The whole array.
    pub reader: Reader,
    regions: Vec<Region>,
    /// The leaf that holds them all, and where it starts in the array, if they share blocks.
    joined: Option<(Value, Shape)>,
    whole: Stored,
}

impl Slices {
    pub fn new(first: &Stored) -> Result<Self> {
        let whole = first.whole();
        let mut slices = Self { reader: whole.reader()?, regions: Vec::new(), joined: None, whole };
        slices.add(first).map(|()| slices)
    }

    pub fn add(&mut self, slice: &Stored) -> Result<()> {
        let region = self.reader.of(slice)?.view().region();
        self.regions.extend((region.size() > 0).then_some(region));
        Ok(())
    }

    /// Makes the leaf that holds all the slices, if it has fewer blocks than they have together.
    pub fn join(&mut self) -> Result<()> {
        let around = |a: Region, b: Region| -> Region {
            let span =
                |(a, b): (&Span, &Span)| Span::between(a.start.min(b.start), a.end().max(b.end()));
            a.iter().zip(b.iter()).map(span).collect()
        };
        let Some(all) = self.regions.iter().cloned().reduce(around) else { return Ok(()) };
        let cuts = self.reader.blocks();
        let blocks = |region: &Region| -> f64 {
            cuts.iter().zip(region.iter()).map(|(cut, &span)| cut.touched(span) as f64).product()
        };
        if blocks(&all) < self.regions.iter().map(blocks).sum() {
            let reader =
                self.reader.showing(self.reader.view().pick(&all.picks())?).pinned().caching(0);
            // This fixes the state that is read, which is then checked slice by slice.
            let stamp = reader.stamp()?;
            let identity = leaf::identity((self.whole.identity(), reader.view(), stamp));
            self.joined =
                Some((leaf::value(identity, &reader, Elements::Open(reader.clone())), all.start()));
        }
        Ok(())
    }

    /// One of the slices as a view of the leaf that holds them all, if there is one.
    pub fn view(&self, slice: &Subset) -> Result<Option<Value>> {
        let joined = self.joined.as_ref().filter(|_| !slice.shape().contains(&0));
        let Some((all, start)) = joined else { return Ok(None) };
        let (picks, order) = slice.counted_from(start).as_picks();
        let picked = all.view(Rearrange::Pick(picks))?;
        if order.is_sorted() { Ok(picked) } else { picked.view(Rearrange::Permute(order)) }
            .map(Some)
    }
}
