//! Semi-supervised naive Bayes (Nigam, McCallum, Thrun and Mitchell, 2000, "Text classification
//! from labeled and unlabeled documents using EM").
//!
//! Each class is a mixture of multinomial components, with the index
//! `class * components_per_class + component`. A labelled sample can belong to the components of
//! its class, and an unlabelled sample to any component. With the component priors `π`, the feature
//! probabilities `θ` and the sample weights `w`, EM maximizes the log posterior
//!
//! ```text
//! Σ_i w_i ln Σ_k π_k Π_j θ_jk^x_ij + alpha Σ_jk ln θ_jk + Σ_k ln π_k
//! ```
//!
//! The loop reads the samples through a trait, so it takes the same steps in memory and on shards.

mod dataset;
mod em;
mod model;
mod sharded;

pub use dataset::{compute_length_scales, fit_mixture};
pub use em::{EmSettings, MixtureFit};
pub use model::{MixtureSettings, Parameters, Statistics};
pub use sharded::{ShardQuery, ShardSums, Shards, fit_mixture_shards, sum_mixture_shard};
