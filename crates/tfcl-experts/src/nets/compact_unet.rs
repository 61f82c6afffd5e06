//! The CPU-sized denoiser.

use tfcl_core::{Result, Shape};
use tfcl_nn::{Bound, Builder, Conv, Linear, Value};

use super::residual::{Embedding, Head, Residual};

const EMBEDDING: usize = 128;
const GROUPS: usize = 8;

/// A U-Net on patches of pixels, with one block down and one up at each size, added skips and no attention.
///
/// At 32 pixels it has `width` channels at 16 x 16, and twice that at 8 x 8 and 4 x 4. Larger images get more outer
/// levels, and from 128 pixels larger patches.
#[derive(Debug)]
pub struct CompactUNet {
    patch: usize,
    embedding: Embedding,
    stem: Conv,
    /// The block down and the block up of each outer level, outermost first.
    outer: Vec<[Residual; 2]>,
    inner: [Residual; 2],
    middle: [Residual; 2],
    narrow: Linear,
    head: Head,
    guide: Option<Head>,
}

impl CompactUNet {
    /// What the sides of the images must be multiples of.
    pub fn unit(shape: Shape) -> usize {
        8 << super::doublings(shape)
    }

    /// A network from `shape` images to images of `outputs` channels.
    pub fn new(builder: &mut Builder, width: usize, shape: Shape, outputs: usize) -> Result<Self> {
        let doublings = super::doublings(shape);
        let (patch, levels) = if doublings < 2 { (2, doublings + 1) } else { (4, doublings) };
        let mut pair = |name: &str, channels: [[usize; 2]; 2]| -> Result<_> {
            let mut block = |i: usize| Residual::new(builder, &format!("{name}.{i}"), channels[i], EMBEDDING, GROUPS);
            Ok([block(0)?, block(1)?])
        };
        Ok(Self {
            patch,
            outer: (0..levels).map(|i| pair(&format!("outer{i}"), [[width; 2]; 2])).collect::<Result<_>>()?,
            inner: pair("inner", [[width, 2 * width], [2 * width; 2]])?,
            middle: pair("middle", [[2 * width; 2]; 2])?,
            embedding: Embedding::new(builder, 32, [1.0, 4.0_f32.exp()], EMBEDDING)?,
            stem: Conv::same(builder, "stem", [patch * patch * shape.channels, width], 3)?,
            narrow: Linear::new(builder, "narrow", 2 * width, width)?,
            head: Head::new(builder, "head", [width, patch * patch * outputs], GROUPS)?,
            guide: None,
        })
    }

    /// [`CompactUNet::new`] with a second head, which makes the same prediction from the first block alone.
    pub fn guided(builder: &mut Builder, width: usize, shape: Shape, outputs: usize) -> Result<Self> {
        let network = Self::new(builder, width, shape, outputs)?;
        let guide = Head::new(builder, "guide", [width, network.patch * network.patch * outputs], GROUPS)?;
        Ok(Self { guide: Some(guide), ..network })
    }

    /// The prediction for noisy `images`, each at its own level from 0 to 1.
    pub fn forward(&self, weights: &Bound, images: &Value, levels: &[f32]) -> Result<Value> {
        Ok(self.predictions(weights, images, levels)?.0)
    }

    /// That prediction, and the second head's if there is one.
    pub fn predictions(&self, weights: &Bound, images: &Value, levels: &[f32]) -> Result<(Value, Option<Value>)> {
        let level = self.embedding.forward(weights, levels, images)?;
        let mut h = self.stem.forward(weights, &images.fold_patches(self.patch)?)?;
        let mut skips = Vec::new();
        for [down, _] in self.outer.iter().chain([&self.inner]) {
            let skip = down.forward(weights, &h, &level)?;
            h = skip.mean_pool(2, 2, 0)?;
            skips.push(skip);
        }
        let mut weak = self.guide.as_ref().map(|guide| guide.forward(weights, &skips[0])).transpose()?;
        weak = weak.map(|weak| weak.unfold_patches(self.patch)).transpose()?;
        for block in &self.middle {
            h = block.forward(weights, &h, &level)?;
        }
        h = self.inner[1].forward(weights, &h.upsample(skips.pop().as_ref())?, &level)?;
        h = self.narrow.forward(weights, &h)?;
        for [_, up] in self.outer.iter().rev() {
            h = h.upsample(skips.pop().as_ref())?;
            h = up.forward(weights, &h, &level)?;
        }
        Ok((self.head.forward(weights, &h)?.unfold_patches(self.patch)?, weak))
    }
}
