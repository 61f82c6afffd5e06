//! The differentiable operations. Each file checks shapes, and joins a CPU kernel to a portable definition.

mod attention;
pub mod conv;
mod elementwise;
pub mod formula;
#[cfg(any(feature = "cuda", all(test, unix)))]
pub mod gpu;
#[cfg(not(any(feature = "cuda", all(test, unix))))]
#[path = "ops/no_gpu.rs"]
pub mod gpu;
mod layer_norm;
mod layout;
pub mod norm;
mod resample;

use std::any::Any;
use std::cell::OnceCell;
use std::sync::Arc;

use candle_core::{Tensor, Var};
use tfcl_core::{Error, Result};

use crate::Value;
use crate::device::take_turn;
use crate::kernels::Buffer;
use crate::value::{Data, Origin};

/// The inputs of a CPU kernel.
pub struct Inputs<'a>(&'a [Value]);

impl<'a> Inputs<'a> {
    /// The numbers of input `index`.
    fn at(&self, index: usize) -> &'a [f32] {
        self.0[index].host().expect("kernels run only when every input is on the host")
    }

    /// The numbers of an optional input.
    fn maybe(&self, index: Option<usize>) -> Option<&'a [f32]> {
        index.map(|index| self.at(index))
    }
}

/// What a kernel's backward pass is given.
pub struct Backward<'a> {
    inputs: Inputs<'a>,
    output: &'a [f32],
    gradient: &'a [f32],
}

/// The gradient of one input.
pub enum Flow {
    /// The output's gradient as it is.
    Same,
    New(Buffer),
    /// None is wanted.
    Skip,
}

impl Backward<'_> {
    /// The gradient of input `index`, computed only if a variable went into that input.
    fn flow(&self, index: usize, compute: impl FnOnce() -> Buffer) -> Flow {
        if self.inputs.0[index].is_tracked() { Flow::New(compute()) } else { Flow::Skip }
    }
}

/// An operation whose inputs have been checked.
pub trait Op: Any + Send + Sync {
    /// The definition in candle's primitives. candle differentiates it.
    fn portable(&self, inputs: &[Tensor]) -> candle_core::Result<Tensor>;

    /// The CPU kernel, if there is one.
    fn kernel(&self) -> Option<&dyn Kernel>;
}

pub trait Kernel {
    fn forward(&self, inputs: &Inputs) -> Buffer;

    /// One flow per input.
    fn backward(&self, pass: &Backward) -> Vec<Flow>;
}

/// An operation's GPU kernels. Their results may have any shape with the right size.
pub trait OnDevice {
    fn forward(&self, inputs: &[Tensor]) -> candle_core::Result<Tensor>;

    /// The gradient of one input.
    fn backward(&self, pass: &Reverse, input: usize) -> candle_core::Result<Tensor>;
}

/// What a GPU kernel's backward pass is given.
#[cfg_attr(not(any(feature = "cuda", all(test, unix))), expect(dead_code))]
pub struct Reverse {
    inputs: Vec<Tensor>,
    output: Tensor,
    gradient: Tensor,
    shared: OnceCell<Vec<Tensor>>,
}

#[cfg(any(feature = "cuda", all(test, unix)))]
impl Reverse {
    /// What the gradients of several inputs have in common, computed for the first of them.
    fn shared(&self, compute: impl FnOnce() -> candle_core::Result<Vec<Tensor>>) -> candle_core::Result<Vec<Tensor>> {
        self.shared.get().cloned().map_or_else(|| compute().map(|new| self.shared.get_or_init(|| new).clone()), Ok)
    }
}

/// Implements [`Op`] for a type that is its own [`Kernel`], given its portable definition.
macro_rules! portable {
    ($type:ty, |$this:ident, $inputs:ident| $body:expr) => {
        impl $crate::ops::Op for $type {
            fn portable(&$this, $inputs: &[candle_core::Tensor]) -> candle_core::Result<candle_core::Tensor> {
                $body
            }

            fn kernel(&self) -> Option<&dyn $crate::ops::Kernel> {
                Some(self)
            }
        }
    };
}
use portable;

/// The kernel, if `inputs` are on the host and there is one.
fn kernel_for<'a>(op: &'a dyn Op, inputs: &[Value]) -> Result<Option<&'a dyn Kernel>> {
    match inputs.iter().filter(|input| input.host().is_some()).count() {
        0 => Ok(None),
        on_host if on_host == inputs.len() => Ok(op.kernel()),
        _ => Err(Error::input("the inputs of an operation must all be on one backend")),
    }
}

/// Runs `op`, whose result has shape `dims` if a kernel makes it, and records it if a variable went into `inputs`.
fn apply(op: impl Op + 'static, inputs: Vec<Value>, dims: &[usize]) -> Result<Value> {
    let output = match kernel_for(&op, &inputs)? {
        Some(kernel) => Value::constant(Data::Host(kernel.forward(&Inputs(&inputs))), dims),
        None => {
            let (_turn, tensors) = (take_turn(&inputs[0]), tensors(&inputs)?);
            match gpu::kernels_of(&op, &tensors) {
                Some(kernels) => Value::constant(Data::Tensor(kernels.forward(&tensors)?), dims),
                None => inputs[0].sibling(&op.portable(&tensors)?)?,
            }
        }
    };
    Ok(if inputs.iter().any(Value::is_tracked) { output.with_origin(Origin::Op(Box::new(op), inputs)) } else { output })
}

/// Takes the `gradient` of `output` back through `op` to each of its tracked inputs.
pub fn input_gradients(op: &dyn Op, inputs: &[Value], output: &Value, gradient: &Value) -> Result<Vec<(Value, Value)>> {
    let (Some(kernel), Some(output), Some(numbers)) = (kernel_for(op, inputs)?, output.host(), gradient.host()) else {
        return tensor_gradients(op, inputs, output, gradient);
    };
    let flows = kernel.backward(&Backward { inputs: Inputs(inputs), output, gradient: numbers });
    let wanted = inputs.iter().zip(flows).filter(|(input, _)| input.is_tracked());
    let gradients = wanted.filter_map(|(input, flow)| {
        let data = match flow {
            Flow::Same => gradient.0.data.clone(),
            Flow::New(buffer) => Arc::new(Data::Host(buffer)),
            Flow::Skip => return None,
        };
        Some((input.clone(), Value::new(data, input.dims(), Origin::Constant)))
    });
    Ok(gradients.collect())
}

fn tensors(values: &[Value]) -> Result<Vec<Tensor>> {
    values.iter().map(Value::tensor).collect()
}

/// [`input_gradients`] where no CPU kernel serves.
fn tensor_gradients(op: &dyn Op, inputs: &[Value], output: &Value, gradient: &Value) -> Result<Vec<(Value, Value)>> {
    let (_turn, tensors) = (take_turn(gradient), tensors(inputs)?);
    let Some(kernels) = gpu::kernels_of(op, &tensors) else { return portable_gradients(op, inputs, gradient) };
    let pass =
        Reverse { inputs: tensors, output: output.tensor()?, gradient: gradient.tensor()?, shared: OnceCell::new() };
    let tracked = inputs.iter().enumerate().filter(|(_, input)| input.is_tracked());
    let flow = |(index, input): (usize, &Value)| {
        Ok((input.clone(), Value::constant(Data::Tensor(kernels.backward(&pass, index)?), input.dims())))
    };
    tracked.map(flow).collect()
}

/// Runs the portable definition again, this time inside a candle graph.
fn portable_gradients(op: &dyn Op, inputs: &[Value], gradient: &Value) -> Result<Vec<(Value, Value)>> {
    let tensor = |input: &Value| -> Result<Tensor> {
        Ok(if input.is_tracked() { Var::from_tensor(&input.tensor()?)?.into_inner() } else { input.tensor()? })
    };
    let tensors = inputs.iter().map(tensor).collect::<Result<Vec<_>>>()?;
    let store = op.portable(&tensors)?.mul(&gradient.tensor()?)?.sum_all()?.backward()?;
    let tracked = inputs.iter().zip(&tensors).filter(|(input, _)| input.is_tracked());
    let reached = tracked.filter_map(|(input, tensor)| Some((input, store.get(tensor)?)));
    reached.map(|(input, gradient)| Ok((input.clone(), input.sibling(gradient)?))).collect()
}
