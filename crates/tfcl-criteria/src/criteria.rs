//! Distances between two sets of images.

mod elbo;
mod frechet;
mod js;
mod mean_shift;

use ndarray::ArrayView2;
use tfcl_core::{Criterion, Error, Result};

pub use elbo::StudentElbo;
pub use frechet::Frechet;
pub use js::DiffusedJs;
pub use mean_shift::MeanShift;

/// KIAM Eq. 3, 21 and 45, DEDM Eq. 8: the least distance from `subject` to any of `experts`, all of them described by
/// `criterion`.
pub fn nearest(criterion: &dyn Criterion, subject: ArrayView2<f32>, experts: &[ArrayView2<f32>]) -> Result<f64> {
    let distances = criterion.distances(subject, experts)?;
    if let Some(distance) = distances.iter().find(|distance| !distance.is_finite()) {
        return Err(Error::input(format!("the criterion gave a distance of {distance}")));
    }
    distances.into_iter().reduce(f64::min).ok_or_else(|| Error::input("there is no expert to compare the images with"))
}

/// Refuses a description that is empty or not `width` wide.
fn check_description(set: ArrayView2<f32>, width: usize) -> Result<()> {
    if !set.is_empty() && set.ncols() == width {
        return Ok(());
    }
    let (count, found) = set.dim();
    Err(Error::input(format!("the criterion needs images described by {width} numbers, and got {count} by {found}")))
}
