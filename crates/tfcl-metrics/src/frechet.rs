//! The Fréchet distance between two Gaussians (Dowson and Landau; as FID, Heusel et al. 2017).

mod nuclear;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::{llt, llt_pivoting};
use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower, TriangularUpper};
use faer::linalg::matmul::triangular::matmul;
use faer::{Accum, Mat, MatRef, Par};
use ndarray::{ArrayView2, Axis, s};
use tfcl_core::{Error, Result};

use crate::sets::{add_gram, check_sets, columns, inner_products, mean, threads_for};
use nuclear::nuclear_norm;

/// Rows converted to float64 at a time.
const BLOCK: usize = 256;
/// Float64 values in a cache line.
const TILE: usize = 8;
/// A feature that the others explain up to this share of its variance may be an exact combination of them.
const DEPENDENT: f64 = 1e-7;

/// The Fréchet distance between the Gaussians fitted to two sets of features, one row an image:
/// ‖μ₁ - μ₂‖² + tr Σ₁ + tr Σ₂ - 2 tr √(Σ₁Σ₂).
///
/// With each covariance factored as Σ = FFᵀ, the last trace is the sum of the singular values of F₁ᵀF₂. No matrix
/// square root is taken, so the result is real and exact in float64 at any rank. F is the Cholesky factor or, when
/// there are fewer samples than dimensions, the centred samples themselves, which leaves an n x n problem.
pub fn frechet(a: ArrayView2<f32>, b: ArrayView2<f32>) -> Result<f64> {
    check_sets(a, b)?;
    let (a, b) = rayon::join(|| Gaussian::fit(a), || Gaussian::fit(b));
    a?.distance(&b?)
}

/// A mean, and a factor F of the covariance FFᵀ.
pub(crate) struct Gaussian {
    mean: Vec<f64>,
    factor: Mat<f64>,
    triangular: bool,
}

impl Gaussian {
    fn fit(set: ArrayView2<f32>) -> Result<Self> {
        let (n, mean) = (set.nrows(), mean(set));
        if n > set.ncols() {
            let covariance = lower_covariance(set, &mean);
            return Self::new(mean, covariance.as_ref());
        }
        // n centred rows have rank n - 1. Centred on this point, the first n - 1 have the same scatter at full rank.
        let pull = 1.0 / ((n as f64).sqrt() + 1.0);
        let centre: Vec<f64> = mean.iter().zip(set.row(n - 1)).map(|(m, &x)| m + pull * (f64::from(x) - m)).collect();
        let mut factor = columns(set.slice(s![..n - 1, ..]), &centre);
        factor *= faer::Scale(((n - 1) as f64).sqrt().recip());
        Ok(Self { mean, factor, triangular: false })
    }

    /// Reads only the lower triangle of `covariance`.
    pub(crate) fn new(mean: Vec<f64>, covariance: MatRef<f64>) -> Result<Self> {
        Ok(match cholesky(covariance) {
            Some(factor) => Self { mean, factor, triangular: true },
            None => Self { mean, factor: low_rank_factor(covariance)?, triangular: false },
        })
    }

    pub(crate) fn distance(&self, other: &Self) -> Result<f64> {
        let (a, b) = (self.factor.as_ref(), other.factor.as_ref());
        let cross = if self.triangular && other.triangular {
            let (mut cross, par) = (Mat::zeros(a.ncols(), b.ncols()), threads_for(a.ncols().pow(3)));
            matmul(
                &mut cross,
                Rectangular,
                Accum::Replace,
                a.transpose(),
                TriangularUpper,
                b,
                TriangularLower,
                1.0,
                par,
            );
            cross
        } else {
            inner_products(a, b)
        };
        let means: f64 = self.mean.iter().zip(&other.mean).map(|(a, b)| (a - b).powi(2)).sum();
        let distance = means + a.squared_norm_l2() + b.squared_norm_l2() - 2.0 * nuclear_norm(cross.as_ref())?;
        if !distance.is_finite() {
            return Err(Error::input("the features are too large for their Fréchet distance to be computed"));
        }
        Ok(distance.max(0.0))
    }
}

/// The lower triangle of the unbiased covariance.
pub(crate) fn lower_covariance(set: ArrayView2<f32>, mean: &[f64]) -> Mat<f64> {
    let (mut covariance, mut centred) = (Mat::zeros(set.ncols(), set.ncols()), Mat::zeros(BLOCK, set.ncols()));
    for block in set.axis_chunks_iter(Axis(0), BLOCK) {
        // The product is fastest with each feature contiguous. A cache line of rows is transposed at a time.
        for (tile, rows) in block.axis_chunks_iter(Axis(0), TILE).enumerate() {
            for (feature, (values, mean)) in rows.columns().into_iter().zip(mean).enumerate() {
                let places = &mut centred.col_as_slice_mut(feature)[tile * TILE..];
                places.iter_mut().zip(values).for_each(|(place, &value)| *place = f64::from(value) - mean);
            }
        }
        add_gram(covariance.as_mut(), centred.subrows(0, block.nrows()), 1.0 / (set.nrows() - 1) as f64);
    }
    covariance
}

/// The Cholesky factor, if the covariance has full rank beyond doubt.
fn cholesky(covariance: MatRef<f64>) -> Option<Mat<f64>> {
    let d = covariance.nrows();
    let mut factor = Mat::zeros(d, d);
    factor.copy_from_triangular_lower(covariance);
    let mut scratch = MemBuffer::new(llt::factor::cholesky_in_place_scratch::<f64>(d, Par::Seq, Default::default()));
    let stack = MemStack::new(&mut scratch);
    llt::factor::cholesky_in_place(factor.as_mut(), Default::default(), Par::Seq, stack, Default::default()).ok()?;
    (0..d).for_each(|column| factor.col_as_slice_mut(column)[..column].fill(0.0));
    (0..d).all(|i| factor[(i, i)].powi(2) > DEPENDENT * covariance[(i, i)]).then_some(factor)
}

/// A factor with as many columns as the covariance has rank, by Cholesky's method with pivoting.
fn low_rank_factor(covariance: MatRef<f64>) -> Result<Mat<f64>> {
    let d = covariance.nrows();
    let largest = (0..d).map(|i| covariance[(i, i)]).fold(0.0, f64::max);
    if largest == 0.0 {
        return Ok(Mat::zeros(d, 0));
    }
    let (mut factor, mut order, mut place) = (covariance.to_owned(), vec![0usize; d], vec![0usize; d]);
    let size = llt_pivoting::factor::cholesky_in_place_scratch::<usize, f64>(d, Par::Seq, Default::default());
    let mut scratch = MemBuffer::new(size);
    let (matrix, stack) = (factor.as_mut(), MemStack::new(&mut scratch));
    let rank =
        llt_pivoting::factor::cholesky_in_place(matrix, &mut order, &mut place, Par::Seq, stack, Default::default())
            .map_err(|_| Error::input("a covariance has a negative variance"))?
            .0
            .rank;
    Ok(Mat::from_fn(d, rank, |i, j| if place[i] >= j { factor[(place[i], j)] } else { 0.0 }))
}
