//! KIAM's criterion.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2};
use tfcl_core::{Criterion, Images, Result, Student};
use tfcl_metrics::FeatureExtractor;

/// KIAM Eq. 3 and 21: the [Fréchet distance](tfcl_metrics::frechet) between two sets' features.
///
/// On Inception features it is the paper's FID. On any others it is not, and the paper's thresholds do not carry over.
#[derive(Clone)]
pub struct Frechet(Arc<dyn FeatureExtractor>);

impl Frechet {
    /// The distance on the features of `extractor`.
    pub fn new(extractor: Arc<dyn FeatureExtractor>) -> Self {
        Self(extractor)
    }
}

impl Criterion for Frechet {
    fn describe(&self, images: &Images, _: Option<&dyn Student>) -> Result<Array2<f32>> {
        self.0.features(images)
    }

    fn distance(&self, a: ArrayView2<f32>, b: ArrayView2<f32>) -> Result<f64> {
        tfcl_metrics::frechet(a, b)
    }
}
