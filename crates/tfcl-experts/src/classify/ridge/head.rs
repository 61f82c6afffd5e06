//! Ridge regression from running sums.
//!
//! The class is not that of the largest output, but that whose mean output is nearest, given the outputs' spread within
//! the classes. That makes it a linear discriminant under the same penalty, which is how it is solved for here. Among
//! 100 classes it gets about 3 images in 100 more right.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::{factor, solve};
use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use rayon::prelude::*;
use tfcl_core::{Error, Result, State};

/// The most features. Solving for that many takes 2.4 GB.
pub const WIDEST: usize = 20_000;
/// The Gram matrix's lower half is kept in strips of this many columns.
const STRIP: usize = 256;
/// The least that is added to the correlations' diagonal, which keeps rounding from making them indefinite.
const LEAST_PENALTY: f64 = 1e-3;
/// A share of the features' mean variance that is added to each, so that a nearly constant one is not blown up.
const VARIANCE_FLOOR: f64 = 0.01;

/// Scores that are linear in the features.
#[derive(Clone)]
pub struct Solution {
    labels: Vec<u32>,
    /// For each label, a weight for each feature and then a constant.
    weights: Vec<f32>,
}

impl Solution {
    pub fn predict(&self, rows: &[f32]) -> Vec<u32> {
        let width = self.weights.len() / self.labels.len() - 1;
        let weights = MatRef::from_column_major_slice(&self.weights, width + 1, self.labels.len());
        let mut scores = Mat::from_fn(rows.len() / width, self.labels.len(), |_, label| weights[(width, label)]);
        let rows = MatRef::from_row_major_slice(rows, scores.nrows(), width);
        matmul(&mut scores, Accum::Add, rows, weights.subrows(0, width), 1.0, Par::Seq);
        scores.row_iter().map(|row| self.labels[crate::classify::best(row.iter().copied())]).collect()
    }
}

pub struct Head {
    width: usize,
    penalty: f64,
    /// The mean of the first rows. Sums are taken around it, so that the mean does not swamp the variance.
    origin: Vec<f32>,
    /// Each strip column by column, from its first column's diagonal entry down.
    gram: Vec<Vec<f32>>,
    /// For each label, the sum of its rows and then their number.
    sums: BTreeMap<u32, Vec<f64>>,
    solution: OnceLock<Solution>,
}

impl Head {
    pub fn new(width: usize, penalty: f64) -> Self {
        Self { width, penalty, origin: Vec::new(), gram: Vec::new(), sums: BTreeMap::new(), solution: OnceLock::new() }
    }

    /// The first column of each strip, and its shape.
    fn strips(&self) -> impl Iterator<Item = (usize, [usize; 2])> + use<> {
        let width = self.width;
        (0..width).step_by(STRIP).map(move |first| (first, [width - first, STRIP.min(width - first)]))
    }

    pub fn add(&mut self, mut rows: Vec<f32>, labels: &[u32]) -> Result<()> {
        let width = self.width;
        if self.sums.is_empty() {
            if self.solution.get().is_some() {
                return Err(Error::input("a frozen ridge head has dropped its sums, and cannot learn more"));
            }
            self.origin =
                (0..width).map(|i| rows[i..].iter().step_by(width).sum::<f32>() / labels.len() as f32).collect();
            self.gram = self.strips().map(|(_, [height, columns])| vec![0.0; height * columns]).collect();
        }
        for (row, label) in rows.chunks_exact_mut(width).zip(labels) {
            let sums = self.sums.entry(*label).or_insert_with(|| vec![0.0; width + 1]);
            row.iter_mut().zip(&self.origin).for_each(|(value, origin)| *value -= origin);
            sums.iter_mut().zip(row.iter().chain(&[1.0])).for_each(|(sum, &value)| *sum += f64::from(value));
        }
        let (rows, strips) =
            (MatRef::from_row_major_slice(&rows, labels.len(), width), self.strips().collect::<Vec<_>>());
        self.gram.par_iter_mut().zip(strips).with_max_len(1).for_each(|(strip, (first, [height, columns]))| {
            let strip = MatMut::from_column_major_slice_mut(strip, height, columns);
            matmul(
                strip,
                Accum::Add,
                rows.subcols(first, height).transpose(),
                rows.subcols(first, columns),
                1.0,
                Par::Seq,
            );
        });
        self.solution.take();
        Ok(())
    }

    pub fn solution(&self) -> Result<&Solution> {
        match self.solution.get() {
            Some(solution) => Ok(solution),
            None if self.sums.is_empty() => Err(Error::input("this classifier has not observed an image yet")),
            None => self.solve().map(|solution| self.solution.get_or_init(|| solution)),
        }
    }

    fn solve(&self) -> Result<Solution> {
        let (width, classes) = (self.width, self.sums.values().collect::<Vec<_>>());
        let total = |i: usize| classes.iter().map(|sums| sums[i]).sum::<f64>();
        let count = total(width);
        let mean: Vec<_> = (0..width).map(|i| total(i) / count).collect();
        let covariance = |i: usize, j: usize| {
            let first = j / STRIP * STRIP;
            f64::from(self.gram[j / STRIP][(j - first) * (width - first) + i - first]) / count - mean[i] * mean[j]
        };
        let floor = (VARIANCE_FLOOR * (0..width).map(|i| covariance(i, i)).sum::<f64>() / width as f64).max(1e-12);
        let scale: Vec<_> = (0..width).map(|i| (covariance(i, i).max(0.0) + floor).sqrt().recip()).collect();
        let penalty = (self.penalty * width as f64 / count).max(LEAST_PENALTY);

        let mut matrix = Mat::<f32>::zeros(width, width);
        for j in 0..width {
            let column = matrix.col_as_slice_mut(j);
            (j..width).for_each(|i| column[i] = (covariance(i, j) * scale[i] * scale[j]) as f32);
            column[j] += penalty as f32;
        }
        let centres = Mat::from_fn(width, classes.len(), |i, class| {
            ((classes[class][i] / classes[class][width] - mean[i]) * scale[i]) as f32
        });
        let weighted =
            Mat::from_fn(width, classes.len(), |i, class| centres[(i, class)] * (classes[class][width] / count) as f32);
        matmul(&mut matrix, Accum::Add, &weighted, centres.transpose(), -1.0, Par::Seq);
        // The factor's bits depend on how its work is split, so that is not the thread count.
        let par = Par::rayon(4);
        let mut scratch = MemBuffer::new(factor::cholesky_in_place_scratch::<f32>(width, par, Default::default()));
        let stack = MemStack::new(&mut scratch);
        factor::cholesky_in_place(matrix.as_mut(), Default::default(), par, stack, Default::default())
            .map_err(|_| Error::setting("penalty", "is too small for these features, which repeat each other"))?;
        let mut solved = centres.clone();
        solve::solve_in_place(matrix.as_ref(), solved.as_mut(), Par::Seq, stack);

        let mut weights = Vec::new();
        for (class, column) in solved.col_iter().enumerate() {
            let own: Vec<_> = column.iter().zip(&scale).map(|(&weight, scale)| f64::from(weight) * scale).collect();
            let at_mean: f64 = (0..width).map(|i| own[i] * (mean[i] + f64::from(self.origin[i]))).sum();
            weights.extend(
                own.into_iter()
                    .chain([-at_mean - 0.5 * f64::from(column.transpose() * centres.col(class))])
                    .map(|weight| weight as f32),
            );
        }
        Ok(Solution { labels: self.sums.keys().copied().collect(), weights })
    }

    pub fn parameters(&self) -> usize {
        self.solution.get().map_or(self.sums.len() * (self.width + 1), |solution| solution.weights.len())
    }

    pub fn freeze(&mut self) -> Result<()> {
        *self = Self { solution: self.solution()?.clone().into(), ..Self::new(self.width, self.penalty) };
        Ok(())
    }

    pub fn save(&self) -> Result<State> {
        if let (true, Some(Solution { labels, weights })) = (self.sums.is_empty(), self.solution.get()) {
            return State::new()
                .with_f32("weights", &[labels.len(), self.width + 1], weights)
                .with_value("labels", labels);
        }
        let sums: Vec<_> = self.sums.values().flatten().copied().collect();
        let mut state = State::new().with_f32("origin", &[self.origin.len()], &self.origin);
        for (strip, (first, [height, columns])) in self.gram.iter().zip(self.strips()) {
            state = state.with_f32(&format!("gram.{first}"), &[columns, height], strip);
        }
        let labels: Vec<_> = self.sums.keys().collect();
        state.with_f64("sums", &[labels.len(), self.width + 1], &sums).with_value("labels", &labels)
    }

    pub fn load(&mut self, state: &State) -> Result<()> {
        *self = Self::new(self.width, self.penalty);
        let (labels, width): (Vec<u32>, _) = (state.value("labels")?, self.width);
        if labels.is_empty() {
            return Ok(());
        }
        if state.child("gram").is_empty() {
            self.solution =
                Solution { weights: sized(state.f32("weights")?, &[labels.len(), width + 1])?, labels }.into();
            return Ok(());
        }
        let strip = |(first, [height, columns]): (usize, [usize; 2])| {
            sized(state.f32(&format!("gram.{first}"))?, &[columns, height])
        };
        (self.origin, self.gram) =
            (sized(state.f32("origin")?, &[width])?, self.strips().map(strip).collect::<Result<_>>()?);
        let sums = sized(state.f64("sums")?, &[labels.len(), width + 1])?;
        self.sums = labels.into_iter().zip(sums.chunks(width + 1).map(<[f64]>::to_vec)).collect();
        Ok(())
    }
}

/// The numbers of a saved array, which must have shape `expected`.
pub fn sized<T>((dims, values): (&[usize], Vec<T>), expected: &[usize]) -> Result<Vec<T>> {
    if dims != expected {
        return Err(Error::input(format!("a saved array has shape {dims:?}, not {expected:?}")));
    }
    Ok(values)
}

#[cfg(test)]
mod tests {
    use faer::linalg::solvers::Solve;
    use tfcl_core::Seed;

    use super::*;

    /// The oracle is the textbook discriminant, in f64, on all rows at once.
    #[test]
    fn the_sums_give_the_fit_to_all_rows() -> Result<()> {
        let (count, width, penalty) = (500, STRIP + 9, 2.0);
        let labels: Vec<u32> = (0..count).map(|row| [7, 3, 40][row * 3 / count]).collect();
        let noise = Seed::new(0).normals(count * width);
        let value = |i: usize| {
            50.0 + (1 + i % width % 5) as f32 * noise[i] + f32::from(i % width == labels[i / width] as usize) * 9.0
        };
        let rows: Vec<_> = (0..count * width).map(value).collect();
        let mut head = Head::new(width, penalty);
        for (rows, labels) in rows.chunks(64 * width).zip(labels.chunks(64)) {
            let saved = head.save()?;
            head.load(&saved)?;
            head.add(rows.to_vec(), labels)?;
        }

        let x = Mat::from_fn(count, width, |i, j| f64::from(rows[i * width + j]));
        let x = Mat::from_fn(count, width, |i, j| x[(i, j)] - x.col(j).sum() / count as f64);
        let members = |label: u32| (0..count).filter(|&i| labels[i] == label).collect::<Vec<_>>();
        let centre = |rows: &[usize], j: usize| rows.iter().map(|&i| x[(i, j)]).sum::<f64>() / rows.len() as f64;
        let groups = [3, 7, 40].map(members);
        let centres = Mat::from_fn(width, 3, |j, class| centre(&groups[class], j));
        let within = Mat::from_fn(count, width, |i, j| x[(i, j)] - centres[(j, [1, 0, 2][i * 3 / count])]);
        let mut covariance = within.transpose() * &within / count as f64;
        let floor = VARIANCE_FLOOR * x.squared_norm_l2() / (count * width) as f64;
        for j in 0..width {
            covariance[(j, j)] +=
                (x.col(j).squared_norm_l2() / count as f64 + floor) * penalty * width as f64 / count as f64;
        }
        let expected = covariance.llt(faer::Side::Lower).unwrap().solve(centres);

        head.freeze()?;
        let saved = head.save()?;
        head.load(&saved)?;
        for (class, weights) in head.solution()?.weights.chunks(width + 1).enumerate() {
            assert!((0..width).all(|j| (f64::from(weights[j]) - expected[(j, class)]).abs() < 1e-5));
        }
        let right = head.solution()?.predict(&rows).iter().zip(&labels).filter(|(a, b)| a == b).count();
        assert!(right > 490 && head.add(rows, &labels).is_err(), "{right}");
        Ok(())
    }
}
