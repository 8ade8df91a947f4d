//! Sentences as sequences of word ids, the input of the tagging, alignment and grammar kernels.
//! With ids, a kernel computes the features of a word once per type and not once per token.

use std::ops::Range;

use crate::error::describe_offsets;
use crate::runtime::partition_by_cost;
use crate::{Result, ensure};

/// The word id of each token of concatenated sentences.
#[derive(Clone, Copy)]
pub struct Sentences<'a> {
    word_ids: &'a [u32],
    offsets: &'a [usize],
    n_words: usize,
}

impl<'a> Sentences<'a> {
    /// Validates the arrays. `offsets` contains the first token index of each sentence, followed
    /// by the number of tokens.
    pub fn new(word_ids: &'a [u32], offsets: &'a [usize], n_words: usize) -> Result<Self> {
        let n_tokens = word_ids.len();
        ensure!(
            offsets.first() == Some(&0) && offsets.last() == Some(&n_tokens) && offsets.is_sorted(),
            "sentence offsets must be non-decreasing from 0 to n_tokens={n_tokens}, but got {}",
            describe_offsets(offsets)
        );
        ensure!(
            word_ids.iter().all(|&id| (id as usize) < n_words),
            "word_ids contains {}, but each id must be less than n_words={n_words}",
            word_ids.iter().max().unwrap_or(&0)
        );
        ensure!(
            n_tokens.max(offsets.len()) < u32::MAX as usize,
            "n_tokens={n_tokens} and n_sentences={} must both be less than 2^32 - 2",
            offsets.len() - 1
        );
        Ok(Self { word_ids, offsets, n_words })
    }

    /// Returns the number of sentences.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Returns whether there are no sentences.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the vocabulary size.
    pub fn n_words(&self) -> usize {
        self.n_words
    }

    /// Returns the word ids of all tokens.
    pub fn word_ids(&self) -> &'a [u32] {
        self.word_ids
    }

    /// Returns the token indices of a range of sentences.
    #[inline]
    pub fn block_token_range(&self, sentences: Range<usize>) -> Range<usize> {
        self.offsets[sentences.start]..self.offsets[sentences.end]
    }

    /// Returns the token indices of one sentence.
    #[inline]
    pub fn token_range(&self, sentence: usize) -> Range<usize> {
        self.block_token_range(sentence..sentence + 1)
    }

    /// Returns the word ids of one sentence.
    #[inline]
    pub fn get(&self, sentence: usize) -> &'a [u32] {
        &self.word_ids[self.token_range(sentence)]
    }

    /// Partitions the sentences into ranges, ending each when its cost reaches `target_cost`.
    pub fn partition_by_cost(
        &self,
        target_cost: usize,
        get_cost: impl Fn(usize) -> usize,
    ) -> Result<Vec<Range<usize>>> {
        partition_by_cost((0..self.len()).map(|sentence| 1 + get_cost(sentence)), target_cost)
    }
}
