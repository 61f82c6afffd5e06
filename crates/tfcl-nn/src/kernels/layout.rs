//! Kernels that only move values.

use super::{Buffer, parallel};

/// Joins matrices of `rows` rows side by side.
pub fn concat(parts: &[&[f32]], rows: usize) -> Buffer {
    let width = parts.iter().map(|part| part.len() / rows).sum();
    parallel::fill(rows * width, width, |start, output| {
        for (row, mut rest) in (start / width..).zip(output.chunks_exact_mut(width)) {
            for part in parts {
                let (target, tail) = rest.split_at_mut(part.len() / rows);
                target.copy_from_slice(&part[row * target.len()..][..target.len()]);
                rest = tail;
            }
        }
    })
}

/// The `width` columns from `first` of a matrix of `rows` rows.
pub fn columns(x: &[f32], rows: usize, first: usize, width: usize) -> Buffer {
    let stride = x.len() / rows;
    parallel::fill(rows * width, width, |start, output| {
        for (row, target) in (start / width..).zip(output.chunks_exact_mut(width)) {
            target.copy_from_slice(&x[row * stride + first..][..width]);
        }
    })
}

/// Turns an array of shape (any, `a`, `b`, `inner`) into (any, `b`, `a`, `inner`).
pub fn swap_axes(x: &[f32], [a, b, inner]: [usize; 3]) -> Buffer {
    let block = a * b * inner;
    parallel::fill(x.len(), block, |start, output| {
        for (source, target) in x[start..].chunks_exact(block).zip(output.chunks_exact_mut(block)) {
            for (j, target) in target.chunks_exact_mut(a * inner).enumerate() {
                for (i, target) in target.chunks_exact_mut(inner).enumerate() {
                    target.copy_from_slice(&source[(i * b + j) * inner..][..inner]);
                }
            }
        }
    })
}
