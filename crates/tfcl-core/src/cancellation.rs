//! Cooperative cancellation of long computations, such as sampling a diffusion model.
//!
//! The stop flag is scoped to a thread, so that it reaches the inner loops of a model through traits that do not
//! mention it.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, Result};

scoped_tls::scoped_thread_local!(static STOP_FLAG: AtomicBool);

/// Runs `work`, within which [`check_cancelled`] fails once `stop_flag` is set.
pub fn run_cancellable<T>(stop_flag: &AtomicBool, work: impl FnOnce() -> T) -> T {
    STOP_FLAG.set(stop_flag, work)
}

/// Runs `work`, within which [`check_cancelled`] never fails.
pub fn run_uncancellable<T>(work: impl FnOnce() -> T) -> T {
    run_cancellable(&AtomicBool::new(false), work)
}

/// Calls `work` with this thread's stop flag, for example to pass it to [`run_cancellable`] on another thread.
pub fn with_stop_flag<T>(work: impl FnOnce(&AtomicBool) -> T) -> T {
    if STOP_FLAG.is_set() { STOP_FLAG.with(work) } else { work(&AtomicBool::new(false)) }
}

/// Returns [`Error::Cancelled`] if this thread's stop flag is set. Call it between the iterations of a long loop.
pub fn check_cancelled() -> Result<()> {
    if with_stop_flag(|flag| flag.load(Ordering::Relaxed)) { Err(Error::Cancelled) } else { Ok(()) }
}

/// Whether this thread is within [`run_cancellable`].
pub(crate) fn has_stop_flag() -> bool {
    STOP_FLAG.is_set()
}
