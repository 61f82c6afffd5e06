//! Trainable operations, layers and optimisers for channels-last images, on candle.
//!
//! Every operation has two definitions: a fused CPU kernel, and a portable one in candle's sound primitives, which
//! runs on any candle device and is the kernel's oracle in the tests. A [`Backend`] picks between them. With the
//! feature `cuda` most also have a GPU kernel, and [`doctor`] checks any device against the CPU.
//!
//! Operations take and return [`Value`]s, which are immutable and remember how they were made. Layers hold no numbers,
//! only the places of theirs in a set of [`Weights`], so one network runs on its current, averaged or frozen weights.
//!
//! ```
//! use tfcl_core::Seed;
//! use tfcl_nn::{Backend, Builder, Linear, Mode, Optimiser, Trainer};
//!
//! let mut builder = Builder::new(&Backend::Cpu, Seed::new(0));
//! let layer = Linear::new(&mut builder, "layer", 2, 1)?;
//! let mut trainer = Trainer::new(builder.finish(), Optimiser::adam(0.05))?;
//! let x = Backend::Cpu.value(&[3, 2], &[1.0, 0.0, 0.0, 1.0, 1.0, 1.0])?;
//! let y = Backend::Cpu.value(&[3, 1], &[2.0, -1.0, 1.0])?;
//! let mut error = f32::MAX;
//! for _ in 0..300 {
//!     let weights = trainer.weights().bind(Mode::Learn);
//!     let loss = layer.forward(&weights, &x)?.squared_distances(&y)?.mean()?;
//!     error = trainer.descend(weights, loss, 1.0)?;
//! }
//! assert!(error < 1e-4);
//! # Ok::<(), tfcl_core::Error>(())
//! ```
//!
//! Any candle code can be a step of a network through [`formula`], and any of these operations can be a step of a
//! candle graph through [`custom_op`].

mod autograd;
mod backend;
mod bridge;
mod device;
pub mod doctor;
mod kernels;
mod layers;
mod ops;
mod optim;
mod value;
mod weights;

pub use autograd::Gradients;
pub use backend::{Backend, on_pool};
pub use bridge::custom_op;
pub use candle_core as candle;
pub use device::exactly;
pub use kernels::activation::Activation;
pub use layers::{Conv, Linear, Norm};
pub use ops::conv::{ConvSpec, Fused};
pub use ops::formula::formula;
pub use ops::norm::{NormArgs, Statistics};
pub use optim::{Optimiser, Trainer};
pub use value::Value;
pub use weights::{Bound, Builder, Init, Mode, Param, Role, Weights};

/// How far a CPU kernel may be from the exact result, as a share of that result's largest value.
///
/// Winograd's transforms set the limit: their coefficients of up to 32 cancel, which costs two of a float's seven
/// digits. The other kernels are within 1e-5.
pub const TOLERANCE: f64 = 2e-4;
