//! Optimization routines that several estimators share: stochastic update rules, learning rate
//! schedules, early stopping and full-batch solvers.

pub mod conjugate_gradient;
pub mod coordinate_descent;
pub mod lbfgs;
mod optimizer;
mod schedule;
mod stopping;

pub use optimizer::{Optimizer, Step, compute_clip_factor};
pub use schedule::Schedule;
pub use stopping::PlateauDetector;
