//! An LZ4 encoder for bytes that vary little, such as the high bytes of measured numbers.
//!
//! The library's encoder looks matches up by their first four bytes. Where only a few values occur,
//! that finds many short matches, and decoding costs a mispredicted branch for most of them. Looking
//! up eight bytes finds fewer and longer ones: about as small, and twice as fast to decode. The
//! output is an ordinary LZ4 block.

use fearless_simd::{Level, dispatch, prelude::*, u8x64};

const WIDTH: usize = 64;
const HASH_BITS: u32 = 12;
const SHORTEST_MATCH: usize = 6;
/// What the format adds to the length of every match, and the most that fits in a token.
const MATCH_BASE: usize = 4;
const NIBBLE: usize = 15;
/// The last bytes, in which no match starts: LZ4 forbids that in the last 12, and a comparison reads
/// a whole vector ahead.
const TAIL: usize = WIDTH + 12;

/// Compresses `source` into `target`, and returns the length. `None` if it does not fit, or if this
/// is not such data as the encoder suits.
pub fn compress_repetitive(source: &[u8], target: &mut [u8]) -> Option<usize> {
    if !(4 * TAIL..=1 << u16::BITS).contains(&source.len()) {
        return None;
    }
    dispatch!(Level::new(), simd => compress(simd, source, target))
}

/// A bit for each of the next 64 bytes that are equal at the two places.
#[inline(always)]
fn equal<S: Simd>(simd: S, bytes: &[u8], a: usize, b: usize) -> u64 {
    let load = |at: usize| u8x64::from_slice(simd, &bytes[at..at + WIDTH]);
    load(a).simd_eq(load(b)).to_bitmask()
}

#[inline(always)]
fn word(bytes: &[u8], at: usize) -> u64 {
    bytemuck::pod_read_unaligned::<u64>(&bytes[at..at + 8]).to_le()
}

#[inline(always)]
fn compress<S: Simd>(simd: S, source: &[u8], target: &mut [u8]) -> Option<usize> {
    let limit = source.len() - TAIL;
    // The encoder suits data in which a third of the bytes repeat their neighbour. The samples are an
    // odd number of vectors apart, so that they do not all fall on the same columns of an array.
    let (mut repeats, mut sampled) = (0, 0);
    for at in (0..limit).step_by(7 * WIDTH) {
        repeats += equal(simd, source, at, at + 1).count_ones() as usize;
        sampled += WIDTH;
    }
    if 3 * repeats < sampled {
        return None;
    }

    let mut last_seen = [0u16; 1 << HASH_BITS];
    let mut output = Output { bytes: target, len: 0 };
    let (mut at, mut pending, mut misses) = (1, 0, 0);
    while at < limit {
        let hash = word(source, at).wrapping_mul(0xcf1b_bcdc_b7a5_6463) >> (64 - HASH_BITS);
        let mut from = usize::from(std::mem::replace(&mut last_seen[hash as usize], at as u16));
        let mut len = equal(simd, source, from, at).trailing_ones() as usize;
        if len < SHORTEST_MATCH {
            from = at - 1;
            len = equal(simd, source, from, at).trailing_ones() as usize;
            if len < SHORTEST_MATCH {
                misses += 1;
                at += 2 + misses / 16;
                continue;
            }
        }
        let mut gained = len;
        while gained == WIDTH && at + len < limit {
            gained = equal(simd, source, from + len, at + len).trailing_ones() as usize;
            len += gained;
        }
        let earlier = from.checked_sub(8).map_or(0, |before| {
            ((word(source, before) ^ word(source, at - 8)).leading_zeros() as usize / 8)
                .min(at - pending)
        });
        output.sequence(&source[pending..], at - earlier - pending, at - from, earlier + len)?;
        (at, pending, misses) = (at + len, at + len, 0);
    }
    output.literals(&source[pending..], 0)?;
    Some(output.len)
}

struct Output<'a> {
    bytes: &'a mut [u8],
    len: usize,
}

impl Output<'_> {
    #[inline(always)]
    fn push(&mut self, bytes: &[u8]) -> Option<()> {
        self.bytes.get_mut(self.len..self.len + bytes.len())?.copy_from_slice(bytes);
        self.len += bytes.len();
        Some(())
    }

    /// The part of a length that its token cannot hold.
    #[inline(always)]
    fn excess(&mut self, len: usize) -> Option<()> {
        let Some(excess) = len.checked_sub(NIBBLE) else { return Some(()) };
        (0..excess / 255).try_for_each(|_| self.push(&[255]))?;
        self.push(&[(excess % 255) as u8])
    }

    #[inline(always)]
    fn literals(&mut self, literals: &[u8], match_code: usize) -> Option<()> {
        self.push(&[(literals.len().min(NIBBLE) << 4 | match_code.min(NIBBLE)) as u8])?;
        self.excess(literals.len())?;
        self.push(literals)
    }

    /// The first `count` of `literals`, and then a match.
    #[inline(always)]
    fn sequence(
        &mut self,
        literals: &[u8],
        count: usize,
        distance: usize,
        len: usize,
    ) -> Option<()> {
        let (code, [low, high]) = (len - MATCH_BASE, (distance as u16).to_le_bytes());
        if count < NIBBLE
            && code < NIBBLE + 255
            && let Some(room) = self.bytes[self.len..].first_chunk_mut::<24>()
        {
            // Writing a fixed number of bytes avoids branches. Only those that belong are counted.
            room[0] = (count << 4 | code.min(NIBBLE)) as u8;
            room[1..17].copy_from_slice(&literals[..16]);
            room[1 + count..][..3].copy_from_slice(&[low, high, code.wrapping_sub(NIBBLE) as u8]);
            self.len += 3 + count + usize::from(code >= NIBBLE);
            return Some(());
        }
        self.literals(&literals[..count], code)?;
        self.push(&[low, high])?;
        self.excess(code)
    }
}
