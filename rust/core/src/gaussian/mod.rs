//! The kernels of multivariate Gaussians: weighted moments, precision factors and Mahalanobis
//! distances. They are the M-step and E-step of a Gaussian mixture (Dempster, Laird and Rubin,
//! 1977, "Maximum likelihood from incomplete data via the EM algorithm").
//!
//! All arithmetic is in `f64`, on samples centered at each component's mean, which avoids
//! cancellation on data that is far from the origin.

mod mahalanobis;
mod moments;
mod precision;

pub use mahalanobis::compute_squared_mahalanobis;
pub use moments::{Moments, compute_moments};
pub use precision::compute_precision_cholesky;
