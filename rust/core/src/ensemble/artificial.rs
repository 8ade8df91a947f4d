//! Artificial samples for DECORATE (Melville and Mooney, 2003). Each feature is drawn independently
//! from an estimate of its marginal distribution in the training data.

use crate::matrix::{Csr, Matrix, MissingValues};
use crate::runtime::memory::{self, TryGrow};
use crate::runtime::{Context, Random};
use crate::simd::Float;
use crate::{Error, Result, ensure};

/// The exclusive upper bound on the number of generated samples.
const MAX_SAMPLES: usize = 1 << 31;
/// The number of dense rows or sparse columns that are generated between polls for interrupts.
const POLL_INTERVAL: usize = 256;
/// With fewer categories than this, a branchless linear scan is faster than a binary search.
const MIN_BINARY_SEARCH_LEN: usize = 16;

/// Generated samples. They have no missing values, and are sparse if the training data is.
pub enum ArtificialSamples {
    /// A dense matrix.
    Dense {
        /// The values in row-major order.
        values: Vec<f64>,
        /// `(n_samples, n_features)`.
        shape: (usize, usize),
    },
    /// A sparse matrix.
    Sparse(Csr<f64>),
}

impl ArtificialSamples {
    /// Returns a matrix view of the samples.
    pub fn to_matrix(&self, context: &Context) -> Result<Matrix<'_, f64>> {
        match self {
            Self::Dense { values, shape } => Matrix::from_dense(context, values, *shape),
            Self::Sparse(matrix) => Ok(matrix.view()),
        }
    }
}

/// The distribution of a feature of a dense matrix.
enum DenseMarginal {
    Normal {
        mean: f64,
        std: f64,
    },
    /// The counts include one pseudo-count for each category (Laplace smoothing).
    Categorical {
        cumulative_counts: Vec<usize>,
    },
}

/// The distribution of a feature of a sparse matrix.
struct SparseMarginal {
    feature: usize,
    /// The fraction of the non-missing values that are nonzero.
    density: f64,
    nonzeros: Vec<f64>,
}

enum Marginals {
    Dense(Vec<DenseMarginal>),
    /// Features without nonzeros are omitted.
    Sparse(Vec<SparseMarginal>),
}

/// The estimated marginal distributions of the features.
pub struct SampleGenerator {
    n_features: usize,
    /// The largest finite value in the precision of the training data.
    max_magnitude: f64,
    marginals: Marginals,
}

impl SampleGenerator {
    /// Estimates the marginals of `x`. See [`crate::tree::RankedMatrix::new`] for `n_categories`.
    pub fn new<T: Float>(context: &Context, x: &Matrix<T>, n_categories: &[u32]) -> Result<Self> {
        let marginals = if x.is_sparse() {
            Marginals::Sparse(estimate_sparse_marginals(context, x)?)
        } else {
            Marginals::Dense(estimate_dense_marginals(context, x, n_categories)?)
        };
        Ok(Self { n_features: x.n_columns(), max_magnitude: T::MAX, marginals })
    }

    /// Generates `n_samples` artificial samples.
    pub fn generate_samples(
        &self,
        context: &Context,
        n_samples: usize,
        random: &mut Random,
    ) -> Result<ArtificialSamples> {
        ensure!(
            n_samples < MAX_SAMPLES,
            "the number of artificial samples is {n_samples}, but must be less than {MAX_SAMPLES}"
        );
        match &self.marginals {
            Marginals::Dense(marginals) => {
                self.generate_dense(context, marginals, n_samples, random)
            }
            Marginals::Sparse(marginals) => {
                self.generate_sparse(context, marginals, n_samples, random)
            }
        }
    }

    fn generate_dense(
        &self,
        context: &Context,
        marginals: &[DenseMarginal],
        n_samples: usize,
        random: &mut Random,
    ) -> Result<ArtificialSamples> {
        let mut values =
            memory::zeroed::<f64>(memory::checked_element_count(n_samples, self.n_features)?)?;
        let mut cached_variate = None;
        for (row_index, row) in values.chunks_mut(self.n_features).enumerate() {
            if row_index % POLL_INTERVAL == 0 {
                context.check_interrupt()?;
            }
            for (value, marginal) in row.iter_mut().zip(marginals) {
                *value = match marginal {
                    DenseMarginal::Normal { mean, std } => {
                        let variate = cached_variate.take().unwrap_or_else(|| {
                            let [variate, next_variate] = random.next_normal_pair();
                            cached_variate = Some(next_variate);
                            variate
                        });
                        (mean + std * variate).clamp(-self.max_magnitude, self.max_magnitude)
                    }
                    DenseMarginal::Categorical { cumulative_counts } => {
                        f64::from(draw_category(cumulative_counts, random))
                    }
                };
            }
        }
        Ok(ArtificialSamples::Dense { values, shape: (n_samples, self.n_features) })
    }

    /// Generates each column by drawing geometrically distributed runs of zeros, so the cost is
    /// proportional to the number of nonzeros. The nonzeros are resampled from the training data,
    /// so counts remain positive integers.
    fn generate_sparse(
        &self,
        context: &Context,
        marginals: &[SparseMarginal],
        n_samples: usize,
        random: &mut Random,
    ) -> Result<ArtificialSamples> {
        let mut values = Vec::new();
        let mut row_indices = Vec::new();
        let mut column_offsets = Vec::new();
        column_offsets.try_reserve_exact(self.n_features + 1)?;
        for (index, SparseMarginal { feature, density, nonzeros }) in marginals.iter().enumerate() {
            if index % POLL_INTERVAL == 0 {
                context.check_interrupt()?;
            }
            column_offsets.resize(feature + 1, values.len() as i64);
            let scale = (-density).ln_1p().recip();
            let mut row = -1.0;
            loop {
                row += 1.0 + ((1.0 - random.next_f64()).ln() * scale).floor();
                if row >= n_samples as f64 {
                    break;
                }
                row_indices.try_push(row as i64)?;
                values.try_push(nonzeros[random.next_index(nonzeros.len())])?;
            }
        }
        column_offsets.resize(self.n_features + 1, values.len() as i64);
        let transpose = Matrix::from_csr(
            context,
            &values,
            &row_indices,
            &column_offsets,
            (self.n_features, n_samples),
            MissingValues::Rejected,
        )?;
        let transpose = transpose.ok_or_else(|| {
            Error::Invalid("row_indices of the artificial samples must be sorted and unique".into())
        })?;
        Ok(ArtificialSamples::Sparse(Csr::from_transpose(context, &transpose)?))
    }
}

/// Draws a category code by inverse transform sampling.
#[inline(always)]
fn draw_category(cumulative_counts: &[usize], random: &mut Random) -> u32 {
    let variate = random.next_index(cumulative_counts[cumulative_counts.len() - 1]);
    if cumulative_counts.len() < MIN_BINARY_SEARCH_LEN {
        cumulative_counts.iter().map(|&count| u32::from(count <= variate)).sum()
    } else {
        cumulative_counts.partition_point(|&count| count <= variate) as u32
    }
}

fn estimate_dense_marginals<T: Float>(
    context: &Context,
    x: &Matrix<T>,
    n_categories: &[u32],
) -> Result<Vec<DenseMarginal>> {
    let n_features = x.n_columns();
    let for_each_finite_value = |visit: &mut dyn FnMut(usize, f64)| {
        x.row_blocks().try_for_each(|block| {
            for row in block {
                x.row(row).for_each(|feature, value| {
                    if value.is_finite() {
                        visit(feature, value.into());
                    }
                });
            }
            context.check_interrupt()
        })
    };
    // Dividing each feature by its largest magnitude prevents overflow and underflow of its
    // squares.
    let mut scales = memory::collect((0..n_features).map(|_| f64::MIN_POSITIVE))?;
    for_each_finite_value(&mut |feature, value| {
        scales[feature] = scales[feature].max(value.abs())
    })?;
    let mut moments = memory::zeroed::<[f64; 3]>(n_features)?;
    let mut category_counts = memory::with_capacity(n_features)?;
    for feature in 0..n_features {
        let len = n_categories.get(feature).map_or(0, |&count| count as usize);
        category_counts.push(memory::zeroed::<usize>(len)?);
    }
    for_each_finite_value(&mut |feature, value| {
        if let Some(count) = category_counts[feature].get_mut(value as usize) {
            *count += 1;
            return;
        }
        // Welford's online update.
        let [count, mean, sum_of_squares] = &mut moments[feature];
        let value = value / scales[feature];
        let delta = value - *mean;
        *count += 1.0;
        *mean += delta / *count;
        *sum_of_squares += delta * (value - *mean);
    })?;
    let statistics = category_counts.into_iter().zip(moments).zip(scales);
    memory::collect(statistics.map(|((mut counts, [count, mean, sum_of_squares]), scale)| {
        if counts.is_empty() {
            let std = (scale * (sum_of_squares / (count - 1.0).max(1.0)).sqrt()).min(f64::MAX);
            return DenseMarginal::Normal { mean: scale * mean, std };
        }
        let mut prefix_sum = 0;
        for count in &mut counts {
            prefix_sum += *count + 1;
            *count = prefix_sum;
        }
        DenseMarginal::Categorical { cumulative_counts: counts }
    }))
}

fn estimate_sparse_marginals<T: Float>(
    context: &Context,
    x: &Matrix<T>,
) -> Result<Vec<SparseMarginal>> {
    let transpose = Csr::from_transpose(context, x)?;
    let mut marginals = Vec::new();
    for feature in 0..x.n_columns() {
        let stored_values = transpose.view().row(feature).values();
        if stored_values.is_empty() {
            continue;
        }
        let mut values = memory::collect(stored_values.iter().map(|&value| value.into()))?;
        values.retain(|value: &f64| !value.is_nan());
        let n_non_missing = x.n_rows() - (stored_values.len() - values.len());
        values.retain(|&value| value != 0.0);
        if !values.is_empty() {
            let density = values.len() as f64 / n_non_missing as f64;
            marginals.try_push(SparseMarginal { feature, density, nonzeros: values })?;
        }
    }
    Ok(marginals)
}
