//! Running sums of a regime's whitened features, from which the mean of any window follows at once.

use std::collections::VecDeque;
use std::ops::Range;

use ndarray::{Array1, ArrayView2, Axis};
use tfcl_core::{Result, State};

use super::WIDTH;
use crate::saved::{Saved, ensure};

/// Rows between two sums. Every position on a trail is a multiple of it.
pub(super) const HOP: usize = 16;
/// The rows that a trail reaches back.
const REACH: usize = 20_480;
/// The most differences of neighbouring blocks from which a run length is estimated.
const DIFFERENCES: usize = 16;
/// Added to a mean squared norm before dividing by it. A typical image has about 100.
pub(super) const LEAST_ENERGY: f64 = 1.0;

/// The sum of the rows, then the sum of their squared norms.
type Sum = [f64; WIDTH + 1];

#[derive(Clone)]
pub(super) struct Trail {
    /// The position, in rows of the regime, of the first sum.
    start: usize,
    sums: VecDeque<Sum>,
}

impl Default for Trail {
    fn default() -> Self {
        Self { start: 0, sums: [[0.0; WIDTH + 1]].into() }
    }
}

impl Trail {
    pub(super) fn span(&self) -> Range<usize> {
        self.start..self.start + (self.sums.len() - 1) * HOP
    }

    /// Adds the whole hops of `white`.
    pub(super) fn extend(&mut self, white: ArrayView2<f32>) {
        for hop in white.axis_chunks_iter(Axis(0), HOP).filter(|hop| hop.nrows() == HOP) {
            let mut sum = *self.at(self.span().end);
            for row in hop.rows() {
                sum.iter_mut().zip(row).for_each(|(sum, &value)| *sum += f64::from(value));
                sum[WIDTH] += f64::from(row.dot(&row));
            }
            if self.span().len() >= REACH {
                self.sums.pop_front();
                self.start += HOP;
            }
            self.sums.push_back(sum);
        }
    }

    /// Drops everything after `end`.
    pub(super) fn truncate(&mut self, end: usize) {
        self.sums.truncate((end - self.start) / HOP + 1);
    }

    pub(super) fn mean(&self, rows: Range<usize>) -> Array1<f64> {
        let (from, to, share) = (self.at(rows.start), self.at(rows.end), 1.0 / rows.len() as f64);
        to[..WIDTH].iter().zip(from).map(|(to, from)| (to - from) * share).collect()
    }

    /// The mean squared norm.
    pub(super) fn energy(&self, rows: Range<usize>) -> f64 {
        (self.at(rows.end)[WIDTH] - self.at(rows.start)[WIDTH]) / rows.len() as f64 + LEAST_ENERGY
    }

    /// How many of the rows before `end` are worth one independent image: 1 if they are independent, and about the
    /// length of a run if they come in runs.
    ///
    /// It is the Allan variance of blocks of `block` rows, or fewer on a short trail, over what independent rows would
    /// give. Only neighbours are compared, so a shift or a slow drift hardly adds to it.
    pub(super) fn run_length(&self, end: usize, block: usize) -> f64 {
        let block = block.min((end - self.start) / 2) / HOP * HOP;
        if block == 0 {
            return 1.0;
        }
        let count = ((end - self.start) / block - 1).min(DIFFERENCES);
        let difference = |index| {
            let [c, b, a] = [0, 1, 2].map(|back| self.at(end - (index + back) * block));
            let difference: [f64; WIDTH] = std::array::from_fn(|i| a[i] - 2.0 * b[i] + c[i]);
            ndarray::aview1(&difference).dot(&ndarray::aview1(&difference))
        };
        let variance = (0..count).map(difference).sum::<f64>() / (2 * count * block) as f64;
        (variance / self.energy(end - (count + 1) * block..end)).max(1.0)
    }

    fn at(&self, position: usize) -> &Sum {
        &self.sums[(position - self.start) / HOP]
    }
}

impl Saved for Trail {
    fn save(&self) -> Result<State> {
        let values: Vec<f64> = self.sums.iter().flatten().copied().collect();
        State::new().with_f64("sums", &[self.sums.len(), WIDTH + 1], &values).with_value("start", &self.start)
    }

    fn load(state: &State) -> Result<Self> {
        let (dims, values) = state.f64("sums")?;
        ensure("sums", matches!(dims, &[count, width] if count > 0 && width == WIDTH + 1))?;
        Ok(Self { start: state.value("start")?, sums: values.as_chunks().0.iter().copied().collect() })
    }
}
