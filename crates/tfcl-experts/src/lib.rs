//! The generative experts: [`Gan`] (WGAN-GP), [`Vae`] and [`Diffusion`]. The classifiers are in [`classify`].
//!
//! Each has a settings struct whose `Default` is sized for a CPU and whose `paper()` is the published network and
//! optimiser. They take images of any size from 8 to 256 pixels a side, with any number of channels.

mod canvas;
pub mod classify;
pub mod diffusion;
mod gan;
pub mod nets;
mod network;
mod vae;

pub use diffusion::{Diffusion, DiffusionSettings};
pub use gan::{Gan, GanSettings, gradient_penalty};
pub use vae::{Objective, Vae, VaeSettings};
