//! Runs a selection network on the windows of a block, a vector of neighbouring windows at a time.

use std::array::from_fn;
use std::ops::Range;

use fearless_simd::prelude::*;

use super::program::{Comparator, Network, SLOT_VECTORS, STRAIGHT_ROWS, Stage, Transfer};
use crate::vector::{V, load, store};
use crate::{Codec, Word};

include!(concat!(env!("OUT_DIR"), "/medians.rs"));

#[inline(always)]
pub fn run_network<S: Simd, K: Word>(
    simd: S,
    network: &Network,
    codec: &Codec<K>,
    keys: &[K],
    len: usize,
    slots: &mut [K],
    results: &mut [K],
) {
    let width = V::<S, K>::LEN;
    let len = len.next_multiple_of(width);
    let reach = |transfers: &[Transfer]| {
        len + transfers.iter().map(|transfer| transfer.offset).max().unwrap_or(0) as usize
    };
    assert!(reach(&network.loads) <= keys.len() && reach(&network.stores) <= results.len());
    assert!(network.slots * SLOT_VECTORS * width <= slots.len());
    let in_full_slots = len - len % (SLOT_VECTORS * width);
    // SAFETY: the assertions above.
    unsafe {
        interpret::<S, K, SLOT_VECTORS>(
            simd,
            network,
            *codec,
            keys,
            0..in_full_slots,
            slots,
            results,
        );
        interpret::<S, K, 1>(simd, network, *codec, keys, in_full_slots..len, slots, results);
    }
}

/// Runs the network at `corners`, with `N` vectors in each slot.
///
/// # Safety
/// The slices hold every slot, and every offset from each of the corners.
#[inline(always)]
unsafe fn interpret<S: Simd, K: Word, const N: usize>(
    simd: S,
    network: &Network,
    codec: Codec<K>,
    keys: &[K],
    corners: Range<usize>,
    slots: &mut [K],
    results: &mut [K],
) {
    let width = V::<S, K>::LEN;
    let slots = slots.as_mut_ptr();
    let slot = |slot: usize| slots.wrapping_add(slot * N * width);
    let read = |from: *const K| -> [V<S, K>; N] {
        // SAFETY: the caller's promise.
        from_fn(|part| unsafe { load(simd, from.add(part * width)) })
    };
    let write = |to: *mut K, vectors: [V<S, K>; N]| {
        // SAFETY: as above.
        (0..N).for_each(|part| unsafe { store::<S, K>(vectors[part], to.add(part * width)) });
    };
    for corner in corners.step_by(N * width) {
        let keys = keys[corner..].as_ptr();
        let results = results[corner..].as_mut_ptr();
        let mut done = Stage::default();
        for &stage in &network.stages {
            for transfer in &network.loads[done.loads..stage.loads] {
                write(
                    slot(transfer.slot as usize),
                    read(keys.wrapping_add(transfer.offset as usize)),
                );
            }
            for &Comparator { inputs, low, high } in
                &network.comparators[done.comparators..stage.comparators]
            {
                let first = read(slot(inputs[0].into()));
                let second = read(slot(inputs[1].into()));
                let mut lows = first;
                let mut highs = first;
                for part in 0..N {
                    lows[part] = first[part].min(second[part]);
                    highs[part] = first[part].max(second[part]);
                }
                write(slot(low.into()), lows);
                write(slot(high.into()), highs);
            }
            for transfer in &network.stores[done.stores..stage.stores] {
                let mut vectors = read(slot(transfer.slot as usize));
                for vector in &mut vectors {
                    *vector = codec.decode_vector::<S>(*vector);
                }
                write(results.wrapping_add(transfer.offset as usize), vectors);
            }
            done = stage;
        }
    }
}

#[inline(always)]
pub fn square_medians<S: Simd, K: Word>(
    simd: S,
    side: usize,
    [row_stride, column_stride]: [usize; 2],
    codec: &Codec<K>,
    keys: &[K],
    len: usize,
    results: &mut [K],
) {
    let codec = *codec;
    let width = V::<S, K>::LEN;
    let reach = len.next_multiple_of(width) + (STRAIGHT_ROWS - 1) * row_stride;
    assert!(
        reach + (side - 1) * (row_stride + column_stride) <= keys.len() && reach <= results.len()
    );
    for corner in (0..len).step_by(width) {
        let keys = keys[corner..].as_ptr();
        let results = results[corner..].as_mut_ptr();
        macro_rules! run {
            ($network:ident) => {
                $network::<S, K>(
                    // SAFETY: the assertion above.
                    #[inline(always)]
                    |row, column| unsafe {
                        load(simd, keys.add(row * row_stride + column * column_stride))
                    },
                    // SAFETY: as above.
                    #[inline(always)]
                    |row, keys| unsafe {
                        store::<S, K>(codec.decode_vector::<S>(keys), results.add(row * row_stride))
                    },
                )
            };
        }
        match side {
            3 => run!(median_3),
            5 => run!(median_5),
            _ => panic!("no network is built for a side of {side}"),
        }
    }
}
