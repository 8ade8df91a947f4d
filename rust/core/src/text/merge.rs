//! Merges the per-thread vocabularies into one, in lexicographic byte order. For UTF-8 that is
//! Python's string order.
//!
//! The algorithm is a parallel sample sort: sampled splitters partition the terms into buckets,
//! and one thread sorts each bucket. A term's *global id* is its index in the concatenation of the
//! per-thread vocabularies, and its *rank* is its index in the merged vocabulary.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use bytemuck::{Pod, Zeroable};

use super::StringArray;
use super::counter::LocalVocabulary;
use super::term_table::{KEY_BYTES, N_PREFETCH_STAGES, PREFIX_BYTES, validate_term_count};
use crate::Result;
use crate::matrix::chunk_ranges;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::prefetch;

/// The target size of a bucket, whose keys then fit in the L2 cache.
const TERMS_PER_BUCKET: usize = 1 << 13;
const MAX_BUCKETS: usize = 1 << 12;
/// The number of terms that one task partitions into buckets.
const TERMS_PER_TASK: usize = 1 << 15;
/// The number of sorted terms that are prefetched together.
const PREFETCH_LEN: usize = 128;
/// The number of sampled terms per bucket. Oversampling balances the bucket sizes.
const OVERSAMPLING: usize = 8;

pub struct MergedVocabulary {
    pub terms: StringArray,
    /// The rank of each global id.
    pub ranks: Vec<u32>,
    /// The first global id of each thread.
    pub thread_offsets: Vec<usize>,
}

/// From the most significant byte: the term's zero-padded prefix, its length capped at
/// `PREFIX_BYTES + 1`, and its global id. Integer comparison orders all terms except those that
/// are longer than a common prefix.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
struct SortKey(u128);

impl SortKey {
    /// Returns the prefix and the capped length, without the global id.
    #[inline]
    fn term_bits(self) -> u128 {
        self.0 >> 32
    }

    #[inline]
    fn global_id(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline]
    fn capped_len(self) -> usize {
        usize::from(self.term_bits() as u8)
    }
}

/// The per-thread vocabularies, indexed by global id.
struct GlobalIndex {
    vocabularies: Vec<LocalVocabulary>,
    /// The first global id of each thread, followed by the total count.
    thread_offsets: Vec<usize>,
}

impl GlobalIndex {
    /// Returns the vocabulary that contains `global_id`, and the term's id in it.
    #[inline]
    fn locate_term(&self, global_id: usize) -> (&LocalVocabulary, usize) {
        let thread = self.thread_offsets.partition_point(|&offset| offset <= global_id) - 1;
        (&self.vocabularies[thread], global_id - self.thread_offsets[thread])
    }

    #[inline]
    fn get_term<'a>(&'a self, global_id: usize, buffer: &'a mut [u8; KEY_BYTES]) -> &'a [u8] {
        let (vocabulary, id) = self.locate_term(global_id);
        vocabulary.table.get_term(id, buffer)
    }

    #[inline]
    fn make_sort_key(&self, global_id: usize) -> SortKey {
        let (vocabulary, id) = self.locate_term(global_id);
        let (prefix, len) = vocabulary.table.get_prefix(id);
        let capped_len = len.min(PREFIX_BYTES + 1);
        SortKey(prefix.swap_bytes() | (capped_len as u128) << 32 | global_id as u128)
    }

    /// Prefetches the data of `keys`, since sorted order is random access to the tables. Each
    /// stage prefetches the addresses that the next stage loads.
    fn prefetch_terms(&self, keys: &[SortKey], ranks: &[AtomicU32]) {
        let mut truncated_terms = [(&self.vocabularies[0], 0); 2 * PREFETCH_LEN];
        let mut n_truncated = 0;
        for key in keys {
            let (vocabulary, id) = self.locate_term(key.global_id());
            prefetch(&vocabulary.document_frequencies[id]);
            prefetch(&ranks[key.global_id()]);
            truncated_terms[n_truncated] = (vocabulary, id);
            n_truncated += usize::from(key.capped_len() > PREFIX_BYTES);
        }
        for stage in 0..N_PREFETCH_STAGES {
            truncated_terms[..n_truncated]
                .iter()
                .for_each(|(vocabulary, id)| vocabulary.table.prefetch_term(*id, stage));
        }
    }
}

/// Returns the merged vocabulary, and the document frequency of each of its terms.
pub fn merge_vocabularies(
    context: &Context,
    mut vocabularies: Vec<LocalVocabulary>,
) -> Result<(MergedVocabulary, Vec<u32>)> {
    let mut thread_offsets = vec![0];
    let mut n_global_ids = 0;
    for vocabulary in &mut vocabularies {
        vocabulary.table.release_slots();
        n_global_ids += vocabulary.table.len();
        thread_offsets.push(n_global_ids);
    }
    validate_term_count(n_global_ids)?;
    let index = GlobalIndex { vocabularies, thread_offsets };

    let splitters = select_splitters(&index, n_global_ids);
    let chunks = context.map(chunk_ranges(n_global_ids, TERMS_PER_TASK), |global_ids| {
        PartitionedChunk::new(&index, global_ids, &splitters)
    })?;
    // Ranks are relative to their bucket until the bucket offsets are added below.
    let ranks = memory::collect((0..n_global_ids).map(|_| AtomicU32::new(0)))?;
    let buckets = context.map_with(
        &mut context.create_scratch(),
        0..splitters.len() + 1,
        |keys: &mut Vec<_>, bucket| {
            keys.clear();
            chunks.iter().try_for_each(|chunk| keys.try_extend(chunk.get_bucket(bucket)))?;
            merge_bucket(&index, keys, &ranks)
        },
    )?;
    let GlobalIndex { vocabularies, thread_offsets } = index;
    vocabularies.into_iter().for_each(|vocabulary| vocabulary.table.release_keys());

    let terms = StringArray::concat(buckets.iter().map(|(terms, _)| terms))?;
    let mut document_frequencies = memory::with_capacity(terms.len())?;
    let mut bucket_offsets = Vec::new();
    for (_, frequencies) in buckets {
        bucket_offsets.push(document_frequencies.len() as u32);
        document_frequencies.extend(frequencies);
    }
    context.for_each(chunks.into_iter(), |chunk| {
        for (bucket, offset) in bucket_offsets.iter().enumerate() {
            for rank in chunk.get_bucket(bucket).iter().map(|key| &ranks[key.global_id()]) {
                rank.store(rank.load(Relaxed) + offset, Relaxed);
            }
        }
        memory::release(chunk.keys);
        Ok(())
    })?;
    let ranks = ranks.into_iter().map(AtomicU32::into_inner).collect();
    Ok((MergedVocabulary { terms, ranks, thread_offsets }, document_frequencies))
}

fn select_splitters(index: &GlobalIndex, n_global_ids: usize) -> Vec<u128> {
    let n_samples = (n_global_ids / TERMS_PER_BUCKET).min(MAX_BUCKETS) * OVERSAMPLING;
    let get_sample = |i| index.make_sort_key(i * (n_global_ids / n_samples)).term_bits();
    let mut samples: Vec<_> = (0..n_samples).map(get_sample).collect();
    samples.sort_unstable();
    samples.into_iter().step_by(OVERSAMPLING).skip(1).collect()
}

/// The sort keys of a range of global ids, grouped by bucket with a counting sort.
struct PartitionedChunk {
    keys: Vec<SortKey>,
    bucket_starts: Vec<usize>,
}

impl PartitionedChunk {
    fn new(index: &GlobalIndex, global_ids: Range<usize>, splitters: &[u128]) -> Result<Self> {
        let unsorted_keys = memory::collect(global_ids.map(|id| index.make_sort_key(id)))?;
        let find_bucket =
            |key: &SortKey| splitters.partition_point(|&splitter| splitter <= key.term_bits());
        let buckets = memory::collect(unsorted_keys.iter().map(find_bucket))?;
        // The size of bucket `b` is counted at `b + 2`. After the prefix sum, `b + 1` is its write
        // cursor, which the scatter advances to the start of bucket `b + 1`.
        let mut bucket_starts = memory::zeroed::<usize>(splitters.len() + 3)?;
        buckets.iter().for_each(|bucket| bucket_starts[bucket + 2] += 1);
        (1..bucket_starts.len()).for_each(|i| bucket_starts[i] += bucket_starts[i - 1]);
        let mut keys = memory::zeroed(unsorted_keys.len())?;
        for (key, bucket) in unsorted_keys.into_iter().zip(buckets) {
            keys[bucket_starts[bucket + 1]] = key;
            bucket_starts[bucket + 1] += 1;
        }
        Ok(Self { keys, bucket_starts })
    }

    fn get_bucket(&self, bucket: usize) -> &[SortKey] {
        &self.keys[self.bucket_starts[bucket]..self.bucket_starts[bucket + 1]]
    }
}

/// Returns the sorted distinct terms of a bucket and their document frequencies. Sets the `ranks`
/// of `keys`, relative to the bucket.
fn merge_bucket(
    index: &GlobalIndex,
    keys: &mut [SortKey],
    ranks: &[AtomicU32],
) -> Result<(StringArray, Vec<u32>)> {
    keys.sort_unstable();
    let mut terms = StringArray::default();
    let mut document_frequencies = memory::with_capacity(keys.len())?;
    let mut push_term = |term: &[u8], term_keys: &[SortKey]| {
        let mut document_frequency = 0;
        for key in term_keys {
            let (vocabulary, id) = index.locate_term(key.global_id());
            document_frequency += vocabulary.document_frequencies[id];
            ranks[key.global_id()].store(terms.len() as u32, Relaxed);
        }
        document_frequencies.push(document_frequency);
        terms.push(term)
    };
    let compare_terms = |a: &SortKey, b: &SortKey| {
        let [buffer_a, buffer_b] = &mut [[0; KEY_BYTES]; 2];
        index.get_term(a.global_id(), buffer_a).cmp(index.get_term(b.global_id(), buffer_b))
    };
    let mut remaining_keys = keys;
    while !remaining_keys.is_empty() {
        // A batch extends to the end of its last run of equal `term_bits`.
        let max_term_bits = remaining_keys[PREFETCH_LEN.min(remaining_keys.len()) - 1].term_bits();
        let batch_len = remaining_keys.partition_point(|key| key.term_bits() <= max_term_bits);
        let batch = remaining_keys.split_off_mut(..batch_len).unwrap_or_default();
        index.prefetch_terms(&batch[..batch_len.min(2 * PREFETCH_LEN)], ranks);
        for run in batch.chunk_by_mut(|a, b| a.term_bits() == b.term_bits()) {
            if run[0].capped_len() <= PREFIX_BYTES {
                push_term(&run[0].0.to_be_bytes()[..run[0].capped_len()], run)?;
                continue;
            }
            run.sort_unstable_by(compare_terms);
            for term_keys in run.chunk_by(|a, b| compare_terms(a, b).is_eq()) {
                let buffer = &mut [0; KEY_BYTES];
                push_term(index.get_term(term_keys[0].global_id(), buffer), term_keys)?;
            }
        }
    }
    Ok((terms, document_frequencies))
}
