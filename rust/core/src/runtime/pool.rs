//! The private Rayon pool. A forked child inherits the pool's memory but none of its threads, so
//! the pool is keyed by process id and guarded only by atomics: a mutex could be inherited locked.

use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::{env, process, ptr, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// Exceeds any realistic core count, and prevents a mistyped limit from exhausting resources.
const MAX_THREADS: usize = 1024;

struct PoolEntry {
    process_id: u32,
    thread_pool: ThreadPool,
}

static POOL: AtomicPtr<PoolEntry> = AtomicPtr::new(ptr::null_mut());
/// Zero until the default has been read.
static NUM_THREADS: AtomicUsize = AtomicUsize::new(0);

/// Returns the maximum number of threads of a call, including the calling thread.
pub fn num_threads() -> usize {
    if NUM_THREADS.load(Ordering::Relaxed) == 0 {
        set_num_threads(get_default_num_threads());
    }
    NUM_THREADS.load(Ordering::Relaxed)
}

/// Sets [`num_threads`] process-wide.
pub fn set_num_threads(n_threads: usize) {
    NUM_THREADS.store(n_threads.clamp(1, MAX_THREADS), Ordering::Relaxed);
}

/// Returns the default limit. joblib and Dask set `OMP_NUM_THREADS` to divide cores among workers.
fn get_default_num_threads() -> usize {
    ["CLFAST_NUM_THREADS", "OMP_NUM_THREADS"]
        .iter()
        .filter_map(|name| env::var(name).ok()?.split(',').next()?.trim().parse().ok())
        .find(|&n_threads| n_threads > 0)
        .unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from))
}

/// Returns a pool of at least `min_threads` threads, or `None` if they cannot be spawned.
pub(super) fn get_thread_pool(min_threads: usize) -> Option<&'static ThreadPool> {
    // SAFETY: POOL is null or comes from `Box::leak` below, and is never freed.
    let current_pool = unsafe { POOL.load(Ordering::Acquire).as_ref() };
    if let Some(pool) = current_pool
        && pool.process_id == process::id()
        && pool.thread_pool.current_num_threads() >= min_threads
    {
        return Some(&pool.thread_pool);
    }
    let thread_pool = ThreadPoolBuilder::new()
        .num_threads(min_threads.max(num_threads() - 1))
        .thread_name(|index| format!("clfast-{index}"))
        .build()
        .ok()?;
    // The old pool is leaked: another call may be using it, and an inherited one cannot be joined.
    let pool: &'static PoolEntry =
        Box::leak(Box::new(PoolEntry { process_id: process::id(), thread_pool }));
    POOL.store(ptr::from_ref(pool).cast_mut(), Ordering::Release);
    Some(&pool.thread_pool)
}
