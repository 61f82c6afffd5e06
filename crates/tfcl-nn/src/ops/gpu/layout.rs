//! Moving, pooling and upsampling on a GPU.

use candle_core::{Result, Tensor};

use super::{Concat, Narrow, Pool, SwapAxes, Upsample, swap_axes};
use crate::kernels::gpu::Launch;
use crate::kernels::resample::Window;
use crate::ops::{OnDevice, Op, Reverse};

/// Gives each of the `rows` rows of `x` another `length`, with its column `from` at `to`. What is new is 0.
fn shift_columns(x: &Tensor, rows: usize, length: usize, [from, to]: [usize; 2]) -> Result<Tensor> {
    Launch::of(&[x]).numbers(&[x.elem_count() / rows, length, from, to]).fill("shift_columns", rows * length)
}

impl OnDevice for Concat {
    fn forward(&self, inputs: &[Tensor]) -> Result<Tensor> {
        self.portable(inputs)
    }

    fn backward(&self, pass: &Reverse, input: usize) -> Result<Tensor> {
        let start = pass.inputs[..input].iter().map(Tensor::elem_count).sum::<usize>() / self.rows;
        shift_columns(&pass.gradient, self.rows, pass.inputs[input].elem_count() / self.rows, [start, 0])
    }
}

impl OnDevice for Narrow {
    fn forward(&self, inputs: &[Tensor]) -> Result<Tensor> {
        shift_columns(&inputs[0], self.rows, self.length * self.inner, [self.start * self.inner, 0])
    }

    fn backward(&self, pass: &Reverse, _: usize) -> Result<Tensor> {
        shift_columns(&pass.gradient, self.rows, pass.inputs[0].elem_count() / self.rows, [0, self.start * self.inner])
    }
}

impl OnDevice for SwapAxes {
    fn forward(&self, inputs: &[Tensor]) -> Result<Tensor> {
        swap_axes(&inputs[0], self.0)
    }

    fn backward(&self, pass: &Reverse, _: usize) -> Result<Tensor> {
        swap_axes(&pass.gradient, [self.0[1], self.0[0], self.0[2]])
    }
}

impl Pool {
    fn launch(&self, inputs: &[&Tensor]) -> Launch {
        let (Window { input, size, stride, pad }, output) = (self.window, self.window.output());
        Launch::of(inputs).numbers(&[
            input[1],
            input[2],
            input[3],
            output[1],
            output[2],
            size,
            stride,
            pad,
            self.mean.into(),
        ])
    }
}

impl OnDevice for Pool {
    fn forward(&self, inputs: &[Tensor]) -> Result<Tensor> {
        self.launch(&[&inputs[0]]).fill("pool", self.window.output().iter().product())
    }

    fn backward(&self, pass: &Reverse, _: usize) -> Result<Tensor> {
        self.launch(&[&pass.inputs[0], &pass.gradient]).fill("pool_gradient", pass.inputs[0].elem_count())
    }
}

impl OnDevice for Upsample {
    fn forward(&self, inputs: &[Tensor]) -> Result<Tensor> {
        Launch::of(&[&inputs[0]])
            .input(1, inputs.get(1))
            .numbers(&self.0[2..])
            .fill("upsample", 4 * inputs[0].elem_count())
    }

    fn backward(&self, pass: &Reverse, input: usize) -> Result<Tensor> {
        match input {
            0 => Launch::of(&[&pass.gradient])
                .numbers(&self.0[2..])
                .fill("upsample_gradient", pass.inputs[0].elem_count()),
            _ => Ok(pass.gradient.clone()),
        }
    }
}
