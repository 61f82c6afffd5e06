//! Operations that only move numbers.

use candle_core::Tensor;
use tfcl_core::{Error, Result};

use super::{Backward, Flow, Inputs, Kernel, apply, portable};
use crate::Value;
use crate::kernels::{Buffer, layout};

impl Value {
    /// Joins `parts` along `axis`. Their other axes must agree.
    pub fn concat(parts: &[&Value], axis: usize) -> Result<Value> {
        let first = parts.first().ok_or_else(|| Error::input("there is nothing to join"))?;
        let mut length = 0;
        for part in parts {
            let own = part.length_of(axis)?;
            part.expect("a part to join", &first.resized(axis, own)?)?;
            length += own;
        }
        let op = Concat { axis, rows: first.dims()[..axis].iter().product() };
        apply(op, parts.iter().map(|&part| part.clone()).collect(), &first.resized(axis, length)?)
    }

    /// The `length` indices from `start` along `axis`.
    pub fn narrow(&self, axis: usize, start: usize, length: usize) -> Result<Value> {
        if length == 0 || start + length > self.length_of(axis)? {
            return Err(Error::input(format!("axis {axis} of {:?} has no {length} indices from {start}", self.dims())));
        }
        let (rows, inner) = (self.dims()[..axis].iter().product(), self.dims()[axis + 1..].iter().product());
        apply(Narrow { axis, start, length, rows, inner }, vec![self.clone()], &self.resized(axis, length)?)
    }

    /// Turns each `size` x `size` patch of an image into one pixel with `size`² times the channels.
    pub fn fold_patches(&self, size: usize) -> Result<Value> {
        let [batch, height, width, channels] = self.shape("folding patches")?;
        if size == 0 || !height.is_multiple_of(size) || !width.is_multiple_of(size) {
            return Err(Error::input(format!("{height} x {width} pixels do not divide into patches of {size}")));
        }
        let dims = [batch, height / size, width / size, size * size * channels];
        apply(SwapAxes([size, width / size, size * channels], dims), vec![self.clone()], &dims)
    }

    /// The inverse of [`Value::fold_patches`].
    pub fn unfold_patches(&self, size: usize) -> Result<Value> {
        let [batch, height, width, channels] = self.shape("unfolding patches")?;
        if size == 0 || !channels.is_multiple_of(size * size) {
            return Err(Error::input(format!("{channels} channels do not unfold into patches of {size}")));
        }
        let dims = [batch, height * size, width * size, channels / (size * size)];
        apply(SwapAxes([width, size, channels / size], dims), vec![self.clone()], &dims)
    }

    fn length_of(&self, axis: usize) -> Result<usize> {
        self.dims().get(axis).copied().ok_or_else(|| Error::input(format!("{:?} has no axis {axis}", self.dims())))
    }

    /// Its shape with another `length` along `axis`.
    pub(crate) fn resized(&self, axis: usize, length: usize) -> Result<Vec<usize>> {
        self.length_of(axis)?;
        let mut dims = self.dims().to_vec();
        dims[axis] = length;
        Ok(dims)
    }
}

pub(super) struct Concat {
    pub axis: usize,
    pub rows: usize,
}

portable!(Concat, |self, inputs| Tensor::cat(inputs, self.axis)?.contiguous());

impl Kernel for Concat {
    fn forward(&self, inputs: &Inputs) -> Buffer {
        layout::concat(&(0..inputs.0.len()).map(|i| inputs.at(i)).collect::<Vec<_>>(), self.rows)
    }

    fn backward(&self, pass: &Backward) -> Vec<Flow> {
        let mut end = 0;
        let flow = |(i, part): (usize, &Value)| {
            let width = part.size() / self.rows;
            end += width;
            pass.flow(i, || layout::columns(pass.gradient, self.rows, end - width, width))
        };
        pass.inputs.0.iter().enumerate().map(flow).collect()
    }
}

pub(super) struct Narrow {
    pub axis: usize,
    pub start: usize,
    pub length: usize,
    pub rows: usize,
    pub inner: usize,
}

portable!(Narrow, |self, inputs| inputs[0].narrow(self.axis, self.start, self.length)?.contiguous());

impl Kernel for Narrow {
    fn forward(&self, inputs: &Inputs) -> Buffer {
        layout::columns(inputs.at(0), self.rows, self.start * self.inner, self.length * self.inner)
    }

    fn backward(&self, pass: &Backward) -> Vec<Flow> {
        let before = self.rows * self.start * self.inner;
        let after = pass.inputs.at(0).len() - before - pass.gradient.len();
        vec![Flow::New(layout::concat(&[&Buffer::zeros(before), pass.gradient, &Buffer::zeros(after)], self.rows))]
    }
}

/// The middle axes and the inner one, and the shape of the result.
pub(super) struct SwapAxes(pub [usize; 3], pub [usize; 4]);

portable!(SwapAxes, |self, inputs| {
    let [a, b, inner] = self.0;
    inputs[0].reshape(((), a, b, inner))?.transpose(1, 2)?.reshape(&self.1)
});

impl Kernel for SwapAxes {
    fn forward(&self, inputs: &Inputs) -> Buffer {
        layout::swap_axes(inputs.at(0), self.0)
    }

    fn backward(&self, pass: &Backward) -> Vec<Flow> {
        let [a, b, inner] = self.0;
        vec![Flow::New(layout::swap_axes(pass.gradient, [b, a, inner]))]
    }
}
