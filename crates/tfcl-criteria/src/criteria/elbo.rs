//! KIAM's criterion without a pretrained network.

use ndarray::{Array2, ArrayView2};
use tfcl_core::{Criterion, Error, Images, Result, Student};

use super::check_description;

/// KIAM Eq. 44-45: the expected absolute difference between the student's ELBO of an image from each set.
///
/// The expectation is taken exactly, over all pairs. Two samples of one distribution do not score 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct StudentElbo;

impl Criterion for StudentElbo {
    fn describe(&self, images: &Images, student: Option<&dyn Student>) -> Result<Array2<f32>> {
        let student =
            student.ok_or_else(|| Error::input("the ELBO criterion needs a student, and this run has none"))?;
        Array2::from_shape_vec((images.len(), 1), student.elbo(images)?).map_err(Error::input)
    }

    fn distance(&self, a: ArrayView2<f32>, b: ArrayView2<f32>) -> Result<f64> {
        check_description(a, 1)?;
        check_description(b, 1)?;
        let across = spread(a.iter().chain(b.iter())) - spread(a.iter()) - spread(b.iter());
        Ok(across / (a.len() as f64 * b.len() as f64))
    }

    fn uses_student(&self) -> bool {
        true
    }
}

/// The sum of |x - y| over all pairs: in sorted order, each value is added for those below and taken for those above.
fn spread<'a>(values: impl Iterator<Item = &'a f32>) -> f64 {
    let mut sorted: Vec<f64> = values.map(|&value| value.into()).collect();
    sorted.sort_by(f64::total_cmp);
    sorted.iter().enumerate().map(|(rank, value)| value * ((2 * rank + 1) as f64 - sorted.len() as f64)).sum()
}
