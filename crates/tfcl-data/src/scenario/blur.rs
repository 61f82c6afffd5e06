//! Boundaries that are crossed gradually.

use tfcl_core::Seed;

/// Interleaves the two halves of `window`, each keeping its order, so that the second half's share rises linearly
/// from none to all.
pub(super) fn interleave<T: Copy>(window: &mut [T], seed: Seed) {
    let half = window.len() / 2;
    // The square root of a uniform draw has a density that rises linearly.
    let arrival = |(index, draw): (usize, f32)| if index < half { 1.0 - draw.sqrt() } else { draw.sqrt() };
    let mut times: Vec<_> = seed.uniforms(window.len()).into_iter().enumerate().map(arrival).collect();
    let (old, new) = times.split_at_mut(half);
    old.sort_by(f32::total_cmp);
    new.sort_by(f32::total_cmp);
    let mut timed: Vec<_> = times.into_iter().zip(window.iter().copied()).collect();
    timed.sort_by(|a, b| a.0.total_cmp(&b.0));
    window.iter_mut().zip(timed).for_each(|(slot, (_, item))| *slot = item);
}
