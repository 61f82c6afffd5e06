//! DEDM's criterion.

use fearless_simd::{Level, dispatch};
use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;
use tfcl_core::{Criterion, Error, Images, Result, Student};

use super::check_description;

/// The divergence per unit of mean squared error, on the scale of the paper's γ.
const SCALE: f64 = 69.9;
/// Completes three bytes to a float from 0.5 to 2.
const TOP_BYTE: u8 = 0x3F;
/// Less work than this, in values compared, is not worth waking another thread.
const VALUES_PER_TASK: usize = 1 << 17;

/// DEDM Eq. 7-9: the divergence between images after forward diffusion to step t* = 100.
///
/// Diffusion turns an image x into a Gaussian around √ᾱ x. The mean of the two KL divergences between two such
/// Gaussians of one variance is proportional to ‖x - x′‖². What is computed is therefore **69.9 times the mean squared
/// difference of pixels in [-1, 1], between images paired by their index**. If one set is smaller, it is cycled.
///
/// This departs from the paper's text, which names the Jensen-Shannon divergence. That is at most ln 2, which it
/// reaches for almost any two images, so it could not meet thresholds of up to 40. The factor is that of the authors'
/// related code, which fixes σ at 0.01. As unrelated images are paired, two samples of one distribution do not score 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct DiffusedJs;

impl Criterion for DiffusedJs {
    /// Comparing is bound by memory, so each number holds three of an image's bytes, or else one of them three times.
    fn describe(&self, images: &Images, _: Option<&dyn Student>) -> Result<Array2<f32>> {
        let pack = |&[a, b, c]: &[u8; 3]| f32::from_le_bytes([a, b, c, TOP_BYTE]);
        let (numbers, width) = match images.shape().values() {
            values if values.is_multiple_of(3) => (images.bytes().as_chunks().0.iter().map(pack).collect(), values / 3),
            values => (images.bytes().iter().map(|&value| pack(&[value; 3])).collect(), values),
        };
        Array2::from_shape_vec((images.len(), width), numbers).map_err(Error::input)
    }

    fn unpack_rows(&self, rows: ArrayView2<f32>) -> Array2<f32> {
        let get_pixel = |(row, column): (usize, usize)| rows[[row, column / 3]].to_le_bytes()[column % 3];
        Array2::from_shape_fn((rows.nrows(), 3 * rows.ncols()), |index| f32::from(get_pixel(index)) / 127.5 - 1.0)
    }

    fn distance(&self, a: ArrayView2<f32>, b: ArrayView2<f32>) -> Result<f64> {
        Ok(self.distances(a, &[b])?[0])
    }

    /// Takes one image of `a` at a time through all the sets, so that only the sets are read from memory.
    fn distances(&self, a: ArrayView2<f32>, others: &[ArrayView2<f32>]) -> Result<Vec<f64>> {
        let width = a.ncols();
        check_description(a, width)?;
        others.iter().try_for_each(|b| check_description(b.view(), width))?;
        let (a, others) = (a.as_standard_layout(), others.iter().map(|b| b.as_standard_layout()).collect::<Vec<_>>());
        let pairs: Vec<usize> = others.iter().map(|b| b.nrows().max(a.nrows())).collect();
        let Some(&most) = pairs.iter().max() else { return Ok(Vec::new()) };

        let (mut errors, level) = (vec![0; most * others.len()], Level::new());
        let tasks = errors.par_chunks_mut(others.len()).with_min_len(VALUES_PER_TASK.div_ceil(width * others.len()));
        tasks.enumerate().for_each(|(pair, errors)| {
            for ((error, b), _) in errors.iter_mut().zip(&others).zip(&pairs).filter(|(_, pairs)| pair < **pairs) {
                let [x, y] = [a.row(pair % a.nrows()), b.row(pair % b.nrows())]
                    .map(|row| row.to_slice().expect("a row in standard layout is contiguous"));
                *error = dispatch!(level, _simd => squared_error(bytemuck::cast_slice(x), bytemuck::cast_slice(y)));
            }
        });
        let total = |set: usize| errors[set..].iter().step_by(others.len()).sum::<u64>() as f64 / 127.5_f64.powi(2);
        Ok(pairs.iter().enumerate().map(|(set, pairs)| SCALE * total(set) / (pairs * width * 3) as f64).collect())
    }
}

/// ‖x - y‖², exactly.
#[inline(always)]
fn squared_error(x: &[u8], y: &[u8]) -> u64 {
    /// So many squares of bytes fit 31 bits.
    const RUN: usize = 1 << 15;
    let mut total = 0;
    for (x, y) in x.chunks(RUN).zip(y.chunks(RUN)) {
        let mut sum = 0_i32;
        for (&x, &y) in x.iter().zip(y) {
            let difference = i32::from(i16::from(x).wrapping_sub(i16::from(y)));
            sum = sum.wrapping_add(difference.wrapping_mul(difference));
        }
        total += sum as u64;
    }
    total
}
