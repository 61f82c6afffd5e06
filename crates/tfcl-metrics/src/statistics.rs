//! The mean and covariance of a set of features, and where they came from.

mod npz;

use faer::MatRef;
use ndarray::{Array1, Array2, ArrayView1, ArrayView2};
use tfcl_core::{Error, Result};

use crate::distance_label;
use crate::frechet::{Gaussian, lower_covariance};
use crate::sets::{check_set, check_widths, mean};

/// All that the Fréchet distance needs to know of a set of images.
#[derive(Clone, Debug, PartialEq)]
pub struct Statistics {
    mean: Array1<f64>,
    covariance: Array2<f64>,
    count: Option<usize>,
    provenance: String,
}

impl Statistics {
    /// The statistics of `features`, one row an image. `provenance` is the [name](crate::FeatureExtractor::name) of
    /// the extractor that made them.
    pub fn of(features: ArrayView2<f32>, provenance: &str) -> Result<Self> {
        check_set("the set", features)?;
        let (mean, d) = (mean(features), features.ncols());
        let lower = lower_covariance(features, &mean);
        let covariance = Array2::from_shape_fn((d, d), |(i, j)| lower[(i.max(j), i.min(j))]);
        Ok(Self { mean: mean.into(), covariance, count: Some(features.nrows()), provenance: provenance.to_owned() })
    }

    /// The mean of each feature.
    pub fn mean(&self) -> ArrayView1<'_, f64> {
        self.mean.view()
    }

    /// The unbiased covariance.
    pub fn covariance(&self) -> ArrayView2<'_, f64> {
        self.covariance.view()
    }

    /// The number of images. pytorch-fid's files do not record it.
    pub fn count(&self) -> Option<usize> {
        self.count
    }

    /// The network and the resize behind the features.
    pub fn provenance(&self) -> &str {
        &self.provenance
    }

    /// What to call a distance from these statistics: see [`distance_label`].
    pub fn label(&self) -> String {
        distance_label(&self.provenance)
    }

    /// Refuses statistics of any other features than those named `provenance`.
    pub fn expect(&self, provenance: &str) -> Result<()> {
        if self.provenance == provenance {
            return Ok(());
        }
        let own = &self.provenance;
        Err(Error::input(format!("statistics from \"{own}\" cannot be compared with those from \"{provenance}\"")))
    }

    /// The [Fréchet distance](crate::frechet) to `other`, which must have the same provenance.
    pub fn frechet(&self, other: &Self) -> Result<f64> {
        self.expect(&other.provenance)?;
        check_widths(self.mean.len(), other.mean.len())?;
        let (a, b) = rayon::join(|| self.gaussian(), || other.gaussian());
        a?.distance(&b?)
    }

    fn gaussian(&self) -> Result<Gaussian> {
        let (d, values) = (self.mean.len(), self.covariance.as_slice_memory_order());
        let values = values.expect("an owned array that was never sliced is contiguous");
        Gaussian::new(self.mean.to_vec(), MatRef::from_column_major_slice(values, d, d))
    }
}
