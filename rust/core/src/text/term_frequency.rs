//! A sparse accumulator for the term frequencies of one document.

use super::csr::TermCount;
use crate::Result;
use crate::runtime::memory::{self, TryGrow};

/// A dense array of counts, all zero between documents, and a list of its nonzero entries.
#[derive(Default)]
pub struct TermFrequencies {
    /// Indexed by `id + 1`, so that `UNKNOWN_ID` wraps around to the sentinel at index 0.
    counts: Vec<i32>,
    /// The first `n_distinct` elements are the document's ids, in order of first occurrence.
    distinct_ids: Vec<u32>,
    n_distinct: usize,
    /// The length of the iterator that [`Self::drain`] last returned.
    n_drained: usize,
}

impl TermFrequencies {
    /// Counts `ids`, each of which is less than `n_ids` or equal to `UNKNOWN_ID`.
    #[inline]
    pub fn add_ids(&mut self, ids: &[u32], n_ids: usize) -> Result<()> {
        if self.counts.len() <= n_ids {
            let mut counts = memory::zeroed((n_ids + 1).max(2 * self.counts.len()))?;
            counts[..self.counts.len()].copy_from_slice(&self.counts);
            memory::release(std::mem::replace(&mut self.counts, counts));
        }
        self.distinct_ids.try_grow_to(self.n_distinct + ids.len())?;
        let counts = &mut self.counts[..];
        let distinct_ids = &mut self.distinct_ids[..];
        // A nonzero sentinel keeps `UNKNOWN_ID` out of `distinct_ids`.
        counts[0] = 1;
        let mut n_distinct = self.n_distinct;
        for ids in ids.chunks(64) {
            // `count == 0` is unpredictable, and a store whose address depended on it would stall
            // the next load. So the results are collected in a bit mask first.
            let mut new_id_mask = 0_u64;
            for (bit, &id) in ids.iter().enumerate() {
                let count = &mut counts[id.wrapping_add(1) as usize];
                new_id_mask |= u64::from(*count == 0) << bit;
                *count += 1;
            }
            while new_id_mask != 0 {
                distinct_ids[n_distinct] = ids[new_id_mask.trailing_zeros() as usize];
                n_distinct += 1;
                new_id_mask &= new_id_mask - 1;
            }
        }
        self.n_distinct = n_distinct;
        Ok(())
    }

    /// Returns whether `counts` is allocated and the last document was fully drained.
    pub fn is_reusable(&self) -> bool {
        let last_id = self.distinct_ids[..self.n_drained].last();
        !self.counts.is_empty()
            && self.n_distinct == 0
            && last_id.is_none_or(|&id| self.counts[id as usize + 1] == 0)
    }

    /// Yields the document's counts in order of first occurrence, and resets them to zero. The
    /// caller must exhaust the iterator.
    #[inline]
    pub fn drain(&mut self) -> impl ExactSizeIterator<Item = TermCount> {
        self.n_drained = std::mem::take(&mut self.n_distinct);
        let counts = &mut self.counts[..];
        self.distinct_ids[..self.n_drained]
            .iter()
            .map(|&id| TermCount { id, count: std::mem::take(&mut counts[id as usize + 1]) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accumulator_is_reusable_only_after_full_drain() {
        for n_consumed in 0..=3 {
            let mut frequencies = TermFrequencies::default();
            frequencies.add_ids(&[4, u32::MAX, 1, 4, 0], 5).unwrap();
            assert!(!frequencies.is_reusable());
            let entries = frequencies.drain().take(n_consumed);
            let actual = Vec::from_iter(entries.map(|entry| (entry.id, entry.count)));
            assert_eq!(actual, [(4, 2), (1, 1), (0, 1)][..n_consumed]);
            assert_eq!(frequencies.is_reusable(), n_consumed == 3);
        }
    }
}
