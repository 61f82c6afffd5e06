//! Aligned buffers that are reused. A training step asks for the same sizes every time, and fresh memory from the
//! system costs a page fault for every 4 KB.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, PoisonError};

/// Floats in a cache line.
const LINE: usize = 16;
/// Smaller buffers are left to the allocator, which keeps them itself.
const POOLED: usize = 4096;
/// A spare buffer goes back to the system once this many requests have passed it over.
const PATIENCE: u64 = 8192;

struct Spares {
    /// Each with the time when it came back, newest last.
    buffers: Vec<(Vec<f32>, u64)>,
    requests: u64,
}

static SPARES: Mutex<Spares> = Mutex::new(Spares { buffers: Vec::new(), requests: 0 });

/// Floats that start on a cache line.
pub struct Buffer {
    storage: Vec<f32>,
    start: usize,
    len: usize,
}

impl Buffer {
    /// `len` floats left over from earlier work, for a kernel that overwrites them all.
    pub fn dirty(len: usize) -> Self {
        let storage = spare(len + LINE).unwrap_or_else(|| vec![0.0; len + LINE]);
        Self { start: storage.as_ptr().align_offset(LINE * size_of::<f32>()).min(LINE), storage, len }
    }

    pub fn zeros(len: usize) -> Self {
        let mut buffer = Self::dirty(len);
        buffer.fill(0.0);
        buffer
    }

    pub fn copy_of(values: &[f32]) -> Self {
        let mut buffer = Self::dirty(values.len());
        buffer.copy_from_slice(values);
        buffer
    }
}

/// The smallest spare that fits and wastes at most half of itself; among equals the newest, which is still in cache.
fn spare(len: usize) -> Option<Vec<f32>> {
    if len < POOLED {
        return None;
    }
    let mut spares = SPARES.lock().unwrap_or_else(PoisonError::into_inner);
    spares.requests += 1;
    let now = spares.requests;
    if spares.buffers.first().is_some_and(|(_, since)| now - since > PATIENCE) {
        spares.buffers.retain(|(_, since)| now - since <= PATIENCE);
    }
    let fits = spares.buffers.iter().enumerate().rev().filter(|(_, (spare, _))| (len..=2 * len).contains(&spare.len()));
    let (index, _) = fits.min_by_key(|(_, (spare, _))| spare.len())?;
    Some(spares.buffers.remove(index).0)
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.storage.len() >= POOLED {
            let mut spares = SPARES.lock().unwrap_or_else(PoisonError::into_inner);
            let now = spares.requests;
            spares.buffers.push((std::mem::take(&mut self.storage), now));
        }
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.storage[self.start..self.start + self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..self.start + self.len]
    }
}

/// Lends dirty, aligned slices of the given lengths that stay with this thread, and so in its core's cache.
pub fn with_scratch<const N: usize, T>(lens: [usize; N], work: impl FnOnce([&mut [f32]; N]) -> T) -> T {
    thread_local!(static SCRATCH: RefCell<Vec<Buffer>> = const { RefCell::new(Vec::new()) });
    let total = lens.iter().map(|len| len.next_multiple_of(LINE)).sum();
    let kept = SCRATCH.with_borrow_mut(Vec::pop).filter(|buffer| buffer.len() >= total);
    let mut buffer = kept.unwrap_or_else(|| Buffer::dirty(total));
    let mut rest = &mut buffer[..];
    let result = work(lens.map(|len| {
        let (part, tail) = std::mem::take(&mut rest).split_at_mut(len.next_multiple_of(LINE));
        rest = tail;
        &mut part[..len]
    }));
    SCRATCH.with_borrow_mut(|scratch| scratch.push(buffer));
    result
}
