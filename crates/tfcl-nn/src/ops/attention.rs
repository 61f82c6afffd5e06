//! Multi-head self-attention.

use tfcl_core::{Error, Result};

use super::{Backward, Flow, Inputs, Kernel, apply, portable};
use crate::Value;
use crate::kernels::Buffer;
use crate::kernels::attention::Heads;

impl Value {
    /// Scaled dot-product attention within each item of the first axis. The last axis holds the queries of all heads,
    /// then their keys, then their values; the axes between are the tokens. The result has a third of the last axis.
    pub fn attention(&self, heads: usize) -> Result<Value> {
        if self.dims().len() < 3 || heads == 0 || !self.width().is_multiple_of(3 * heads) {
            return Err(Error::input(format!("{:?} is not (batch, tokens, 3 x {heads} x width)", self.dims())));
        }
        let (batch, width) = (self.rows(), self.width() / (3 * heads));
        let op = Heads { batch, tokens: self.size() / (batch * self.width()), heads, width };
        apply(op, vec![self.clone()], &self.resized(self.dims().len() - 1, heads * width)?)
    }
}

portable!(Heads, |self, inputs| {
    let Heads { batch, tokens, heads, width } = *self;
    let parts = inputs[0].reshape((batch, tokens, 3, heads, width))?.permute((2, 0, 3, 1, 4))?;
    let part = |i: usize| parts.get(i)?.contiguous();
    let scores = (part(0)?.matmul(&part(1)?.t()?)? / (width as f64).sqrt())?;
    let weights = scores.broadcast_sub(&scores.detach().max_keepdim(3)?)?.exp()?;
    let mixed = weights.broadcast_div(&weights.sum_keepdim(3)?)?.matmul(&part(2)?)?;
    let (_, leading) = inputs[0].dims().split_last().unwrap_or((&0, &[]));
    mixed.transpose(1, 2)?.reshape([leading, &[heads * width]].concat())
});

impl Kernel for Heads {
    fn forward(&self, inputs: &Inputs) -> Buffer {
        Heads::forward(self, inputs.at(0))
    }

    fn backward(&self, pass: &Backward) -> Vec<Flow> {
        vec![Flow::New(Heads::backward(self, pass.inputs.at(0), pass.gradient))]
    }
}
