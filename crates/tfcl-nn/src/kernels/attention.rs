//! Multi-head self-attention that never holds more than a few rows of the attention matrix.

use super::Buffer;
use super::buffer::with_scratch;
use super::elementwise::reduce;
use super::gemm::{Left, PANEL, Product, Right, padded};
use super::lanes::{exp, zip};
use super::pack::pack_matrix;
use super::parallel::{self, Shared};

/// Queries handled at a time.
const BLOCK: usize = 48;

/// The input has shape (batch, tokens, 3, heads, width): queries, keys, values.
#[derive(Clone, Copy, Debug)]
pub struct Heads {
    pub batch: usize,
    pub tokens: usize,
    pub heads: usize,
    pub width: usize,
}

impl Heads {
    fn channels(&self) -> usize {
        self.heads * self.width
    }

    fn scale(&self) -> f32 {
        (self.width as f32).sqrt().recip()
    }

    /// Where a task's head starts in an array that has `parts` sets of channels per token.
    fn start(&self, task: usize, parts: usize) -> usize {
        task / self.heads * self.tokens * parts * self.channels() + task % self.heads * self.width
    }

    /// Floats in a packed head, either way round.
    fn packed_len(&self) -> usize {
        self.tokens.next_multiple_of(PANEL) * self.width.next_multiple_of(PANEL)
    }

    /// Fills `weights` with the softmax rows of `rows` queries.
    fn weigh(&self, queries: Left, keys: Right, rows: usize, weights: &mut [f32]) {
        let (stride, scale) = (padded(self.tokens), self.scale());
        Product::new(rows, self.width, self.tokens, stride).run(queries, keys, weights);
        vectorised!(simd => for row in weights.chunks_exact_mut(stride).take(rows) {
            let row = &mut row[..self.tokens];
            let largest = reduce(row, row, f32::NEG_INFINITY, |x, _| x, |a, b| if a > b { a } else { b });
            zip(simd, [], [row], #[inline(always)] |[], [x]| [exp(simd, x - largest, scale)]);
            let share = reduce(row, row, 0.0, |x, _| x, |a, b| a + b).recip();
            for x in row.iter_mut() {
                *x *= share;
            }
        });
    }

    pub fn forward(&self, qkv: &[f32]) -> Buffer {
        let (&Self { tokens, width, .. }, channels, line) = (self, self.channels(), padded(self.tokens));
        let mut output = Buffer::dirty(qkv.len() / 3);
        let shared = Shared::new(&mut output);
        parallel::for_each(self.batch * self.heads, |task| {
            let [q, k, v] = [0, 1, 2].map(|part| &qkv[self.start(task, 3) + part * channels..]);
            with_scratch([self.packed_len(), self.packed_len(), BLOCK * line], |[keys, values, weights]| {
                let keys = pack_matrix(Left::transposed(k, 3 * channels), width, tokens, keys);
                let values = pack_matrix(Left::rows(v, 3 * channels), tokens, width, values);
                for first in (0..tokens).step_by(BLOCK) {
                    let rows = BLOCK.min(tokens - first);
                    self.weigh(Left::rows(&q[first * 3 * channels..], 3 * channels), keys, rows, weights);
                    let (product, start) = (Product::new(rows, tokens, width, channels), self.start(task, 1));
                    // SAFETY: each task writes only its own head of its own image.
                    unsafe { product.run_shared(Left::rows(weights, line), values, shared, start + first * channels) };
                }
            });
        });
        output
    }

    pub fn backward(&self, qkv: &[f32], gradient: &[f32]) -> Buffer {
        let (&Self { tokens, width, .. }, channels, line) = (self, self.channels(), padded(self.tokens));
        let (stride, scale, mut output) = (3 * channels, self.scale(), Buffer::dirty(qkv.len()));
        let (shared, head) = (Shared::new(&mut output), self.packed_len());
        parallel::for_each(self.batch * self.heads, |task| {
            let start = self.start(task, 3);
            let [q, k, v] = [0, 1, 2].map(|part| &qkv[start + part * channels..]);
            let lens = [head, head, head, head, BLOCK * line, BLOCK * line];
            with_scratch(lens, |[keys_t, values_t, keys, block, weights, scores]| {
                let keys_t = pack_matrix(Left::transposed(k, stride), width, tokens, keys_t);
                let values_t = pack_matrix(Left::transposed(v, stride), width, tokens, values_t);
                let keys = pack_matrix(Left::rows(k, stride), tokens, width, keys);
                for first in (0..tokens).step_by(BLOCK) {
                    let rows = BLOCK.min(tokens - first);
                    let queries = Left::rows(&q[first * stride..], stride);
                    let dy = Left::rows(&gradient[self.start(task, 1) + first * channels..], channels);
                    self.weigh(queries, keys_t, rows, weights);
                    Product::new(rows, width, tokens, line).run(dy, values_t, scores);
                    vectorised!(for (ds, p) in scores.chunks_mut(line).zip(weights.chunks(line)).take(rows) {
                        let mean = reduce(&ds[..tokens], &p[..tokens], 0.0, |a, b| a * b, |a, b| a + b);
                        for (ds, p) in ds.iter_mut().zip(&p[..tokens]) {
                            *ds = (*ds - mean) * p * scale;
                        }
                    });
                    let own_rows = Product::new(rows, tokens, width, stride);
                    let all_rows = Product::new(tokens, rows, width, stride).adding(first > 0);
                    // SAFETY: each task writes only its own head of its own image.
                    unsafe {
                        own_rows.run_shared(Left::rows(scores, line), keys, shared, start + first * stride);
                        let queries = pack_matrix(queries, rows, width, block);
                        all_rows.run_shared(Left::transposed(scores, line), queries, shared, start + channels);
                        let dy = pack_matrix(dy, rows, width, block);
                        all_rows.run_shared(Left::transposed(weights, line), dy, shared, start + 2 * channels);
                    }
                }
            });
        });
        output
    }
}
