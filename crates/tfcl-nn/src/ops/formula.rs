//! Any candle code as one operation.

use candle_core::Tensor;
use tfcl_core::{Error, Result};

use super::{Kernel, Op, apply};
use crate::Value;

struct Formula<F>(F);

impl<F: Fn(&[Tensor]) -> candle_core::Result<Tensor> + Send + Sync + 'static> Op for Formula<F> {
    fn portable(&self, inputs: &[Tensor]) -> candle_core::Result<Tensor> {
        self.0(inputs)
    }

    fn kernel(&self) -> Option<&dyn Kernel> {
        None
    }
}

/// Applies candle code to `inputs`, and lets candle differentiate it. It suits small arrays, such as a loss's terms.
///
/// The code runs again in the backward pass, so it must give the same result twice. It must also avoid the operations
/// whose gradients candle lacks or gets wrong: `max_pool2d`, `upsample_nearest2d`, and the fused norms and softmax.
pub fn formula<const N: usize>(
    inputs: [&Value; N],
    code: impl Fn([&Tensor; N]) -> candle_core::Result<Tensor> + Send + Sync + 'static,
) -> Result<Value> {
    if N == 0 {
        return Err(Error::input("a formula needs at least one input"));
    }
    let op = Formula(move |tensors: &[Tensor]| code(std::array::from_fn(|i| &tensors[i])));
    apply(op, inputs.map(Value::clone).to_vec(), &[])
}

impl Value {
    /// The mean of all its numbers.
    pub fn mean(&self) -> Result<Value> {
        formula([self], |[x]| x.mean_all())
    }
}
