//! Conversion of NumPy and SciPy arrays to validated matrices, and of results to NumPy arrays.

mod input;
mod pattern;

use clfast_core::linalg::underflow;
use clfast_core::matrix::{self as core, MissingValues};
use clfast_core::simd::Float;
use numpy::ndarray::Dimension;
use numpy::{Element, PyArray1, PyArrayDyn, PyArrayMethods, PyReadonlyArray};
use numpy::{PyUntypedArrayMethods, ToNpyDims};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

pub use self::input::{InputArray1, InputArray2, InputArray3, InputArrayDyn};
use self::pattern::{FrozenPattern, IndexArrays, Storage};
use crate::call_context::CallContext;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Matrix>()?;
    module.add_function(wrap_pyfunction!(dense_matrix, module)?)?;
    module.add_function(wrap_pyfunction!(csr_matrix, module)?)
}

/// A validated matrix. It borrows its values, and owns a copy of any indices.
#[pyclass(frozen, module = "clfast._core")]
pub struct Matrix {
    view: MatrixView<'static>,
    pattern: Option<Py<FrozenPattern>>,
    _value_references: Vec<Py<PyAny>>,
}

/// A matrix of either precision.
#[derive(Clone, Copy)]
pub enum MatrixView<'a> {
    F32(core::Matrix<'a, f32>),
    F64(core::Matrix<'a, f64>),
}

impl Matrix {
    pub fn view(&self) -> MatrixView<'_> {
        self.view
    }

    /// # Safety
    /// `view` must borrow from nothing but `values` and `pattern`.
    unsafe fn from_view<T: Element>(
        view: MatrixView,
        values: &InputArrayDyn<T>,
        pattern: Option<&Bound<FrozenPattern>>,
    ) -> Self {
        // SAFETY: only the lifetime changes, and `Self::view` shortens it again. The references
        // below keep both allocations alive. The pattern is immutable. Python can write the
        // values, but every bit pattern is a float, and no unchecked access depends on one.
        let view = unsafe { std::mem::transmute::<MatrixView, MatrixView<'static>>(view) };
        let pattern = pattern.map(|pattern| pattern.clone().unbind());
        Self { view, pattern, _value_references: values.clone_references() }
    }
}

/// Evaluates `$body` with `$x` bound to the `f32` or `f64` core view of `$matrix`.
macro_rules! with_matrix {
    ($matrix:expr, $x:ident => $body:expr) => {
        match $matrix.view() {
            $crate::matrix::MatrixView::F32($x) => $body,
            $crate::matrix::MatrixView::F64($x) => $body,
        }
    };
}
pub(crate) use with_matrix;

#[pymethods]
impl Matrix {
    /// Returns read-only views `(indices, indptr)` of the validated pattern of a sparse matrix.
    fn get_pattern(&self, py: Python) -> PyResult<(Py<PyAny>, Py<PyAny>)> {
        let pattern = self.pattern.as_ref().ok_or_else(|| {
            PyValueError::new_err("X is dense, but get_pattern requires a sparse matrix")
        })?;
        Ok(FrozenPattern::create_views(pattern.bind(py)))
    }

    /// Raises if the squared differences between the rows underflow float64.
    fn check_underflow(&self, py: Python, context: &CallContext) -> PyResult<()> {
        with_matrix!(self, x => {
            context.run(py, |_| underflow::check_matrix(&x, true, underflow::MIN_SCALE))
        })
    }

    /// Rescales the rows whose cosine would underflow. Returns all values, or `None` if unchanged.
    fn rescale_tiny_rows(&self, py: Python, context: &CallContext) -> PyResult<Option<Py<PyAny>>> {
        with_matrix!(self, x => {
            let values = context.run(py, |_| underflow::rescale_tiny_rows(&x, |_| true))?;
            Ok(values.map(|values| into_numpy_1d(py, values)))
        })
    }
}

/// Extracts the variant that `$condition` selects. PyO3's derived extraction tries each variant and
/// formats the failures in Python, which is slow and can suppress a `KeyboardInterrupt`.
macro_rules! extract_either {
    ($enum:ident, $object:ident => $condition:expr, $if_true:expr, $if_false:expr) => {
        impl<'py> FromPyObject<'_, 'py> for $enum<'py> {
            type Error = PyErr;

            fn extract($object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
                Ok(if $condition { $if_true } else { $if_false })
            }
        }
    };
}
pub(crate) use extract_either;

pub enum FloatArray<'py> {
    F32(InputArrayDyn<'py, f32>),
    F64(InputArrayDyn<'py, f64>),
}

extract_either!(FloatArray, array => array.is_instance_of::<PyArrayDyn<f32>>(),
    Self::F32(array.extract()?),
    Self::F64(array.extract()?)
);

/// Returns the values in row-major order. The Python layer makes `array` contiguous and aligned.
pub fn as_slice<'a, T: Element, D: Dimension>(
    array: &'a PyReadonlyArray<T, D>,
) -> PyResult<&'a [T]> {
    if !array.is_c_contiguous() || !array.data().is_aligned() {
        return Err(PyValueError::new_err(format!(
            "an array with shape {:?} and strides {:?} must be C-contiguous and aligned",
            array.shape(),
            array.strides()
        )));
    }
    Ok(array.as_slice()?)
}

/// Applies [`as_slice`] to an optional array.
pub fn as_optional_slice<'a, T: Element>(
    array: &'a Option<InputArray1<T>>,
) -> PyResult<Option<&'a [T]>> {
    array.as_ref().map(|array| as_slice(array)).transpose()
}

/// Moves `values` into a NumPy array of `shape` without a copy.
pub fn into_numpy<T: Element>(
    py: Python,
    values: Vec<T>,
    shape: impl numpy::ndarray::IntoDimension<Dim: ToNpyDims>,
) -> PyResult<Py<PyAny>> {
    Ok(PyArray1::from_vec(py, values).reshape(shape)?.into_any().unbind())
}

/// Moves `values` into a one-dimensional NumPy array without a copy.
pub fn into_numpy_1d<T: Element>(py: Python, values: Vec<T>) -> Py<PyAny> {
    PyArray1::from_vec(py, values).into_any().unbind()
}

fn to_missing_values(allows_nan: bool) -> MissingValues {
    if allows_nan { MissingValues::Allowed } else { MissingValues::Rejected }
}

#[pyfunction]
#[pyo3(signature = (context, values, allows_nan=false))]
pub fn dense_matrix(
    context: &CallContext,
    values: FloatArray,
    allows_nan: bool,
) -> PyResult<Matrix> {
    match &values {
        FloatArray::F32(values) => {
            create_dense(context, values, to_missing_values(allows_nan), MatrixView::F32)
        }
        FloatArray::F64(values) => {
            create_dense(context, values, to_missing_values(allows_nan), MatrixView::F64)
        }
    }
}

fn create_dense<'a, T: Float + Element>(
    context: &CallContext,
    array: &'a InputArrayDyn<T>,
    missing_values: MissingValues,
    to_view: fn(core::Matrix<'a, T>) -> MatrixView<'a>,
) -> PyResult<Matrix> {
    let &[n_rows, n_columns] = array.shape() else {
        return Err(PyValueError::new_err(format!(
            "X has shape {:?}, but must have two dimensions",
            array.shape()
        )));
    };
    let values = as_slice(array)?;
    let shape = (n_rows, n_columns);
    let matrix = context.run(array.py(), |context| {
        core::Matrix::from_dense_with_missing(context, values, shape, missing_values)
    })?;
    // SAFETY: the matrix borrows only `array`'s data.
    Ok(unsafe { Matrix::from_view(to_view(matrix), array, None) })
}

/// Validates a CSR matrix whose `pattern` is `(indices, indptr)`. Returns `None` if it is valid,
/// except that a row has unsorted or duplicate column indices.
#[pyfunction]
#[pyo3(signature = (context, values, pattern, shape, allows_nan=false))]
pub fn csr_matrix(
    context: &CallContext,
    values: FloatArray,
    pattern: IndexArrays,
    shape: (usize, usize),
    allows_nan: bool,
) -> PyResult<Option<Matrix>> {
    let n_values = match &values {
        FloatArray::F32(values) => values.len(),
        FloatArray::F64(values) => values.len(),
    };
    let Some(pattern) = FrozenPattern::from_arrays(context, &pattern, n_values, shape)? else {
        return Ok(None);
    };
    match &values {
        FloatArray::F32(values) => {
            create_csr(context, values, &pattern, to_missing_values(allows_nan), MatrixView::F32)
        }
        FloatArray::F64(values) => {
            create_csr(context, values, &pattern, to_missing_values(allows_nan), MatrixView::F64)
        }
    }
    .map(Some)
}

fn create_csr<'a, T: Float + Element>(
    context: &CallContext,
    data: &'a InputArrayDyn<T>,
    pattern: &'a Bound<FrozenPattern>,
    missing_values: MissingValues,
    to_view: fn(core::Matrix<'a, T>) -> MatrixView<'a>,
) -> PyResult<Matrix> {
    let values = as_slice(data)?;
    let storage = &pattern.get().0;
    let matrix = context.run(data.py(), |context| match storage {
        Storage::I32(pattern) => {
            core::Matrix::from_pattern(context, values, pattern, missing_values)
        }
        Storage::I64(pattern) => {
            core::Matrix::from_pattern(context, values, pattern, missing_values)
        }
    })?;
    // SAFETY: the matrix borrows only from `data` and `pattern`.
    Ok(unsafe { Matrix::from_view(to_view(matrix), data, Some(pattern)) })
}
