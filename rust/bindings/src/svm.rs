//! Kernel support vector classification.

use clfast_core::svm::{self, Kernel, Model, Settings};
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::call_context::{CallContext, create_option_error};
use crate::matrix::{
    InputArray1, InputArray2, Matrix, as_slice, into_numpy, into_numpy_1d, with_matrix,
};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<BinarySvmFit>()?;
    module.add_class::<SupportVectors>()?;
    module.add_function(wrap_pyfunction!(fit_svm, module)?)
}

/// The `KernelSettings` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct KernelSettings {
    kernel: String,
    gamma: f64,
    coef0: f64,
    degree: u32,
}

impl KernelSettings {
    fn to_kernel(&self) -> PyResult<Kernel> {
        let Self { gamma, coef0, degree, .. } = *self;
        Ok(match &*self.kernel {
            "linear" => Kernel::Polynomial { gamma: 1.0, coef0: 0.0, degree: 1 },
            "poly" => Kernel::Polynomial { gamma, coef0, degree },
            "rbf" => Kernel::Rbf { gamma },
            "sigmoid" => Kernel::Sigmoid { gamma, coef0 },
            "precomputed" => Kernel::Precomputed,
            name => return Err(create_option_error("kernel", name)),
        })
    }
}

/// The `SvmSettings` of the stub.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct SvmSettings {
    tolerance: f64,
    max_iterations: u64,
    cache_bytes: usize,
}

/// The SVM of one pair of classes.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct BinarySvmFit {
    support: Py<PyAny>,
    dual_coefficients: Py<PyAny>,
    intercept: f64,
    n_iterations: u64,
    converged: bool,
}

/// Fits one SVM for each pair of classes. `costs` contains the penalty `C` of each sample.
#[pyfunction]
pub fn fit_svm(
    context: &CallContext,
    x: &Matrix,
    labels: InputArray1<u32>,
    n_classes: usize,
    costs: InputArray1<f64>,
    kernel: KernelSettings,
    settings: SvmSettings,
) -> PyResult<Vec<BinarySvmFit>> {
    let py = costs.py();
    let labels = as_slice(&labels)?;
    let costs = as_slice(&costs)?;
    let kernel = kernel.to_kernel()?;
    let SvmSettings { tolerance, max_iterations, cache_bytes } = settings;
    let settings = Settings { tolerance, max_iterations, cache_bytes };
    let models = context.run(py, |context| {
        with_matrix!(x, x => svm::fit(context, x, labels, n_classes, costs, kernel, settings))
    })?;
    let convert_model = |model: svm::BinaryModel| {
        let support = model.support.iter().map(|&sample| sample as i64);
        BinarySvmFit {
            support: PyArray1::from_iter(py, support).into_any().unbind(),
            dual_coefficients: into_numpy_1d(py, model.dual_coefficients),
            intercept: model.intercept,
            n_iterations: model.n_iterations,
            converged: model.converged,
        }
    };
    Ok(models.into_iter().map(convert_model).collect())
}

/// Support vectors, packed once for all predictions.
#[pyclass(frozen, module = "clfast._core")]
pub struct SupportVectors(svm::SupportVectors);

#[pymethods]
impl SupportVectors {
    #[new]
    fn new(
        py: Python,
        context: &CallContext,
        x: &Matrix,
        kernel: KernelSettings,
    ) -> PyResult<Self> {
        let kernel = kernel.to_kernel()?;
        context
            .run(py, |context| with_matrix!(x, x => svm::SupportVectors::new(context, x, kernel)))
            .map(Self)
    }

    /// Returns one row per sample of `x`. If `is_pairwise`, it contains the decision value of each
    /// pair of classes. Otherwise it contains the vote count of each class, followed by the sum of
    /// the signed decision values of each class.
    fn compute_decision_values(
        &self,
        context: &CallContext,
        x: &Matrix,
        n_support: Vec<usize>,
        dual_coefficients: InputArray2<f64>,
        intercepts: InputArray1<f64>,
        is_pairwise: bool,
    ) -> PyResult<Py<PyAny>> {
        let py = intercepts.py();
        let model = Model {
            n_support: &n_support,
            dual_coefficients: as_slice(&dual_coefficients)?,
            intercepts: as_slice(&intercepts)?,
        };
        with_matrix!(x, x => {
            let values = context.run(py, |context| {
                self.0.compute_decision_values(context, x, &model, is_pairwise)
            })?;
            let n_columns = values.len() / x.n_rows();
            into_numpy(py, values, [x.n_rows(), n_columns])
        })
    }
}
