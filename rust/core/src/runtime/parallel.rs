//! Parallel loops. The calling thread executes tasks, and pool threads join it when they are idle.
//!
//! The assignment of items to threads is nondeterministic. For reproducible results, each task must
//! write only to the output of its item.

use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;

use super::context::{Context, POLL_INTERVAL};
use super::memory::{self, TryGrow};
use super::worker_group::lock;
use crate::{Error, Result};

/// [`Context::map_in_order`] buffers at most this many results for each thread.
const BUFFERED_RESULTS_PER_THREAD: usize = 16;
/// The minimum number of multiply-adds for which [`Context::run_detached`] spawns a thread.
const MIN_DETACHED_COST: usize = 1 << 31;

/// Partitions items into consecutive ranges, ending each when its cost reaches `target_cost`.
pub fn partition_by_cost(
    costs: impl ExactSizeIterator<Item = usize>,
    target_cost: usize,
) -> Result<Vec<Range<usize>>> {
    let n_items = costs.len();
    let mut ranges = Vec::new();
    let mut start = 0;
    let mut range_cost = 0;
    for (index, cost) in costs.enumerate() {
        range_cost += cost;
        if range_cost >= target_cost || index + 1 == n_items {
            ranges.try_push(start..index + 1)?;
            start = index + 1;
            range_cost = 0;
        }
    }
    Ok(ranges)
}

impl Context<'_> {
    /// Runs `task` on every item, and stops early at the first error.
    pub fn for_each<I>(&self, items: I, task: impl Fn(I::Item) -> Result<()> + Sync) -> Result<()>
    where
        I: ExactSizeIterator + Send,
    {
        self.for_each_with(&mut vec![(); self.n_threads()], items, |(), item| task(item))
    }

    /// Runs `task` on every item, and returns the results in input order.
    pub fn map<I, R: Send>(
        &self,
        items: I,
        task: impl Fn(I::Item) -> Result<R> + Sync,
    ) -> Result<Vec<R>>
    where
        I: ExactSizeIterator + Send,
    {
        self.map_with(&mut vec![(); self.n_threads()], items, |(), item| task(item))
    }

    /// Creates one default scratch value per thread, for [`Self::for_each_with`].
    pub fn create_scratch<S: Default>(&self) -> Vec<S> {
        (0..self.n_threads()).map(|_| S::default()).collect()
    }

    /// Runs [`Self::map`] with one element of `scratch` for each thread.
    pub fn map_with<S: Send, I, R: Send>(
        &self,
        scratch: &mut [S],
        items: I,
        task: impl Fn(&mut S, I::Item) -> Result<R> + Sync,
    ) -> Result<Vec<R>>
    where
        I: ExactSizeIterator + Send,
    {
        let mut results = memory::collect((0..items.len()).map(|_| None))?;
        self.for_each_with(scratch, items.zip(&mut results), |scratch, (item, result)| {
            *result = Some(task(scratch, item)?);
            Ok(())
        })?;
        Ok(results.into_iter().flatten().collect())
    }

    /// Passes the result of `task` for each item to `merge` in input order, with bounded buffering.
    pub fn map_in_order<S: Default + Send, I: Sync, R: Send>(
        &self,
        items: &[I],
        task: impl Fn(&mut S, &I) -> Result<R> + Sync,
        mut merge: impl FnMut(R) -> Result<()>,
    ) -> Result<()> {
        let mut scratch = self.create_scratch();
        self.with_persistent_workers(|| {
            items.chunks(BUFFERED_RESULTS_PER_THREAD * self.n_threads()).try_for_each(|batch| {
                self.map_with(&mut scratch, batch.iter(), &task)?
                    .into_iter()
                    .try_for_each(&mut merge)
            })
        })
    }

    /// Runs [`Self::for_each`] with one element of `scratch`, which must not be empty, per thread.
    pub fn for_each_with<S: Send, I>(
        &self,
        scratch: &mut [S],
        items: I,
        task: impl Fn(&mut S, I::Item) -> Result<()> + Sync,
    ) -> Result<()>
    where
        I: ExactSizeIterator + Send,
    {
        assert!(!scratch.is_empty(), "scratch has length 0, but at least 1 is required");
        let n_threads = self.n_threads().min(scratch.len()).min(items.len());
        let scratch = Mutex::new(scratch.iter_mut());
        let queue = Mutex::new(Ok(items));
        let pop_item = || lock(&queue).as_mut().ok()?.next();
        let job = || {
            let Some(scratch) = lock(&scratch).next() else { return };
            while let Some(item) = pop_item() {
                if let Err(error) = self.check_interrupt().and_then(|()| task(scratch, item)) {
                    *lock(&queue) = Err(error);
                }
            }
        };
        // A nested loop runs serially, because the outer loop already uses every thread.
        if n_threads > 1 && !self.in_parallel_region.swap(true, Ordering::Relaxed) {
            self.run_on_workers(n_threads - 1, &job);
            self.in_parallel_region.store(false, Ordering::Relaxed);
        } else {
            job();
        }
        queue.into_inner().unwrap_or_else(PoisonError::into_inner).map(drop)
    }

    /// Runs `job`, which cannot be interrupted and takes about `cost` multiply-adds. A long job
    /// runs on a separate thread, which is detached if the call is cancelled.
    pub fn run_detached<R: Send + 'static>(
        &self,
        cost: usize,
        job: impl FnOnce() -> Result<R> + Send + 'static,
    ) -> Result<R> {
        self.check_interrupt()?;
        if cost < MIN_DETACHED_COST {
            return job();
        }
        let (sender, receiver) = mpsc::channel();
        thread::Builder::new()
            .spawn(move || drop(sender.send(job())))
            .map_err(|_| Error::OutOfMemory)?;
        loop {
            match receiver.recv_timeout(POLL_INTERVAL) {
                Ok(result) => return result,
                Err(mpsc::RecvTimeoutError::Timeout) => self.check_interrupt()?,
                Err(mpsc::RecvTimeoutError::Disconnected) => panic!("the detached job panicked"),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::worker_group::catch_panic;

    #[test]
    fn nested_map_preserves_input_order() {
        for n_threads in [1, 2, 5] {
            let context = Context::with_exact_threads(n_threads, None);
            let sums = context.map(0..200_usize, |n| Ok(context.map(0..n, Ok)?.iter().sum()));
            let expected = (0..200_usize).map(|n| n * n.saturating_sub(1) / 2).collect();
            assert_eq!(sums, Ok(expected));
        }
    }

    #[test]
    fn persistent_workers_run_consecutive_loops_and_wake_after_blocking() {
        let context = Context::with_exact_threads(3, None);
        let mut counts = [0; 7];
        context.with_persistent_workers(|| {
            for iteration in 0..3000 {
                let increment = |count: &mut i32| {
                    *count += 1;
                    Ok(())
                };
                context.for_each(counts.iter_mut(), increment).unwrap();
                if iteration % 500 == 0 {
                    thread::sleep(std::time::Duration::from_millis(2));
                }
            }
        });
        assert_eq!(counts, [3000; 7]);
    }

    #[test]
    fn task_error_stops_the_loop() {
        let context = Context::with_exact_threads(3, None);
        let task = |n| if n == 7 { Err(Error::OutOfMemory) } else { Ok(()) };
        assert_eq!(context.for_each(0..usize::MAX, task), Err(Error::OutOfMemory));
    }

    #[test]
    fn task_panic_propagates_to_the_caller() {
        for panic_index in 0..8 {
            let context = Context::with_exact_threads(3, None);
            let task = |n| if n == panic_index { panic!("expected") } else { Ok(()) };
            assert!(catch_panic(|| drop(context.for_each(0..8, task))).is_err());
        }
    }
}
