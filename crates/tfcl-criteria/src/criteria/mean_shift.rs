//! The default trigger's statistic, as a criterion.

use ndarray::{Array2, ArrayView2, Axis};
use tfcl_core::{Criterion, Images, Result, Student};
use tfcl_metrics::{BuiltinFeatures, FeatureExtractor, check_sets};

use super::check_description;
use crate::shift::whitening::Moments;

/// The squared shift of the first set's mean [`BuiltinFeatures`], whitened by the second set.
///
/// It is the mean inner product of two different whitened images over their mean squared length, less the share that
/// the error of the second set's mean explains. So it is about 0 for two samples of one distribution at any size, and
/// at most 1. It is not symmetric, and unlike [`ShiftTrigger`](crate::ShiftTrigger) it takes images to be independent.
#[derive(Clone, Copy, Debug, Default)]
pub struct MeanShift;

impl Criterion for MeanShift {
    fn describe(&self, images: &Images, _: Option<&dyn Student>) -> Result<Array2<f32>> {
        BuiltinFeatures.features(images)
    }

    fn distance(&self, a: ArrayView2<f32>, b: ArrayView2<f32>) -> Result<f64> {
        check_sets(a, b)?;
        check_description(a, BuiltinFeatures::WIDTH)?;
        let mut moments = Moments::default();
        moments.add(b);
        let whitener = moments.whitener(1.0)?;
        let white = whitener.apply(a).mapv(f64::from);
        let (sum, energy, n) = (white.sum_axis(Axis(0)), white.pow2().sum(), a.nrows() as f64);
        Ok(if energy > 0.0 { (sum.dot(&sum) / energy - 1.0) / (n - 1.0) - whitener.noise() } else { 0.0 })
    }
}
