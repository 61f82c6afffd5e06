//! Holding images back and sending them to the right expert, for any way of detecting a shift.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use tfcl_core::{ExpertId, Images, Result, Score, State, Trigger, Verdict, View};

use crate::saved::{Saved, read_or_default, with_unless_default};

/// The most regimes remembered for one expert, however many were merged into it. The oldest go first.
const REGIMES_PER_EXPERT: usize = 16;
/// Images are released, suspect or not, once about this many are held...
const MOST_IMAGES: usize = 4608;
/// ...or once they take this many bytes.
const MOST_BYTES: usize = 256 << 20;
/// How many images those limits release at a time.
const OVERFLOW: u64 = 256;

/// Where the images after a shift belong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Destination {
    /// With a new expert.
    New,
    /// With the expert of this one of the known regimes.
    Known(usize),
    /// With the active expert: the transition that started it has gone on.
    Onward,
}

/// A shift, whose first image is at stream position `at`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shift {
    pub at: u64,
    pub to: Destination,
}

/// Watches one regime, a stretch of the stream with one distribution, for its end.
pub(crate) trait Detector: Send {
    /// What is kept of a finished regime, to know it again.
    type Regime: Saved + Send;

    /// How many images it takes between two tests.
    fn hop(&self) -> usize;

    /// Takes the next images, the first of which is at stream position `at`.
    fn extend(&mut self, images: &Images, at: u64, view: &View) -> Result<()>;

    /// Tests the newest images. If they are the `last`, no more evidence will come.
    fn test(&mut self, known: &[Self::Regime], last: bool, view: &View) -> Result<(Score, Option<Shift>)>;

    /// The position of the oldest image that a shift found later could begin at, if there is any.
    fn oldest_suspect(&self) -> Option<u64>;

    /// Ends the regime at a shift that [`Detector::test`] has just found, and starts an empty one.
    fn close(&mut self, shift: Shift) -> Result<Self::Regime>;

    /// Starts again as if it had seen nothing.
    fn reset(&mut self);

    fn save(&self) -> Result<State>;

    fn load(&mut self, state: &State) -> Result<()>;
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Ledger {
    /// The stream position up to which the detector has looked.
    seen: u64,
    /// The expert of the current regime.
    active: ExpertId,
    /// Whether the current regime is a known one that has returned.
    revisit: bool,
    /// The expert of each known regime.
    owners: Vec<ExpertId>,
    /// The latest score.
    score: Option<Score>,
}

/// The trigger around a [`Detector`].
///
/// It feeds the detector in hops of its own, so no decision depends on the batch size. At a shift it releases the
/// images before it, changes expert, and shows the images after it to the detector again as the start of a regime.
pub(crate) struct Router<D: Detector> {
    detector: D,
    known: Vec<D::Regime>,
    ledger: Ledger,
    pending: Pending,
}

/// What is used up by the end of each batch, and so is saved only by a checkpoint within one.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Pending {
    verdicts: VecDeque<Verdict>,
    report_due: bool,
    /// The score of this batch that came nearest to an alarm.
    peak: Option<Score>,
    /// Whether the test for the stream's end has run on the current regime.
    tested_last: bool,
}

impl<D: Detector> Router<D> {
    pub(crate) fn new(detector: D) -> Self {
        let (known, ledger, pending) = Default::default();
        Self { detector, known, ledger, pending }
    }

    /// Shows the detector one more hop, and queues what follows from it. False if there is nothing to show.
    fn advance(&mut self, view: &View) -> Result<bool> {
        let start = (self.ledger.seen.saturating_sub(view.learned) as usize).min(view.held.len());
        let end = view.held.len().min(start + self.detector.hop());
        let last = end - start < self.detector.hop();
        if last && (!view.ended || self.pending.tested_last) {
            return Ok(false);
        }
        self.pending.tested_last = last;
        if end > start {
            self.detector.extend(&view.held.slice(start..end), self.ledger.seen, view)?;
            self.ledger.seen += (end - start) as u64;
        }
        let (score, shift) = self.detector.test(&self.known, last, view)?;
        self.ledger.score = Some(score);
        if self.pending.peak.is_none_or(|peak| score.value - score.threshold > peak.value - peak.threshold) {
            self.pending.peak = Some(score);
        }
        match shift {
            // After a finish, the shift may lie among images that are already learned. It waits for a held one.
            Some(shift) if end > 0 => self.follow(Shift { at: shift.at.max(view.learned), ..shift }, score, view)?,
            _ => self.release(self.cleared(view), view),
        }
        Ok(true)
    }

    /// The position before which no image needs to be held, or can be.
    fn cleared(&self, view: &View) -> u64 {
        let most = MOST_IMAGES.min(MOST_BYTES / view.held.shape().values().max(1)).max(self.detector.hop());
        let overflow = self.ledger.seen.saturating_sub(most as u64) / OVERFLOW * OVERFLOW;
        self.detector.oldest_suspect().unwrap_or(self.ledger.seen).max(overflow)
    }

    fn release(&mut self, until: u64, view: &View) {
        if until > view.learned {
            self.pending.verdicts.push_back(Verdict::Learn((until - view.learned) as usize));
        }
    }

    fn follow(&mut self, shift: Shift, score: Score, view: &View) -> Result<()> {
        self.release(shift.at, view);
        let (regime, active) = (self.detector.close(shift)?, self.ledger.active);
        (self.ledger.seen, self.pending.tested_last) = (shift.at, false);
        match shift.to {
            Destination::Onward => return Ok(()),
            Destination::New => self.pending.verdicts.push_back(Verdict::Expand(score)),
            Destination::Known(index) if self.ledger.owners[index] == active => {}
            Destination::Known(index) => {
                self.pending.verdicts.push_back(Verdict::Return(self.ledger.owners[index], score))
            }
        }
        if !std::mem::replace(&mut self.ledger.revisit, shift.to != Destination::New) {
            self.known.push(regime);
            self.ledger.owners.push(active);
            self.keep_newest(active, REGIMES_PER_EXPERT);
        }
        Ok(())
    }

    fn keep_newest(&mut self, expert: ExpertId, count: usize) {
        let owned: Vec<usize> = (0..self.known.len()).filter(|&index| self.ledger.owners[index] == expert).collect();
        for &index in owned.iter().rev().skip(count) {
            self.known.remove(index);
            self.ledger.owners.remove(index);
        }
    }
}

impl<D: Detector> Trigger for Router<D> {
    fn observe(&mut self, _: &Images, _: &View) -> Result<()> {
        self.pending.report_due = true;
        Ok(())
    }

    fn decide(&mut self, view: &View) -> Result<Verdict> {
        self.ledger.active = view.mixture.active().id();
        while self.pending.verdicts.is_empty() && self.advance(view)? {}
        if let Some(verdict) = self.pending.verdicts.pop_front() {
            return Ok(verdict);
        }
        if view.ended && !view.held.is_empty() {
            return Ok(Verdict::Learn(view.held.len()));
        }
        let score = self.pending.peak.take().or(self.ledger.score).unwrap_or(UNTESTED);
        if std::mem::take(&mut self.pending.report_due) {
            return Ok(Verdict::Report(score));
        }
        self.pending.tested_last = false;
        Ok(Verdict::Wait)
    }

    fn forget(&mut self, expert: ExpertId, heir: Option<ExpertId>) {
        if let Some(heir) = heir {
            self.ledger.owners.iter_mut().filter(|owner| **owner == expert).for_each(|owner| *owner = heir);
            return self.keep_newest(heir, REGIMES_PER_EXPERT);
        }
        self.keep_newest(expert, 0);
        // While an expansion is carried out, `active` still names the outgoing expert, and the detector is empty.
        if expert == self.ledger.active {
            self.detector.reset();
            self.ledger.revisit = false;
        }
    }

    fn save(&self) -> Result<State> {
        let state = State::new().with_child("detector", self.detector.save()?).with_value("ledger", &self.ledger)?;
        let state = with_unless_default(state, "pending", &self.pending)?;
        let mut known = self.known.iter().enumerate();
        known.try_fold(state, |state, (index, regime)| Ok(state.with_child(&format!("known.{index}"), regime.save()?)))
    }

    fn load(&mut self, state: &State) -> Result<()> {
        (self.ledger, self.pending) = (state.value("ledger")?, read_or_default(state, "pending")?);
        let regime = |index| D::Regime::load(&state.child(&format!("known.{index}")));
        self.known = (0..self.ledger.owners.len()).map(regime).collect::<Result<_>>()?;
        self.detector.load(&state.child("detector"))
    }
}

/// The score while a regime is too young to be tested.
pub(crate) const UNTESTED: Score = Score { value: 0.0, threshold: 1.0 };
