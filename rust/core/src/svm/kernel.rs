//! Kernel functions, computed from the dot product and the squared norms of two samples.

use pulp::Simd;

use crate::linalg::moments;
use crate::linalg::packed_rows::PackedRows;
use crate::matrix::{Matrix, Row};
use crate::runtime::Context;
use crate::simd::{self, Float, math};
use crate::{Result, ensure};

/// The number of values that are raised to a power together, so that the loop is vectorized.
const POWER_BLOCK_LENGTH: usize = 64;

/// A kernel function.
#[derive(Debug, Clone, Copy)]
pub enum Kernel {
    /// `(gamma x·y + coef0)^degree`, which includes the linear kernel.
    Polynomial {
        /// The factor of the dot product.
        gamma: f64,
        /// The constant term.
        coef0: f64,
        /// The exponent.
        degree: u32,
    },
    /// `exp(-gamma ‖x - y‖²)`.
    Rbf {
        /// The factor of the squared distance.
        gamma: f64,
    },
    /// `tanh(gamma x·y + coef0)`.
    Sigmoid {
        /// The factor of the dot product.
        gamma: f64,
        /// The constant term.
        coef0: f64,
    },
    /// Each input row contains its kernel value with every training sample. The support vectors are
    /// one-hot vectors, so that a dot product selects the kernel value.
    Precomputed,
}

impl Kernel {
    /// Returns the vector to subtract from each sample, or an empty vector for none. The RBF kernel
    /// is translation-invariant, so dense samples are centered to reduce cancellation error.
    pub(super) fn compute_origin<T: Float>(
        self,
        context: &Context,
        x: &Matrix<T>,
    ) -> Result<Vec<f64>> {
        match self {
            Self::Rbf { .. } if !x.is_sparse() => moments::compute_mean(context, x),
            _ => Ok(Vec::new()),
        }
    }

    /// Writes the kernel values of `rows[i]` with all of `packed_rows` to `outputs[i]`.
    pub(super) fn compute_rows<T: Float, W: Float>(
        self,
        context: &Context,
        packed_rows: &PackedRows<W>,
        rows: &[Row<T>],
        outputs: &mut [&mut [W]],
        scratch: &mut Vec<W>,
    ) -> Result<()> {
        let squared_norms = packed_rows.multiply(context, rows, 0, outputs, scratch)?;
        for (output, squared_norm) in outputs.iter_mut().zip(squared_norms) {
            let is_finite = apply_kernel(self, squared_norm, &packed_rows.squared_norms, output);
            ensure!(
                is_finite && squared_norm < W::MAX / 4.0,
                "X, gamma or degree is so large that the kernel overflows float{} for a sample \
                 with squared norm {squared_norm:.1e}; scale X",
                8 * size_of::<W>()
            );
        }
        Ok(())
    }
}

/// Replaces the dot products of one sample in `values` with kernel values. Returns whether all of
/// them are finite.
#[pulp::with_simd(apply_kernel = simd::arch())]
#[inline(always)]
fn apply_kernel_with<'a, S: Simd, W: Float>(
    _: S,
    kernel: Kernel,
    x_squared_norm: f64,
    y_squared_norms: &'a [f64],
    values: &'a mut [W],
) -> bool {
    match kernel {
        Kernel::Rbf { gamma } => {
            for (value, &y_squared_norm) in values.iter_mut().zip(y_squared_norms) {
                let squared_distance = x_squared_norm + y_squared_norm - 2.0 * (*value).into();
                let exponent = if squared_distance < 0.0 { 0.0 } else { -gamma * squared_distance };
                *value = math::exp(W::from_f64(exponent));
            }
        }
        Kernel::Precomputed => {}
        Kernel::Sigmoid { gamma, coef0 } => {
            for value in &mut *values {
                *value = math::tanh(W::from_f64(gamma * (*value).into() + coef0));
            }
        }
        Kernel::Polynomial { gamma, coef0, degree } => {
            for block in values.chunks_mut(POWER_BLOCK_LENGTH) {
                let mut bases = [W::ZERO; POWER_BLOCK_LENGTH];
                for (base, value) in bases.iter_mut().zip(&mut *block) {
                    *base = W::from_f64(gamma * (*value).into() + coef0);
                    *value = W::ONE;
                }
                for _ in 0..degree {
                    block.iter_mut().zip(bases).for_each(|(value, base)| *value *= base);
                }
            }
        }
    }
    values.iter().fold(true, |is_finite, value| is_finite & value.is_finite())
}
