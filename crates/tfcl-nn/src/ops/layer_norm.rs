//! Layer normalisation.

use candle_core::D::Minus1;
use tfcl_core::Result;

use super::{Backward, Flow, Inputs, Kernel, apply, portable};
use crate::Value;
use crate::kernels::layer_norm::LayerNorm;
use crate::kernels::{Buffer, elementwise};

impl Value {
    /// Brings the last axis to mean 0 and variance 1, with `epsilon` added to the variance, then scales and shifts it.
    pub fn layer_norm(&self, gain: &Value, bias: &Value, epsilon: f32) -> Result<Value> {
        gain.expect("a norm's gain", &[self.width()])?;
        bias.expect("a norm's bias", &[self.width()])?;
        apply(LayerNorm { epsilon }, vec![self.clone(), gain.clone(), bias.clone()], self.dims())
    }
}

portable!(LayerNorm, |self, inputs| {
    let centred = inputs[0].broadcast_sub(&inputs[0].mean_keepdim(Minus1)?)?;
    let deviation = (centred.sqr()?.mean_keepdim(Minus1)? + f64::from(self.epsilon))?.sqrt()?;
    centred.broadcast_div(&deviation)?.broadcast_mul(&inputs[1])?.broadcast_add(&inputs[2])
});

impl Kernel for LayerNorm {
    fn forward(&self, inputs: &Inputs) -> Buffer {
        LayerNorm::forward(*self, inputs.at(0), inputs.at(1), inputs.at(2))
    }

    fn backward(&self, pass: &Backward) -> Vec<Flow> {
        let (x, gain, dy) = (pass.inputs.at(0), pass.inputs.at(1), pass.gradient);
        vec![
            pass.flow(0, || self.input_gradient(x, gain, dy)),
            pass.flow(1, || self.gain_gradient(x, gain.len(), dy)),
            pass.flow(2, || elementwise::column_sums(dy, gain.len())),
        ]
    }
}
