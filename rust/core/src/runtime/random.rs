//! Seeded random numbers that are reproducible across platforms and releases.
//!
//! The generator is xoshiro256++ (Blackman and Vigna, 2021, "Scrambled linear pseudorandom number
//! generators").

use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

/// A random number generator. The distributions are implemented here, since those of `rand` can
/// change between its releases.
pub struct Random(Xoshiro256PlusPlus);

impl Random {
    /// Creates a generator from `seed`.
    pub fn new(seed: u64) -> Self {
        Self(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    /// Creates a generator for the substream `stream` of `seed`, so tasks can run in any order.
    pub fn from_stream(seed: u64, stream: u64) -> Self {
        Self::new(Self::new(seed).0.next_u64() ^ stream)
    }

    /// Returns a uniformly distributed `u32`.
    pub fn next_u32(&mut self) -> u32 {
        (self.0.next_u64() >> 32) as u32
    }

    /// Returns a uniformly distributed `u64`, for example to seed another generator.
    pub fn next_u64(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// Returns an integer in `0..bound`, uniform to within `bound / 2^64`.
    pub fn next_index(&mut self, bound: usize) -> usize {
        ((u128::from(self.0.next_u64()) * bound as u128) >> 64) as usize
    }

    /// Returns a uniformly distributed number in `[0, 1)`.
    pub fn next_f64(&mut self) -> f64 {
        (self.0.next_u64() >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// Returns two independent standard normal variates (Marsaglia's polar method).
    pub fn next_normal_pair(&mut self) -> [f64; 2] {
        loop {
            let point = [(); 2].map(|()| 2.0 * self.next_f64() - 1.0);
            let squared_norm = point[0] * point[0] + point[1] * point[1];
            if squared_norm > 0.0 && squared_norm < 1.0 {
                let scale = (-2.0 * squared_norm.ln() / squared_norm).sqrt();
                return point.map(|coordinate| coordinate * scale);
            }
        }
    }

    /// Permutes `items` uniformly at random (Fisher-Yates shuffle).
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for index in (1..items.len()).rev() {
            items.swap(index, self.next_index(index + 1));
        }
    }
}

/// Applies MurmurHash3's 32-bit finalizer, which decorrelates even consecutive inputs.
#[inline(always)]
pub fn fmix32(bits: u32) -> u32 {
    let bits = (bits ^ bits >> 16).wrapping_mul(0x85eb_ca6b);
    let bits = (bits ^ bits >> 13).wrapping_mul(0xc2b2_ae35);
    bits ^ bits >> 16
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn shuffle_is_uniform_over_permutations() {
        let mut random = Random::new(0);
        let mut counts = HashMap::<_, u32>::new();
        for _ in 0..60_000 {
            let mut items = [0, 1, 2];
            random.shuffle(&mut items);
            *counts.entry(items).or_default() += 1;
        }
        assert_eq!(counts.len(), 6);
        assert!(counts.values().all(|count| count.abs_diff(10_000) < 400), "{counts:?}");
    }
}
