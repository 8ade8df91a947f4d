//! Selection of the `k` nearest candidates.

use crate::Result;
use crate::runtime::memory::TryGrow;

/// A sample index and its reduced distance.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Neighbor {
    pub distance: f64,
    pub index: usize,
}

/// The `k` nearest of the pushed candidates. It buffers more than `k` to amortize sorting.
pub struct TopK {
    pub k: usize,
    /// A candidate with a larger reduced distance is not among the nearest.
    pub max_distance: f64,
    neighbors: Vec<Neighbor>,
}

impl TopK {
    pub fn new(k: usize, max_distance: f64) -> Self {
        Self { k, max_distance, neighbors: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, index: usize, distance: f64) -> Result<()> {
        if distance <= self.max_distance {
            self.neighbors.try_push(Neighbor { distance, index })?;
            if self.neighbors.len() > self.k.saturating_add(self.k / 2) {
                self.sort_and_truncate();
            }
        }
        Ok(())
    }

    /// Lowers `max_distance` if enough candidates are buffered. For a large `k`, sorting on every
    /// call would take quadratic time.
    pub fn tighten_bound(&mut self) {
        if self.neighbors.len() >= self.k.saturating_add(self.k / 16) {
            self.sort_and_truncate();
        }
    }

    pub fn sort_and_truncate(&mut self) {
        self.neighbors
            .sort_unstable_by(|a, b| a.distance.total_cmp(&b.distance).then(a.index.cmp(&b.index)));
        self.neighbors.truncate(self.k);
        if self.neighbors.len() == self.k
            && let Some(farthest) = self.neighbors.last()
        {
            self.max_distance = farthest.distance;
        }
    }

    pub fn into_sorted(mut self) -> Vec<Neighbor> {
        self.sort_and_truncate();
        self.neighbors
    }
}
