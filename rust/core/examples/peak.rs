//! Prints the peak float32 GFLOP/s of in-register multiply-adds. The argument is the thread count.

use std::hint::black_box;
use std::time::Instant;
use std::{env, thread};

use clfast_core::simd;
use pulp::Simd;

/// Enough independent accumulators to hide the latency of a multiply-add.
const N_ACCUMULATORS: usize = 12;
const N_ITERATIONS: usize = 10_000_000;
const N_REPETITIONS: usize = 50;

/// Returns the number of floating-point operations executed.
#[pulp::with_simd(run_multiply_adds = simd::arch())]
#[inline(always)]
fn run_multiply_adds_with<S: Simd>(simd: S) -> usize {
    let factor = simd.splat_f32s(black_box(0.5));
    let mut sums = black_box([factor; N_ACCUMULATORS]);
    for _ in 0..N_ITERATIONS {
        for sum in &mut sums {
            *sum = simd.mul_add_e_f32s(factor, factor, *sum);
        }
    }
    2 * N_ITERATIONS * size_of_val(&black_box(sums)) / size_of::<f32>()
}

fn main() {
    let n_threads: usize =
        env::args().nth(1).and_then(|argument| argument.parse().ok()).unwrap_or(1);
    let measure_gflops = |_| {
        let start = Instant::now();
        let n_operations: usize = thread::scope(|scope| {
            let handles = Vec::from_iter((0..n_threads).map(|_| scope.spawn(run_multiply_adds)));
            handles.into_iter().flat_map(|handle| handle.join()).sum()
        });
        n_operations as f64 / start.elapsed().as_secs_f64() / 1e9
    };
    println!("{:.1}", (0..N_REPETITIONS).map(measure_gflops).fold(0.0, f64::max));
}
