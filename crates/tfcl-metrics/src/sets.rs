//! What all metrics on sets of features share.

use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower};
use faer::linalg::matmul::{matmul, triangular};
use faer::{Accum, Mat, MatMut, MatRef, Par};
use ndarray::ArrayView2;
use tfcl_core::{Error, Result};

/// Refuses two sets of features that differ in width, hold a value that is not finite, or have fewer than two rows.
pub fn check_sets(a: ArrayView2<f32>, b: ArrayView2<f32>) -> Result<()> {
    check_set("the first set", a)?;
    check_set("the second set", b)?;
    check_widths(a.ncols(), b.ncols())
}

pub(crate) fn check_set(name: &str, set: ArrayView2<f32>) -> Result<()> {
    if set.nrows() < 2 {
        return Err(Error::input(format!("at least two images are needed, and {name} has {}", set.nrows())));
    }
    if set.ncols() == 0 {
        return Err(Error::input(format!("the images of {name} have no features")));
    }
    match set.rows().into_iter().position(|row| row.fold(false, |bad, value| bad | !value.is_finite())) {
        Some(row) => Err(Error::input(format!("image {row} of {name} has a feature that is not a finite number"))),
        None => Ok(()),
    }
}

pub(crate) fn check_widths(a: usize, b: usize) -> Result<()> {
    if a == b {
        return Ok(());
    }
    Err(Error::input(format!("the sets have {a} and {b} features an image, so they cannot be compared")))
}

/// The mean row.
pub(crate) fn mean(set: ArrayView2<f32>) -> Vec<f64> {
    let mut sum = vec![0.0; set.ncols()];
    for row in set.rows() {
        sum.iter_mut().zip(row).for_each(|(sum, &value)| *sum += f64::from(value));
    }
    sum.iter().map(|sum| sum / set.nrows() as f64).collect()
}

/// Each row less `centre`, as a column in float64.
pub(crate) fn columns(set: ArrayView2<f32>, centre: &[f64]) -> Mat<f64> {
    let mut matrix = Mat::zeros(set.ncols(), set.nrows());
    for (index, row) in set.rows().into_iter().enumerate() {
        let values = row.iter().zip(centre).map(|(&value, centre)| f64::from(value) - centre);
        matrix.col_as_slice_mut(index).iter_mut().zip(values).for_each(|(place, value)| *place = value);
    }
    matrix
}

/// All threads for a product of this many multiplications, if it is worth them. Products keep their bits either way.
pub(crate) fn threads_for(multiplications: usize) -> Par {
    if multiplications < 1 << 26 { Par::Seq } else { Par::rayon(0) }
}

/// aᵀb: the inner product of each column of `a` with each of `b`.
pub(crate) fn inner_products(a: MatRef<f64>, b: MatRef<f64>) -> Mat<f64> {
    let mut products = Mat::zeros(a.ncols(), b.ncols());
    matmul(&mut products, Accum::Replace, a.transpose(), b, 1.0, threads_for(a.ncols() * b.ncols() * a.nrows()));
    products
}

/// Adds `scale` xᵀx to a lower triangle.
pub(crate) fn add_gram(sum: MatMut<f64>, x: MatRef<f64>, scale: f64) {
    let par = threads_for(x.ncols().pow(2) * x.nrows());
    triangular::matmul(sum, TriangularLower, Accum::Add, x.transpose(), Rectangular, x, Rectangular, scale, par);
}
