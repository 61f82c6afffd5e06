//! Launching the kernels of `gpu/kernels.cu` on candle tensors: through CUDA or, in this crate's tests, on the CPU.

#[cfg(feature = "cuda")]
mod cuda;
#[cfg(feature = "cuda")]
mod cudnn;
#[cfg(all(test, unix))]
mod emulated;

use candle_core::{DType, Device, Result, Tensor, bail};
#[cfg(feature = "cuda")]
pub use cuda::open;

use super::conv::Geometry;
use crate::Activation;

const SOURCE: &str = include_str!("gpu/kernels.cu");
/// The terms that one thread adds up.
const PIECE: usize = 32;

/// What every kernel is given. A pointer of 0 stands for an array that is left out.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Arguments {
    inputs: [u64; 8],
    outputs: [u64; 3],
    numbers: [u32; 9],
    floats: [f32; 4],
    threads: u32,
}

/// Whether `tensor` lies where these kernels run.
pub fn runs_on(tensor: &Tensor) -> bool {
    tensor.dtype() == DType::F32 && (tensor.device().is_cuda() || (cfg!(all(test, unix)) && tensor.device().is_cpu()))
}

/// `tensor` with its numbers in order from the start of its storage, as every kernel takes them.
pub fn packed(tensor: &Tensor) -> Result<Tensor> {
    if tensor.is_contiguous() && tensor.layout().start_offset() == 0 {
        Ok(tensor.clone())
    } else {
        tensor.force_contiguous()
    }
}

/// The arguments of a launch. The kernels trust them, so only `ops::gpu` builds them, from shapes that were checked.
#[derive(Clone)]
pub struct Launch {
    device: Device,
    inputs: [Option<Tensor>; 8],
    arguments: Arguments,
}

impl Launch {
    pub fn on(device: &Device) -> Self {
        Self { device: device.clone(), inputs: Default::default(), arguments: Arguments::default() }
    }

    /// With `inputs` in the first places.
    pub fn of(inputs: &[&Tensor]) -> Self {
        (0..).zip(inputs).fold(Self::on(inputs[0].device()), |launch, (place, input)| launch.input(place, Some(input)))
    }

    pub fn input(mut self, place: usize, input: Option<&Tensor>) -> Self {
        self.inputs[place] = input.cloned();
        self
    }

    pub fn numbers(mut self, numbers: &[usize]) -> Self {
        self.arguments.numbers.iter_mut().zip(numbers).for_each(|(own, &number)| *own = number as u32);
        self
    }

    pub fn floats(mut self, floats: &[f32]) -> Self {
        self.arguments.floats[..floats.len()].copy_from_slice(floats);
        self
    }

    pub fn activation(mut self, activation: Activation) -> Self {
        (self.arguments.numbers[8], self.arguments.floats[0]) = match activation {
            Activation::Identity => (0, 0.0),
            Activation::Leaky(slope) => (1, slope),
            Activation::Silu => (2, 0.0),
            Activation::Gelu => (3, 0.0),
            Activation::Tanh => (4, 0.0),
            Activation::Clip => (5, 0.0),
        };
        self
    }

    /// Runs the kernel `name` with one thread for each of the `length` numbers of its one output.
    pub fn fill(&self, name: &'static str, length: usize) -> Result<Tensor> {
        self.run(name, length, [length]).map(|[output]| output)
    }

    /// Runs the kernel `name`, which must write all of its outputs.
    pub fn run<const N: usize>(&self, name: &'static str, threads: usize, lengths: [usize; N]) -> Result<[Tensor; N]> {
        let inputs =
            self.inputs.iter().map(|input| input.as_ref().map(packed).transpose()).collect::<Result<Vec<_>>>()?;
        if inputs.iter().flatten().map(Tensor::elem_count).chain(lengths).any(|length| length > i32::MAX as usize) {
            bail!("an array of over 2^31 numbers is too large for a GPU kernel: use a smaller batch");
        }
        let arguments = Arguments { threads: threads as u32, ..self.arguments };
        let outputs = match &self.device {
            #[cfg(feature = "cuda")]
            Device::Cuda(device) => cuda::launch(device, name, arguments, &inputs, &lengths)?,
            #[cfg(all(test, unix))]
            Device::Cpu => emulated::launch(name, arguments, &inputs, &lengths)?,
            device => bail!("the GPU kernels do not run on {device:?}"),
        };
        Ok(std::array::from_fn(|index| outputs[index].clone()))
    }
}

/// Into how many pieces a sum of `length` terms is split, for one thread each.
pub fn pieces(length: usize) -> usize {
    length.div_ceil(PIECE)
}

/// Adds up the middle axis of `x`, taken as (outer, `length`, `width`), in an order that depends on the shape alone.
pub fn sum(x: &Tensor, length: usize, width: usize) -> Result<Tensor> {
    if length == 1 {
        return Ok(x.clone());
    }
    let launch = Launch::of(&[x]).numbers(&[length, width, pieces(length)]);
    sum(&launch.fill("sum_pieces", x.elem_count() / length * pieces(length))?, pieces(length), width)
}

/// Which array of a convolution is worked out from the other two. A filter is (outputs, height, width, inputs).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pass {
    /// The output, from the input and the filter.
    Output,
    /// The input's gradient, from the output's and the filter.
    Input,
    /// The filter's gradient, from the input and the output's gradient.
    Filter,
}

impl Pass {
    fn length(self, g: &Geometry) -> usize {
        match self {
            Self::Output => g.batch * g.output.len(),
            Self::Input => g.batch * g.input.len(),
            Self::Filter => g.filter_len(),
        }
    }

    /// Runs this pass of the plain convolution `g`.
    pub fn run(self, g: &Geometry, first: &Tensor, second: &Tensor) -> Result<Tensor> {
        let (first, second) = (packed(first)?, packed(second)?);
        match first.device() {
            #[cfg(feature = "cuda")]
            Device::Cuda(device) => cudnn::convolve(device, self, g, &first, &second),
            #[cfg(all(test, unix))]
            Device::Cpu => emulated::convolve(self, g, &first, &second),
            device => bail!("cuDNN does not run on {device:?}"),
        }
    }
}
