//! Deciding whether the images after a shift are new, or explained by regimes that are known.
//!
//! The mean of a mixture of two regimes lies on the line between theirs. So one test covers a clean return, a return
//! through a blurred boundary, and a transition that is still under way.

use ndarray::ArrayView2;

use super::contrast::{LEAST_SHIFT, Window, margin, squared};
use super::trail::{LEAST_ENERGY, Trail};
use super::whitening::Whitener;
use crate::router::Destination;

/// The share of a squared shift that may be left over by the regime that explains it.
const UNEXPLAINED: f64 = 0.25;
/// A match waits until its noise is this share of the shift, so that a merely similar regime shows its difference.
const RESOLUTION: f64 = 0.1;
/// A regime whose mean is within this squared distance of the current one can be a part of it.
const INSIDE: f64 = 0.15;

/// The images after a shift, in one regime's coordinates.
struct Sighting<'a> {
    regime: &'a Whitener,
    window: Window,
    /// The variance of the images: the unit of squared lengths.
    variance: f64,
    run: f64,
}

/// A window's mean, as a point on the line from one regime to another plus a remainder.
#[derive(Clone, Copy)]
struct Blend {
    /// 0 at the first regime and 1 at the other.
    share: f64,
    /// The squared shift from the first regime, with its noise taken off.
    shift: f64,
    /// The same of the remainder.
    remainder: f64,
    noise: f64,
}

impl<'a> Sighting<'a> {
    fn new(regime: &'a Whitener, rows: ArrayView2<f32>, run: f64) -> Self {
        let mut trail = Trail::default();
        trail.extend(regime.apply(rows).view());
        let window = Window::newest(&trail, trail.span().len());
        Self { regime, variance: (window.energy - squared(&window.mean)).max(LEAST_ENERGY), window, run }
    }

    fn blend(&self, other: &Whitener, least_share: f64) -> Blend {
        let (mean, line) = (&self.window.mean, self.regime.place(other));
        let length = squared(&line).max(f64::MIN_POSITIVE);
        let share = (mean.dot(&line) / length).clamp(least_share, 1.25);
        let scatter = self.window.scatter(|deviation| squared(deviation) - deviation.dot(&line).powi(2) / length);
        let own = (scatter / self.variance).max(self.run / self.window.rows as f64);
        let noise = own + (1.0 - share).powi(2) * self.regime.noise() + share.powi(2) * other.noise();
        let shift = squared(mean) / self.variance - own - self.regime.noise();
        Blend { share, shift, remainder: squared(&(mean - line * share)) / self.variance - noise, noise }
    }
}

/// The regimes against which a shift is read.
pub(super) struct Regimes<'a> {
    pub current: &'a Whitener,
    /// The one before it.
    pub previous: Option<&'a Whitener>,
    pub known: &'a [Whitener],
}

impl Regimes<'_> {
    /// Where `rows`, at least two hops of features from after a shift, belong.
    ///
    /// `None` says to go on as before: a known regime is coming back but is not yet the majority, or a match is in
    /// doubt and the caller `can_wait` for more images.
    pub(super) fn destination(&self, rows: ArrayView2<f32>, can_wait: bool) -> Option<Destination> {
        let here = Sighting::new(self.current, rows, self.current.run);
        // A known regime must account for the shift as seen from here, and leave nothing over as seen from there.
        let candidates = self.known.iter().enumerate().filter_map(|(index, regime)| {
            let from_here = here.blend(regime, 0.0);
            (from_here.remainder < UNEXPLAINED * from_here.shift)
                .then(|| (index, from_here, Sighting::new(regime, rows, regime.run).blend(self.current, -0.25)))
        });
        let matches = candidates.filter(|(_, _, from_there)| from_there.remainder < margin(from_there.noise));
        if let Some((index, from_here, best)) = matches.min_by(|a, b| a.2.remainder.total_cmp(&b.2.remainder)) {
            // A doubt that more images cannot settle goes against the match: a spare expert harms no other.
            let doubt = best.remainder / best.noise.max(LEAST_SHIFT);
            let coarse = best.noise > RESOLUTION * from_here.shift;
            if from_here.share < 0.5 || (can_wait && (doubt > 0.5 || coarse)) {
                return None;
            } else if doubt < 1.0 {
                return Some(Destination::Known(index));
            }
        }
        let onward = self.previous.is_some_and(|previous| {
            let away = here.blend(previous, f64::NEG_INFINITY);
            let inside = squared(&self.current.place(previous)) < INSIDE * here.variance;
            inside && away.share < 0.0 && away.remainder < 2.0 * UNEXPLAINED * away.shift
        });
        Some(if onward { Destination::Onward } else { Destination::New })
    }
}
