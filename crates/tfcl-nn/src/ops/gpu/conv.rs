//! Convolutions through cuDNN, and linear maps through cuBLAS.

use candle_core::{Result, Tensor};

use super::elementwise::gate;
use super::{Convolution, swap_axes};
use crate::Activation;
use crate::kernels::conv::Geometry;
use crate::kernels::gpu::{Launch, Pass, sum};
use crate::ops::{OnDevice, Reverse};

/// `x` through `g`, which may be transposed.
fn convolve(g: Geometry, x: &Tensor, filter: &Tensor) -> Result<Tensor> {
    let plain = if g.transposed { g.adjoint() } else { g };
    let filter = filter.reshape(((), plain.output.channels))?;
    if g.is_pointwise() {
        return x.reshape(((), g.input.channels))?.matmul(&if g.transposed { filter.t()? } else { filter });
    }
    let filter = swap_axes(&filter, [filter.dim(0)?, plain.output.channels, 1])?;
    if g.transposed { Pass::Input } else { Pass::Output }.run(&plain, x, &filter)
}

fn filter_gradient(g: Geometry, x: &Tensor, dy: &Tensor) -> Result<Tensor> {
    if g.transposed {
        return filter_gradient(g.adjoint(), dy, x);
    }
    if g.is_pointwise() {
        return x.reshape(((), g.input.channels))?.t()?.matmul(&dy.reshape(((), g.output.channels))?);
    }
    swap_axes(&Pass::Filter.run(&g, x, dy)?, [g.output.channels, g.taps() * g.input.channels, 1])
}

impl OnDevice for Convolution {
    fn forward(&self, inputs: &[Tensor]) -> Result<Tensor> {
        let product = convolve(self.geometry, &inputs[0], &inputs[1])?;
        if inputs.len() == 2 && self.leaky.is_none() {
            return Ok(product);
        }
        let [bias, residual] = [self.bias, self.residual].map(|place| place.map(|place| &inputs[place]));
        let launch =
            Launch::of(&[&product]).input(1, bias).input(2, residual).numbers(&[self.geometry.output.channels]);
        launch
            .activation(self.leaky.map_or(Activation::Identity, Activation::Leaky))
            .fill("activate", product.elem_count())
    }

    fn backward(&self, pass: &Reverse, input: usize) -> Result<Tensor> {
        let gated = || match self.leaky {
            Some(slope) => gate(&pass.gradient, &pass.output, Activation::Leaky(slope)),
            None => Ok(pass.gradient.clone()),
        };
        let (g, dy) = (self.geometry, pass.shared(|| Ok(vec![gated()?]))?.swap_remove(0));
        match input {
            0 => convolve(g.adjoint(), &dy, &pass.inputs[1]),
            1 => filter_gradient(g, &pass.inputs[0], &dy),
            _ if self.bias == Some(input) => sum(&dy, dy.elem_count() / g.output.channels, g.output.channels),
            _ => Ok(dy),
        }
    }
}
