//! Rejection sampling of samples in proportion to their distance from the nearest chosen center.

use crate::Result;
use crate::cluster::kmeans::{Centers, Dataset, find_nearest_centers};
use crate::runtime::{Context, Random, memory};
use crate::simd::Float;

/// The number of consecutive rejections after which the distances must be refreshed.
const MAX_REJECTIONS: usize = 64;

pub struct DistanceSampler {
    pub n_cached_centers: usize,
    /// The distance of each sample from the nearest of the first `n_cached_centers` centers.
    pub distances: Vec<f64>,
    /// The cumulative sum of weight times distance, or of the weights if every distance is zero.
    cumulative_masses: Vec<f64>,
}

impl DistanceSampler {
    pub fn new<T: Float>(dataset: &Dataset<T>) -> Result<Self> {
        let mut cumulative_masses = memory::zeroed(dataset.n_samples())?;
        write_cumulative_sum(&mut cumulative_masses, |sample| dataset.effective_weight(sample));
        Ok(Self { n_cached_centers: 0, distances: Vec::new(), cumulative_masses })
    }

    /// Updates the distances to include the first `n_chosen` centers.
    pub fn refresh_distances<T: Float>(
        &mut self,
        context: &Context,
        dataset: &Dataset<T>,
        centers: &Centers<T>,
        n_chosen: usize,
    ) -> Result<()> {
        let n_cached = self.n_cached_centers;
        let mut labels = if n_chosen - n_cached > 1 {
            let mut new_centers = Centers::zeroed(dataset, n_chosen - n_cached)?;
            for center in n_cached..n_chosen {
                new_centers.set_row(dataset, center - n_cached, centers.row(center));
            }
            find_nearest_centers(context, dataset, &new_centers)?
        } else {
            memory::zeroed(dataset.n_samples())?
        };
        labels.iter_mut().for_each(|label| *label += n_cached as u32);
        let new_distances = centers.compute_assigned_distances(context, dataset, &labels)?;
        if n_cached == 0 {
            self.distances = new_distances;
        } else {
            for (distance, new_distance) in self.distances.iter_mut().zip(new_distances) {
                *distance = distance.min(new_distance);
            }
        }
        self.n_cached_centers = n_chosen;
        let potential = write_cumulative_sum(&mut self.cumulative_masses, |sample| {
            dataset.effective_weight(sample) * self.distances[sample]
        });
        if potential == 0.0 {
            write_cumulative_sum(&mut self.cumulative_masses, |sample| {
                dataset.effective_weight(sample)
            });
        }
        Ok(())
    }

    /// Returns the sample at `quantile` of the proposal distribution.
    pub fn find_quantile(&self, quantile: f64) -> usize {
        let max_index = self.cumulative_masses.len() - 1;
        let threshold = quantile * self.cumulative_masses[max_index];
        self.cumulative_masses.partition_point(|&mass| mass <= threshold).min(max_index)
    }

    /// Draws a sample in proportion to its cached distance.
    pub fn propose_sample(&self, random: &mut Random) -> usize {
        self.find_quantile(random.next_f64())
    }

    /// Draws a sample in proportion to its distance from the first `n_chosen` centers, or returns
    /// `None` after [`MAX_REJECTIONS`] rejections.
    pub fn draw_sample<T: Float>(
        &self,
        dataset: &Dataset<T>,
        centers: &Centers<T>,
        n_chosen: usize,
        random: &mut Random,
    ) -> Option<usize> {
        (0..MAX_REJECTIONS).find_map(|_| {
            let sample = self.propose_sample(random);
            let threshold = random.next_f64() * self.distances[sample];
            (self.n_cached_centers..n_chosen)
                .all(|center| centers.compute_distance(dataset, sample, center) >= threshold)
                .then_some(sample)
        })
    }
}

/// Fills `output` with the cumulative sum of `get_mass(index)`, and returns the total.
fn write_cumulative_sum(output: &mut [f64], get_mass: impl Fn(usize) -> f64) -> f64 {
    let mut total = 0.0;
    for (index, cumulative_mass) in output.iter_mut().enumerate() {
        total += get_mass(index);
        *cumulative_mass = total;
    }
    total
}
