//! A threshold for any criterion, from the stream's own scores.

use ndarray::{Array2, ArrayView2, Axis, s};
use tfcl_core::{Criterion, Error, Images, Result, Score, State, View};

use crate::change::locate;
use crate::nearest;
use crate::router::{Destination, Detector, Shift, UNTESTED};
use crate::saved::{Saved, ensure, rows, with_rows};

/// The scores in a row that make an alarm. Their windows span twice the length of one.
const STREAK: usize = 3;
/// The hops, of half a window each, that are held back. Their scores do not calibrate yet.
const HELD_HOPS: usize = 6;
/// Testing starts with this many scores to calibrate on, and uses at most that many.
const CALIBRATION: (usize, usize) = (6, 128);
/// The threshold, in standard deviations above the median score.
const DEVIATIONS: f64 = 4.0;
/// The least standard deviation, as a share of the median.
const LEAST_SPREAD: f64 = 0.01;

/// The first window of a regime, and how far its later windows were from it.
#[derive(Clone)]
pub(crate) struct Regime {
    reference: Array2<f32>,
    /// The same window as images, kept only if its description goes stale.
    images: Option<Images>,
    scores: Vec<f64>,
}

impl Regime {
    /// The median of the calibrating scores, and how far above it an alarm begins. Few scores widen that margin.
    fn band(&self) -> Option<(f64, f64)> {
        let mut scores = self.scores[..self.scores.len().saturating_sub(HELD_HOPS)].to_vec();
        if scores.len() < CALIBRATION.0 {
            return None;
        }
        scores.sort_by(f64::total_cmp);
        let (count, median) = (scores.len() as f64, scores[scores.len() / 2]);
        let deviation = (scores.iter().map(|score| (score - median).powi(2)).sum::<f64>() / count).sqrt();
        let deviation = deviation.max(LEAST_SPREAD * median.abs()) + f64::from(f32::EPSILON);
        Some((median, DEVIATIONS * deviation * (1.0 + CALIBRATION.0 as f64 / count)))
    }

    /// The distance of `window` from the reference.
    ///
    /// A student's descriptions change scale as it trains, so then the reference is described again, and the distance
    /// is given as a multiple of that between the reference's two halves.
    fn distance(&self, criterion: &dyn Criterion, window: ArrayView2<f32>, view: &View) -> Result<f64> {
        let Some(images) = &self.images else { return nearest(criterion, window, &[self.reference.view()]) };
        let reference = criterion.describe(images, view.student)?;
        let (first, second) = reference.view().split_at(Axis(0), reference.nrows() / 2);
        let unit = nearest(criterion, first, &[second])?.abs() + f64::from(f32::EPSILON);
        Ok(nearest(criterion, window, &[reference.view()])? / unit)
    }
}

impl Saved for Regime {
    fn save(&self) -> Result<State> {
        let state = with_rows(State::new(), "reference", self.reference.view()).with_value("scores", &self.scores)?;
        Ok(self.images.iter().fold(state, |state, images| state.with_images("images", images)))
    }

    fn load(state: &State) -> Result<Self> {
        let images = state.keys().any(|key| key == "images").then(|| state.images("images")).transpose()?;
        Ok(Self { reference: rows(state, "reference")?, images, scores: state.value("scores")? })
    }
}

/// Compares the newest window with its regime's first, every half window.
pub(super) struct Calibrated {
    criterion: Box<dyn Criterion>,
    window: usize,
    /// `None` before the regime's first image.
    regime: Option<Regime>,
    /// The descriptions of the newest images after the reference.
    recent: Array2<f32>,
    /// The stream position after the last of them.
    end: u64,
}

impl Calibrated {
    pub(super) fn new(criterion: Box<dyn Criterion>, window: usize) -> Self {
        Self { criterion, window: window / 2 * 2, regime: None, recent: Array2::zeros((0, 0)), end: 0 }
    }

    fn newest(&self) -> ArrayView2<'_, f32> {
        self.recent.slice(s![self.recent.nrows() - self.window.., ..])
    }

    /// The stream position of the change, from the recent rows standardised by the reference.
    fn change(&self, regime: &Regime, view: &View) -> Result<u64> {
        let fresh = regime.images.as_ref().map(|images| self.criterion.describe(images, view.student)).transpose()?;
        let reference = self.criterion.unpack_rows(fresh.as_ref().unwrap_or(&regime.reference).view());
        let (mean, variance) = (reference.sum_axis(Axis(0)) / self.window as f32, reference.var_axis(Axis(0), 0.0));
        let floor = 0.05 * variance.sum() / variance.len() as f32 + f32::EPSILON;
        let standard = (self.criterion.unpack_rows(self.recent.view()) - &mean) / (variance + floor).sqrt();
        Ok(self.end - (self.recent.nrows() - locate(standard.view(), self.window)) as u64)
    }

    /// The known regime that the newest window is nearest to, among those whose own windows were as near.
    fn recognise(&self, known: &[Regime], current: f64, view: &View) -> Result<Destination> {
        let mut best = (current, Destination::New);
        for (index, regime) in known.iter().enumerate() {
            let distance = regime.distance(self.criterion.as_ref(), self.newest(), view)?;
            if distance < best.0 && regime.band().is_some_and(|(median, margin)| (distance - median).abs() < margin) {
                best = (distance, Destination::Known(index));
            }
        }
        Ok(best.1)
    }
}

impl Detector for Calibrated {
    type Regime = Regime;

    fn hop(&self) -> usize {
        self.window / 2
    }

    fn extend(&mut self, images: &Images, at: u64, view: &View) -> Result<()> {
        let (described, surplus) = (self.criterion.describe(images, view.student)?, HELD_HOPS * self.hop());
        if described.nrows() != images.len() {
            return Err(Error::input(format!("the criterion gave {} rows for {images:?}", described.nrows())));
        }
        let regime = self.regime.get_or_insert_with(|| {
            self.recent = Array2::zeros((0, described.ncols()));
            let images = self.criterion.uses_student().then(|| Images::empty(images.shape()));
            Regime { reference: self.recent.clone(), images, scores: Vec::new() }
        });
        let room = self.window.saturating_sub(regime.reference.nrows()).min(images.len());
        let (first, rest) = described.view().split_at(Axis(0), room);
        regime.reference.append(Axis(0), first).map_err(Error::input)?;
        regime.images.iter_mut().try_for_each(|kept| kept.append(&images.slice(0..room)))?;
        let stale = (self.recent.nrows() + rest.nrows()).saturating_sub(surplus);
        self.recent =
            ndarray::concatenate(Axis(0), &[self.recent.slice(s![stale.., ..]), rest]).map_err(Error::input)?;
        self.end = at + images.len() as u64;
        Ok(())
    }

    fn test(&mut self, known: &[Regime], last: bool, view: &View) -> Result<(Score, Option<Shift>)> {
        let Some(regime) = self.regime.as_ref().filter(|_| self.recent.nrows() >= self.window) else {
            return Ok((UNTESTED, None));
        };
        let value = regime.distance(self.criterion.as_ref(), self.newest(), view)?;
        let (mut score, mut shift) = (UNTESTED, None);
        if let Some((median, margin)) = regime.band() {
            score = Score { value, threshold: median + margin };
            let lasted = regime.scores.iter().rev().take(STREAK - 1).all(|&earlier| earlier > score.threshold);
            if (value > score.threshold && lasted) || (last && value > median + 3.0 * margin) {
                shift = Some(Shift { at: self.change(regime, view)?, to: self.recognise(known, value, view)? });
            }
        }
        if let Some(Regime { scores, .. }) = self.regime.as_mut().filter(|_| !last) {
            scores.push(value);
            scores.drain(..scores.len().saturating_sub(CALIBRATION.1 + HELD_HOPS));
        }
        Ok((score, shift))
    }

    fn oldest_suspect(&self) -> Option<u64> {
        Some(self.end - self.recent.nrows() as u64)
    }

    fn close(&mut self, _: Shift) -> Result<Regime> {
        self.regime.take().ok_or_else(|| Error::input("a regime ended before its first image"))
    }

    fn reset(&mut self) {
        self.regime = None;
    }

    fn save(&self) -> Result<State> {
        let state = with_rows(State::new(), "recent", self.recent.view()).with_child("regime", self.regime.save()?);
        state.with_value("end", &self.end)
    }

    fn load(&mut self, state: &State) -> Result<()> {
        self.regime = Saved::load(&state.child("regime"))?;
        (self.recent, self.end) = (rows(state, "recent")?, state.value("end")?);
        ensure("recent", self.recent.nrows() as u64 <= self.end)
    }
}
