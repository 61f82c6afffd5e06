//! Convolution, its transpose and the linear map, each with a fused bias, residual and leaky ReLU.
//!
//! A filter has shape (height, width, inputs, outputs). A transposed convolution takes the filter of the convolution
//! that it is the adjoint of, so its own inputs come last.

use candle_core::Tensor;
use tfcl_core::{Error, Result};

use super::elementwise::activate;
use super::{Backward, Flow, Inputs, Kernel, apply, portable};
use crate::kernels::conv::{Epilogue, Geometry, convolve, filter_gradient};
use crate::kernels::{Buffer, activation, elementwise};
use crate::value::Origin;
use crate::{Activation, Value};

/// How a filter moves over an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConvSpec {
    /// Pixels from one position to the next.
    pub stride: usize,
    /// Zeros added above and below, and left and right.
    pub pad: [usize; 2],
}

impl ConvSpec {
    /// The same padding on all sides.
    pub const fn new(stride: usize, pad: usize) -> Self {
        Self { stride, pad: [pad; 2] }
    }
}

/// What is done to the result before it leaves the cache, in this order.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fused<'a> {
    /// Add one number per output channel.
    pub bias: Option<&'a Value>,
    /// Add a value of the result's shape.
    pub residual: Option<&'a Value>,
    /// Apply a leaky ReLU of this slope, from 0 to 1.
    pub leaky: Option<f32>,
}

fn geometry(input: [usize; 4], filter: &Value, spec: ConvSpec) -> Result<Geometry> {
    let [height, width, inputs, outputs] = filter.shape("a filter")?;
    if spec.stride == 0
        || inputs != input[3]
        || input[1] + 2 * spec.pad[0] < height
        || input[2] + 2 * spec.pad[1] < width
    {
        return Err(Error::input(format!(
            "a filter of shape {:?} with {spec:?} does not fit {input:?}",
            filter.dims()
        )));
    }
    Ok(Geometry::new(input, outputs, [height, width], spec.stride, spec.pad))
}

impl Value {
    /// Convolves (batch, height, width, channels) images.
    pub fn conv(&self, filter: &Value, spec: ConvSpec, then: Fused) -> Result<Value> {
        let geometry = geometry(self.shape("convolution")?, filter, spec)?;
        self.convolve(filter, geometry, &geometry.output_dims(), then)
    }

    /// The adjoint of [`Value::conv`] on images whose height and width are `size`.
    pub fn conv_transposed(&self, filter: &Value, spec: ConvSpec, size: [usize; 2], then: Fused) -> Result<Value> {
        let dims = [self.rows(), size[0], size[1], filter.shape::<4>("a filter")?[2]];
        let geometry = geometry(dims, filter, spec)?;
        self.expect("the input of a transposed convolution", &geometry.output_dims())?;
        self.convolve(filter, geometry.adjoint(), &dims, then)
    }

    /// Multiplies the last axis by an (inputs, outputs) matrix.
    pub fn linear(&self, matrix: &Value, then: Fused) -> Result<Value> {
        let [inputs, outputs] = matrix.shape("a linear map")?;
        self.project(matrix, Geometry::pointwise(self.size() / self.width(), inputs, outputs), then)
    }

    /// The adjoint of [`Value::linear`].
    pub fn linear_transposed(&self, matrix: &Value, then: Fused) -> Result<Value> {
        let [inputs, outputs] = matrix.shape("a linear map")?;
        self.project(matrix, Geometry::pointwise(self.size() / self.width(), inputs, outputs).adjoint(), then)
    }

    /// `xᵀ x` for the matrix `x` whose rows are the last axis. No gradient flows through it.
    pub(crate) fn gram(&self) -> Result<Value> {
        let width = self.width();
        apply(Gram(Geometry::pointwise(self.size() / width, width, width)), vec![self.detach()], &[width, width])
    }

    fn project(&self, matrix: &Value, geometry: Geometry, then: Fused) -> Result<Value> {
        let last = self.dims().len().saturating_sub(1);
        self.expect("the input of a linear map", &self.resized(last, geometry.input.channels)?)?;
        self.convolve(matrix, geometry, &self.resized(last, geometry.output.channels)?, then)
    }

    fn convolve(&self, filter: &Value, geometry: Geometry, dims: &[usize], then: Fused) -> Result<Value> {
        then.bias.map(|bias| bias.expect("a bias", &[geometry.output.channels])).transpose()?;
        then.residual.map(|residual| residual.expect("a residual", dims)).transpose()?;
        then.leaky.map(|slope| tfcl_core::check::within("leaky", slope, 0.0..=1.0)).transpose()?;
        let mut inputs = vec![self.clone(), filter.clone()];
        let [bias, residual] = [then.bias, then.residual].map(|input| {
            inputs.push(input?.clone());
            Some(inputs.len() - 1)
        });
        apply(Convolution { geometry, dims: dims.to_vec(), bias, residual, leaky: then.leaky }, inputs, dims)
    }
}

pub(super) struct Convolution {
    pub geometry: Geometry,
    pub dims: Vec<usize>,
    /// Its place among the inputs.
    pub bias: Option<usize>,
    pub residual: Option<usize>,
    pub leaky: Option<f32>,
}

impl Kernel for Convolution {
    fn forward(&self, inputs: &Inputs) -> Buffer {
        let cache = if let Origin::Frozen(cache) = &inputs.0[1].0.origin { Some(cache) } else { None };
        let then = Epilogue::new(inputs.maybe(self.bias), inputs.maybe(self.residual), self.leaky);
        convolve(self.geometry, inputs.at(0), inputs.at(1), cache, &then)
    }

    fn backward(&self, pass: &Backward) -> Vec<Flow> {
        // A leaky ReLU keeps the sign, so the output shows where its slope applied.
        let gated = self.leaky.map(|slope| activation::gate(pass.gradient, pass.output, Activation::Leaky(slope)));
        let (g, dy) = (self.geometry, gated.as_deref().unwrap_or(pass.gradient));
        let of_weights = || {
            let bias = self.bias.map(|index| pass.flow(index, || elementwise::column_sums(dy, g.output.channels)));
            (bias, pass.flow(1, || filter_gradient(g, pass.inputs.at(0), dy)))
        };
        let of_input = || pass.flow(0, || convolve(g.adjoint(), dy, pass.inputs.at(1), None, &Epilogue::default()));
        // Side by side, each keeps its data in one core's cache, and threads meet less often.
        let (input, (bias, filter)) = rayon::join(of_input, of_weights);
        let residual = self.residual.map(|_| gated.map_or(Flow::Same, Flow::New));
        [input, filter].into_iter().chain(bias).chain(residual).collect()
    }
}

/// For each tap of each output pixel of a plain convolution, the input pixel that it reads, or one past the last pixel
/// for padding.
fn patch_indices(g: &Geometry, like: &Tensor) -> candle_core::Result<Tensor> {
    let indices = (0..g.output.pixels() * g.taps()).map(|i| {
        let (pixel, tap) = (i / g.taps(), i % g.taps());
        let y = (pixel / g.output.width * g.stride + tap / g.kernel[1]).wrapping_sub(g.pad[0]);
        let x = (pixel % g.output.width * g.stride + tap % g.kernel[1]).wrapping_sub(g.pad[1]);
        (if y < g.input.height && x < g.input.width { y * g.input.width + x } else { g.input.pixels() }) as u32
    });
    Tensor::from_iter(indices, like.device())
}

/// The patches of a plain convolution, one row per output pixel. candle's own convolution is avoided: its gradients
/// are slow on the CPU and CUDA, and wrong on Metal.
pub(super) fn patches(x: &Tensor, g: &Geometry) -> candle_core::Result<Tensor> {
    let pixels = x.reshape((g.batch, g.input.pixels(), g.input.channels))?;
    let taken = if g.is_pointwise() {
        pixels
    } else {
        pixels.pad_with_zeros(1, 0, 1)?.contiguous()?.index_select(&patch_indices(g, x)?, 1)?
    };
    taken.reshape((g.batch * g.output.pixels(), ()))
}

/// The adjoint of [`patches`].
fn add_patches(patches: &Tensor, g: &Geometry) -> candle_core::Result<Tensor> {
    if g.is_pointwise() {
        return Ok(patches.clone());
    }
    let zeros = Tensor::zeros((g.batch, g.input.pixels() + 1, g.input.channels), patches.dtype(), patches.device())?;
    let taps = patches.reshape((g.batch, (), g.input.channels))?;
    zeros.index_add(&patch_indices(g, patches)?, &taps, 1)?.narrow(1, 0, g.input.pixels())
}

portable!(Convolution, |self, inputs| {
    let (g, x, filter) = (self.geometry, &inputs[0], &inputs[1]);
    let product = if g.transposed {
        let rows = |x: &Tensor| x.reshape(((), g.input.channels));
        add_patches(&rows(x)?.matmul(&rows(filter)?.t()?)?, &g.adjoint())?
    } else {
        patches(x, &g)?.matmul(&filter.reshape(((), g.output.channels))?)?
    };
    let sum = inputs[2..].iter().try_fold(product.reshape(&self.dims[..])?, |sum, term| sum.broadcast_add(term))?;
    activate(&sum, self.leaky.map_or(Activation::Identity, Activation::Leaky))
});

struct Gram(Geometry);

portable!(Gram, |self, inputs| {
    let x = inputs[0].reshape((self.0.batch, ()))?;
    x.t()?.matmul(&x)
});

impl Kernel for Gram {
    fn forward(&self, inputs: &Inputs) -> Buffer {
        filter_gradient(self.0, inputs.at(0), inputs.at(0))
    }

    /// Its input is always detached.
    fn backward(&self, _: &Backward) -> Vec<Flow> {
        vec![Flow::Skip]
    }
}
