//! EM for a mixture of multinomials (Nigam et al., 2000, "Text classification from labeled and
//! unlabeled documents using EM"), with the offsets of [`balance_scores`] as the log priors.
//!
//! From the responsibilities `R`, the M-step sets `W = ln((XᵀR + smoothing) / its column sums)`.
//! The E-step sets `R = softmax(X W + bias)`.

use std::f64::consts::LN_2;

use pulp::Simd;

use super::balance::{BalanceSettings, apply_offsets, balance_scores};
use super::batch::{Batch, Labels, add_product, get_block_length, multiply_matrices};
use crate::runtime::{Context, memory};
use crate::simd::{self, math};
use crate::{Result, ensure};

/// The parameters, and the expected counts that were added since they were last updated.
pub struct BalancedEm {
    /// `W`, with a row for each feature. Each row has mean zero.
    pub weights: Vec<f32>,
    /// The offset of each class.
    pub bias: Vec<f64>,
    counts: Vec<f32>,
    smoothing: f32,
}

impl BalancedEm {
    /// Creates a model whose parameters and counts are zero.
    pub fn new(n_features: usize, n_classes: usize, smoothing: f32) -> Result<Self> {
        ensure!(
            n_classes > 0 && smoothing > 0.0,
            "n_classes={n_classes} and smoothing={smoothing} must be positive"
        );
        let n_elements = memory::checked_element_count(n_features, n_classes)?;
        Ok(Self {
            weights: memory::zeroed(n_elements)?,
            bias: vec![0.0; n_classes],
            counts: memory::zeroed(n_elements)?,
            smoothing,
        })
    }

    /// Adds `XᵀR` to the expected counts.
    pub fn add_counts(
        &mut self,
        context: &Context,
        batch: Batch,
        responsibilities: &[f32],
    ) -> Result<()> {
        add_product(context, &batch.transpose, responsibilities, self.bias.len(), &mut self.counts)
    }

    /// Runs the M-step, and resets the counts.
    pub fn update_weights(&mut self, context: &Context) -> Result<()> {
        let smoothing = self.smoothing;
        let totals = self.compute_smoothed_totals(context)?;
        let log_totals = Vec::from_iter(totals.iter().map(|total| total.ln() as f32));
        let block_length = get_block_length(self.bias.len());
        let blocks =
            self.weights.chunks_mut(block_length).zip(self.counts.chunks_mut(block_length));
        context.for_each(blocks, |(weights, counts)| {
            compute_log_probabilities(counts, smoothing, &log_totals, weights);
            counts.fill(0.0);
            Ok(())
        })
    }

    /// Returns the column sums of `counts + smoothing`. Blocks are added in order.
    fn compute_smoothed_totals(&self, context: &Context) -> Result<Vec<f64>> {
        let n_classes = self.bias.len();
        let smoothing = f64::from(self.smoothing);
        let block_sums = context.map(self.counts.chunks(get_block_length(n_classes)), |block| {
            let mut sums = vec![0.0; n_classes];
            for row in block.chunks_exact(n_classes) {
                for (sum, &count) in sums.iter_mut().zip(row) {
                    *sum += f64::from(count) + smoothing;
                }
            }
            Ok(sums)
        })?;
        Ok((0..n_classes).map(|class| block_sums.iter().map(|sums| sums[class]).sum()).collect())
    }

    /// Runs the E-step. With `settings`, the bias is first fitted to this batch.
    pub fn compute_responsibilities(
        &mut self,
        context: &Context,
        batch: Batch,
        codes: &[i64],
        settings: Option<BalanceSettings>,
    ) -> Result<Vec<f32>> {
        let n_classes = self.bias.len();
        let labels = Labels { codes, n_classes };
        let mut scores = memory::zeroed(memory::checked_element_count(codes.len(), n_classes)?)?;
        context.with_persistent_workers(|| {
            let copy_row = |_, product: &[f32], row: &mut [f32]| row.copy_from_slice(product);
            multiply_matrices(
                context,
                &batch.features,
                &self.weights,
                n_classes,
                &mut scores,
                copy_row,
            )?;
            match settings {
                Some(settings) => {
                    self.bias = balance_scores(context, &mut scores, labels, settings)?
                }
                None => apply_offsets(context, &mut scores, labels, &self.bias)?,
            }
            Ok(scores)
        })
    }
}

#[pulp::with_simd(compute_log_probabilities = simd::arch())]
#[inline(always)]
fn compute_log_probabilities_with<'a, S: Simd>(
    _: S,
    counts: &'a [f32],
    smoothing: f32,
    log_totals: &'a [f32],
    weights: &'a mut [f32],
) {
    for (weight, count) in weights.iter_mut().zip(counts) {
        *weight = (LN_2 * math::log2(f64::from(count + smoothing))) as f32;
    }
    // The softmax is invariant to the row means, and subtracting them preserves `f32` precision.
    for row in weights.chunks_exact_mut(log_totals.len()) {
        row.iter_mut().zip(log_totals).for_each(|(weight, log_total)| *weight -= log_total);
        let mean = row.iter().sum::<f32>() / log_totals.len() as f32;
        row.iter_mut().for_each(|weight| *weight -= mean);
    }
}
