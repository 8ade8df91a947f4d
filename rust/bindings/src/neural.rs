//! Neural networks and restricted Boltzmann machines.

use clfast_core::matrix as core_matrix;
use clfast_core::neural::{
    self, Activation, Architecture, CellType, Dataset, InitialState, LayerType, Pooling, Problem,
    RbmSettings, RecurrentConfig, Settings, Solver, Targets,
};
use clfast_core::optim::{PlateauDetector, lbfgs};
use clfast_core::runtime::memory::AlignedBuffer;
use clfast_core::simd::Float;
use numpy::{Element, PyArray1, PyArrayDyn};
use pyo3::prelude::*;
use pyo3::types::PySlice;

use crate::call_context::{CallContext, create_option_error};
use crate::matrix::{
    InputArray1, InputArrayDyn, Matrix, MatrixView, as_optional_slice, as_slice, into_numpy,
    into_numpy_1d, with_matrix,
};
use crate::optim::{parse_optimizer, parse_schedule};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<NetworkFit>()?;
    module.add_class::<RbmFit>()?;
    module.add_function(wrap_pyfunction!(fit_network, module)?)?;
    module.add_function(wrap_pyfunction!(compute_network_scores, module)?)?;
    module.add_function(wrap_pyfunction!(fit_rbm, module)?)
}

/// The `NetworkSettings` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct NetworkSettings {
    solver: String,
    momentum: f64,
    nesterovs_momentum: bool,
    beta_1: f64,
    beta_2: f64,
    epsilon: f64,
    learning_rate: String,
    learning_rate_init: f64,
    power_t: f64,
    /// The number of samples after which a linear schedule reaches zero.
    schedule_length: f64,
    alpha: f64,
    dropout: f64,
    input_dropout: f64,
    freeze_input_layer: bool,
    clip_norm: Option<f64>,
    batch_size: usize,
    max_epochs: usize,
    max_evaluations: usize,
    tolerance: f64,
    /// The number of consecutive epochs without improvement that constitute a plateau.
    n_plateau_epochs: usize,
    shuffle: bool,
    seed: u64,
    return_moments: bool,
}

impl NetworkSettings {
    fn to_settings(&self) -> PyResult<Settings> {
        let create_optimizer = |name| {
            let decays = [self.beta_1, self.beta_2];
            parse_optimizer(name, self.momentum, self.nesterovs_momentum, decays, self.epsilon)
        };
        let solver = match &*self.solver {
            "lbfgs" => Solver::Lbfgs(lbfgs::StoppingCriteria {
                tolerance: self.tolerance,
                max_iterations: self.max_epochs,
                max_evaluations: self.max_evaluations,
            }),
            "lazy_adam" => Solver::LazyMinibatch(create_optimizer("adam")?),
            name => Solver::Minibatch(create_optimizer(name)?),
        };
        Ok(Settings {
            solver,
            schedule: parse_schedule(
                &self.learning_rate,
                self.learning_rate_init,
                self.power_t,
                self.schedule_length,
            )?,
            alpha: self.alpha,
            dropout: self.dropout,
            input_dropout: self.input_dropout,
            freeze_input_layer: self.freeze_input_layer,
            clip_norm: self.clip_norm,
            batch_size: self.batch_size,
            max_epochs: self.max_epochs,
            plateau_detector: PlateauDetector::new(self.tolerance, self.n_plateau_epochs),
            shuffle: self.shuffle,
            seed: self.seed,
            return_moments: self.return_moments,
        })
    }
}

/// The `NetworkArchitecture` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct NetworkArchitecture {
    layer_sizes: Vec<usize>,
    activation: String,
    /// The layers between the embedding and the dense layers. If there are none, the network has no
    /// embedding.
    sequence_layers: Vec<SequenceLayer>,
}

impl NetworkArchitecture {
    fn into_architecture(self) -> PyResult<Architecture> {
        let activation = match &*self.activation {
            "identity" => Activation::Identity,
            "logistic" => Activation::Sigmoid,
            "tanh" => Activation::Tanh,
            "relu" => Activation::Relu,
            name => return Err(create_option_error("activation", name)),
        };
        let mut layer_types = Vec::new();
        if !self.sequence_layers.is_empty() {
            layer_types.push(LayerType::Embedding);
        }
        for layer in self.sequence_layers {
            layer_types.push(match layer {
                SequenceLayer::Recurrent(layer) => LayerType::Recurrent(layer.to_config()?),
                SequenceLayer::Convolution(ConvolutionLayer { widths }) => {
                    LayerType::Convolution { widths }
                }
            });
        }
        layer_types.resize(self.layer_sizes.len().saturating_sub(1), LayerType::Dense);
        Ok(Architecture { layer_sizes: self.layer_sizes, layer_types, activation })
    }
}

#[derive(FromPyObject)]
enum SequenceLayer {
    Recurrent(RecurrentLayer),
    Convolution(ConvolutionLayer),
}

/// The `ConvolutionLayer` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct ConvolutionLayer {
    widths: Vec<usize>,
}

/// The `RecurrentLayer` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct RecurrentLayer {
    cell: String,
    n_directions: usize,
    pooling: Option<String>,
    truncate: Option<usize>,
}

impl RecurrentLayer {
    fn to_config(&self) -> PyResult<RecurrentConfig> {
        let Self { n_directions, truncate, .. } = *self;
        let cell = match &*self.cell {
            "simple" => CellType::Simple,
            "gru" => CellType::Gru,
            "lstm" => CellType::Lstm,
            name => return Err(create_option_error("cell", name)),
        };
        let pooling = match self.pooling.as_deref() {
            None => None,
            Some("last") => Some(Pooling::Last),
            Some("max") => Some(Pooling::Max),
            Some("mean") => Some(Pooling::Mean),
            Some(name) => return Err(create_option_error("pooling", name)),
        };
        Ok(RecurrentConfig { cell, n_directions, pooling, truncate })
    }
}

/// The `NetworkState` of the stub. Its arrays are extracted later, in the precision of `x`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct NetworkState<'py> {
    parameters: Bound<'py, PyAny>,
    moments: Bound<'py, PyAny>,
    n_steps: u64,
    n_samples_seen: f64,
    first_epoch_loss: Option<f64>,
}

/// The result of `fit_network`.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct NetworkFit {
    parameters: Vec<Py<PyAny>>,
    moments: Vec<Vec<Py<PyAny>>>,
    loss_curve: Vec<f64>,
    validation_scores: Vec<f64>,
    n_steps: u64,
    converged: bool,
}

/// Fits a network. If `y` is `None`, the targets are the rows of `x`. With `sequence_starts`, the
/// rows of `x` are the tokens of sequences.
#[pyfunction]
#[pyo3(signature = (
    context, x, y, architecture, settings, initial_state, *,
    output_activation, sample_weight, validation_mask, sequence_starts=None,
))]
#[expect(clippy::too_many_arguments, reason = "the last four are keyword-only")]
pub fn fit_network<'py>(
    context: &CallContext,
    x: &Matrix,
    y: Bound<'py, PyAny>,
    architecture: NetworkArchitecture,
    settings: NetworkSettings,
    initial_state: NetworkState<'py>,
    output_activation: &str,
    sample_weight: Option<InputArray1<f64>>,
    validation_mask: Option<InputArray1<bool>>,
    sequence_starts: Option<InputArray1<usize>>,
) -> PyResult<NetworkFit> {
    let labels: InputArray1<u32>;
    let target_values: InputArrayDyn<f64>;
    let targets = if output_activation == "softmax" {
        labels = y.extract()?;
        Targets::Multiclass(as_slice(&labels)?)
    } else if y.is_none() {
        Targets::Reconstruction { is_logistic: output_activation == "logistic" }
    } else {
        target_values = y.extract()?;
        match output_activation {
            "logistic" => Targets::Multilabel(as_slice(&target_values)?),
            "identity" => Targets::Regression(as_slice(&target_values)?),
            "exp" => Targets::Poisson(as_slice(&target_values)?),
            name => return Err(create_option_error("output_activation", name)),
        }
    };
    let sample_weight = as_optional_slice(&sample_weight)?;
    let validation_mask = as_optional_slice(&validation_mask)?;
    let sequence_starts = as_optional_slice(&sequence_starts)?;
    let architecture = &architecture.into_architecture()?;
    let settings = settings.to_settings()?;
    with_matrix!(x, x => {
        let dataset = Dataset { x, sequence_starts };
        let problem = Problem { dataset, targets, sample_weight, validation_mask, architecture };
        run_network_fit(context, &problem, &settings, &initial_state)
    })
}

fn run_network_fit<T: Float + Element>(
    context: &CallContext,
    problem: &Problem<T>,
    settings: &Settings,
    state: &NetworkState,
) -> PyResult<NetworkFit> {
    let py = state.parameters.py();
    let parameter_arrays: Vec<InputArrayDyn<T>> = state.parameters.extract()?;
    let moment_arrays: Vec<Vec<InputArrayDyn<T>>> = state.moments.extract()?;
    let parameters = as_slices(&parameter_arrays)?;
    let moments =
        moment_arrays.iter().map(|arrays| as_slices(arrays)).collect::<PyResult<Vec<_>>>()?;
    let initial_state = InitialState {
        parameters: &parameters,
        moments: std::array::from_fn(|index| moments.get(index).map_or(&[][..], Vec::as_slice)),
        n_steps: state.n_steps,
        n_samples_seen: state.n_samples_seen,
        first_epoch_loss: state.first_epoch_loss,
    };
    let result =
        context.run(py, |context| neural::fit(context, problem, settings, &initial_state))?;
    let to_arrays = |tensors| convert_tensors(py, problem.architecture, tensors);
    Ok(NetworkFit {
        parameters: to_arrays(result.parameters)?,
        moments: result.moments.into_iter().map(to_arrays).collect::<PyResult<_>>()?,
        loss_curve: result.loss_curve,
        validation_scores: result.validation_scores,
        n_steps: result.n_steps,
        converged: result.converged,
    })
}

fn as_slices<'a, T: Element>(arrays: &'a [InputArrayDyn<T>]) -> PyResult<Vec<&'a [T]>> {
    arrays.iter().map(|array| as_slice(array)).collect()
}

/// Converts the tensors of a network to two-dimensional weights and one-dimensional biases.
fn convert_tensors<T: Float + Element>(
    py: Python,
    architecture: &Architecture,
    tensors: Vec<AlignedBuffer<T>>,
) -> PyResult<Vec<Py<PyAny>>> {
    let convert_tensor = |(index, tensor): (usize, AlignedBuffer<T>)| {
        let (n_rows, n_columns) = architecture.get_tensor_shape(index);
        let shape = if index % 2 == 0 { vec![n_rows, n_columns] } else { vec![n_columns] };
        // The array is a view, because moving a large tensor to the start of its buffer is slow.
        let (buffer, offset) = tensor.into_parts();
        let slice = PySlice::new(py, offset as isize, buffer.len() as isize, 1);
        let view = PyArray1::from_vec(py, buffer).get_item(slice)?;
        Ok(view.call_method1("reshape", (shape,))?.unbind())
    };
    tensors.into_iter().enumerate().map(convert_tensor).collect()
}

/// Returns the pre-activations of the output layer, in the precision of `parameters`.
#[pyfunction]
#[pyo3(signature = (context, x, architecture, parameters, sequence_starts=None))]
pub fn compute_network_scores(
    context: &CallContext,
    x: &Matrix,
    architecture: NetworkArchitecture,
    parameters: Bound<PyAny>,
    sequence_starts: Option<InputArray1<usize>>,
) -> PyResult<Py<PyAny>> {
    let architecture = architecture.into_architecture()?;
    let sequence_starts = as_optional_slice(&sequence_starts)?;
    match x.view() {
        MatrixView::F32(x) if parameters.get_item(0)?.is_instance_of::<PyArrayDyn<f32>>() => {
            let dataset = Dataset { x, sequence_starts };
            run_inference::<f32, f32>(context, dataset, &architecture, &parameters)
        }
        _ => with_matrix!(x, x => {
            let dataset = Dataset { x, sequence_starts };
            run_inference::<_, f64>(context, dataset, &architecture, &parameters)
        }),
    }
}

fn run_inference<T: Float, W: Float + Element>(
    context: &CallContext,
    dataset: Dataset<T>,
    architecture: &Architecture,
    parameters: &Bound<PyAny>,
) -> PyResult<Py<PyAny>> {
    let py = parameters.py();
    let arrays: Vec<InputArrayDyn<W>> = parameters.extract()?;
    let parameters = as_slices(&arrays)?;
    let scores =
        context.run(py, |context| neural::predict(context, dataset, architecture, &parameters))?;
    let n_outputs = architecture.n_outputs();
    let n_rows = scores.len() / n_outputs;
    into_numpy(py, scores, [n_rows, n_outputs])
}

/// The `RbmState` of the stub. Its flat arrays are extracted later, in the precision of `x`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct RbmState<'py> {
    weights: Bound<'py, PyAny>,
    visible_biases: Bound<'py, PyAny>,
    hidden_biases: Bound<'py, PyAny>,
    chains: Bound<'py, PyAny>,
}

/// The result of `fit_rbm`. The arrays are flat, and `weights` has one row per visible unit.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct RbmFit {
    weights: Py<PyAny>,
    visible_biases: Py<PyAny>,
    hidden_biases: Py<PyAny>,
    chains: Py<PyAny>,
}

/// Trains a restricted Boltzmann machine by persistent contrastive divergence.
#[pyfunction]
#[pyo3(signature = (context, x, initial_state, *, batch_size, n_epochs, learning_rate, seed))]
pub fn fit_rbm(
    context: &CallContext,
    x: &Matrix,
    initial_state: RbmState,
    batch_size: usize,
    n_epochs: usize,
    learning_rate: f64,
    seed: u64,
) -> PyResult<RbmFit> {
    let settings = RbmSettings { batch_size, n_epochs, learning_rate, seed };
    with_matrix!(x, x => run_rbm_fit(context, x, &initial_state, settings))
}

fn run_rbm_fit<T: Float + Element>(
    context: &CallContext,
    x: core_matrix::Matrix<T>,
    state: &RbmState,
    settings: RbmSettings,
) -> PyResult<RbmFit> {
    let py = state.weights.py();
    let weights: InputArray1<T> = state.weights.extract()?;
    let visible_biases: InputArray1<T> = state.visible_biases.extract()?;
    let hidden_biases: InputArray1<T> = state.hidden_biases.extract()?;
    let chains: InputArray1<T> = state.chains.extract()?;
    let initial_state = neural::RbmState {
        weights: as_slice(&weights)?,
        visible_biases: as_slice(&visible_biases)?,
        hidden_biases: as_slice(&hidden_biases)?,
        chains: as_slice(&chains)?,
    };
    let result =
        context.run(py, |context| neural::fit_rbm(context, &x, initial_state, settings))?;
    Ok(RbmFit {
        weights: into_numpy_1d(py, result.weights),
        visible_biases: into_numpy_1d(py, result.visible_biases),
        hidden_biases: into_numpy_1d(py, result.hidden_biases),
        chains: into_numpy_1d(py, result.chains),
    })
}
