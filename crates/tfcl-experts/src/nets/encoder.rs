//! From an image to a vector: a GAN's critic and a VAE's encoder.

use serde::{Deserialize, Serialize};
use tfcl_core::check::within;
use tfcl_core::{Result, Shape};
use tfcl_nn::{Bound, Builder, Conv, Linear, Value};

const SLOPE: f32 = 0.2;

/// The size of an [`Encoder`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EncoderSettings {
    /// The channels after each halving convolution.
    pub widths: Vec<usize>,
    /// Their kernel size, 3 or 4.
    pub kernel: usize,
    /// The units of a hidden linear layer, or 0 for none.
    pub hidden: usize,
}

impl EncoderSettings {
    /// KIAM's critic and encoder.
    pub fn paper() -> Self {
        Self { widths: vec![64, 128, 256, 512], kernel: 3, hidden: 1024 }
    }

    /// Refuses values out of range, naming them under `key`.
    pub fn validate(&self, key: &str) -> Result<()> {
        super::validate_stack(key, &self.widths, self.kernel)?;
        within(&format!("{key}.hidden"), self.hidden, 0..=8192)
    }

    /// What the sides of the images must be multiples of.
    pub fn unit(&self, shape: Shape) -> usize {
        1 << (self.widths.len() + super::doublings(shape))
    }
}

/// Strided convolutions, then linear layers, with leaky ReLUs and no normalisation: a gradient penalty needs each
/// image's score to depend on that image alone.
#[derive(Debug)]
pub struct Encoder {
    convs: Vec<Conv>,
    linears: Vec<Linear>,
}

impl Encoder {
    /// A network from `shape` images to `outputs` numbers.
    pub fn new(builder: &mut Builder, settings: &EncoderSettings, shape: Shape, outputs: usize) -> Result<Self> {
        let (convs, channels) = Self::halvings(builder, settings, shape)?;
        let mut features = (shape.height >> convs.len()) * (shape.width >> convs.len()) * channels;
        let mut linears = Vec::new();
        if settings.hidden > 0 {
            linears.push(Linear::new(builder, "hidden", features, settings.hidden)?.leaky(SLOPE));
            features = settings.hidden;
        }
        linears.push(Linear::new(builder, "head", features, outputs)?);
        Ok(Self { convs, linears })
    }

    /// A network from `shape` images to `outputs` numbers for each cell of its coarsest grid, cell after cell.
    pub fn local(builder: &mut Builder, settings: &EncoderSettings, shape: Shape, outputs: usize) -> Result<Self> {
        let (mut convs, channels) = Self::halvings(builder, settings, shape)?;
        convs.push(Conv::same(builder, "head", [channels, outputs], 3)?);
        Ok(Self { convs, linears: Vec::new() })
    }

    /// The strided convolutions, and the channels after them.
    fn halvings(builder: &mut Builder, settings: &EncoderSettings, shape: Shape) -> Result<(Vec<Conv>, usize)> {
        let (mut convs, mut channels) = (Vec::new(), shape.channels);
        for (i, width) in super::levels(settings.widths.iter().copied(), shape).into_iter().enumerate() {
            convs.push(Conv::down(builder, &format!("conv{i}"), [channels, width], settings.kernel)?.leaky(SLOPE));
            channels = width;
        }
        Ok((convs, channels))
    }

    /// One row per image.
    pub fn forward(&self, weights: &Bound, images: &Value) -> Result<Value> {
        let last = self.activations(weights, images)?.swap_remove(self.convs.len() + self.linears.len());
        last.reshape(&[last.dims()[0], last.size() / last.dims()[0]])
    }

    /// The gradient of the sum of the outputs with respect to `images`, as a function of the weights.
    ///
    /// The backward pass is written out as forward operations, so one more backward pass differentiates it. The
    /// network is piecewise linear: the forward pass only says which piece applies, and no gradient flows through it.
    pub fn input_gradient(&self, weights: &Bound, images: &Value) -> Result<Value> {
        let seen = self.activations(weights, images)?;
        let last = &seen[seen.len() - 1];
        let mut gradient = last.ones_like()?;
        for (linear, output) in self.linears.iter().zip(&seen[self.convs.len() + 1..]).rev() {
            gradient = linear.pull_back(weights, &gradient, output)?;
        }
        gradient = gradient.reshape(seen[self.convs.len()].dims())?;
        for (conv, pair) in self.convs.iter().zip(seen.windows(2)).rev() {
            gradient = conv.pull_back(weights, &gradient, &pair[0], &pair[1])?;
        }
        Ok(gradient)
    }

    /// The images, then each layer's output.
    fn activations(&self, weights: &Bound, images: &Value) -> Result<Vec<Value>> {
        let (mut seen, mut x) = (vec![images.clone()], images.clone());
        for conv in &self.convs {
            x = conv.forward(weights, &x)?;
            seen.push(x.clone());
        }
        x = x.reshape(&[x.dims()[0], x.size() / x.dims()[0]])?;
        for linear in &self.linears {
            x = linear.forward(weights, &x)?;
            seen.push(x.clone());
        }
        Ok(seen)
    }
}
