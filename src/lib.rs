//! Task-free continual learning of images: the named methods, runs on disk, and their evaluation.
//!
//! This crate puts the others together, and re-exports them. To train a named method on a live source:
//!
//! ```
//! use tfcl::core::{Images, Seed};
//! use tfcl::{Config, Method, Preset, Resources};
//!
//! let config = Config::new(Method::KiamVae, Preset::Quick).with(["budget=0.01"])?;
//! let mut learner = config.learner(Seed::new(0), &Resources::default())?;
//! for brightness in 0..100 {
//!     let frame = Images::new(config.shape(), vec![brightness; config.shape().values()])?;
//!     learner.push(&frame, &mut |event| if event.changes_mixture() { println!("{event}") })?;
//! }
//! learner.finish(&mut |_| {})?;
//! assert_eq!(learner.mixture().sample(4, Seed::new(1))?.len(), 4);
//! # Ok::<(), tfcl::core::Error>(())
//! ```
//!
//! A [`Run`] does the same in a folder, with checkpoints and a report, and a [`Model`] or a [`Classifier`] loads
//! the result.

pub mod bench;
mod classifier;
pub mod config;
mod detect;
mod direction;
pub mod eval;
mod format;
mod memorization;
mod model;
pub mod pictures;
pub mod progress;
pub mod report;
mod resources;
pub mod run;
mod stored;
pub mod sweep;
pub mod text;

pub use classifier::Classifier;
pub use config::{Config, Method, Preset};
pub use detect::{Detection, detect, find_unchecked_threshold};
pub use direction::Direction;
pub use memorization::Memorization;
pub use model::Model;
pub use resources::Resources;
pub use run::Run;
pub use stored::Stored;
pub use {
    tfcl_core as core, tfcl_criteria as criteria, tfcl_data as data, tfcl_distill as distill, tfcl_experts as experts,
    tfcl_metrics as metrics, tfcl_nn as nn,
};
