//! In-memory fits of k-means and mini-batch k-means.

use clfast_core::cluster::kmeans::minibatch::{self, MiniBatchKMeans};
use clfast_core::cluster::kmeans::{Centers, Dataset, Distortion, Strategy, init, lloyd};
use clfast_core::runtime::{Context, Random};
use clfast_core::simd::Float;
use pyo3::prelude::*;

use super::arguments::InitArgument;
use crate::call_context::{CallContext, create_option_error};
use crate::matrix::{
    InputArray1, InputArray2, Matrix, as_optional_slice, as_slice, into_numpy, into_numpy_1d,
    with_matrix,
};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<LloydFit>()?;
    module.add_class::<MiniBatchFit>()?;
    module.add_function(wrap_pyfunction!(initialize_centers, module)?)?;
    module.add_function(wrap_pyfunction!(fit_lloyd, module)?)?;
    module.add_function(wrap_pyfunction!(fit_minibatch, module)?)
}

/// A view of [`InitArgument`] that is usable without the GIL.
enum Init<'a, T> {
    Method(&'a str),
    Centers(&'a [T]),
}

impl<T: Float> Init<'_, T> {
    fn create_centers(
        &self,
        context: &Context,
        dataset: &Dataset<T>,
        n_clusters: usize,
        seed: u64,
    ) -> clfast_core::Result<Centers<T>> {
        let random = &mut Random::new(seed);
        match self {
            Self::Centers(values) => Centers::new(dataset, values),
            Self::Method("random") => init::sample_uniformly(dataset, n_clusters, random),
            Self::Method(_) => init::sample_kmeans_plus_plus(context, dataset, n_clusters, random),
        }
    }
}

/// Returns initial Euclidean centers, chosen by `method`: "random" or "k-means++".
#[pyfunction]
pub fn initialize_centers(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    method: &str,
    n_clusters: usize,
    seed: u64,
    sample_weight: Option<InputArray1<f64>>,
) -> PyResult<Py<PyAny>> {
    let sample_weights = as_optional_slice(&sample_weight)?;
    with_matrix!(x, x => {
        let centers = context.run(py, |context| {
            let dataset = Dataset::new(context, x, Distortion::Euclidean, sample_weights)?;
            Init::Method(method).create_centers(context, &dataset, n_clusters, seed)
        })?;
        into_numpy(py, centers.into_values(), [n_clusters, x.n_columns()])
    })
}

/// The `LloydSettings` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct LloydSettings {
    n_clusters: usize,
    max_iter: usize,
    tol: f64,
    seed: u64,
    spherical: bool,
    strategy: String,
}

/// The result of `fit_lloyd`.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct LloydFit {
    centers: Py<PyAny>,
    labels: Py<PyAny>,
    inertia: f64,
    n_iterations: usize,
}

/// Runs Lloyd's algorithm from one initialization.
#[pyfunction]
pub fn fit_lloyd(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    init: Bound<PyAny>,
    settings: LloydSettings,
    sample_weight: Option<InputArray1<f64>>,
) -> PyResult<LloydFit> {
    let LloydSettings { n_clusters, max_iter, tol, seed, spherical, strategy } = settings;
    let strategy = match &*strategy {
        "auto" => Strategy::Auto,
        "exhaustive" => Strategy::Exhaustive,
        "hamerly" => Strategy::Hamerly,
        "elkan" => Strategy::Elkan,
        name => return Err(create_option_error("strategy", name)),
    };
    let settings = lloyd::Settings { max_iterations: max_iter, tolerance: tol, strategy };
    let sample_weights = as_optional_slice(&sample_weight)?;
    let distortion = if spherical { Distortion::Cosine } else { Distortion::Euclidean };
    with_matrix!(x, x => {
        let init_argument = InitArgument::from_object(&init)?;
        let init = match &init_argument {
            InitArgument::Method(name) => Init::Method(name),
            InitArgument::Centers(centers) => Init::Centers(as_slice(centers)?),
        };
        let clustering = context.run(py, |context| {
            let dataset = Dataset::new(context, x, distortion, sample_weights)?;
            let centers = init.create_centers(context, &dataset, n_clusters, seed)?;
            lloyd::fit(context, &dataset, centers, settings)
        })?;
        let shape = [clustering.centers.len() / x.n_columns(), x.n_columns()];
        Ok(LloydFit {
            centers: into_numpy(py, clustering.centers, shape)?,
            labels: into_numpy_1d(py, clustering.labels),
            inertia: clustering.inertia,
            n_iterations: clustering.n_iterations,
        })
    })
}

/// The `MiniBatchSettings` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct MiniBatchSettings {
    batch_size: Option<usize>,
    max_steps: usize,
    tol: f64,
    max_no_improvement: Option<usize>,
    reassignment_ratio: f64,
    seed: u64,
}

/// The `MiniBatchState` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct MiniBatchState<'py> {
    centers: Bound<'py, PyAny>,
    center_weights: InputArray1<'py, f64>,
    n_samples_since_reassignment: usize,
}

/// The updated state, and the number of steps that were taken.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct MiniBatchFit {
    centers: Py<PyAny>,
    center_weights: Py<PyAny>,
    n_samples_since_reassignment: usize,
    n_steps: usize,
}

/// Runs mini-batch k-means from `state`. If `batch_size` is `None`, takes one step on all of `x`.
#[pyfunction]
pub fn fit_minibatch(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    state: MiniBatchState,
    settings: MiniBatchSettings,
    sample_weight: Option<InputArray1<f64>>,
) -> PyResult<MiniBatchFit> {
    let MiniBatchSettings {
        batch_size,
        max_steps,
        tol,
        max_no_improvement,
        reassignment_ratio,
        seed,
    } = settings;
    let settings = batch_size.map(|batch_size| minibatch::Settings {
        batch_size,
        max_steps,
        tolerance: tol,
        max_no_improvement,
    });
    let sample_weights = as_optional_slice(&sample_weight)?;
    let center_weights = as_slice(&state.center_weights)?.to_vec();
    let n_samples_since_reassignment = state.n_samples_since_reassignment;
    with_matrix!(x, x => {
        let initial_centers: InputArray2<_> = state.centers.extract()?;
        let initial_centers = as_slice(&initial_centers)?;
        let (model, n_steps) = context.run(py, |context| {
            let dataset = Dataset::new(context, x, Distortion::Euclidean, sample_weights)?;
            let random = &mut Random::new(seed);
            let mut model = MiniBatchKMeans {
                centers: Centers::new(&dataset, initial_centers)?,
                center_weights,
                n_samples_since_reassignment,
                reassignment_ratio,
            };
            let n_steps = match settings {
                Some(settings) => model.fit(context, &dataset, settings, random)?,
                None => model.partial_fit(context, &dataset, random).map(|()| 1)?,
            };
            Ok((model, n_steps))
        })?;
        let shape = [model.center_weights.len(), x.n_columns()];
        Ok(MiniBatchFit {
            centers: into_numpy(py, model.centers.into_values(), shape)?,
            center_weights: into_numpy_1d(py, model.center_weights),
            n_samples_since_reassignment: model.n_samples_since_reassignment,
            n_steps,
        })
    })
}
