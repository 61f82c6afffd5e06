//! Activations, weighted sums and squared distances.

use candle_core::Tensor;
use tfcl_core::{Error, Result};

use super::{Backward, Flow, Inputs, Kernel, apply, portable};
use crate::kernels::{Buffer, activation, elementwise};
use crate::{Activation, Value};

impl Value {
    /// Applies `activation` to each number.
    pub fn activate(&self, activation: Activation) -> Result<Value> {
        apply(Activate(activation), vec![self.clone()], self.dims())
    }

    /// Multiplies by `slope` wherever `by` is not positive: a leaky ReLU's backward pass, as a step of a forward one.
    /// No gradient flows to `by`.
    pub fn gate(&self, by: &Value, slope: f32) -> Result<Value> {
        by.expect("a gate", self.dims())?;
        apply(Gate(slope), vec![self.clone(), by.detach()], self.dims())
    }

    /// The sum of two values of one shape.
    pub fn add(&self, other: &Value) -> Result<Value> {
        self.mix(other, &[(1.0, 1.0)])
    }

    /// `p * self + q * other`, with one pair of `weights` for everything, or one for each index of the first axis.
    pub fn mix(&self, other: &Value, weights: &[(f32, f32)]) -> Result<Value> {
        other.expect("the second term of a sum", self.dims())?;
        if weights.len() != 1 && weights.len() != self.rows() {
            return Err(Error::input(format!("{} weights do not fit shape {:?}", weights.len(), self.dims())));
        }
        apply(Mix(weights.to_vec()), vec![self.clone(), other.clone()], self.dims())
    }

    /// The squared Euclidean distance to `other`, for each index of the first axis.
    pub fn squared_distances(&self, other: &Value) -> Result<Value> {
        other.expect("the other end of a distance", self.dims())?;
        apply(SquaredDistances(self.rows()), vec![self.clone(), other.clone()], &[self.rows()])
    }
}

/// 1 where `x` is positive and `slope` elsewhere, as a constant.
fn leaky_slopes(x: &Tensor, slope: f32) -> candle_core::Result<Tensor> {
    x.detach().gt(0.0)?.to_dtype(x.dtype())?.affine(1.0 - f64::from(slope), slope.into())
}

pub(super) fn activate(x: &Tensor, activation: Activation) -> candle_core::Result<Tensor> {
    match activation {
        Activation::Identity => Ok(x.clone()),
        Activation::Leaky(slope) => x * leaky_slopes(x, slope)?,
        // Through tanh, as candle's own SiLU has a gradient of NaN below -88.
        Activation::Silu => x * (x * 0.5)?.tanh()?.affine(0.5, 0.5)?,
        Activation::Gelu => x * (x * std::f64::consts::FRAC_1_SQRT_2)?.erf()?.affine(0.5, 0.5)?,
        Activation::Tanh => x.tanh(),
        Activation::Clip => x.clamp(-1.0, 1.0),
    }
}

pub(super) struct Activate(pub Activation);

portable!(Activate, |self, inputs| activate(&inputs[0], self.0));

impl Kernel for Activate {
    fn forward(&self, inputs: &Inputs) -> Buffer {
        activation::activate(inputs.at(0), self.0)
    }

    fn backward(&self, pass: &Backward) -> Vec<Flow> {
        vec![Flow::New(activation::gate(pass.gradient, pass.inputs.at(0), self.0))]
    }
}

pub(super) struct Gate(pub f32);

portable!(Gate, |self, inputs| &inputs[0] * leaky_slopes(&inputs[1], self.0)?);

impl Kernel for Gate {
    fn forward(&self, inputs: &Inputs) -> Buffer {
        activation::gate(inputs.at(0), inputs.at(1), Activation::Leaky(self.0))
    }

    fn backward(&self, pass: &Backward) -> Vec<Flow> {
        vec![Flow::New(activation::gate(pass.gradient, pass.inputs.at(1), Activation::Leaky(self.0))), Flow::Skip]
    }
}

pub(super) struct Mix(pub Vec<(f32, f32)>);

impl Mix {
    pub fn weights(&self, term: usize) -> impl Iterator<Item = f32> {
        self.0.iter().map(move |&(p, q)| [p, q][term])
    }
}

portable!(Mix, |self, inputs| {
    let term = |i: usize| {
        let x = &inputs[i];
        let weights = Tensor::from_iter(self.weights(i), x.device())?.to_dtype(x.dtype())?.unsqueeze(1)?;
        x.reshape((self.0.len(), ()))?.broadcast_mul(&weights)?.reshape(x.shape())
    };
    term(0)? + term(1)?
});

impl Kernel for Mix {
    fn forward(&self, inputs: &Inputs) -> Buffer {
        elementwise::mix(inputs.at(0), inputs.at(1), &self.0)
    }

    fn backward(&self, pass: &Backward) -> Vec<Flow> {
        let flow = |term: usize| {
            let weights: Vec<_> = self.weights(term).map(|weight| (weight, 0.0)).collect();
            if weights == [(1.0, 0.0)] {
                return Flow::Same;
            }
            pass.flow(term, || elementwise::mix(pass.gradient, pass.gradient, &weights))
        };
        vec![flow(0), flow(1)]
    }
}

pub(super) struct SquaredDistances(pub usize);

portable!(SquaredDistances, |self, inputs| (&inputs[0] - &inputs[1])?.sqr()?.reshape((self.0, ()))?.sum(1));

impl Kernel for SquaredDistances {
    fn forward(&self, inputs: &Inputs) -> Buffer {
        elementwise::squared_distances(inputs.at(0), inputs.at(1), self.0)
    }

    fn backward(&self, pass: &Backward) -> Vec<Flow> {
        let weights: Vec<_> = pass.gradient.iter().map(|g| (2.0 * g, -2.0 * g)).collect();
        let flow =
            |own: usize| pass.flow(own, || elementwise::mix(pass.inputs.at(own), pass.inputs.at(1 - own), &weights));
        vec![flow(0), flow(1)]
    }
}
