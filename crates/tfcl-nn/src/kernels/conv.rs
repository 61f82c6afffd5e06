//! Channels-last convolution, its transpose and its filter gradient.
//!
//! Each has several algorithms, and a count of the work picks one: patches times the filter, the filter times pixels
//! and a scatter, or Winograd's minimal filtering.

mod direct;
mod direct_gradient;
mod epilogue;
mod geometry;
mod winograd;

use std::sync::{Arc, Mutex, PoisonError};

pub use epilogue::Epilogue;
pub use geometry::Geometry;

use super::Buffer;
use winograd::Tiling;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Algorithm {
    Gather,
    Scatter,
    Winograd(Tiling),
}

/// A filter's prepared forms, kept so that a sampler's many passes prepare it once.
#[derive(Default)]
pub struct FilterCache(Mutex<Vec<(CacheKey, Arc<Buffer>)>>);

/// The algorithm, and whether it reads the filter flipped and with its channels swapped.
type CacheKey = (Algorithm, bool, bool);

impl FilterCache {
    fn get(&self, key: CacheKey, prepare: impl FnOnce() -> Arc<Buffer>) -> Arc<Buffer> {
        let entries = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = entries().iter().find(|(known, _)| *known == key).map(|(_, filter)| filter.clone());
        // Preparing waits on other tasks, which may need the lock, so it is not held meanwhile.
        known.unwrap_or_else(|| {
            let filter = prepare();
            entries().push((key, filter.clone()));
            filter
        })
    }
}

/// Every way to compute `geometry`, each with the view of it that it takes and its cost in multiply-adds.
fn algorithms(geometry: Geometry) -> impl Iterator<Item = (Algorithm, Geometry, usize)> {
    [Some(geometry), geometry.mirrored()].into_iter().flatten().flat_map(|g| {
        let direct = if g.transposed { Algorithm::Scatter } else { Algorithm::Gather };
        let tilings = Tiling::all(g).map(move |tiling| (Algorithm::Winograd(tiling), g, tiling.cost(&g)));
        std::iter::once((direct, g, direct::cost(&g))).chain(tilings)
    })
}

fn cheapest(algorithms: impl Iterator<Item = (Algorithm, Geometry, usize)>) -> (Algorithm, Geometry) {
    let (algorithm, geometry, _) = algorithms.min_by_key(|&(.., cost)| cost).expect("the direct way always applies");
    (algorithm, geometry)
}

pub fn convolve(geometry: Geometry, x: &[f32], filter: &[f32], cache: Option<&FilterCache>, then: &Epilogue) -> Buffer {
    let (algorithm, geometry) = cheapest(algorithms(geometry));
    convolve_by(algorithm, &geometry, x, filter, cache, then)
}

fn convolve_by(
    algorithm: Algorithm,
    g: &Geometry,
    x: &[f32],
    filter: &[f32],
    cache: Option<&FilterCache>,
    then: &Epilogue,
) -> Buffer {
    assert_eq!((x.len(), filter.len()), (g.batch * g.input.len(), g.filter_len()));
    let prepare = || {
        Arc::new(match algorithm {
            Algorithm::Gather => direct::pack_for_gather(g, filter),
            Algorithm::Scatter => direct::pack_for_scatter(g, filter),
            Algorithm::Winograd(tiling) => tiling.prepare(g, filter),
        })
    };
    let filter = cache.map_or_else(prepare, |cache| cache.get((algorithm, g.flipped, g.swapped), prepare));
    match algorithm {
        Algorithm::Gather => direct::gather(g, x, &filter, then),
        Algorithm::Scatter => direct::scatter(g, x, &filter, then),
        Algorithm::Winograd(tiling) => tiling.convolve(g, x, &filter, then),
    }
}

/// The gradient with respect to the filter, given the input `x` and the output's gradient `dy`.
pub fn filter_gradient(geometry: Geometry, x: &[f32], dy: &[f32]) -> Buffer {
    if geometry.transposed {
        return filter_gradient(geometry.adjoint(), dy, x);
    }
    let (algorithm, geometry) = cheapest(algorithms(geometry));
    filter_gradient_by(algorithm, &geometry, x, dy)
}

fn filter_gradient_by(algorithm: Algorithm, g: &Geometry, x: &[f32], dy: &[f32]) -> Buffer {
    assert_eq!((x.len(), dy.len()), (g.batch * g.input.len(), g.batch * g.output.len()));
    match algorithm {
        Algorithm::Gather => direct_gradient::filter_gradient(g, x, dy),
        Algorithm::Winograd(tiling) => tiling.filter_gradient(g, x, dy),
        Algorithm::Scatter => {
            // The output has few channels, so its patches are the cheaper ones to gather.
            let adjoint = g.adjoint();
            let gradient = direct_gradient::filter_gradient(&adjoint, dy, x);
            let mut stored = Buffer::dirty(gradient.len());
            for (row, values) in gradient.chunks_exact(adjoint.output.channels).enumerate() {
                let (tap, input) = (row / adjoint.input.channels, row % adjoint.input.channels);
                (0..).zip(values).for_each(|(output, &value)| stored[adjoint.filter_index(tap, input, output)] = value);
            }
            stored
        }
    }
}

#[cfg(test)]
mod tests;
