//! The kernel distance of Bińkowski et al. (2018).

use faer::MatRef;
use ndarray::{ArrayView2, Axis};
use serde::{Deserialize, Serialize};
use tfcl_core::{Result, Seed};

use crate::sets::{check_sets, columns, inner_products};

/// The rows of each set in one estimate.
const SUBSET: usize = 1000;
/// How many estimates are averaged when a set is larger than that.
const SUBSETS: u64 = 100;

/// A kernel distance.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kid {
    /// The mean over subsets. It is unbiased, and so can be slightly negative.
    pub mean: f64,
    /// The standard deviation over subsets: 0 if both sets were used whole.
    pub deviation: f64,
}

/// The squared maximum mean discrepancy under the kernel (xᵀy / d + 1)³, which on Inception features is KID.
///
/// Sets of up to 1,000 rows are used whole. Otherwise the estimate is averaged over 100 subsets of at most 1,000 rows,
/// drawn by `seed`.
pub fn kid(a: ArrayView2<f32>, b: ArrayView2<f32>, seed: Seed) -> Result<Kid> {
    check_sets(a, b)?;
    let origin = vec![0.0; a.ncols()];
    let estimate = |round| {
        let mut rng = seed.derive("kid").at(round).rng();
        let [x, y] = [a.view(), b.view()].map(|set| {
            let mut rows = rand::seq::index::sample(&mut rng, set.nrows(), set.nrows().min(SUBSET)).into_vec();
            rows.sort_unstable();
            columns(set.select(Axis(0), &rows).view(), &origin)
        });
        let (x, y) = (x.as_ref(), y.as_ref());
        mean_kernel(x, x, true) + mean_kernel(y, y, true) - 2.0 * mean_kernel(x, y, false)
    };
    let rounds = if a.nrows().max(b.nrows()) > SUBSET { SUBSETS } else { 1 };
    let estimates: ndarray::Array1<f64> = (0..rounds).map(estimate).collect();
    Ok(Kid { mean: estimates.sum() / rounds as f64, deviation: estimates.std(0.0) })
}

/// The mean of the kernel over pairs of columns, leaving out each column with itself if both sides are the `same`.
fn mean_kernel(x: MatRef<f64>, y: MatRef<f64>, same: bool) -> f64 {
    let products = inner_products(x, y);
    let kernel = |product: &f64| (product / x.nrows() as f64 + 1.0).powi(3);
    let all: f64 = (0..y.ncols()).map(|j| products.col_as_slice(j).iter().map(kernel).sum::<f64>()).sum();
    if !same {
        return all / (x.ncols() * y.ncols()) as f64;
    }
    (all - products.diagonal().column_vector().iter().map(kernel).sum::<f64>()) / (x.ncols() * (x.ncols() - 1)) as f64
}
