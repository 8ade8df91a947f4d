//! The state of one call into the core: its thread limit, cancellation flag and progress.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use super::pool;
use super::worker_group::WorkerGroup;
use crate::{Error, Result};

/// The interval between calls of the progress callback: low latency at negligible overhead.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Receives the completed fraction of the work, and returns `false` to cancel the call.
///
/// It runs only on the thread that created the [`Context`], because Python delivers signals only to
/// its main thread.
pub type ProgressCallback<'a> = &'a (dyn Fn(f64) -> bool + Sync);

/// The resources of one call.
pub struct Context<'a> {
    n_threads: usize,
    progress_callback: Option<ProgressCallback<'a>>,
    caller_thread: ThreadId,
    start_time: Instant,
    next_poll_ms: AtomicU64,
    is_cancelled: AtomicBool,
    completed_units: AtomicU64,
    total_units: AtomicU64,
    pub(super) in_parallel_region: AtomicBool,
    /// Set only during [`Self::with_persistent_workers`].
    pub(super) persistent_workers: Mutex<Option<Arc<WorkerGroup>>>,
}

impl<'a> Context<'a> {
    /// Creates a context that uses at most `max_threads` threads, or by default the entire pool.
    pub fn new(
        max_threads: Option<usize>,
        progress_callback: Option<ProgressCallback<'a>>,
    ) -> Self {
        let n_available = pool::num_threads();
        let n_threads = max_threads.map_or(n_available, |limit| limit.min(n_available));
        Self::with_exact_threads(n_threads, progress_callback)
    }

    pub(crate) fn with_exact_threads(
        n_threads: usize,
        progress_callback: Option<ProgressCallback<'a>>,
    ) -> Self {
        Self {
            n_threads: n_threads.max(1),
            progress_callback,
            caller_thread: thread::current().id(),
            start_time: Instant::now(),
            next_poll_ms: AtomicU64::new(POLL_INTERVAL.as_millis() as u64),
            is_cancelled: AtomicBool::new(false),
            completed_units: AtomicU64::new(0),
            total_units: AtomicU64::new(0),
            in_parallel_region: AtomicBool::new(false),
            persistent_workers: Mutex::new(None),
        }
    }

    /// Returns the number of threads that this call may use, including the calling thread.
    pub fn n_threads(&self) -> usize {
        self.n_threads
    }

    /// Resets the progress to zero of `total_units`.
    pub fn set_progress_total(&self, total_units: usize) {
        self.completed_units.store(0, Relaxed);
        self.total_units.store(total_units as u64, Relaxed);
    }

    /// Records `n_units` of completed work.
    pub fn advance_progress(&self, n_units: usize) {
        self.completed_units.fetch_add(n_units as u64, Relaxed);
    }

    /// Polls the progress callback if it is due, and returns [`Error::Interrupted`] if the call is
    /// cancelled. A task that can run for more than a few milliseconds must call this periodically.
    pub fn check_interrupt(&self) -> Result<()> {
        if let Some(progress_callback) = self.progress_callback {
            let elapsed_ms = self.start_time.elapsed().as_millis() as u64;
            if elapsed_ms >= self.next_poll_ms.load(Relaxed)
                && thread::current().id() == self.caller_thread
                && !self.is_cancelled.load(Relaxed)
            {
                self.next_poll_ms.store(elapsed_ms + POLL_INTERVAL.as_millis() as u64, Relaxed);
                let fraction = self.completed_units.load(Relaxed) as f64
                    / self.total_units.load(Relaxed).max(1) as f64;
                self.is_cancelled.store(!progress_callback(fraction.min(1.0)), Relaxed);
            }
        }
        if self.is_cancelled.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callback_receives_progress_and_cancels_every_thread() {
        let fraction_bits = AtomicU64::new(0);
        let callback = |fraction: f64| {
            fraction_bits.store(fraction.to_bits(), Relaxed);
            false
        };
        let context = Context::with_exact_threads(3, Some(&callback));
        context.set_progress_total(4);
        context.advance_progress(1);
        let loop_until_cancelled = |_| loop {
            context.check_interrupt()?;
        };
        assert_eq!(context.for_each(0..3, loop_until_cancelled), Err(Error::Interrupted));
        assert_eq!(f64::from_bits(fraction_bits.load(Relaxed)), 0.25);
    }
}
