//! Inference with a fitted network, in parallel over blocks of samples.

use std::ops::Range;

use super::dropout::DropoutMasks;
use super::layer_stack::LayerStack;
use super::padded_matrix::{PaddedMatrix, PaddedView};
use super::{Architecture, Dataset};
use crate::runtime::{Context, memory};
use crate::simd::Float;
use crate::{Result, ensure};

const ROWS_PER_TASK: usize = 288;
/// A task must contain enough sequences for each recurrent step to be a matrix-matrix product.
const TOKENS_PER_TASK: usize = 2048;

/// Returns the row-major pre-activations of the output layer, with one row per sample or, if no
/// layer pools the sequences, per token.
pub fn predict<T: Float, W: Float>(
    context: &Context,
    dataset: Dataset<T>,
    architecture: &Architecture,
    parameters: &[&[W]],
) -> Result<Vec<W>> {
    dataset.check_sequence_starts()?;
    architecture.check_layers(dataset.x.n_columns())?;
    architecture.check_tensors(parameters)?;
    ensure!(
        parameters.len() == architecture.n_tensors(),
        "the model has {} parameter arrays, but layer_sizes={:?} requires {}",
        parameters.len(),
        architecture.layer_sizes,
        architecture.n_tensors()
    );
    let padded_tensors = pad_tensors(architecture, parameters, dataset.x.is_sparse())?;
    let get_tensor = |index: usize| match &padded_tensors[index] {
        Some(tensor) => tensor.as_view(),
        None => {
            let (_, n_columns) = architecture.get_tensor_shape(index);
            PaddedView::from_unpadded(parameters[index], n_columns)
        }
    };

    let task_size = if dataset.sequence_starts.is_some() { TOKENS_PER_TASK } else { ROWS_PER_TASK };
    let blocks = dataset.partition_samples(task_size)?;
    let count_rows = |samples: &Range<usize>| dataset.get_row_range(samples.clone()).len();
    let max_samples = blocks.iter().map(Range::len).fold(1, usize::max);
    let max_rows = blocks.iter().map(count_rows).fold(1, usize::max);

    let n_outputs = architecture.n_outputs();
    let has_pooling = architecture.has_pooling();
    let count_output_rows =
        |samples: &Range<usize>| if has_pooling { samples.len() } else { count_rows(samples) };
    let n_output_rows = count_output_rows(&(0..dataset.n_samples()));
    let mut scores = memory::zeroed::<W>(memory::checked_element_count(n_output_rows, n_outputs)?)?;
    let block_lengths = blocks.iter().map(|samples| count_output_rows(samples) * n_outputs);
    let score_blocks = memory::split_by_lengths(&mut scores, block_lengths)?;

    context.for_each_with(
        &mut context.create_scratch(),
        blocks.iter().zip(score_blocks),
        |stack: &mut Option<LayerStack<W>>, (samples, score_block)| {
            let stack = match stack {
                Some(stack) => stack,
                None => stack.insert(LayerStack::new(
                    architecture,
                    dataset,
                    max_samples,
                    max_rows,
                    false,
                )?),
            };
            let (output, _) =
                stack.forward(context, &get_tensor, samples.clone(), DropoutMasks::NONE)?;
            for (index, row) in score_block.chunks_mut(n_outputs).enumerate() {
                row.copy_from_slice(output.row(index));
            }
            ensure!(
                score_block.iter().all(|score| score.is_finite()),
                "X is so large that the network outputs overflow float{}; scale X",
                8 * size_of::<W>()
            );
            Ok(())
        },
    )?;
    Ok(scores)
}

/// Returns a padded copy of each tensor that requires one.
fn pad_tensors<W: Float>(
    architecture: &Architecture,
    parameters: &[&[W]],
    is_sparse: bool,
) -> Result<Vec<Option<PaddedMatrix<W>>>> {
    let pad_tensor = |index: usize| {
        if !architecture.is_padded(index, is_sparse) {
            return Ok(None);
        }
        let mut tensor = architecture.allocate_tensor(index, is_sparse)?;
        tensor.copy_from_unpadded(parameters[index]);
        Ok(Some(tensor))
    };
    (0..parameters.len()).map(pad_tensor).collect()
}
