//! Full-batch training by L-BFGS, which treats all parameter tensors as one flat vector.

use super::dropout::DropoutMasks;
use super::padded_matrix::PaddedMatrix;
use super::trainer::Trainer;
use crate::linalg::vector::dot_f64;
use crate::optim::lbfgs;
use crate::runtime::{Context, memory};
use crate::simd::Float;
use crate::{Result, ensure};

/// Minimizes the objective on `samples`. Returns the loss curve, and whether L-BFGS converged.
pub fn minimize_objective<T: Float>(
    context: &Context,
    trainer: &mut Trainer<T>,
    samples: &[usize],
    alpha: f64,
    criteria: lbfgs::StoppingCriteria,
) -> Result<(Vec<f64>, bool)> {
    let n_parameters = trainer.parameters().map(|tensor| tensor.n_rows() * tensor.n_columns).sum();
    let mut parameters = memory::zeroed(n_parameters)?;
    flatten_tensors(trainer.parameters(), &mut parameters);
    let evaluate_objective = |parameters: &[f64], gradient: &mut [f64]| {
        set_parameters(trainer, parameters);
        let (loss, total_weight) = trainer.backpropagate(context, samples, DropoutMasks::NONE)?;
        let l2 = alpha / total_weight;
        let squared_norms = trainer.visit_gradient(context, l2, false, &store_gradient)?;
        flatten_tensors(trainer.tensors.iter().map(|[_, gradient, _]| gradient), gradient);
        Ok(loss + l2 * squared_norms.weights / 2.0)
    };
    let (loss_curve, converged) =
        lbfgs::minimize(context, &mut parameters, evaluate_objective, criteria)?;
    ensure!(
        loss_curve[0].is_finite(),
        "the initial loss overflowed to {}: X, y or alpha={alpha:?} is too large; scale the data",
        loss_curve[0]
    );
    set_parameters(trainer, &parameters);
    Ok((loss_curve, converged))
}

/// Stores the penalized gradient in the buffer of the first moment, which L-BFGS does not use.
/// Returns the squared norm of the parameters.
fn store_gradient<T: Float>(gradient: &[T], l2: f64, buffers: [&mut [T]; 3]) -> f64 {
    let [parameters, stored_gradient, _] = buffers;
    let l2 = T::from_f64(l2);
    for ((element, &derivative), &parameter) in
        stored_gradient.iter_mut().zip(gradient).zip(&*parameters)
    {
        *element = derivative + l2 * parameter;
    }
    dot_f64(parameters, parameters)
}

fn flatten_tensors<'a, T: Float>(
    tensors: impl Iterator<Item = &'a PaddedMatrix<T>>,
    vector: &mut [f64],
) {
    let values = tensors.flat_map(|tensor| (0..tensor.n_rows()).flat_map(|row| tensor.row(row)));
    values.enumerate().for_each(|(index, &value)| vector[index] = value.into());
}

fn set_parameters<T: Float>(trainer: &mut Trainer<T>, vector: &[f64]) {
    let mut offset = 0;
    for [tensor, ..] in &mut trainer.tensors {
        let length = tensor.n_rows() * tensor.n_columns;
        tensor.copy_from_unpadded(&vector[offset..offset + length]);
        offset += length;
    }
}
