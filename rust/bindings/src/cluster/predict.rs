//! Labels and distances of samples for fitted centers.

use clfast_core::cluster::hmrf::FeatureSpace;
use clfast_core::cluster::kmeans::{self, Centers, Dataset};
use clfast_core::matrix;
use clfast_core::runtime::Context;
use clfast_core::simd::Float;
use numpy::Element;
use pyo3::prelude::*;

use super::arguments::DistortionSettings;
use crate::call_context::CallContext;
use crate::matrix::{InputArray2, Matrix, as_slice, into_numpy, into_numpy_1d, with_matrix};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<CenterAssignment>()?;
    module.add_function(wrap_pyfunction!(find_nearest_centers, module)?)?;
    module.add_function(wrap_pyfunction!(assign_to_centers, module)?)?;
    module.add_function(wrap_pyfunction!(compute_center_distances, module)?)
}

/// Runs `kernel` on `x` and `centers`. The feature weights of `settings` are applied to `x`, and
/// must already be applied to `centers`.
fn run_with_centers<T: Float + Element, R: Send>(
    context: &CallContext,
    x: matrix::Matrix<T>,
    centers: &Bound<PyAny>,
    settings: &DistortionSettings,
    kernel: impl FnOnce(&Context, &Dataset<T>, &Centers<T>) -> clfast_core::Result<R> + Send,
) -> PyResult<R> {
    let center_array = centers.extract::<InputArray2<T>>()?;
    let center_values = as_slice(&center_array)?;
    let distortion = settings.parse_distortion()?;
    let feature_weights = settings.copy_feature_weights()?;
    context.run(centers.py(), |context| {
        let space = FeatureSpace::new(context, x, distortion, feature_weights)?;
        let dataset = space.create_dataset(context)?;
        kernel(context, &dataset, &Centers::new(&dataset, center_values)?)
    })
}

/// Returns the index of the nearest center of each sample.
#[pyfunction]
pub fn find_nearest_centers(
    context: &CallContext,
    x: &Matrix,
    centers: Bound<PyAny>,
    distortion: DistortionSettings,
) -> PyResult<Py<PyAny>> {
    let labels = with_matrix!(x, x => {
        run_with_centers(context, x, &centers, &distortion, kmeans::find_nearest_centers)
    })?;
    Ok(into_numpy_1d(centers.py(), labels))
}

/// The result of `assign_to_centers`.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct CenterAssignment {
    labels: Py<PyAny>,
    /// The distortion of each sample from its nearest center. Euclidean distances are squared.
    distortions: Py<PyAny>,
}

/// Returns the nearest center of each sample, and the distortion from it.
#[pyfunction]
pub fn assign_to_centers(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    centers: Bound<PyAny>,
    distortion: DistortionSettings,
) -> PyResult<CenterAssignment> {
    let (labels, distortions) = with_matrix!(x, x => {
        run_with_centers(context, x, &centers, &distortion, |context, dataset, centers| {
            let labels = kmeans::find_nearest_centers(context, dataset, centers)?;
            let distortions = centers.compute_assigned_distances(context, dataset, &labels)?;
            Ok((labels, distortions))
        })
    })?;
    Ok(CenterAssignment {
        labels: into_numpy_1d(py, labels),
        distortions: into_numpy_1d(py, distortions),
    })
}

/// Returns the distance from each sample to each center. Euclidean distances are not squared.
#[pyfunction]
pub fn compute_center_distances(
    context: &CallContext,
    x: &Matrix,
    centers: Bound<PyAny>,
    distortion: DistortionSettings,
) -> PyResult<Py<PyAny>> {
    with_matrix!(x, x => {
        let distances =
            run_with_centers(context, x, &centers, &distortion, kmeans::compute_center_distances)?;
        let shape = [x.n_rows(), distances.len() / x.n_rows()];
        into_numpy(centers.py(), distances, shape)
    })
}
