//! A two-stage comparison of dense samples with centers: quantized bounds first, and GEMM bounds
//! for the samples that remain ambiguous.

use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use super::gemm_bounds::{DistanceBounds, GemmScorer};
use super::quantized_bounds::QuantizedScorer;
use super::strategy::{Kernel, Problem, Strategy, choose_plan};
use crate::Result;
use crate::cluster::kmeans::{Centers, Dataset};
use crate::runtime::memory::TryGrow;
use crate::simd::Float;

/// The quantized stage is disabled when its [`QuantizationBenefit`] falls below this value.
const MIN_BENEFIT: isize = -256;
/// The cost of an ambiguous sample, relative to the benefit of quantizing one sample.
const AMBIGUITY_COST: isize = 3;

/// The scratch buffers of one thread.
pub struct Scratch<T> {
    scores: Vec<T>,
    tile: Vec<u32>,
    ambiguous_samples: Vec<u32>,
    ambiguous_positions: Vec<u32>,
}

impl<T> Default for Scratch<T> {
    fn default() -> Self {
        Self {
            scores: Vec::new(),
            tile: Vec::new(),
            ambiguous_samples: Vec::new(),
            ambiguous_positions: Vec::new(),
        }
    }
}

/// The cumulative net benefit of the quantized stage, in samples. An outlier can make the
/// quantization step so large that the stage resolves few samples. This affects only the speed.
#[derive(Default)]
pub struct QuantizationBenefit(AtomicIsize);

impl QuantizationBenefit {
    fn is_sufficient(&self) -> bool {
        self.0.load(Relaxed) >= MIN_BENEFIT
    }

    fn record_scan(&self, n_samples: usize, n_ambiguous: usize) {
        self.0.fetch_add(n_samples as isize - AMBIGUITY_COST * n_ambiguous as isize, Relaxed);
    }
}

pub struct Cascade<'a, T> {
    dataset: &'a Dataset<'a, T>,
    centers: &'a Centers<T>,
    gemm_scorer: GemmScorer<'a, T>,
    quantized_scorer: Option<QuantizedScorer<'a, T>>,
    benefit: &'a QuantizationBenefit,
}

impl<'a, T: Float> Cascade<'a, T> {
    /// Creates a cascade for the centers at `center_indices`.
    pub fn new(
        dataset: &'a Dataset<'a, T>,
        centers: &'a Centers<T>,
        center_indices: &[usize],
        benefit: &'a QuantizationBenefit,
    ) -> Result<Self> {
        // Each scan is an exhaustive search of `center_indices`, whatever pruning precedes it.
        let plan = choose_plan(Problem::new(dataset, center_indices.len()), Strategy::Exhaustive);
        let quantized_scorer = if plan.kernel == Kernel::Quantized && benefit.is_sufficient() {
            QuantizedScorer::new(dataset, centers, center_indices)?
        } else {
            None
        };
        let gemm_scorer = GemmScorer::new(dataset, centers, center_indices)?;
        Ok(Self { dataset, centers, gemm_scorer, quantized_scorer, benefit })
    }

    /// Calls `visit(position, bounds)` for each of `samples`.
    #[inline]
    pub fn compute_bounds(
        &self,
        samples: &[u32],
        scratch: &mut Scratch<T>,
        mut visit: impl FnMut(usize, DistanceBounds<T>),
    ) -> Result<()> {
        match &self.quantized_scorer {
            Some(scorer) if scorer.scan_samples(samples, &mut scratch.tile, &mut visit)? => Ok(()),
            _ => self.gemm_scorer.scan_samples(samples, &mut scratch.scores, |scores| {
                visit(scores.position, scores.bounds)
            }),
        }
    }

    /// Calls `visit(position, nearest_center, [upper, lower])` for each of `samples`. `upper`
    /// bounds the distance to the nearest center, and `lower` the distance to every other center.
    ///
    /// The cascade must contain all centers in order. An ambiguous sample is visited twice, and the
    /// second call supersedes the first.
    #[inline]
    pub fn find_nearest(
        &self,
        samples: &[u32],
        scratch: &mut Scratch<T>,
        mut visit: impl FnMut(usize, usize, [T; 2]),
    ) -> Result<()> {
        let Scratch { scores: score_buffer, tile, ambiguous_samples, ambiguous_positions } =
            scratch;
        ambiguous_positions.try_grow_to(samples.len())?;
        let mut n_ambiguous = 0;
        let visit_quantized = |position: usize, DistanceBounds { best_index, upper, lower }| {
            visit(position, best_index, [upper, lower[1]]);
            ambiguous_positions[n_ambiguous] = position as u32;
            n_ambiguous += usize::from(upper >= lower[1]);
        };
        let scorer = self.quantized_scorer.as_ref().filter(|_| self.benefit.is_sufficient());
        if scorer.map_or(Ok(false), |scorer| scorer.scan_samples(samples, tile, visit_quantized))? {
            self.benefit.record_scan(samples.len(), n_ambiguous);
        } else {
            n_ambiguous = samples.len();
            ambiguous_positions.iter_mut().zip(0..).for_each(|(position, index)| *position = index);
        }
        ambiguous_samples.clear();
        ambiguous_samples.try_reserve(n_ambiguous)?;
        ambiguous_samples.extend(
            ambiguous_positions[..n_ambiguous].iter().map(|&position| samples[position as usize]),
        );
        self.gemm_scorer.scan_samples(ambiguous_samples, score_buffer, |scores| {
            let sample = ambiguous_samples[scores.position] as usize;
            let center = scores.find_nearest(self.dataset, self.centers, sample);
            let lower = scores.bounds.lower[usize::from(center == scores.bounds.best_index)];
            let position = ambiguous_positions[scores.position] as usize;
            visit(position, center, [scores.compute_upper_bound(center), lower]);
        })
    }
}
