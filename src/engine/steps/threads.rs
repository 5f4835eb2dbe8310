//! Threads for the steps that run side by side.

use std::thread::{self, Scope, ScopedJoinHandle};

use crate::{Context, Problem, Result};

/// What `work` gives for each of `items`, in their order. All are worked on at once.
pub fn at_once<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Vec<Result<R>> {
    let work = &work;
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| spawn(scope, move || work(item))).collect();
        threads.into_iter().map(|thread| outcome_of(thread?)).collect()
    })
}

pub fn spawn<'scope, R: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> R + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, R>> {
    let span = tracing::Span::current();
    thread::Builder::new().spawn_scoped(scope, move || span.in_scope(work)).cannot("start a thread")
}

pub fn outcome_of<R>(thread: ScopedJoinHandle<Result<R>>) -> Result<R> {
    thread.join().unwrap_or_else(|_| Err(Problem::unforeseen("a step has panicked")))
}
