//! Activations, weighted sums, distances, Adam's update and noise on a GPU.

use candle_core::{Device, Result, Tensor};
use rand::RngExt;
use tfcl_core::Seed;

use super::{Activate, Gate, Mix, SquaredDistances};
use crate::Activation;
use crate::kernels::elementwise::AdamStep;
use crate::kernels::gpu::{Launch, pieces, runs_on, sum};
use crate::ops::{OnDevice, Reverse};

pub(super) fn gate(values: &Tensor, at: &Tensor, activation: Activation) -> Result<Tensor> {
    Launch::of(&[values, at]).activation(activation).fill("gate", at.elem_count())
}

fn mix(x: &Tensor, y: &Tensor, weights: &[(f32, f32)]) -> Result<Tensor> {
    let flat: Vec<_> = weights.iter().flat_map(|&(p, q)| [p, q]).collect();
    let each = (weights.len() > 1).then(|| Tensor::new(&flat[..], x.device())).transpose()?;
    let launch = Launch::of(&[x, y]).input(2, each.as_ref()).numbers(&[x.elem_count() / weights.len()]);
    launch.floats(&flat[..2]).fill("mix", x.elem_count())
}

impl OnDevice for Activate {
    fn forward(&self, inputs: &[Tensor]) -> Result<Tensor> {
        Launch::of(&[&inputs[0]]).activation(self.0).fill("activate", inputs[0].elem_count())
    }

    fn backward(&self, pass: &Reverse, _: usize) -> Result<Tensor> {
        gate(&pass.gradient, &pass.inputs[0], self.0)
    }
}

impl OnDevice for Gate {
    fn forward(&self, inputs: &[Tensor]) -> Result<Tensor> {
        gate(&inputs[0], &inputs[1], Activation::Leaky(self.0))
    }

    fn backward(&self, pass: &Reverse, _: usize) -> Result<Tensor> {
        gate(&pass.gradient, &pass.inputs[1], Activation::Leaky(self.0))
    }
}

impl OnDevice for Mix {
    fn forward(&self, inputs: &[Tensor]) -> Result<Tensor> {
        mix(&inputs[0], &inputs[1], &self.0)
    }

    fn backward(&self, pass: &Reverse, input: usize) -> Result<Tensor> {
        let weights: Vec<_> = self.weights(input).map(|weight| (weight, 0.0)).collect();
        if weights == [(1.0, 0.0)] { Ok(pass.gradient.clone()) } else { mix(&pass.gradient, &pass.gradient, &weights) }
    }
}

impl OnDevice for SquaredDistances {
    fn forward(&self, inputs: &[Tensor]) -> Result<Tensor> {
        let length = inputs[0].elem_count() / self.0;
        let launch = Launch::of(&[&inputs[0], &inputs[1]]).numbers(&[length, pieces(length)]);
        sum(&launch.fill("squared_pieces", self.0 * pieces(length))?, pieces(length), 1)
    }

    fn backward(&self, pass: &Reverse, input: usize) -> Result<Tensor> {
        let (own, other) = (&pass.inputs[input], &pass.inputs[1 - input]);
        Launch::of(&[own, other, &pass.gradient])
            .numbers(&[own.elem_count() / self.0])
            .fill("distance_gradient", own.elem_count())
    }
}

/// From the weights, both moments and the gradient to the new weights and moments, if the kernel runs where they are.
pub fn adam(arrays: &[Tensor; 4], AdamStep { shares, rate, epsilon }: AdamStep) -> Option<Result<[Tensor; 3]>> {
    let (launch, length) =
        (Launch::of(&arrays.each_ref()).floats(&[shares.0, shares.1, rate, epsilon]), arrays[0].elem_count());
    arrays
        .iter()
        .all(|array| runs_on(array) && array.elem_count() == length)
        .then(|| launch.run("adam", length, [length; 3]))
}

/// Standard normal noise that is made on `device`, if the kernel runs there.
pub fn noise(device: &Device, length: usize, seed: Seed) -> Option<Result<Tensor>> {
    let key = seed.rng().random::<[u32; 2]>().map(|half| half as usize);
    (length > 0 && (device.is_cuda() || cfg!(test))).then(|| Launch::on(device).numbers(&key).fill("noise", length))
}
