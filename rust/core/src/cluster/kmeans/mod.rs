//! k-means, which minimizes the inertia `Σ w D(x, c)` over samples `x` with weights `w`, where `c`
//! is the nearest center to `x` and `D` is a [`Distortion`].
//!
//! [`Centers::compute_distance`] defines `D` in `f64`, and ties go to the lowest center index.
//! Low-precision arithmetic and distance bounds only exclude centers, with a margin for their
//! rounding errors. Every [`Strategy`] therefore gives the same labels on every processor. The
//! exception is `sparse`, which rounds its centers later and can differ at a near-tie.

pub(super) mod assign;
mod centers;
pub(super) mod cluster_sums;
pub(super) mod dataset;
pub mod init;
pub mod lloyd;
pub mod minibatch;
pub mod partitioned;
mod sparse;
mod transform;

pub use assign::{Strategy, find_nearest_centers};
pub use centers::Centers;
pub use dataset::{Dataset, Distortion};
pub use transform::compute_center_distances;

/// The label of an unassigned sample.
pub(super) const NO_CLUSTER: u32 = u32::MAX;

/// The result of a fit.
pub struct Clustering<T> {
    /// The centers, row-major with shape `(n_clusters, n_features)`.
    pub centers: Vec<T>,
    /// The cluster index of each sample.
    pub labels: Vec<u32>,
    /// The weighted sum of the distortions of the samples.
    pub inertia: f64,
    /// The minimized value: the inertia plus any penalties.
    pub objective: f64,
    /// The number of iterations.
    pub n_iterations: usize,
}
