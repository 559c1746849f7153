//! Splitting elements into planes of bytes and back, which makes numbers compress well.

use fearless_simd::{Level, dispatch};

/// Copies byte `j` of each element of `source` to plane `j` of `target`, which is as long.
///
/// Bytes that do not make up a whole element of `size` bytes stay at the end.
pub fn split(size: usize, source: &[u8], target: &mut [u8]) {
    let count = source.len() / size;
    let (planes, rest) = target.split_at_mut(count * size);
    rest.copy_from_slice(&source[count * size..]);
    dispatch!(Level::new(), _simd => match size {
        2 => split_words::<2>(source, planes),
        4 => split_words::<4>(source, planes),
        8 => split_words::<8>(source, planes),
        _ => {
            for (byte, plane) in planes.chunks_exact_mut(count.max(1)).enumerate() {
                plane.iter_mut().zip(source.chunks_exact(size)).for_each(|(to, e)| *to = e[byte]);
            }
        }
    })
}

#[inline(always)]
fn split_words<const N: usize>(source: &[u8], planes: &mut [u8]) {
    let elements = source.as_chunks::<N>().0;
    for (byte, plane) in planes.chunks_exact_mut(elements.len().max(1)).enumerate() {
        for (to, element) in plane.iter_mut().zip(elements) {
            let mut word = [0; 8];
            word[..N].copy_from_slice(element);
            // Shifting in the narrowest type that fits lets the compiler fill its vectors.
            *to = match N {
                2 => (u64::from_le_bytes(word) as u16 >> (8 * byte)) as u8,
                4 => (u64::from_le_bytes(word) as u32 >> (8 * byte)) as u8,
                _ => (u64::from_le_bytes(word) >> (8 * byte)) as u8,
            };
        }
    }
}

/// Fills `target` with elements whose byte `j` comes from `planes[j]`, starting at element `first`.
pub fn join(planes: &[&[u8]], first: usize, target: &mut [u8]) {
    dispatch!(Level::new(), _simd => match planes.len() {
        2 => join_words::<2>(planes, first, target),
        4 => join_words::<4>(planes, first, target),
        8 => join_words::<8>(planes, first, target),
        size => {
            for (byte, plane) in planes.iter().enumerate() {
                let elements = target.chunks_exact_mut(size).zip(&plane[first..]);
                elements.for_each(|(element, from)| element[byte] = *from);
            }
        }
    })
}

#[inline(always)]
fn join_words<const N: usize>(planes: &[&[u8]], first: usize, target: &mut [u8]) {
    let elements = target.as_chunks_mut::<N>().0;
    let count = elements.len();
    let mut parts: [&[u8]; N] = [&[]; N];
    for byte in 0..N {
        parts[byte] = &planes[byte][first..][..count];
    }
    for (index, element) in elements.iter_mut().enumerate() {
        for byte in 0..N {
            // SAFETY: each part is as long as `elements`. A check here would keep the loop scalar.
            element[byte] = unsafe { *parts[byte].get_unchecked(index) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn planes_hold_one_byte_of_each_element() {
        let mut rng = fastrand::Rng::with_seed(1);
        for size in [1, 2, 3, 4, 8, 16] {
            for len in [0, 1, 17, 1000, 4099] {
                let source: Vec<u8> = (0..len).map(|_| rng.u8(..)).collect();
                let (count, mut shuffled) = (len / size, vec![0; len]);
                split(size, &source, &mut shuffled);
                assert!(
                    (0..count * size).all(|i| shuffled[i % size * count + i / size] == source[i])
                );
                assert_eq!(shuffled[count * size..], source[count * size..]);

                let planes: Vec<_> = (0..size).map(|j| &shuffled[j * count..][..count]).collect();
                let first = count / 3;
                let mut joined = vec![0; (count - first) * size];
                join(&planes, first, &mut joined);
                assert_eq!(joined, source[first * size..count * size]);
            }
        }
    }
}
