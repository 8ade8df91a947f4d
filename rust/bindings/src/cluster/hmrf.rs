//! HMRF k-means with pairwise constraints.

use clfast_core::cluster::hmrf::{self, Constraint, FeatureSpace, Init};
use clfast_core::runtime::memory;
use pyo3::prelude::*;

use super::arguments::{DistortionSettings, InitArgument};
use crate::call_context::{CallContext, to_py_err};
use crate::matrix::{
    InputArray1, InputArray2, Matrix, as_slice, into_numpy, into_numpy_1d, with_matrix,
};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<ConstraintGraph>()?;
    module.add_class::<HmrfFit>()?;
    module.add_function(wrap_pyfunction!(compute_background_distribution, module)?)?;
    module.add_function(wrap_pyfunction!(fit_hmrf, module)?)
}

/// Returns the distribution with which the I-divergence smooths the samples.
#[pyfunction]
pub fn compute_background_distribution(
    py: Python,
    context: &CallContext,
    x: &Matrix,
) -> PyResult<Py<PyAny>> {
    let background =
        context.run(py, |context| with_matrix!(x, x => hmrf::compute_background(context, &x)))?;
    Ok(into_numpy_1d(py, background))
}

/// The `PairConstraints` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct PairConstraints<'py> {
    pairs: InputArray2<'py, u32>,
    weights: InputArray1<'py, f64>,
}

impl PairConstraints<'_> {
    fn to_vec(&self) -> PyResult<Vec<Constraint>> {
        let constraints = as_slice(&self.pairs)?.as_chunks().0.iter().zip(as_slice(&self.weights)?);
        memory::collect(constraints.map(|(&samples, &weight)| Constraint { samples, weight }))
            .map_err(to_py_err)
    }
}

/// The transitive closure of must-links and cannot-links.
#[pyclass(frozen, module = "clfast._core")]
pub struct ConstraintGraph(hmrf::ConstraintGraph);

#[pymethods]
impl ConstraintGraph {
    #[new]
    fn new(
        py: Python,
        context: &CallContext,
        n_samples: usize,
        must_link: PairConstraints,
        cannot_link: PairConstraints,
    ) -> PyResult<Self> {
        let must_links = must_link.to_vec()?;
        let cannot_links = cannot_link.to_vec()?;
        context
            .run(py, |context| {
                hmrf::ConstraintGraph::new(context, n_samples, must_links, cannot_links)
            })
            .map(Self)
    }

    /// The number of cannot-links that contradict must-links.
    #[getter]
    fn n_contradictions(&self) -> usize {
        self.0.n_contradictions
    }

    /// A path of must-links whose endpoints are cannot-linked, or empty if there is none.
    #[getter]
    fn contradiction_path(&self) -> Vec<u32> {
        self.0.contradiction_path.clone()
    }
}

/// The `HmrfSettings` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct HmrfSettings {
    n_clusters: usize,
    max_iter: usize,
    tol: f64,
    seed: u64,
    learn_metric: bool,
}

/// The result of `fit_hmrf`.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct HmrfFit {
    /// The centers in the space of the weighted features.
    centers: Py<PyAny>,
    labels: Py<PyAny>,
    inertia: f64,
    objective: f64,
    n_iterations: usize,
    /// The weight of each feature, or `None` if no metric was learned.
    metric: Option<Py<PyAny>>,
}

/// Runs HMRF k-means from one initialization.
#[pyfunction]
pub fn fit_hmrf(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    constraints: &ConstraintGraph,
    init: Bound<PyAny>,
    distortion: DistortionSettings,
    settings: HmrfSettings,
) -> PyResult<HmrfFit> {
    let HmrfSettings { n_clusters, max_iter, tol, seed, learn_metric } = settings;
    let settings =
        hmrf::Settings { n_clusters, max_iterations: max_iter, tolerance: tol, learn_metric, seed };
    let initial_weights = distortion.copy_feature_weights()?;
    let distortion = distortion.parse_distortion()?;
    with_matrix!(x, x => {
        let init_argument = InitArgument::from_object(&init)?;
        let init = match &init_argument {
            InitArgument::Centers(centers) => Init::Centers(as_slice(centers)?),
            InitArgument::Method(name) if name == "neighborhoods" => Init::Neighborhoods,
            InitArgument::Method(_) => Init::KMeansPlusPlus,
        };
        let (clustering, weights) = context.run(py, |context| {
            let mut space = FeatureSpace::new(context, x, distortion, initial_weights)?;
            let clustering = hmrf::fit(context, &mut space, &constraints.0, init, settings)?;
            Ok((clustering, space.feature_weights))
        })?;
        let shape = [clustering.centers.len() / x.n_columns(), x.n_columns()];
        Ok(HmrfFit {
            centers: into_numpy(py, clustering.centers, shape)?,
            labels: into_numpy_1d(py, clustering.labels),
            inertia: clustering.inertia,
            objective: clustering.objective,
            n_iterations: clustering.n_iterations,
            metric: (!weights.is_empty()).then(|| into_numpy_1d(py, weights)),
        })
    })
}
