//! Taking a mutex.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A thread that panicked has left nothing half changed that the others could not go on with.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
