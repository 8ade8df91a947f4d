//! The order of the training samples in each epoch.

use super::Problem;
use crate::Result;
use crate::runtime::{Random, memory};
use crate::simd::Float;

/// Each group builds an identical copy from the same seed, so the groups need no synchronization.
pub struct SampleOrder {
    samples: Vec<usize>,
    random: Option<Random>,
}

impl SampleOrder {
    pub fn new<T: Float>(problem: &Problem<T>, seed: Option<u64>) -> Result<Self> {
        let mut samples = memory::collect(0..problem.x.n_rows())?;
        if let Some(validation_mask) = problem.validation_mask {
            samples.retain(|&sample| !validation_mask[sample]);
        }
        Ok(Self { samples, random: seed.map(Random::new) })
    }

    /// Returns the sample indices of the next epoch.
    pub fn start_epoch(&mut self) -> &[usize] {
        if let Some(random) = &mut self.random {
            random.shuffle(&mut self.samples);
        }
        &self.samples
    }
}
