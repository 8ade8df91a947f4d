//! The per-shard reductions of distributed fits, and the driver of distributed logistic regression.

use clfast_core::ensure;
use clfast_core::linalg::design_matrix::{DesignMatrix, LinearOperator};
use clfast_core::linear::sharded::{self, ShardedDataset};
use clfast_core::linear::{Loss, Objective, Targets};
use clfast_core::runtime::memory;
use numpy::{PyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::call_context::{CallContext, Callback};
use crate::linear::LinearFit;
use crate::matrix::{
    InputArray1, InputArray2, Matrix, as_optional_slice, as_slice, into_numpy, with_matrix,
};
use crate::optim::Stopping;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<CentralMoments>()?;
    module.add_function(wrap_pyfunction!(compute_column_moments, module)?)?;
    module.add_function(wrap_pyfunction!(compute_scatter_matrix, module)?)?;
    module.add_function(wrap_pyfunction!(compute_transpose_product, module)?)?;
    module.add_function(wrap_pyfunction!(sum_logistic_shard, module)?)?;
    module.add_function(wrap_pyfunction!(fit_logistic_shards, module)?)
}

/// The mean of the samples, and the sums of squares or of products about it, in float64.
#[pyclass(frozen, get_all, module = "clfast._core")]
struct CentralMoments {
    mean: Py<PyAny>,
    scatter: Py<PyAny>,
}

/// Returns the weighted mean and the weighted sum of squared deviations of each feature.
#[pyfunction]
fn compute_column_moments(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    sample_weights: InputArray1<f64>,
) -> PyResult<CentralMoments> {
    let sample_weights = as_slice(&sample_weights)?;
    let (scatter, mean) = context.run(py, |context| {
        with_matrix!(x, x => {
            ensure!(
                sample_weights.len() == x.n_rows(),
                "sample_weights has length {}, but X has n_samples={}",
                sample_weights.len(),
                x.n_rows()
            );
            let design = DesignMatrix::new(context, x, sample_weights, true)?;
            Ok((design.compute_origin_scatter(context)?, design.origin))
        })
    })?;
    let n_features = mean.len();
    Ok(CentralMoments {
        mean: into_numpy(py, mean, n_features)?,
        scatter: into_numpy(py, scatter, n_features)?,
    })
}

/// Returns the mean of the samples and the scatter matrix `(X - mean).T @ (X - mean)`.
#[pyfunction]
fn compute_scatter_matrix(
    py: Python,
    context: &CallContext,
    x: &Matrix,
) -> PyResult<CentralMoments> {
    let (scatter, mean) = context.run(py, |context| {
        with_matrix!(x, x => {
            let sample_weights = memory::collect((0..x.n_rows()).map(|_| 1.0))?;
            let design = DesignMatrix::new(context, x, &sample_weights, true)?;
            Ok((design.compute_gram::<f64>(context, false)?, design.origin))
        })
    })?;
    let n_features = mean.len();
    Ok(CentralMoments {
        mean: into_numpy(py, mean, n_features)?,
        scatter: into_numpy(py, scatter, [n_features; 2])?,
    })
}

/// Returns `X.T @ rhs` in float64.
#[pyfunction]
fn compute_transpose_product(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    rhs: InputArray2<f64>,
) -> PyResult<Py<PyAny>> {
    let n_rows = rhs.shape()[0];
    let n_columns = rhs.shape()[1];
    let rhs = as_slice(&rhs)?;
    let product = context.run(py, |context| {
        with_matrix!(x, x => {
            ensure!(
                n_columns > 0 && n_rows == x.n_rows(),
                "rhs has shape ({n_rows}, {n_columns}), but requires {} rows and at least 1 column",
                x.n_rows()
            );
            let n_elements = memory::checked_element_count(x.n_columns(), n_columns)?;
            let mut product = memory::zeroed(n_elements)?;
            let mut rhs = memory::collect(rhs.iter().copied())?;
            let design = DesignMatrix::new(context, x, &[], false)?;
            design.transpose_matmul(context, &mut rhs, n_columns, &mut product)?;
            Ok(product)
        })
    })?;
    let shape = [product.len() / n_columns, n_columns];
    into_numpy(py, product, shape)
}

/// The `ShardSums` of the stub.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
struct ShardSums {
    loss: f64,
    curvature: f64,
    derivative: Py<PyAny>,
}

/// Returns the logistic loss of one shard, its curvature, and either its gradient or the product of
/// its Hessian and `vector`. Parameter vectors are flattened from `(n_features + 1, n_outputs)`.
#[pyfunction]
fn sum_logistic_shard(
    context: &CallContext,
    x: &Matrix,
    labels: InputArray1<u32>,
    n_classes: usize,
    sample_weights: InputArray1<f64>,
    parameters: InputArray1<f64>,
    vector: Option<InputArray1<f64>>,
) -> PyResult<ShardSums> {
    let py = parameters.py();
    let labels = as_slice(&labels)?;
    let sample_weights = as_slice(&sample_weights)?;
    let parameters = as_slice(&parameters)?;
    let vector = as_optional_slice(&vector)?;
    let sharded::ShardSums { loss, curvature, derivative } = context.run(py, |context| {
        let class_weights = &memory::collect((0..n_classes).map(|_| 1.0))?;
        let targets = Targets::Classes { labels, class_weights };
        with_matrix!(x, x => {
            let objective = Objective::new(Loss::Logistic, targets, sample_weights, x.n_rows())?;
            sharded::sum_shard(context, x, objective, parameters, vector)
        })
    })?;
    Ok(ShardSums { loss, curvature, derivative: into_numpy(py, derivative, parameters.len())? })
}

/// The `ShardStatistics` of the stub. See [`ShardedDataset`] for the fields.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct ShardStatistics<'py> {
    n_outputs: usize,
    total_weight: f64,
    origin: InputArray1<'py, f64>,
    scatter: InputArray1<'py, f64>,
}

/// Fits L2-penalized logistic regression. `sum_shards(parameters, vector)` must return the total of
/// `sum_logistic_shard` over all shards.
#[pyfunction]
fn fit_logistic_shards(
    py: Python,
    context: &CallContext,
    sum_shards: Py<PyAny>,
    statistics: ShardStatistics,
    initial_parameters: Option<InputArray1<f64>>,
    l2: f64,
    stopping: Stopping,
) -> PyResult<LinearFit> {
    let ShardStatistics { n_outputs, total_weight, origin, scatter } = statistics;
    let origin = as_slice(&origin)?;
    let scatter = as_slice(&scatter)?;
    let initial_parameters = as_optional_slice(&initial_parameters)?;
    let callback = Callback::new(sum_shards);
    let solution = context.run(py, |context| {
        let sum_shards = &|parameters: &[f64], vector: Option<&[f64]>| {
            callback.invoke(|function| {
                let py = function.py();
                let to_numpy = |values| PyArray1::from_slice(py, values);
                let ShardSums { loss, curvature, derivative } =
                    function.call1((to_numpy(parameters), vector.map(to_numpy)))?.extract()?;
                let derivative: InputArray1<f64> = derivative.extract(py)?;
                let derivative = as_slice(&derivative)?.to_vec();
                Ok(sharded::ShardSums { loss, curvature, derivative })
            })
        };
        let dataset = ShardedDataset { sum_shards, n_outputs, total_weight, origin, scatter };
        sharded::fit(context, &dataset, initial_parameters, l2, stopping.into())
    });
    LinearFit::new(py, callback.propagate_error(solution)?)
}
