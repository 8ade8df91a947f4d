//! Threads, cancellation, progress, fallible allocation and seeded random numbers.
//!
//! Rayon only supplies the threads. The scheduler is implemented here because a Rayon scope cannot
//! poll for signals while it waits, and its jobs queue behind those of other callers. Here the
//! calling thread executes tasks too and polls between them, so a call with a single task stays on
//! its thread, and no call blocks on another caller's long fit.

mod context;
pub mod file_lock;
pub mod memory;
mod parallel;
mod pool;
mod random;
mod worker_group;

pub use context::{Context, ProgressCallback};
pub use parallel::partition_by_cost;
pub use pool::{num_threads, set_num_threads};
pub use random::{Random, fmix32};
