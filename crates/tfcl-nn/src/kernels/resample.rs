//! Pooling and upsampling of channels-last images.

use std::ops::Range;

use super::{Buffer, parallel};

/// A square window that slides over a batch of images. Padding counts for neither the mean nor the maximum.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// Batch, height, width and channels of the input.
    pub input: [usize; 4],
    pub size: usize,
    pub stride: usize,
    pub pad: usize,
}

impl Window {
    pub fn output(&self) -> [usize; 4] {
        let [batch, height, width, channels] = self.input;
        let side = |side: usize| (side + 2 * self.pad - self.size) / self.stride + 1;
        [batch, side(height), side(width), channels]
    }

    fn span(&self, index: usize, side: usize) -> Range<usize> {
        let start = index * self.stride;
        start.saturating_sub(self.pad)..side.min(start + self.size - self.pad)
    }

    /// Where in one image the pixels under output pixel (`y`, `x`) start, and how many there are.
    #[inline(always)]
    fn pixels(&self, y: usize, x: usize) -> (impl Iterator<Item = usize>, usize) {
        let [_, height, width, channels] = self.input;
        let (rows, columns) = (self.span(y, height), self.span(x, width));
        let count = rows.len() * columns.len();
        (rows.flat_map(move |y| columns.clone().map(move |x| (y * width + x) * channels)), count)
    }
}

/// The larger of two numbers, or NaN if either is. It has no branch, which would compile to a slow masked store.
#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    f32::from_bits(if a > b { a } else { b }.to_bits() | u32::from(a.is_nan()).wrapping_neg())
}

/// The mean, or else the maximum, under each position of the window.
pub fn pool(x: &[f32], window: Window, mean: bool) -> Buffer {
    let [batch, height, width, channels] = window.output();
    let (row_len, image_len) = (width * channels, x.len() / batch);
    parallel::fill(batch * height * row_len, row_len, |start, output| {
        vectorised!(for (row, output) in (start / row_len..).zip(output.chunks_exact_mut(row_len)) {
            let image = &x[row / height * image_len..][..image_len];
            for (column, target) in output.chunks_exact_mut(channels).enumerate() {
                let (pixels, count) = window.pixels(row % height, column);
                let share = 1.0 / count as f32;
                target.fill(if mean { 0.0 } else { f32::NEG_INFINITY });
                for pixel in pixels {
                    for (y, &x) in target.iter_mut().zip(&image[pixel..]) {
                        *y = if mean { *y + x * share } else { larger(*y, x) };
                    }
                }
            }
        });
    })
}

/// The gradient of [`pool`]. Of equal maxima, the first takes it all.
pub fn pool_backward(x: &[f32], gradient: &[f32], window: Window, mean: bool) -> Buffer {
    let [batch, _, width, channels] = window.output();
    let (image_len, output_len) = (x.len() / batch, gradient.len() / batch);
    parallel::fill(x.len(), image_len, |start, output| {
        output.fill(0.0);
        vectorised!(for (index, dx) in (start / image_len..).zip(output.chunks_exact_mut(image_len)) {
            let image = &x[index * image_len..][..image_len];
            for (position, dy) in gradient[index * output_len..][..output_len].chunks_exact(channels).enumerate() {
                let under = || window.pixels(position / width, position % width);
                if mean {
                    let (pixels, count) = under();
                    let share = 1.0 / count as f32;
                    for pixel in pixels {
                        for (dx, dy) in dx[pixel..].iter_mut().zip(dy) {
                            *dx += dy * share;
                        }
                    }
                } else {
                    for (c, dy) in dy.iter().enumerate() {
                        let best =
                            under().0.map(|pixel| pixel + c).reduce(|a, b| if image[b] > image[a] { b } else { a });
                        best.into_iter().for_each(|best| dx[best] += dy);
                    }
                }
            }
        });
    })
}

/// Repeats each pixel of `x`, of `width` pixels a row, 2 x 2 times, and adds `skip`.
pub fn upsample(x: &[f32], width: usize, channels: usize, skip: Option<&[f32]>) -> Buffer {
    let row_len = 2 * width * channels;
    parallel::fill(4 * x.len(), row_len, |start, output| {
        for (row, output) in (start / row_len..).zip(output.chunks_exact_mut(row_len)) {
            for (column, target) in output.chunks_exact_mut(channels).enumerate() {
                target.copy_from_slice(&x[(row / 2 * width + column / 2) * channels..][..channels]);
            }
            if let Some(skip) = skip {
                vectorised!(super::elementwise::add_rows(&skip[row * row_len..][..row_len], output));
            }
        }
    })
}

/// The gradient of [`upsample`] with respect to `x`.
pub fn upsample_backward(gradient: &[f32], width: usize, channels: usize) -> Buffer {
    let row_len = width * channels;
    parallel::fill(gradient.len() / 4, row_len, |start, output| {
        vectorised!(for (rows, output) in gradient[4 * start..].chunks(4 * row_len).zip(output.chunks_mut(row_len)) {
            for (column, target) in output.chunks_exact_mut(channels).enumerate() {
                let (upper, lower) = (&rows[2 * column * channels..], &rows[2 * (row_len + column * channels)..]);
                let (upper, lower) = (upper.iter().zip(&upper[channels..]), lower.iter().zip(&lower[channels..]));
                for (y, ((a, b), (c, d))) in target.iter_mut().zip(upper.zip(lower)) {
                    *y = (a + b) + (c + d);
                }
            }
        });
    })
}
