//! A CSR index of the word pairs that co-occur in a range of sentence pairs.
//!
//! The index stores the offset of each token pair within the row of its source word. That takes 4
//! bytes per token pair, and avoids hash table lookups in every EM iteration.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::{AlignerSettings, Bitext, SOURCE, TARGET};
use crate::Result;
use crate::runtime::memory::{self, TryGrow};
use crate::runtime::{Context, partition_by_cost};

/// The number of token pairs per task when the index is built.
const TOKEN_PAIRS_PER_INDEXING_TASK: usize = 1 << 18;
/// The number of token pairs per inference block, which takes about 100 µs.
const TOKEN_PAIRS_PER_BLOCK: usize = 1 << 13;

pub struct CooccurrenceIndex {
    /// The indices of the sentence pairs that are covered.
    sentence_range: Range<usize>,
    /// The CSR row offsets into `target_ids`, with one row per source word.
    pub row_offsets: Vec<usize>,
    /// The target word id of each word pair.
    pub target_ids: Vec<u32>,
    /// The offset of each sentence pair into `entry_offsets`.
    sentence_offsets: Vec<usize>,
    /// For each token pair, the offset of its word pair within its CSR row. The token pairs of one
    /// source token are contiguous.
    entry_offsets: Vec<u32>,
    /// Ranges of source word ids with approximately equal numbers of token pairs.
    pub shards: Vec<Range<usize>>,
}

impl CooccurrenceIndex {
    pub fn new(
        context: &Context,
        bitext: Bitext,
        sentence_range: Range<usize>,
        settings: &AlignerSettings,
    ) -> Result<Self> {
        let n_words = bitext.sentences[SOURCE].n_words();
        let mut sentence_offsets = memory::with_capacity(sentence_range.len() + 1)?;
        sentence_offsets.push(0);
        let mut posting_offsets = memory::zeroed::<usize>(n_words + 1)?;
        let mut word_costs = memory::zeroed::<usize>(n_words)?;
        for index in sentence_range.clone() {
            let [source, target] = bitext.get_pair(index, settings);
            let sentence_offset = sentence_offsets[index - sentence_range.start];
            sentence_offsets.push(sentence_offset + source.len() * target.len());
            for &word in source {
                posting_offsets[word as usize + 1] += 1;
                word_costs[word as usize] += target.len();
            }
        }
        (0..n_words).for_each(|word| posting_offsets[word + 1] += posting_offsets[word]);
        // An inverted index: the `[sentence_index, position]` of each occurrence of each source
        // word.
        let mut postings = memory::zeroed::<[u32; 2]>(posting_offsets[n_words])?;
        let mut write_offsets = memory::collect(posting_offsets.iter().copied())?;
        for index in sentence_range.clone() {
            for (position, &word) in bitext.get_pair(index, settings)[SOURCE].iter().enumerate() {
                postings[write_offsets[word as usize]] = [index as u32, position as u32];
                write_offsets[word as usize] += 1;
            }
        }

        let n_token_pairs = sentence_offsets[sentence_range.len()];
        let mut entry_offsets = memory::zeroed::<u32>(n_token_pairs)?;
        // Threads write to disjoint but interleaved elements.
        let atomic_offsets = &*AtomicU32::from_mut_slice(&mut entry_offsets);
        // `slots` maps a target word to 1 plus its offset in the current row, or to 0 if absent.
        let build_rows = |slots: &mut Vec<u32>, words: Range<usize>| {
            slots.try_grow_to(bitext.sentences[TARGET].n_words())?;
            let mut target_ids = Vec::new();
            let mut row_lengths = memory::with_capacity(words.len())?;
            for word in words {
                let row_start = target_ids.len();
                for &[index, position] in
                    &postings[posting_offsets[word]..posting_offsets[word + 1]]
                {
                    let target = bitext.sentences[TARGET].get(index as usize);
                    let token_offset = sentence_offsets[index as usize - sentence_range.start]
                        + position as usize * target.len();
                    let mut row_end = target_ids.len();
                    target_ids.try_grow_to(row_end + target.len())?;
                    for (&target_id, entry_offset) in
                        target.iter().zip(&atomic_offsets[token_offset..])
                    {
                        let slot = &mut slots[target_id as usize];
                        target_ids[row_end] = target_id;
                        row_end += usize::from(*slot == 0);
                        *slot = if *slot == 0 { (row_end - row_start) as u32 } else { *slot };
                        entry_offset.store(*slot - 1, Relaxed);
                    }
                    target_ids.truncate(row_end);
                }
                target_ids[row_start..].iter().for_each(|&target_id| slots[target_id as usize] = 0);
                row_lengths.push(target_ids.len() - row_start);
            }
            Ok((target_ids, row_lengths))
        };
        let tasks = partition_by_cost(word_costs.iter().copied(), TOKEN_PAIRS_PER_INDEXING_TASK)?;
        let chunks =
            context.map_with(&mut context.create_scratch(), tasks.into_iter(), build_rows)?;

        let mut target_ids = memory::with_capacity(chunks.iter().map(|(ids, _)| ids.len()).sum())?;
        let mut row_offsets = memory::with_capacity(n_words + 1)?;
        row_offsets.push(0);
        for (chunk_ids, row_lengths) in chunks {
            target_ids.extend_from_slice(&chunk_ids);
            memory::release(chunk_ids);
            for row_length in row_lengths {
                row_offsets.push(row_offsets[row_offsets.len() - 1] + row_length);
            }
        }
        // About three shards per thread, but one shard if there is one thread.
        let shard_cost = n_token_pairs.div_ceil(3 * context.n_threads() - 2);
        let shards = partition_by_cost(word_costs.into_iter(), shard_cost)?;
        Ok(Self {
            sentence_range,
            row_offsets,
            target_ids,
            sentence_offsets,
            entry_offsets,
            shards,
        })
    }

    /// Returns the entry offsets of sentence pair `index`, of shape `(source_length,
    /// target_length)`.
    #[inline]
    pub fn get_entry_offsets(&self, index: usize) -> &[u32] {
        let local_index = index - self.sentence_range.start;
        &self.entry_offsets
            [self.sentence_offsets[local_index]..self.sentence_offsets[local_index + 1]]
    }

    /// Returns the range of the word pairs whose source word id is in `words`.
    #[inline]
    pub fn get_entry_range(&self, words: Range<usize>) -> Range<usize> {
        self.row_offsets[words.start]..self.row_offsets[words.end]
    }

    /// Partitions the sentence pairs into blocks of about [`TOKEN_PAIRS_PER_BLOCK`] token pairs.
    pub fn partition_sentences(&self) -> Result<Vec<Range<usize>>> {
        let costs =
            self.sentence_range.clone().map(|index| 1 + self.get_entry_offsets(index).len());
        let mut blocks = partition_by_cost(costs, TOKEN_PAIRS_PER_BLOCK)?;
        for block in &mut blocks {
            *block = self.sentence_range.start + block.start..self.sentence_range.start + block.end;
        }
        Ok(blocks)
    }

    /// Splits `counts`, of shape `(n_word_pairs, counts_per_pair)`, into one slice per shard.
    pub fn split_by_shard<'a, T>(
        &self,
        counts: &'a mut [T],
        counts_per_pair: usize,
    ) -> Result<Vec<&'a mut [T]>> {
        let lengths = self
            .shards
            .iter()
            .map(|words| self.get_entry_range(words.clone()).len() * counts_per_pair);
        memory::split_by_lengths(counts, lengths)
    }
}
