//! The parts that both U-Nets are made of.

use tfcl_core::Result;
use tfcl_nn::{Activation, Bound, Builder, Conv, Linear, Norm, Value};

/// Turns each image's noise level, from 0 to 1, into the vector that modulates every block.
#[derive(Debug)]
pub struct Embedding {
    frequencies: Vec<f32>,
    layers: [Linear; 2],
}

impl Embedding {
    /// From `features` sinusoids, whose frequencies are spaced evenly on a log scale over `range`, to `width` numbers.
    pub fn new(builder: &mut Builder, features: usize, range: [f32; 2], width: usize) -> Result<Self> {
        let count = (features / 2).max(2);
        let frequencies = (0..count).map(|i| range[0] * (range[1] / range[0]).powf(i as f32 / (count - 1) as f32));
        let layers = [Linear::new(builder, "embed0", 2 * count, width)?, Linear::new(builder, "embed1", width, width)?];
        Ok(Self { frequencies: frequencies.collect(), layers })
    }

    pub fn forward(&self, weights: &Bound, levels: &[f32], like: &Value) -> Result<Value> {
        let waves = levels
            .iter()
            .flat_map(|level| self.frequencies.iter().flat_map(move |f| <[f32; 2]>::from((level * f).sin_cos())));
        let waves = like.backend().value(&[levels.len(), 2 * self.frequencies.len()], &waves.collect::<Vec<_>>())?;
        self.layers.iter().try_fold(waves, |x, layer| layer.forward(weights, &x)?.activate(Activation::Silu))
    }
}

/// Two 3 x 3 convolutions beside a skip connection. The noise level scales and shifts the second norm.
#[derive(Debug)]
pub struct Residual {
    norms: [Norm; 2],
    convs: [Conv; 2],
    modulate: Linear,
    skip: Option<Linear>,
}

impl Residual {
    /// A block that starts as its skip connection alone.
    pub fn new(
        builder: &mut Builder,
        name: &str,
        channels: [usize; 2],
        embedding: usize,
        groups: usize,
    ) -> Result<Self> {
        let ([inputs, outputs], named) = (channels, |part: &str| format!("{name}.{part}"));
        Ok(Self {
            norms: [
                Norm::group(builder, &named("norm0"), inputs, groups, Activation::Silu)?,
                Norm::group(builder, &named("norm1"), outputs, groups, Activation::Silu)?,
            ],
            convs: [
                Conv::same(builder, &named("conv0"), channels, 3)?,
                Conv::zeroed(builder, &named("conv1"), [outputs; 2], 3)?,
            ],
            modulate: Linear::new(builder, &named("modulate"), embedding, 2 * outputs)?,
            skip: (inputs != outputs).then(|| Linear::new(builder, &named("skip"), inputs, outputs)).transpose()?,
        })
    }

    pub fn forward(&self, weights: &Bound, x: &Value, level: &Value) -> Result<Value> {
        let mut h = self.convs[0].forward(weights, &self.norms[0].forward(weights, x, None)?)?;
        h = self.norms[1].forward(weights, &h, Some(&self.modulate.forward(weights, level)?))?;
        let skip = self.skip.map_or_else(|| Ok(x.clone()), |skip| skip.forward(weights, x))?;
        self.convs[1].forward_onto(weights, &h, Some(&skip))
    }
}

/// A norm, SiLU and a 3 x 3 convolution that starts by giving zeros.
#[derive(Debug)]
pub struct Head(Norm, Conv);

impl Head {
    pub fn new(builder: &mut Builder, name: &str, channels: [usize; 2], groups: usize) -> Result<Self> {
        let norm = Norm::group(builder, &format!("{name}.norm"), channels[0], groups, Activation::Silu)?;
        Ok(Self(norm, Conv::zeroed(builder, &format!("{name}.conv"), channels, 3)?))
    }

    pub fn forward(&self, weights: &Bound, x: &Value) -> Result<Value> {
        self.1.forward(weights, &self.0.forward(weights, x, None)?)
    }
}
