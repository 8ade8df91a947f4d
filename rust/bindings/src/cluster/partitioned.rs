//! Lloyd's algorithm on Dask partitions, which Python callbacks reduce.

use clfast_core::cluster::kmeans::lloyd::StoppingCriteria;
use clfast_core::cluster::kmeans::partitioned::{self, Partitions};
use clfast_core::runtime::memory;
use clfast_core::simd::Float;
use numpy::{Element, PyArray1, PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::call_context::{CallContext, Callback, to_py_err};
use crate::matrix::{InputArray2, InputArrayDyn, as_slice, into_numpy};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PartitionedLloydFit>()?;
    module.add_function(wrap_pyfunction!(fit_lloyd_partitions, module)?)
}

/// The `ClusterStatistics` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct ClusterStatistics<'py> {
    sums: InputArray2<'py, f64>,
    sizes: Vec<usize>,
}

/// The `FarthestSamples` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct FarthestSamples<'py> {
    values: InputArrayDyn<'py, f64>,
    labels: Vec<usize>,
}

/// The result of `fit_lloyd_partitions`.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct PartitionedLloydFit {
    centers: Py<PyAny>,
    n_iterations: usize,
}

/// Runs Lloyd's algorithm from `centers`. `partitions` implements the stub's `KMeansPartitions`,
/// and `shift_tolerance` is the absolute threshold for the sum of the squared center movements.
#[pyfunction]
pub fn fit_lloyd_partitions(
    context: &CallContext,
    partitions: Py<PyAny>,
    centers: Bound<PyAny>,
    max_iter: usize,
    shift_tolerance: f64,
) -> PyResult<PartitionedLloydFit> {
    let callback = Callback::new(partitions);
    let criteria = StoppingCriteria { max_iterations: max_iter, shift_tolerance };
    let result = if centers.is_instance_of::<PyArrayDyn<f32>>() {
        fit_with_precision::<f32>(context, &callback, centers.extract()?, criteria)
    } else {
        fit_with_precision::<f64>(context, &callback, centers.extract()?, criteria)
    };
    callback.propagate_error(result)
}

fn fit_with_precision<T: Float + Element>(
    context: &CallContext,
    callback: &Callback,
    initial_centers: InputArray2<T>,
    criteria: StoppingCriteria,
) -> PyResult<PartitionedLloydFit> {
    let py = initial_centers.py();
    let n_features = initial_centers.shape()[1];
    let shape = [initial_centers.shape()[0], n_features];
    let mut centers = copy_values(as_slice(&initial_centers)?)?;
    let compute_statistics = &|centers: &[T]| {
        callback.invoke(|partitions| {
            let centers = PyArray1::from_slice(partitions.py(), centers).reshape(shape)?;
            let ClusterStatistics { sums, sizes } =
                partitions.call_method1("compute_statistics", (centers,))?.extract()?;
            Ok(partitioned::ClusterStatistics { sums: copy_values(as_slice(&sums)?)?, sizes })
        })
    };
    let find_farthest_samples = &|centers: &[T]| {
        callback.invoke(|partitions| {
            let centers = PyArray1::from_slice(partitions.py(), centers).reshape(shape)?;
            let FarthestSamples { values, labels } =
                partitions.call_method1("find_farthest_samples", (centers,))?.extract()?;
            Ok(partitioned::FarthestSamples { values: copy_values(as_slice(&values)?)?, labels })
        })
    };
    let n_iterations = context.run(py, |context| {
        let partitions = Partitions { n_features, compute_statistics, find_farthest_samples };
        partitioned::fit(context, &partitions, &mut centers, criteria)
    })?;
    Ok(PartitionedLloydFit { centers: into_numpy(py, centers, shape)?, n_iterations })
}

fn copy_values<T: Copy>(values: &[T]) -> PyResult<Vec<T>> {
    memory::collect(values.iter().copied()).map_err(to_py_err)
}
