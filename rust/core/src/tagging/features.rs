//! Feature extraction for the CRF: maps each token to row indices into the weight matrix.
//!
//! *Word features* depend on one word in a window of five tokens, and are looked up once per word
//! type. The three *n-gram features* combine adjacent words, and are looked up once per token.
//!
//! The order of the templates determines the feature keys, which are part of the model format.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use super::orthographic_features::{ABSENT_KEY, NormalizedWord, combine_keys, map_words};
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::text::Sentences;
use crate::{Result, ensure};

/// The number of features of the word at offset 0.
const N_CENTER_FEATURES: usize = 16;
/// The number of features of each of the words at offsets -1 and 1.
const N_ADJACENT_FEATURES: usize = 4;
/// The number of word features. They are ordered by offset (0, -1, 1, -2, 2), and the words at
/// offsets -2 and 2 have one each.
const N_WORD_FEATURES: usize = N_CENTER_FEATURES + 2 * N_ADJACENT_FEATURES + 2;
const N_NGRAM_FEATURES: usize = 3;
/// The number of features per token. A bit mask over them fits in a `u32`.
pub const N_FEATURES: usize = N_WORD_FEATURES + N_NGRAM_FEATURES;
/// The row index of an absent or unknown feature. Its weights are always zero.
pub const ZERO_ROW: u32 = 0;

const LOWERCASE_TEMPLATE: usize = 0;
const SHAPE_TEMPLATE: usize = 1;
/// The bit mask of the two word bigram features.
const BIGRAM_MASK: u32 = 0b11 << N_WORD_FEATURES;

type WordKeys = [u64; N_WORD_FEATURES];

#[rustfmt::skip]
fn compute_word_keys(word: &NormalizedWord) -> WordKeys {
    let lowercase = word.hash_lowercase();
    let shape = word.hash_shape();
    let [suffix1, suffix2, suffix3, suffix4, suffix5] =
        [1, 2, 3, 4, 5].map(|n_chars| word.hash_suffix(n_chars));
    let [prefix1, prefix2, prefix3, prefix4] =
        [1, 2, 3, 4].map(|n_chars| word.hash_prefix(n_chars));
    combine_with_template_ids([
        // Offset 0.
        lowercase, shape, word.hash_cased(), word.encode_length(),
        suffix1, suffix2, suffix3, suffix4, suffix5,
        prefix1, prefix2, prefix3, prefix4,
        word.hash_stem(1), word.hash_stem(2), combine_keys(shape, suffix2),
        // Offset -1.
        lowercase, shape, suffix2, suffix3,
        // Offset 1.
        lowercase, shape, suffix2, suffix3,
        // Offsets -2 and 2.
        lowercase, lowercase,
    ])
}

fn combine_with_template_ids(keys: WordKeys) -> WordKeys {
    std::array::from_fn(|template| combine_keys(template as u64 + 1, keys[template]))
}

/// A hasher for feature keys, which are already hashes.
#[derive(Default)]
pub struct PrehashedKeyHasher(u64);

impl Hasher for PrehashedKeyHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("PrehashedKeyHasher only supports u64 keys")
    }

    fn write_u64(&mut self, key: u64) {
        self.0 = key ^ key << 32;
    }
}

type KeyMap<T> = HashMap<u64, T, BuildHasherDefault<PrehashedKeyHasher>>;

/// A map from feature keys to row indices into the weight matrix.
#[derive(Default)]
pub struct FeatureIndex(KeyMap<u32>);

impl FeatureIndex {
    /// Maps `feature_keys[i]` to row `i + 1`.
    pub fn from_keys(feature_keys: &[u64]) -> Result<Self> {
        let mut rows = KeyMap::default();
        rows.try_reserve(feature_keys.len())?;
        rows.extend(feature_keys.iter().copied().zip(1..));
        ensure!(
            rows.len() == feature_keys.len(),
            "feature_keys must be unique, got {} distinct values among {}",
            rows.len(),
            feature_keys.len()
        );
        ensure!(
            !rows.contains_key(&ABSENT_KEY),
            "feature_keys must not contain the reserved key {ABSENT_KEY}"
        );
        Ok(Self(rows))
    }

    fn get_row(&self, key: u64) -> u32 {
        self.0.get(&key).copied().unwrap_or(ZERO_ROW)
    }

    /// Returns the row index of `key`. A new key is also appended to `feature_keys`.
    fn insert_key(&mut self, key: u64, feature_keys: &mut Vec<u64>) -> Result<u32> {
        if key == ABSENT_KEY {
            return Ok(ZERO_ROW);
        }
        self.0.try_reserve(1)?;
        let row = *self.0.entry(key).or_insert(feature_keys.len() as u32 + 1);
        if row as usize > feature_keys.len() {
            feature_keys.try_push(key)?;
        }
        Ok(row)
    }
}

/// The statistics of a word type that word dropout requires.
pub struct WordStatistics {
    /// The number of occurrences, ignoring case.
    pub frequency: u32,
    /// The bit mask of the features that no other word has, which would be unknown if this word
    /// were out of vocabulary.
    pub exclusive_features: u32,
}

/// The row indices of the features of every token.
pub struct TokenFeatures<'a> {
    pub sentences: Sentences<'a>,
    /// One entry per word type, followed by one for the sentence boundary.
    word_rows: Vec<[u32; N_WORD_FEATURES]>,
    /// One entry per token.
    ngram_rows: Vec<[u32; N_NGRAM_FEATURES]>,
}

impl<'a> TokenFeatures<'a> {
    /// Extracts the features that are in `feature_index`.
    pub fn from_index(
        context: &Context,
        sentences: Sentences<'a>,
        words: &[&[u8]],
        feature_index: &FeatureIndex,
    ) -> Result<Self> {
        const BLOCK_SIZE: usize = 256;
        let word_keys = compute_vocabulary_keys(context, sentences, words)?;
        let mut word_rows = memory::zeroed::<[u32; N_WORD_FEATURES]>(word_keys.len())?;
        let blocks = word_keys.chunks(BLOCK_SIZE).zip(word_rows.chunks_mut(BLOCK_SIZE));
        context.for_each(blocks, |(block_keys, block_rows)| {
            for (keys, rows) in block_keys.iter().zip(block_rows) {
                *rows = keys.map(|key| feature_index.get_row(key));
            }
            Ok(())
        })?;
        let ngram_rows = lookup_ngram_rows(context, sentences, &word_keys, feature_index)?;
        Ok(Self { sentences, word_rows, ngram_rows })
    }

    /// Extracts all word features, and the n-gram features that occur at least twice. Also returns
    /// the feature keys in row order.
    pub fn from_training_set(
        context: &Context,
        sentences: Sentences<'a>,
        words: &[&[u8]],
    ) -> Result<(Self, Vec<u64>)> {
        const BLOCK_SIZE: usize = 1024;
        let word_keys = compute_vocabulary_keys(context, sentences, words)?;
        let mut feature_index = FeatureIndex::default();
        let mut feature_keys = Vec::new();
        let repeated_keys = context.map(0..N_NGRAM_FEATURES, |template| {
            find_repeated_ngram_keys(context, sentences, &word_keys, template)
        })?;
        for key in repeated_keys.into_iter().flatten() {
            feature_index.insert_key(key, &mut feature_keys)?;
        }
        let ngram_rows = lookup_ngram_rows(context, sentences, &word_keys, &feature_index)?;
        let mut word_rows = memory::zeroed::<[u32; N_WORD_FEATURES]>(word_keys.len())?;
        for (keys, rows) in word_keys.chunks(BLOCK_SIZE).zip(word_rows.chunks_mut(BLOCK_SIZE)) {
            context.check_interrupt()?;
            for (&key, row) in keys.as_flattened().iter().zip(rows.as_flattened_mut()) {
                *row = feature_index.insert_key(key, &mut feature_keys)?;
            }
        }
        Ok((Self { sentences, word_rows, ngram_rows }, feature_keys))
    }

    /// Returns the row indices of the token at `position` in `sentence`, whose first token has the
    /// corpus-wide index `sentence_start`.
    #[inline(always)]
    pub fn get_rows(
        &self,
        sentence: &[u32],
        sentence_start: usize,
        position: usize,
    ) -> [u32; N_FEATURES] {
        const PREVIOUS_START: usize = N_CENTER_FEATURES;
        const NEXT_START: usize = PREVIOUS_START + N_ADJACENT_FEATURES;
        const OUTER_START: usize = NEXT_START + N_ADJACENT_FEATURES;
        let get_word_rows = |offset: isize| {
            &self.word_rows[get_neighbor_id(sentence, position, offset, self.word_rows.len() - 1)]
        };
        let mut rows = [ZERO_ROW; N_FEATURES];
        rows[..PREVIOUS_START].copy_from_slice(&get_word_rows(0)[..PREVIOUS_START]);
        rows[PREVIOUS_START..NEXT_START]
            .copy_from_slice(&get_word_rows(-1)[PREVIOUS_START..NEXT_START]);
        rows[NEXT_START..OUTER_START].copy_from_slice(&get_word_rows(1)[NEXT_START..OUTER_START]);
        rows[OUTER_START] = get_word_rows(-2)[OUTER_START];
        rows[OUTER_START + 1] = get_word_rows(2)[OUTER_START + 1];
        rows[N_WORD_FEATURES..].copy_from_slice(&self.ngram_rows[sentence_start + position]);
        rows
    }

    /// Computes the statistics of each word type, for a weight matrix with `n_rows` rows.
    pub fn compute_word_statistics(&self, n_rows: usize) -> Result<Vec<WordStatistics>> {
        let mut word_counts = memory::zeroed::<u32>(self.word_rows.len())?;
        self.sentences.word_ids().iter().for_each(|&word| word_counts[word as usize] += 1);
        let mut feature_counts = memory::zeroed::<u32>(n_rows)?;
        for (rows, word_count) in self.word_rows.iter().zip(word_counts) {
            for &row in rows[..N_CENTER_FEATURES].iter().filter(|&&row| row != ZERO_ROW) {
                feature_counts[row as usize] += word_count;
            }
        }
        memory::collect(self.word_rows.iter().map(|rows| {
            let frequency = feature_counts[rows[LOWERCASE_TEMPLATE] as usize];
            let exclusive_features = (0..N_CENTER_FEATURES)
                .filter(|&template| feature_counts[rows[template] as usize] <= frequency)
                .fold(BIGRAM_MASK, |mask, template| mask | 1 << template);
            WordStatistics { frequency, exclusive_features }
        }))
    }
}

/// Returns the word id at `position + offset`, or `boundary_id` if that is outside `sentence`.
#[inline(always)]
fn get_neighbor_id(sentence: &[u32], position: usize, offset: isize, boundary_id: usize) -> usize {
    sentence.get(position.wrapping_add_signed(offset)).map_or(boundary_id, |&word| word as usize)
}

/// Returns the keys of each word type, followed by those of the sentence boundary.
fn compute_vocabulary_keys(
    context: &Context,
    sentences: Sentences,
    words: &[&[u8]],
) -> Result<Vec<WordKeys>> {
    ensure!(
        words.len() == sentences.n_words(),
        "words has length {}, but sentences has n_words={}",
        words.len(),
        sentences.n_words()
    );
    let mut word_keys = map_words(context, words, compute_word_keys)?;
    word_keys.try_push(combine_with_template_ids([1; N_WORD_FEATURES]))?;
    Ok(word_keys)
}

/// Returns the key of the left word bigram (`template` 0), the right word bigram (1) or the shape
/// trigram (2) at `position`.
#[inline]
fn compute_ngram_key(
    word_keys: &[WordKeys],
    sentence: &[u32],
    position: usize,
    template: usize,
) -> u64 {
    let get_keys = |offset: isize| {
        &word_keys[get_neighbor_id(sentence, position, offset, word_keys.len() - 1)]
    };
    let get_word = |offset: isize| get_keys(offset)[LOWERCASE_TEMPLATE];
    let get_shape = |offset: isize| get_keys(offset)[SHAPE_TEMPLATE];
    let ngram_key = match template {
        0 => combine_keys(get_word(-1), get_word(0)),
        1 => combine_keys(get_word(0), get_word(1)),
        _ => combine_keys(combine_keys(get_shape(-1), get_shape(0)), get_shape(1)),
    };
    combine_keys((N_WORD_FEATURES + 1 + template) as u64, ngram_key)
}

/// Returns the keys of an n-gram template that occur at least twice, ordered by second occurrence.
fn find_repeated_ngram_keys(
    context: &Context,
    sentences: Sentences,
    word_keys: &[WordKeys],
    template: usize,
) -> Result<Vec<u64>> {
    const INTERRUPT_CHECK_INTERVAL: usize = 256;
    let mut counts = KeyMap::<u8>::default();
    let mut repeated_keys = Vec::new();
    for index in 0..sentences.len() {
        if index % INTERRUPT_CHECK_INTERVAL == 0 {
            context.check_interrupt()?;
        }
        let sentence = sentences.get(index);
        counts.try_reserve(sentence.len())?;
        for position in 0..sentence.len() {
            let key = compute_ngram_key(word_keys, sentence, position, template);
            let count = counts.entry(key).or_default();
            *count = count.saturating_add(1);
            if *count == 2 {
                repeated_keys.try_push(key)?;
            }
        }
    }
    Ok(repeated_keys)
}

fn lookup_ngram_rows(
    context: &Context,
    sentences: Sentences,
    word_keys: &[WordKeys],
    feature_index: &FeatureIndex,
) -> Result<Vec<[u32; N_NGRAM_FEATURES]>> {
    const TOKENS_PER_BLOCK: usize = 2048;
    let mut ngram_rows = memory::zeroed::<[u32; N_NGRAM_FEATURES]>(sentences.word_ids().len())?;
    let blocks = sentences
        .partition_by_cost(TOKENS_PER_BLOCK, |index| sentences.token_range(index).len())?;
    let token_counts = blocks.iter().map(|block| sentences.block_token_range(block.clone()).len());
    let chunks = memory::split_by_lengths(&mut ngram_rows, token_counts)?;
    context.for_each(blocks.iter().zip(chunks), |(block, chunk)| {
        let tokens = block
            .clone()
            .map(|index| sentences.get(index))
            .flat_map(|sentence| (0..sentence.len()).map(move |position| (sentence, position)));
        for ((sentence, position), rows) in tokens.zip(chunk) {
            *rows = std::array::from_fn(|template| {
                feature_index.get_row(compute_ngram_key(word_keys, sentence, position, template))
            });
        }
        Ok(())
    })?;
    Ok(ngram_rows)
}
