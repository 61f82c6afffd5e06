//! Normalisation, its scale and shift, and the activation after it, in one pass each way.
//!
//! The input is `samples` runs of pixels. Statistics are taken per sample and per group of channels, so batch
//! normalisation is the case of one sample and one group per channel.

use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::activation::{Activation, specialised};
use super::elementwise::{add_rows, period};
use super::lanes::zip;
use super::parallel::{self, PIECE, Shared};
use super::{Buffer, buffer::with_scratch};

/// Added to the variance.
pub const EPSILON: f32 = 1e-5;

#[derive(Clone, Copy, Debug)]
pub struct Grouping {
    pub samples: usize,
    pub channels: usize,
    pub groups: usize,
}

impl Grouping {
    /// The length of the pieces of a sample that tasks take.
    fn piece(&self) -> usize {
        (2 * PIECE).next_multiple_of(period(self.channels))
    }

    /// Fills `line` with a number per channel, over and over.
    #[inline(always)]
    fn spread(&self, per_channel: &[f32], line: &mut [f32]) {
        line.chunks_exact_mut(self.channels).for_each(|pixel| pixel.copy_from_slice(per_channel));
    }

    /// Adds up, per channel, the two lines of sums that `task(range, first, second)` makes of each piece of a sample.
    fn sums(&self, len: usize, task: impl Fn(std::ops::Range<usize>, &mut [f32], &mut [f32]) + Sync) -> Vec<f32> {
        let (channels, line) = (self.channels, period(self.channels));
        let mut partial = vec![0.0; len.div_ceil(self.piece()) * 2 * channels];
        parallel::for_pieces(&mut partial, 2 * channels, |start, sums| {
            with_scratch([line; 2], |[first, second]| {
                first.fill(0.0);
                second.fill(0.0);
                task(parallel::piece(start / (2 * channels), self.piece(), len), first, second);
                add_rows(first, &mut sums[..channels]);
                add_rows(second, &mut sums[channels..]);
            });
        });
        let mut sums = vec![0.0; 2 * channels];
        add_rows(&partial, &mut sums);
        sums
    }
}

/// The mean and the variance of each group of each sample, in that order.
pub fn moments(x: &[f32], grouping: Grouping) -> Buffer {
    let Grouping { samples, channels, groups } = grouping;
    let (len, mut moments) = (x.len() / samples, Buffer::dirty(samples * groups * 2));
    parallel::for_pieces(&mut moments, 2 * groups, |start, moments| {
        let x = &x[start / (2 * groups) * len..][..len];
        // Sums are taken around one pixel, so that a large mean does not swamp the variance.
        let centre = &x[len / channels / 2 * channels..][..channels];
        let sums = grouping.sums(len, |range, first, second| {
            with_scratch([first.len()], |[centres]| {
                grouping.spread(centre, centres);
                vectorised!(simd => for x in x[range].chunks(centres.len()) {
                    let sums = [&mut first[..x.len()], second];
                    zip(simd, [x, centres], sums, #[inline(always)] |[x, centre], [first, second]| {
                        [first + (x - centre), (x - centre).mul_add(x - centre, second)]
                    });
                });
            });
        });
        let (share, size) = (channels as f64 / len as f64, channels / groups);
        for (group, moments) in moments.as_chunks_mut::<2>().0.iter_mut().enumerate() {
            let (mut mean, mut square) = (0.0, 0.0);
            for c in group * size..(group + 1) * size {
                let [centre, first, second] = [centre[c], sums[c], sums[channels + c]].map(f64::from);
                mean += (centre + first * share) / size as f64;
                square += (centre * centre + (2.0 * centre * first + second) * share) / size as f64;
            }
            moments.copy_from_slice(&[mean as f32, (square - mean * mean).abs() as f32]);
        }
    });
    moments
}

/// `activation(((x - mean) / deviation * gain + bias) * (1 + scale) + shift)`.
pub struct Norm<'a> {
    pub grouping: Grouping,
    pub activation: Activation,
    pub x: &'a [f32],
    pub moments: &'a [f32],
    pub gain: &'a [f32],
    pub bias: &'a [f32],
    /// Per sample, a scale for each channel and then a shift for each.
    pub modulation: Option<&'a [f32]>,
}

/// One sample's output is `activation((x - mean) * factor + offset)`, channel by channel.
struct Affine {
    mean: Vec<f32>,
    inverse_deviation: Vec<f32>,
    /// 1 + the modulation's scale.
    scale: Vec<f32>,
    factor: Vec<f32>,
    offset: Vec<f32>,
}

pub struct NormGradients {
    pub x: Buffer,
    pub gain: Buffer,
    pub bias: Buffer,
    pub modulation: Buffer,
}

impl Norm<'_> {
    fn affine(&self, sample: usize) -> Affine {
        let Grouping { channels, groups, .. } = self.grouping;
        let moments = self.moments[sample * groups * 2..][..groups * 2].as_chunks::<2>().0.iter();
        let per_channel = |value| std::iter::repeat_n(value, channels / groups);
        let mean = moments.clone().flat_map(|m| per_channel(m[0])).collect();
        let inverse_deviation: Vec<_> = moments.flat_map(|m| per_channel((m[1] + EPSILON).sqrt().recip())).collect();
        let modulation = |i: usize| self.modulation.map_or(0.0, |values| values[sample * 2 * channels + i]);
        let scale: Vec<_> = (0..channels).map(|c| 1.0 + modulation(c)).collect();
        let factor = (0..channels).map(|c| inverse_deviation[c] * self.gain[c] * scale[c]).collect();
        let offset = (0..channels).map(|c| self.bias[c] * scale[c] + modulation(channels + c)).collect();
        Affine { mean, inverse_deviation, scale, factor, offset }
    }

    /// Lends each of three per-channel arrays repeated to a full line.
    fn with_lines<T>(&self, arrays: [&[f32]; 3], work: impl FnOnce([&[f32]; 3]) -> T) -> T {
        with_scratch([period(self.grouping.channels); 3], |mut lines| {
            lines.iter_mut().zip(arrays).for_each(|(line, array)| self.grouping.spread(array, line));
            work(lines.map(|line| &*line))
        })
    }

    pub fn forward(&self) -> Buffer {
        let (len, mut output) = (self.x.len() / self.grouping.samples, Buffer::dirty(self.x.len()));
        parallel::for_pieces(&mut output, len, |first, output| {
            let affine = self.affine(first / len);
            self.with_lines([&affine.mean, &affine.factor, &affine.offset], |[mean, factor, offset]| {
                parallel::for_pieces(output, self.grouping.piece(), |start, y| {
                    let lines = y.chunks_mut(mean.len()).zip(self.x[first + start..].chunks(mean.len()));
                    specialised!(self.activation, |simd, f| for (y, x) in lines {
                        zip(
                            simd,
                            [x, mean, factor, offset],
                            [y],
                            #[inline(always)]
                            |[x, mean, factor, offset], _| [f.value(simd, (x - mean).mul_add(factor, offset))],
                        );
                    });
                });
            });
        });
        output
    }

    /// `own_moments` says that the moments were taken from `x`, so that the gradient flows through them too.
    pub fn backward(&self, gradient: &[f32], own_moments: bool) -> NormGradients {
        let Grouping { samples, channels, .. } = self.grouping;
        let (len, mut x) = (self.x.len() / samples, Buffer::dirty(self.x.len()));
        let per_sample: Vec<_> = (x.par_chunks_mut(len).with_max_len(1).enumerate())
            .map(|(sample, dx)| self.backward_sample(sample, &gradient[sample * len..][..len], dx, own_moments))
            .collect();
        let (mut gain, mut bias) = (Buffer::zeros(channels), Buffer::zeros(channels));
        let mut modulation = Buffer::dirty(samples * 2 * channels);
        for ((affine, sums), modulation) in per_sample.iter().zip(modulation.chunks_exact_mut(2 * channels)) {
            for c in 0..channels {
                let (plain, normalised) = (sums[c], sums[channels + c] * affine.inverse_deviation[c]);
                gain[c] += normalised * affine.scale[c];
                bias[c] += plain * affine.scale[c];
                (modulation[c], modulation[channels + c]) = (normalised * self.gain[c] + plain * self.bias[c], plain);
            }
        }
        NormGradients { x, gain, bias, modulation }
    }

    /// Fills `dx`. Returns, per channel, the sum of the gradient before the activation, then of it times `x - mean`.
    fn backward_sample(&self, sample: usize, dy: &[f32], dx: &mut [f32], own_moments: bool) -> (Affine, Vec<f32>) {
        let Grouping { channels, groups, .. } = self.grouping;
        let (x, affine) = (&self.x[sample * dy.len()..][..dy.len()], self.affine(sample));
        let shared = Shared::new(dx);
        let sums = self.with_lines([&affine.mean, &affine.factor, &affine.offset], |[mean, factor, offset]| {
            self.grouping.sums(x.len(), |range, first, second| {
                // SAFETY: each task has its own range.
                let dx = unsafe { shared.slice(range.clone()) }.chunks_mut(mean.len());
                let lines = dx.zip(x[range.clone()].chunks(mean.len()).zip(dy[range].chunks(mean.len())));
                specialised!(self.activation, |simd, f| for (dx, (x, dy)) in lines {
                    let (inputs, outputs) = ([x, dy, mean, factor, offset], [dx, first, second]);
                    zip(
                        simd,
                        inputs,
                        outputs,
                        #[inline(always)]
                        |[x, dy, mean, factor, offset], [_, first, second]| {
                            let before = f.pull_back(simd, (x - mean).mul_add(factor, offset), dy);
                            [before * factor, first + before, before.mul_add(x - mean, second)]
                        },
                    );
                });
            })
        });
        if own_moments {
            let (size, count) = (channels / groups, (x.len() / groups) as f32);
            let (mut constant, mut linear) = (vec![0.0; channels], vec![0.0; channels]);
            for group in (0..groups).map(|group| group * size..(group + 1) * size) {
                let mean_of = |sums: &[f32]| group.clone().map(|c| sums[c] * affine.factor[c]).sum::<f32>() / count;
                constant[group.clone()].fill(mean_of(&sums));
                linear[group.clone()].fill(mean_of(&sums[channels..]) * affine.inverse_deviation[group.start].powi(2));
            }
            self.with_lines([&affine.mean, &constant, &linear], |[mean, constant, linear]| {
                parallel::for_pieces(dx, self.grouping.piece(), |start, dx| {
                    let lines = dx.chunks_mut(mean.len()).zip(x[start..].chunks(mean.len()));
                    vectorised!(simd => for (dx, x) in lines {
                        zip(simd, [x, mean, constant, linear], [dx], #[inline(always)] |[x, mean, a, b], [dx]| {
                            [dx - (x - mean).mul_add(b, a)]
                        });
                    });
                });
            });
        }
        (affine, sums)
    }
}
