//! The improved precision and recall of Kynkäänniemi et al. (2019).

use faer::MatRef;
use ndarray::ArrayView2;
use serde::{Deserialize, Serialize};
use tfcl_core::{Error, Result};

use crate::sets::{check_sets, columns, inner_products, mean};

/// Rows of the distance matrix that exist at a time.
const BLOCK: usize = 512;
/// Squared distances that differ by less than this share of the squared norms are equal: copies must count as inside.
const ROUNDING: f64 = 1e-12;

/// How real the samples look, and how much of the real data they cover.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PrecisionRecall {
    /// The share of samples that lie in the real set's manifold.
    pub precision: f64,
    /// The share of real images that lie in the samples' manifold.
    pub recall: f64,
}

/// Precision and recall, where a set's manifold is the union of the balls that reach from each of its rows to its
/// `k`th nearest neighbour. The paper's `k` is 3.
pub fn precision_recall(real: ArrayView2<f32>, samples: ArrayView2<f32>, k: usize) -> Result<PrecisionRecall> {
    check_sets(real, samples)?;
    let fewest = real.nrows().min(samples.nrows());
    if k == 0 || k >= fewest {
        return Err(Error::input(format!(
            "with a set of {fewest} images, k must be from 1 to {}, not {k}",
            fewest - 1
        )));
    }
    let centre = mean(real);
    let (real, samples) = (columns(real, &centre), columns(samples, &centre));
    let (real, samples) = (real.as_ref(), samples.as_ref());
    Ok(PrecisionRecall { precision: share_inside(samples, real, k), recall: share_inside(real, samples, k) })
}

fn share_inside(points: MatRef<f64>, set: MatRef<f64>, k: usize) -> f64 {
    // The nearest of all is the row itself.
    let radii = map_distances(set, set, |distances| *distances.select_nth_unstable_by(k, f64::total_cmp).1);
    let slack = ROUNDING * set.squared_norm_l2() / set.ncols() as f64;
    let inside = map_distances(points, set, |distances| distances.iter().zip(&radii).any(|(d, r)| *d <= r + slack));
    inside.iter().filter(|&&inside| inside).count() as f64 / inside.len() as f64
}

/// Reduces each point's squared distances to all of `set`.
fn map_distances<T>(points: MatRef<f64>, set: MatRef<f64>, reduce: impl Fn(&mut [f64]) -> T) -> Vec<T> {
    let norms: Vec<f64> = set.col_iter().map(|column| column.squared_norm_l2()).collect();
    let mut results = Vec::with_capacity(points.ncols());
    for start in (0..points.ncols()).step_by(BLOCK) {
        let block = points.subcols(start, BLOCK.min(points.ncols() - start));
        let mut products = inner_products(set, block);
        for (index, point) in block.col_iter().enumerate() {
            let (own, distances) = (point.squared_norm_l2(), products.col_as_slice_mut(index));
            distances.iter_mut().zip(&norms).for_each(|(value, norm)| *value = own + norm - 2.0 * *value);
            results.push(reduce(distances));
        }
    }
    results
}
