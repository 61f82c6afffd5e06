//! Laying a matrix out as the panels that the product reads.

use fearless_simd::prelude::*;

use super::gemm::{Left, PANEL, Right};
use super::lanes::Vector;

/// Fills `panel` with rows whose j-th value, in row i, is `source[columns[j] + i * step]`, and zeros past the columns.
pub fn pack(source: &[f32], columns: impl Iterator<Item = usize>, step: usize, panel: &mut [f32]) {
    let mut starts = [0; PANEL];
    let width = starts.iter_mut().zip(columns).map(|(start, column)| *start = column).count();
    let (lines, _) = panel.as_chunks_mut::<PANEL>();
    if width == PANEL && starts.windows(2).all(|pair| pair[1] == pair[0] + 1) {
        return vectorised!(for (i, line) in lines.iter_mut().enumerate() {
            line.copy_from_slice(&source[starts[0] + i * step..][..PANEL]);
        });
    }
    if width == PANEL && step == 1 && lines.len() >= PANEL {
        return vectorised!(simd => transpose(simd, source, starts, lines));
    }
    if width < PANEL {
        lines.fill([0.0; PANEL]);
    }
    for (block, lines) in lines.chunks_mut(64).enumerate() {
        for (j, &start) in starts[..width].iter().enumerate() {
            let column = &source[start + block * 64 * step..][..(lines.len() - 1) * step + 1];
            if step == 1 {
                lines.iter_mut().zip(column).for_each(|(line, &value)| line[j] = value);
            } else {
                lines.iter_mut().zip(column.iter().step_by(step)).for_each(|(line, &value)| line[j] = value);
            }
        }
    }
}

/// [`pack`] for columns that are contiguous, a square of vectors at a time. The last square overlaps the one before.
#[inline(always)]
fn transpose<S: Simd>(simd: S, source: &[f32], starts: [usize; PANEL], lines: &mut [[f32; PANEL]]) {
    let side = Vector::<S>::LEN;
    for first in (0..lines.len()).step_by(side) {
        let first = first.min(lines.len() - side);
        for column in (0..PANEL).step_by(side) {
            let mut square = [Vector::<S>::splat(simd, 0.0); PANEL];
            for j in 0..side {
                square[j] = Vector::<S>::from_slice(simd, &source[starts[column + j] + first..][..side]);
            }
            // Each perfect shuffle moves one bit of an element's row to its column.
            for _ in 0..side.ilog2() {
                let before = square;
                for j in 0..side / 2 {
                    (square[2 * j], square[2 * j + 1]) = before[j].interleave(before[j + side / 2]);
                }
            }
            for i in 0..side {
                square[i].store_slice(&mut lines[first + i][column..][..side]);
            }
        }
    }
}

/// Packs the matrix whose element (i, j) is `source[i * row + j * column]` into `panels`.
pub fn pack_matrix<'a>(source: Left, depth: usize, columns: usize, panels: &'a mut [f32]) -> Right<'a> {
    for (first, panel) in (0..columns).step_by(PANEL).zip(panels.chunks_exact_mut(depth * PANEL)) {
        pack(source.values, (first..columns).map(|j| j * source.column), source.row, panel);
    }
    Right::packed(panels, depth)
}
