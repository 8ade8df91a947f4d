//! Agglomerative hierarchical clustering on the matrix of all pairwise distances.

mod condensed_distances;
mod linkage;

pub use condensed_distances::Metric;
pub use linkage::{Linkage, compute_linkage_matrix};
