//! The leaves of a k-d tree (Bentley, 1975) on a few coordinates. The bounding box of a leaf gives
//! one lower bound for all of its samples.

use crate::Result;
use crate::runtime::{Context, memory};

/// The number of samples from which the split axis of a node is chosen.
const MAX_AXIS_SAMPLES: usize = 64;

/// The leading coordinates of each sample after projection, in row-major order. With no dimensions,
/// the samples stay in order and no box is pruned.
pub struct Coordinates {
    pub values: Vec<f64>,
    pub n_dimensions: usize,
}

impl Coordinates {
    pub const EMPTY: Self = Self { values: Vec::new(), n_dimensions: 0 };

    #[inline]
    pub fn row(&self, index: usize) -> &[f64] {
        &self.values[index * self.n_dimensions..][..self.n_dimensions]
    }

    /// Returns a permutation in which each chunk of `leaf_size` indices is a leaf.
    pub fn sort_into_leaves(
        &self,
        context: &Context,
        n_samples: usize,
        leaf_size: usize,
    ) -> Result<Vec<usize>> {
        let mut order = memory::collect(0..n_samples)?;
        let mut nodes = if self.n_dimensions > 0 { vec![&mut order[..]] } else { Vec::new() };
        while !nodes.is_empty() {
            let children =
                context.map(nodes.into_iter(), |node| self.split_node(node, leaf_size))?;
            nodes = children.into_iter().flatten().filter(|node| node.len() > leaf_size).collect();
        }
        Ok(order)
    }

    /// Splits at a multiple of `leaf_size`, on the axis with the largest absolute deviation.
    fn split_node<'a>(
        &self,
        indices: &'a mut [usize],
        leaf_size: usize,
    ) -> Result<[&'a mut [usize]; 2]> {
        let stride = indices.len().div_ceil(MAX_AXIS_SAMPLES);
        let points = indices.iter().step_by(stride).map(|&index| self.row(index));
        let compute_deviation = |axis: usize| {
            let mean = points.clone().map(|point| point[axis]).sum::<f64>() / points.len() as f64;
            points.clone().map(|point| (point[axis] - mean).abs()).sum::<f64>()
        };
        let deviations = (0..self.n_dimensions).map(|axis| (compute_deviation(axis), axis));
        let axis = deviations.max_by(|a, b| a.0.total_cmp(&b.0)).map_or(0, |(_, axis)| axis);
        let split = indices.len().div_ceil(leaf_size) / 2 * leaf_size;
        let mut entries =
            memory::collect(indices.iter().map(|&index| (self.row(index)[axis], index)))?;
        entries.select_nth_unstable_by(split, |a, b| a.0.total_cmp(&b.0));
        indices.iter_mut().zip(entries).for_each(|(slot, (_, index))| *slot = index);
        Ok(if split > 0 { indices.split_at_mut(split).into() } else { [&mut [], &mut []] })
    }

    pub fn compute_bounding_box(&self, indices: &[usize]) -> BoundingBox {
        let mut min = vec![f64::INFINITY; self.n_dimensions];
        let mut max = vec![f64::NEG_INFINITY; self.n_dimensions];
        for &index in indices {
            for ((min, max), &value) in min.iter_mut().zip(&mut max).zip(self.row(index)) {
                *min = min.min(value);
                *max = max.max(value);
            }
        }
        BoundingBox { min, max }
    }
}

/// An axis-aligned box, by its two extreme corners.
pub struct BoundingBox {
    pub min: Vec<f64>,
    pub max: Vec<f64>,
}

impl BoundingBox {
    /// Returns a lower bound on half the squared distance to the box with these corners.
    #[inline]
    pub fn compute_lower_bound(&self, other_min: &[f64], other_max: &[f64]) -> f64 {
        let mut bound = 0.0;
        for ((min, max), (other_min, other_max)) in
            self.min.iter().zip(&self.max).zip(other_min.iter().zip(other_max))
        {
            let separation = (min - other_max).max(other_min - max).max(0.0);
            bound += 0.5 * separation * separation;
        }
        bound * (1.0 - 1e-9) - 1e-12
    }

    /// Returns four times the squared distance between the centers of the boxes.
    pub fn compute_center_distance(&self, other: &Self) -> f64 {
        (0..self.min.len())
            .map(|axis| self.min[axis] + self.max[axis] - other.min[axis] - other.max[axis])
            .map(|difference| difference.powi(2))
            .sum()
    }
}
