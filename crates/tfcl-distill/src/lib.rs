//! Keeping a mixture small, and passing what it knows to a student.
//!
//! [`Prune`] merges or discards the closest two experts under any [`Criterion`](tfcl_core::Criterion), such as KIAM's
//! [`PairedLatents`]. [`Distil`] chooses the images that the student learns from.

mod curriculum;
mod latents;
mod prune;

pub use curriculum::{Distil, Source};
pub use latents::PairedLatents;
pub use prune::{Action, Prune, PruneSettings};
