//! Sequence taggers: a linear-chain conditional random field (CRF), and the kernels of a hidden
//! Markov model (HMM).
//!
//! Both are first-order chains and share one [`lattice`], which vectorizes over the tags. Sentences
//! arrive as word ids, so orthographic features are computed once per word type, not per token.

mod crf;
mod features;
mod hmm;
mod lattice;
mod orthographic_features;
mod train;

pub use crf::{Crf, CrfPrediction};
pub use hmm::{Hmm, HmmCounts};
pub use orthographic_features::{N_SIGNATURE_LEVELS, compute_word_signatures};
pub use train::{CrfParameters, CrfSettings, fit_crf};

use std::ops::Range;

use crate::text::Sentences;
use crate::{Result, ensure};

/// The version of the feature templates and hashes, which model files store. It must be incremented
/// whenever the feature keys of any word change.
pub const FEATURES_VERSION: u32 = 1;

/// The maximum of `n_tags`. Inference takes `O(n_tags²)` time per token.
pub const MAX_TAGS: usize = 2048;

/// The set of allowed tags of each token.
#[derive(Clone, Copy)]
pub struct AllowedTags<'a> {
    set_indices: &'a [u32],
    tag_sets: &'a [bool],
    n_tags: usize,
}

impl<'a> AllowedTags<'a> {
    /// Validates `tag_sets`, a mask of shape `(n_sets, n_tags)`, and `set_indices`, which contains
    /// a row index into `tag_sets` for each token.
    pub fn new(set_indices: &'a [u32], tag_sets: &'a [bool], n_tags: usize) -> Result<Self> {
        check_tag_count(n_tags)?;
        let n_sets = tag_sets.len() / n_tags;
        for &set_index in set_indices {
            ensure!(
                (set_index as usize) < n_sets,
                "set_indices contains {set_index}, but tag_sets has {n_sets} rows"
            );
        }
        for (set_index, tag_set) in tag_sets.chunks(n_tags).enumerate() {
            ensure!(
                tag_set.contains(&true),
                "tag_sets[{set_index}] is empty, but each set must allow at least one tag"
            );
        }
        Ok(Self { set_indices, tag_sets, n_tags })
    }

    #[inline(always)]
    fn get_mask(&self, token: usize) -> &'a [bool] {
        &self.tag_sets[self.set_indices[token] as usize * self.n_tags..][..self.n_tags]
    }

    /// Checks that there is one tag set per token and one sample weight per sentence.
    fn check_lengths(&self, sentences: Sentences, sample_weight: &[f64]) -> Result<()> {
        let n_tokens = sentences.word_ids().len();
        ensure!(
            self.set_indices.len() == n_tokens,
            "set_indices has length {}, but sentences has n_tokens={n_tokens}",
            self.set_indices.len()
        );
        ensure!(
            sample_weight.len() == sentences.len(),
            "sample_weight has length {}, but n_sentences={}",
            sample_weight.len(),
            sentences.len()
        );
        Ok(())
    }
}

fn check_tag_count(n_tags: usize) -> Result<()> {
    ensure!(
        (1..=MAX_TAGS).contains(&n_tags),
        "n_tags must be between 1 and {MAX_TAGS}, got {n_tags}"
    );
    Ok(())
}

/// Partitions `sentences` into blocks that take about 100 µs each, for any `n_tags`.
fn partition_sentences(sentences: Sentences, n_tags: usize) -> Result<Vec<Range<usize>>> {
    let tokens_per_block = (1 << 19) / (512 + n_tags * n_tags / 4);
    sentences.partition_by_cost(tokens_per_block, |index| sentences.token_range(index).len())
}
