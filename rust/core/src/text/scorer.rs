//! Scores raw text with a linear model, without materializing the feature matrix.
//!
//! The scores of a document are `bias + Σₛ xₛ Wₛ`, where `xₛ` is its weighted row in feature set
//! `s` and `Wₛ` is the weight matrix of that feature set.

use super::analyzer::Analyzer;
use super::csr::TermCount;
use super::partition_documents;
use super::vocabulary::{Vocabulary, VocabularyCounter};
use super::weighting::{RowWeighter, Weighting};
use crate::linalg::WeightMatrix;
use crate::matrix::{Row, SparseRow};
use crate::runtime::{Context, memory};
use crate::{Result, ensure};

/// A feature set and its weights in the linear model.
pub struct WeightedFeatures<'a> {
    /// Extracts the terms.
    pub analyzer: &'a Analyzer,
    /// Maps terms to columns.
    pub vocabulary: &'a Vocabulary,
    /// Maps counts to feature values.
    pub weighting: Weighting<'a>,
    /// `Wₛ`, row-major with shape `(n_terms, n_outputs)`.
    pub weights: &'a [f32],
}

/// [`WeightedFeatures`] with validated shapes.
struct ValidatedFeatures<'a> {
    analyzer: &'a Analyzer,
    vocabulary: &'a Vocabulary,
    weighter: RowWeighter<'a>,
    weights: WeightMatrix<'a, f32>,
}

/// A linear model over several feature sets.
pub struct Scorer<'a> {
    feature_sets: Vec<ValidatedFeatures<'a>>,
    bias: &'a [f64],
}

/// Per-thread buffers.
struct Scratch<'a> {
    counters: Vec<VocabularyCounter<'a>>,
    entries: Vec<TermCount>,
    columns: Vec<i32>,
    values: Vec<f64>,
    products: Vec<f64>,
}

impl<'a> Scorer<'a> {
    /// Creates a scorer with one output for each element of `bias`.
    pub fn new(feature_sets: &'a [WeightedFeatures<'a>], bias: &'a [f64]) -> Result<Self> {
        ensure!(!bias.is_empty(), "bias has length 0; expected at least one output");
        let validate_shapes = |features: &'a WeightedFeatures| {
            let n_terms = features.vocabulary.n_terms();
            Ok(ValidatedFeatures {
                analyzer: features.analyzer,
                vocabulary: features.vocabulary,
                weighter: RowWeighter::new(features.weighting, n_terms)?,
                weights: WeightMatrix::new(features.weights, n_terms, bias.len())?,
            })
        };
        let feature_sets = feature_sets.iter().map(validate_shapes).collect::<Result<_>>()?;
        Ok(Self { feature_sets, bias })
    }

    /// Computes the scores, row-major with shape `(n_documents, n_outputs)`.
    pub fn compute_scores(&self, context: &Context, documents: &[&[u8]]) -> Result<Vec<f64>> {
        let n_outputs = self.bias.len();
        let mut scores =
            memory::zeroed(memory::checked_element_count(documents.len(), n_outputs)?)?;
        let blocks = partition_documents(documents)?;
        let n_workers = context.n_threads().min(blocks.len()).max(1);
        let mut scratch: Vec<_> = (0..n_workers).map(|_| self.create_scratch()).collect();
        let mut remaining_scores = &mut scores[..];
        let tasks = blocks.into_iter().map(|block| {
            let scores = remaining_scores.split_off_mut(..block.len() * n_outputs);
            (&documents[block], scores.expect("the blocks partition the documents"))
        });
        context.set_progress_total(documents.len());
        context.for_each_with(&mut scratch, tasks, |scratch, (documents, scores)| {
            scores.chunks_exact_mut(n_outputs).for_each(|scores| scores.copy_from_slice(self.bias));
            // The feature set is the outer loop, so that its hash table and weights stay in cache.
            for set_index in 0..self.feature_sets.len() {
                for (document, scores) in documents.iter().zip(scores.chunks_exact_mut(n_outputs)) {
                    self.add_scores(context, set_index, document, scratch, scores)?;
                }
            }
            context.advance_progress(documents.len());
            Ok(())
        })?;
        Ok(scores)
    }

    fn create_scratch(&self) -> Scratch<'a> {
        let counters = (self.feature_sets.iter())
            .map(|features| VocabularyCounter::new(features.analyzer, features.vocabulary));
        Scratch {
            counters: counters.collect(),
            entries: Vec::new(),
            columns: Vec::new(),
            values: Vec::new(),
            products: vec![0.0; self.bias.len()],
        }
    }

    /// Adds `xₛ Wₛ` to `scores`, for `s = set_index`.
    fn add_scores(
        &self,
        context: &Context,
        set_index: usize,
        document: &[u8],
        scratch: &mut Scratch,
        scores: &mut [f64],
    ) -> Result<()> {
        let ValidatedFeatures { vocabulary, weighter, weights, .. } = &self.feature_sets[set_index];
        let Scratch { counters, entries, columns, values, products } = scratch;
        let term_counts = counters[set_index].count_terms(context, document)?;
        entries.clear();
        entries.try_reserve(term_counts.len())?;
        entries.extend(term_counts.inspect(|entry| {
            weighter.prefetch_idf(entry.id as usize);
            weights.prefetch(entry.id as usize);
        }));
        columns.clear();
        columns.try_reserve(entries.len())?;
        columns.extend(entries.iter().map(|entry| entry.id as i32));
        let scale = weighter.weight_counts(entries, values)?;
        let row = SparseRow::new(columns, values, vocabulary.n_terms());
        weights.multiply(&Row::Sparse32(row), products);
        scores.iter_mut().zip(&*products).for_each(|(score, product)| *score += scale * product);
        Ok(())
    }
}
