//! Centre crop and bilinear resize, with the bytes of Pillow's `ImageOps.fit(image, size, BILINEAR)`.
//!
//! Published scores compare against real images that Pillow resized, so the rounding matters: rows first, to bytes,
//! then columns. General resizing crates round otherwise, and spend most of a 28-pixel image's time on their weights.
//! Pillow 13 turns the order round for tall images, which then differ from these by rounding.

use std::ops::Range;

use tfcl_core::Shape;

/// Weights are fixed-point numbers with this many binary places.
const PLACES: u32 = 22;
const HALF: u32 = 1 << (PLACES - 1);

/// The weights for one pair of sizes.
pub(crate) struct Resize {
    pub from: Shape,
    across: Axis,
    down: Axis,
}

impl Resize {
    pub fn new(from: Shape, to: Shape) -> Self {
        let (width, height, ratio) = (from.width as f64, from.height as f64, to.width as f64 / to.height as f64);
        let across = Axis::new(from.width, width.min(height * ratio), to.width);
        Self { from, across, down: Axis::new(from.height, height.min(width / ratio), to.height) }
    }

    /// Resizes one picture of `C` channels.
    pub fn apply<const C: usize>(&self, pixels: &[u8]) -> Vec<u8> {
        let (width, rows) = (self.across.starts.len(), self.down.reach());
        let mut narrow = vec![[0; C]; rows.len() * width];
        let lines = pixels.as_chunks::<C>().0.chunks_exact(self.from.width).skip(rows.start);
        for (line, out) in lines.zip(narrow.chunks_exact_mut(width)) {
            // Enlarging always takes two taps. Spelling that out unrolls the inner loop.
            match self.across.taps {
                2 => self.across.filter(2, line, out),
                taps => self.across.filter(taps, line, out),
            }
        }
        let (narrow, mut sums) = (narrow.as_flattened(), vec![0; width * C]);
        let mut out = Vec::with_capacity(self.down.starts.len() * sums.len());
        for (start, weights) in self.down.starts.iter().zip(self.down.weights.chunks_exact(self.down.taps)) {
            sums.fill(HALF);
            for (line, weight) in narrow[(start - rows.start) * width * C..].chunks_exact(width * C).zip(weights) {
                sums.iter_mut().zip(line).for_each(|(sum, &value)| *sum = accumulate(*sum, value, *weight));
            }
            out.extend(sums.iter().copied().map(byte));
        }
        out
    }
}

/// For each output position, `taps` weights of the input positions from its start on.
struct Axis {
    taps: usize,
    starts: Vec<usize>,
    weights: Vec<u32>,
}

impl Axis {
    /// Maps the middle `kept` of `from` pixels onto `to`, by a triangle that widens when shrinking.
    fn new(from: usize, kept: f64, to: usize) -> Self {
        // Pillow holds the edges of the crop in single precision.
        let margin = (from as f64 - kept) / 2.0;
        let (first, last) = (margin as f32, (margin + kept) as f32);
        let scale = f64::from(last - first) / to as f64;
        let radius = scale.max(1.0);
        let taps = ((2.0 * radius).ceil() as usize).min(from);
        let (mut starts, mut weights) = (Vec::new(), Vec::new());
        for position in 0..to {
            let centre = f64::from(first) + (position as f64 + 0.5) * scale;
            let start = ((centre - radius + 0.5) as usize).min(from - taps);
            let triangle = (start..start + taps).map(|x| (1.0 - ((x as f64 - centre + 0.5) / radius).abs()).max(0.0));
            let total: f64 = triangle.clone().sum();
            weights.extend(triangle.map(|weight| (weight / total * f64::from(1 << PLACES) + 0.5) as u32));
            starts.push(start);
        }
        Self { taps, starts, weights }
    }

    /// The input positions that any output depends on.
    fn reach(&self) -> Range<usize> {
        self.starts[0]..self.starts[self.starts.len() - 1] + self.taps
    }

    #[inline(always)]
    fn filter<const C: usize>(&self, taps: usize, line: &[[u8; C]], out: &mut [[u8; C]]) {
        for ((out, &start), weights) in out.iter_mut().zip(&self.starts).zip(self.weights.chunks_exact(taps)) {
            let mut sums = [HALF; C];
            for (pixel, &weight) in line[start..][..taps].iter().zip(weights) {
                sums = std::array::from_fn(|channel| accumulate(sums[channel], pixel[channel], weight));
            }
            *out = sums.map(byte);
        }
    }
}

/// Weights sum to about one, so this cannot wrap. Saying so lets builds with overflow checks vectorise it.
fn accumulate(sum: u32, value: u8, weight: u32) -> u32 {
    sum.wrapping_add(u32::from(value).wrapping_mul(weight))
}

fn byte(sum: u32) -> u8 {
    (sum >> PLACES).min(255) as u8
}
