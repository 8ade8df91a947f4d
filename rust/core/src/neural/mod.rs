//! Neural networks, trained by backpropagation (Rumelhart, Hinton and Williams, 1986, "Learning
//! representations by back-propagating errors").
//!
//! The objective of a batch is `(Σᵢ wᵢ lossᵢ + alpha ‖W‖² / 2) / Σᵢ wᵢ`, where `wᵢ` is the sample
//! weight of target `i` and `W` is the weights of all layers. Biases are not penalized.
//!
//! - Each layer has two parameter *tensors*: its weights at index `2 * layer`, and its biases at
//!   `2 * layer + 1`.
//! - A *delta* is the derivative of the loss with respect to a value, such as a pre-activation.
//! - A *band* is a range of consecutive rows of a weight matrix.
//! - `T` is the precision of the input, and `W` that of the parameters.
//!
//! Biases, activation and dropout are applied to each block of a layer's output while it is in the
//! cache, and each band of the gradient is passed directly to the optimizer. Only a recurrent layer
//! stores its full gradient, so gradient clipping computes that of the other layers twice. A new
//! layer type implements the `Layer` trait.
//!
//! A batch of sequences has one row per token until a layer pools them. A token is a sparse row, so
//! an embedding is the input layer on sparse data, and supports lazy updates. Pooling is part of
//! the preceding layer, so that a convolution stores only the argmax window of each filter.

mod activation;
mod architecture;
mod convolution;
mod dataset;
mod dense;
mod divergence;
mod dropout;
mod epoch_loop;
mod full_batch;
mod init;
mod layer;
mod layer_stack;
mod loss;
mod padded_matrix;
mod partition;
mod predict;
mod rbm;
mod recurrent;
mod score;
mod sparse;
mod train;
mod trainer;

pub use activation::Activation;
pub use architecture::{Architecture, LayerType};
pub use dataset::Dataset;
pub use loss::Targets;
pub use predict::predict;
pub use rbm::{RbmSettings, RbmState, fit_rbm};
pub use recurrent::{CellType, Pooling, RecurrentConfig};
pub use train::{FitResult, InitialState, Problem, Settings, Solver, fit};
