//! Identifying images by content, so that a source can change between two invocations and no image is learned twice.
//!
//! A [`TrackedScenario`] is a stream whose images are hashed. A [`History`] lists the streams that a run has learned,
//! and a [`HashCache`] avoids reading unchanged files again.

mod cache;
mod history;
mod relocation;
mod scenario;

pub use cache::HashCache;
pub use history::History;
pub use relocation::relocate_stream;
pub use scenario::TrackedScenario;

/// The low 64 bits of the hash of an image's stored bytes. Among ten million images, two collide with probability 3e-6.
pub(crate) type ContentHash = u64;
