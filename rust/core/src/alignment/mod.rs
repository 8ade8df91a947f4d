//! Word alignment with IBM Model 1, the diagonal Model 2 or an HMM, in both directions at once.
//!
//! A *token pair* is a source token and a target token of one sentence pair. A *word pair* is a
//! source word type and a target word type. Arrays of length two are indexed by language
//! ([`SOURCE`], [`TARGET`]) or by direction. The [`FORWARD`] direction generates target words from
//! source words, and the [`REVERSE`] direction does the opposite, so the index of a direction
//! equals that of the language on which it is conditioned.
//!
//! - Brown, Della Pietra, Della Pietra and Mercer (1993), "The Mathematics of Statistical Machine
//!   Translation: Parameter Estimation".
//! - Dyer, Chahuneau and Smith (2013), "A Simple, Fast, and Effective Reparameterization of IBM
//!   Model 2".
//! - Vogel, Ney and Tillmann (1996), "HMM-Based Word Alignment in Statistical Translation".
//! - Liang, Taskar and Klein (2006), "Alignment by Agreement".

mod cooccurrence;
mod decode;
mod direction;
mod posterior;
mod symmetrize;
mod train;
mod transitions;

pub use decode::{Decoding, Links, align_bitext};
pub use symmetrize::{Symmetrization, symmetrize_links};
pub use train::fit_aligner;
pub use transitions::N_JUMP_WEIGHTS;

use crate::text::Sentences;
use crate::{Result, ensure};

const SOURCE: usize = 0;
const TARGET: usize = 1;
const FORWARD: usize = 0;
const REVERSE: usize = 1;

/// The id of a word that is not in a vocabulary.
pub const UNKNOWN_WORD: u32 = u32::MAX;

/// The alignment model, which determines the prior distribution of link positions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ModelType {
    /// IBM Model 1: a uniform prior.
    Ibm1,
    /// Model 2 with a prior that decays exponentially with the distance from the diagonal.
    Diagonal,
    /// An HMM with learned weights for the jump from the previous link.
    Hmm,
}

/// The hyperparameters of an aligner.
#[derive(Clone, Copy)]
pub struct AlignerSettings {
    /// The alignment model.
    pub model_type: ModelType,
    /// Whether the expected count of a link is the product of its posteriors in both directions.
    pub agreement: bool,
    /// The pseudocount of every word pair.
    pub alpha: f32,
    /// The additional pseudocount of a pair of identical words.
    pub identical_word_count: f32,
    /// The prior probability that a token is aligned to the null word. Unused by Model 1.
    pub null_probability: f32,
    /// The decay rate of the diagonal prior.
    pub tension: f32,
    /// A sentence pair is skipped if either sentence has more tokens than this.
    pub max_length: usize,
}

impl AlignerSettings {
    /// Returns the number of counts per word pair: 1 with `agreement`, otherwise 1 per direction.
    pub fn counts_per_pair(&self) -> usize {
        if self.agreement { 1 } else { 2 }
    }
}

/// A sentence-aligned parallel corpus.
#[derive(Clone, Copy)]
pub struct Bitext<'a> {
    /// Indexed by language.
    sentences: [Sentences<'a>; 2],
    identical_words: &'a [u32],
}

impl<'a> Bitext<'a> {
    /// Validates a corpus. `identical_words` maps each source word id to the id of the identical
    /// target word, or to [`UNKNOWN_WORD`].
    pub fn new(
        source: Sentences<'a>,
        target: Sentences<'a>,
        identical_words: &'a [u32],
    ) -> Result<Self> {
        ensure!(
            source.len() == target.len(),
            "source has {} sentences, but target has {}",
            source.len(),
            target.len()
        );
        check_id_map("identical_words", identical_words, source.n_words(), target.n_words())?;
        Ok(Self { sentences: [source, target], identical_words })
    }

    /// Returns the source and the target sentence at `index`. Both are empty if the pair is
    /// skipped.
    #[inline]
    fn get_pair(&self, index: usize, settings: &AlignerSettings) -> [&'a [u32]; 2] {
        let pair = self.sentences.map(|sentences| sentences.get(index));
        let has_valid_lengths =
            pair.iter().all(|sentence| (1..=settings.max_length).contains(&sentence.len()));
        if has_valid_lengths { pair } else { [&[], &[]] }
    }

    fn count_token_pairs(&self, index: usize, settings: &AlignerSettings) -> usize {
        self.get_pair(index, settings).iter().map(|sentence| sentence.len()).product()
    }
}

/// Checks that `id_map` maps `n_words` words to [`UNKNOWN_WORD`] or to ids below `vocabulary_size`.
fn check_id_map(name: &str, id_map: &[u32], n_words: usize, vocabulary_size: usize) -> Result<()> {
    ensure!(id_map.len() == n_words, "{name} has length {}, but n_words={n_words}", id_map.len());
    for &id in id_map {
        ensure!(
            id == UNKNOWN_WORD || (id as usize) < vocabulary_size,
            "{name} contains the word id {id}, but the vocabulary size is {vocabulary_size}"
        );
    }
    Ok(())
}

/// A fitted aligner. The expected counts of word pairs are a CSR matrix with a row per source word.
pub struct Model<Floats, WordIds, Offsets> {
    /// The CSR row offsets, of length `n_source_words + 1`.
    pub row_offsets: Offsets,
    /// The target word id of each word pair.
    pub target_ids: WordIds,
    /// Shape `(n_word_pairs, counts_per_pair)`.
    pub pair_counts: Floats,
    /// For each language, shape `(n_words, 2)`: the expected number of tokens that a word
    /// generates, and the expected number of times that the null word generates it.
    pub word_totals: [Floats; 2],
    /// For each direction, the [`N_JUMP_WEIGHTS`] weights of the HMM.
    pub jump_weights: [Floats; 2],
}

/// A model that owns its arrays.
pub type OwnedModel = Model<Vec<f32>, Vec<u32>, Vec<usize>>;
/// A model that borrows its arrays.
pub type ModelView<'a> = Model<&'a [f32], &'a [u32], &'a [usize]>;
