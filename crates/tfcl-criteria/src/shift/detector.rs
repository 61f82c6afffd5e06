//! Following one regime with the whitened mean of the built-in features.

use tfcl_core::{Images, Result, Score, State, View};
use tfcl_metrics::{BuiltinFeatures, FeatureExtractor};

use super::blend::Regimes;
use super::contrast::{Contrast, RUN_BLOCK, SHORTEST};
use super::pending::Pending;
use super::trail::{HOP, Trail};
use super::whitening::{Moments, Whitener};
use crate::change::locate;
use crate::router::{Destination, Detector, Shift, UNTESTED};
use crate::saved::{Saved, ensure};

/// The windows tested. The shortest outlasts a run of near-duplicates; the long ones find shifts in video.
const WINDOWS: [usize; 16] =
    [SHORTEST, 256, 320, 384, 512, 640, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192, 12_288, 16_384];
/// The windows added at the stream's end, when a shift has no time left to last...
const LAST_WINDOWS: [usize; 5] = [32, 48, 64, 96, 128];
/// ...and the squared shifts that count in them. The upper end is one picture repeated.
const BLATANT: std::ops::Range<f64> = 0.15..0.95;
/// The rows of the first fit.
const FIRST_FIT: usize = 128;
/// Rows are cleared of suspicion in multiples of this.
const STRIDE: usize = 64;
/// The rows kept under suspicion: this many runs, within these bounds, but at most about half of the regime.
const HELD_RUNS: f64 = 640.0;
const HELD_ROWS: (usize, usize) = (832, 4096);
/// The run length that is presumed of a regime with up to that many rows. The presumption then fades.
const LONG_RUN: f64 = 128.0;
const UNMEASURED: f64 = 512.0;
/// The whitener is fitted again when the regime has grown by a quarter, or by this many rows.
const REFIT: usize = 2048;

/// A regime's rows are first pending, and then cleared: only cleared rows are in its moments, so a shift is always
/// measured against images from before it.
#[derive(Clone, Default)]
pub(crate) struct ShiftDetector {
    cleared: Moments,
    pending: Pending,
    whitener: Option<Whitener>,
    trail: Trail,
    /// The regime before this one.
    previous: Option<Whitener>,
}

impl ShiftDetector {
    /// Moves the oldest pending rows into the moments, and refits if that is due.
    fn clear(&mut self) -> Result<()> {
        let (cleared, total) = (self.cleared.count(), self.cleared.count() + self.pending.len());
        let run = self.whitener.as_ref().map_or(1.0, |whitener| whitener.run);
        let held = ((HELD_RUNS * run) as usize).clamp(HELD_ROWS.0, HELD_ROWS.1).min(total.div_ceil(2));
        let stride = STRIDE * (held / 1024).max(1);
        let count = self.pending.len().saturating_sub(held) / stride * stride;
        if count == 0 || cleared + count < FIRST_FIT {
            return Ok(());
        }
        self.cleared.add(self.pending.rows(0..count));
        let fitted = self.whitener.as_ref().map_or(0, |whitener| whitener.count);
        if cleared + count >= fitted + REFIT.min(fitted / 4) {
            self.whitener = Some(self.fit()?);
            // Rows that are cleared keep the sums they got while the whitener had not seen them.
            self.trail.truncate((cleared + count).min(self.trail.span().end));
        }
        self.catch_up(cleared);
        self.pending.drop_oldest(count);
        Ok(())
    }

    fn fit(&self) -> Result<Whitener> {
        let end = (self.cleared.count() / HOP * HOP).min(self.trail.span().end);
        self.cleared.whitener(self.trail.run_length(end, RUN_BLOCK).max(self.presumed_run()))
    }

    /// A young regime is too short to measure its runs. As far as its neighbours are alike, they are presumed long.
    fn presumed_run(&self) -> f64 {
        let youth = (UNMEASURED / self.cleared.count() as f64).min(1.0);
        LONG_RUN * (self.cleared.likeness() * youth).powi(2)
    }

    /// Extends the trail to the newest whole hop. The first pending row is the regime's row `first`.
    fn catch_up(&mut self, first: usize) {
        if let Some(whitener) = &self.whitener {
            let rows = self.pending.rows(self.trail.span().end - first..self.pending.len() / HOP * HOP);
            self.trail.extend(whitener.apply(rows).view());
        }
    }

    /// The window that comes nearest to an alarm, if the regime is old enough for any.
    fn strongest(&self, whitener: &Whitener, last: bool) -> Option<Contrast> {
        let (span, run) = (self.trail.span(), self.presumed_run());
        let longest = (span.end - self.cleared.count()).max((span.end / 2).min(span.len() * 4 / 5));
        let test = |&rows: &usize| (rows <= longest).then(|| Contrast::of(&self.trail, rows, whitener.count, run))?;
        let short = LAST_WINDOWS.iter().filter(|_| last).filter_map(test).filter(|c| BLATANT.contains(&c.shift));
        WINDOWS.iter().filter_map(test).chain(short).max_by(|a, b| a.score().total_cmp(&b.score()))
    }
}

impl Detector for ShiftDetector {
    type Regime = Whitener;

    fn hop(&self) -> usize {
        HOP
    }

    fn extend(&mut self, images: &Images, at: u64, _: &View) -> Result<()> {
        self.pending.push(BuiltinFeatures.features(images)?.view(), at);
        self.catch_up(self.cleared.count());
        self.clear()
    }

    fn test(&mut self, known: &[Whitener], last: bool, _: &View) -> Result<(Score, Option<Shift>)> {
        let Some(current) = &self.whitener else { return Ok((UNTESTED, None)) };
        let Some(contrast) = self.strongest(current, last) else { return Ok((UNTESTED, None)) };
        let score = Score { value: contrast.score().max(0.0), threshold: 1.0 };
        if score.value <= score.threshold {
            return Ok((score, None));
        }
        let end = self.pending.len();
        let change = locate(current.apply(self.pending.rows(0..end)).view(), contrast.rows);
        // The first rows after the change are left out, in case it was placed a little early.
        let evidence = self.pending.rows((change + HOP).min(end - 2 * HOP)..end);
        let can_wait = !last && change >= 2 * STRIDE;
        let to = Regimes { current, previous: self.previous.as_ref(), known }.destination(evidence, can_wait);
        Ok((score, to.map(|to| Shift { at: self.pending.positions()[change], to })))
    }

    fn oldest_suspect(&self) -> Option<u64> {
        self.pending.positions().first().copied()
    }

    fn close(&mut self, shift: Shift) -> Result<Whitener> {
        let before = self.pending.positions().partition_point(|&position| position < shift.at);
        self.cleared.add(self.pending.rows(0..before));
        let regime = self.fit()?;
        let previous = if shift.to == Destination::Onward { self.previous.take() } else { Some(regime.clone()) };
        *self = Self { previous, ..Self::default() };
        Ok(regime)
    }

    fn reset(&mut self) {
        *self = Self::default();
    }

    fn save(&self) -> Result<State> {
        Ok(State::new()
            .with_child("cleared", self.cleared.save()?)
            .with_child("pending", self.pending.save()?)
            .with_child("whitener", self.whitener.save()?)
            .with_child("trail", self.trail.save()?)
            .with_child("previous", self.previous.save()?))
    }

    fn load(&mut self, state: &State) -> Result<()> {
        *self = Self {
            cleared: Saved::load(&state.child("cleared"))?,
            pending: Saved::load(&state.child("pending"))?,
            whitener: Saved::load(&state.child("whitener"))?,
            trail: Saved::load(&state.child("trail"))?,
            previous: Saved::load(&state.child("previous"))?,
        };
        let whitened = if self.whitener.is_some() { self.pending.len() / HOP * HOP } else { 0 };
        ensure("trail", self.trail.span().end == self.cleared.count() + whitened)
    }
}
