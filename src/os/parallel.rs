//! Spreading many small jobs over the processors.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

const MOST_THREADS: usize = 8;
/// Fewer would not pay for a thread's start.
const ITEMS_A_THREAD: usize = 16;

/// The results of `job`, in the order of `items`.
pub fn in_parallel<T: Sync, R: Send>(items: &[T], job: impl Fn(&T) -> R + Sync) -> Vec<R> {
    static PROCESSORS: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    let next = AtomicUsize::new(0);
    let work = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indices.map_while(|at| Some((at, job(items.get(at)?)))).collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        let others = (1..(items.len() / ITEMS_A_THREAD).min(MOST_THREADS)).take_while(|&count| count < *PROCESSORS);
        // Without one of them the rest only do more.
        let others: Vec<_> = others.filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok()).collect();
        let mut results = work();
        for other in others {
            results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}
