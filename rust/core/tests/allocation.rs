//! Checks that a training step of a neural network does not allocate. This is a separate test
//! binary, because the global allocator counts the allocations of every thread.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use clfast_core::matrix::{Matrix, MissingValues};
use clfast_core::neural::{
    self, Activation, Architecture, Dataset, InitialState, LayerType, Problem, Settings, Solver,
    Targets,
};
use clfast_core::optim::{Optimizer, PlateauDetector, Schedule};
use clfast_core::runtime::{self, Context, Random};

static ALLOCATION_COUNT: AtomicUsize = AtomicUsize::new(0);

struct CountingAllocator;

// SAFETY: every call is forwarded unchanged to the system allocator.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATION_COUNT.fetch_add(1, Relaxed);
        // SAFETY: the caller upholds the contract of `alloc`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` was allocated by the system allocator with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

#[test]
fn allocation_count_is_independent_of_step_count() {
    runtime::set_num_threads(3);
    let n_rows = 600;
    let n_columns = 150;
    let context = Context::new(None, None);
    let mut random = Random::new(0);
    let values = Vec::from_iter((0..n_rows * n_columns).map(|_| random.next_f64() as f32));
    let columns = Vec::from_iter((0..n_rows * n_columns).map(|index| (index % n_columns) as i32));
    let row_starts = Vec::from_iter((0..=n_rows).map(|row| (row * n_columns) as i32));
    let labels = Vec::from_iter((0..n_rows as u32).map(|row| row % 3));
    let dense = Matrix::from_dense(&context, &values, (n_rows, n_columns)).unwrap();
    let sparse = Matrix::from_csr(
        &context,
        &values,
        &columns,
        &row_starts,
        (n_rows, n_columns),
        MissingValues::Rejected,
    );
    let architecture = &Architecture {
        layer_sizes: vec![n_columns, 128, 64, 3],
        layer_types: vec![LayerType::Dense; 3],
        activation: Activation::Tanh,
    };
    for x in [dense, sparse.unwrap().unwrap()] {
        let count_allocations = |max_epochs| {
            let problem = Problem {
                dataset: Dataset { x, sequence_starts: None },
                targets: Targets::Multiclass(&labels),
                sample_weight: None,
                validation_mask: None,
                architecture,
            };
            let settings = Settings {
                solver: Solver::LazyMinibatch(Optimizer::Adam {
                    decays: [0.9, 0.999],
                    epsilon: 1e-8,
                }),
                schedule: Schedule::Constant(1e-3),
                alpha: 1e-4,
                dropout: 0.2,
                input_dropout: 0.0,
                freeze_input_layer: false,
                clip_norm: Some(1.0),
                batch_size: 32,
                max_epochs,
                plateau_detector: PlateauDetector::new(0.0, usize::MAX),
                shuffle: true,
                seed: 0,
                return_moments: false,
            };
            let initial_state = InitialState::default();
            let initial_count = ALLOCATION_COUNT.load(Relaxed);
            let n_steps =
                neural::fit(&context, &problem, &settings, &initial_state).unwrap().n_steps;
            (n_steps, ALLOCATION_COUNT.load(Relaxed) - initial_count)
        };
        let (short_fit_steps, short_fit_allocations) = count_allocations(1);
        let (long_fit_steps, long_fit_allocations) = count_allocations(30);
        assert_eq!((short_fit_steps, long_fit_steps), (19, 570));
        // The loss curve is reallocated as it grows, and a pool thread may still be starting.
        assert!(
            long_fit_allocations <= short_fit_allocations + 15,
            "{short_fit_allocations} allocations in 1 epoch, {long_fit_allocations} in 30"
        );
    }
}
