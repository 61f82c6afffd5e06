//! Stopping on SIGINT and SIGTERM. Other signals keep their disposition, so `nohup` still ignores SIGHUP.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use tfcl::core::{Error, Result};

/// The exit status of work that was stopped by a signal and can be resumed.
pub const STOPPED: u8 = 130;

/// Returns a flag that the first signal sets. A second signal ends the process, which the last checkpoint survives.
pub fn stop_on_signal() -> Result<Arc<AtomicBool>> {
    let stop_flag = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        // Actions run in the order of registration, so the first signal finds the flag unset.
        flag::register_conditional_shutdown(signal, STOPPED.into(), stop_flag.clone()).map_err(Error::input)?;
        flag::register(signal, stop_flag.clone()).map_err(Error::input)?;
    }
    Ok(stop_flag)
}
