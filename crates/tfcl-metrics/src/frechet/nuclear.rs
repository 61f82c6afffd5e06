//! The sum of a matrix's singular values.

use std::f64::consts::PI;

use faer::diag::Diag;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::tridiag::{tridiag_in_place, tridiag_in_place_scratch};
use faer::linalg::svd::{ComputeSvdVectors, svd, svd_scratch};
use faer::{Mat, MatRef, Par};
use tfcl_core::{Error, Result};

use crate::sets::add_gram;

/// An eigenvalue this far below the largest is close to rounding error.
const NEGLIGIBLE: f64 = 1e-13;
/// The trapezoid rule's step in ln t, and its nodes on each side. Either leaves a relative error below 1e-14.
const STEP: f64 = 0.28;
const NODES: i32 = 130;
/// The reduction of a matrix this large is split in two. Its bits depend on the split, so that is not the thread count.
const SPLIT_FROM: usize = 512;

/// The nuclear norm, which is tr √G for the Gram matrix G.
///
/// A root magnifies the rounding error of an eigenvalue near zero. So if G has one, the singular values are computed
/// directly, which takes about three times as long.
pub(super) fn nuclear_norm(matrix: MatRef<f64>) -> Result<f64> {
    let tall = if matrix.nrows() >= matrix.ncols() { matrix } else { matrix.transpose() };
    if tall.ncols() == 0 {
        return Ok(0.0);
    }
    let gram = Tridiagonal::of_gram(tall);
    if gram.is_well_conditioned() { Ok(gram.trace_of_root()) } else { sum_of_singular_values(tall) }
}

fn sum_of_singular_values(matrix: MatRef<f64>) -> Result<f64> {
    let ((rows, columns), no) = (matrix.shape(), ComputeSvdVectors::No);
    let mut values = Diag::zeros(columns);
    let mut scratch = MemBuffer::new(svd_scratch::<f64>(rows, columns, no, no, Par::Seq, Default::default()));
    svd(matrix, values.as_mut(), None, None, Par::Seq, MemStack::new(&mut scratch), Default::default())
        .map_err(|_| Error::input("the singular values of the two covariances did not converge"))?;
    Ok(values.column_vector().sum())
}

/// A symmetric tridiagonal matrix T.
struct Tridiagonal {
    /// Each diagonal entry, with the square of the entry to its left.
    rows: Vec<(f64, f64)>,
    /// The largest diagonal entry, which is within a factor of 3 of the largest eigenvalue.
    scale: f64,
}

impl Tridiagonal {
    /// The matrix with the eigenvalues of xᵀx.
    fn of_gram(x: MatRef<f64>) -> Self {
        let n = x.ncols();
        let (mut gram, mut reflectors) = (Mat::zeros(n, n), Mat::zeros(1, n - 1));
        add_gram(gram.as_mut(), x, 1.0);
        let par = if n < SPLIT_FROM { Par::Seq } else { Par::rayon(2) };
        let mut scratch = MemBuffer::new(tridiag_in_place_scratch::<f64>(n, par, Default::default()));
        tridiag_in_place(gram.as_mut(), reflectors.as_mut(), par, MemStack::new(&mut scratch), Default::default());
        let rows: Vec<_> = (0..n).map(|i| (gram[(i, i)], if i > 0 { gram[(i, i - 1)].powi(2) } else { 0.0 })).collect();
        Self { scale: rows.iter().map(|row| row.0).fold(0.0, f64::max), rows }
    }

    /// The pivots of T + sI, each less s. With s added back, their product is the determinant.
    fn pivots(&self, s: f64) -> impl Iterator<Item = f64> {
        self.rows.iter().scan(f64::INFINITY, move |pivot, (diagonal, left)| {
            *pivot = diagonal - left / (*pivot + s);
            Some(*pivot)
        })
    }

    /// Whether no eigenvalue is negligible, which is when T less that much is still positive definite.
    fn is_well_conditioned(&self) -> bool {
        let least = NEGLIGIBLE * self.scale;
        self.pivots(-least).all(|pivot| pivot > least)
    }

    /// Σ √λ = (1/π) ∫₀^∞ ln det(I + T/t²) dt, which needs no eigenvalue and takes O(n) a node.
    fn trace_of_root(&self) -> f64 {
        let node = |index: i32| {
            let t = self.scale.sqrt() * (STEP * f64::from(index)).exp();
            t * self.pivots(t * t).map(|pivot| (pivot / (t * t)).ln_1p()).sum::<f64>()
        };
        (-NODES..=NODES).map(node).sum::<f64>() * STEP / PI
    }
}
