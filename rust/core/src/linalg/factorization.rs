//! Dense factorizations through faer, in `f64` and on one thread. Each result is verified.

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{
    ComputeEigenvectors, SelfAdjointEvdParams, self_adjoint_evd, self_adjoint_evd_scratch,
};
use faer::linalg::matmul::matmul;
use faer::linalg::solvers::{Llt, Solve};
use faer::linalg::triangular_inverse::invert_lower_triangular;
use faer::{Accum, Auto, Mat, MatRef, Par, Side};

use crate::runtime::{Random, memory};
use crate::{Error, Result, ensure};

/// The block size below which the divide-and-conquer eigensolver switches to QR iteration.
const RECURSION_THRESHOLD: usize = 24;
/// The largest accepted residual, relative to the Frobenius norm of the matrix.
const RESIDUAL_TOLERANCE: f64 = 1e-9;
/// The largest accepted relative change of a vector's norm under an orthogonal factor.
const ORTHOGONALITY_TOLERANCE: f64 = 1e-10;

/// Eigenvalues or singular values in descending order, with their unit vectors.
pub struct Spectrum {
    /// The eigenvalues or singular values.
    pub values: Vec<f64>,
    /// The vectors of the leading values, one in each row.
    pub vectors: Vec<f64>,
}

/// Returns all eigenvalues and the leading `n_vectors` eigenvectors of a symmetric `n × n` matrix.
pub fn symmetric_eigen(elements: &[f64], n: usize, n_vectors: usize) -> Result<Spectrum> {
    check_allocation(n, 6 * n)?;
    let (matrix, scale) = normalize_matrix(MatRef::from_row_major_slice(elements, n, n))?;
    // Divide and conquer is faster. QR iteration alone is the more robust fallback.
    let (values, vectors) = compute_eigenpairs(matrix.as_ref(), RECURSION_THRESHOLD)
        .or_else(|_| compute_eigenpairs(matrix.as_ref(), usize::MAX))?;
    build_spectrum(values, scale, vectors.as_ref().reverse_cols(), n_vectors)
}

/// Returns the eigenvalues in descending order, and the eigenvectors in ascending order.
fn compute_eigenpairs(
    matrix: MatRef<f64>,
    recursion_threshold: usize,
) -> Result<(Vec<f64>, Mat<f64>)> {
    let n = matrix.nrows();
    let params = SelfAdjointEvdParams { recursion_threshold, ..Auto::<f64>::auto() };
    let scratch =
        self_adjoint_evd_scratch::<f64>(n, ComputeEigenvectors::Yes, Par::Seq, params.into());
    let mut scratch = MemBuffer::try_new(scratch).map_err(|_| Error::OutOfMemory)?;
    let mut values = Diag::zeros(n);
    let mut vectors = Mat::zeros(n, n);
    let create_error = || create_convergence_error("eigendecomposition", matrix);
    self_adjoint_evd(
        matrix,
        values.as_mut(),
        Some(vectors.as_mut()),
        Par::Seq,
        MemStack::new(&mut scratch),
        params.into(),
    )
    .map_err(|_| create_error())?;
    let values = Vec::from_iter(values.column_vector().iter().rev().copied());
    let descending_vectors = vectors.as_ref().reverse_cols();
    if !is_valid_factorization(matrix, descending_vectors, &values, descending_vectors) {
        return Err(create_error());
    }
    Ok((values, vectors))
}

/// Returns the eigenvalues of a symmetric `n × n` matrix in descending order.
pub fn symmetric_eigenvalues(elements: &[f64], n: usize) -> Result<Vec<f64>> {
    check_allocation(n, 3 * n)?;
    let (matrix, scale) = normalize_matrix(MatRef::from_row_major_slice(elements, n, n))?;
    let create_error = || create_convergence_error("eigendecomposition", matrix.as_ref());
    let ascending = matrix.self_adjoint_eigenvalues(Side::Lower).map_err(|_| create_error())?;
    // The Euclidean norm of the eigenvalues equals the Frobenius norm of the matrix.
    let norm = ascending.iter().map(|value| value * value).sum::<f64>().sqrt();
    let is_valid = (norm - matrix.norm_l2()).abs() <= RESIDUAL_TOLERANCE * norm;
    is_valid
        .then(|| ascending.iter().rev().map(|value| scale * value).collect())
        .ok_or_else(create_error)
}

/// The Cholesky factor of a positive definite matrix. Callers verify its solutions by iterative
/// refinement.
pub struct Cholesky(Llt<f64>);

impl Cholesky {
    /// Factorizes an `n × n` matrix. Returns `None` if it is not positive definite, or is so nearly
    /// singular that a squared diagonal element of the factor is below `min_pivot`.
    pub fn new(elements: &[f64], n: usize, min_pivot: f64) -> Result<Option<Self>> {
        check_allocation(n, 2 * n)?;
        let factor = MatRef::from_column_major_slice(elements, n, n).llt(Side::Lower).ok();
        Ok(factor
            .filter(|llt| (0..n).all(|index| llt.L()[(index, index)].powi(2) >= min_pivot))
            .map(Self))
    }

    /// Returns the diagonal of the inverse of the matrix.
    pub fn compute_inverse_diagonal(&self) -> Result<Vec<f64>> {
        let n = self.0.L().nrows();
        check_allocation(n, n)?;
        let mut inverse = Mat::zeros(n, n);
        invert_lower_triangular(inverse.as_mut(), self.0.L(), Par::Seq);
        memory::collect((0..n).map(|column| inverse.col(column).squared_norm_l2()))
    }

    /// Overwrites the row-major `rhs` with the solution of the linear system.
    pub fn solve(&self, rhs: &mut [f64]) {
        let n = self.0.L().nrows();
        self.0.solve_in_place(faer::MatMut::from_row_major_slice_mut(rhs, n, rhs.len() / n));
    }
}

/// Returns all singular values and the leading `n_vectors` right singular vectors of a row-major
/// matrix.
pub fn svd(elements: &[f64], shape: (usize, usize), n_vectors: usize) -> Result<Spectrum> {
    svd_with_left_vectors(elements, shape, 0, n_vectors).map(|[_, right]| right)
}

/// Returns the left and the right spectrum of a row-major matrix, with `n_left` and `n_right`
/// singular vectors.
pub fn svd_with_left_vectors(
    elements: &[f64],
    shape: (usize, usize),
    n_left: usize,
    n_right: usize,
) -> Result<[Spectrum; 2]> {
    let (n_rows, n_columns) = shape;
    check_allocation(n_rows.max(n_columns), 8 * n_rows.min(n_columns))?;
    let (mut matrix, scale) =
        normalize_matrix(MatRef::from_row_major_slice(elements, n_rows, n_columns))?;
    // Duplicate rows leave residuals that shrink until they underflow. faer is then slow, and can
    // return wrong or unsorted values. Noise of the size of the rounding error makes the rows
    // distinct. It is relative to each element, and on a retry to the largest element, which is
    // near 1.
    let mut random = Random::new(0);
    let mut decompose_with_noise = |noise_floor: f64| {
        for element in matrix.col_iter_mut().flat_map(|column| column.iter_mut()) {
            *element +=
                4.0 * f64::EPSILON * (element.abs() + noise_floor) * (random.next_f64() - 0.5);
        }
        let create_error = || create_convergence_error("SVD", matrix.as_ref());
        let svd = matrix.thin_svd().map_err(|_| create_error())?;
        let values = Vec::from_iter(svd.S().column_vector().iter().copied());
        if !is_valid_factorization(matrix.as_ref(), svd.U(), &values, svd.V()) {
            return Err(create_error());
        }
        Ok([
            build_spectrum(values.clone(), scale, svd.U(), n_left)?,
            build_spectrum(values, scale, svd.V(), n_right)?,
        ])
    };
    decompose_with_noise(0.0).or_else(|_| decompose_with_noise(1.0))
}

/// Returns the factor `R` of the QR factorization of a row-major matrix. It has at most `n_columns`
/// rows, and the same singular values and right singular vectors as the matrix.
pub fn compute_r_factor(elements: &[f64], n_columns: usize) -> Result<Vec<f64>> {
    check_allocation(elements.len(), 4)?;
    let n_rows = elements.len() / n_columns;
    let (matrix, scale) =
        normalize_matrix(MatRef::from_row_major_slice(elements, n_rows, n_columns))?;
    let qr = matrix.qr();
    let r_factor = qr.thin_R();
    if !r_factor.is_all_finite()
        || (r_factor.norm_l2() - matrix.norm_l2()).abs() > RESIDUAL_TOLERANCE * matrix.norm_l2()
    {
        return Err(create_convergence_error("QR factorization", matrix.as_ref()));
    }
    let get_element = |index: usize| scale * r_factor[(index / n_columns, index % n_columns)];
    memory::collect((0..r_factor.nrows() * n_columns).map(get_element))
}

/// Fails if a matrix of this shape cannot be allocated. faer would abort the process instead.
fn check_allocation(n_rows: usize, n_columns: usize) -> Result<()> {
    memory::with_capacity::<f64>(memory::checked_element_count(n_rows, n_columns)?).map(drop)
}

/// Returns `matrix / scale` and `scale`, a power of two near the largest magnitude in `matrix`.
fn normalize_matrix(matrix: MatRef<f64>) -> Result<(Mat<f64>, f64)> {
    let (n_rows, n_columns) = matrix.shape();
    let max_magnitude = matrix.norm_max();
    ensure!(
        matrix.is_all_finite(),
        "X is so large that its variances overflow: an intermediate matrix of shape \
         ({n_rows}, {n_columns}) contains inf or NaN; scale X"
    );
    let scale = if max_magnitude > 1e-300 { max_magnitude.log2().floor().exp2() } else { 1.0 };
    Ok((Mat::from_fn(n_rows, n_columns, |row, column| matrix[(row, column)] / scale), scale))
}

/// Returns whether `values` is descending, `left` and `right` are orthonormal, and
/// `matrix right = left diag(values)`. The last two conditions are tested on one random vector.
fn is_valid_factorization(
    matrix: MatRef<f64>,
    left: MatRef<f64>,
    values: &[f64],
    right: MatRef<f64>,
) -> bool {
    let matvec = |matrix: MatRef<f64>, vector: &Mat<f64>| {
        let mut product = Mat::zeros(matrix.nrows(), 1);
        matmul(&mut product, Accum::Replace, matrix, vector, 1.0, Par::Seq);
        product
    };
    let mut random = Random::new(0);
    let test_vector = Mat::from_fn(values.len(), 1, |_, _| random.next_f64() - 0.5);
    let scaled = Mat::from_fn(values.len(), 1, |index, _| values[index] * test_vector[(index, 0)]);
    let residual = (matvec(matrix, &matvec(right, &test_vector)) - matvec(left, &scaled)).norm_l2();
    let is_orthonormal = |vectors| {
        let norm_ratio = matvec(vectors, &test_vector).norm_l2() / test_vector.norm_l2();
        (norm_ratio - 1.0).abs() < ORTHOGONALITY_TOLERANCE
    };
    residual <= RESIDUAL_TOLERANCE * matrix.norm_l2() * test_vector.norm_l2()
        && values.is_sorted_by(|a, b| a >= b)
        && is_orthonormal(left)
        && is_orthonormal(right)
}

/// Multiplies `values` by `scale`, and copies the first `n_vectors` of `columns` to rows.
fn build_spectrum(
    mut values: Vec<f64>,
    scale: f64,
    columns: MatRef<f64>,
    n_vectors: usize,
) -> Result<Spectrum> {
    values.iter_mut().for_each(|value| *value *= scale);
    let dim = columns.nrows();
    let vectors = memory::collect(
        (0..n_vectors.min(columns.ncols()) * dim).map(|index| columns[(index % dim, index / dim)]),
    )?;
    Ok(Spectrum { values, vectors })
}

fn create_convergence_error(method: &str, matrix: MatRef<f64>) -> Error {
    Error::Invalid(format!(
        "the {method} of a matrix of shape {:?} did not converge; try another solver, and report \
         this as a bug",
        matrix.shape()
    ))
}
