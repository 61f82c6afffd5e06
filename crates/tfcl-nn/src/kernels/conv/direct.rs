//! Convolution as one matrix product, on blocks small enough that their patches stay in cache.

use std::ops::Range;

use super::{Epilogue, Geometry};
use crate::kernels::Buffer;
use crate::kernels::buffer::with_scratch;
use crate::kernels::elementwise::add_rows;
use crate::kernels::gemm::{Left, PANEL, Product, Right, padded};
use crate::kernels::pack::pack;
use crate::kernels::parallel::{self, PIECE, Shared};

/// Floats of patches in one block.
const BLOCK: usize = 48 * 1024;

/// The work of [`gather`], or of [`scatter`] if transposed, with each move of a value counted as a few multiply-adds.
pub fn cost(g: &Geometry) -> usize {
    let (inputs, outputs) = (g.input.channels, g.output.channels);
    let per_image = if g.transposed {
        g.input.pixels() * (g.taps() * outputs).next_multiple_of(PANEL) * (inputs + 12)
    } else {
        let moves = if g.is_pointwise() { 0 } else { 6 };
        g.output.pixels() * g.taps() * inputs * (outputs.next_multiple_of(PANEL) + moves)
    };
    g.batch * per_image + 8 * g.filter_len()
}

/// The filter as a (taps x inputs) by outputs matrix.
pub fn pack_for_gather(g: &Geometry, filter: &[f32]) -> Buffer {
    let panel_len = g.taps() * g.input.channels * PANEL;
    parallel::fill(g.output.channels.div_ceil(PANEL) * panel_len, panel_len, |start, panels| {
        for (index, panel) in (start / panel_len..).zip(panels.chunks_exact_mut(panel_len)) {
            pack_taps(g, filter, index, 0..g.input.channels, panel);
        }
    })
}

/// Packs one panel of outputs as (taps, `inputs`, panel width).
pub fn pack_taps(g: &Geometry, filter: &[f32], panel: usize, inputs: Range<usize>, target: &mut [f32]) {
    for (tap, target) in target.chunks_exact_mut(inputs.len() * PANEL).enumerate() {
        let columns = (panel * PANEL..g.output.channels).map(|output| g.filter_index(tap, inputs.start, output));
        pack(filter, columns, g.input_step(), target);
    }
}

/// The filter as an inputs by (taps x outputs) matrix.
pub fn pack_for_scatter(g: &Geometry, filter: &[f32]) -> Buffer {
    let (outputs, panel_len) = (g.output.channels, g.input.channels * PANEL);
    parallel::fill((g.taps() * outputs).div_ceil(PANEL) * panel_len, panel_len, |start, panels| {
        for (index, panel) in (start / panel_len..).zip(panels.chunks_exact_mut(panel_len)) {
            let columns = (index * PANEL..g.taps() * outputs).map(|j| g.filter_index(j / outputs, 0, j % outputs));
            pack(filter, columns, g.input_step(), panel);
        }
    })
}

/// For a plain convolution `g`, calls `visit(row, columns, start)` for each run of the patches of `pixels` that lies
/// inside the image: those columns of that patch are the input values from `start`. Says whether a patch sticks out
/// by first calling `clipped(row)`.
#[inline(always)]
fn for_each_run<T>(
    g: &Geometry,
    pixels: Range<usize>,
    state: &mut T,
    clipped: impl Fn(&mut T, usize),
    visit: impl Fn(&mut T, usize, Range<usize>, usize),
) {
    let (input, output, channels) = (g.input, g.output, g.input.channels);
    let mut image = pixels.start / output.pixels();
    let (mut y, mut x) = (pixels.start % output.pixels() / output.width, pixels.start % output.width);
    let inside = |at: usize, axis: usize, side: usize| {
        let end = g.kernel[axis].min((side + g.pad[axis]).saturating_sub(at * g.stride));
        g.pad[axis].saturating_sub(at * g.stride).min(end)..end
    };
    for row in 0..pixels.len() {
        let (rows, columns) = (inside(y, 0, input.height), inside(x, 1, input.width));
        if rows.len() * columns.len() < g.taps() {
            clipped(state, row);
        }
        for tap in rows.filter(|_| !columns.is_empty()) {
            let line = image * input.height + y * g.stride + tap - g.pad[0];
            let start = (line * input.width + x * g.stride + columns.start - g.pad[1]) * channels;
            let first = tap * g.kernel[1];
            visit(state, row, (first + columns.start) * channels..(first + columns.end) * channels, start);
        }
        x += 1;
        if x == output.width {
            (x, y) = (0, y + 1);
            if y == output.height {
                (y, image) = (0, image + 1);
            }
        }
    }
}

/// Copies `columns` of the patches of `pixels` to rows of `patches` that are `stride` apart.
pub fn copy_patches(
    g: &Geometry,
    x: &[f32],
    pixels: Range<usize>,
    columns: Range<usize>,
    mut patches: &mut [f32],
    stride: usize,
) {
    for_each_run(
        g,
        pixels,
        &mut patches,
        |patches, row| patches[row * stride..][..columns.len()].fill(0.0),
        |patches, row, run, start| {
            let (first, last) = (run.start.max(columns.start), run.end.min(columns.end));
            if first < last {
                let source = &x[start + first - run.start..][..last - first];
                patches[row * stride + first - columns.start..][..source.len()].copy_from_slice(source);
            }
        },
    );
}

/// Pixels in a block whose patches have `width` values.
fn block_rows(width: usize) -> usize {
    (BLOCK / width).clamp(48, 384) / 12 * 12
}

/// A plain convolution: each block of patches times the filter.
pub fn gather(g: &Geometry, x: &[f32], filter: &[f32], then: &Epilogue) -> Buffer {
    let (pixels, depth, outputs) = (g.batch * g.output.pixels(), g.taps() * g.input.channels, g.output.channels);
    // A sum's order does not depend on its block, so blocks may follow the number of threads.
    let tasks = if pixels * g.filter_len() < 64 * PIECE { 1 } else { 2 * rayon::current_num_threads() };
    let blocks = pixels.div_ceil(block_rows(depth));
    let rows = pixels.div_ceil(blocks).next_multiple_of(6);
    let (blocks, width) = (pixels.div_ceil(rows), outputs.div_ceil(tasks.div_ceil(blocks)).next_multiple_of(PANEL));
    let groups = outputs.div_ceil(width);

    let mut output = Buffer::dirty(pixels * outputs);
    let shared = Shared::new(&mut output);
    parallel::for_each(blocks * groups, |task| {
        let (pixels, columns) =
            (parallel::piece(task / groups, rows, pixels), parallel::piece(task % groups, width, outputs));
        let (start, stride) = (pixels.start * outputs, padded(depth));
        with_scratch([if g.is_pointwise() { 0 } else { rows * stride }], |[patches]| {
            let left = if g.is_pointwise() {
                Left::rows(&x[pixels.start * depth..], depth)
            } else {
                copy_patches(g, x, pixels.clone(), 0..depth, patches, stride);
                Left::rows(patches, stride)
            };
            let right = Right::packed(&filter[columns.start * depth..], depth);
            let product = Product::new(pixels.len(), depth, columns.len(), outputs);
            // SAFETY: each task has its own block of rows and columns.
            unsafe { product.run_shared(left, right, shared, start + columns.start) };
        });
        if groups == 1 {
            // SAFETY: with one group of columns, the rows are this task's alone.
            then.apply(start, unsafe { shared.slice(start..pixels.end * outputs) });
        }
    });
    if groups > 1 {
        parallel::for_pieces(&mut output, PIECE.next_multiple_of(outputs), |start, piece| then.apply(start, piece));
    }
    output
}

/// A transposed convolution: each block of pixels times the filter gives patches, which are added to the output.
pub fn scatter(g: &Geometry, x: &[f32], filter: &[f32], then: &Epilogue) -> Buffer {
    let (depth, width, adjoint) = (g.input.channels, g.taps() * g.output.channels, g.adjoint());
    let (rows, stride) = (block_rows(width), padded(width));
    // Patches overlap within an image, so a task takes whole images.
    let images = (rows / g.input.pixels()).clamp(1, g.batch.div_ceil(2));
    let mut output = Buffer::dirty(g.batch * g.output.len());
    parallel::for_pieces(&mut output, images * g.output.len(), |start, mut output| {
        let x = &x[start / g.output.len() * g.input.len()..];
        let pixels = output.len() / g.output.len() * g.input.pixels();
        output.fill(0.0);
        with_scratch([rows * stride], |[patches]| {
            for pixels in (0..pixels.div_ceil(rows)).map(|block| parallel::piece(block, rows, pixels)) {
                let (left, right) = (Left::rows(&x[pixels.start * depth..], depth), Right::packed(filter, depth));
                Product::new(pixels.len(), depth, width.next_multiple_of(PANEL), stride).run(left, right, patches);
                vectorised!(for_each_run(
                    &adjoint,
                    pixels,
                    &mut output,
                    |_, _| {},
                    #[inline(always)]
                    |output, row, run, start| add_rows(
                        &patches[row * stride..][run.clone()],
                        &mut output[start..][..run.len()]
                    ),
                ));
            }
        });
        then.apply(start, output);
    });
    output
}
