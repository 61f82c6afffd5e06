//! Normalisation of each row on its own, as a transformer has it.

use super::elementwise::{column_sums, reduce};
use super::{Buffer, parallel};

#[derive(Clone, Copy, Debug)]
pub struct LayerNorm {
    pub epsilon: f32,
}

#[inline(always)]
fn mean_of(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    reduce(a, b, 0.0, term, |sum, term| sum + term) / a.len() as f32
}

impl LayerNorm {
    /// A buffer like `x` that `task(start, mean, inverse deviation, row)` fills row by row.
    #[inline(always)]
    fn rows(self, x: &[f32], width: usize, task: impl Fn(usize, f32, f32, &mut [f32]) + Sync) -> Buffer {
        parallel::fill(x.len(), width, |first, rows| {
            vectorised!(for (start, row) in (first..).step_by(width).zip(rows.chunks_exact_mut(width)) {
                let x = &x[start..][..width];
                let mean = mean_of(x, x, |x, _| x);
                task(start, mean, (mean_of(x, x, |x, _| (x - mean) * (x - mean)) + self.epsilon).sqrt().recip(), row);
            });
        })
    }

    pub fn forward(self, x: &[f32], gain: &[f32], bias: &[f32]) -> Buffer {
        self.rows(x, gain.len(), |start, mean, scale, row| {
            for ((y, x), (gain, bias)) in row.iter_mut().zip(&x[start..]).zip(gain.iter().zip(bias)) {
                *y = (x - mean) * scale * gain + bias;
            }
        })
    }

    pub fn input_gradient(self, x: &[f32], gain: &[f32], dy: &[f32]) -> Buffer {
        self.rows(x, gain.len(), |start, mean, scale, row| {
            row.iter_mut().zip(&dy[start..]).zip(gain).for_each(|((dx, dy), gain)| *dx = dy * gain * scale);
            let x = &x[start..][..row.len()];
            let (constant, linear) = (mean_of(row, x, |dx, _| dx), mean_of(row, x, |dx, x| dx * (x - mean)));
            row.iter_mut().zip(x).for_each(|(dx, x)| *dx -= constant + (x - mean) * linear * scale * scale);
        })
    }

    pub fn gain_gradient(self, x: &[f32], width: usize, dy: &[f32]) -> Buffer {
        let terms = self.rows(x, width, |start, mean, scale, row| {
            row.iter_mut()
                .zip(&x[start..])
                .zip(&dy[start..])
                .for_each(|((term, x), dy)| *term = (x - mean) * scale * dy);
        });
        column_sums(&terms, width)
    }
}
