//! KIAM's discrepancy between experts.

use ndarray::{Array2, ArrayView2};
use tfcl_core::{Criterion, Error, Images, Result, Student};

/// KIAM Eq. 7: the mean squared distance between the student's latents of images paired by their index.
///
/// The latents are posterior means where the paper draws them. As unrelated images are paired, two experts of one
/// distribution do not score 0, and a collapsed expert looks close to all others.
#[derive(Clone, Copy, Debug, Default)]
pub struct PairedLatents;

impl Criterion for PairedLatents {
    fn describe(&self, images: &Images, student: Option<&dyn Student>) -> Result<Array2<f32>> {
        student.ok_or_else(|| Error::input("comparing experts by their latents needs a student"))?.encode(images)
    }

    fn distance(&self, a: ArrayView2<f32>, b: ArrayView2<f32>) -> Result<f64> {
        let pairs = a.nrows().min(b.nrows());
        if pairs == 0 || a.ncols() != b.ncols() {
            return Err(Error::input(format!("latents of shapes {:?} and {:?} cannot be paired", a.dim(), b.dim())));
        }
        Ok(a.iter().zip(&b).map(|(a, b)| f64::from(a - b).powi(2)).sum::<f64>() / pairs as f64)
    }

    fn uses_student(&self) -> bool {
        true
    }
}
