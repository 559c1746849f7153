//! The chunks, blocks and codecs of a new array.
//!
//! Blocks are small and about as long on every axis, so that a map and a time series both decode
//! little more than they need. Chunks gather blocks along the last axes first, so that they stay
//! thin along the first, where arrays usually grow.

use std::fmt;
use std::str::FromStr;

use nthdim_core::shape::Tuple;
use nthdim_core::{ByteOrder, Error, Result, Shape, bail};
use serde_json::{Value, json};

use crate::zarr::codec::MAX_BLOCK;
use crate::zarr::meta::layout_codecs;

/// The reach of an LZ4 match. A larger block would compress little better, and a small read would
/// have more to decode.
const BLOCK_BYTES: usize = 64 << 10;
/// The size up to which a chunk grows along the axes after the first.
const WIDEST_CHUNK: usize = 16 << 20;
/// The size up to which it grows along the first axis, where each append rewrites the last chunks.
const DEEPEST_CHUNK: usize = 4 << 20;
/// A small array may grow, so its blocks and chunks reach past its first axis up to these sizes.
const SMALLEST_BLOCK: usize = 16 << 10;
const SMALLEST_CHUNK: usize = 1 << 20;
/// A block may be this many times as long on its last axis as on the others, because copies and
/// compressors work along that axis.
const LAST_AXIS_RATIO: usize = 4;

/// How blocks are compressed. Both compressors run inside Blosc, after a byte shuffle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Compression {
    /// The fastest to read and write.
    #[default]
    Lz4,
    /// Smaller, and a few times slower.
    Zstd,
    /// Only a checksum.
    None,
}

impl Compression {
    const NAMES: [(Self, &str); 3] =
        [(Self::Lz4, "lz4"), (Self::Zstd, "zstd"), (Self::None, "none")];
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMES[*self as usize].1)
    }
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match Self::NAMES.iter().find(|entry| entry.1 == text) {
            Some(entry) => Ok(entry.0),
            None => bail!(Value, "the compression must be lz4, zstd or none, not {text:?}"),
        }
    }
}

pub fn codecs(
    chunk: &[usize],
    block: &[usize],
    size: usize,
    compression: Compression,
) -> Vec<Value> {
    let bytes = layout_codecs(ByteOrder::Little, 0, false);
    let checksum = json!({"name": "crc32c"});
    let mut codecs = bytes.clone();
    if compression != Compression::None {
        let level = if compression == Compression::Lz4 { 5 } else { 2 };
        codecs.push(json!({"name": "blosc", "configuration": {
            "cname": compression.to_string(), "clevel": level, "shuffle": "shuffle",
            "typesize": size, "blocksize": 0,
        }}));
    }
    codecs.push(checksum.clone());
    if chunk == block {
        return codecs;
    }
    vec![json!({"name": "sharding_indexed", "configuration": {
        "chunk_shape": block, "codecs": codecs,
        "index_codecs": [bytes[0], checksum], "index_location": "end",
    }})]
}

fn bytes(shape: &[usize], size: usize) -> usize {
    shape.iter().fold(size, |bytes, &len| bytes.saturating_mul(len))
}

/// The shapes of a chunk and of a block, for elements of `size` bytes.
pub fn choose(
    shape: &[usize],
    size: usize,
    chunk: Option<&[usize]>,
    block: Option<&[usize]>,
) -> Result<(Shape, Shape)> {
    for (name, sides) in [("chunks", chunk), ("blocks", block)] {
        let Some(sides) = sides else { continue };
        if sides.len() != shape.len() || sides.contains(&0) {
            bail!(Value, "shape {} cannot have {name} of {}", Tuple(shape), Tuple(sides));
        }
        if bytes(sides, size) > MAX_BLOCK {
            bail!(Value, "{name} of {} are past the limit of 2 GiB", Tuple(sides));
        }
    }
    // An empty axis is one that is going to grow.
    let room: Shape =
        shape.iter().map(|&len| if len == 0 { usize::MAX / 2 } else { len }).collect();
    Ok(match (chunk, block) {
        (Some(chunk), block) => {
            let block = block.map_or_else(|| balanced(chunk, size), Shape::from_slice);
            (chunk.into(), chunk.iter().zip(&block).map(|(&c, &b)| nearest_divisor(c, b)).collect())
        }
        (None, Some(block)) => (gather(block, &room, size), block.into()),
        (None, None) => {
            let mut block = balanced(&room, size);
            if let Some(first) = block.first() {
                block[0] = *first.max(&(SMALLEST_BLOCK / bytes(&block[1..], size)));
            }
            // The index of a shard has one more axis, and TensorStore stops at the same rank as we do.
            let is_sharded = shape.len() < nthdim_core::MAX_RANK;
            (if is_sharded { gather(&block, &room, size) } else { block.clone() }, block)
        }
    })
}

/// A block within `room` that doubles its shortest side for as long as it is small enough.
fn balanced(room: &[usize], size: usize) -> Shape {
    let mut block = Shape::from_elem(1, room.len());
    while bytes(&block, size) * 3 / 2 <= BLOCK_BYTES {
        let favour = |axis: usize| if axis + 1 == room.len() { 1 } else { LAST_AXIS_RATIO };
        let growing = (0..room.len()).rev().filter(|&axis| block[axis] < room[axis]);
        let Some(axis) = growing.min_by_key(|&axis| block[axis] * favour(axis)) else { break };
        block[axis] = room[axis].min(2 * block[axis]);
    }
    // Blocks that would hang far over the edge share the axis out evenly instead.
    for (side, &len) in block.iter_mut().zip(room) {
        if len.next_multiple_of(*side) - len > len / 8 {
            *side = len.div_ceil(len.div_ceil(*side));
        }
    }
    block
}

/// A chunk of whole blocks.
fn gather(block: &[usize], room: &[usize], size: usize) -> Shape {
    const MOST_BLOCKS: usize = 1024;
    let mut chunk = Shape::from_slice(block);
    for axis in (0..block.len()).rev() {
        let target = if axis == 0 { DEEPEST_CHUNK } else { WIDEST_CHUNK }
            .min(bytes(block, size) * MOST_BLOCKS);
        let so_far = bytes(&chunk, size);
        let (most, needed) = ((target / so_far).max(1), room[axis].div_ceil(block[axis]));
        let even = needed.div_ceil(needed.div_ceil(most));
        let least = if axis == 0 { most.min(SMALLEST_CHUNK / so_far) } else { 1 };
        chunk[axis] *= if axis == 0 && needed > most { 1 << most.ilog2() } else { even.max(least) };
    }
    chunk
}

/// The divisor of `whole` that is nearest to `wanted` by ratio.
fn nearest_divisor(whole: usize, wanted: usize) -> usize {
    let small = (1..=whole.isqrt()).filter(|divisor| whole.is_multiple_of(*divisor));
    let ratio = |divisor: &usize| (*divisor as f64 / wanted as f64).ln().abs();
    let divisors = small.flat_map(|divisor| [divisor, whole / divisor]);
    divisors.min_by(|a, b| ratio(a).total_cmp(&ratio(b))).unwrap_or(whole)
}

/// The longest run of at most `elements` in row-major order that is also a box, whatever the length
/// of the first axis.
pub fn slab(shape: &[usize], mut elements: usize) -> Shape {
    let mut slab = Shape::from_slice(shape);
    for (axis, side) in slab.iter_mut().enumerate().rev() {
        *side = if axis == 0 { elements } else { elements.min(*side) }.max(1);
        elements /= *side;
    }
    slab
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_divide_and_have_a_sensible_size() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let len = |_| rng.choice([0, 1, 3, 18, 100, 365, 1440, 100_003]).unwrap();
            let shape: Vec<usize> = (0..3).map(len).collect();
            let (shape, size) = (&shape[rng.usize(..3)..], 1 << rng.usize(..5));
            let (chunk, block) = choose(shape, size, None, None).unwrap();
            assert!(chunk.iter().zip(&block).all(|(c, b)| c % b == 0), "{shape:?}");
            assert!((8 << 10..=96 << 10).contains(&bytes(&block, size)), "{shape:?} {block:?}");
            assert!((512 << 10..=16 << 20).contains(&bytes(&chunk, size)), "{shape:?} {chunk:?}");
        }
    }

    #[test]
    fn blocks_are_adjusted_to_divide_the_chunk() {
        let (chunk, block) = choose(&[30, 100], 4, Some(&[20, 20]), Some(&[10, 13])).unwrap();
        assert_eq!((&chunk[..], &block[..]), (&[20, 20][..], &[10, 10][..]));
    }
}
