//! Layers: an operation, and the places of its arrays. They are initialised as PyTorch's are.

use tfcl_core::Result;

use crate::{Activation, Bound, Builder, ConvSpec, Fused, Init, Mode, NormArgs, Param, Role, Statistics, Value};

/// A filter needs this many channels on both sides to count as [`Role::Hidden`].
const HIDDEN: usize = 16;

/// A filter or matrix, its bias, and the leaky ReLU after them.
#[derive(Clone, Copy, Debug)]
struct Affine {
    weight: Param,
    bias: Param,
    leaky: Option<f32>,
}

impl Affine {
    fn new(builder: &mut Builder, name: &str, dims: &[usize], outputs: usize, gain: f32, role: Role) -> Result<Self> {
        let init = Init::Uniform(gain / ((dims.iter().product::<usize>() / outputs.max(1)) as f32).sqrt());
        let weight = builder.param(&format!("{name}.weight"), dims, init, role)?;
        Ok(Self { weight, bias: builder.param(&format!("{name}.bias"), &[outputs], init, Role::Plain)?, leaky: None })
    }

    fn fused<'a>(&self, weights: &'a Bound, residual: Option<&'a Value>) -> Fused<'a> {
        Fused { bias: Some(&weights[self.bias]), residual, leaky: self.leaky }
    }

    /// Takes `gradient` back through the leaky ReLU that gave `output`.
    fn ungate(&self, gradient: &Value, output: &Value) -> Result<Value> {
        self.leaky.map_or_else(|| Ok(gradient.clone()), |slope| gradient.gate(output, slope))
    }
}

/// A linear map of the last axis, plus a bias.
#[derive(Clone, Copy, Debug)]
pub struct Linear(Affine);

impl Linear {
    /// A layer with random weights.
    pub fn new(builder: &mut Builder, name: &str, inputs: usize, outputs: usize) -> Result<Self> {
        Affine::new(builder, name, &[inputs, outputs], outputs, 1.0, Role::Plain).map(Self)
    }

    /// A layer that starts by giving zeros.
    pub fn zeroed(builder: &mut Builder, name: &str, inputs: usize, outputs: usize) -> Result<Self> {
        Affine::new(builder, name, &[inputs, outputs], outputs, 0.0, Role::Plain).map(Self)
    }

    /// Ends the layer with a leaky ReLU.
    #[must_use]
    pub fn leaky(self, slope: f32) -> Self {
        Self(Affine { leaky: Some(slope), ..self.0 })
    }

    /// Applies the layer.
    pub fn forward(&self, weights: &Bound, x: &Value) -> Result<Value> {
        self.forward_onto(weights, x, None)
    }

    /// Applies the layer, adding `residual` before any activation.
    pub fn forward_onto(&self, weights: &Bound, x: &Value, residual: Option<&Value>) -> Result<Value> {
        x.linear(&weights[self.0.weight], self.0.fused(weights, residual))
    }

    /// The backward pass from `output` to the input, as operations that can be differentiated in turn.
    pub fn pull_back(&self, weights: &Bound, gradient: &Value, output: &Value) -> Result<Value> {
        self.0.ungate(gradient, output)?.linear_transposed(&weights[self.0.weight], Fused::default())
    }
}

/// A square convolution of (batch, height, width, channels) images, plus a bias.
#[derive(Clone, Copy, Debug)]
pub struct Conv {
    affine: Affine,
    spec: ConvSpec,
    transposed: bool,
}

impl Conv {
    /// Keeps the size. `kernel` is odd.
    pub fn same(builder: &mut Builder, name: &str, channels: [usize; 2], kernel: usize) -> Result<Self> {
        Self::build(builder, name, channels, kernel, 1, false, 1.0)
    }

    /// [`Conv::same`] that starts by giving zeros.
    pub fn zeroed(builder: &mut Builder, name: &str, channels: [usize; 2], kernel: usize) -> Result<Self> {
        Self::build(builder, name, channels, kernel, 1, false, 0.0)
    }

    /// Halves the size with a stride of 2.
    pub fn down(builder: &mut Builder, name: &str, channels: [usize; 2], kernel: usize) -> Result<Self> {
        Self::build(builder, name, channels, kernel, 2, false, 1.0)
    }

    /// Doubles the size: the transpose of [`Conv::down`].
    pub fn up(builder: &mut Builder, name: &str, channels: [usize; 2], kernel: usize) -> Result<Self> {
        Self::build(builder, name, channels, kernel, 2, true, 1.0)
    }

    fn build(
        builder: &mut Builder,
        name: &str,
        [inputs, outputs]: [usize; 2],
        kernel: usize,
        stride: usize,
        transposed: bool,
        gain: f32,
    ) -> Result<Self> {
        let dims = if transposed { [kernel, kernel, outputs, inputs] } else { [kernel, kernel, inputs, outputs] };
        let role = if kernel > 1 && inputs.min(outputs) >= HIDDEN { Role::Hidden } else { Role::Plain };
        let affine = Affine::new(builder, name, &dims, outputs, gain, role)?;
        Ok(Self { affine, spec: ConvSpec::new(stride, (kernel - 1) / 2), transposed })
    }

    /// Ends the layer with a leaky ReLU.
    #[must_use]
    pub fn leaky(self, slope: f32) -> Self {
        Self { affine: Affine { leaky: Some(slope), ..self.affine }, ..self }
    }

    /// Applies the layer.
    pub fn forward(&self, weights: &Bound, x: &Value) -> Result<Value> {
        self.forward_onto(weights, x, None)
    }

    /// Applies the layer, adding `residual` before any activation.
    pub fn forward_onto(&self, weights: &Bound, x: &Value, residual: Option<&Value>) -> Result<Value> {
        let [_, height, width, _] = x.shape("a convolution")?;
        self.run(weights, x, self.transposed, [2 * height, 2 * width], self.affine.fused(weights, residual))
    }

    /// The backward pass from `output` to `input`, as operations that can be differentiated in turn.
    pub fn pull_back(&self, weights: &Bound, gradient: &Value, input: &Value, output: &Value) -> Result<Value> {
        let [_, height, width, _] = input.shape("a convolution")?;
        self.run(weights, &self.affine.ungate(gradient, output)?, !self.transposed, [height, width], Fused::default())
    }

    fn run(&self, weights: &Bound, x: &Value, transposed: bool, size: [usize; 2], then: Fused) -> Result<Value> {
        let filter = &weights[self.affine.weight];
        if transposed { x.conv_transposed(filter, self.spec, size, then) } else { x.conv(filter, self.spec, then) }
    }
}

/// Group or batch normalisation, with a learned gain and bias and then an activation.
#[derive(Clone, Copy, Debug)]
pub struct Norm {
    gain: Param,
    bias: Param,
    over: Over,
    activation: Activation,
}

#[derive(Clone, Copy, Debug)]
enum Over {
    Groups(usize),
    /// With the running means and variances.
    Batch(Param),
}

impl Norm {
    /// Normalises each image on its own, in `groups` groups of channels, or the most below that which divide them.
    pub fn group(builder: &mut Builder, name: &str, channels: usize, groups: usize, then: Activation) -> Result<Self> {
        let groups = (1..=groups).rfind(|&groups| channels.is_multiple_of(groups)).unwrap_or(1);
        Self::build(builder, name, channels, Over::Groups(groups), then)
    }

    /// Normalises each channel over the batch, or by running statistics in [`Mode::Infer`].
    pub fn batch(builder: &mut Builder, name: &str, channels: usize, then: Activation) -> Result<Self> {
        let init = Init::Repeat(&[0.0, 1.0]);
        let running = builder.param(&format!("{name}.running"), &[1, channels, 2], init, Role::Statistic)?;
        Self::build(builder, name, channels, Over::Batch(running), then)
    }

    fn build(builder: &mut Builder, name: &str, channels: usize, over: Over, activation: Activation) -> Result<Self> {
        let mut param = |part: &str, value| {
            builder.param(&format!("{name}.{part}"), &[channels], Init::Repeat(&[value]), Role::Plain)
        };
        Ok(Self { gain: param("gain", 1.0)?, bias: param("bias", 0.0)?, over, activation })
    }

    /// Applies the layer. A `modulation` of shape (batch, 2 x channels) scales and shifts before the activation.
    pub fn forward(&self, weights: &Bound, x: &Value, modulation: Option<&Value>) -> Result<Value> {
        let statistics = match self.over {
            Over::Groups(groups) => Statistics::Groups(groups),
            Over::Batch(running) if weights.mode() == Mode::Infer => Statistics::Given(&weights[running]),
            Over::Batch(_) => Statistics::Batch,
        };
        let (gain, bias) = (&weights[self.gain], &weights[self.bias]);
        let (y, moments) = x.norm(NormArgs { statistics, gain, bias, modulation, activation: self.activation })?;
        if let Over::Batch(running) = self.over {
            weights.record(running, moments);
        }
        Ok(y)
    }
}
