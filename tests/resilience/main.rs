//! Runs that are interrupted, that diverge, that lose files, or that learn private images.
#![cfg(unix)]

#[path = "../common/mod.rs"]
mod common;
mod interruption;
mod lost_files;
mod privacy;
mod progress;
mod sources;
mod tensorboard;
