//! The filter gradient in Winograd's points: per point, the input's tiles, transposed, times the gradient's.

use super::Tiling;
use super::axes::Map;
use super::pass::{Pass, spaced, spaced_const};
use super::tiles::Planes;
use crate::kernels::Buffer;
use crate::kernels::buffer::with_scratch;
use crate::kernels::conv::Geometry;
use crate::kernels::gemm::{Left, PANEL, Product, Right, padded};
use crate::kernels::parallel::{self, Shared};

/// Tiles transformed by one task.
const TILES_PER_TASK: usize = 16;

impl Tiling {
    /// The gradient of a plain convolution's filter, as (taps, inputs, outputs).
    pub fn filter_gradient(self, g: &Geometry, x: &[f32], dy: &[f32]) -> Buffer {
        let (rows, across) = (g.batch * self.down(g), self.across(g));
        let (inputs, outputs) = (g.input.channels, g.output.channels);
        // Tiles summed by one product: with few channels, so few that their points stay in cache.
        let tiles = if inputs + outputs <= 128 { 64 } else { 128 };
        let (per_round, per_task) = (rows.div_ceil((rows * across).div_ceil(tiles)), TILES_PER_TASK.div_ceil(across));
        let [of_x, of_dy] = [inputs, outputs].map(|channels| Planes::new(self, per_round * across, channels));
        let (mut x_points, mut dy_points) = (Buffer::dirty(of_x.len), Buffer::dirty(of_dy.len));
        let width = outputs.next_multiple_of(PANEL);
        let plane = padded(inputs * width);
        let mut sums = Buffer::dirty(self.points() * plane);
        for round in (0..rows.div_ceil(per_round)).map(|round| parallel::piece(round, per_round, rows)) {
            let shared = [Shared::new(&mut x_points), Shared::new(&mut dy_points)];
            parallel::for_each(round.len().div_ceil(per_task), |task| {
                let own = parallel::piece(task, per_task, round.len());
                let rows = round.start + own.start..round.start + own.end;
                // SAFETY: each task has its own tiles.
                unsafe {
                    self.spread(g, Map::Input, x, rows.clone(), of_x, shared[0], own.start * across);
                    self.spread(g, Map::OutputAdjoint, dy, rows, of_dy, shared[1], own.start * across);
                }
            });
            let product = Product::new(inputs, round.len() * across, width, width).adding(round.start > 0);
            parallel::for_pieces(&mut sums, plane, |start, sums| {
                let left = Left::transposed(&x_points[start / plane * of_x.plane..], of_x.row);
                product.run(left, Right::rows(&dy_points[start / plane * of_dy.plane..], of_dy.row), sums);
            });
        }
        self.to_taps(g, &sums, plane, width)
    }

    /// Takes the gradient from points, `plane` apart with rows `width` apart, back to taps.
    fn to_taps(self, g: &Geometry, sums: &[f32], plane: usize, width: usize) -> Buffer {
        let (inputs, outputs, taps_x) = (g.input.channels, g.output.channels, g.kernel[1]);
        let (points_y, points_x) = (self.axis(0).points(), self.axis(1).points());
        let per_task = (1024 / width).max(1);
        let mut gradient = Buffer::dirty(g.filter_len());
        let shared = Shared::new(&mut gradient);
        parallel::for_each(inputs.div_ceil(per_task), |task| {
            let own = parallel::piece(task, per_task, inputs);
            let (len, tap_len) = (own.len() * width, inputs * outputs);
            let (source, target) =
                (sums[own.start * width..].as_ptr(), shared.pointer(own.start * outputs..g.filter_len()));
            let spacing = padded(len);
            with_scratch([points_y * taps_x * spacing], |[half]| {
                let half = half.as_mut_ptr();
                // SAFETY: in every point and tap this task reads and writes only its own input channels, and the
                // scratch holds them for each point down and tap across.
                unsafe {
                    let pass = Pass::new(spaced_const(source, plane), spaced(half, spacing), len);
                    pass.repeated(points_y, points_x * plane, taps_x * spacing).run(self.0[1], Map::FilterAdjoint);
                    for x in 0..taps_x {
                        let sources = spaced_const(half.add(x * spacing), taps_x * spacing);
                        let pass = Pass::new(sources, spaced(target.add(x * tap_len), taps_x * tap_len), outputs);
                        pass.repeated(own.len(), width, outputs).run(self.0[0], Map::FilterAdjoint);
                    }
                }
            });
        });
        gradient
    }
}
