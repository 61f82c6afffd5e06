//! The networks. They hold no numbers: each pass is given its [weights](tfcl_nn::Bound).

mod compact_unet;
mod decoder;
mod encoder;
mod improved_unet;
mod residual;
mod resnet;

pub use compact_unet::CompactUNet;
pub use decoder::{Decoder, DecoderSettings};
pub use encoder::{Encoder, EncoderSettings};
pub use improved_unet::ImprovedUNet;
pub use resnet::ResNet;
use tfcl_core::check::within;
use tfcl_core::{Result, Shape};

/// How many times the longer side must be halved to come to 32 pixels or fewer. Settings describe networks for
/// 32 pixels, and each doubling adds a level.
fn doublings(shape: Shape) -> usize {
    shape.height.max(shape.width).div_ceil(32).next_power_of_two().ilog2() as usize
}

/// `widths`, finest level first, after a new finest level of half the width for each doubling of the image.
fn levels(widths: impl Iterator<Item = usize>, shape: Shape) -> Vec<usize> {
    let mut widths: Vec<_> = widths.collect();
    for _ in 0..doublings(shape) {
        widths.insert(0, (widths[0] / 2).max(16.min(widths[0])));
    }
    widths
}

fn validate_stack(key: &str, widths: &[usize], kernel: usize) -> Result<()> {
    within(&format!("{key}.widths (their number)"), widths.len(), 1..=5)?;
    widths.iter().try_for_each(|&width| within(&format!("{key}.widths"), width, 1..=2048))?;
    within(&format!("{key}.kernel"), kernel, 3..=4)
}
