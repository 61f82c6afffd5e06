//! The test of one window against its regime.
//!
//! Squared lengths here are shares of one image's squared length, so the mean of n independent images has 1 / n.

use ndarray::Array1;

use super::trail::{HOP, Trail};

/// The least squared shift that counts, however significant a smaller one is.
pub(super) const LEAST_SHIFT: f64 = 0.003;
/// A regime of n images ends only at a squared shift of this over n: a young expert is given up only for a blatant one.
const YOUTH: f64 = 24.0;
/// How many times its noise a squared shift must be. Over 176 features, noise varies by 10 to 20% of itself.
const SIGNIFICANCE: f64 = 2.5;
/// With this many independent images in a mean, that factor doubles: a few images can be alike by chance.
const FEW: f64 = 16.0;
/// A run length that was measured on only this many runs is doubled: a few of them can hide how long they are.
const FEW_RUNS: f64 = 32.0;
/// The shortest block on which runs are measured. It is well above the 100 frames that a run is expected to last.
pub(super) const RUN_BLOCK: usize = 256;
/// A window of n images counts only a squared shift of (this / n)²: the fainter a shift, the longer it must last.
const FLEETING: f64 = 48.0;
/// Images are dependent if they are worth fewer independent ones than their number over this...
const DEPENDENT: f64 = 2.5;
/// ...and then a window needs this many, so that it holds several runs.
const SEVERAL_RUNS: usize = 384;
/// A regime of a few scenes knows its mean too poorly for any shift to be significant. This squared shift counts all the
/// same in a window of independent images that vary as much as the regime's do, which no scene passes for.
const UNMISTAKABLE: f64 = 0.3;
/// The shortest window before the stream's end.
pub(super) const SHORTEST: usize = 192;
/// The blocks that a window is cut into.
const BLOCKS: usize = 4;

/// The squared shift that is beyond doubt, given its `noise`, and that matters.
pub(super) fn margin(noise: f64) -> f64 {
    (SIGNIFICANCE * noise * (1.0 + FEW * noise)).max(LEAST_SHIFT)
}

pub(super) fn squared(vector: &Array1<f64>) -> f64 {
    vector.dot(vector)
}

/// The mean of a window, and of each of its equal blocks.
pub(super) struct Window {
    pub rows: usize,
    pub mean: Array1<f64>,
    pub blocks: Vec<Array1<f64>>,
    /// The mean squared norm of its rows.
    pub energy: f64,
}

impl Window {
    /// The newest `rows` of `trail`, rounded down to at least two whole blocks.
    pub(super) fn newest(trail: &Trail, rows: usize) -> Self {
        let (count, end) = (BLOCKS.min(rows / HOP), trail.span().end);
        let block = rows / HOP / count * HOP;
        let start = end - count * block;
        let blocks = (start..end).step_by(block).map(|from| trail.mean(from..from + block)).collect();
        Self { rows: end - start, mean: trail.mean(start..end), blocks, energy: trail.energy(start..end) }
    }

    /// Whether neighbouring rows are alike, going by how much the means of single hops vary.
    fn is_dependent(&self, trail: &Trail) -> bool {
        let end = trail.span().end;
        let hops = (end - self.rows..end).step_by(HOP).map(|from| trail.mean(from..from + HOP));
        // The median is not moved by a few images from before a shift, or by an outlier.
        let mut deviations: Vec<f64> = hops.map(|hop| squared(&(hop - &self.mean))).collect();
        deviations.sort_by(f64::total_cmp);
        deviations[deviations.len() / 2] * HOP as f64 > DEPENDENT * (self.energy - squared(&self.mean))
    }

    /// The squared error of the mean that the blocks' scatter implies, where `size` measures a deviation.
    pub(super) fn scatter(&self, size: impl Fn(&Array1<f64>) -> f64) -> f64 {
        let count = self.blocks.len() as f64;
        self.blocks.iter().map(|block| size(&(block - &self.mean))).sum::<f64>() / (count * (count - 1.0))
    }
}

/// How far a window's mean lies from its regime's.
#[derive(Clone, Copy, Debug)]
pub(super) struct Contrast {
    pub rows: usize,
    /// The squared shift, with its noise taken off.
    pub shift: f64,
    /// The shift that raises an alarm.
    pub margin: f64,
}

impl Contrast {
    /// Tests the newest `rows` of `trail`, which was whitened by the mean of `fitted` rows.
    ///
    /// The window's noise is the most that its own blocks, the earlier trail or runs of `least_run` rows imply.
    /// The shift must also last:
    /// it counts only as far as the first and last blocks, which no short run spans, share it.
    pub(super) fn of(trail: &Trail, rows: usize, fitted: usize, least_run: f64) -> Option<Self> {
        let window = Window::newest(trail, rows);
        let before = trail.span().end - window.rows;
        let (measured, reference) = (trail.run_length(before, RUN_BLOCK.max(rows / BLOCKS)), fitted.min(before) as f64);
        let run = (measured * (1.0 + FEW_RUNS * measured / reference)).max(least_run);
        let own_noise = window.scatter(squared) / window.energy;
        let noise = own_noise.max(run / window.rows as f64) + run / reference;
        let lasting = window.blocks[0].dot(&window.blocks[window.blocks.len() - 1]) / window.energy;
        let contrast = |noise: f64, margin| {
            let shift = (squared(&window.mean) / window.energy - noise).min(1.25 * lasting);
            Self { rows: window.rows, shift, margin }
        };
        let least = (YOUTH / reference - LEAST_SHIFT).max((FLEETING / rows.max(SHORTEST) as f64).powi(2));
        let usual = contrast(noise, margin(noise).max(least));
        let is_varied = || window.energy - squared(&window.mean) > trail.energy(trail.span().start..before) / 2.0;
        if usual.margin > UNMISTAKABLE && rows >= SHORTEST && is_varied() && !window.is_dependent(trail) {
            return Some(contrast(own_noise, UNMISTAKABLE));
        }
        (rows >= SEVERAL_RUNS || !window.is_dependent(trail)).then_some(usual)
    }

    /// Above 1 is an alarm.
    pub(super) fn score(&self) -> f64 {
        self.shift / self.margin
    }
}
