//! ResNet-18 (He et al. 2016), with the 3 x 3 stem that small images call for.

use tfcl_core::Result;
use tfcl_nn::{Activation, Bound, Builder, Conv, Linear, Norm, Value, formula};

const RELU: Activation = Activation::Leaky(0.0);

/// A convolution and its batch norm.
#[derive(Debug)]
struct Unit(Conv, Norm);

impl Unit {
    fn new(
        builder: &mut Builder,
        name: &str,
        channels: [usize; 2],
        kernel: usize,
        halves: bool,
        then: Activation,
    ) -> Result<Self> {
        let conv = if halves { Conv::down } else { Conv::same }(builder, &format!("{name}.conv"), channels, kernel)?;
        Ok(Self(conv, Norm::batch(builder, &format!("{name}.norm"), channels[1], then)?))
    }

    fn forward(&self, weights: &Bound, x: &Value) -> Result<Value> {
        self.1.forward(weights, &self.0.forward(weights, x)?, None)
    }
}

/// Four stages of two residual blocks. Each stage after the first halves the size and doubles the channels.
#[derive(Debug)]
pub struct ResNet {
    stem: Unit,
    /// Each block's two units, and the one in its shortcut.
    blocks: Vec<([Unit; 2], Option<Unit>)>,
    head: Linear,
}

impl ResNet {
    /// A network from images of `inputs` channels, through a first stage of `width`, to `outputs` numbers.
    pub fn new(builder: &mut Builder, inputs: usize, width: usize, outputs: usize) -> Result<Self> {
        let block = |index: usize| {
            let (own, halves) = (width << (index / 2), index > 0 && index.is_multiple_of(2));
            let before = if halves { own / 2 } else { own };
            let mut unit = |part: &str, channels, kernel, halves, then| {
                Unit::new(builder, &format!("block{index}.{part}"), channels, kernel, halves, then)
            };
            let units =
                [unit("0", [before, own], 3, halves, RELU)?, unit("1", [own; 2], 3, false, Activation::Identity)?];
            Ok((units, halves.then(|| unit("shortcut", [before, own], 1, true, Activation::Identity)).transpose()?))
        };
        Ok(Self {
            blocks: (0..8).map(block).collect::<Result<_>>()?,
            stem: Unit::new(builder, "stem", [inputs, width], 3, false, RELU)?,
            head: Linear::new(builder, "head", 8 * width, outputs)?,
        })
    }

    /// One row per image.
    pub fn forward(&self, weights: &Bound, images: &Value) -> Result<Value> {
        let mut x = self.stem.forward(weights, images)?;
        for ([first, second], shortcut) in &self.blocks {
            let skip = shortcut.as_ref().map_or_else(|| Ok(x.clone()), |unit| unit.forward(weights, &x))?;
            x = second.forward(weights, &first.forward(weights, &x)?)?.add(&skip)?.activate(RELU)?;
        }
        self.head.forward(weights, &formula([&x], |[x]| x.mean(1)?.mean(1))?)
    }
}
