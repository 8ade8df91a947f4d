//! The kernels that train `TextClassifier`.
//!
//! Matrices of scores, responsibilities and weights are row-major, with a column for each class.
//! [`BalancedEm`] and [`RidgeSolver`] accumulate one [`Batch`] at a time, so that samples in memory
//! and a stream from disk are trained by the same code.

mod balance;
mod batch;
mod combination;
mod diffusion;
mod em;
mod ridge;

pub use balance::{BalanceSettings, balance_scores};
pub use batch::{Batch, EXCLUDED, Labels, UNLABELLED};
pub use combination::{Combination, CombinationPrior, ValidationScores, fit_combination};
pub use diffusion::diffuse_labels;
pub use em::BalancedEm;
pub use ridge::{BatchVisitor, RidgeSolver};
