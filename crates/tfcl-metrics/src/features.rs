//! What turns images into rows of numbers.

use ndarray::Array2;
use tfcl_core::{Images, Result};

/// The [name](FeatureExtractor::name) of the standard FID features: pytorch-fid's network, weights and resize.
pub const STANDARD_INCEPTION: &str = "FID InceptionV3, bilinear resize to 299";

/// Maps each image to a row of numbers that does not depend on the other images.
pub trait FeatureExtractor: Send + Sync {
    /// Names the network and its resize. Features are comparable, and share a cache, only if their names are equal.
    fn name(&self) -> &str;

    /// One row per image.
    fn features(&self, images: &Images) -> Result<Array2<f32>>;
}

impl<E: FeatureExtractor + ?Sized> FeatureExtractor for std::sync::Arc<E> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn features(&self, images: &Images) -> Result<Array2<f32>> {
        (**self).features(images)
    }
}

/// What to call a Fréchet distance on the features named `extractor`: "FID" only for [`STANDARD_INCEPTION`].
pub fn distance_label(extractor: &str) -> String {
    if extractor == STANDARD_INCEPTION { "FID".to_owned() } else { format!("Fréchet distance ({extractor})") }
}
