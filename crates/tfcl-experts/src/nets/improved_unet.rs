//! The U-Net of Improved DDPM (Nichol and Dhariwal 2021), which both papers use.

use tfcl_core::{Result, Shape};
use tfcl_nn::{Activation, Bound, Builder, Conv, Linear, Norm, Value};

use super::residual::{Embedding, Head, Residual};

/// Each level's multiple of the base width, for images of up to 32, 64, 128 and 256 pixels.
const MULTIPLIERS: [&[usize]; 4] = [&[1, 2, 2, 2], &[1, 2, 3, 4], &[1, 1, 2, 3, 4], &[1, 1, 2, 2, 4, 4]];
const BLOCKS: usize = 2;
const GROUPS: usize = 32;
const HEADS: usize = 4;

#[derive(Debug)]
struct Attention {
    norm: Norm,
    qkv: Linear,
    out: Linear,
}

impl Attention {
    fn new(builder: &mut Builder, name: &str, width: usize) -> Result<Self> {
        Ok(Self {
            norm: Norm::group(builder, &format!("{name}.attention.norm"), width, GROUPS, Activation::Identity)?,
            qkv: Linear::new(builder, &format!("{name}.attention.qkv"), width, 3 * width)?,
            out: Linear::zeroed(builder, &format!("{name}.attention.out"), width, width)?,
        })
    }

    fn forward(&self, weights: &Bound, x: &Value) -> Result<Value> {
        let mixed = self.qkv.forward(weights, &self.norm.forward(weights, x, None)?)?.attention(HEADS)?;
        self.out.forward_onto(weights, &mixed, Some(x))
    }
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant)]
enum Layer {
    Block(Residual, Option<Attention>),
    Halve(Conv),
    Double(Conv),
}

impl Layer {
    fn forward(&self, weights: &Bound, x: &Value, level: &Value) -> Result<Value> {
        match self {
            Self::Block(residual, None) => residual.forward(weights, x, level),
            Self::Block(residual, Some(attention)) => attention.forward(weights, &residual.forward(weights, x, level)?),
            Self::Halve(conv) => conv.forward(weights, x),
            Self::Double(conv) => conv.forward(weights, &x.upsample(None)?),
        }
    }
}

/// Two blocks a level, joined skips, and four-head attention at 16 and 8 pixels.
#[derive(Debug)]
pub struct ImprovedUNet {
    embedding: Embedding,
    stem: Conv,
    down: Vec<Layer>,
    middle: [Layer; 2],
    up: Vec<Layer>,
    head: Head,
}

impl ImprovedUNet {
    fn multipliers(shape: Shape) -> &'static [usize] {
        MULTIPLIERS[super::doublings(shape).min(MULTIPLIERS.len() - 1)]
    }

    /// What the sides of the images must be multiples of.
    pub fn unit(shape: Shape) -> usize {
        1 << (Self::multipliers(shape).len() - 1)
    }

    /// A network from `shape` images to images of `outputs` channels. `base` is a multiple of 4.
    pub fn new(builder: &mut Builder, base: usize, shape: Shape, outputs: usize) -> Result<Self> {
        let widths: Vec<_> = Self::multipliers(shape).iter().map(|multiple| multiple * base).collect();
        let attends = |depth: usize| matches!((32 << super::doublings(shape)) >> depth, 8 | 16);
        let block = |builder: &mut Builder, name: String, channels: [usize; 2], attends: bool| -> Result<_> {
            let attention = attends.then(|| Attention::new(builder, &name, channels[1])).transpose()?;
            Ok(Layer::Block(Residual::new(builder, &name, channels, 4 * base, GROUPS)?, attention))
        };
        let (mut down, mut up, mut skips, mut channels) = (Vec::new(), Vec::new(), vec![base], base);
        for (depth, &width) in widths.iter().enumerate() {
            for _ in 0..BLOCKS {
                down.push(block(builder, format!("down{}", down.len()), [channels, width], attends(depth))?);
                channels = width;
                skips.push(width);
            }
            if depth + 1 < widths.len() {
                down.push(Layer::Halve(Conv::down(builder, &format!("down{}", down.len()), [width; 2], 3)?));
                skips.push(width);
            }
        }
        let middle = [
            block(builder, "middle0".into(), [channels; 2], true)?,
            block(builder, "middle1".into(), [channels; 2], false)?,
        ];
        for (depth, &width) in widths.iter().enumerate().rev() {
            for skip in skips.split_off(skips.len() - BLOCKS - 1).into_iter().rev() {
                up.push(block(builder, format!("up{}", up.len()), [channels + skip, width], attends(depth))?);
                channels = width;
            }
            if depth > 0 {
                up.push(Layer::Double(Conv::same(builder, &format!("up{}", up.len()), [width; 2], 3)?));
            }
        }
        Ok(Self {
            // The published frequencies, for a level that is the time step over 1,000.
            embedding: Embedding::new(builder, base, [0.1, 1000.0], 4 * base)?,
            stem: Conv::same(builder, "stem", [shape.channels, base], 3)?,
            head: Head::new(builder, "head", [base, outputs], GROUPS)?,
            down,
            middle,
            up,
        })
    }

    /// The prediction for noisy `images`, each at its own level from 0 to 1.
    pub fn forward(&self, weights: &Bound, images: &Value, levels: &[f32]) -> Result<Value> {
        let level = self.embedding.forward(weights, levels, images)?;
        let mut h = self.stem.forward(weights, images)?;
        let mut skips = vec![h.clone()];
        for layer in &self.down {
            h = layer.forward(weights, &h, &level)?;
            skips.push(h.clone());
        }
        for layer in &self.middle {
            h = layer.forward(weights, &h, &level)?;
        }
        for layer in &self.up {
            if let Some(skip) = skips.pop_if(|_| matches!(layer, Layer::Block(..))) {
                h = Value::concat(&[&h, &skip], 3)?;
            }
            h = layer.forward(weights, &h, &level)?;
        }
        self.head.forward(weights, &h)
    }
}
