//! Experts that classify. They learn from [images with labels](tfcl_core::Images::with_labels), and take each class
//! whenever it first appears.
//!
//! - [`Ridge`] fits a linear head exactly on fixed features, and so cannot forget: ours on patches, RanPAC on a [`Vit`].
//! - [`Neural`] is a network beside a VAE, by whose ELBO a mixture picks the expert for an image (KIAM §5.4).
//! - [`Calibrated`] trains the last blocks of a [`Vit`], and is told where each task ends (KIAM §5.6).

mod calibrated;
mod classes;
mod neural;
mod ridge;
mod vit;

pub use calibrated::{Calibrated, CalibratedSettings};
pub use neural::{Architecture, Neural, NeuralSettings};
pub use ridge::{PatchSettings, RanpacSettings, Ridge};
use tfcl_core::Error;
pub use vit::Vit;

fn draws_nothing() -> Error {
    Error::input("this classifier draws no images")
}

/// The place of the largest score.
fn best(scores: impl IntoIterator<Item = f32>) -> usize {
    scores.into_iter().enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(place, _)| place)
}
