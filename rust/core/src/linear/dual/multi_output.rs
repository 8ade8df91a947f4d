//! Dual coordinate descent for the squared hinge on sparse data, with one class per SIMD lane.
//!
//! One pass over the samples updates all classes of a group. The lanes are independent, so the
//! result does not depend on the grouping. See [`super`] for the symbols.

use std::ops::Range;

use pulp::Simd;

use super::DualSolver;
use crate::Result;
use crate::linalg::multi_output::{self, Lanes, MAX_LANES};
use crate::linear::{PREFETCH_DISTANCE, Parameters, Solution, StoppingCriteria};
use crate::matrix::chunk_ranges;
use crate::runtime::memory::{self, AlignedBuffer};
use crate::runtime::{Context, Random};
use crate::simd::{self, Float, prefetch};

struct ClassGroup<T> {
    first_class: usize,
    /// One cache line per feature.
    weights: AlignedBuffer<T>,
    /// One cache line per sample.
    alphas: AlignedBuffer<T>,
    intercepts: Lanes<T>,
    /// One in each lane that has not converged, and zero in the other lanes.
    active_mask: Lanes<T>,
    /// The extremes of the projected gradient in the current pass.
    min_gradient: Lanes<T>,
    max_gradient: Lanes<T>,
}

pub fn solve<T: Float>(
    context: &Context,
    dual: &DualSolver<T>,
    classes: Range<usize>,
    stopping: StoppingCriteria,
) -> Result<Solution<T>> {
    let x = dual.x;
    let zeros = [T::ZERO; MAX_LANES];
    let allocate_cache_lines =
        |count| AlignedBuffer::zeroed(memory::checked_element_count(count, T::PER_CACHE_LINE)?);
    let mut group = ClassGroup {
        first_class: classes.start,
        weights: allocate_cache_lines(x.n_columns())?,
        alphas: allocate_cache_lines(x.n_rows())?,
        intercepts: zeros,
        active_mask: zeros,
        min_gradient: zeros,
        max_gradient: zeros,
    };
    group.active_mask[..classes.len()].fill(T::ONE);
    let mut order = memory::collect(0..x.n_rows())?;
    let mut random = Random::new(dual.seed);
    let mut n_iterations = 0;
    while group.active_mask != zeros && n_iterations < stopping.max_iterations {
        random.shuffle(&mut order);
        for positions in chunk_ranges(order.len(), x.rows_per_block()) {
            context.check_interrupt()?;
            update_coordinates(dual, &mut group, &order, positions);
        }
        for (lane, mask) in group.active_mask.iter_mut().enumerate() {
            let gradient_range = group.max_gradient[lane] - group.min_gradient[lane];
            if *mask > T::ZERO && gradient_range.into() <= stopping.tolerance {
                *mask = T::ZERO;
                context.advance_progress(1);
            }
        }
        group.min_gradient = zeros;
        group.max_gradient = zeros;
        n_iterations += 1;
    }
    let mut weights = memory::with_capacity(x.n_columns() * classes.len())?;
    group
        .weights
        .chunks(T::PER_CACHE_LINE)
        .for_each(|cache_line| weights.extend_from_slice(&cache_line[..classes.len()]));
    let intercepts =
        group.intercepts[..classes.len()].iter().map(|&intercept| intercept.into()).collect();
    Ok(Solution {
        parameters: Parameters { weights, intercepts },
        n_iterations,
        converged: group.active_mask == zeros,
    })
}

#[pulp::with_simd(update_coordinates = simd::arch())]
#[inline(always)]
fn update_coordinates_with<'a, S: Simd, T: Float>(
    simd: S,
    dual: &'a DualSolver<'a, T>,
    group: &'a mut ClassGroup<T>,
    order: &'a [usize],
    positions: Range<usize>,
) {
    let x = dual.x;
    let squared_intercept_scaling = T::from_f64(dual.squared_intercept_scaling);
    let ClassGroup {
        first_class,
        weights,
        alphas,
        intercepts,
        active_mask,
        min_gradient,
        max_gradient,
    } = group;
    for position in positions {
        let peek_sample = |offset: usize| order[(position + offset).min(order.len() - 1)];
        x.prefetch_row_start(peek_sample(2 * PREFETCH_DISTANCE));
        prefetch(alphas.as_ptr().wrapping_add(peek_sample(1) * T::PER_CACHE_LINE));
        let sample = order[position];
        let row = x.row(sample);
        let next_row = x.row(peek_sample(1));
        let prefetch_row = x.row(peek_sample(PREFETCH_DISTANCE));
        let products = multi_output::dot(simd, &row, weights, &next_row, &prefetch_row);
        let compute_step_terms = |loss_weight| {
            <[f64; 2]>::from(dual.compute_step_terms(sample, loss_weight)).map(T::from_f64)
        };
        let [diagonal_term, step_size] = compute_step_terms(dual.objective.sample_weights[sample]);
        let mut signs = [-T::ONE; MAX_LANES];
        let mut diagonal_terms = [diagonal_term; MAX_LANES];
        let mut step_sizes = [step_size; MAX_LANES];
        let label = dual.objective.get_label(sample);
        if let lane @ 0..MAX_LANES = label.wrapping_sub(*first_class) {
            signs[lane] = T::ONE;
            [diagonal_terms[lane], step_sizes[lane]] =
                compute_step_terms(dual.objective.get_weighted_target(sample, label).1);
        }
        let sample_alphas = &mut alphas[sample * T::PER_CACHE_LINE..][..T::PER_CACHE_LINE];
        let mut deltas = [T::ZERO; MAX_LANES];
        for lane in 0..T::PER_CACHE_LINE {
            let alpha = sample_alphas[lane];
            let step_size = active_mask[lane] * step_sizes[lane];
            let score = products[lane] + intercepts[lane];
            let gradient = signs[lane] * score - T::ONE + diagonal_terms[lane] * alpha;
            let is_free = (step_size > T::ZERO) & ((gradient < T::ZERO) | (alpha > T::ZERO));
            let gradient = if is_free { gradient } else { T::ZERO };
            min_gradient[lane] =
                if gradient < min_gradient[lane] { gradient } else { min_gradient[lane] };
            max_gradient[lane] =
                if gradient > max_gradient[lane] { gradient } else { max_gradient[lane] };
            sample_alphas[lane] =
                if alpha > step_size * gradient { alpha - step_size * gradient } else { T::ZERO };
            deltas[lane] = signs[lane] * (sample_alphas[lane] - alpha);
            intercepts[lane] += squared_intercept_scaling * deltas[lane];
        }
        if deltas.iter().fold(false, |has_nonzero, &delta| has_nonzero | (delta != T::ZERO)) {
            multi_output::add_scaled(simd, &row, &deltas, weights);
        }
    }
}
