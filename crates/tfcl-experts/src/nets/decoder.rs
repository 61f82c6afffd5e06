//! From a vector to an image: a GAN's generator and a VAE's decoder.

use serde::{Deserialize, Serialize};
use tfcl_core::check::within;
use tfcl_core::{Result, Shape};
use tfcl_nn::{Activation, Bound, Builder, Conv, Linear, Norm, Value};

/// The size of a [`Decoder`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DecoderSettings {
    /// The channels at each size, smallest first.
    pub widths: Vec<usize>,
    /// The kernel size of the doubling convolutions, 3 or 4.
    pub kernel: usize,
    /// Whether a 3 x 3 convolution follows each doubling, and the last width is at full size. If not, the last
    /// doubling gives the image.
    pub refine: bool,
    /// Batch normalisation and ReLU, or else group normalisation and SiLU.
    pub batch_norm: bool,
    /// How far the last tanh reaches past black and white, where it is clipped. At 0 it never quite reaches them, which
    /// leaves specks on a plain background.
    pub headroom: f64,
}

impl Default for DecoderSettings {
    fn default() -> Self {
        Self { widths: vec![64, 32, 16], kernel: 4, refine: false, batch_norm: false, headroom: 0.0 }
    }
}

impl DecoderSettings {
    /// KIAM's generator and decoder.
    pub fn paper() -> Self {
        Self { widths: vec![256; 3], kernel: 3, refine: true, batch_norm: true, headroom: 0.0 }
    }

    /// Refuses values out of range, naming them under `key`.
    pub fn validate(&self, key: &str) -> Result<()> {
        within(&format!("{key}.headroom"), self.headroom, 0.0..=1.0)?;
        super::validate_stack(key, &self.widths, self.kernel)
    }

    /// What the sides of the images must be multiples of.
    pub fn unit(&self, shape: Shape) -> usize {
        1 << (self.widths.len() + super::doublings(shape) - usize::from(self.refine))
    }
}

#[derive(Debug)]
enum Stem {
    Dense(Linear),
    Local(Conv),
}

/// A linear layer, then transposed convolutions, then tanh.
#[derive(Debug)]
pub struct Decoder {
    stem: Stem,
    /// The height, width and channels that the stem makes.
    start: [usize; 3],
    /// Each convolution, with the norm before it.
    layers: Vec<(Norm, Conv)>,
    headroom: f32,
}

impl Decoder {
    /// A network from `latents` numbers to `shape` images.
    pub fn new(builder: &mut Builder, settings: &DecoderSettings, latents: usize, shape: Shape) -> Result<Self> {
        Self::build(builder, settings, shape, |builder, start| {
            Linear::new(builder, "stem", latents, start.iter().product()).map(Stem::Dense)
        })
    }

    /// A network from `latents` numbers for each cell of its coarsest grid, cell after cell, to `shape` images.
    pub fn local(builder: &mut Builder, settings: &DecoderSettings, latents: usize, shape: Shape) -> Result<Self> {
        Self::build(builder, settings, shape, |builder, [.., width]| {
            Conv::same(builder, "stem", [latents, width], 3).map(Stem::Local)
        })
    }

    fn build(
        builder: &mut Builder,
        settings: &DecoderSettings,
        shape: Shape,
        stem: impl FnOnce(&mut Builder, [usize; 3]) -> Result<Stem>,
    ) -> Result<Self> {
        let (mut widths, unit) = (super::levels(settings.widths.iter().rev().copied(), shape), settings.unit(shape));
        widths.reverse();
        let start = [shape.height / unit, shape.width / unit, widths[0]];
        let stem = stem(builder, start)?;
        let mut plan = Vec::new();
        for pair in widths.windows(2) {
            plan.push(([pair[0], pair[1]], true));
            plan.extend(settings.refine.then_some(([pair[1]; 2], false)));
        }
        plan.push(([widths[widths.len() - 1], shape.channels], !settings.refine));
        let layer = |(i, (channels, doubles)): (usize, ([usize; 2], bool))| {
            let (norm, conv) = (format!("norm{i}"), format!("conv{i}"));
            let norm = match settings.batch_norm {
                true => Norm::batch(builder, &norm, channels[0], Activation::Leaky(0.0))?,
                false => Norm::group(builder, &norm, channels[0], 4, Activation::Silu)?,
            };
            let conv = if doubles {
                Conv::up(builder, &conv, channels, settings.kernel)
            } else {
                Conv::same(builder, &conv, channels, 3)
            };
            Ok((norm, conv?))
        };
        let layers = plan.into_iter().enumerate().map(layer).collect::<Result<_>>()?;
        Ok(Self { stem, start, layers, headroom: settings.headroom as f32 })
    }

    /// One image in [-1, 1] per row of `latents`.
    pub fn forward(&self, weights: &Bound, latents: &Value) -> Result<Value> {
        let ([count, length], [height, width, channels]) = (latents.shape("a decoder")?, self.start);
        let mut x = match &self.stem {
            Stem::Dense(stem) => stem.forward(weights, latents)?.reshape(&[count, height, width, channels])?,
            Stem::Local(stem) => {
                stem.forward(weights, &latents.reshape(&[count, height, width, length / (height * width)])?)?
            }
        };
        for (norm, conv) in &self.layers {
            x = norm.forward(weights, &x, None)?;
            x = conv.forward(weights, &x)?;
        }
        x = x.activate(Activation::Tanh)?;
        if self.headroom > 0.0 { x.mix(&x, &[(1.0, self.headroom)])?.activate(Activation::Clip) } else { Ok(x) }
    }
}
