//! A restricted Boltzmann machine, trained by persistent contrastive divergence (Tieleman, 2008,
//! "Training restricted Boltzmann machines using approximations to the likelihood gradient").
//!
//! For visible units `v`, hidden units `h`, weights `W` and biases `a` and `b`, the energy is
//! `-vᵀWh - aᵀv - bᵀh`. The gradient of the log-likelihood with respect to `W` is estimated as the
//! mean of `v p(h | v)ᵀ` over the batch (the positive phase) minus its mean over the persistent
//! Gibbs chains (the negative phase).
//!
//! `W` has one row per visible unit, and is partitioned into bands. One parallel task per band
//! applies the previous batch's update, samples the band's visible units for each chain, and
//! computes their contribution to the hidden pre-activations. `W` is therefore loaded into the
//! cache only once per step.

use std::ops::Range;

use pulp::Simd;

use super::dense::multiply_weights;
use super::padded_matrix::PaddedMatrix;
use super::partition::choose_thread_count;
use crate::linalg::gemm::{self, LeftOperand, WriteMode};
use crate::linalg::gemm_nt;
use crate::linalg::gemm_skip_zeros::MAX_ROWS;
use crate::matrix::{Matrix, Row, chunk_ranges};
use crate::runtime::{Context, Random, fmix32, memory};
use crate::simd::{self, Float, math};
use crate::{Result, ensure};

/// The approximate number of weights in a band, unless that would exceed [`MAX_BANDS`].
const WEIGHTS_PER_BAND: usize = 1 << 15;
const MAX_BANDS: usize = 32;

/// The parameters and Gibbs chains of an RBM. Each buffer `B` is row-major and unpadded.
pub struct RbmState<B> {
    /// The weights, of shape `(n_visible, n_hidden)`.
    pub weights: B,
    /// The biases of the visible units.
    pub visible_biases: B,
    /// The biases of the hidden units.
    pub hidden_biases: B,
    /// The hidden units of each persistent chain, of shape `(n_chains, n_hidden)`.
    pub chains: B,
}

/// The training settings of an RBM.
#[derive(Debug, Clone, Copy)]
pub struct RbmSettings {
    /// The maximum number of samples in a step.
    pub batch_size: usize,
    /// The number of passes over the samples.
    pub n_epochs: usize,
    /// The constant learning rate.
    pub learning_rate: f64,
    /// The seed of the Gibbs sampling.
    pub seed: u64,
}

/// The rows of one step: `n_chains` chains, followed by `n_samples` training samples.
#[derive(Clone, Copy)]
struct StepLayout {
    n_chains: usize,
    n_samples: usize,
    learning_rate: f64,
}

impl StepLayout {
    #[inline(always)]
    fn n_rows(self) -> usize {
        self.n_chains + self.n_samples
    }

    /// Returns the coefficient of `row` in the update, which is negative for a chain.
    #[inline(always)]
    fn compute_coefficient<T: Float>(self, row: usize) -> T {
        T::from_f64(if row < self.n_chains {
            -self.learning_rate / self.n_chains as f64
        } else {
            self.learning_rate / self.n_samples as f64
        })
    }
}

/// A range of visible units with their parameters.
struct Band<T> {
    units: Range<usize>,
    weights: PaddedMatrix<T>,
    biases: Vec<T>,
    /// The values of `units` in each row of the [`StepLayout`].
    visible: PaddedMatrix<T>,
    /// `visible · weights`, the band's contribution to the hidden pre-activations.
    hidden_inputs: PaddedMatrix<T>,
}

/// Trains an RBM from `initial_state`. As in scikit-learn, the samples are not shuffled.
pub fn fit_rbm<T: Float>(
    context: &Context,
    x: &Matrix<T>,
    initial_state: RbmState<&[T]>,
    settings: RbmSettings,
) -> Result<RbmState<Vec<T>>> {
    let RbmSettings { batch_size, n_epochs, learning_rate, seed } = settings;
    let n_visible = x.n_columns();
    let n_hidden = initial_state.hidden_biases.len();
    check_state(&initial_state, n_visible)?;
    ensure!(batch_size > 0, "batch_size={batch_size} must be positive");
    let n_chains = initial_state.chains.len() / n_hidden;
    let batch_size = batch_size.min(x.n_rows());
    let max_rows = n_chains + batch_size;
    let n_bands =
        (n_visible * n_hidden).div_ceil(WEIGHTS_PER_BAND).next_multiple_of(2).min(MAX_BANDS);
    let mut bands: Vec<_> = chunk_ranges(n_visible, n_visible.div_ceil(n_bands))
        .map(|units| Band::new(&initial_state, units, max_rows))
        .collect::<Result<_>>()?;
    let mut hidden_biases = memory::collect(initial_state.hidden_biases.iter().copied())?;
    let mut chains = PaddedMatrix::new(n_chains, n_hidden)?;
    chains.copy_from_unpadded(initial_state.chains);
    let mut scaled_hidden = PaddedMatrix::new(max_rows, n_hidden)?;

    let mut random = Random::new(seed);
    let mut pending_step = None;
    let mut threads = vec![(); choose_thread_count(context, n_chains * n_visible * n_hidden)];
    context.set_progress_total(n_epochs.saturating_mul(x.n_rows()));
    context.with_persistent_workers(|| {
        for samples in (0..n_epochs).flat_map(|_| chunk_ranges(x.n_rows(), batch_size)) {
            let visible_key = random.next_u32();
            let hidden_key = random.next_u32();
            context.for_each_with(&mut threads, bands.iter_mut(), |(), band| {
                band.apply_update(&scaled_hidden, pending_step)?;
                band.sample_chains(&chains, visible_key);
                band.load_samples(x, samples.clone(), n_chains);
                band.compute_hidden_inputs(n_chains + samples.len());
                Ok(())
            })?;
            let step = StepLayout { n_chains, n_samples: samples.len(), learning_rate };
            update_hidden_units(
                &bands,
                step,
                hidden_key,
                &mut hidden_biases,
                &mut chains,
                &mut scaled_hidden,
            );
            pending_step = Some(step);
            context.advance_progress(samples.len());
        }
        bands.iter_mut().try_for_each(|band| band.apply_update(&scaled_hidden, pending_step))
    })?;

    let mut weights = memory::with_capacity(initial_state.weights.len())?;
    let mut visible_biases = memory::with_capacity(n_visible)?;
    for band in bands {
        visible_biases.extend_from_slice(&band.biases);
        weights.extend_from_slice(&band.weights.into_unpadded());
    }
    ensure!(
        weights.iter().chain(&visible_biases).all(|parameter| parameter.is_finite()),
        "the weights overflowed with learning_rate={learning_rate:?}; scale X to [0, 1]"
    );
    let chains = memory::collect(chains.into_unpadded().iter().copied())?;
    Ok(RbmState { weights, visible_biases, hidden_biases, chains })
}

fn check_state<T>(state: &RbmState<&[T]>, n_visible: usize) -> Result<()> {
    let n_hidden = state.hidden_biases.len();
    ensure!(n_hidden > 0, "hidden_biases has length 0, but at least 1 is required");
    ensure!(
        state.visible_biases.len() == n_visible,
        "visible_biases has length {}, but X has n_features={n_visible}",
        state.visible_biases.len()
    );
    ensure!(
        state.weights.len() == n_visible * n_hidden,
        "weights has {} elements, but must have shape ({n_visible}, {n_hidden})",
        state.weights.len()
    );
    ensure!(
        state.chains.len() >= n_hidden,
        "chains has {} elements, but at least n_hidden={n_hidden} are required",
        state.chains.len()
    );
    Ok(())
}

impl<T: Float> Band<T> {
    fn new(state: &RbmState<&[T]>, units: Range<usize>, max_rows: usize) -> Result<Self> {
        let n_hidden = state.hidden_biases.len();
        let mut weights = PaddedMatrix::new(units.len(), n_hidden)?;
        weights.copy_from_unpadded(&state.weights[units.start * n_hidden..]);
        Ok(Self {
            weights,
            biases: memory::collect(state.visible_biases[units.clone()].iter().copied())?,
            visible: PaddedMatrix::new(max_rows, units.len())?,
            hidden_inputs: PaddedMatrix::new(max_rows, n_hidden)?,
            units,
        })
    }

    /// Updates the weights and biases for `step`, if any. Each row of `scaled_hidden` contains the
    /// hidden probabilities times the row's coefficient.
    fn apply_update(
        &mut self,
        scaled_hidden: &PaddedMatrix<T>,
        step: Option<StepLayout>,
    ) -> Result<()> {
        let Some(step) = step else { return Ok(()) };
        let columns =
            memory::collect((0..self.units.len()).map(|unit| &self.visible.values[unit..]))?;
        gemm::multiply(
            LeftOperand { rows: &columns, column_stride: self.visible.stride, column_offset: 0 },
            scaled_hidden.get_leading_rows(step.n_rows()).as_right_operand(),
            &mut self.weights.values,
            self.weights.stride,
            WriteMode::Add,
        );
        for row in 0..step.n_rows() {
            let coefficient: T = step.compute_coefficient(row);
            for (bias, &value) in self.biases.iter_mut().zip(self.visible.row(row)) {
                *bias += coefficient * value;
            }
        }
        Ok(())
    }

    /// Samples the visible units of each chain from its hidden units.
    fn sample_chains(&mut self, chains: &PaddedMatrix<T>, key: u32) {
        let chains = chains.as_view();
        let weights = self.weights.as_view().as_strided_rows();
        let depth = chains.as_right_operand().width;
        let stride = self.visible.stride;
        let visible = &mut self.visible.values[..chains.n_rows() * stride];
        gemm_nt::multiply(chains.as_strided_rows(), weights, depth, visible, stride);
        sample_visible_units(visible, stride, &self.biases, key, self.units.start);
    }

    /// Copies the band's features of `samples` to `visible`, after the rows of the chains.
    fn load_samples(&mut self, x: &Matrix<T>, samples: Range<usize>, n_chains: usize) {
        let rows = self.visible.values.chunks_mut(self.visible.stride).skip(n_chains);
        for (sample, row) in samples.zip(rows) {
            match x.row(sample) {
                Row::Dense(values) => {
                    row[..self.units.len()].copy_from_slice(&values[self.units.clone()])
                }
                sparse_row => {
                    row.fill(T::ZERO);
                    let nonzeros = sparse_row.slice_columns(self.units.clone());
                    nonzeros.for_each(|unit, value| row[unit - self.units.start] = value);
                }
            }
        }
    }

    fn compute_hidden_inputs(&mut self, n_rows: usize) {
        let stride = self.hidden_inputs.stride;
        for rows in chunk_ranges(n_rows, MAX_ROWS) {
            let output = &mut self.hidden_inputs.values[rows.start * stride..];
            let visible = self.visible.as_view().slice_rows(rows);
            multiply_weights(visible, self.weights.as_view(), output, stride);
        }
    }
}

/// Replaces each probability in `values` with a Bernoulli sample. The random number is a hash of
/// `key`, `chain` and the unit index, which starts at `unit_offset`.
#[inline(always)]
fn sample_bernoulli<T: Float>(key: u32, chain: usize, unit_offset: usize, values: &mut [T]) {
    let key = fmix32(key ^ chain as u32).wrapping_add(unit_offset as u32);
    for (index, value) in values.iter_mut().enumerate() {
        let hash = fmix32(key.wrapping_add(index as u32));
        let uniform = (hash >> 8) as i32 as f32 / (1 << 24) as f32;
        *value = if T::from_f64(uniform.into()) < *value { T::ONE } else { T::ZERO };
    }
}

/// Replaces each element of `visible` with a sample of probability `sigmoid(element + bias)`.
#[pulp::with_simd(sample_visible_units = simd::arch())]
#[inline(always)]
fn sample_visible_units_with<'a, S: Simd, T: Float>(
    _: S,
    visible: &'a mut [T],
    stride: usize,
    biases: &'a [T],
    key: u32,
    unit_offset: usize,
) {
    for (chain, row) in visible.chunks_mut(stride).enumerate() {
        for (value, &bias) in row.iter_mut().zip(biases) {
            *value = math::sigmoid(*value + bias);
        }
        sample_bernoulli(key, chain, unit_offset, &mut row[..biases.len()]);
    }
}

/// Computes the hidden probabilities from the inputs of all `bands`. Then samples `chains`, writes
/// the probabilities times their row's coefficient to `scaled_hidden`, and updates `biases`.
#[pulp::with_simd(update_hidden_units = simd::arch())]
#[inline(always)]
fn update_hidden_units_with<'a, S: Simd, T: Float>(
    _: S,
    bands: &'a [Band<T>],
    step: StepLayout,
    key: u32,
    biases: &'a mut [T],
    chains: &'a mut PaddedMatrix<T>,
    scaled_hidden: &'a mut PaddedMatrix<T>,
) {
    let stride = scaled_hidden.stride;
    for (row, values) in scaled_hidden.values.chunks_mut(stride).take(step.n_rows()).enumerate() {
        let values = &mut values[..biases.len()];
        values.copy_from_slice(biases);
        for band in bands {
            let inputs = band.hidden_inputs.row(row);
            values.iter_mut().zip(inputs).for_each(|(sum, &input)| *sum += input);
        }
        for value in &mut *values {
            *value = math::sigmoid(*value);
        }
        if row < step.n_chains {
            let chain = &mut chains.values[row * stride..][..values.len()];
            chain.copy_from_slice(values);
            sample_bernoulli(key, row, 0, chain);
        }
        let coefficient: T = step.compute_coefficient(row);
        values.iter_mut().for_each(|value| *value = math::flush_to_zero(*value * coefficient));
    }
    for row in 0..step.n_rows() {
        biases.iter_mut().zip(scaled_hidden.row(row)).for_each(|(bias, &update)| *bias += update);
    }
}
