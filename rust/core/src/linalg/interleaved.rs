//! Element-wise updates and sums of interleaved vectors, which are the columns of a row-major
//! matrix.

use std::array::from_fn;

use pulp::Simd;

use crate::Result;
use crate::runtime::{Context, memory};
use crate::simd::{self, Float};

/// The number of elements in a chunk, which the compiler maps to one or a few registers.
const CHUNK_LEN: usize = 16;
const ELEMENTS_PER_TASK: usize = 1 << 14;

/// Applies `update` to each element of matrices of equal shape, with a column for each of
/// `scalars`.
///
/// `update` receives the elements of `outputs`, those of `inputs`, and the scalar of their column.
/// Returns the sum of its results in each column.
pub fn update_and_sum<W: Float, const N_OUT: usize, const N_IN: usize>(
    context: &Context,
    outputs: [&mut [W]; N_OUT],
    inputs: [&[W]; N_IN],
    scalars: &[f64],
    update: impl Fn(&mut [W; N_OUT], [W; N_IN], W) -> W + Sync,
) -> Result<Vec<f64>> {
    let n_vectors = scalars.len();
    let len = if N_OUT > 0 { outputs[0].len() } else { inputs[0].len() };
    // The mapping from lanes to vectors repeats with this period.
    let period = n_vectors * CHUNK_LEN;
    let tiled_scalars =
        memory::collect((0..period).map(|index| W::from_f64(scalars[index % n_vectors])))?;
    let task_len = ELEMENTS_PER_TASK.next_multiple_of(period);
    let mut output_chunks = outputs.map(|matrix| matrix.chunks_mut(task_len));
    let tasks = (0..len).step_by(task_len).map(move |start| {
        let outputs: [_; N_OUT] = from_fn(|index| output_chunks[index].next().unwrap_or_default());
        (outputs, inputs.map(|matrix| &matrix[start..len.min(start + task_len)]))
    });
    let partial_sums = context.map(tasks, |(outputs, inputs)| {
        let mut sums = memory::zeroed::<W>(period)?;
        update_slices(outputs, inputs, &tiled_scalars, &mut sums, &update);
        Ok(sums)
    })?;
    let mut totals = memory::zeroed::<f64>(n_vectors)?;
    for sums in partial_sums.iter().flat_map(|sums| sums.chunks(n_vectors)) {
        totals.iter_mut().zip(sums).for_each(|(total, &sum)| *total += sum.into());
    }
    Ok(totals)
}

/// Returns the sum of each of the `n_vectors` columns of `matrix`.
pub fn sum_vectors<W: Float>(
    context: &Context,
    matrix: &[W],
    n_vectors: usize,
) -> Result<Vec<f64>> {
    update_and_sum(context, [], [matrix], &vec![0.0; n_vectors], |[], [value], _| value)
}

#[pulp::with_simd(update_slices = simd::arch())]
#[inline(always)]
fn update_slices_with<
    'a,
    S: Simd,
    W: Float,
    F: Fn(&mut [W; N_OUT], [W; N_IN], W) -> W,
    const N_OUT: usize,
    const N_IN: usize,
>(
    _: S,
    outputs: [&'a mut [W]; N_OUT],
    inputs: [&'a [W]; N_IN],
    tiled_scalars: &'a [W],
    sums: &'a mut [W],
    update: &'a F,
) {
    let len = if N_OUT > 0 { outputs[0].len() } else { inputs[0].len() };
    let mut phase = 0;
    // Local copies cannot alias, so the compiler can keep them in registers.
    macro_rules! update_chunk {
        ($start:expr, $len:expr) => {{
            let mut output_chunks = [[W::ZERO; CHUNK_LEN]; N_OUT];
            let mut input_chunks = [[W::ZERO; CHUNK_LEN]; N_IN];
            let mut scalars = [W::ZERO; CHUNK_LEN];
            let mut totals = [W::ZERO; CHUNK_LEN];
            for index in 0..N_OUT {
                output_chunks[index][..$len].copy_from_slice(&outputs[index][$start..][..$len]);
            }
            for index in 0..N_IN {
                input_chunks[index][..$len].copy_from_slice(&inputs[index][$start..][..$len]);
            }
            scalars.copy_from_slice(&tiled_scalars[phase..][..CHUNK_LEN]);
            totals.copy_from_slice(&sums[phase..][..CHUNK_LEN]);
            for lane in 0..$len {
                let mut lane_outputs = [W::ZERO; N_OUT];
                let mut lane_inputs = [W::ZERO; N_IN];
                (0..N_OUT).for_each(|index| lane_outputs[index] = output_chunks[index][lane]);
                (0..N_IN).for_each(|index| lane_inputs[index] = input_chunks[index][lane]);
                totals[lane] += update(&mut lane_outputs, lane_inputs, scalars[lane]);
                (0..N_OUT).for_each(|index| output_chunks[index][lane] = lane_outputs[index]);
            }
            sums[phase..][..CHUNK_LEN].copy_from_slice(&totals);
            for index in 0..N_OUT {
                outputs[index][$start..][..$len].copy_from_slice(&output_chunks[index][..$len]);
            }
        }};
    }
    for chunk in 0..len / CHUNK_LEN {
        update_chunk!(chunk * CHUNK_LEN, CHUNK_LEN);
        phase = if phase + CHUNK_LEN == tiled_scalars.len() { 0 } else { phase + CHUNK_LEN };
    }
    update_chunk!(len / CHUNK_LEN * CHUNK_LEN, len % CHUNK_LEN);
}
