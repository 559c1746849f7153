//! Lanes of any real dtype read as 64-bit numbers, for kernels that are written for those alone.

use std::ops::Range;

use bytemuck::{Pod, cast_slice};
use nthdim_core::shape::AxisSet;
use nthdim_core::{DType, Dense, Result};
use nthdim_order::{Encoding, Key};

use super::lanes::Lanes;
use super::scratch::Scratch;
use super::{encoding, with_key};

/// Room for the elements as they are, and widened.
#[derive(Default)]
pub struct WideScratch([Scratch; 2]);

/// The lanes of a non-empty array, with the elements of each in row-major order.
pub struct WideLanes<'a> {
    lanes: Box<dyn Read + 'a>,
    pub count: usize,
    pub len: usize,
    /// How many lanes to work on at a time.
    pub batch: usize,
}

trait Read: Sync {
    fn floats<'b>(
        &'b self,
        lanes: Range<usize>,
        part: Range<usize>,
        room: &'b mut WideScratch,
    ) -> Result<&'b [f64]>;
    fn integers<'b>(
        &'b self,
        lanes: Range<usize>,
        part: Range<usize>,
        room: &'b mut WideScratch,
    ) -> Result<&'b [i64]>;
    fn floats_at(&self, lane: usize, places: &[i64]) -> Vec<f64>;
}

type Widen<K, T> = fn(Encoding, &[K], &mut [T]);

struct Typed<'a, K> {
    lanes: Lanes<'a, K>,
    dtype: DType,
}

impl<K: Key> Typed<'_, K> {
    fn to_floats(&self) -> Widen<K, f64> {
        // Any byte but zero is true.
        let truths = |_, bytes: &[K], floats: &mut [f64]| {
            floats
                .iter_mut()
                .zip(bytes)
                .for_each(|(float, &byte)| *float = f64::from(byte != K::default()));
        };
        if self.dtype == DType::Bool { truths } else { K::to_floats }
    }

    /// `widen` is `None` if the elements are wide as they are.
    fn read<'b, T: Pod>(
        &'b self,
        lanes: Range<usize>,
        part: Range<usize>,
        WideScratch([narrow, wide]): &'b mut WideScratch,
        widen: Option<Widen<K, T>>,
    ) -> Result<&'b [T]> {
        let bits = self.lanes.read(lanes, part, narrow)?;
        let Some(widen) = widen else { return Ok(cast_slice(bits)) };
        let wide = wide.get(bits.len())?;
        widen(encoding(self.dtype), bits, wide);
        Ok(wide)
    }
}

impl<K: Key> Read for Typed<'_, K> {
    fn floats<'b>(
        &'b self,
        lanes: Range<usize>,
        part: Range<usize>,
        room: &'b mut WideScratch,
    ) -> Result<&'b [f64]> {
        self.read(lanes, part, room, (self.dtype != DType::F64).then(|| self.to_floats()))
    }

    fn floats_at(&self, lane: usize, places: &[i64]) -> Vec<f64> {
        let element = self.lanes.elements(lane);
        let bits: Vec<K> = places.iter().map(|&place| element(place as usize)).collect();
        let mut floats = vec![0.0; bits.len()];
        self.to_floats()(encoding(self.dtype), &bits, &mut floats);
        floats
    }

    fn integers<'b>(
        &'b self,
        lanes: Range<usize>,
        part: Range<usize>,
        room: &'b mut WideScratch,
    ) -> Result<&'b [i64]> {
        self.read(lanes, part, room, (size_of::<K>() < 8).then_some(K::to_integers))
    }
}

impl<'a> WideLanes<'a> {
    pub fn new(x: &'a Dense, axes: AxisSet) -> Result<Self> {
        with_key!(x.dtype(), K => {
            let lanes = Lanes::<K>::ordered(x, axes)?;
            Ok(Self {
                count: lanes.count,
                len: lanes.len,
                batch: lanes.batch(),
                lanes: Box::new(Typed { lanes, dtype: x.dtype() }),
            })
        })
    }

    /// `part` of each of these lanes as consecutive rows. Several lanes are read whole.
    pub fn floats<'b>(
        &'b self,
        lanes: Range<usize>,
        part: Range<usize>,
        room: &'b mut WideScratch,
    ) -> Result<&'b [f64]> {
        self.lanes.floats(lanes, part, room)
    }

    /// The elements at these places of one lane.
    pub fn floats_at(&self, lane: usize, places: &[i64]) -> Vec<f64> {
        self.lanes.floats_at(lane, places)
    }

    /// As [`WideLanes::floats`], for an array of integers. A uint64 keeps its bits.
    pub fn integers<'b>(
        &'b self,
        lanes: Range<usize>,
        part: Range<usize>,
        room: &'b mut WideScratch,
    ) -> Result<&'b [i64]> {
        self.lanes.integers(lanes, part, room)
    }
}
