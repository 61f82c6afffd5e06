//! Image features and the metrics that judge generative models.
//!
//! A [`FeatureExtractor`] turns images into rows of numbers. [`frechet`], [`kid`] and [`precision_recall`] compare two
//! sets of rows, [`psnr`] and [`ssim`] compare images pair by pair, and a [`ForgettingMatrix`] follows any of them
//! through a stream.
//!
//! ```
//! use tfcl_core::{Images, Shape};
//! use tfcl_metrics::{BuiltinFeatures, FeatureExtractor, Statistics};
//!
//! let statistics = |level| {
//!     let images = Images::new(Shape::rgb(8), vec![level; 10 * 192])?;
//!     Statistics::of(BuiltinFeatures.features(&images)?.view(), BuiltinFeatures.name())
//! };
//! // Black and white differ by 1 in each of the 48 colour features.
//! assert_eq!(statistics(0)?.frechet(&statistics(255)?)?, 48.0);
//! # Ok::<(), tfcl_core::Error>(())
//! ```

mod builtin;
mod cache;
mod features;
mod forgetting;
mod frechet;
#[cfg(feature = "inception")]
mod inception;
mod kid;
mod pixels;
mod precision;
mod sets;
mod statistics;

pub use builtin::BuiltinFeatures;
pub use cache::CachedFeatures;
pub use features::{FeatureExtractor, STANDARD_INCEPTION, distance_label};
pub use forgetting::{Better, ForgettingMatrix};
pub use frechet::frechet;
#[cfg(feature = "inception")]
pub use inception::Inception;
pub use kid::{Kid, kid};
pub use pixels::{psnr, psnr_of, ssim, ssim_of};
pub use precision::{PrecisionRecall, precision_recall};
pub use sets::check_sets;
pub use statistics::Statistics;
