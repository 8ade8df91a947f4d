//! Stable least-significant-digit radix sort by an integer key (Knuth, 1973, "The Art of Computer
//! Programming", volume 3, section 5.2.5).

use std::mem;

use bytemuck::Pod;

use crate::Result;
use crate::runtime::memory::TryGrow;

/// Buffers that are reused across calls of [`radix_sort`].
pub struct RadixScratch<T> {
    buffer: Vec<T>,
    bucket_offsets: Vec<u32>,
}

impl<T> Default for RadixScratch<T> {
    fn default() -> Self {
        Self { buffer: Vec::new(), bucket_offsets: Vec::new() }
    }
}

impl<T: Pod> RadixScratch<T> {
    /// Returns `len` items with unspecified values, for a caller that sorts short inputs itself.
    #[inline]
    pub fn get_buffer(&mut self, len: usize) -> Result<&mut [T]> {
        self.buffer.try_grow_to(len)?;
        Ok(&mut self.buffer[..len])
    }
}

/// Returns `items` sorted by `get_key`, whose values must be below `2^key_bits`.
///
/// It makes the minimum number of passes with digits of at most `max_digit_bits` bits. The passes
/// alternate between `items` and `scratch`, so the result can be in either, and `items` is left in
/// an unspecified order. `items.len()` must fit in a `u32`.
#[inline]
pub fn radix_sort<'a, T: Pod>(
    items: &'a mut [T],
    scratch: &'a mut RadixScratch<T>,
    key_bits: u32,
    max_digit_bits: u32,
    get_key: impl Fn(T) -> u32,
) -> Result<&'a [T]> {
    let n_passes = key_bits.div_ceil(max_digit_bits).max(1);
    let digit_bits = key_bits.div_ceil(n_passes);
    let digit_mask = (1 << digit_bits) - 1;
    scratch.buffer.try_grow_to(items.len())?;
    scratch.bucket_offsets.try_grow_to(digit_mask + 1)?;
    let bucket_offsets = &mut scratch.bucket_offsets[..=digit_mask];
    let mut destination = &mut scratch.buffer[..items.len()];
    let mut source = items;
    for pass in 0..n_passes {
        let get_digit = |item: T| (get_key(item) >> (pass * digit_bits)) as usize & digit_mask;
        bucket_offsets.fill(0);
        source.iter().for_each(|&item| bucket_offsets[get_digit(item)] += 1);
        let mut prefix_sum = 0;
        for offset in bucket_offsets.iter_mut() {
            prefix_sum += mem::replace(offset, prefix_sum);
        }
        for &item in source.iter() {
            let offset = &mut bucket_offsets[get_digit(item)];
            destination[*offset as usize] = item;
            *offset += 1;
        }
        mem::swap(&mut source, &mut destination);
    }
    Ok(source)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Random;

    #[test]
    fn matches_stable_sort_for_odd_and_even_pass_counts() {
        let mut random = Random::new(0);
        let mut scratch = RadixScratch::default();
        for len in [0, 1, 1000, 50] {
            for key_bits in [0, 1, 8, 9, 17, 32] {
                for max_digit_bits in [8, 11] {
                    let mut items = Vec::from_iter(
                        (0..len).map(|index| [random.next_index(1 << key_bits) as u32, index]),
                    );
                    let mut expected = items.clone();
                    expected.sort_by_key(|&[key, _]| key);
                    let actual = radix_sort(
                        &mut items,
                        &mut scratch,
                        key_bits,
                        max_digit_bits,
                        |[key, _]| key,
                    );
                    assert_eq!(actual.unwrap(), expected);
                }
            }
        }
    }
}
