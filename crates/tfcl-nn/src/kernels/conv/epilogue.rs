//! What is done to a convolution's output while it is still in cache.

use crate::kernels::elementwise::{add_rows, period};

/// Adds a bias and a residual, then applies a leaky ReLU.
#[derive(Default)]
pub struct Epilogue<'a> {
    /// Repeated to a length that vectorises.
    bias: Vec<f32>,
    residual: Option<&'a [f32]>,
    slope: Option<f32>,
}

impl<'a> Epilogue<'a> {
    pub fn new(bias: Option<&[f32]>, residual: Option<&'a [f32]>, slope: Option<f32>) -> Self {
        Self { bias: bias.map_or_else(Vec::new, |bias| bias.repeat(period(bias.len()) / bias.len())), residual, slope }
    }

    /// Applies it to whole pixels that start at `start` of the output.
    pub fn apply(&self, start: usize, values: &mut [f32]) {
        let size = if self.bias.is_empty() { 1024 } else { self.bias.len() };
        vectorised!(for (index, line) in values.chunks_mut(size).enumerate() {
            for (value, bias) in line.iter_mut().zip(&self.bias) {
                *value += bias;
            }
            if let Some(residual) = self.residual {
                add_rows(&residual[start + index * size..][..line.len()], line);
            }
            if let Some(slope) = self.slope {
                for value in line {
                    // As an `if`, this compiles to a masked store, which is slow on AMD's processors.
                    *value = value.max(*value * slope);
                }
            }
        });
    }
}
