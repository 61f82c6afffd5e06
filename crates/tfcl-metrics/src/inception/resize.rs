//! The resize that is part of FID's definition: PyTorch's bilinear one, on floats and without antialiasing.

use rayon::prelude::*;
use tfcl_core::{Error, Images, Result, Shape};

pub const SIDE: usize = 299;

/// For each output index, the two input indices around it and the second one's weight.
fn neighbours(inputs: usize) -> Vec<(usize, usize, f32)> {
    let around = |i: usize| {
        let at = ((i as f32 + 0.5) * (inputs as f32 / SIDE as f32) - 0.5).max(0.0);
        (at as usize, (at as usize + 1).min(inputs - 1), at.fract())
    };
    (0..SIDE).map(around).collect()
}

/// `images` at 299 x 299 x 3, in [-1, 1].
pub fn to_input(images: &Images) -> Result<Vec<f32>> {
    let Shape { height, width, channels } = images.shape();
    if channels != 1 && channels != 3 {
        return Err(Error::input(format!("Inception takes images of 1 or 3 channels, not {channels}")));
    }
    let (rows, columns, source) = (neighbours(height), neighbours(width), images.to_signed());
    let mut resized = vec![0.0; images.len() * SIDE * SIDE * 3];
    resized.par_chunks_mut(SIDE * 3).enumerate().for_each_init(Vec::new, |line, (index, target)| {
        let (above, below, weight) = rows[index % SIDE];
        let row = |y: usize| &source[(index / SIDE * height + y) * width * channels..][..width * channels];
        line.clear();
        line.extend(row(above).iter().zip(row(below)).map(|(a, b)| a + (b - a) * weight));
        for (pixel, &(left, right, weight)) in target.as_chunks_mut::<3>().0.iter_mut().zip(&columns) {
            for (c, value) in pixel.iter_mut().enumerate() {
                let [a, b] = [left, right].map(|x| line[x * channels + c.min(channels - 1)]);
                *value = a + (b - a) * weight;
            }
        }
    });
    Ok(resized)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From `torch.nn.functional.interpolate(x / 127.5 - 1, 299, mode="bilinear", align_corners=False)`.
    #[test]
    fn it_matches_pytorch() -> Result<()> {
        let resized =
            to_input(&Images::new(Shape { height: 2, width: 3, channels: 1 }, vec![0, 255, 30, 200, 90, 10])?)?;
        for ((y, x), expected) in [
            ((0, 0), -1.00000),
            ((100, 77), -0.31151),
            ((150, 200), -0.26386),
            ((298, 140), -0.21621),
            ((200, 298), -0.89665),
        ] {
            assert!((resized[(y * SIDE + x) * 3 + 2] - expected).abs() < 1e-5, "at {y}, {x}");
        }
        Ok(())
    }
}
