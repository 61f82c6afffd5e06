//! The filter gradient as one matrix product: the patches, transposed, times the output's gradient.

use super::Geometry;
use super::direct::copy_patches;
use crate::kernels::Buffer;
use crate::kernels::buffer::with_scratch;
use crate::kernels::elementwise::column_sums;
use crate::kernels::gemm::{Left, PANEL, Product, padded};
use crate::kernels::pack::pack_matrix;
use crate::kernels::parallel::{self, Shared};

/// Pixels summed by one product.
const PIXELS: usize = 128;
/// The most rows and columns of the gradient that one task makes.
const BLOCK: [usize; 2] = [288, 192];
/// A gradient with fewer blocks than this is also split by pixels, and the parts are added up.
const TASKS: usize = 8;

/// The gradient of a plain convolution's filter, as (taps, inputs, outputs).
pub fn filter_gradient(g: &Geometry, x: &[f32], dy: &[f32]) -> Buffer {
    let (pixels, depth, outputs) = (g.batch * g.output.pixels(), g.taps() * g.input.channels, g.output.channels);
    let height = depth.div_ceil(depth.div_ceil(BLOCK[0])).next_multiple_of(6);
    let width = outputs.div_ceil(outputs.div_ceil(BLOCK[1])).next_multiple_of(PANEL);
    let (down, across) = (depth.div_ceil(height), outputs.div_ceil(width));
    let share = pixels.div_ceil(TASKS.div_ceil(down * across)).next_multiple_of(2 * PIXELS);
    let parts = pixels.div_ceil(share);

    let mut partial = Buffer::dirty(parts * g.filter_len());
    let shared = Shared::new(&mut partial);
    parallel::for_each(parts * down * across, |task| {
        let (part, block) = (task / (down * across), task % (down * across));
        let (rows, columns) =
            (parallel::piece(block / across, height, depth), parallel::piece(block % across, width, outputs));
        let (own, stride) = (parallel::piece(part, share, pixels), padded(height));
        with_scratch([PIXELS * stride, PIXELS * width], |[patches, panels]| {
            for first in own.clone().step_by(PIXELS) {
                let count = PIXELS.min(own.end - first);
                copy_patches(g, x, first..first + count, rows.clone(), patches, stride);
                let source = Left::rows(&dy[first * outputs + columns.start..], outputs);
                let right = pack_matrix(source, count, columns.len(), panels);
                let product = Product::new(rows.len(), count, columns.len(), outputs).adding(first > own.start);
                let start = part * g.filter_len() + rows.start * outputs + columns.start;
                // SAFETY: each task has its own block of its own part.
                unsafe { product.run_shared(Left::transposed(patches, stride), right, shared, start) };
            }
        });
    });
    if parts == 1 { partial } else { column_sums(&partial, g.filter_len()) }
}
