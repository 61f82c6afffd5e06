//! Features that need no network.

use std::f32::consts::SQRT_2;
use std::ops::Range;

use ndarray::Array2;
use rayon::prelude::*;
use tfcl_core::{Error, Images, Result, Shape};

use crate::FeatureExtractor;

const GRID: usize = 4;
const ORIENTATIONS: usize = 8;
const EDGES: usize = GRID * GRID * ORIENTATIONS;
/// Larger images are averaged down to between this side and twice it, so that edges mean the same at every size.
const SIDE: usize = 32;
/// Less work than this, in bytes of image, is not worth waking another thread.
const BYTES_PER_TASK: usize = 1 << 18;

/// 176 numbers an image: where its edges point, and what colour it has, in each cell of a 4 x 4 grid.
///
/// The first 128 are the strength of the brightness gradient in 8 directions per cell, divided by their sum and
/// square-rooted. The last 48 are each cell's mean red, green and blue, from 0 to 1. A grey image has the features of
/// its RGB twin. Distances on these features are no FID.
#[derive(Clone, Copy, Debug, Default)]
pub struct BuiltinFeatures;

impl BuiltinFeatures {
    /// How many features an image has.
    pub const WIDTH: usize = EDGES + GRID * GRID * 3;
}

impl FeatureExtractor for BuiltinFeatures {
    fn name(&self) -> &str {
        "built-in edges and colours, box resize to 32"
    }

    fn features(&self, images: &Images) -> Result<Array2<f32>> {
        let shape = images.shape();
        if shape.height.min(shape.width) < GRID || !matches!(shape.channels, 1 | 3) {
            let need = "at least 4 x 4 pixels and 1 or 3 channels";
            return Err(Error::input(format!("the built-in features need {need}, not {shape} images")));
        }
        let mut values = vec![0.0; images.len() * Self::WIDTH];
        let rows = values.par_chunks_mut(Self::WIDTH).zip(images.bytes().par_chunks(shape.values()));
        rows.with_min_len(BYTES_PER_TASK.div_ceil(shape.values())).for_each_init(
            || Canvas::new(shape),
            |canvas, (row, image)| {
                let (edges, colours) = row.split_at_mut(EDGES);
                canvas.fill(image);
                canvas.edges(edges);
                canvas.colours(colours);
            },
        );
        Array2::from_shape_vec((images.len(), Self::WIDTH), values).map_err(Error::input)
    }
}

/// The `index`th of `count` nearly equal parts of `0..length`.
fn part(index: usize, count: usize, length: usize) -> Range<usize> {
    index * length / count..(index + 1) * length / count
}

/// One image at the working size, and scratch space.
struct Canvas {
    source: Shape,
    height: usize,
    width: usize,
    /// Red, green and blue of each pixel, from 0 to 255.
    pixels: Vec<f32>,
    /// Their sum, with the first and last column repeated.
    brightness: Vec<f32>,
    /// Sums down the columns.
    columns: Vec<f32>,
}

impl Canvas {
    fn new(source: Shape) -> Self {
        let [height, width] = [source.height, source.width].map(|side| side / (side / SIDE).max(1));
        let (pixels, brightness) = (vec![0.0; height * width * 3], vec![0.0; height * (width + 2)]);
        Self { source, height, width, pixels, brightness, columns: Vec::new() }
    }

    fn fill(&mut self, image: &[u8]) {
        if self.source == (Shape { height: self.height, width: self.width, channels: 3 }) {
            self.pixels.iter_mut().zip(image).for_each(|(value, &byte)| *value = byte.into());
        } else {
            self.shrink(image);
        }
        let width = self.width;
        for (line, pixels) in self.brightness.chunks_mut(width + 2).zip(self.pixels.chunks(width * 3)) {
            line[1..].iter_mut().zip(pixels.as_chunks().0).for_each(|(sum, [r, g, b])| *sum = r + g + b);
            (line[0], line[width + 1]) = (line[1], line[width]);
        }
    }

    /// Averages boxes of pixels, and spreads grey over three channels.
    fn shrink(&mut self, image: &[u8]) {
        let Shape { height, width, channels } = self.source;
        let boxes: Vec<_> = (0..self.width).map(|x| part(x, self.width, width)).collect();
        for (y, line) in self.pixels.chunks_mut(self.width * 3).enumerate() {
            let rows = part(y, self.height, height);
            sum_columns(&mut self.columns, image, width * channels, rows.clone());
            for (pixel, span) in line.as_chunks_mut().0.iter_mut().zip(&boxes) {
                *pixel = mean_colour(&self.columns, channels, span.clone(), rows.len());
            }
        }
    }

    fn colours(&mut self, features: &mut [f32]) {
        for (band, cells) in features.chunks_mut(GRID * 3).enumerate() {
            let rows = part(band, GRID, self.height);
            sum_columns(&mut self.columns, &self.pixels, self.width * 3, rows.clone());
            for (x, cell) in cells.as_chunks_mut().0.iter_mut().enumerate() {
                *cell = mean_colour(&self.columns, 3, part(x, GRID, self.width), rows.len()).map(|v| v / 255.0);
            }
        }
    }

    fn edges(&mut self, features: &mut [f32]) {
        let (height, width) = (self.height, self.width);
        let line = |y: usize| &self.brightness[y.min(height - 1) * (width + 2)..][..width + 2];
        for (band, cells) in features.chunks_mut(GRID * ORIENTATIONS).enumerate() {
            let mut columns = [[0.0; 2 * SIDE]; ORIENTATIONS];
            for y in part(band, GRID, height) {
                add_gradients(&mut columns, line(y.saturating_sub(1)), line(y), line(y + 1));
            }
            for (x, cell) in cells.chunks_mut(ORIENTATIONS).enumerate() {
                let span = part(x, GRID, width);
                cell.iter_mut().zip(&columns).for_each(|(sum, column)| *sum = column[span.clone()].iter().sum());
            }
        }
        let total = features.iter().sum::<f32>().max(1.0);
        features.iter_mut().for_each(|value| *value = (*value / total).sqrt());
    }
}

fn sum_columns<T: Copy + Into<f32>>(sums: &mut Vec<f32>, values: &[T], stride: usize, rows: Range<usize>) {
    sums.clear();
    sums.resize(stride, 0.0);
    for row in values[rows.start * stride..rows.end * stride].chunks_exact(stride) {
        sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += value.into());
    }
}

/// The mean over `span` of columns that each sum `rows` pixels.
fn mean_colour(columns: &[f32], channels: usize, span: Range<usize>, rows: usize) -> [f32; 3] {
    let (area, values) = ((span.len() * rows) as f32, &columns[span.start * channels..span.end * channels]);
    if channels == 1 {
        return [values.iter().sum::<f32>() / area; 3];
    }
    let sums = values.as_chunks().0.iter().fold([0.0; 3], |[r, g, b], [x, y, z]| [r + x, g + y, b + z]);
    sums.map(|sum| sum / area)
}

/// Splits each gradient of a line between the axis and the diagonal on either side of it, clockwise from the right.
fn add_gradients(columns: &mut [[f32; 2 * SIDE]; ORIENTATIONS], above: &[f32], line: &[f32], below: &[f32]) {
    let positive = |v: f32| if v > 0.0 { v } else { 0.0 };
    let diagonal = |a: f32, b: f32| SQRT_2 * positive(if a < b { a } else { b });
    let across = line[2..].iter().zip(line).map(|(right, left)| right - left);
    let down = below[1..].iter().zip(&above[1..]).map(|(below, above)| below - above);
    for (x, (dx, dy)) in (0..2 * SIDE).zip(across.zip(down)) {
        for (quarter, (along, aside)) in [(dx, dy), (dy, -dx), (-dx, -dy), (-dy, dx)].into_iter().enumerate() {
            columns[2 * quarter][x] += positive(along - aside.abs());
            columns[2 * quarter + 1][x] += diagonal(along, aside);
        }
    }
}
