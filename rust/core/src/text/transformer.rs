//! TF-IDF weighting of an existing matrix of term counts.

use super::weighting::{RowWeighter, Weighting};
use crate::matrix::{Entries, Matrix};
use crate::runtime::{Context, memory};
use crate::simd::Float;
use crate::{Result, ensure, with_entries};

/// Counts the nonzero values in each column. An explicitly stored zero is not an occurrence.
pub fn count_document_frequencies<T: Float>(
    context: &Context,
    counts: &Matrix<T>,
) -> Result<Vec<i64>> {
    let n_columns = counts.n_columns();
    let mut partial_sums = context.map(counts.partition_rows(n_columns), |partition| {
        let mut frequencies = memory::zeroed::<i64>(n_columns)?;
        for block in counts.row_blocks_in(partition) {
            context.check_interrupt()?;
            for row in block {
                counts.row(row).for_each(|column, count| {
                    frequencies[column] += i64::from(count != T::ZERO);
                });
            }
        }
        Ok(frequencies)
    })?;
    let mut frequencies = partial_sums.pop().map_or_else(|| memory::zeroed(n_columns), Ok)?;
    for partial_sum in &partial_sums {
        frequencies.iter_mut().zip(partial_sum).for_each(|(total, count)| *total += count);
    }
    Ok(frequencies)
}

/// Computes the weighted value of each stored element of `counts`, in storage order.
pub fn apply_weighting<T: Float>(
    context: &Context,
    counts: &Matrix<T>,
    weighting: Weighting,
) -> Result<Vec<T>> {
    let weighter = RowWeighter::new(weighting, counts.n_columns())?;
    let mut output = memory::zeroed::<T>(counts.values().len())?;
    let mut remaining_output = &mut output[..];
    let tasks = counts.row_blocks().map(|block| {
        let nnz: usize = block.clone().map(|row| counts.row(row).values().len()).sum();
        (
            block,
            remaining_output.split_off_mut(..nnz).expect("the blocks partition the stored values"),
        )
    });
    context.set_progress_total(counts.n_rows());
    let mut scratch = context.create_scratch::<Vec<f64>>();
    context.for_each_with(&mut scratch, tasks, |unscaled, (block, mut block_output)| {
        for row in block.clone() {
            let scale = with_entries!(counts.row(row), entries => {
                let terms = (entries.values().iter().enumerate())
                    .map(|(position, &count)| (entries.column(position), count.into()));
                // This branch is hoisted out of the loop over terms, so that the common case has
                // no branch or call per term.
                if weighting.sublinear || weighting.binary {
                    let terms = terms.map(|(column, count)| (column, weighter.compute_tf(count)));
                    weighter.weight_terms(terms, unscaled)?
                } else {
                    weighter.weight_terms(terms, unscaled)?
                }
            });
            let row_output =
                block_output.split_off_mut(..unscaled.len()).expect("nnz was summed above");
            let mut is_finite = true;
            for (value, unscaled) in row_output.iter_mut().zip(&*unscaled) {
                let weight = scale * unscaled;
                is_finite &= weight.abs() <= T::MAX;
                *value = T::from_f64(weight);
            }
            if !is_finite {
                ensure!(
                    !weighting.sublinear || counts.row(row).values().iter().all(|&x| x >= T::ZERO),
                    "X has a negative value in row {row}; sublinear_tf=True requires counts >= 0, \
                     but the minimum is {:?}",
                    counts.row(row).values().iter().map(|&x| x.into()).fold(0.0, f64::min)
                );
            }
            ensure!(
                is_finite,
                "X has values in row {row} that are too large or too small to weight; rescale X \
                 (the row's largest magnitude is {:.1e})",
                counts.row(row).values().iter().map(|&x| f64::abs(x.into())).fold(0.0, f64::max)
            );
        }
        context.advance_progress(block.len());
        Ok(())
    })?;
    Ok(output)
}
