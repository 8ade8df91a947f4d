//! Linear models: logistic regression, linear SVMs, ridge regression, the elastic net and SGD.
//!
//! A weight matrix is row-major, with shape `(n_features, n_outputs)`. The score of a sample `x` is
//! `w·x + b`. The scatter of a feature is its weighted sum of squares, and the origin is the vector
//! that is subtracted from every sample to center it.

pub mod classifier;
mod column_matrix;
mod column_reduction;
mod dual;
pub mod lasso;
mod loss;
mod newton;
mod newton_control;
mod objective;
mod proximal;
mod quadratic_model;
pub mod ridge;
pub mod sgd;
pub mod sharded;
mod solution;

pub use loss::Loss;
pub use objective::{Intercept, Objective, Targets};
pub use solution::{Parameters, Solution, StoppingCriteria};

/// The minimum tolerance that a solver can reach with products in `f32`.
const MIN_F32_TOLERANCE: f64 = 1e-5;
/// The number of steps between the prefetch of a shuffled sample and its use.
const PREFETCH_DISTANCE: usize = 3;
