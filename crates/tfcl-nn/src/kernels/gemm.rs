//! The matrix product under every convolution, linear layer and attention head.
//!
//! A general library packs both operands on every call. Our products are small and many, and their operands come
//! from transforms that can write the packed layout directly, so this kernel packs nothing: it reads the left matrix
//! through any strides, and the right one as panels of 16 columns.

use fearless_simd::{f32x16, prelude::*};

use super::parallel::Shared;

/// Columns in a panel.
pub const PANEL: usize = 16;
/// The most rows of a panel that one sweep reads, so that they stay in the first-level cache.
const DEPTH: usize = 384;

/// The left operand: element (i, j) is at `i * row + j * column`.
#[derive(Clone, Copy)]
pub struct Left<'a> {
    pub values: &'a [f32],
    pub row: usize,
    pub column: usize,
}

impl<'a> Left<'a> {
    #[inline]
    pub fn rows(values: &'a [f32], stride: usize) -> Self {
        Self { values, row: stride, column: 1 }
    }

    /// The transpose of a matrix whose rows are `stride` apart.
    #[inline]
    pub fn transposed(values: &'a [f32], stride: usize) -> Self {
        Self { values, row: 1, column: stride }
    }
}

/// The right operand: row i of panel p starts at `p * panel + i * row`. The last panel is read to its full width.
#[derive(Clone, Copy)]
pub struct Right<'a> {
    pub values: &'a [f32],
    pub row: usize,
    pub panel: usize,
}

impl<'a> Right<'a> {
    /// Panels of `depth` rows each, as [`pack`](super::pack::pack) writes them.
    #[inline]
    pub fn packed(values: &'a [f32], depth: usize) -> Self {
        Self { values, row: PANEL, panel: depth * PANEL }
    }

    #[inline]
    pub fn rows(values: &'a [f32], stride: usize) -> Self {
        Self { values, row: stride, panel: PANEL }
    }
}

/// The sizes of a product, and what is done with it.
#[derive(Clone, Copy)]
pub struct Product {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// The distance between rows of the output.
    pub stride: usize,
    /// Whether the product is added to the output instead of replacing it.
    pub add: bool,
}

impl Product {
    #[inline]
    pub fn new(rows: usize, depth: usize, columns: usize, stride: usize) -> Self {
        Self { rows, depth, columns, stride, add: false }
    }

    #[inline]
    pub fn adding(self, add: bool) -> Self {
        Self { add, ..self }
    }

    /// Writes `left * right` to `output`, on this thread.
    #[inline]
    pub fn run(self, left: Left, right: Right, output: &mut [f32]) {
        // SAFETY: the output is borrowed exclusively.
        unsafe { self.run_shared(left, right, Shared::new(output), 0) }
    }

    /// [`Product::run`] into a block, starting at `start`, of a matrix that other tasks write too.
    ///
    /// # Safety
    /// Nothing else may touch that block meanwhile.
    pub unsafe fn run_shared(self, left: Left, right: Right, output: Shared, start: usize) {
        let Self { rows, depth, columns, stride, add } = self;
        assert!(rows > 0 && depth > 0 && columns > 0);
        assert!((rows - 1) * left.row + (depth - 1) * left.column < left.values.len());
        assert!((columns - 1) / PANEL * right.panel + (depth - 1) * right.row + PANEL <= right.values.len());
        let output = output.pointer(start..start + (rows - 1) * stride + columns);
        let sweep = depth.div_ceil(depth.div_ceil(DEPTH));
        vectorised!(simd => for first in (0..depth).step_by(sweep) {
            let mut column = 0;
            while column < columns {
                let strip = Strip {
                    left: left.values.as_ptr().wrapping_add(first * left.column),
                    left_row: left.row,
                    left_column: left.column,
                    right: right.values.as_ptr().wrapping_add(column / PANEL * right.panel + first * right.row),
                    right_row: right.row,
                    right_panel: right.panel,
                    output: output.wrapping_add(column),
                    stride,
                    depth: sweep.min(depth - first),
                    columns: columns - column,
                    add: add || first > 0,
                };
                // SAFETY: the three bounds were checked above, and the caller has the output block to itself.
                column += PANEL * unsafe { strip.run(simd, rows) };
            }
        });
    }
}

/// All rows of the left operand times a few panels.
struct Strip {
    left: *const f32,
    left_row: usize,
    left_column: usize,
    right: *const f32,
    right_row: usize,
    right_panel: usize,
    output: *mut f32,
    stride: usize,
    depth: usize,
    /// From the strip's first to the end of the output.
    columns: usize,
    add: bool,
}

impl Strip {
    /// Takes as many panels as fill the registers with sums, and returns how many. A panel's row is one of AVX-512's
    /// 32 registers, but two of AVX2's 16 and four of NEON's 32.
    ///
    /// # Safety
    /// The pointers must be valid for `rows` rows.
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S, rows: usize) -> usize {
        // SAFETY: the caller's promise, and no more panels are taken than are left.
        unsafe {
            match self.columns / PANEL {
                _ if S::f32s::LEN < PANEL => self.tiles::<S, 6, 1>(simd, rows),
                0 | 1 => self.tiles::<S, 12, 1>(simd, rows),
                2 => self.tiles::<S, 6, 2>(simd, rows),
                3 | 5 | 6 | 9 => self.tiles::<S, 6, 3>(simd, rows),
                _ => self.tiles::<S, 6, 4>(simd, rows),
            }
        }
    }

    /// # Safety
    /// The pointers must be valid for `rows` rows and `PANELS` panels, which are whole if there are several.
    #[inline(always)]
    unsafe fn tiles<S: Simd, const ROWS: usize, const PANELS: usize>(&self, simd: S, rows: usize) -> usize {
        let mut row = 0;
        // While a strip is at work, the next one's panels come from memory, each tile fetching its share.
        let step = (ROWS * PANELS * PANEL).div_ceil(rows).min(PANEL);
        let ahead =
            |row: usize| (self.right.wrapping_add(PANELS * self.right_panel + row / ROWS * step * self.depth), step);
        // SAFETY: each tile ends at or before `rows`.
        unsafe {
            while row + ROWS <= rows && rows - row != 8 {
                self.tile::<S, ROWS, PANELS>(simd, row, ahead(row));
                row += ROWS;
            }
            while row + 4 <= rows {
                self.tile::<S, 4, PANELS>(simd, row, ahead(row));
                row += 4;
            }
            match rows - row {
                3 => self.tile::<S, 3, PANELS>(simd, row, ahead(row)),
                2 => self.tile::<S, 2, PANELS>(simd, row, ahead(row)),
                1 => self.tile::<S, 1, PANELS>(simd, row, ahead(row)),
                _ => {}
            }
        }
        PANELS
    }

    /// # Safety
    /// As for [`Strip::tiles`], for the rows from `row` to `row + ROWS`.
    #[inline(always)]
    unsafe fn tile<S: Simd, const ROWS: usize, const PANELS: usize>(
        &self,
        simd: S,
        row: usize,
        (mut ahead, step): (*const f32, usize),
    ) {
        let zero = f32x16::splat(simd, 0.0);
        let mut sums = [[zero; PANELS]; ROWS];
        let (mut left, mut right) = (self.left.wrapping_add(row * self.left_row), self.right);
        // SAFETY: reads stay within `depth` steps of the caller's rows, and writes within `columns` columns of them.
        unsafe {
            for _ in 0..self.depth {
                prefetch(ahead);
                ahead = ahead.wrapping_add(step);
                let mut lines = [zero; PANELS];
                for (p, line) in lines.iter_mut().enumerate() {
                    *line = f32x16::load_array(simd, right.add(p * self.right_panel).cast::<[f32; PANEL]>().read());
                }
                for (i, sums) in sums.iter_mut().enumerate() {
                    let factor = f32x16::splat(simd, *left.add(i * self.left_row));
                    for (sum, line) in sums.iter_mut().zip(&lines) {
                        *sum = line.mul_add(factor, *sum);
                    }
                }
                (left, right) = (left.wrapping_add(self.left_column), right.wrapping_add(self.right_row));
            }
            let output = self.output.add(row * self.stride);
            if PANELS > 1 || self.columns >= PANEL {
                for (i, sums) in sums.iter().enumerate() {
                    for (p, &sum) in sums.iter().enumerate() {
                        let line = output.add(i * self.stride + p * PANEL).cast::<[f32; PANEL]>();
                        line.write(if self.add { sum + f32x16::load_array(simd, line.read()) } else { sum }.to_array());
                    }
                }
            } else {
                let mut lines = [[0.0; PANEL]; ROWS];
                for (line, sums) in lines.iter_mut().zip(sums) {
                    *line = sums[0].to_array();
                }
                self.store_narrow(output, &lines);
            }
        }
    }

    /// Kept out of line, so that the sums of full tiles stay in registers.
    ///
    /// # Safety
    /// `output` must be valid for as many rows as there are `lines`.
    #[inline(never)]
    unsafe fn store_narrow(&self, output: *mut f32, lines: &[[f32; PANEL]]) {
        for (i, line) in lines.iter().enumerate() {
            // SAFETY: the remaining columns of one of the caller's rows.
            let row = unsafe { std::slice::from_raw_parts_mut(output.add(i * self.stride), self.columns) };
            for (value, &sum) in row.iter_mut().zip(line) {
                *value = if self.add { *value + sum } else { sum };
            }
        }
    }
}

/// Asks for the cache line of `address`, which need not be valid.
#[inline(always)]
fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast())
    };
    let _ = address;
}

/// A row length for `columns` values whose rows do not fall on the same few cache sets.
pub fn padded(columns: usize) -> usize {
    columns.next_multiple_of(PANEL) | PANEL
}
