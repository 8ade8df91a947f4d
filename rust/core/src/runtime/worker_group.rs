//! Runs a borrowed closure on pool threads, for one parallel loop or for consecutive short ones.
//!
//! A training step of a neural network is about ten parallel loops in under a millisecond, and
//! waking a blocked thread costs as much as one small loop. A waiting thread therefore spins, then
//! yields, and only then blocks on a condition variable.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{hint, mem, thread};

use super::context::{Context, POLL_INTERVAL};
use super::pool;

/// The elapsed time after which a waiting thread stops spinning and yields.
const SPIN_TIMEOUT: Duration = Duration::from_micros(20);
/// The elapsed time after which a waiting thread stops yielding and blocks.
const YIELD_TIMEOUT: Duration = Duration::from_micros(300);

impl Context<'_> {
    /// Runs `body` with workers that persist between its parallel loops. Each loop then starts
    /// within microseconds, and does not allocate.
    pub fn with_persistent_workers<R>(&self, body: impl FnOnce() -> R) -> R {
        if self.in_parallel_region.load(Relaxed) || lock(&self.persistent_workers).is_some() {
            return body();
        }
        let group = Arc::new(WorkerGroup::default());
        *lock(&self.persistent_workers) = Some(Arc::clone(&group));
        let result = panic::catch_unwind(AssertUnwindSafe(body));
        *lock(&self.persistent_workers) = None;
        group.update_and_notify(|state| state.is_shut_down = true);
        result.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }

    /// Runs `job` on the calling thread and on up to `n_workers` pool threads. Returns when every
    /// thread that started the job has finished it.
    pub(super) fn run_on_workers(&self, n_workers: usize, job: &(dyn Fn() + Sync)) {
        let persistent_group = lock(&self.persistent_workers).clone();
        let is_final_job = persistent_group.is_none();
        let group = persistent_group.unwrap_or_default();
        // SAFETY: only the lifetime changes. A worker reads the reference and increments `n_busy`
        // under one lock. Before this function returns or unwinds, it clears `job` and waits until
        // `n_busy` is zero, so the reference is never used afterwards.
        let static_job = unsafe { mem::transmute::<&(dyn Fn() + Sync), Job>(job) };
        group.update_and_notify(|state| {
            state.job = Some(static_job);
            state.is_final_job = is_final_job;
        });
        let caller_result = catch_panic(|| {
            group.spawn_workers(n_workers);
            job();
        });
        lock(&group.state).job = None;
        let mut poll_result = Ok(());
        while !group.wait_until_idle() {
            // The workers read the cancellation flag in `check_interrupt`, and return the error.
            poll_result = poll_result.and_then(|()| catch_panic(|| drop(self.check_interrupt())));
        }
        let worker_result = lock(&group.state).panic_payload.take().map_or(Ok(()), Err);
        if let Err(payload) = caller_result.and(worker_result).and(poll_result) {
            panic::resume_unwind(payload);
        }
    }
}

type Job = &'static (dyn Fn() + Sync);

/// Pool threads that run each job of one caller, unless the caller has already cleared it.
#[derive(Default)]
pub(super) struct WorkerGroup {
    state: Mutex<State>,
    state_changed: Condvar,
    worker_finished: Condvar,
    n_spawned: AtomicUsize,
    /// Copies of `State::generation` and `State::n_busy`. A spinning thread reads them only to
    /// decide when to acquire the lock.
    generation_hint: AtomicUsize,
    n_busy_hint: AtomicUsize,
}

#[derive(Default)]
struct State {
    job: Option<Job>,
    /// The number of calls of `update_and_notify`.
    generation: usize,
    is_final_job: bool,
    is_shut_down: bool,
    n_busy: usize,
    n_blocked: usize,
    is_caller_blocked: bool,
    panic_payload: Option<Box<dyn std::any::Any + Send>>,
}

impl WorkerGroup {
    fn spawn_workers(self: &Arc<Self>, n_workers: usize) {
        let n_spawned = self.n_spawned.fetch_max(n_workers, Relaxed);
        if n_spawned < n_workers
            && let Some(pool) = pool::get_thread_pool(n_workers)
        {
            for _ in n_spawned..n_workers {
                let group = Arc::clone(self);
                pool.spawn(move || group.run_worker_loop());
            }
        }
    }

    fn update_and_notify(&self, update: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        update(&mut state);
        state.generation += 1;
        let generation = state.generation;
        let n_blocked = state.n_blocked;
        drop(state);
        self.generation_hint.store(generation, Relaxed);
        if n_blocked > 0 {
            self.state_changed.notify_all();
        }
    }

    fn run_worker_loop(&self) {
        let mut last_generation = 0;
        loop {
            spin_until(|| self.generation_hint.load(Relaxed) > last_generation);
            let mut state = lock(&self.state);
            state.n_blocked += 1;
            let mut state = self
                .state_changed
                .wait_while(state, |state| state.generation == last_generation)
                .unwrap_or_else(PoisonError::into_inner);
            last_generation = state.generation;
            state.n_blocked -= 1;
            let should_exit = state.is_shut_down || state.is_final_job;
            if let Some(job) = state.job {
                state.n_busy += 1;
                self.n_busy_hint.fetch_add(1, Relaxed);
                drop(state);
                self.finish_job(catch_panic(job));
            }
            if should_exit {
                return;
            }
        }
    }

    fn finish_job(&self, result: thread::Result<()>) {
        let mut state = lock(&self.state);
        if result.is_err() {
            state.panic_payload = result.err();
        }
        state.n_busy -= 1;
        let is_caller_blocked = state.is_caller_blocked;
        drop(state);
        self.n_busy_hint.fetch_sub(1, Relaxed);
        if is_caller_blocked {
            self.worker_finished.notify_one();
        }
    }

    /// Waits for at most [`POLL_INTERVAL`], and returns whether every worker has finished the job.
    fn wait_until_idle(&self) -> bool {
        spin_until(|| self.n_busy_hint.load(Relaxed) == 0);
        let mut state = lock(&self.state);
        state.is_caller_blocked = true;
        let (mut state, _) = self
            .worker_finished
            .wait_timeout_while(state, POLL_INTERVAL, |state| state.n_busy > 0)
            .unwrap_or_else(PoisonError::into_inner);
        state.is_caller_blocked = false;
        state.n_busy == 0
    }
}

/// Busy-waits until `is_ready` returns true or [`YIELD_TIMEOUT`] elapses.
fn spin_until(is_ready: impl Fn() -> bool) {
    let start_time = Instant::now();
    while !is_ready() {
        match start_time.elapsed() {
            elapsed if elapsed < SPIN_TIMEOUT => hint::spin_loop(),
            elapsed if elapsed < YIELD_TIMEOUT => thread::yield_now(),
            _ => return,
        }
    }
}

pub(super) fn catch_panic(job: impl FnOnce()) -> thread::Result<()> {
    panic::catch_unwind(AssertUnwindSafe(job))
}

/// Locks `mutex`, ignoring poisoning, because panics are propagated to the caller separately.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
