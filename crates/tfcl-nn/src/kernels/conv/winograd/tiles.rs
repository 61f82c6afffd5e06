//! From images to the points of their tiles, and back. A row of tiles is transformed down whole image rows first, and
//! then across, so that every pass runs over contiguous values.

use std::ops::Range;

use super::Tiling;
use super::axes::Map;
use super::pass::{Pass, spaced, spaced_const};
use crate::kernels::buffer::with_scratch;
use crate::kernels::conv::{Epilogue, Geometry};
use crate::kernels::gemm::{PANEL, padded};
use crate::kernels::parallel::Shared;

/// The layout of one tiles by channels matrix per point.
#[derive(Clone, Copy)]
pub struct Planes {
    pub row: usize,
    pub plane: usize,
    pub len: usize,
}

impl Planes {
    pub fn new(tiling: Tiling, tiles: usize, channels: usize) -> Self {
        let row = if channels.is_multiple_of(128) { padded(channels) } else { channels.next_multiple_of(PANEL) };
        let plane = padded(tiles * row);
        Self { row, plane, len: tiling.points() * plane }
    }
}

impl Tiling {
    /// Transforms `rows` of tiles into `points`, from tile `first` on. `map` is `Input` for the convolution's input,
    /// or `OutputAdjoint` for its output's gradient.
    ///
    /// # Safety
    /// Nothing else may touch those tiles of `points` meanwhile.
    #[allow(clippy::too_many_arguments)]
    pub(super) unsafe fn spread(
        self,
        g: &Geometry,
        map: Map,
        images: &[f32],
        rows: Range<usize>,
        planes: Planes,
        points: Shared,
        first: usize,
    ) {
        let is_input = matches!(map, Map::Input);
        let side = if is_input { g.input } else { g.output };
        let [(step_y, lead_y), (step_x, lead_x)] = [0, 1].map(|i| match self.axis(i) {
            axis if !is_input => (axis.outputs(), 0),
            axis => (axis.step, if axis.transposed { axis.lead } else { g.pad[i] }),
        });
        let (down, across, channels, row_len) = (self.down(g), self.across(g), side.channels, side.row_len());
        let (reads, points_y, points_x) = (self.axis(0).reads(map), self.axis(0).points(), self.axis(1).points());
        let width = (lead_x + side.width).max((across - 1) * step_x + self.axis(1).reads(map));
        let (line, margin) = (padded(width * channels), lead_x * channels);
        assert!((first + rows.len() * across) * planes.row <= planes.plane && channels <= planes.row);
        let points = points.pointer(0..planes.len);
        with_scratch([points_y * line, row_len], |[lines, zeros]| {
            zeros.fill(0.0);
            for line in lines.chunks_exact_mut(line) {
                line[..margin].fill(0.0);
                line[margin + row_len..].fill(0.0);
            }
            let lines = lines.as_mut_ptr();
            for (index, row) in rows.enumerate() {
                let image = &images[row / down * side.len()..][..side.len()];
                let top = (row % down * step_y).wrapping_sub(lead_y);
                let sources = std::array::from_fn(|i| match top.wrapping_add(i) {
                    y if i < reads && y < side.height => image[y * row_len..].as_ptr(),
                    _ => zeros.as_ptr(),
                });
                // SAFETY: sources are whole image rows, and each line holds one with the margins that the tiles read.
                // The tiles written were checked to lie within a plane, and are the caller's.
                unsafe {
                    Pass::new(sources, spaced(lines.add(margin), line), row_len).run(self.0[0], map);
                    for y in 0..points_y {
                        let target = points.add(y * points_x * planes.plane + (first + index * across) * planes.row);
                        let pass = Pass::new(
                            spaced_const(lines.add(y * line), channels),
                            spaced(target, planes.plane),
                            channels,
                        );
                        pass.repeated(across, step_x * channels, planes.row).run(self.0[1], map);
                    }
                }
            }
        });
    }

    /// Transforms the products of `rows` of tiles into their rows of the output, and applies the epilogue.
    ///
    /// # Safety
    /// Nothing else may touch those rows of `output` meanwhile.
    pub(super) unsafe fn collect(
        self,
        g: &Geometry,
        products: &[f32],
        planes: Planes,
        rows: Range<usize>,
        output: Shared,
        then: &Epilogue,
    ) {
        let (down, across, channels, row_len) = (self.down(g), self.across(g), g.output.channels, g.output.row_len());
        let (points_y, points_x) = (self.axis(0).points(), self.axis(1).points());
        let (height, tile_len) = (self.axis(0).outputs(), self.axis(1).outputs() * channels);
        let line = padded(across * tile_len);
        assert!(rows.len() * across * planes.row <= planes.plane && planes.len <= products.len());
        with_scratch([points_y * line, row_len], |[lines, overhang]| {
            let (lines, overhang) = (lines.as_mut_ptr(), overhang.as_mut_ptr());
            for (index, row) in rows.enumerate() {
                let top = row % down * height;
                let (start, inside) = (row / down * g.output.len() + top * row_len, height.min(g.output.height - top));
                // SAFETY: these rows of the output are the caller's.
                let target = unsafe { output.slice(start..start + inside * row_len) };
                let first = target.as_mut_ptr();
                let targets =
                    std::array::from_fn(|i| if i < inside { first.wrapping_add(i * row_len) } else { overhang });
                // SAFETY: the tiles read were checked to lie within a plane, each line holds a row of whole tiles,
                // and rows below the image go to `overhang`.
                unsafe {
                    for y in 0..points_y {
                        let source = products.as_ptr().add(y * points_x * planes.plane + index * across * planes.row);
                        let pass = Pass::new(
                            spaced_const(source, planes.plane),
                            spaced(lines.add(y * line), channels),
                            channels,
                        );
                        pass.repeated(across, planes.row, tile_len).run(self.0[1], Map::Output);
                    }
                    Pass::new(spaced_const(lines, line), targets, row_len).run(self.0[0], Map::Output);
                }
                then.apply(start, target);
            }
        });
    }
}
