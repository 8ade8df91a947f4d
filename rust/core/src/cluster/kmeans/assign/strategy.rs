//! The choice of the method that assigns samples to centers. See [`choose_plan`].

use crate::cluster::kmeans::{Dataset, Distortion};
use crate::linalg::quantized;
use crate::simd::{self, Float};

/// Elkan's bounds are chosen only if a sample has this many features for each of its lower bounds,
/// so that the bounds need less memory than the samples.
const ELKAN_MIN_FEATURES_PER_BOUND: usize = 2;
/// With fewer features, a distance is too cheap to compute for Elkan's bounds to save time.
const ELKAN_MIN_FEATURES: usize = 96;
/// With fewer centers, creating Elkan's quantized copy of the samples costs more than it saves.
const QUANTIZED_COPY_MIN_CENTERS: usize = 20;
/// With more features, quantization error leaves too many samples ambiguous.
const QUANTIZED_BOUNDS_MAX_FEATURES: usize = 1024;
/// With more centers, the center index takes too many of the 32 bits of a quantized score.
const QUANTIZED_BOUNDS_MAX_CENTERS: usize = 1 << 16;
/// With more features, quantizing a sample costs as much as GEMM with one cache line of centers.
const CHEAP_QUANTIZATION_MAX_FEATURES: usize = 64;
/// Sparse sums are preferred if `X` has fewer than this many nonzeros per center coordinate.
const SPARSE_SUMS_MAX_NNZ_RATIO: usize = 8;

/// The requested pruning method. Bounds apply only to dense Euclidean data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    /// Chooses by the shape of the data.
    Auto,
    /// Compares every sample with every center in every iteration.
    Exhaustive,
    /// Uses Hamerly's two bounds per sample.
    Hamerly,
    /// Uses Elkan's bound per sample and center.
    Elkan,
}

/// The bounds that persist between iterations.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pruning {
    None,
    Hamerly,
    Elkan,
}

/// The kernel that compares the unpruned samples with the centers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kernel {
    /// One `f64` product of each sample with the transposed centers.
    RowProducts,
    /// `gemm_bounds`, in the precision of the input.
    Gemm,
    /// `i16` arithmetic, then `gemm_bounds` for the ambiguous samples. That is `elkan::quantized`
    /// with [`Pruning::Elkan`], and otherwise `quantized_bounds`.
    Quantized,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Plan {
    pub pruning: Pruning,
    pub kernel: Kernel,
    /// Whether Lloyd's iterations run in `kmeans::sparse` whenever its preconditions hold.
    pub prefers_sparse_sums: bool,
}

/// The properties of the input and the processor that determine the [`Plan`].
#[derive(Debug, Clone, Copy)]
pub struct Problem<'a> {
    distortion: Distortion<'a>,
    /// The number of stored values of a sparse `X`, or `None` if it is dense.
    sparse_nnz: Option<usize>,
    n_features: usize,
    n_centers: usize,
    values_per_cache_line: usize,
    has_int16_simd: bool,
}

impl<'a> Problem<'a> {
    pub fn new<T: Float>(dataset: &Dataset<'a, T>, n_centers: usize) -> Self {
        Self {
            distortion: dataset.distortion,
            sparse_nnz: dataset.x.is_sparse().then(|| dataset.x.values().len()),
            n_features: dataset.n_features(),
            n_centers,
            values_per_cache_line: T::PER_CACHE_LINE,
            has_int16_simd: simd::has_int16_simd(),
        }
    }
}

/// Returns the assignment method for `problem`.
///
/// `d` is the number of features, `k` the number of centers, `L` the number of values in a cache
/// line (16 for `f32`, 8 for `f64`), and `K` is `k` rounded up to a multiple of `L`. The first
/// matching row applies.
///
/// | Input | `strategy` | Pruning | Kernel |
/// | --- | --- | --- | --- |
/// | I-divergence | any | None | `RowProducts` |
/// | Sparse | `Auto` if `nnz < 8 k d` | None | `RowProducts`, preferring sparse sums |
/// | Sparse | any | None | `RowProducts` |
/// | Cosine | any | None | `Gemm` |
/// | Euclidean | `Elkan`; `Auto` if `d ≥ max(96, 2 K)` | Elkan | `Quantized` if (1), else `Gemm` |
/// | Euclidean | `Hamerly`, `Auto` | Hamerly | `Quantized` if (2), else `Gemm` |
/// | Euclidean | `Exhaustive` | None | `Quantized` if (2), else `Gemm` |
///
/// 1. The processor has `i16` SIMD, `k ≥ 20` and `d ≤ 16384`.
/// 2. The processor has `i16` SIMD, `k ≤ 65536`, `d ≤ 1024`, and either `k > L` or `d ≤ 64`.
///
/// Two fallbacks depend on the values of the data. `Quantized` falls back to `Gemm` if its scale is
/// out of range or it leaves too many samples ambiguous, and sparse sums are used only while
/// `sparse::can_start` accepts the current labels.
pub fn choose_plan(problem: Problem, strategy: Strategy) -> Plan {
    let Problem { n_features, n_centers, values_per_cache_line, .. } = problem;
    let without_pruning =
        |kernel| Plan { pruning: Pruning::None, kernel, prefers_sparse_sums: false };
    match (problem.distortion, problem.sparse_nnz) {
        (Distortion::IDivergence(_), _) => without_pruning(Kernel::RowProducts),
        (_, Some(nnz)) => Plan {
            prefers_sparse_sums: strategy == Strategy::Auto
                && nnz < SPARSE_SUMS_MAX_NNZ_RATIO * n_centers * n_features,
            ..without_pruning(Kernel::RowProducts)
        },
        (Distortion::Cosine, None) => without_pruning(Kernel::Gemm),
        (Distortion::Euclidean, None) => {
            let n_bounds = n_centers.next_multiple_of(values_per_cache_line);
            let is_high_dimensional =
                n_features >= ELKAN_MIN_FEATURES.max(ELKAN_MIN_FEATURES_PER_BOUND * n_bounds);
            let pruning = match strategy {
                Strategy::Exhaustive => Pruning::None,
                Strategy::Elkan => Pruning::Elkan,
                Strategy::Auto if is_high_dimensional => Pruning::Elkan,
                Strategy::Auto | Strategy::Hamerly => Pruning::Hamerly,
            };
            let is_quantizable = if pruning == Pruning::Elkan {
                n_centers >= QUANTIZED_COPY_MIN_CENTERS && n_features <= quantized::MAX_COLUMNS
            } else {
                n_centers <= QUANTIZED_BOUNDS_MAX_CENTERS
                    && n_features <= QUANTIZED_BOUNDS_MAX_FEATURES
                    && (n_centers > values_per_cache_line
                        || n_features <= CHEAP_QUANTIZATION_MAX_FEATURES)
            };
            let kernel = if problem.has_int16_simd && is_quantizable {
                Kernel::Quantized
            } else {
                Kernel::Gemm
            };
            Plan { pruning, kernel, prefers_sparse_sums: false }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Kernel::{Gemm, Quantized, RowProducts};
    use super::*;

    /// Creates a dense Euclidean `f32` problem on a processor with `i16` SIMD.
    fn create_problem(n_features: usize, n_centers: usize) -> Problem<'static> {
        Problem {
            distortion: Distortion::Euclidean,
            sparse_nnz: None,
            n_features,
            n_centers,
            values_per_cache_line: 16,
            has_int16_simd: true,
        }
    }

    #[test]
    fn dense_euclidean_plans_match_decision_table_at_each_threshold() {
        let cases = [
            (create_problem(95, 20), Strategy::Auto, Pruning::Hamerly, Quantized),
            (create_problem(96, 20), Strategy::Auto, Pruning::Elkan, Quantized),
            (create_problem(96, 19), Strategy::Auto, Pruning::Elkan, Gemm),
            (create_problem(96, 48), Strategy::Auto, Pruning::Elkan, Quantized),
            (create_problem(127, 49), Strategy::Auto, Pruning::Hamerly, Quantized),
            (create_problem(128, 49), Strategy::Auto, Pruning::Elkan, Quantized),
            (create_problem(16384, 20), Strategy::Auto, Pruning::Elkan, Quantized),
            (create_problem(16385, 20), Strategy::Auto, Pruning::Elkan, Gemm),
            (create_problem(2, 20), Strategy::Elkan, Pruning::Elkan, Quantized),
            (create_problem(64, 16), Strategy::Auto, Pruning::Hamerly, Quantized),
            (create_problem(65, 16), Strategy::Auto, Pruning::Hamerly, Gemm),
            (create_problem(65, 17), Strategy::Auto, Pruning::Hamerly, Quantized),
            (create_problem(1024, 17), Strategy::Hamerly, Pruning::Hamerly, Quantized),
            (create_problem(1025, 17), Strategy::Hamerly, Pruning::Hamerly, Gemm),
            (create_problem(2, 65536), Strategy::Exhaustive, Pruning::None, Quantized),
            (create_problem(2, 65537), Strategy::Exhaustive, Pruning::None, Gemm),
        ];
        for (problem, strategy, pruning, kernel) in cases {
            let expected = Plan { pruning, kernel, prefers_sparse_sums: false };
            assert_eq!(choose_plan(problem, strategy), expected, "{problem:?}");
            let without_simd = Problem { has_int16_simd: false, ..problem };
            assert_eq!(choose_plan(without_simd, strategy), Plan { kernel: Gemm, ..expected });
        }
    }

    #[test]
    fn thresholds_depend_on_values_per_cache_line() {
        let choose_for_f64 = |n_features, n_centers| {
            let problem = create_problem(n_features, n_centers);
            choose_plan(Problem { values_per_cache_line: 8, ..problem }, Strategy::Auto)
        };
        assert_eq!(choose_for_f64(111, 49).pruning, Pruning::Hamerly);
        assert_eq!(choose_for_f64(112, 49).pruning, Pruning::Elkan);
        assert_eq!(choose_for_f64(65, 8).kernel, Gemm);
        assert_eq!(choose_for_f64(65, 9).kernel, Quantized);
    }

    #[test]
    fn sparse_and_non_euclidean_plans_match_decision_table() {
        let i_divergence = Distortion::IDivergence(&[]);
        let cases = [
            (i_divergence, None, RowProducts, false),
            (i_divergence, Some(1), RowProducts, false),
            (Distortion::Euclidean, Some(79_999), RowProducts, true),
            (Distortion::Euclidean, Some(80_000), RowProducts, false),
            (Distortion::Cosine, Some(79_999), RowProducts, true),
            (Distortion::Cosine, None, Gemm, false),
        ];
        for (distortion, sparse_nnz, kernel, prefers_sparse_sums) in cases {
            let problem = Problem { distortion, sparse_nnz, ..create_problem(1000, 10) };
            let expected = Plan { pruning: Pruning::None, kernel, prefers_sparse_sums };
            assert_eq!(choose_plan(problem, Strategy::Auto), expected, "{problem:?}");
            for strategy in [Strategy::Exhaustive, Strategy::Hamerly, Strategy::Elkan] {
                let expected = Plan { prefers_sparse_sums: false, ..expected };
                assert_eq!(choose_plan(problem, strategy), expected, "{problem:?}");
            }
        }
    }
}
