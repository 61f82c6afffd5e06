//! Spreading a kernel over rayon's threads.

use std::marker::PhantomData;
use std::ops::Range;

use rayon::prelude::*;

use super::Buffer;

/// Floats in one piece of a memory-bound kernel: enough to be worth handing to another thread.
pub const PIECE: usize = 16 * 1024;

/// Runs `task(0)` to `task(count - 1)` in parallel.
pub fn for_each(count: usize, task: impl Fn(usize) + Sync) {
    if count == 1 {
        return task(0);
    }
    let task: &(dyn Fn(usize) + Sync) = &task;
    (0..count).into_par_iter().with_max_len(1).for_each(task);
}

/// The `index`-th piece of `0..total`, cut every `size`.
#[inline]
pub fn piece(index: usize, size: usize, total: usize) -> Range<usize> {
    index * size..total.min((index + 1) * size)
}

/// Runs `task(start, piece)` in parallel on the pieces of `values`, cut every `size`.
pub fn for_pieces(values: &mut [f32], size: usize, task: impl Fn(usize, &mut [f32]) + Sync) {
    let (total, shared) = (values.len(), Shared::new(values));
    for_each(total.div_ceil(size.max(1)), |index| {
        let range = piece(index, size, total);
        // SAFETY: the pieces do not overlap, and each goes to one task.
        task(range.start, unsafe { shared.slice(range) });
    });
}

/// A new buffer of `len` floats, which `task(start, piece)` fills in pieces that are multiples of `unit`.
pub fn fill(len: usize, unit: usize, task: impl Fn(usize, &mut [f32]) + Sync) -> Buffer {
    let mut output = Buffer::dirty(len);
    for_pieces(&mut output, PIECE.next_multiple_of(unit.max(1)), task);
    output
}

/// A slice that several tasks write, each in its own places.
#[derive(Clone, Copy)]
pub struct Shared<'a> {
    start: *mut f32,
    len: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: it stands for a `&mut [f32]`, and every access is an unsafe call whose caller rules out overlaps.
unsafe impl Sync for Shared<'_> {}

impl<'a> Shared<'a> {
    #[inline]
    pub fn new(values: &'a mut [f32]) -> Self {
        Self { start: values.as_mut_ptr(), len: values.len(), borrow: PhantomData }
    }

    /// A pointer to the start of `range`, which is checked to be in bounds.
    #[inline]
    pub fn pointer(self, range: Range<usize>) -> *mut f32 {
        assert!(range.start <= range.end && range.end <= self.len);
        self.start.wrapping_add(range.start)
    }

    /// # Safety
    /// Nothing else may touch `range` while the slice lives.
    #[inline]
    pub unsafe fn slice(self, range: Range<usize>) -> &'a mut [f32] {
        // SAFETY: `pointer` checks the bounds, and the caller has the range to itself.
        unsafe { std::slice::from_raw_parts_mut(self.pointer(range.clone()), range.len()) }
    }
}
