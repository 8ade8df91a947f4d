//! Local search that repairs the constraint violations that remain once ICM has converged.
//!
//! ICM moves one sample or component with the centers fixed. It therefore overestimates the cost of
//! a move between small clusters, and cannot repair a constraint if that violates another. Here
//! each move is evaluated with both centers at their new means, as in Hartigan's method. A move is
//! one sample, or its Kempe chain: the samples of two clusters that satisfied constraints connect
//! to it. Exchanging the two labels on a chain keeps all of those constraints satisfied.
//!
//! The search is serial, so its work budget is about one pass over the data. If the budget covers
//! every constrained sample, the search tries all of their moves. Otherwise it tries only moves
//! that lower the penalties, for samples whose penalty exceeds 0.01% of the objective, highest
//! first.

use super::random_field::{RandomField, Violations};
use crate::Result;
use crate::cluster::kmeans::cluster_sums::{ClusterSum, ClusterSums};
use crate::cluster::kmeans::dataset::SMOOTHING;
use crate::cluster::kmeans::{Centers, Clustering, Dataset, Distortion};
use crate::linalg::vector::dot_f64;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::Float;

/// The fraction of the objective that a move must gain to justify further iterations.
const MIN_RELATIVE_GAIN: f64 = 1e-4;
/// The maximum number of samples in a Kempe chain.
const MAX_CHAIN_LENGTH: usize = 64;
/// The work budget is this many operations, plus about one pass over the samples and the centers.
const BASE_BUDGET: usize = 1 << 18;
/// The cost of evaluating the distortion of one move, for each feature.
const OPERATIONS_PER_FEATURE: usize = 6;

/// An exchange of two cluster labels on a set of samples.
struct Move {
    samples: Vec<u32>,
    clusters: [u32; 2],
}

impl Move {
    fn swap_label(&self, label: u32) -> u32 {
        if label == self.clusters[0] { self.clusters[1] } else { self.clusters[0] }
    }
}

/// Applies moves that lower the objective of `clustering`, and returns whether there were any. The
/// labels and centers are updated, but not the objective.
pub fn repair_violations<T: Float>(
    context: &Context,
    field: &RandomField<T>,
    violations: Violations,
    clustering: &mut Clustering<T>,
) -> Result<bool> {
    let min_gain = MIN_RELATIVE_GAIN * clustering.objective;
    let mut sample_penalties = violations.sample_penalties;
    sample_penalties.retain(|&(_, penalty)| penalty > min_gain);
    sample_penalties.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    let dataset = field.pair_penalty.dataset;
    let constrained_samples = field.graph.members.items();
    let cost_per_sample = 2 * OPERATIONS_PER_FEATURE * clustering.centers.len();
    let is_exhaustive = constrained_samples.len().saturating_mul(cost_per_sample) <= BASE_BUDGET;
    let mut samples = memory::collect(sample_penalties.iter().map(|&(sample, _)| sample))?;
    if is_exhaustive {
        samples.try_extend(constrained_samples)?;
    }
    if samples.is_empty() {
        return Ok(false);
    }
    let centers = Centers::new(dataset, &clustering.centers)?;
    let mut sums = ClusterSums::new(dataset, centers.len())?;
    sums.apply_labels(context, dataset, &clustering.labels)?;
    let mut search = LocalSearch {
        field,
        centers,
        sums,
        candidate_sum: ClusterSum::new(dataset.n_features())?,
        is_exhaustive,
        budget: BASE_BUDGET + dataset.x.values().len() + 8 * clustering.centers.len(),
    };
    let mut has_moved = false;
    for sample in samples {
        context.check_interrupt()?;
        // If the objective is zero but for rounding, so are the gains.
        let rounding_error =
            dataset.n_samples() as f64 * dataset.compute_rounding_error(sample as usize);
        if let Some(best_move) = search.find_best_move(sample, min_gain.max(rounding_error)) {
            search.apply_move(&best_move);
            has_moved = true;
        }
    }
    if has_moved {
        search.centers.move_to_means(context, dataset, &mut search.sums.clusters)?;
        clustering.centers = search.centers.into_values();
        clustering.labels = search.sums.labels;
    }
    Ok(has_moved)
}

struct LocalSearch<'a, T> {
    field: &'a RandomField<'a, T>,
    /// The centers before any move. Costs are relative to them, which avoids cancellation.
    centers: Centers<T>,
    sums: ClusterSums,
    candidate_sum: ClusterSum,
    /// Whether moves that lower no penalty are evaluated too.
    is_exhaustive: bool,
    /// The remaining number of operations.
    budget: usize,
}

impl<T: Float> LocalSearch<'_, T> {
    fn get_label(&self, sample: u32) -> u32 {
        self.sums.labels[sample as usize]
    }

    /// Deducts `operation_count` from the budget, or returns `None` if that exhausts it.
    fn consume_budget(&mut self, operation_count: usize) -> Option<()> {
        self.budget = self.budget.saturating_sub(operation_count);
        (self.budget > 0).then_some(())
    }

    /// Returns the move of `sample` or its Kempe chain that gains the most, if that exceeds
    /// `min_gain`.
    fn find_best_move(&mut self, sample: u32, min_gain: f64) -> Option<Move> {
        let source = self.get_label(sample);
        let mut best_move = None;
        let mut best_gain = min_gain;
        for target in (0..self.centers.len() as u32).filter(|&target| target != source) {
            if self.budget == 0 {
                break;
            }
            let clusters = [source, target];
            let chain = self.find_chain(sample, clusters).filter(|chain| chain.len() > 1);
            for samples in [Some(vec![sample]), chain].into_iter().flatten() {
                let candidate = Move { samples, clusters };
                if let Some(gain) = self.compute_gain(&candidate)
                    && gain > best_gain
                {
                    best_gain = gain;
                    best_move = Some(candidate);
                }
            }
        }
        best_move
    }

    /// Returns the Kempe chain of `start`, unless it exceeds [`MAX_CHAIN_LENGTH`] or the budget.
    fn find_chain(&mut self, start: u32, clusters: [u32; 2]) -> Option<Vec<u32>> {
        let graph = self.field.graph;
        let mut chain = vec![start];
        let mut visited_count = 0;
        while let Some(&sample) = chain.get(visited_count) {
            visited_count += 1;
            for edge in graph.iter_constraints(sample) {
                self.consume_budget(chain.len())?;
                let label = self.get_label(edge.neighbor);
                let is_satisfied = (label == self.get_label(sample)) == edge.is_must_link;
                if is_satisfied && clusters.contains(&label) && !chain.contains(&edge.neighbor) {
                    if chain.len() == MAX_CHAIN_LENGTH {
                        return None;
                    }
                    chain.push(edge.neighbor);
                }
            }
        }
        Some(chain)
    }

    /// Returns the decrease in the objective, unless the move is skipped or exceeds the budget.
    fn compute_gain(&mut self, candidate: &Move) -> Option<f64> {
        let dataset = self.field.pair_penalty.dataset;
        let mut gain = self.compute_penalty_gain(candidate)?;
        if gain <= 0.0 && !self.is_exhaustive {
            return None;
        }
        self.consume_budget(OPERATIONS_PER_FEATURE * dataset.n_features())?;
        for cluster in candidate.clusters {
            let sum = &self.sums.clusters[cluster as usize];
            let center = self.centers.row(cluster as usize);
            self.candidate_sum.total.copy_from_slice(&sum.total);
            self.candidate_sum.weight = sum.weight;
            for &sample in &candidate.samples {
                let sign = if self.get_label(sample) == cluster { -1.0 } else { 1.0 };
                self.candidate_sum.add_sample(dataset, sample as usize, sign);
                gain -= sign
                    * self.centers.compute_distance(dataset, sample as usize, cluster as usize);
            }
            gain += compute_recentering_gain(dataset, &self.candidate_sum, center)
                - compute_recentering_gain(dataset, sum, center);
        }
        Some(gain)
    }

    /// Returns the decrease in the penalties, unless computing it exceeds the budget.
    fn compute_penalty_gain(&mut self, candidate: &Move) -> Option<f64> {
        let RandomField { pair_penalty, graph } = self.field;
        let mut gain = 0.0;
        for &sample in &candidate.samples {
            let old_label = self.get_label(sample);
            for edge in graph.iter_constraints(sample) {
                self.consume_budget(candidate.samples.len())?;
                let label = self.get_label(edge.neighbor);
                // A constraint changes state only if one of its samples moves and the other is in
                // one of the two clusters.
                if candidate.clusters.contains(&label)
                    && !candidate.samples.contains(&edge.neighbor)
                {
                    self.consume_budget(
                        2 * pair_penalty.dataset.row(sample as usize).values().len(),
                    )?;
                    let penalty = edge.weight
                        * pair_penalty.compute_penalty(
                            sample as usize,
                            edge.neighbor as usize,
                            edge.is_must_link,
                        );
                    let was_satisfied = (label == old_label) == edge.is_must_link;
                    gain += if was_satisfied { -penalty } else { penalty };
                }
            }
        }
        Some(gain)
    }

    fn apply_move(&mut self, chosen_move: &Move) {
        let dataset = self.field.pair_penalty.dataset;
        for &sample in &chosen_move.samples {
            let target = chosen_move.swap_label(self.get_label(sample));
            self.sums.move_sample(dataset, sample as usize, target as usize);
        }
    }
}

/// Returns the decrease in the distortion of the samples in `sum` when `center` moves to their
/// mean.
fn compute_recentering_gain<T: Float>(dataset: &Dataset<T>, sum: &ClusterSum, center: &[T]) -> f64 {
    if sum.weight <= 0.0 {
        return 0.0;
    }
    let inverse_weight = sum.weight.recip();
    let coordinates = sum
        .total
        .iter()
        .zip(center)
        .map(|(total, &old_value)| (total * inverse_weight, old_value.into()));
    let gain_per_sample: f64 = match dataset.distortion {
        Distortion::Euclidean => {
            coordinates.map(|(mean, old_value)| (mean - old_value).powi(2)).sum()
        }
        Distortion::Cosine => {
            dot_f64(&sum.total, &sum.total).sqrt() * inverse_weight
                - coordinates.map(|(mean, old_value)| mean * old_value).sum::<f64>()
        }
        Distortion::IDivergence(background) => {
            let compute_term = |((mean, old_value), prior): ((f64, f64), &f64)| {
                let new_value = (1.0 - SMOOTHING) * mean + SMOOTHING * prior;
                if new_value > 0.0 && old_value > 0.0 {
                    new_value * (new_value / old_value).ln() - new_value + old_value
                } else {
                    0.0
                }
            };
            coordinates.zip(background).map(compute_term).sum()
        }
    };
    sum.weight * gain_per_sample
}
