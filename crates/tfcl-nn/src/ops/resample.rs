//! Pooling and upsampling of (batch, height, width, channels) images.

use candle_core::Tensor;
use tfcl_core::{Error, Result};

use super::conv::patches;
use super::{Backward, Flow, Inputs, Kernel, apply, portable};
use crate::Value;
use crate::kernels::Buffer;
use crate::kernels::conv::Geometry;
use crate::kernels::resample::{self, Window};

impl Value {
    /// The mean over each `size` x `size` window. Padding is not counted.
    pub fn mean_pool(&self, size: usize, stride: usize, pad: usize) -> Result<Value> {
        self.pool(size, stride, pad, true)
    }

    /// The maximum over each `size` x `size` window.
    pub fn max_pool(&self, size: usize, stride: usize, pad: usize) -> Result<Value> {
        self.pool(size, stride, pad, false)
    }

    fn pool(&self, size: usize, stride: usize, pad: usize, mean: bool) -> Result<Value> {
        let input: [usize; 4] = self.shape("pooling")?;
        if stride == 0 || pad >= size || input[1].min(input[2]) + 2 * pad < size {
            return Err(Error::input(format!("no window of {size}, stride {stride}, padding {pad} fits {input:?}")));
        }
        let window = Window { input, size, stride, pad };
        apply(Pool { window, mean }, vec![self.clone()], &window.output())
    }

    /// Repeats each pixel 2 x 2 times, and adds `skip`.
    pub fn upsample(&self, skip: Option<&Value>) -> Result<Value> {
        let input @ [batch, height, width, channels] = self.shape("upsampling")?;
        let dims = [batch, 2 * height, 2 * width, channels];
        skip.map(|skip| skip.expect("a skip connection", &dims)).transpose()?;
        apply(Upsample(input), std::iter::once(self).chain(skip).cloned().collect(), &dims)
    }
}

pub(super) struct Pool {
    pub window: Window,
    pub mean: bool,
}

portable!(Pool, |self, inputs| {
    let Window { input, size, stride, pad } = self.window;
    let geometry = Geometry::new(input, input[3], [size; 2], stride, [pad; 2]);
    let windows = |x: &Tensor| patches(x, &geometry)?.reshape(((), size * size, input[3]));
    let (values, inside) = (windows(&inputs[0])?, windows(&inputs[0].ones_like()?)?);
    let pooled = if self.mean {
        (values.sum(1)? / inside.sum(1)?)?
    } else {
        let best = (values.detach() + inside.affine(1e30, -1e30)?)?.argmax_keepdim(1)?;
        values.gather(&best, 1)?
    };
    pooled.reshape(&self.window.output())
});

impl Kernel for Pool {
    fn forward(&self, inputs: &Inputs) -> Buffer {
        resample::pool(inputs.at(0), self.window, self.mean)
    }

    fn backward(&self, pass: &Backward) -> Vec<Flow> {
        vec![Flow::New(resample::pool_backward(pass.inputs.at(0), pass.gradient, self.window, self.mean))]
    }
}

pub(super) struct Upsample(pub [usize; 4]);

portable!(Upsample, |self, inputs| {
    let [batch, height, width, channels] = self.0;
    let repeated = inputs[0].reshape((batch * height, 1, width, 1, channels))?;
    let repeated = repeated.broadcast_as((batch * height, 2, width, 2, channels))?;
    inputs[1..].iter().try_fold(repeated.reshape((batch, 2 * height, 2 * width, channels))?, |sum, skip| sum + skip)
});

impl Kernel for Upsample {
    fn forward(&self, inputs: &Inputs) -> Buffer {
        resample::upsample(inputs.at(0), self.0[2], self.0[3], inputs.maybe((inputs.0.len() > 1).then_some(1)))
    }

    fn backward(&self, pass: &Backward) -> Vec<Flow> {
        vec![pass.flow(0, || resample::upsample_backward(pass.gradient, self.0[2], self.0[3])), Flow::Same]
    }
}
