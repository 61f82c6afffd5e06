//! Winograd convolution: tiles are transformed to points, each point is one small matrix product over the channels,
//! and the products are transformed back. A 3 x 3 kernel needs a quarter of the multiplications this way.

mod axes;
mod gradient;
mod pass;
mod tiles;

use super::direct::pack_taps;
use super::{Epilogue, Geometry};
use crate::kernels::Buffer;
use crate::kernels::buffer::with_scratch;
use crate::kernels::gemm::{Left, PANEL, Product, Right};
use crate::kernels::parallel::{self, Shared};
use axes::{AXES, Axis, Map};
use pass::{Pass, SHORTEST, spaced, spaced_const};
use tiles::Planes;

/// Input channels of a filter that are transformed at a time.
const FILTER_BLOCK: usize = 16;

/// The algorithm of the vertical and of the horizontal axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tiling([usize; 2]);

impl Tiling {
    /// The tilings that can compute `g`.
    pub fn all(g: Geometry) -> impl Iterator<Item = Self> {
        let usable = g.taps() > 1 && g.input.channels.min(g.output.channels) >= SHORTEST;
        let along = move |i: usize| {
            (0..AXES.len()).filter(move |&index| {
                let axis = &AXES[index];
                let same = (axis.taps, axis.stride, axis.transposed) == (g.kernel[i], g.stride, g.transposed);
                usable && same && (!axis.transposed || g.pad[i] == 1)
            })
        };
        along(0).flat_map(move |vertical| along(1).map(move |horizontal| Self([vertical, horizontal])))
    }

    /// Multiply-adds, with each transformed value counted as a few.
    pub fn cost(self, g: &Geometry) -> usize {
        let (inputs, outputs) = (g.input.channels, g.output.channels.next_multiple_of(PANEL));
        let tiles = g.batch * self.down(g) * self.across(g);
        self.points() * (tiles * (inputs * outputs + 10 * (inputs + outputs) + 200) + 16 * inputs * outputs)
    }

    fn axis(self, i: usize) -> &'static Axis {
        &AXES[self.0[i]]
    }

    fn points(self) -> usize {
        self.axis(0).points() * self.axis(1).points()
    }

    /// Rows of tiles in an image.
    fn down(self, g: &Geometry) -> usize {
        g.output.height.div_ceil(self.axis(0).outputs())
    }

    /// Tiles in a row.
    fn across(self, g: &Geometry) -> usize {
        g.output.width.div_ceil(self.axis(1).outputs())
    }

    /// The distance between the matrices of two points of a prepared filter.
    fn filter_plane(g: &Geometry) -> usize {
        g.output.channels.next_multiple_of(PANEL) * g.input.channels + PANEL
    }

    /// The filter as one packed inputs by outputs matrix per point.
    pub fn prepare(self, g: &Geometry, filter: &[f32]) -> Buffer {
        let (inputs, plane, [taps_y, taps_x]) = (g.input.channels, Self::filter_plane(g), g.kernel);
        let (points_y, points_x) = (self.axis(0).points(), self.axis(1).points());
        let mut prepared = Buffer::dirty(self.points() * plane);
        let shared = Shared::new(&mut prepared);
        parallel::for_each(g.output.channels.div_ceil(PANEL), |panel| {
            let most = FILTER_BLOCK * PANEL;
            with_scratch([taps_y * taps_x * most, points_y * taps_x * most], |[taps, half]| {
                for block in (0..inputs.div_ceil(FILTER_BLOCK)).map(|i| parallel::piece(i, FILTER_BLOCK, inputs)) {
                    let (len, start) = (block.len() * PANEL, (panel * inputs + block.start) * PANEL);
                    pack_taps(g, filter, panel, block, &mut taps[..g.taps() * len]);
                    let first = shared.pointer(start..start + (self.points() - 1) * plane + len);
                    let (row, half) = (taps_x * len, half.as_mut_ptr());
                    // SAFETY: the scratch holds a row per tap and per point, and in every plane of the output this
                    // task has its panel to itself.
                    unsafe {
                        Pass::new(spaced_const(taps.as_ptr(), row), spaced(half, row), row).run(self.0[0], Map::Filter);
                        let pass = Pass::new(spaced_const(half, len), spaced(first, plane), len);
                        pass.repeated(points_y, row, points_x * plane).run(self.0[1], Map::Filter);
                    }
                }
            });
        });
        prepared
    }

    /// Rows of tiles in a task: enough tiles to make reading the filter worthwhile, few enough to stay in cache.
    fn rows_per_task(self, g: &Geometry) -> usize {
        let (rows, across) = (g.batch * self.down(g), self.across(g));
        let per_tile = self.points() * (g.input.channels + g.output.channels);
        let tiles = if per_tile <= 4096 { 24 } else { 48 };
        let tasks = (rows * across).div_ceil(tiles).next_multiple_of(rayon::current_num_threads());
        rows.div_ceil(tasks)
    }

    pub fn convolve(self, g: &Geometry, x: &[f32], filter: &[f32], then: &Epilogue) -> Buffer {
        let (rows, across, per_task) = (g.batch * self.down(g), self.across(g), self.rows_per_task(g));
        let (inputs, outputs) = (g.input.channels, g.output.channels);
        let [before, after] = [inputs, outputs].map(|channels| Planes::new(self, per_task * across, channels));
        let mut output = Buffer::dirty(g.batch * g.output.len());
        let shared = Shared::new(&mut output);
        parallel::for_each(rows.div_ceil(per_task), |task| {
            let rows = parallel::piece(task, per_task, rows);
            with_scratch([before.len, after.len], |[points, products]| {
                // SAFETY: the scratch is this task's own.
                unsafe { self.spread(g, Map::Input, x, rows.clone(), before, Shared::new(points), 0) };
                let product = Product::new(rows.len() * across, inputs, outputs.next_multiple_of(PANEL), after.row);
                for point in 0..self.points() {
                    let left = Left::rows(&points[point * before.plane..], before.row);
                    let right = Right::packed(&filter[point * Self::filter_plane(g)..], inputs);
                    product.run(left, right, &mut products[point * after.plane..]);
                }
                // SAFETY: each task has its own rows of tiles.
                unsafe { self.collect(g, products, after, rows, shared, then) };
            });
        });
        output
    }
}
