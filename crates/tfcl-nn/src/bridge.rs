//! This crate's operations as custom operations of a candle graph.

use std::sync::Mutex;

use candle_core::{CpuStorage, CustomOp3, Layout, Shape, Tensor};
use tfcl_core::Result;

use crate::{Backend, Value};

/// Runs `code` on the CPU kernels as one differentiable operation on three `f32` candle tensors.
///
/// ```
/// use tfcl_nn::candle::{DType, Device, Tensor, Var};
/// use tfcl_nn::{ConvSpec, Fused, custom_op};
///
/// let images = Tensor::ones((2, 8, 8, 3), DType::F32, &Device::Cpu)?;
/// let filter = Var::ones((3, 3, 3, 16), DType::F32, &Device::Cpu)?;
/// let bias = Var::zeros(16, DType::F32, &Device::Cpu)?;
/// let y = custom_op([&images, &filter, &bias], |[x, filter, bias]| {
///     x.conv(filter, ConvSpec::new(2, 1), Fused { bias: Some(bias), ..Fused::default() })
/// })?;
/// let gradients = y.sum_all()?.backward()?;
/// assert_eq!(gradients.get(&bias).unwrap().to_vec1::<f32>()?, [32.0; 16]);
/// # Ok::<(), tfcl_core::Error>(())
/// ```
pub fn custom_op(inputs: [&Tensor; 3], code: impl FnOnce(&[Value; 3]) -> Result<Value>) -> Result<Tensor> {
    let [a, b, c] = inputs.map(|tensor| -> Result<Value> {
        let value = to_value(tensor)?;
        Ok(if tensor.track_op() { value.variable() } else { value })
    });
    let values = [a?, b?, c?];
    let output = code(&values)?;
    let result = Mutex::new(output.to_vec()?);
    Ok(inputs[0].apply_op3(inputs[1], inputs[2], Recorded { inputs: values, output, result })?)
}

fn to_value(tensor: &Tensor) -> Result<Value> {
    Backend::Cpu.value(tensor.dims(), &tensor.flatten_all()?.to_vec1()?)
}

/// A computation that has already run.
struct Recorded {
    inputs: [Value; 3],
    output: Value,
    result: Mutex<Vec<f32>>,
}

impl Recorded {
    fn gradients(&self, gradient: &Tensor) -> Result<[Option<Tensor>; 3]> {
        let found = self.output.clone().backward_from(to_value(gradient)?)?;
        // candle insists on a gradient for everything that it tracks.
        let [a, b, c] = self.inputs.each_ref().map(|input| -> Result<_> {
            match found.of(input) {
                Some(gradient) => gradient.tensor().map(Some),
                None if input.is_tracked() => Ok(Some(input.tensor()?.zeros_like()?)),
                None => Ok(None),
            }
        });
        Ok([a?, b?, c?])
    }
}

impl CustomOp3 for Recorded {
    fn name(&self) -> &'static str {
        "tfcl"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> candle_core::Result<(CpuStorage, Shape)> {
        let mut result = self.result.lock().map_err(candle_core::Error::msg)?;
        Ok((CpuStorage::F32(std::mem::take(&mut result)), self.output.dims().into()))
    }

    fn bwd(
        &self,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        gradient: &Tensor,
    ) -> candle_core::Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        self.gradients(gradient).map(Into::into).map_err(candle_core::Error::msg)
    }
}
