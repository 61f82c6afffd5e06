//! Commands that must refuse, protect or explain: outputs, exports, settings and sweeps.
#![cfg(unix)]

#[path = "../common/mod.rs"]
mod common;
mod export;
mod outputs;
mod settings;
mod sweeps;
