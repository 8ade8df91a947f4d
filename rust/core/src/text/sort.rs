//! Sorts the entries of one row by id: a rank sort for short rows, and a radix sort for long ones.

use super::csr::TermCount;
use crate::Result;
use crate::radix_sort::{RadixScratch, radix_sort};
use crate::simd;

/// Below this length, comparing all pairs in SIMD lanes is faster than a radix sort.
const MIN_RADIX_LEN: usize = 256;
const MAX_DIGIT_BITS: u32 = 11;
/// The number of entries whose ranks are computed in one pass over the row.
const RANK_CHUNK_LEN: usize = 32;

/// Reusable sort buffers.
#[derive(Default)]
pub struct RowSorter {
    scratch: RadixScratch<TermCount>,
}

impl RowSorter {
    /// Returns `entries` sorted by id. Every id must be less than `n_ids`.
    pub fn sort<'a>(
        &'a mut self,
        entries: &'a mut [TermCount],
        n_ids: usize,
    ) -> Result<&'a [TermCount]> {
        let len = entries.len();
        if len < MIN_RADIX_LEN {
            let sorted = self.scratch.get_buffer(len)?;
            sort_by_rank(entries, sorted);
            return Ok(sorted);
        }
        // A pass costs `O(len + n_buckets)`, so `n_buckets` is limited to `8 * len`.
        let id_bits = n_ids.next_power_of_two().ilog2().max(1);
        let max_digit_bits = (len.ilog2() + 3).min(MAX_DIGIT_BITS);
        radix_sort(entries, &mut self.scratch, id_bits, max_digit_bits, |entry| entry.id)
    }
}

/// Writes each entry at its rank, the number of smaller ids, plus the number of preceding ties.
#[pulp::with_simd(sort_by_rank = simd::arch())]
#[inline(always)]
fn sort_by_rank_with<'a, S: pulp::Simd>(
    simd: S,
    entries: &'a [TermCount],
    sorted: &'a mut [TermCount],
) {
    let mut tie_counts = [0_u8; MIN_RADIX_LEN];
    for chunk in entries.chunks(RANK_CHUNK_LEN) {
        let mut ids = [0; RANK_CHUNK_LEN];
        let mut ranks = [0; RANK_CHUNK_LEN];
        ids.iter_mut().zip(chunk).for_each(|(id, entry)| *id = entry.id as i32);
        for entry in entries {
            let compared_id = simd.splat_i32s(entry.id as i32);
            for (ranks, &ids) in
                S::as_mut_simd_i32s(&mut ranks).0.iter_mut().zip(S::as_simd_i32s(&ids).0)
            {
                let greater_mask = simd.select_i32s(
                    simd.greater_than_i32s(ids, compared_id),
                    simd.splat_i32s(-1),
                    simd.splat_i32s(0),
                );
                *ranks = simd.sub_i32s(*ranks, greater_mask);
            }
        }
        for (&entry, rank) in chunk.iter().zip(ranks) {
            let n_ties = &mut tie_counts[rank as usize % MIN_RADIX_LEN];
            sorted[rank as usize + usize::from(*n_ties)] = entry;
            *n_ties += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Random;

    #[test]
    fn sort_matches_std_sort_for_all_lengths_and_id_ranges() {
        let mut random = Random::new(0);
        let mut sorter = RowSorter::default();
        for len in [0, 1, MIN_RADIX_LEN - 1, MIN_RADIX_LEN, 300, 5000] {
            for n_ids in [1, 2, 1000, 1 << 17, i32::MAX as usize] {
                let ids = (0..len).map(|_| random.next_index(n_ids) as u32);
                let mut entries: Vec<_> =
                    ids.map(|id| TermCount { id, count: id as i32 }).collect();
                let mut expected = entries.clone();
                expected.sort_by_key(|entry| entry.id);
                assert_eq!(sorter.sort(&mut entries, n_ids).unwrap(), expected);
            }
        }
    }
}
