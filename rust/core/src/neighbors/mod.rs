//! Nearest neighbor search, exact and approximate.
//!
//! Samples are ranked by their *reduced distance* in `f64`: the squared Euclidean distance, or the
//! cosine distance. Ties go to the lower index.

mod dataset;
mod exact;
mod nn_descent;
mod top_k;

pub use exact::find_neighbors;
pub use nn_descent::build_approximate_graph;

use self::top_k::Neighbor;
use crate::Result;
use crate::linalg::underflow;
use crate::matrix::Matrix;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::Float;

/// A distance between two samples.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Metric {
    /// The norm of their difference.
    Euclidean,
    /// One minus their cosine similarity. A zero vector is at distance 1 from every sample.
    Cosine,
}

impl Metric {
    /// Fails if the distances between the rows of `x` underflow. Cosines are rescaled instead.
    fn check_underflow<T: Float>(self, x: &Matrix<T>) -> Result<()> {
        match self {
            Self::Euclidean => underflow::check_matrix(x, true, underflow::MIN_SCALE),
            Self::Cosine => Ok(()),
        }
    }
}

/// The limits on the neighbors of one query.
#[derive(Debug, Clone, Copy)]
pub struct SearchLimits {
    /// The maximum number of neighbors.
    pub n_neighbors: usize,
    /// The maximum distance.
    pub radius: f64,
}

/// A CSR matrix with a row for each query, whose neighbors are in ascending order of distance.
pub struct NeighborGraph {
    /// The offset of each query's neighbors, followed by their total number.
    pub indptr: Vec<i64>,
    /// The sample index of each neighbor.
    pub indices: Vec<i64>,
    /// The distance of each neighbor.
    pub distances: Vec<f64>,
}

impl NeighborGraph {
    fn from_lists<'a>(
        lists: impl Iterator<Item = &'a [Neighbor]> + Clone,
        metric: Metric,
    ) -> Result<Self> {
        let n_edges = lists.clone().map(<[_]>::len).sum();
        let mut graph = Self {
            indptr: vec![0],
            indices: memory::with_capacity(n_edges)?,
            distances: memory::with_capacity(n_edges)?,
        };
        for list in lists {
            graph.indices.extend(list.iter().map(|neighbor| neighbor.index as i64));
            graph.distances.extend(list.iter().map(|neighbor| match metric {
                Metric::Euclidean => neighbor.distance.sqrt(),
                Metric::Cosine => neighbor.distance,
            }));
            graph.indptr.try_push(graph.indices.len() as i64)?;
        }
        Ok(graph)
    }
}
