//! Finding where a shift began.

use ndarray::{ArrayView2, Axis, s};

/// The index of the first row that belongs with the last `window` ones.
///
/// `rows` are deviations from the old regime's mean, oldest first, and there are at least two in the window. Each is
/// scaled to about unit length, so that no outlier decides, and projected on the window's mean without itself. Old rows
/// then lie near 0 and new ones near a common level. The change is where the sum of all later projections, each less
/// half that level, is largest: the maximum-likelihood change point for two Gaussians of equal variance.
pub(crate) fn locate(rows: ArrayView2<f32>, window: usize) -> usize {
    let mut units = rows.to_owned();
    for mut row in units.rows_mut() {
        row /= (row.dot(&row) + 1.0).sqrt();
    }
    let first = rows.nrows().saturating_sub(window);
    let direction = units.slice(s![first.., ..]).sum_axis(Axis(0));
    let projections: Vec<f32> = (units.rows().into_iter().enumerate())
        .map(|(index, row)| row.dot(&direction) - if index >= first { row.dot(&row) } else { 0.0 })
        .collect();
    let half = projections[first..].iter().sum::<f32>() / (2 * (rows.nrows() - first)) as f32;
    let sums = projections.iter().enumerate().rev().scan(0.0, |sum, (index, projection)| {
        *sum += projection - half;
        Some((index, *sum))
    });
    sums.max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(index, _)| index)
}
