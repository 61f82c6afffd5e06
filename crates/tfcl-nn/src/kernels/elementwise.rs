//! Weighted sums, sums over rows and columns, and Adam's update.

use super::Buffer;
use super::parallel::{self, PIECE};

/// Combines `term(a[i], b[i])` over all i, in 16 independent lanes.
#[inline(always)]
pub(super) fn reduce(
    a: &[f32],
    b: &[f32],
    start: f32,
    term: impl Fn(f32, f32) -> f32,
    combine: impl Fn(f32, f32) -> f32,
) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut lanes = [start; 16];
    for (a, b) in a.iter().zip(b) {
        for i in 0..16 {
            lanes[i] = combine(lanes[i], term(a[i], b[i]));
        }
    }
    for half in [8, 4, 2, 1] {
        for i in 0..half {
            lanes[i] = combine(lanes[i], lanes[i + half]);
        }
    }
    a_rest.iter().zip(b_rest).fold(lanes[0], |total, (&a, &b)| combine(total, term(a, b)))
}

/// A multiple of `width` that is long enough for a vector loop. Per-channel numbers are repeated to this length.
pub(super) fn period(width: usize) -> usize {
    let whole_vectors = width * (32 >> width.trailing_zeros().min(5));
    if whole_vectors > 2048 { width } else { 256_usize.next_multiple_of(whole_vectors) }
}

/// `a * weights[row].0 + b * weights[row].1`, for as many equal rows as there are weights.
pub fn mix(a: &[f32], b: &[f32], weights: &[(f32, f32)]) -> Buffer {
    let width = a.len() / weights.len();
    parallel::fill(a.len(), 1, |mut start, mut rest| {
        while !rest.is_empty() {
            let (p, q) = weights[start / width];
            let (y, tail) = rest.split_at_mut(rest.len().min(width - start % width));
            vectorised!(for ((y, &a), &b) in y.iter_mut().zip(&a[start..]).zip(&b[start..]) {
                *y = a * p + b * q;
            });
            (start, rest) = (start + y.len(), tail);
        }
    })
}

/// The squared distance between each of the `rows` rows of `a` and of `b`.
pub fn squared_distances(a: &[f32], b: &[f32], rows: usize) -> Buffer {
    let (width, mut distances) = (a.len() / rows, Buffer::dirty(rows));
    parallel::for_pieces(&mut distances, (4 * PIECE).div_ceil(width), |first, distances| {
        for (row, distance) in (first..).zip(distances) {
            let (a, b) = (&a[row * width..][..width], &b[row * width..][..width]);
            *distance = vectorised!(reduce(a, b, 0.0, |a, b| (a - b) * (a - b), |s, t| s + t));
        }
    });
    distances
}

/// Adds up the rows of `x`, which are as long as `sums`, into `sums`.
#[inline(always)]
pub(super) fn add_rows(x: &[f32], sums: &mut [f32]) {
    for row in x.chunks(sums.len()) {
        for (sum, &value) in sums.iter_mut().zip(row) {
            *sum += value;
        }
    }
}

/// The sum of each of the `width` columns of `x`.
pub fn column_sums(x: &[f32], width: usize) -> Buffer {
    let period = period(width);
    let size = (4 * PIECE).next_multiple_of(16 * period);
    let mut partial = Buffer::zeros(x.len().div_ceil(size) * period);
    parallel::for_pieces(&mut partial, period, |start, sums| {
        vectorised!(add_rows(&x[parallel::piece(start / period, size, x.len())], sums));
    });
    let mut sums = Buffer::zeros(width);
    add_rows(&partial, &mut sums);
    sums
}

/// The numbers of one Adam update, with the bias corrections folded in.
#[derive(Clone, Copy)]
pub struct AdamStep {
    /// 1 - β for each moment, which a float holds more exactly than β.
    pub shares: (f32, f32),
    pub rate: f32,
    pub epsilon: f32,
}

/// The new weights and moments, in one pass.
pub fn adam([weights, first, second]: [&[f32]; 3], gradient: &[f32], step: AdamStep) -> [Buffer; 3] {
    let AdamStep { shares: (share1, share2), rate, epsilon } = step;
    let (mut new_first, mut new_second) = (Buffer::dirty(weights.len()), Buffer::dirty(weights.len()));
    let moments = [parallel::Shared::new(&mut new_first), parallel::Shared::new(&mut new_second)];
    let new_weights = parallel::fill(weights.len(), 1, |start, new_w| {
        let range = start..start + new_w.len();
        // SAFETY: each task has its own range, the same in all three outputs.
        let [new_m, new_v] = moments.map(|moment| unsafe { moment.slice(range.clone()) });
        let [w, m, v, g] = [weights, first, second, gradient].map(|values| &values[range.clone()]);
        let inputs = w.iter().zip(g).zip(m.iter().zip(v));
        let outputs = new_w.iter_mut().zip(new_m.iter_mut().zip(new_v));
        vectorised!(for (((w, g), (m, v)), (new_w, (new_m, new_v))) in inputs.zip(outputs) {
            let (m, v) = ((1.0 - share1) * m + share1 * g, (1.0 - share2) * v + share2 * g * g);
            (*new_w, *new_m, *new_v) = (w - rate * m / (v.sqrt() + epsilon), m, v);
        });
    });
    [new_weights, new_first, new_second]
}
