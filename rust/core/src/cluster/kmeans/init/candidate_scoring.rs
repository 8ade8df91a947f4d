//! Candidate scoring for greedy k-means++. The potential of each candidate center (the sum of the
//! distances to the nearest center) is estimated on `max(2048, 16 * n_clusters)` samples, drawn in
//! proportion to their current distance and weighted by its inverse.

use super::distance_sampler::DistanceSampler;
use crate::Result;
use crate::cluster::kmeans::assign::gemm_bounds::{GemmScorer, SampleScores};
use crate::cluster::kmeans::{Centers, Dataset};
use crate::linalg::moments;
use crate::runtime::{Context, Random, memory};
use crate::simd::Float;

const SAMPLES_PER_CENTER: usize = 16;
const MIN_SUBSAMPLE_SIZE: usize = 2048;
/// A GEMM distance is used if its error is below this fraction of the sample's current distance.
const MAX_RELATIVE_ERROR: f64 = 1e-2;
/// With fewer features, every distance is computed directly.
const MIN_GEMM_FEATURES: usize = 8;

/// The state of one member of the subsample.
#[derive(Clone, Copy)]
struct WeightedDistance {
    /// The importance weight.
    weight: f64,
    /// The distance from the nearest chosen center.
    distance: f64,
}

#[derive(Default)]
pub struct CandidateScorer {
    subsample: Vec<u32>,
    weighted_distances: Vec<WeightedDistance>,
    /// The distance of each sample if each candidate were added, row-major with shape
    /// `(subsample.len(), n_candidates)`.
    candidate_distances: Vec<f64>,
    initial_potential: f64,
    /// The current potential divided by `initial_potential`.
    pub relative_potential: f64,
}

impl CandidateScorer {
    /// Draws a stratified subsample from `sampler`.
    pub fn new<T: Float>(
        dataset: &Dataset<T>,
        sampler: &DistanceSampler,
        n_centers: usize,
        random: &mut Random,
    ) -> Result<Self> {
        let size = MIN_SUBSAMPLE_SIZE.max(SAMPLES_PER_CENTER * n_centers);
        let uses_all_samples = dataset.n_samples() <= size;
        let subsample = memory::collect((0..size.min(dataset.n_samples())).map(|index| {
            if uses_all_samples {
                index as u32
            } else {
                sampler.find_quantile((index as f64 + random.next_f64()) / size as f64) as u32
            }
        }))?;
        let weighted_distances = memory::collect(subsample.iter().map(|&sample| {
            let distance = sampler.distances[sample as usize];
            let weight = if uses_all_samples {
                dataset.effective_weight(sample as usize)
            } else {
                1.0 / distance.max(1e-300)
            };
            WeightedDistance { weight, distance }
        }))?;
        let initial_potential =
            weighted_distances.iter().map(|entry| entry.weight * entry.distance).sum();
        Ok(Self {
            subsample,
            weighted_distances,
            candidate_distances: Vec::new(),
            initial_potential,
            relative_potential: 1.0,
        })
    }

    /// Returns the candidate with the lowest potential, and adds it to the chosen centers.
    pub fn select_candidate<T: Float>(
        &mut self,
        context: &Context,
        dataset: &Dataset<T>,
        candidates: &Centers<T>,
    ) -> Result<usize> {
        let n_candidates = candidates.len();
        let gemm_scorer = (dataset.is_dense_euclidean()
            && dataset.n_features() >= MIN_GEMM_FEATURES)
            .then(|| GemmScorer::new(dataset, candidates, &Vec::from_iter(0..n_candidates)))
            .transpose()?;
        self.candidate_distances.resize(self.subsample.len() * n_candidates, 0.0);
        let samples_per_task = dataset.x.rows_per_block().clamp(48, 1536);
        let tasks = self
            .subsample
            .chunks(samples_per_task)
            .zip(self.weighted_distances.chunks(samples_per_task))
            .zip(self.candidate_distances.chunks_mut(samples_per_task * n_candidates));
        let partial_potentials = context.map_with(
            &mut context.create_scratch(),
            tasks,
            |buffer, ((samples, weighted_distances), candidate_distances)| {
                let mut potentials = vec![0.0; n_candidates];
                let mut add_sample = |position: usize, scores: Option<SampleScores<T>>| {
                    let WeightedDistance { weight, distance: current_distance } =
                        weighted_distances[position];
                    let sample = samples[position] as usize;
                    let outputs = candidate_distances[position * n_candidates..]
                        .iter_mut()
                        .zip(&mut potentials);
                    for (candidate, (new_distance, potential)) in outputs.enumerate() {
                        let estimate = scores.as_ref().map(|scores| {
                            let distance =
                                scores.squared_norm + 2.0 * scores.values[candidate].into();
                            (distance, 2.0 * scores.error_bound)
                        });
                        let distance = match estimate {
                            Some((distance, error))
                                if error < MAX_RELATIVE_ERROR * current_distance
                                    || distance - error > current_distance =>
                            {
                                distance
                            }
                            _ if current_distance == 0.0 => 0.0,
                            _ => candidates.compute_distance(dataset, sample, candidate),
                        };
                        *new_distance = if distance < current_distance {
                            distance.max(0.0)
                        } else {
                            current_distance
                        };
                        *potential += weight * *new_distance;
                    }
                };
                match &gemm_scorer {
                    Some(scorer) => scorer.scan_samples(samples, buffer, |scores| {
                        add_sample(scores.position, Some(scores))
                    })?,
                    None => (0..samples.len()).for_each(|position| add_sample(position, None)),
                }
                Ok(potentials)
            },
        )?;
        let potentials = moments::sum_in_order(partial_potentials);
        let best_candidate =
            (0..n_candidates).min_by(|&a, &b| potentials[a].total_cmp(&potentials[b])).unwrap_or(0);
        for (entry, distances) in self
            .weighted_distances
            .iter_mut()
            .zip(self.candidate_distances.chunks_exact(n_candidates))
        {
            entry.distance = distances[best_candidate];
        }
        self.relative_potential = potentials[best_candidate] / self.initial_potential;
        Ok(best_candidate)
    }
}
